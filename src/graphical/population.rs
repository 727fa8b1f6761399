//! A table of synthetic rows, edited towards marginals that no junction tree could hold together.
//!
//! The rows follow the product of the factors' potentials, and each factor also pulls its counts
//! towards a target, as a spring does. An edit is a Gibbs step in that joint distribution, so what
//! no factor asks for stays as random as it was. Its cost grows with the number of factors, and not
//! with the size of the cliques that they would form.

// Loops over lanes are indexed: a closure may not be inlined into code for another processor.
#![allow(clippy::needless_range_loop)]

use multiversion::multiversion;

use super::field::Measurement;
use crate::error::require;
use crate::machine::zeroed;
use crate::marginals::{Grouping, Marginal, Table};
use crate::noise::Stream;
use crate::{Result, Stop};

const LANES: usize = 8;
/// Rows whose cells are looked up together.
const BLOCK: usize = 64;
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

/// A factor's weights as they are laid out while one column is edited: with that column last.
struct Turned {
    factor: usize,
    start: usize,
    /// The cells of the columns that come after it in the factor's own order.
    inner: usize,
    /// The factor's other columns, and their strides here.
    strides: Vec<(usize, u32)>,
}

/// The edited column at one resolution, and the factors that have it so.
struct Resolution<'a> {
    size: usize,
    groups: Option<&'a [u16]>,
    factors: Vec<Turned>,
    stiffnesses: Vec<f32>,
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
        for mut factor in std::mem::take(&mut self.factors) {
            let counts = self.count(&factor.columns);
            self.weigh(&mut factor, &counts);
            self.factors.push(factor);
        }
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
        self.add_keys(&self.strides(columns), 0, &mut keys);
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

    /// Adds to each key the offset of its row's cell. The keys are of the rows from `first` on.
    #[inline(always)]
    fn add_keys(&self, strides: &[(usize, u32)], first: usize, keys: &mut [u32]) {
        for &(column, stride) in strides {
            let codes = &self.codes[column][first..][..keys.len()];
            for at in 0..keys.len() {
                keys[at] += stride * u32::from(codes[at]);
            }
        }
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

    fn redraw(&mut self, column: usize, random: &mut Stream) {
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
                stiffnesses.push(factor.stiffness);
            }
            let groups = view.checked_sub(own).map(|at| &self.groupings[at].1[..]);
            resolutions.push(Resolution { size, groups, factors, stiffnesses });
        }
        // A row of weights is read in whole lanes, so past its end.
        arena.extend([0.0; LANES]);
        let drawn = draw_column(self, column, &resolutions, &mut arena, random);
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
                    self.add_keys(&parts[at % 2], [first, second][at / 2], &mut keys[..rows]);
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

