//! The discrete Laplace and discrete Gaussian distributions, exactly, at one random word a draw.
//!
//! This is rejection sampling with a piecewise-constant envelope. The integers are cut into bins of
//! `2^width`, and the area under `peak * exp(-f(z))` is covered with boxes one bin wide and one
//! unit high. Picking a box, then a point in it, and keeping the points under the curve gives `z` a
//! probability in proportion to `exp(-f(z))`, whatever the boxes are, as long as they cover the
//! curve.
//!
//! About 99% of the boxes lie wholly under the curve: an alias table picks their bin, and the same
//! word gives the place in it. The others straddle the curve or cover its tails, and their points
//! are tested by [`is_below`].

use multiversion::multiversion;
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive};

use super::Stream;
use super::alias::{self, Alias, OUTCOMES};
use super::coin::{Height, MARGIN, is_below};
use crate::Result;
use crate::error::require;

#[cfg(test)]
mod tests;

const BOXES: u32 = 1 << alias::BITS;
/// The alias table's outcome for every box that is not wholly under the curve.
const OTHER: u32 = OUTCOMES as u32 - 1;
const MOST_BINS_A_SIDE: i64 = OTHER as i64 / 2;
/// The bits of a word that are left for the place in a bin.
const PLACE_BITS: u64 = 64 - alias::BITS as u64;
/// A draw of at most this magnitude is handed over as a machine integer.
pub(super) const SMALL: i64 = (1 << 51) - 1;

pub enum Curve {
    /// `f(z) = |z| / scale`
    Laplace { scale: BigRational },
    /// `f(z) = z^2 / (2 * variance)`
    Gaussian { variance: BigRational },
}

/// Draws an integer `z` with probability proportional to `exp(-f(z))`, exactly.
pub struct Sampler {
    /// `f(z) = |z|^power / divisor`
    power: u32,
    divisor: BigRational,
    width: u64,
    /// `f` at the distance of one bin.
    rate: f64,
    /// The bins are `-reach..reach`; the tails lie beyond.
    reach: i64,
    peak: u32,
    /// For each bin, how many boxes lie wholly under the curve.
    floors: Vec<u32>,
    /// The boxes that straddle the curve: how many come before each bin's, then their total.
    straddling: Vec<u32>,
    /// The boxes that are not wholly under the curve: straddling, of the tails, and spare.
    others: u32,
    alias: Alias,
}

/// An integer, which takes no allocation where the bins are narrow.
enum Point {
    Narrow(i128),
    Wide(BigInt),
}

impl Point {
    fn small(&self) -> Option<i64> {
        let z = match self {
            Point::Narrow(z) => z.to_i64(),
            Point::Wide(z) => z.to_i64(),
        };
        z.filter(|z| (-SMALL..=SMALL).contains(z))
    }

    fn exact(&self) -> BigInt {
        match self {
            Point::Narrow(z) => (*z).into(),
            Point::Wide(z) => z.clone(),
        }
    }
}

impl Sampler {
    pub fn new(curve: Curve) -> Result<Self> {
        let (power, divisor) = match curve {
            Curve::Laplace { scale } => (1, scale),
            Curve::Gaussian { variance } => (2, variance * BigInt::from(2)),
        };
        require(divisor.is_positive(), "The scale of the noise must be positive.")?;

        // The narrowest bins that reach to f = 13, where the curve is under one box high.
        let bins_needed = (&divisor * BigInt::from(13)).ceil().to_integer().nth_root(power) + 1;
        let width = BigInt::bits(&((bins_needed - 1) / MOST_BINS_A_SIDE));
        let rate = BigRational::from(BigInt::one() << (width * u64::from(power))) / &divisor;
        let rate = rate.to_f64().map_or(1e6, |rate| rate.min(1e6));
        let weight = |distance: f64| libm::exp(-rate * distance.powi(power as i32));

        // In bins, the distances from zero of a bin's nearest and farthest integers.
        let step = libm::ldexp(1.0, -(width.min(60) as i32));
        let ends = |bin: i64| match bin as f64 {
            start if bin >= 0 => (start, start + 1.0 - step),
            start => (-start - 1.0 + step, -start),
        };
        let (mut reach, mut area) = (0, 0.0);
        while reach == 0 || weight(reach as f64) * f64::from(BOXES) > area / 2.0 {
            area += weight(ends(reach).0) + weight(ends(-reach - 1).0);
            reach += 1;
        }
        assert!(reach <= MOST_BINS_A_SIDE);

        // Each bin rounds up by at most one box, and has two more for the tails.
        let peak = (f64::from(BOXES - 6 * reach as u32 - 1) / area) as u32;
        let (mut floors, mut straddling) = (Vec::new(), vec![0]);
        for (near, far) in (-reach..reach).map(ends) {
            let floor = (f64::from(peak) * weight(far) * (1.0 - MARGIN)) as u32;
            let ceiling = (f64::from(peak) * weight(near) * (1.0 + MARGIN)) as u32 + 1;
            straddling.push(straddling[floors.len()] + ceiling - floor);
            floors.push(floor);
        }
        let others = BOXES - floors.iter().sum::<u32>();
        assert!(straddling[floors.len()] + 4 * reach as u32 <= others);

        let mut weights = [0; OUTCOMES];
        weights[..floors.len()].copy_from_slice(&floors);
        weights[OTHER as usize] = others;
        let alias = Alias::new(weights);
        Ok(Self { power, divisor, width, rate, reach, peak, floors, straddling, others, alias })
    }

