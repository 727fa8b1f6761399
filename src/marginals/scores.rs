//! Scores for private selection. They are integers, in [`UNIT`]s of one row, so that the stated
//! sensitivities hold exactly.

use super::{Marginal, Table};
use crate::error::require;
use crate::{Result, Stop};

pub const UNIT: i64 = 1 << 12;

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
    let sums_to_one = |shares: &Vec<u16>| shares.iter().map(|&s| i64::from(s)).sum::<i64>() <= UNIT;
    let sized = shares.iter().map(Vec::len).eq(table.columns.iter().map(|column| column.size));
    require(sized && shares.iter().all(sums_to_one), "The shares do not match the columns.")?;
    require(families.iter().all(|family| !family.is_empty()), "A family needs a child.")?;
    let score = |number: usize, cells: &[u32]| {
        let shares = &shares[families[number][families[number].len() - 1]];
        let distance = |row: &[u32]| {
            let total = i64::from(row.iter().sum::<u32>());
            let gap = |(&count, &share)| (i64::from(count) * UNIT - total * i64::from(share)).abs();
            row.iter().zip(shares).map(gap).sum::<i64>()
        };
        cells.chunks_exact(shares.len()).map(distance).sum()
    };
    table.summarize(families, score, stop)
}

/// Marginals that may be chosen, with their private counts, which are taken only once.
#[derive(Default)]
pub struct Candidates {
    marginals: Vec<Marginal>,
    counts: Vec<Vec<u32>>,
}

impl Candidates {
    pub fn extend(&mut self, table: &Table, marginals: Vec<Marginal>, stop: &Stop) -> Result<()> {
        let mut counts = &table.count(&marginals, stop)?[..];
        let cells = marginals.iter().filter_map(|m| counts.split_off(..table.cells(m)));
        self.counts.extend(cells.map(<[u32]>::to_vec));
        self.marginals.extend(marginals);
        Ok(())
    }

    pub fn marginals(&self) -> &[Marginal] {
        &self.marginals
    }

    /// What measuring each candidate would gain: its L1 distance from a public `sample` of the
    /// model scaled to `total` rows, less what noise of standard deviation `sigma` would add.
    ///
    /// Each cell's term moves by at most `UNIT` with its private count, so that is the sensitivity.
    pub fn gains(&self, sample: &Table, total: f64, sigma: f64, stop: &Stop) -> Result<Vec<i64>> {
        let scale = total / sample.rows.max(1) as f64;
        // These depend on the sample alone. The bound keeps every sum far inside 64 bits.
        let fixed = |rows: f64| (rows.clamp(0.0, 4e9) * UNIT as f64) as i64;
        let terms = |sampled: u32| {
            let expected = f64::from(sampled) * scale;
            // A gap this small may be the sample's own.
            let doubt = 0.5 * f64::from(sampled).sqrt() * scale;
            // The mean absolute noise, of which fitting removes most where a cell is nearly empty.
            let noise = (0.8 * sigma).min(0.2 * sigma + 0.5 * expected);
            [fixed(expected), fixed(doubt), fixed(noise.min(1e6))]
        };
        let small: Vec<_> = (0..1024).map(terms).collect();
        let gain = |number: usize, sampled: &[u32]| {
            let cell = |(&real, &sampled): (&u32, &u32)| {
                let [expected, doubt, noise] =
                    small.get(sampled as usize).copied().unwrap_or_else(|| terms(sampled));
                ((i64::from(real) * UNIT - expected).abs() - doubt).max(0) - noise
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
