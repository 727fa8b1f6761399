//! The maximal information coefficient (Reshef et al. 2011), by the paper's ApproxMaxMI.
//!
//! A pair of variables is counted once ([`joint`]) and its categories, if any, are put in order
//! ([`categories`]). [`search`] then tries every number of grid rows: [`clumps`] finds where a
//! column may end, and [`columns`] chooses among those places.

mod canonical;
mod categories;
mod clumps;
mod columns;
mod equipartition;
mod histogram;
mod joint;
mod layers;
mod penalty;
mod search;
mod small;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

use crate::error::require;
use crate::{Result, Stop};
use histogram::NLogN;
use joint::Joint;
use search::{Search, cell_limit};
pub use small::of_counts;

/// The code of a null in an ordered variable.
pub const MISSING: u32 = u32::MAX;

/// The bytes that the pairs in progress may hold together.
const MEMORY: f64 = 2e9;

/// One column of a table.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    /// Dense ranks or [`MISSING`] if `ordered`; otherwise dense category numbers.
    pub codes: &'a [u32],
    pub ordered: bool,
}

/// The MIC of every pair of variables, as a symmetric row-major matrix.
///
/// A pair uses the `n` rows where both are present, and scores 0 if `n < 2`. Grids have at most
/// `max(n^alpha, 4)` cells, and `c` candidate ends for each column. The result depends on neither
/// the order of the rows nor the number of threads.
pub fn matrix(variables: &[Variable], alpha: f64, c: f64, stop: &Stop) -> Result<Vec<f64>> {
    let rows = variables.first().map_or(0, |variable| variable.codes.len());
    pairs_that_fit(rows, 0, alpha, c)?;
    let levels: Vec<_> =
        variables.par_iter().map(|v| count_levels(v, rows, stop)).collect::<Result<_>>()?;
    let at_once = pairs_that_fit(rows, levels.iter().copied().max().unwrap_or(0), alpha, c)?;

    let d = variables.len();
    let share = 2.0 / (d * d - d).max(2) as f64;
    let search = Search { alpha, c, n_log_n: &NLogN::up_to(rows), stop, share };
    // A variable's score with itself takes next to no time.
    let alone = Search { share: 0.0, ..search };
    let score = |&(i, j): &(usize, usize)| {
        let joint = Joint::count([variables[i], variables[j]], [levels[i], levels[j]], stop)?;
        match (variables[i].ordered, variables[j].ordered) {
            (true, true) if i == j => alone.mic_of_symmetric(&joint),
            (true, true) => search.mic(&joint),
            (false, false) if i == j => alone.mic_of_symmetric(&categories::by_size(joint, stop)?),
            (false, false) => search.best_of(categories::order_both(joint, &search)?),
            (false, true) => search.best_of(categories::order_x(joint, &search)?),
            (true, false) => search.best_of(categories::order_x(joint.transposed(stop)?, &search)?),
        }
    };
    let pairs: Vec<_> = (0..d).flat_map(|i| (i..d).map(move |j| (i, j))).collect();
    let mut result = vec![0.0; d * d];
    for batch in pairs.chunks(at_once) {
        let scores: Vec<_> = batch.par_iter().with_max_len(1).map(score).collect::<Result<_>>()?;
        for (&(i, j), score) in batch.iter().zip(scores) {
            result[i * d + j] = score;
            result[j * d + i] = score;
        }
    }
    Ok(result)
}

/// One more than the greatest code.
fn count_levels(variable: &Variable, rows: usize, stop: &Stop) -> Result<usize> {
    require(variable.codes.len() == rows, "The variables must have the same length.")?;
    let mut levels = 0;
    for block in variable.codes.chunks(1 << 20) {
        stop.check()?;
        require(variable.ordered || !block.contains(&MISSING), "A null category needs a number.")?;
        levels = block.iter().fold(levels, |most, code| most.max(code.wrapping_add(1)));
    }
    require(levels as usize <= rows, "Codes must be dense: each below the number of rows.")?;
    Ok(levels as usize)
}

/// How many pairs can be in progress within [`MEMORY`]: at least one, or an error.
///
/// `levels` is the most that any variable has.
pub fn pairs_that_fit(rows: usize, levels: usize, alpha: f64, c: f64) -> Result<usize> {
    require(alpha > 0.0 && alpha <= 1.0, "alpha must be above 0 and at most 1.")?;
    require(c > 0.0 && c.is_finite(), "c must be a finite number above 0.")?;
    require(rows < MISSING as usize, "MIC takes fewer than 2^32 - 1 rows. Pass a sample.")?;
    let most = levels as f64;
    let joint_cells = (rows as f64).min(most * most);
    let grid_cells = cell_limit(rows, alpha);
    let histogram_cells = (c * grid_cells).min(most * most.min(grid_cells / 2.0));
    let bytes = 100.0 * joint_cells + 16.0 * histogram_cells;
    require(
        bytes <= MEMORY,
        "MIC would need over 2 GB for one pair of columns, as it does from about 20 million rows \
         of varied values. Pass a sample of the rows, round the values, or lower alpha or c.",
    )?;
    Ok((MEMORY / bytes.max(1.0)) as usize)
}