    /// Overwrites an even number of `draws`. One beyond [`SMALL`] is left as zero and pushed to
    /// `large` with its position.
    pub(super) fn fill(
        &self,
        draws: &mut [i64],
        large: &mut Vec<(usize, BigInt)>,
        random: &mut Stream,
    ) {
        random.fill(bytemuck::cast_slice_mut(draws));
        for (start, draws) in (0..).step_by(64).zip(draws.chunks_mut(64)) {
            let easy = self.width <= PLACE_BITS;
            let mut left = if easy { convert(self, draws) } else { u64::MAX >> (64 - draws.len()) };
            while left != 0 {
                let at = left.trailing_zeros() as usize;
                left &= left - 1;
                let outcome = if easy { OTHER } else { self.alias.draw(draws[at] as u64) };
                let point = self.finish(outcome, random);
                draws[at] = point.small().unwrap_or_else(|| {
                    large.push((start + at, point.exact()));
                    0
                });
            }
        }
    }

    /// Completes the draw whose first box has that `outcome`.
    fn finish(&self, mut outcome: u32, random: &mut Stream) -> Point {
        while outcome == OTHER {
            if let Some(point) = self.try_other_box(random) {
                return point;
            }
            outcome = self.alias.draw(random.word());
        }
        self.point_in(i64::from(outcome) - self.reach, random).0
    }

    /// A uniform integer of `bin`, and an estimate of its `f`.
    #[inline]
    fn point_in(&self, bin: i64, random: &mut Stream) -> (Point, f64) {
        let coarse_bits = self.width.min(PLACE_BITS);
        let place = random.word() & ((1 << coarse_bits) - 1);
        let coarse = (i128::from(bin) << coarse_bits) + i128::from(place);
        let point = match self.width - coarse_bits {
            0 => Point::Narrow(coarse),
            // These bits move `f` by 2^-40 of its rise over a bin, far inside the margin.
            fine => Point::Wide((BigInt::from(coarse) << fine) + BigInt::from(random.bits(fine))),
        };
        let distance = (bin as f64 + place as f64 / (1u64 << coarse_bits) as f64).abs();
        (point, self.rate * if self.power == 1 { distance } else { distance * distance })
    }

    /// Picks a point in a box that is not wholly under the curve, and keeps it if it is under.
    fn try_other_box(&self, random: &mut Stream) -> Option<Point> {
        let pick = random.below(self.others.into()) as u32;
        let (bin, level, halvings) = match pick.checked_sub(self.straddling[self.floors.len()]) {
            None => {
                let index = self.straddling.partition_point(|&before| before <= pick) - 1;
                (index as i64 - self.reach, self.floors[index] + pick - self.straddling[index], 0)
            }
            // The m-th stretch of `reach` bins beyond the table is covered by boxes 2^-m high: the
            // curve is under half a box at `reach`, and as `f` is convex it halves or better from
            // each stretch to the next. These heights sum to two boxes for each bin of a stretch.
            Some(tail) if i64::from(tail) < 4 * self.reach => {
                let (bin, halvings) = (i64::from(tail / 2) - self.reach, random.halvings());
                let stretch = (halvings as i64 + 1) * self.reach;
                (if bin < 0 { bin - stretch } else { bin + stretch }, 0, halvings)
            }
            Some(_) => return None,
        };
        let (z, f) = self.point_in(bin, random);
        let estimate =
            f64::from(self.peak) * libm::exp(halvings as f64 * std::f64::consts::LN_2 - f);
        let exact =
            || Height { factor: BigInt::from(self.peak) << halvings, exponent: self.f(&z.exact()) };
        is_below(level, estimate, exact, random).then_some(z)
    }

    fn f(&self, z: &BigInt) -> BigRational {
        BigRational::from(z.abs().pow(self.power)) / &self.divisor
    }
}

/// Turns up to 64 random words into draws. Returns a bit for each that picked [`OTHER`] instead.
#[multiversion(targets("x86_64+avx2"))]
fn convert(sampler: &Sampler, words: &mut [i64]) -> u64 {
    // The look-ups come first, so that all the rest is done on whole vectors.
    let mut entries = [0; 64];
    for (entry, &word) in entries.iter_mut().zip(&*words) {
        *entry = sampler.alias.entry(word as u64);
    }
    let (width, reach, mut others) = (sampler.width, sampler.reach, 0);
    for ((word, &entry), at) in words.iter_mut().zip(&entries).zip(0..64u64) {
        let outcome = Alias::choose(*word as u64, entry);
        others |= u64::from(outcome == u64::from(OTHER)) << at;
        let place = (*word as u64 >> alias::BITS) as i64 & ((1 << width) - 1);
        *word = ((outcome as i64 - reach) << width) + place;
    }
    others
}
