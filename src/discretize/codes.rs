//! Codes numbers by the interval that they lie in, and counts and regroups codes.

use rayon::prelude::*;

use super::BATCH;
use crate::error::require;
use crate::machine::{pieces, share_out, zeroed};
use crate::table::Column;
use crate::{Result, Stop};

/// The points that are searched for side by side, so that their reads overlap.
const LANES: usize = 8;
const BLOCK: usize = 512;

/// A line that is cut into intervals, each with a code.
pub struct Line {
    /// Ascending, and padded with NaN to one less than a power of two.
    edges: Vec<f64>,
    codes: Vec<u16>,
    /// The codes of null, NaN, infinity and minus infinity.
    special: [u16; 4],
}

impl Line {
    /// A point gets `codes[i]` if `i` of the `edges` are at most that point.
    pub fn new(mut edges: Vec<f64>, codes: Vec<u16>, special: [u16; 4]) -> Result<Self> {
        require(
            edges.is_sorted() && codes.len() == edges.len() + 1,
            "The edges must ascend, and have a code on each side.",
        )?;
        edges.resize(codes.len().next_power_of_two() - 1, f64::NAN);
        Ok(Self { edges, codes, special })
    }

    /// The code of each row of a column of signed integers or floats.
    pub fn locate(&self, column: &Column, stop: &Stop) -> Result<Vec<u16>> {
        let mut codes = zeroed(column.len())?;
        codes.par_chunks_mut(BATCH).enumerate().try_for_each(|(batch, codes)| {
            let mut points = [0.0; BLOCK];
            for (block, codes) in codes.chunks_mut(BLOCK).enumerate() {
                let start = batch * BATCH + block * BLOCK;
                let rows = start..start + codes.len();
                column.read_points(rows.clone(), &mut points)?;
                for (codes, points) in codes.chunks_mut(LANES).zip(points.as_chunks().0) {
                    codes.copy_from_slice(&self.search(points)[..codes.len()]);
                }
                column.fill_nulls(rows, codes, self.special[0]);
            }
            stop.check()
        })?;
        Ok(codes)
    }

    #[inline(always)]
    fn search(&self, points: &[f64; LANES]) -> [u16; LANES] {
        let (mut below, mut step) = ([0; LANES], self.edges.len().div_ceil(2));
        while step > 0 {
            for (below, point) in below.iter_mut().zip(points) {
                let passed = self.edges[*below + step - 1] <= *point;
                *below = std::hint::select_unpredictable(passed, *below + step, *below);
            }
            step /= 2;
        }
        std::array::from_fn(|lane| match points[lane] {
            point if point.is_finite() => self.codes[below[lane]],
            f64::INFINITY => self.special[2],
            f64::NEG_INFINITY => self.special[3],
            _ => self.special[1],
        })
    }
}

/// The rows with each code below `cells`, where a code stands for one row or for its weight.
pub fn histogram(
    codes: &[u16],
    weights: Option<&[u64]>,
    cells: usize,
    stop: &Stop,
) -> Result<Vec<u64>> {
    require(cells <= 0xffff, "There are too many cells.")?;
    require(weights.is_none_or(|all| all.len() == codes.len()), "Each code needs one weight.")?;
    // With one counter for a code, a run of equal codes would wait on it.
    let start = || Ok(vec![[0u64; 4]; cells + 1]);
    let parts = share_out(pieces(0..codes.len(), BATCH), stop, start, |counts, rows| {
        for row in rows {
            let count = &mut counts[usize::from(codes[row]).min(cells)][row % 4];
            *count = count.wrapping_add(weights.map_or(1, |weights| weights[row]));
        }
        Ok(())
    })?;
    let total = |cell: usize| parts.iter().flat_map(|part| part[cell]).fold(0, u64::wrapping_add);
    Ok((0..cells).map(total).collect())
}

/// Replaces each code by its entry in `groups`, which has no entry of `u16::MAX`.
pub fn recode(codes: &mut [u16], groups: &[u16], stop: &Stop) -> Result<()> {
    // With an entry for every code, none has to be tested on its way.
    let mut entries = groups.to_vec();
    entries.resize(1 << 16, u16::MAX);
    codes.par_chunks_mut(BATCH).try_for_each(|codes| {
        let (entries, mut highest) = (&entries[..1 << 16], 0);
        for code in codes {
            *code = entries[usize::from(*code)];
            highest = highest.max(*code);
        }
        require(highest < u16::MAX, "A code has no group.")?;
        stop.check()
    })
}
