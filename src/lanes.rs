//! Weights in groups of eight, which one instruction adds or multiplies, and a draw among them.

// Loops over lanes are indexed: a closure may not be inlined into code for another processor.
#![allow(clippy::needless_range_loop)]

pub const LANES: usize = 8;
pub type Lanes = [f32; LANES];

/// A position with a chance in proportion to its weight, from a uniform `die`.
///
/// There is none if all weights are zero, or if rounding has led to one that is.
#[inline(always)]
pub fn pick(weights: &[Lanes], die: f32) -> Option<usize> {
    let mut sums = [0f32; LANES];
    for weights in weights {
        for lane in 0..LANES {
            sums[lane] += weights[lane];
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
    for weights in weights.split_last()?.1 {
        reached += weights[lane];
        place += usize::from(reached <= point);
    }
    (weights[place][lane] > 0.0).then_some(place * LANES + lane)
}
