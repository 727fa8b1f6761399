//! Scores for private selection. They are integers, in [`UNIT`]s of one row, so that the stated
//! sensitivities hold exactly.

use std::iter::Sum;

use rayon::prelude::*;

use super::{Marginal, Table};
use crate::error::require;
use crate::{Result, Stop};

pub const UNIT: i64 = 1 << 12;
/// Keeps every score far inside 64 bits.
const MOST_ROWS: u64 = 1 << 40;

/// For each family (parents, then child), the L1 distance of its counts from what they would be if
/// the child followed its public `shares` whatever the parents are.
///
/// A column's shares sum to at most `UNIT`. One row adds `UNIT` to one cell and the shares to the
/// expectations in that cell's row, so the sensitivity is `2 * UNIT`.
pub fn dependence_scores(
    table: &Table,
    families: &[Marginal],
    shares: &[Vec<u16>],
    stop: &Stop,
) -> Result<Vec<i64>> {
    let sized = shares.iter().map(Vec::len).eq(table.columns.iter().map(|column| column.size));
    require(sized, "The shares do not match the columns.")?;
    check(families, shares)?;
    let score = |number: usize, cells: &[u32]| dependence(cells, &families[number], shares);
    table.summarize(families, score, stop)
}

/// The same scores from the cells of all `families`, one after another.
pub fn scores_of_counts(
    counts: &[u64],
    families: &[Marginal],
    shares: &[Vec<u16>],
) -> Result<Vec<i64>> {
    check(families, shares)?;
    let sizes: Vec<_> = shares.iter().map(Vec::len).collect();
    let tables = split(counts, families, &sizes)?.into_par_iter().zip(families);
    Ok(tables.map(|(cells, family)| dependence(cells, family, shares)).collect())
}

fn check(families: &[Marginal], shares: &[Vec<u16>]) -> Result<()> {
    let sums_to_one = |shares: &Vec<u16>| shares.iter().map(|&s| i64::from(s)).sum::<i64>() <= UNIT;
    require(shares.iter().all(sums_to_one), "A column's shares sum to more than one.")?;
    require(families.iter().all(|family| !family.is_empty()), "A family needs a child.")
}

fn dependence<Count: Copy + Into<u64> + Sum>(
    cells: &[Count],
    family: &[usize],
    shares: &[Vec<u16>],
) -> i64 {
    let shares = &shares[family[family.len() - 1]];
    let distance = |row: &[Count]| {
        let total = row.iter().copied().sum::<Count>().into() as i64;
        let gap = |(&count, &share): (&Count, &u16)| {
            (count.into() as i64 * UNIT - total * i64::from(share)).abs()
        };
        row.iter().zip(shares).map(gap).sum::<i64>()
    };
    cells.chunks_exact(shares.len()).map(distance).sum()
}

/// The cells of each marginal, over columns of these sizes.
fn split<'a>(
    mut counts: &'a [u64],
    marginals: &[Marginal],
    sizes: &[usize],
) -> Result<Vec<&'a [u64]>> {
    let cells_of = |marginal: &Marginal| {
        let len = marginal.iter().try_fold(1usize, |len, &at| len.checked_mul(*sizes.get(at)?))?;
        let cells = counts.split_off(..len).filter(|cells| !cells.is_empty())?;
        let rows = cells.iter().fold(0u64, |rows, &count| rows.saturating_add(count));
        (rows <= MOST_ROWS).then_some(cells)
    };
    let tables: Option<Vec<_>> = marginals.iter().map(cells_of).collect();
    require(tables.is_some() && counts.is_empty(), "The counts do not match the marginals.")?;
    Ok(tables.unwrap_or_default())
}

/// Marginals that may be chosen, with their private counts, which are taken only once.
#[derive(Default)]
pub struct Candidates {
    marginals: Vec<Marginal>,
    counts: Vec<Vec<u64>>,
}

impl Candidates {
    /// Takes the cells of all `marginals`, one after another, over columns of these `sizes`.
    pub fn extend(
        &mut self,
        marginals: Vec<Marginal>,
        counts: &[u64],
        sizes: &[usize],
    ) -> Result<()> {
        self.counts.extend(split(counts, &marginals, sizes)?.into_iter().map(<[u64]>::to_vec));
        self.marginals.extend(marginals);
        Ok(())
    }

    pub fn marginals(&self) -> &[Marginal] {
        &self.marginals
    }

    /// What measuring each candidate would gain: its L1 distance from a public `sample` of the
    /// model scaled to `total` rows, less what noise of standard deviation `sigma` would add. The
    /// sample's counts stray from the model with that `variance`, over their mean.
    ///
    /// Each cell's term moves by at most `UNIT` with its private count, so that is the sensitivity.
    pub fn gains(
        &self,
        (sample, variance): (&Table, f64),
        total: f64,
        sigma: f64,
        stop: &Stop,
    ) -> Result<Vec<i64>> {
        let scale = total.clamp(0.0, MOST_ROWS as f64) / sample.rows.max(1) as f64;
        // These depend on the sample alone.
        let fixed = |rows: f64| (rows.max(0.0) * UNIT as f64) as i64;
        let terms = |sampled: u32| {
            let expected = f64::from(sampled) * scale;
            // A gap this small may be the sample's own.
            let doubt = 0.5 * (f64::from(sampled) * variance).sqrt() * scale;
            // The noise that fitting leaves, which is least where a cell is nearly empty.
            let noise = (0.5 * sigma).min(0.15 * sigma + 0.4 * expected);
            [fixed(expected), fixed(doubt), fixed(noise.min(1e6))]
        };
        let small: Vec<_> = (0..1024).map(terms).collect();
        let gain = |number: usize, sampled: &[u32]| {
            let cell = |(&real, &sampled): (&u64, &u32)| {
                let [expected, doubt, noise] =
                    small.get(sampled as usize).copied().unwrap_or_else(|| terms(sampled));
                ((real as i64 * UNIT - expected).abs() - doubt).max(0) - noise
            };
            whole_or_peaks(self.counts[number].iter().zip(sampled).map(cell), sigma)
        };
        sample.summarize(&self.marginals, gain, stop)
    }
}

/// The sum of the cells' gains or, if it is more, of what stands far out of the noise.
///
/// The first hides a strong link between two wide columns, as each empty cell counts against it.
/// The second has a fixed price, well above the noise of the choice, or it would put every large
/// marginal in the running. Neither moves by more than a cell's gain does, so nor does the greater.
pub(super) fn whole_or_peaks(gains: impl Iterator<Item = i64>, sigma: f64) -> i64 {
    let [bar, price] =
        [2.5, 60.0].map(|times| (times * sigma.clamp(0.0, 1e9) * UNIT as f64) as i64);
    let add = |(whole, peaks), gain: i64| (whole + gain, peaks + (gain - bar).max(0));
    let (whole, peaks): (i64, i64) = gains.fold((0, -price), add);
    whole.max(peaks)
}
