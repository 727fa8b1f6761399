//! A table of synthetic rows, edited towards marginals that no junction tree could hold together.
//!
//! The rows follow the product of the factors' potentials, and each factor also pulls its counts
//! towards a target, as a spring does. An edit is a Gibbs step in that joint distribution, so what
//! no factor asks for stays as random as it was. Its cost grows with the number of factors, and not
//! with the size of the cliques that they would form.

use rayon::prelude::*;

use super::field::Measurement;
use super::gibbs::{BLOCK, Resolution, Turned, add_keys, draw_column, exp};
use crate::error::require;
use crate::lanes::LANES;
use crate::machine::zeroed;
use crate::marginals::{Grouping, Marginal, Table};
use crate::noise::Stream;
use crate::{Result, Stop};

/// A column is drawn in this many shares of the rows at once, whatever the number of threads.
const SHARES: usize = 2;
/// The stiffness, over the precision of the target. At one the rows would be a draw from their
/// posterior. They come closer to the truth if they are held nearer to its centre.
const SHARPNESS: f64 = 6.0;
/// A stiffer factor would freeze the rows.
const STIFFEST: f64 = 0.5;
/// The share of its pull that a factor's potential takes over after each sweep.
const LEARNING_RATE: f32 = 0.4;

struct Factor {
    columns: Marginal,
    /// The counts to reach, and one over their variance, in rows of the real table.
    target: Vec<f64>,
    precision: f64,
    /// What one row too many in a cell takes from the cell's log-weight.
    stiffness: f32,
    /// The logarithm of the potential.
    log: Vec<f32>,
    /// `log + stiffness * (target - count)`, kept up as rows move.
    weights: Vec<f32>,
}

pub(super) struct Population {
    /// The table's own columns, and then one for each grouping.
    codes: Vec<Vec<u16>>,
    sizes: Vec<usize>,
    groupings: Vec<Grouping>,
    factors: Vec<Factor>,
    /// The rows of the real table, for which these stand.
    total: f64,
}

impl Population {
    /// `table` has its own columns, and then those of the `groupings`.
    pub fn new(table: &Table, groupings: Vec<Grouping>, total: f64) -> Self {
        Self { codes: table.codes(), sizes: table.sizes(), groupings, factors: Vec::new(), total }
    }

    pub fn into_codes(mut self) -> Vec<Vec<u16>> {
        self.codes.truncate(self.own_columns());
        self.codes
    }

    /// Repeats or cuts the rows. Sweeps then make the copies differ.
    pub fn resize(&mut self, rows: usize) -> Result<()> {
        require(rows == 0 || !self.codes[0].is_empty(), "There is no row to repeat.")?;
        for codes in &mut self.codes {
            let mut resized = zeroed::<u16>(rows)?;
            resized.iter_mut().zip(codes.iter().cycle()).for_each(|(new, &code)| *new = code);
            *codes = resized;
        }
        let mut factors = std::mem::take(&mut self.factors);
        factors.par_iter_mut().for_each(|factor| self.weigh(factor, &self.count(&factor.columns)));
        self.factors = factors;
        Ok(())
    }

    pub fn table(&self) -> Result<Table> {
        Table::new(self.codes.clone(), &self.sizes)
    }

    fn own_columns(&self) -> usize {
        self.sizes.len() - self.groupings.len()
    }

    /// The column that `column` groups, or itself.
    fn origin(&self, column: usize) -> usize {
        column.checked_sub(self.own_columns()).map_or(column, |at| self.groupings[at].0)
    }

    /// Adds a factor with the potential and precision of `measured`, and that `target`. An earlier
    /// measurement of the same columns leaves it its potential. If it is `new` to the rows, the
    /// potential also takes a step of iterative proportional fitting, damped by the noise.
    pub fn pull(&mut self, measured: &Measurement, target: &[f64], new: bool) -> Result<()> {
        let Measurement { columns, precision, log, .. } = measured;
        let fresh = |(at, &column): (usize, &usize)| {
            column < self.sizes.len()
                && columns[..at].iter().all(|&other| self.origin(other) != self.origin(column))
        };
        require(columns.iter().enumerate().all(fresh), "A marginal needs distinct columns.")?;
        let counts = self.count(columns);
        require(counts.len() == target.len(), "The counts do not match their columns.")?;
        // The floor is the one that the exact fit has.
        let top = log.iter().copied().fold(f64::MIN, f64::max);
        let mut log: Vec<f32> = log.iter().map(|log| (log - top).max(-50.0) as f32).collect();
        let same = |f: &Factor| f.columns == *columns && f.precision > 0.0 && *precision > 0.0;
        if let Some(at) = self.factors.iter().position(same) {
            log = self.factors.remove(at).log;
        }
        if new {
            let damping = (precision.powf(-0.5) / 2.0).max(self.scale() / 5.0);
            for ((log, target), count) in log.iter_mut().zip(target).zip(&counts) {
                let ratio = (target.max(0.0) + damping) / (count * self.scale() + damping);
                *log += ratio.ln() as f32;
            }
        }
        let (columns, target, precision) = (columns.clone(), target.to_vec(), *precision);
        let mut factor =
            Factor { columns, target, precision, stiffness: 0.0, log, weights: vec![] };
        self.weigh(&mut factor, &counts);
        self.factors.push(factor);
        Ok(())
    }

