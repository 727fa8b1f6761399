//! Scores how closely a column follows a weighted sum of others, with a bounded part for each row.

use std::ops::Range;

use multiversion::multiversion;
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
const BLOCK: usize = 512;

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
    let batches: Vec<_> = pieces(0..points.len(), BATCH).collect();
    let scores = batches.into_par_iter().map(|rows| {
        stop.check()?;
        let score = |block| block_score(points, terms, block, target, (most.into(), parts.into()));
        Ok(pieces(rows, BLOCK).map(score).sum::<i64>())
    });
    scores.sum()
}

/// It has no branch and no conversion of a 64-bit integer, so that it vectorizes.
#[multiversion(targets("x86_64+avx2"))]
fn block_score(
    points: &[f64],
    terms: &[(&[f64], f64)],
    rows: Range<usize>,
    target: &Target,
    (most, parts): (f64, f64),
) -> i64 {
    let (scale, tiny, mut scores) = (target.spread.recip(), (-MOST_BITS).exp2(), [0.0; BLOCK]);
    for (term, times) in terms {
        for (sum, term) in scores.iter_mut().zip(&term[rows.clone()]) {
            *sum += term * times;
        }
    }
    for (slot, &point) in scores.iter_mut().zip(&points[rows]) {
        let sum = *slot;
        let own = (point - target.median).abs() * scale;
        let left = (point - sum).abs().min((point - sum - target.offset).abs()) * scale;
        // A sum of zeros that meets a zero has explained nothing.
        let plain = own.min(point.abs() * scale);
        let bits = (rough_log2(plain + tiny) - rough_log2(left + tiny)).clamp(-2.0, MOST_BITS);
        let score =
            if sum.is_nan() { NO_SUM } else { own * own / 2.0 - left * left + A_BIT * bits };
        let counted = (target.low <= point) & (point < target.high) & !score.is_nan();
        *slot = if counted { (score.max(-most).min(most) * parts).trunc() } else { 0.0 };
    }
    // These are whole numbers below 2^32, so their sums are exact.
    let mut sums = [0.0; 8];
    for eight in scores.as_chunks::<8>().0 {
        for (sum, score) in sums.iter_mut().zip(eight) {
            *sum += score;
        }
    }
    sums.iter().sum::<f64>() as i64
}

/// Linear between the powers of two, up to a constant. It is the same on every machine.
#[inline(always)]
fn rough_log2(positive: f64) -> f64 {
    f64::from((positive.to_bits() >> 32) as i32) / f64::from(1 << 20)
}
