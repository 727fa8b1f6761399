//! Fits a Markov random field to noisy marginals (McKenna, Sheldon and Miklau 2019).
//!
//! The fit is least squares over all distributions, by mirror descent with momentum. Mirror
//! descent keeps the distribution a product of one potential for each measured marginal. It is
//! stopped early on purpose: the last steps fit the noise, and make the model worse.

use multiversion::multiversion;

use super::tree::Tree;
use super::{Conditional, Graph};
use crate::error::require;
use crate::marginals::Marginal;
use crate::{Error, Result, Stop};

pub(super) struct Measurement {
    pub columns: Marginal,
    pub noisy: Vec<f64>,
    /// One over the variance of the noise. It is zero for a potential that is fixed.
    pub precision: f64,
    /// The logarithm of the potential.
    pub log: Vec<f64>,
    /// Its marginal in the last fit.
    pub fitted: Vec<f64>,
    started: bool,
}

impl Measurement {
    pub fn fixed(columns: Marginal, weights: &[f32]) -> Self {
        let log = weights.iter().map(|&weight| f64::from(weight).ln().max(-1e3)).collect();
        let noisy = vec![0.0; weights.len()];
        Self { columns, noisy, precision: 0.0, log, fitted: Vec::new(), started: true }
    }
}

#[derive(Clone, Copy, Default)]
struct Motion {
    slope: f64,
    velocity: f64,
    moved: f64,
}

pub struct MarkovRandomField {
    graph: Graph,
    max_cells: f64,
    measurements: Vec<Measurement>,
    step: f64,
}

impl MarkovRandomField {
    /// The cliques of the junction tree may have `max_cells` cells beyond the columns' own.
    pub fn new(sizes: &[usize], max_cells: usize) -> Result<Self> {
        require(sizes.iter().all(|size| (1..=0xffff).contains(size)), "A column's size is wrong.")?;
        let max_cells = max_cells as f64 + sizes.iter().sum::<usize>() as f64;
        Ok(Self { graph: Graph::new(sizes), max_cells, measurements: Vec::new(), step: 1.0 })
    }

    /// Raises the cap to what `new` makes of `max_cells`, unless it is higher.
    pub(super) fn allow(&mut self, max_cells: usize) {
        let own = self.graph.sizes().iter().sum::<usize>();
        self.max_cells = self.max_cells.max(max_cells as f64 + own as f64);
    }