    /// How many real rows each of these stands for.
    fn scale(&self) -> f64 {
        self.total / self.codes[0].len().max(1) as f64
    }

    fn count(&self, columns: &[usize]) -> Vec<f64> {
        let mut keys = vec![0; self.codes[0].len()];
        add_keys(&self.codes, &self.strides(columns), 0, &mut keys);
        let mut counts = vec![0.0; columns.iter().map(|&column| self.sizes[column]).product()];
        keys.iter().for_each(|&key| counts[key as usize] += 1.0);
        counts
    }

    fn weigh(&self, factor: &mut Factor, counts: &[f64]) {
        let scale = self.scale();
        let stiffness = (SHARPNESS * factor.precision * scale * scale).min(STIFFEST);
        let cells = factor.log.iter().zip(&factor.target).zip(counts);
        let weight = |((log, target), count): ((&f32, &f64), &f64)| {
            log + (stiffness * (target / scale - count)) as f32
        };
        (factor.stiffness, factor.weights) = (stiffness as f32, cells.map(weight).collect());
    }

    fn strides(&self, columns: &[usize]) -> Vec<(usize, u32)> {
        let after = |at: usize| columns[at + 1..].iter().map(|&c| self.sizes[c] as u32).product();
        columns.iter().enumerate().map(|(at, &column)| (column, after(at))).collect()
    }

    /// Draws each cell of each row again, and offers each row another's values of each of the
    /// `blocks` of columns. Then the potentials take over some of the pull that is left.
    pub fn sweep(&mut self, blocks: &[Marginal], random: &mut Stream, stop: &Stop) -> Result<()> {
        for column in 0..self.own_columns() {
            stop.check()?;
            if self.sizes[column] > 1 {
                self.redraw(column, random);
            }
        }
        for block in blocks {
            stop.check()?;
            self.swap(block, random);
        }
        for Factor { log, weights, .. } in &mut self.factors {
            for (log, weight) in log.iter_mut().zip(weights) {
                let step = (LEARNING_RATE * (*weight - *log)).clamp(-1.0, 1.0);
                (*log, *weight) = (*log + step, *weight + step);
            }
        }
        Ok(())
    }

    /// Shares make each factor that much stiffer, which costs accuracy where there is little noise.
    fn shares(&self) -> usize {
        let last = self.factors.iter().rfind(|factor| factor.precision > 0.0);
        let stiffness = last.map_or(0.0, |factor| SHARPNESS * factor.precision * SHARES as f64);
        if stiffness > STIFFEST { 1 } else { SHARES }
    }

    /// Each share of the rows has a copy of the weights, and moves them as if every share moved as
    /// it does. So the shares together do not overshoot, and the mean of the copies is exact.
    fn redraw(&mut self, column: usize, random: &mut Stream) {
        let shares = self.shares();
        let (own, mut arena) = (self.own_columns(), Vec::new());
        let views: Vec<usize> =
            (0..self.sizes.len()).filter(|&view| self.origin(view) == column).collect();
        let mut resolutions = Vec::new();
        for &view in &views {
            let (size, mut factors, mut stiffnesses) = (self.sizes[view], Vec::new(), Vec::new());
            for (number, factor) in self.factors.iter().enumerate() {
                let Some(at) = factor.columns.iter().position(|&c| c == view) else { continue };
                let inner = factor.columns[at + 1..].iter().map(|&c| self.sizes[c]).product();
                let mut order = factor.columns.clone();
                order[at..].rotate_left(1);
                let (start, mut strides) = (arena.len(), self.strides(&order));
                strides.pop();
                arena.resize(start + factor.weights.len(), 0.0);
                transpose(&factor.weights, size, inner, &mut arena[start..]);
                factors.push(Turned { factor: number, start, inner, strides });
                stiffnesses.push(factor.stiffness * shares as f32);
            }
            let groups = view.checked_sub(own).map(|at| &self.groupings[at].1[..]);
            resolutions.push(Resolution { size, groups, factors, stiffnesses });
        }
        // A row of weights is read in whole lanes, so past its end.
        arena.extend([0.0; LANES]);
        let rows = self.codes[column].len();
        let dice = random.halves(rows);
        let shares = (0..shares).into_par_iter().map(|share| {
            let (mut arena, rows) =
                (arena.clone(), rows * share / shares..rows * (share + 1) / shares);
            (draw_column(&self.codes, (column, rows), &resolutions, &mut arena, &dice), arena)
        });
        let (drawn, arenas): (Vec<_>, Vec<_>) = shares.unzip();
        let drawn = drawn.concat();
        arena.fill(0.0);
        for moved in &arenas {
            let part = (arenas.len() as f32).recip();
            arena.iter_mut().zip(moved).for_each(|(mean, weight)| *mean += weight * part);
        }
        for (&view, Resolution { size, groups, factors, .. }) in views.iter().zip(&resolutions) {
            for &Turned { factor, start, inner, .. } in factors {
                let weights = &mut self.factors[factor].weights;
                transpose(&arena[start..][..weights.len()], inner, *size, weights);
            }
            for (code, &new) in self.codes[view].iter_mut().zip(&drawn) {
                *code = groups.map_or(new, |groups| groups[new as usize]);
            }
        }
    }