/// Gives each row's new code in turn, and keeps the weights in the `arena` up with them.
#[multiversion(targets("x86_64+avx2"))]
fn draw_column(
    population: &Population,
    column: usize,
    resolutions: &[Resolution],
    arena: &mut [f32],
    random: &mut Stream,
) -> Vec<u16> {
    let (mut drawn, size) = (population.codes[column].clone(), population.sizes[column]);
    let used: Vec<_> =
        resolutions.iter().filter(|r| r.groups.is_none() || !r.factors.is_empty()).collect();
    let mut keys: Vec<_> = used.iter().map(|r| vec![[0u32; BLOCK]; r.factors.len()]).collect();
    let own_pull: Vec<f32> = used.iter().map(|r| r.stiffnesses.iter().sum()).collect();
    let mut logits = vec![[0f32; LANES]; size.div_ceil(LANES)];
    let mut coarse = logits.clone();
    let padding = std::array::from_fn(|lane| if lane <= (size - 1) % LANES { 0.0 } else { -1e30 });
    let dice = random.halves(drawn.len());
    for (number, (codes, dice)) in drawn.chunks_mut(BLOCK).zip(dice.chunks(BLOCK)).enumerate() {
        for (keys, resolution) in keys.iter_mut().zip(&used) {
            for (keys, turned) in keys.iter_mut().zip(&resolution.factors) {
                keys.fill(turned.start as u32);
                population.add_keys(&turned.strides, number * BLOCK, &mut keys[..codes.len()]);
            }
        }
        for (row, code) in codes.iter_mut().enumerate().take(BLOCK) {
            let old = *code as usize;
            for ((keys, resolution), pull) in keys.iter().zip(&used).zip(&own_pull) {
                let sums = if resolution.groups.is_some() { &mut coarse } else { &mut logits };
                for (at, sums) in sums[..resolution.size.div_ceil(LANES)].iter_mut().enumerate() {
                    let mut total = [0f32; LANES];
                    for keys in keys {
                        let weights = &arena[keys[row] as usize + at * LANES..][..LANES];
                        for lane in 0..LANES {
                            total[lane] += weights[lane];
                        }
                    }
                    *sums = total;
                }
                // The row itself does not count against the cells that it is in.
                let logits = logits.as_flattened_mut();
                if let Some(groups) = resolution.groups {
                    let coarse = coarse.as_flattened_mut();
                    coarse[groups[old] as usize] += pull;
                    for code in 0..size {
                        logits[code] += coarse[groups[code] as usize];
                    }
                } else {
                    logits[old] += pull;
                }
            }
            let new = draw(&mut logits, &padding, dice[row] as f32 / 2f32.powi(32)).unwrap_or(old);
            if new == old {
                continue;
            }
            *code = new as u16;
            for (keys, resolution) in keys.iter().zip(&used) {
                let (old, new) = match resolution.groups {
                    Some(groups) => (groups[old] as usize, groups[new] as usize),
                    None => (old, new),
                };
                for (keys, stiffness) in keys.iter().zip(&resolution.stiffnesses) {
                    arena[keys[row] as usize + old] += stiffness;
                    arena[keys[row] as usize + new] -= stiffness;
                }
            }
        }
    }
    drawn
}

/// A position with chance in proportion to `exp(logit)`, from a uniform `die`. Rounding may leave
/// it none. `padding` is added to the last lanes, and rules out those that are no position.
#[inline(always)]
fn draw(logits: &mut [[f32; LANES]], padding: &[f32; LANES], die: f32) -> Option<usize> {
    let last = logits.last_mut()?;
    for lane in 0..LANES {
        last[lane] += padding[lane];
    }
    let (mut tops, mut sums) = ([f32::MIN; LANES], [0f32; LANES]);
    for lanes in logits.iter() {
        for lane in 0..LANES {
            tops[lane] = if lanes[lane] > tops[lane] { lanes[lane] } else { tops[lane] };
        }
    }
    let mut top = tops[0];
    for lane in 1..LANES {
        top = if tops[lane] > top { tops[lane] } else { top };
    }
    for lanes in logits.iter_mut() {
        for lane in 0..LANES {
            lanes[lane] = exp(lanes[lane] - top);
            sums[lane] += lanes[lane];
        }
    }
    // A lane is drawn first, and then a place in it. Both are counted, as a branch would be missed.
    let mut below = [0f32; LANES + 1];
    for lane in 0..LANES {
        below[lane + 1] = below[lane] + sums[lane];
    }
    let (point, mut lane, mut place) = (die * below[LANES], 0, 0);
    for &sum in &below[1..LANES] {
        lane += usize::from(sum <= point);
    }
    let mut reached = below[lane];
    for lanes in logits.iter() {
        reached += lanes[lane];
        place += usize::from(reached <= point);
    }
    (place < logits.len()).then_some(place * LANES + lane)
}

/// `e^x` for `x <= 0`, closely where that matters, in a form that vectorizes. It is zero below -20.
#[inline(always)]
fn exp(x: f32) -> f32 {
    let small = if x > -20.0 { x } else { -20.0 } / 32.0;
    let mut power =
        1.0 + small * (1.0 + small * (0.5 + small * (1.0 / 6.0 + small * (1.0 / 24.0))));
    for _ in 0..5 {
        power *= power;
    }
    if x > -20.0 { power } else { 0.0 }
}
