//! Adds integer noise to integers and, through a grid, to floats.
//!
//! Every output is a function of the exact integer `value + noise` alone, so no rounding or
//! overflow can show the input.

use bytemuck::Pod;
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};
use rayon::prelude::*;

use super::{Sampler, Source};
use crate::error::require;
use crate::machine::prefetch;
use crate::{Result, Stop};

/// Each batch has a stream of its own. Changing these changes what a seed gives.
const BATCH: usize = 1 << 15;
const BLOCK: usize = 512;

/// Numbers that are treated as integers.
pub trait Lattice: Sync {
    type Value: Pod + Send + Sync;
    /// For noise of at most 51 bits. Equals `add_large` on the same noise.
    fn add(&self, value: Self::Value, noise: i64) -> Self::Value;
    fn add_large(&self, value: Self::Value, noise: &BigInt) -> Self::Value;
}

/// Sums saturate at the ends of the 64-bit range.
pub struct Integers;

impl Lattice for Integers {
    type Value = i64;

    #[inline(always)]
    fn add(&self, value: i64, noise: i64) -> i64 {
        value.saturating_add(noise)
    }

    fn add_large(&self, value: i64, noise: &BigInt) -> i64 {
        let sum = noise + value;
        sum.to_i64().unwrap_or(if sum.is_negative() { i64::MIN } else { i64::MAX })
    }
}

/// The multiples of a power of two. A float moves to the nearest, then by `noise` steps, and the
/// exact result is rounded once. NaN and the infinities stay as they are.
pub struct Grid {
    step: f64,
}

impl Grid {
    pub fn new(exponent: i32) -> Result<Self> {
        // Within this range, the step and 2^53 times the step are floats.
        require((-1074..=960).contains(&exponent), "The grid is too fine or too coarse.")?;
        Ok(Self { step: libm::ldexp(1.0, exponent) })
    }

    #[inline(always)]
    fn snap(&self, value: f64) -> f64 {
        // From here up, floats are spaced by a step or more: adding it rounds to the grid.
        let coarse = self.step * (1u64 << 52) as f64;
        let shift = coarse.copysign(value);
        let snapped = if value.abs() < coarse { (value + shift) - shift } else { value };
        // Where a NaN stands is public, but not its payload.
        if value.is_nan() { f64::NAN } else { snapped }
    }
}

impl Lattice for Grid {
    type Value = f64;

    #[inline(always)]
    fn add(&self, value: f64, noise: i64) -> f64 {
        // An exact conversion of 51 bits that, unlike `as f64`, has a vector form before AVX-512.
        const BIAS: f64 = (3u64 << 51) as f64;
        let steps = f64::from_bits(BIAS.to_bits().wrapping_add_signed(noise)) - BIAS;
        // Both terms are exact, and IEEE 754 rounds their exact sum.
        self.snap(value) + steps * self.step
    }

    fn add_large(&self, value: f64, noise: &BigInt) -> f64 {
        let exact = || {
            let (start, step) = (BigRational::from_float(self.snap(value))?, self.step);
            (start + BigRational::from_float(step)? * noise).to_f64()
        };
        exact().unwrap_or(value)
    }
}

/// Writes each of `values` plus an independent draw to `noisy`.
pub fn perturb<L: Lattice>(
    lattice: &L,
    values: &[L::Value],
    noisy: &mut [L::Value],
    (sampler, source): (&Sampler, &Source),
    stop: &Stop,
) -> Result<()> {
    let batch = |(number, (values, noisy)): (usize, (&[_], &mut [_]))| {
        let mut random = source.stream(number as u64);
        let (mut draws, mut large) = ([0; BLOCK], Vec::new());
        for (values, noisy) in values.chunks(BLOCK).zip(noisy.chunks_mut(BLOCK)) {
            stop.check()?;
            let draws = &mut draws[..values.len().next_multiple_of(2)];
            // These arrive while the noise is drawn.
            prefetch(values);
            prefetch(noisy);
            sampler.fill(draws, &mut large, &mut random);
            add_block(lattice, values, draws, noisy);
            for (at, noise) in large.drain(..).filter(|&(at, _)| at < values.len()) {
                noisy[at] = lattice.add_large(values[at], &noise);
            }
        }
        Ok(())
    };
    if values.len() <= BATCH {
        return batch((0, (values, noisy)));
    }
    values.par_chunks(BATCH).zip(noisy.par_chunks_mut(BATCH)).enumerate().try_for_each(batch)
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn add_block<L: Lattice>(lattice: &L, values: &[L::Value], draws: &[i64], noisy: &mut [L::Value]) {
    for ((noisy, &value), &noise) in noisy.iter_mut().zip(values).zip(draws) {
        *noisy = lattice.add(value, noise);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise::rejection::SMALL;

    #[test]
    fn machine_arithmetic_equals_exact_arithmetic() {
        let mut random = Source::seeded(5).stream(0);
        for exponent in [-1074, -1040, -30, 0, 7, 960] {
            let grid = Grid::new(exponent).unwrap();
            let step = BigRational::from_float(grid.step).unwrap();
            let extremes = [0.0, -0.0, f64::MAX, f64::MIN, 5e-324, grid.step / -2.0];
            for case in 0..2000 {
                let near = libm::ldexp(random.unit() - 0.5, exponent + random.below(64) as i32);
                let value = extremes.get(case % 40).copied().unwrap_or(near);
                let noise = (random.word() as i64 % SMALL) >> random.below(53);

                let exact = |float: f64| BigRational::from_float(float).unwrap();
                assert!((exact(grid.snap(value)) / &step).is_integer());
                assert!((exact(grid.snap(value)) - exact(value)).abs() * BigInt::from(2) <= step);
                let (quick, slow) = (grid.add(value, noise), grid.add_large(value, &noise.into()));
                assert_eq!(quick.to_bits(), slow.to_bits(), "{value} {noise} {exponent}");
            }
        }
    }

    #[test]
    fn integers_saturate() {
        assert_eq!(Integers.add(i64::MAX - 1, 5), i64::MAX);
        assert_eq!(Integers.add_large(i64::MAX, &(BigInt::from(-1) << 63)), -1);
        assert_eq!(Integers.add_large(0, &(BigInt::from(-1) << 70)), i64::MIN);
    }
}
