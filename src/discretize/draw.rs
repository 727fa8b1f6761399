//! Draws a value for each row from the bin that it is in. This is post-processing, not noise.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use bytemuck::Zeroable;
use rayon::prelude::*;

use super::BATCH;
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::table::from_flags;
use crate::{Result, Stop};

/// The rows that take each step of a draw together.
pub const BLOCK: usize = 512;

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

    #[inline(always)]
    pub fn fill(&mut self, halves: &mut [u32; BLOCK]) {
        for pair in halves.as_chunks_mut().0 {
            *pair = bytemuck::cast::<u64, [u32; 2]>(self.roll());
        }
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
}

impl Pieces {
    pub fn new(bins: &[Vec<Piece>]) -> Result<Self> {
        let mut all = Self::default();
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
        if self.entries.iter().any(|entry| entry.width > 0.0) {
            let value =
                |pick: usize, dice: &mut Dice| convert(self.entries[pick].point(dice.unit()));
            return self.draw_by(codes, value, source, stop);
        }
        let firsts: Vec<T> = self.entries.iter().map(|entry| convert(entry.point(0.0))).collect();
        self.draw_by(codes, |pick, _| firsts[pick], source, stop)
    }

    /// As [`Self::draw`], and without floats if the pieces hold only whole numbers.
    pub fn draw_integers(
        &self,
        codes: &[u16],
        source: &Source,
        stop: &Stop,
    ) -> Result<(Vec<i64>, NullBuffer)> {
        let Some(ranges) = self.entries.iter().map(Entry::integers).collect::<Option<Vec<_>>>()
        else {
            return self.draw(codes, |point| point as i64, source, stop);
        };
        let value = |pick: usize, dice: &mut Dice| {
            let (first, count, step) = ranges[pick];
            let steps = (u128::from(dice.roll()) * u128::from(count)) >> 64;
            first + steps as i64 * step
        };
        self.draw_by(codes, value, source, stop)
    }

    /// `value` draws from the entry with that number.
    fn draw_by<T: Zeroable + Send>(
        &self,
        codes: &[u16],
        value: impl Fn(usize, &mut Dice) -> T + Sync,
        source: &Source,
        stop: &Stop,
    ) -> Result<(Vec<T>, NullBuffer)> {
        let mut values = zeroed::<T>(codes.len())?;
        let mut filled = vec![u8::MAX; codes.len().div_ceil(8)];
        let (nullable, bins) = (self.filled.contains(&false), self.bins.len());
        let batches = values.par_chunks_mut(BATCH).zip(filled.par_chunks_mut(BATCH / 8));
        batches.zip(codes.par_chunks(BATCH)).enumerate().try_for_each(
            |(number, ((values, filled), codes))| {
                let highest = codes.iter().fold(0, |highest, &code| code.max(highest));
                require(usize::from(highest) < bins, "A code has no bin.")?;
                let (mut dice, mut picks) = (Dice::new(source, number), [0; BLOCK]);
                let blocks = values.chunks_mut(BLOCK).zip(filled.chunks_mut(BLOCK / 8));
                for ((values, filled), codes) in blocks.zip(codes.chunks(BLOCK)) {
                    self.pick(codes, &mut dice, &mut picks);
                    for (slot, &pick) in values.iter_mut().zip(&picks) {
                        *slot = value(pick as usize, &mut dice);
                    }
                    if nullable {
                        self.mark_filled(&picks[..codes.len()], filled);
                    }
                }
                stop.check()
            },
        )?;
        Ok((values, NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(filled), 0, codes.len()))))
    }

    /// Writes the number of an entry for each code.
    fn pick(&self, codes: &[u16], dice: &mut Dice, picks: &mut [u32; BLOCK]) {
        if self.entries.len() == self.bins.len() {
            return picks.iter_mut().zip(codes).for_each(|(pick, &code)| *pick = code.into());
        }
        dice.fill(picks);
        for (pick, &code) in picks.iter_mut().zip(codes) {
            let (start, count) = self.bins[usize::from(code)];
            let scaled = u64::from(*pick) * u64::from(count);
            let column = start + (scaled >> 32) as u32;
            let (threshold, alias) = self.aliases[column as usize];
            *pick = std::hint::select_unpredictable((scaled as u32) < threshold, column, alias);
        }
    }

    fn mark_filled(&self, picks: &[u32], bits: &mut [u8]) {
        let mut flags = [0; BLOCK];
        flags.iter_mut().zip(picks).for_each(|(flag, &at)| *flag = self.filled[at as usize].into());
        bits.copy_from_slice(&from_flags(&flags, 0).values()[..bits.len()]);
    }
}

impl Entry {
    /// Its least value, how many it has and the step between them, if they are whole numbers.
    fn integers(&self) -> Option<(i64, u64, i64)> {
        let are_whole = [self.first, self.width, self.times].iter().all(|x| x.fract() == 0.0);
        let is_exact = (self.first.abs() + self.width) * self.times < 2f64.powi(53);
        (are_whole && is_exact && self.over == 1.0 && (self.stepped || self.width == 0.0))
            .then_some(((self.first * self.times) as i64, self.width as u64, self.times as i64))
    }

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
