//! Draws a value for each row from the bin that it is in. This is post-processing, not noise.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use bytemuck::Zeroable;
use rayon::prelude::*;

use super::BATCH;
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::{Source, Stream};
use crate::{Result, Stop};

/// Values that are all equally likely, and their weight within a bin.
///
/// Without a step they are the floats from `first` up to `first + width`, or `first` alone if the
/// width is 0. With one they are `width` multiples of it, starting at `first` steps.
pub struct Piece {
    pub weight: f64,
    /// `None` stands for null.
    pub first: Option<f64>,
    pub width: f64,
    pub step: f64,
}

/// A piece in the form that is quickest to draw from, and its column of Walker's alias table.
struct Entry {
    first: f64,
    width: f64,
    last: f64,
    stepped: bool,
    /// The step as a fraction: dividing by 100 gives the float that prints as two decimals.
    times: f64,
    over: f64,
    filled: bool,
    threshold: u32,
    alias: u32,
}

/// The pieces of each bin of a column.
pub struct Pieces {
    entries: Vec<Entry>,
    /// Each bin's first entry, and how many it has.
    bins: Vec<(u32, u32)>,
    /// Whether any piece has more than one value.
    wide: bool,
}

impl Pieces {
    pub fn new(bins: &[Vec<Piece>]) -> Result<Self> {
        let wide = bins.iter().flatten().any(|piece| piece.width > 0.0);
        let mut all = Self { entries: Vec::new(), bins: Vec::new(), wide };
        for pieces in bins {
            let total: f64 = pieces.iter().map(|piece| piece.weight).sum();
            let sound = |piece: &Piece| piece.weight >= 0.0 && piece.width >= 0.0;
            require(
                total > 0.0 && total.is_finite() && pieces.iter().all(sound),
                "A bin has nothing to draw.",
            )?;
            let start = all.entries.len();
            all.bins.push((start as u32, pieces.len() as u32));
            let heights = pieces.iter().map(|piece| piece.weight / total * pieces.len() as f64);
            for (piece, (threshold, alias)) in pieces.iter().zip(alias_table(heights.collect())) {
                let (first, width, step) = (piece.first.unwrap_or(0.0), piece.width, piece.step);
                all.entries.push(Entry {
                    first,
                    width,
                    last: (first + width).next_down().max(first),
                    stepped: step > 0.0,
                    times: step.max(1.0),
                    over: if step > 0.0 { step.recip().round().max(1.0) } else { 1.0 },
                    filled: piece.first.is_some(),
                    threshold,
                    alias: (start + alias) as u32,
                });
            }
        }
        Ok(all)
    }

    /// A value for each of `codes`, and which of them are null.
    pub fn draw<T: Zeroable + Send>(
        &self,
        codes: &[u16],
        convert: impl Fn(f64) -> T + Sync,
        source: &Source,
        stop: &Stop,
    ) -> Result<(Vec<T>, NullBuffer)> {
        let mut values = zeroed::<T>(codes.len())?;
        let mut filled = zeroed::<u8>(codes.len().div_ceil(8))?;
        let batches = values.par_chunks_mut(BATCH).zip(filled.par_chunks_mut(BATCH / 8));
        batches.zip(codes.par_chunks(BATCH)).enumerate().try_for_each(
            |(number, ((values, filled), codes))| {
                let known = codes.iter().max().is_some_and(|&c| usize::from(c) < self.bins.len());
                require(known, "A code has no bin.")?;
                let mut random = source.stream(number as u64);
                let dice = random.halves(codes.len());
                for (row, ((value, &code), die)) in
                    values.iter_mut().zip(codes).zip(dice).enumerate()
                {
                    let entry = self.pick(code, die);
                    *value = convert(self.point(entry, &mut random));
                    filled[row / 8] |= u8::from(entry.filled) << (row % 8);
                }
                stop.check()
            },
        )?;
        Ok((values, NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(filled), 0, codes.len()))))
    }

    #[inline(always)]
    fn pick(&self, code: u16, die: u32) -> &Entry {
        let (start, count) = self.bins[usize::from(code)];
        let scaled = u64::from(die) * u64::from(count);
        let column = start + (scaled >> 32) as u32;
        let Entry { threshold, alias, .. } = self.entries[column as usize];
        let picked = std::hint::select_unpredictable((scaled as u32) < threshold, column, alias);
        &self.entries[picked as usize]
    }

    #[inline(always)]
    fn point(&self, entry: &Entry, random: &mut Stream) -> f64 {
        let offset = if self.wide { random.unit() * entry.width } else { 0.0 };
        let offset = std::hint::select_unpredictable(entry.stepped, offset as i64 as f64, offset);
        let point = entry.first + offset;
        // Rounding can reach the end of the piece. NaN stays NaN.
        (if point > entry.last { entry.last } else { point }) * entry.times / entry.over
    }
}

/// For heights whose mean is 1: the part of each column that is its own, and who takes the rest.
fn alias_table(mut heights: Vec<f64>) -> Vec<(u32, usize)> {
    let mut table: Vec<_> = (0..heights.len()).map(|own| (u32::MAX, own)).collect();
    let (mut light, mut heavy): (Vec<_>, Vec<_>) =
        (0..heights.len()).partition(|&column| heights[column] < 1.0);
    while let (Some(column), Some(&donor)) = (light.pop(), heavy.last()) {
        table[column] = ((heights[column] * 2f64.powi(32)) as u32, donor);
        heights[donor] -= 1.0 - heights[column];
        if heights[donor] < 1.0 {
            light.extend(heavy.pop());
        }
    }
    table
}
