//! Estimates a table from any number of noisy marginals.
//!
//! While the marginals fit one junction tree, they are fitted exactly. From the first that does
//! not, a population of rows is edited towards all of them instead, so none is ever turned away.
//! The network is then taken from those rows, with the links that tell most for their cells.

use super::field::Measurement;
use super::{Conditional, MarkovRandomField, Network, Population};
use crate::error::require;
use crate::marginals::{Grouping, Marginal, Table};
use crate::noise::Source;
use crate::{Result, Stop};

/// The most rows that are edited between two measurements.
const WORKING_ROWS: usize = 1 << 16;
/// The rows that each row of a conditional is given beside its counts, so that no code is lost.
const SMOOTHING: f32 = 0.01;
/// Two columns move together if one removes this share of the errors of guessing the other.
const LOCKED: f64 = 0.9;

/// Counts with independent noise of standard deviation `sigma`.
struct Noisy {
    columns: Marginal,
    noisy: Vec<f64>,
    sigma: f64,
}

pub struct Estimator {
    /// The table's own columns, and then one for each grouping.
    sizes: Vec<usize>,
    groupings: Vec<Grouping>,
    total: f64,
    /// Factors that are zero in the cells which no row may have, and one elsewhere.
    zeros: Vec<(Marginal, Vec<f32>)>,
    measured: Vec<Noisy>,
    /// The columns of each measurement and each pair of those, which the network may link, and the
    /// log-likelihood that they added to the estimate when they were measured.
    links: Vec<(Marginal, f64)>,
    field: MarkovRandomField,
    conditionals: Vec<Conditional>,
    population: Option<Population>,
    /// The marginals that were measured since the last update, and are not in the field.
    left_out: Vec<Marginal>,
    overflowed: bool,
    /// Columns with the same label all but fix each other.
    locks: Vec<usize>,
    sample: Table,
}

impl Estimator {
    /// Starts from each column's noisy counts and their sigma. `max_cells` caps the exact fit.
    pub fn new(
        one_way: Vec<(Vec<f64>, f64)>,
        groupings: Vec<Grouping>,
        zeros: Vec<(Marginal, Vec<f32>)>,
        total: f64,
        max_cells: usize,
    ) -> Result<Self> {
        require(total >= 1.0, "The table needs a row.")?;
        let own: Vec<usize> = one_way.iter().map(|(noisy, _)| noisy.len()).collect();
        let sample = Table::new(vec![Vec::new(); own.len()], &own)?.with_groupings(&groupings)?;
        let alone = |(column, (noisy, sigma))| Noisy { columns: vec![column], noisy, sigma };
        let mut estimator = Self {
            sizes: sample.sizes(),
            groupings,
            total,
            zeros,
            measured: one_way.into_iter().enumerate().map(alone).collect(),
            links: Vec::new(),
            field: MarkovRandomField::new(&own, max_cells)?,
            conditionals: Vec::new(),
            population: None,
            left_out: Vec::new(),
            overflowed: false,
            locks: (0..own.len()).collect(),
            sample,
        };
        estimator.field = estimator.best_field(max_cells)?;
        for Noisy { columns, noisy, sigma } in &estimator.measured {
            estimator.field.measure(columns.clone(), noisy.clone(), *sigma)?;
        }
        Ok(estimator)
    }

    /// Rows of the estimate as it was at the last update, with a column for each grouping.
    pub fn sample(&self) -> &Table {
        &self.sample
    }

    /// The variance of the sample's counts that the estimate itself will not have, over their mean.
    pub fn sampling_variance(&self) -> f64 {
        if self.population.is_some() {
            (1.0 - self.sample.rows() as f64 / self.total).max(0.0)
        } else {
            1.0
        }
    }

    /// Raises the cap on the exact fit.
    pub fn allow(&mut self, max_cells: usize) {
        self.field.allow(max_cells);
    }

    /// Whether some measurement did not fit the junction tree.
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// For each column, the one that it groups, or itself.
    pub fn origins(&self) -> Vec<usize> {
        (0..self.locks.len()).chain(self.groupings.iter().map(|(column, _)| *column)).collect()
    }

