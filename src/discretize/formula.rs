//! Scores how closely a column follows a weighted sum of others, with a bounded part for each row.

use rayon::prelude::*;

use super::BATCH;
use crate::error::require;
use crate::machine::pieces;
use crate::{Result, Stop};

/// What is public about the column that may follow the sum.
pub struct Target {
    pub median: f64,
    /// Its standard deviation.
    pub spread: f64,
    /// How far its mean lies from that of the sum.
    pub offset: f64,
    /// Points outside `[low, high)` are placeholders. They score nothing, as NaN does.
    pub low: f64,
    pub high: f64,
}

/// What each bit is worth by which a residual is smaller than the point's distance from the median.
const A_BIT: f64 = 0.1;
const MOST_BITS: f64 = 20.0;
/// The score of a point whose sum is NaN.
const NO_SUM: f64 = -0.5;

/// The sum of the rows' scores, each a whole number of `parts` from `-most` to `most`.
///
/// In variances of the column, a row scores half its squared distance from the median less its
/// squared residual, which is what correlation rests on. The bits tell an exact sum from a near one.
pub fn formula_score(
    points: &[f64],
    terms: &[(&[f64], f64)],
    target: &Target,
    (most, parts): (u16, u16),
    stop: &Stop,
) -> Result<i64> {
    require(terms.iter().all(|(term, _)| term.len() == points.len()), "The lengths differ.")?;
    let (most, parts, scale) = (f64::from(most), f64::from(parts), target.spread.recip());
    let tiny = (-MOST_BITS).exp2();
    let score = |point: f64, sum: f64| {
        let own = (point - target.median).abs() * scale;
        let left = (point - sum).abs().min((point - sum - target.offset).abs()) * scale;
        // A sum of zeros that meets a zero has explained nothing.
        let plain = own.min(point.abs() * scale);
        let bits = (rough_log2(plain + tiny) - rough_log2(left + tiny)).clamp(-2.0, MOST_BITS);
        let score =
            if sum.is_nan() { NO_SUM } else { own * own / 2.0 - left * left + A_BIT * bits };
        let counted = target.low <= point && point < target.high;
        // The cast makes 0 of NaN.
        i64::from(counted) * (score.clamp(-most, most) * parts) as i64
    };
    let batches: Vec<_> = pieces(0..points.len(), BATCH).collect();
    let scores = batches.into_par_iter().map(|rows| {
        let mut sums = vec![0.0; rows.len()];
        for (term, times) in terms {
            sums.iter_mut().zip(&term[rows.clone()]).for_each(|(sum, term)| *sum += term * times);
        }
        stop.check()?;
        Ok(points[rows].iter().zip(sums).map(|(&point, sum)| score(point, sum)).sum::<i64>())
    });
    scores.sum()
}

/// Linear between the powers of two, up to a constant. It is the same on every machine.
fn rough_log2(positive: f64) -> f64 {
    positive.to_bits() as i64 as f64 / (1u64 << 52) as f64
}