    /// Columns that fix each other cannot change one at a time. So each row of the first half meets
    /// one of the second, and they trade all of `block` by Metropolis' rule.
    fn swap(&mut self, block: &[usize], random: &mut Stream) {
        let inside: Vec<bool> =
            (0..self.sizes.len()).map(|column| block.contains(&self.origin(column))).collect();
        let parts = |(number, factor): (usize, &Factor)| {
            let (within, rest): (Vec<_>, Vec<_>) =
                self.strides(&factor.columns).into_iter().partition(|&(c, _)| inside[c]);
            (!within.is_empty() && !rest.is_empty()).then_some((number, [within, rest]))
        };
        let crossing: Vec<_> = self.factors.iter().enumerate().filter_map(parts).collect();
        let half = self.codes[0].len() / 2;
        let mut keys = vec![[[0u32; BLOCK]; 4]; crossing.len()];
        for first in (0..half).step_by(BLOCK) {
            let rows = BLOCK.min(half - first);
            let second = half + random.below((half - rows + 1) as u64) as usize;
            for (keys, (_, parts)) in keys.iter_mut().zip(&crossing) {
                for (at, keys) in keys.iter_mut().enumerate() {
                    keys.fill(0);
                    add_keys(
                        &self.codes,
                        &parts[at % 2],
                        [first, second][at / 2],
                        &mut keys[..rows],
                    );
                }
            }
            for row in 0..rows {
                // The cells that the two rows leave, and then those that they enter.
                let cells = |keys: &[[u32; BLOCK]; 4]| {
                    let (a, rest_a, b, rest_b) =
                        (keys[0][row], keys[1][row], keys[2][row], keys[3][row]);
                    let cells = [a + rest_a, b + rest_b, b + rest_a, a + rest_b];
                    (a != b && rest_a != rest_b).then_some(cells)
                };
                let mut gain = 0.0;
                for (keys, &(number, _)) in keys.iter().zip(&crossing) {
                    let Some([a, b, c, d]) = cells(keys) else { continue };
                    let Factor { weights, stiffness, .. } = &self.factors[number];
                    gain += weights[c as usize] + weights[d as usize] - 2.0 * stiffness;
                    gain -= weights[a as usize] + weights[b as usize];
                }
                if random.unit() as f32 >= exp(gain.min(0.0)) {
                    continue;
                }
                for (keys, &(number, _)) in keys.iter().zip(&crossing) {
                    let Some(cells) = cells(keys) else { continue };
                    let Factor { weights, stiffness, .. } = &mut self.factors[number];
                    cells[..2].iter().for_each(|&cell| weights[cell as usize] += *stiffness);
                    cells[2..].iter().for_each(|&cell| weights[cell as usize] -= *stiffness);
                }
                for (codes, _) in self.codes.iter_mut().zip(&inside).filter(|each| *each.1) {
                    codes.swap(first + row, second + row);
                }
            }
        }
    }
}

/// Turns each `rows` by `columns` matrix of `from` around.
fn transpose(from: &[f32], rows: usize, columns: usize, to: &mut [f32]) {
    if rows == 1 || columns == 1 {
        return to.copy_from_slice(from);
    }
    for (from, to) in from.chunks_exact(rows * columns).zip(to.chunks_exact_mut(rows * columns)) {
        for (column, to) in to.chunks_exact_mut(rows).enumerate() {
            to.iter_mut().zip(from[column..].iter().step_by(columns)).for_each(|(to, x)| *to = *x);
        }
    }
}