    /// Records counts with independent noise of standard deviation `sigma`, whose errors count
    /// `weight` times. Gives their mean squared gap from the sample, in units of the noise.
    pub fn measure(
        &mut self,
        columns: Marginal,
        noisy: Vec<f64>,
        (sigma, weight): (f64, f64),
        stop: &Stop,
    ) -> Result<f64> {
        let scale = self.total / self.sample.rows().max(1) as f64;
        let counts = self.sample.count(std::slice::from_ref(&columns), stop)?;
        let expected: Vec<f64> = counts.iter().map(|&count| f64::from(count) * scale).collect();
        require(!columns.is_empty() && noisy.len() == expected.len(), "The counts do not match.")?;
        let squares = noisy.iter().zip(&expected).map(|(y, e)| ((y - e) / sigma).powi(2));
        let surprise = squares.sum::<f64>() / noisy.len() as f64;

        let origins = self.origins();
        let mut gain = divergence(&noisy, &expected, sigma, scale);
        for (a, b) in (0..columns.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let sizes: Vec<usize> = columns.iter().map(|&column| self.sizes[column]).collect();
            let (pair, before) =
                (sum_onto(&noisy, &sizes, a, b), sum_onto(&expected, &sizes, a, b));
            let sigma = sigma * (noisy.len() as f64 / pair.len() as f64).sqrt();
            if is_locked(&pair, sizes[b], sigma) {
                let [from, to] = [a, b].map(|at| self.locks[origins[columns[at]]]);
                self.locks.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
            }
            if columns.len() > 2 {
                let own = divergence(&pair, &before, sigma, scale);
                self.links.push((vec![columns[a], columns[b]], own * weight));
                gain = (gain - own).max(gain / 10.0);
            }
        }
        if self.population.is_none() && self.field.fits(&self.cliques_for(&columns)) {
            tie(&mut self.field, &self.groupings, &columns)?;
            self.field.measure(columns.clone(), noisy.clone(), sigma)?;
        } else {
            self.left_out.push(columns.clone());
            self.overflowed = true;
        }
        if columns.len() > 1 {
            self.links.push((columns.clone(), gain * weight));
        }
        self.measured.push(Noisy { columns, noisy, sigma });
        Ok(surprise)
    }

    /// What a factor on `columns` links: those, and each grouping among them to its own column.
    fn cliques_for(&self, columns: &[usize]) -> Vec<Marginal> {
        let to_origin = |&column: &usize| {
            Some(vec![self.groupings[column.checked_sub(self.locks.len())?].0, column])
        };
        columns.iter().filter_map(to_origin).chain([columns.to_vec()]).collect()
    }

    /// Takes in the new measurements, by that many `iterations` or else by one sweep. An exact fit
    /// is then sampled with `rows` rows.
    pub fn update(
        &mut self,
        iterations: usize,
        rows: usize,
        source: &Source,
        stop: &Stop,
    ) -> Result<()> {
        if self.population.is_none() {
            let fitted = self.field.fit(self.total, iterations, stop)?;
            self.conditionals = self.without_unused_groupings(fitted);
            if self.left_out.is_empty() {
                return self.draw_sample(rows, source, stop);
            }
        }
        let (mut population, left_out) =
            (self.take_population(rows, source, stop)?, std::mem::take(&mut self.left_out));
        for columns in left_out {
            let mut merged = MarkovRandomField::new(&self.sizes, 0)?;
            for each in self.measured.iter().filter(|each| each.columns == columns) {
                merged.measure(columns.clone(), each.noisy.clone(), each.sigma)?;
            }
            merged.factors().try_for_each(|m| population.pull(m, &m.noisy, true))?;
        }
        population.sweep(&self.blocks(), &mut source.stream(u64::MAX), stop)?;
        self.sample = population.table()?;
        self.population = Some(population);
        Ok(())
    }

    fn draw_sample(&mut self, rows: usize, source: &Source, stop: &Stop) -> Result<()> {
        let own = &self.sizes[..self.locks.len()];
        let codes = Network::new(own, self.conditionals.clone())?.sample(rows, source, stop)?;
        self.sample = Table::new(codes, own)?.with_groupings(&self.groupings)?;
        Ok(())
    }