    pub(super) fn max_cells(&self) -> f64 {
        self.max_cells
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Records counts with independent noise of standard deviation `sigma`.
    pub fn measure(&mut self, columns: Marginal, noisy: Vec<f64>, sigma: f64) -> Result<()> {
        self.check(&columns, noisy.len())?;
        let precision = sigma.clamp(1e-3, 1e100).powi(-2);
        match self.measurements.iter_mut().find(|m| m.columns == columns && m.precision > 0.0) {
            Some(earlier) => {
                earlier.precision += precision;
                let share = precision / earlier.precision;
                earlier
                    .noisy
                    .iter_mut()
                    .zip(noisy)
                    .for_each(|(mean, new)| *mean += share * (new - *mean));
            }
            None => {
                self.graph.link(&columns);
                let log = vec![0.0; noisy.len()];
                self.measurements.push(Measurement {
                    columns,
                    noisy,
                    precision,
                    log,
                    fitted: Vec::new(),
                    started: false,
                });
            }
        }
        Ok(())
    }

    /// Multiplies the distribution by `weights`, which the fit leaves as they are. Where they are
    /// zero, it makes up for the loss in the other potentials.
    pub fn fix(&mut self, columns: Marginal, weights: &[f32]) -> Result<()> {
        self.check(&columns, weights.len())?;
        self.graph.link(&columns);
        self.fix_in_clique(columns, weights);
        Ok(())
    }

    /// The same within a clique of the junction tree. New links could change that tree.
    pub(super) fn fix_in_clique(&mut self, columns: Marginal, weights: &[f32]) {
        self.measurements.push(Measurement::fixed(columns, weights));
    }

    fn check(&self, columns: &[usize], len: usize) -> Result<()> {
        let sizes = columns.iter().map(|&column| self.graph.sizes().get(column).unwrap_or(&0));
        let cells = sizes.fold(1usize, |cells, &size| cells.saturating_mul(size));
        let distinct = (0..columns.len()).all(|at| !columns[..at].contains(&columns[at]));
        require(distinct && !columns.is_empty(), "A marginal needs distinct columns.")?;
        require(cells > 0 && cells == len, "The counts do not match their columns.")
    }

    /// Whether the junction tree would stay within its cap with factors on all these columns.
    pub fn fits(&self, factors: &[Marginal]) -> bool {
        let mut wider = self.graph.clone();
        factors.iter().flatten().all(|&column| column < wider.sizes().len()) && {
            factors.iter().for_each(|columns| wider.link(columns));
            wider.cells(self.max_cells).is_some()
        }
    }

    /// Puts these columns in one clique.
    pub(super) fn link(&mut self, columns: &[usize]) {
        self.graph.link(columns);
    }

    pub(super) fn factors(&self) -> impl Iterator<Item = &Measurement> {
        self.measurements.iter()
    }

    /// Improves the last fit, for a table of `total` rows, and returns it in sampling order.
    pub fn fit(&mut self, total: f64, iterations: usize, stop: &Stop) -> Result<Vec<Conditional>> {
        let cliques = self.graph.cliques(self.max_cells).ok_or_else(|| {
            Error::Invalid("The model would pass max_cells. Raise it, or lower the degree.".into())
        })?;
        let factors: Vec<&[usize]> = self.measurements.iter().map(|m| &m.columns[..]).collect();
        let mut tree = Tree::new(&factors, &cliques, self.graph.sizes());
        self.start_new_potentials(&mut tree, total, stop)?;
        if iterations > 0 {
            self.descend(&mut tree, total, iterations, stop)?;
        }
        self.calibrate(&mut tree);
        for (factor, measurement) in self.measurements.iter_mut().enumerate() {
            measurement.fitted = tree.marginal(factor).to_vec();
        }
        Ok(tree.cliques().rev().map(|(columns, joint)| self.conditional(columns, joint)).collect())
    }

    fn calibrate(&self, tree: &mut Tree) {
        tree.calibrate(|factor, cells| exponentiate(&self.measurements[factor].log, cells));
    }

    /// Descent is slow to move small cells, so each new potential starts from a step of iterative
    /// proportional fitting, damped where the cell is no larger than its noise.
    fn start_new_potentials(&mut self, tree: &mut Tree, total: f64, stop: &Stop) -> Result<()> {
        // Marginals with no column in common hardly disturb each other, and start together.
        while self.measurements.iter().any(|measurement| !measurement.started) {
            stop.check()?;
            self.calibrate(tree);
            let mut busy = vec![false; self.graph.sizes().len()];
            for (factor, new) in self.measurements.iter_mut().enumerate() {
                if new.started || new.columns.iter().any(|&column| busy[column]) {
                    continue;
                }
                new.columns.iter().for_each(|&column| busy[column] = true);
                let damping =
                    new.precision.powf(-0.5) * if new.columns.len() == 1 { 0.1 } else { 1.0 };
                for ((log, noisy), p) in
                    new.log.iter_mut().zip(&new.noisy).zip(tree.marginal(factor))
                {
                    *log = ((noisy + damping).max(damping / 2.0) / (p * total + damping)).ln();
                }
                new.started = true;
            }
        }
        Ok(())
    }

    /// Nesterov's method. The step grows slowly, and is halved when the loss rises.
    fn descend(
        &mut self,
        tree: &mut Tree,
        total: f64,
        iterations: usize,
        stop: &Stop,
    ) -> Result<()> {
        let greatest =
            self.measurements.iter().map(|m| m.precision).fold(f64::MIN_POSITIVE, f64::max);
        let mut motions: Vec<_> =
            self.measurements.iter().map(|m| vec![Motion::default(); m.log.len()]).collect();
        let (mut best, mut streak) = (f64::INFINITY, 0.0);
        for _ in 0..iterations {
            stop.check()?;
            self.calibrate(tree);
            let residuals = |factor: usize| {
                let noisy = &self.measurements[factor].noisy;
                tree.marginal(factor).iter().zip(noisy).map(|(p, noisy)| p - noisy * total.recip())
            };
            let weight = |factor: usize| self.measurements[factor].precision / greatest;
            let squares = |factor| weight(factor) * residuals(factor).map(|r| r * r).sum::<f64>();
            let loss: f64 = (0..motions.len()).map(squares).sum();
            if loss <= best * 1.002 {
                for (factor, motions) in motions.iter_mut().enumerate() {
                    let weight = weight(factor);
                    motions
                        .iter_mut()
                        .zip(residuals(factor))
                        .for_each(|(cell, r)| cell.slope = weight * r);
                }
                (best, streak, self.step) = (loss, streak + 1.0, self.step * 1.03);
            } else {
                self.take_back(&motions);
                (streak, self.step) = (0.0, self.step / 2.0);
            }
            let momentum = streak / (streak + 3.0);
            for (measurement, motions) in self.measurements.iter_mut().zip(&mut motions) {
                for (log, cell) in measurement.log.iter_mut().zip(motions) {
                    cell.velocity = momentum * cell.velocity - self.step * cell.slope;
                    cell.moved = momentum * cell.velocity - self.step * cell.slope;
                    *log += cell.moved;
                }
            }
        }
        // The last move was never checked.
        self.take_back(&motions);
        self.step = self.step.clamp(1e-3, 1e3);
        Ok(())
    }

    fn take_back(&mut self, motions: &[Vec<Motion>]) {
        for (measurement, motions) in self.measurements.iter_mut().zip(motions) {
            measurement.log.iter_mut().zip(motions).for_each(|(log, cell)| *log -= cell.moved);
        }
    }

    /// A clique's first column given the others, with that column turned into the last axis.
    fn conditional(&self, columns: &[usize], joint: &[f64]) -> Conditional {
        let size = self.graph.sizes()[columns[0]];
        let rows = joint.len() / size;
        let mut weights = Vec::with_capacity(joint.len());
        for row in 0..rows {
            let cells = joint[row..].iter().step_by(rows);
            let sum = cells.clone().sum::<f64>().max(f64::MIN_POSITIVE);
            weights.extend(cells.map(|cell| (cell / sum) as f32));
        }
        Conditional { child: columns[0], parents: columns[1..].to_vec(), weights }
    }
}

/// `exp(log - max(log))` to about nine digits, in a form that vectorizes. Never under e^-50.
#[multiversion(targets("x86_64+avx2"))]
fn exponentiate(logs: &[f64], cells: &mut [f64]) {
    let greatest = logs.iter().fold(f64::MIN, |most, &log| if log > most { log } else { most });
    for (cell, log) in cells.iter_mut().zip(logs) {
        let x = (log - greatest).max(-50.0) / 1024.0;
        let small = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
        *cell = (0..10).fold(small, |power, _| power * power);
    }
}
