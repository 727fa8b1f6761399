//! Each synthetic row's chance of each code, for iterative proportional fitting.

// Loops over lanes are indexed: a closure may not be inlined into code for another processor.
#![allow(clippy::needless_range_loop)]

use multiversion::multiversion;

use crate::Result;
use crate::error::require;
use crate::lanes::{LANES, Lanes};
use crate::machine::zeroed;

/// A table with `size` entries a row, each row padded with zeros to whole lanes.
pub(super) fn in_lanes(table: &[f32], size: usize) -> Result<Vec<Lanes>> {
    let sound = size > 0 && table.len().is_multiple_of(size);
    require(sound && table.iter().all(|x| (0.0..=1e30).contains(x)), "A factor is no table.")?;
    let padded = |part: &[f32]| std::array::from_fn(|lane| part.get(lane).copied().unwrap_or(0.0));
    Ok(table.chunks_exact(size).flat_map(|row| row.chunks(LANES).map(padded)).collect())
}

pub struct Chances {
    size: usize,
    weights: Vec<f32>,
    /// A row's chances sum to one.
    chances: Vec<Lanes>,
}

impl Chances {
    /// Rows of those `weights`, for which all `size` codes are alike but the one that is `barred`.
    pub fn new(weights: Vec<f32>, size: u16, barred: &[u16]) -> Result<Self> {
        require(size > 0 && barred.len() == weights.len(), "The rows do not match.")?;
        let (size, width) = (usize::from(size), usize::from(size).div_ceil(LANES));
        let mut chances = zeroed::<Lanes>(weights.len() * width)?;
        for (row, &barred) in chances.chunks_exact_mut(width).zip(barred) {
            let (row, barred) = (&mut row.as_flattened_mut()[..size], usize::from(barred));
            let bars = barred < size && size > 1;
            row.fill(1.0 / (size - usize::from(bars)) as f32);
            if bars {
                row[barred] = 0.0;
            }
        }
        Ok(Self { size, weights, chances })
    }

    fn require_keys(&self, keys: &[u32], contexts: usize) -> Result<()> {
        let greatest = keys.iter().fold(0, |most, &key| key.max(most)) as usize;
        require(keys.len() == self.weights.len() && greatest < contexts, "A key has no context.")
    }

    /// Multiplies each row's chances by the row of `factor` that its key names.
    pub fn scale(&mut self, keys: &[u32], factor: &[f32]) -> Result<()> {
        self.require_keys(keys, factor.len() / self.size)?;
        scale(&mut self.chances, keys, &in_lanes(factor, self.size)?, self.size.div_ceil(LANES));
        Ok(())
    }

    /// The weight that each of so many `contexts` is expected to give each code.
    pub fn expected(&self, keys: &[u32], contexts: u16) -> Result<Vec<f32>> {
        self.require_keys(keys, contexts.into())?;
        let width = self.size.div_ceil(LANES);
        let mut sums = zeroed::<Lanes>(usize::from(contexts) * width)?;
        add(self, keys, &mut sums, width);
        let rows = sums.chunks_exact(width).map(|row| &row.as_flattened()[..self.size]);
        Ok(rows.flatten().copied().collect())
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn scale(chances: &mut [Lanes], keys: &[u32], factor: &[Lanes], width: usize) {
    for (row, &key) in chances.chunks_exact_mut(width).zip(keys) {
        let (factor, mut sums) = (&factor[key as usize * width..][..width], [0.0; LANES]);
        for (chances, factor) in row.iter().zip(factor) {
            for lane in 0..LANES {
                sums[lane] += chances[lane] * factor[lane];
            }
        }
        let total = total(&sums);
        if total > 1e-30 {
            let inverse = 1.0 / total;
            for (chances, factor) in row.iter_mut().zip(factor) {
                for lane in 0..LANES {
                    // Subnormal numbers would be slow.
                    let chance = chances[lane] * (factor[lane] * inverse);
                    chances[lane] = if chance > 1e-20 { chance } else { 0.0 };
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add(rows: &Chances, keys: &[u32], sums: &mut [Lanes], width: usize) {
    for ((row, &key), &weight) in rows.chances.chunks_exact(width).zip(keys).zip(&rows.weights) {
        for (sums, chances) in sums[key as usize * width..][..width].iter_mut().zip(row) {
            for lane in 0..LANES {
                sums[lane] += weight * chances[lane];
            }
        }
    }
}

#[inline(always)]
fn total(x: &Lanes) -> f32 {
    ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
}