    /// It starts as a sample of the exact fit, held to that fit's marginals.
    fn take_population(&mut self, rows: usize, source: &Source, stop: &Stop) -> Result<Population> {
        if let Some(population) = self.population.take() {
            return Ok(population);
        }
        self.draw_sample(rows.min(WORKING_ROWS).min(self.total.round() as usize), source, stop)?;
        let mut population = Population::new(&self.sample, self.groupings.clone(), self.total);
        for factor in self.field.factors().filter(|factor| factor.precision > 0.0) {
            let counts: Vec<f64> = factor.fitted.iter().map(|share| share * self.total).collect();
            population.pull(factor, &counts, false)?;
        }
        for (columns, weights) in &self.zeros {
            let fixed = Measurement::fixed(columns.clone(), weights);
            population.pull(&fixed, &fixed.noisy, false)?;
        }
        Ok(population)
    }

    fn blocks(&self) -> Vec<Marginal> {
        let columns = 0..self.locks.len();
        let block = |label| columns.clone().filter(|&c| self.locks[c] == label).collect::<Vec<_>>();
        columns.clone().map(block).filter(|block| block.len() > 1).collect()
    }

    /// The codes of a table of `rows` rows, edited in that many `sweeps` towards every measurement.
    pub fn edited_rows(
        &mut self,
        rows: usize,
        sweeps: usize,
        source: &Source,
        stop: &Stop,
    ) -> Result<Vec<Vec<u16>>> {
        let mut population = self.take_population(rows, source, stop)?;
        population.resize(rows)?;
        let (blocks, mut random) = (self.blocks(), source.stream(u64::MAX));
        (0..sweeps).try_for_each(|_| population.sweep(&blocks, &mut random, stop))?;
        self.sample = population.table()?;
        Ok(population.into_codes())
    }

    /// The network, in sampling order. Groupings that it uses are numbered after the columns.
    ///
    /// If the junction tree overflowed, a new one of up to `max_cells` takes its cliques' counts
    /// from the edited rows. If those are far fewer than the table's they miss rare codes, so each
    /// column is then brought back to its own measurements.
    pub fn network(&self, max_cells: usize, stop: &Stop) -> Result<Vec<Conditional>> {
        if !self.overflowed {
            return Ok(self.conditionals.clone());
        }
        let mut field = self.best_field(max_cells)?;
        for clique in field.graph().cliques(f64::INFINITY).unwrap_or_default() {
            let family = [&clique[1..], &clique[..1]].concat();
            let counts = self.sample.count(&[family.clone(), vec![clique[0]]], stop)?;
            let (counts, own) = counts.split_at(counts.len() - self.sizes[clique[0]]);
            let rows = (self.sample.rows() + own.len()) as f32;
            let conditional = counts.chunks(own.len()).flat_map(|row| {
                let total = row.iter().sum::<u32>() as f32 + SMOOTHING;
                let cell = move |(&count, &own): (&u32, &u32)| {
                    (count as f32 + SMOOTHING * (own + 1) as f32 / rows) / total
                };
                row.iter().zip(own).map(cell)
            });
            field.fix_in_clique(family, &conditional.collect::<Vec<_>>());
        }
        if self.total > 4.0 * self.sample.rows() as f64 {
            let alone = |each: &&Noisy| matches!(each.columns[..], [c] if c < self.locks.len());
            for Noisy { columns, noisy, sigma } in self.measured.iter().filter(alone) {
                field.measure(columns.clone(), noisy.clone(), *sigma)?;
            }
        }
        Ok(self.without_unused_groupings(field.fit(self.total, 0, stop)?))
    }

    /// A field with no measurement. The zeros come first. Then the price of a cell falls step by
    /// step to nothing, and each link comes in as soon as its gain pays for the cells that it adds.
    fn best_field(&self, max_cells: usize) -> Result<MarkovRandomField> {
        let mut field = MarkovRandomField::new(&self.sizes, max_cells)?;
        for (columns, weights) in &self.zeros {
            if field.fits(std::slice::from_ref(columns)) {
                field.fix(columns.clone(), weights)?;
            }
        }
        let mut waiting: Vec<_> = self.links.iter().collect();
        waiting.sort_by(|a, b| b.1.total_cmp(&a.1));
        let most = field.max_cells();
        let mut cells = field.graph().cells(most).unwrap_or(most);
        for price in (4..14).map(|step| self.total * 0.25f64.powi(step)).chain([0.0]) {
            for link @ (columns, gain) in std::mem::take(&mut waiting) {
                let mut wider = field.graph().clone();
                self.cliques_for(columns).iter().for_each(|clique| wider.link(clique));
                // Without a price the quotient may be no number, which `min` passes over.
                let Some(found) = wider.cells(most.min(cells + gain / price)) else {
                    waiting.push(link);
                    continue;
                };
                cells = found;
                tie(&mut field, &self.groupings, columns)?;
                field.link(columns);
            }
        }
        Ok(field)
    }

