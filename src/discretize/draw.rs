//! Draws a value for each row from the bin that it is in. This is post-processing, not noise.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use bytemuck::Zeroable;
use rayon::prelude::*;

use super::BATCH;
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::{Result, Stop};

/// Quick random words (wyrand), for drawing from a model that is private already. Never for noise.
pub struct Dice(u64);

impl Dice {
    pub fn new(source: &Source, number: usize) -> Self {
        Self(source.stream(number as u64).word())
    }

    #[inline(always)]
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x2d35_8dcc_aa6c_78a5);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0x8bb8_4b93_962e_acc9);
        product as u64 ^ (product >> 64) as u64
    }

    /// Uniform in [0, 1).
    #[inline(always)]
    pub fn unit(&mut self) -> f64 {
        (self.roll() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }
}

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

/// A piece in the form that is quickest to draw from.
struct Entry {
    first: f64,
    width: f64,
    last: f64,
    stepped: bool,
    /// The step as a fraction: dividing by 100 gives the float that prints as two decimals.
    times: f64,
    over: f64,
}

/// The pieces of each bin of a column.
#[derive(Default)]
pub struct Pieces {
    entries: Vec<Entry>,
    /// For each entry, its column of Walker's alias table, and whether it is not null.
    aliases: Vec<(u32, u32)>,
    filled: Vec<bool>,
    /// Each bin's first entry, and how many it has.
    bins: Vec<(u32, u32)>,
    /// Whether any piece has more than one value.
    wide: bool,
}

impl Pieces {
    pub fn new(bins: &[Vec<Piece>]) -> Result<Self> {
        let wide = bins.iter().flatten().any(|piece| piece.width > 0.0);
        let mut all = Self { wide, ..Self::default() };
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
                });
                all.aliases.push((threshold, (start + alias) as u32));
                all.filled.push(piece.first.is_some());
            }
        }
        Ok(all)
    }

    /// A value for each of `codes`, and which of them are null.
    pub fn draw<T: Zeroable + Copy + Send + Sync>(
        &self,
        codes: &[u16],
        convert: impl Fn(f64) -> T + Sync,
        source: &Source,
        stop: &Stop,
    ) -> Result<(Vec<T>, NullBuffer)> {
        let mut values = zeroed::<T>(codes.len())?;
        let mut filled = vec![u8::MAX; codes.len().div_ceil(8)];
        let firsts: Vec<T> = self.entries.iter().map(|entry| convert(entry.point(0.0))).collect();
        let (nullable, bins) = (self.filled.contains(&false), self.bins.len());
        let batches = values.par_chunks_mut(BATCH).zip(filled.par_chunks_mut(BATCH / 8));
        batches.zip(codes.par_chunks(BATCH)).enumerate().try_for_each(
            |(number, ((values, filled), codes))| {
                let highest = codes.iter().fold(0, |highest, &code| code.max(highest));
                require(usize::from(highest) < bins, "A code has no bin.")?;
                let mut dice = Dice::new(source, number);
                let picks = self.pick(codes, &mut dice);
                let rows = values.iter_mut().zip(&picks);
                if self.wide {
                    for (value, &pick) in rows {
                        *value = convert(self.entries[pick as usize].point(dice.unit()));
                    }
                } else {
                    rows.for_each(|(value, &pick)| *value = firsts[pick as usize]);
                }
                for (byte, picks) in filled.iter_mut().zip(picks.chunks(8)).filter(|_| nullable) {
                    let bits = picks.iter().rev().map(|&pick| u8::from(self.filled[pick as usize]));
                    *byte = bits.fold(0, |byte, bit| byte << 1 | bit);
                }
                stop.check()
            },
        )?;
        Ok((values, NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(filled), 0, codes.len()))))
    }

    /// The number of an entry for each code.
    fn pick(&self, codes: &[u16], dice: &mut Dice) -> Vec<u32> {
        if self.entries.len() == self.bins.len() {
            return codes.iter().map(|&code| code.into()).collect();
        }
        let pick = |&code: &u16| {
            let (start, count) = self.bins[usize::from(code)];
            let scaled = (dice.roll() >> 32) * u64::from(count);
            let column = start + (scaled >> 32) as u32;
            let (threshold, alias) = self.aliases[column as usize];
            std::hint::select_unpredictable((scaled as u32) < threshold, column, alias)
        };
        codes.iter().map(pick).collect()
    }
}

impl Entry {
    /// The value that lies that far through the piece, for a `unit` in [0, 1).
    #[inline(always)]
    fn point(&self, unit: f64) -> f64 {
        let offset = unit * self.width;
        let offset = std::hint::select_unpredictable(self.stepped, offset as i64 as f64, offset);
        let point = self.first + offset;
        // Rounding can reach the end of the piece. NaN stays NaN.
        (if point > self.last { self.last } else { point }) * self.times / self.over
    }
}

/// For heights whose mean is 1: the part of each column that is its own, and who takes the rest.
pub fn alias_table(mut heights: Vec<f64>) -> Vec<(u32, usize)> {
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
