//! Rows that come in runs, such as the members of a household or the events of a history.
//!
//! Each cell of a run is drawn from a log-linear model, given public features, the cells before it
//! in its row, and a memory of the earlier rows. Only [`weighted_counts`], [`recall`] and
//! [`running_sums`] see private rows.

mod chances;
mod draw;
mod memory;

use rayon::prelude::*;

pub use chances::Chances;
pub use draw::{Factor, Regression, draw};
pub use memory::{MEMORIES, recall};

use crate::error::require;
use crate::machine::zeroed;
use crate::marginals::Marginal;
use crate::{Result, Stop};

const MOST_CELLS: usize = 1 << 26;

fn require_runs(runs: &[u32], rows: usize) -> Result<()> {
    let total: u64 = runs.iter().map(|&run| u64::from(run)).sum();
    require(total == rows as u64, "The runs do not cover the rows.")
}

fn is_below(codes: &[u16], size: usize) -> bool {
    codes.is_empty() || usize::from(codes.iter().fold(0, |most, &code| code.max(most))) < size
}

/// The sum of each value and those before it in its run.
pub fn running_sums(values: &[f64], runs: &[u32]) -> Result<Vec<f64>> {
    require_runs(runs, values.len())?;
    let (mut sums, mut rest) = (Vec::with_capacity(values.len()), values.iter());
    for &run in runs {
        let mut sum = 0.0;
        sums.extend(rest.by_ref().take(run as usize).map(|value| {
            sum += value;
            sum
        }));
    }
    Ok(sums)
}

/// The sum of the rows' `weights` in each cell of all `marginals`, one after another.
pub fn weighted_counts(
    columns: &[(&[u16], usize)],
    weights: &[u32],
    marginals: &[Marginal],
    stop: &Stop,
) -> Result<Vec<u64>> {
    let sound = |&(codes, size): &(&[u16], usize)| {
        codes.len() == weights.len() && size > 0 && is_below(codes, size)
    };
    require(columns.par_iter().all(sound), "The codes do not match their sizes and weights.")?;
    let cells = |marginal: &Marginal| {
        let cells = marginal.iter().try_fold(1usize, |n, &at| n.checked_mul(columns.get(at)?.1));
        cells.filter(|&cells| cells <= MOST_CELLS)
    };
    let sizes: Option<Vec<usize>> = marginals.iter().map(cells).collect();
    require(sizes.is_some(), "A marginal is too large, or names no column.")?;
    let sizes = sizes.unwrap_or_default();
    let mut counts = zeroed::<u64>(sizes.iter().sum())?;
    let mut rest = counts.as_mut_slice();
    let tables: Vec<_> = sizes.iter().filter_map(|&size| rest.split_off_mut(..size)).collect();
    tables.into_par_iter().zip(marginals).try_for_each(|(table, marginal)| {
        const BLOCK: usize = 1024;
        let mut keys = [0u32; BLOCK];
        for (number, weights) in weights.chunks(BLOCK).enumerate() {
            keys.fill(0);
            for &(codes, size) in marginal.iter().map(|&at| &columns[at]) {
                for (key, &code) in keys.iter_mut().zip(&codes[number * BLOCK..]) {
                    *key = *key * size as u32 + u32::from(code);
                }
            }
            for (&key, &weight) in keys.iter().zip(weights) {
                table[key as usize] += u64::from(weight);
            }
        }
        stop.check()
    })?;
    Ok(counts)
}