    fn without_unused_groupings(&self, mut conditionals: Vec<Conditional>) -> Vec<Conditional> {
        let mut used: Vec<bool> = (0..self.sizes.len()).map(|c| c < self.locks.len()).collect();
        for Conditional { child, parents, .. } in conditionals.iter().rev() {
            if used[*child] {
                parents.iter().for_each(|&parent| used[parent] = true);
            }
        }
        conditionals.retain(|conditional| used[conditional.child]);
        for Conditional { child, parents, .. } in &mut conditionals {
            for column in parents.iter_mut().chain([child]) {
                *column = used[..*column].iter().filter(|&&used| used).count();
            }
        }
        conditionals
    }
}

/// A grouping is a column of the field, and is tied to its own column when it is first used.
fn tie(field: &mut MarkovRandomField, groupings: &[Grouping], columns: &[usize]) -> Result<()> {
    let own = field.graph().sizes().len() - groupings.len();
    for &column in columns.iter().filter(|&&column| column >= own) {
        let (origin, groups) = &groupings[column - own];
        if field.factors().all(|factor| factor.columns != [*origin, column]) {
            let size = field.graph().sizes()[column] as u16;
            let row = |&group: &u16| (0..size).map(move |code| f32::from(code == group));
            field.fix(vec![*origin, column], &groups.iter().flat_map(row).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

/// The Kullback-Leibler divergence of counts from those `expected` of a sample whose rows count
/// `scale` times, less what their noise and the sample's add. Both are smoothed by as much.
fn divergence(noisy: &[f64], expected: &[f64], sigma: f64, scale: f64) -> f64 {
    let cell = |(noisy, expected): (&f64, &f64)| {
        let (y, e) = (noisy.max(0.0) + sigma + scale, expected + sigma + scale);
        let variance = sigma.powi(2) * if *expected > sigma { 1.0 } else { 0.5 } + scale * expected;
        y * (y / e).ln() - y + e - variance / (2.0 * e)
    };
    noisy.iter().zip(expected).map(cell).sum::<f64>().max(0.0)
}

/// Sums a row-major table of that `shape` onto its axis `a` and a later one, `b`.
fn sum_onto(cells: &[f64], shape: &[usize], a: usize, b: usize) -> Vec<f64> {
    let [inner, between] = [&shape[b + 1..], &shape[a + 1..b]].map(|s| s.iter().product::<usize>());
    let mut sums = vec![0.0; shape[a] * shape[b]];
    for (at, line) in cells.chunks_exact(shape[b] * inner).enumerate() {
        let row = &mut sums[at / between % shape[a] * shape[b]..];
        for (sum, run) in row.iter_mut().zip(line.chunks_exact(inner)) {
            *sum += run.iter().sum::<f64>();
        }
    }
    sums
}

/// Whether either column of a noisy table all but fixes the other, by Goodman and Kruskal's lambda.
fn is_locked(cells: &[f64], width: usize, sigma: f64) -> bool {
    let sum_and_top = |(sum, top): (f64, f64), &cell: &f64| (sum + cell, top.max(cell));
    let rows = cells.chunks(width).map(|row| row.iter().fold((0.0, 0.0), sum_and_top));
    let column = |at: usize| cells[at..].iter().step_by(width).fold((0.0, 0.0), sum_and_top);
    let (rows, columns): (Vec<_>, Vec<_>) = (rows.collect(), (0..width).map(column).collect());
    let fixes = |known: &[(f64, f64)], guessed: &[(f64, f64)]| {
        let total: f64 = known.iter().map(|line| line.0).sum();
        let blind_errors = total - guessed.iter().fold(0.0, |top, line| line.0.max(top));
        let errors = total - known.iter().map(|line| line.1).sum::<f64>();
        blind_errors > 5.0 * sigma * (cells.len() as f64).sqrt()
            && errors < (1.0 - LOCKED) * blind_errors
    };
    fixes(&rows, &columns) || fixes(&columns, &rows)
}
