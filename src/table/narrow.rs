//! Puts the columns of a table in fewer bytes, one batch of rows after another.
//!
//! An integer gets the narrowest type that holds its batch. Text becomes codes, which mean the same
//! in all batches.

use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::Pod;
use foldhash::HashMap;
use multiversion::multiversion;
use num_traits::AsPrimitive;
use rayon::prelude::*;

use super::coder::replace_nulls;
use super::column::{Column, INLINE, Text, Values, numbers};
use super::dictionary::Key;
use super::text::long_key;
use crate::error::require;
use crate::machine::{pieces, prefetch_ahead, zeroed};
use crate::{Result, Stop};

/// A column with more values, or more bytes in them, stays text from then on.
pub const MOST_VALUES: usize = 1 << 18;
pub const MOST_BYTES: usize = 1 << 23;
/// The rows that are coded between two looks at those limits and at Ctrl-C.
const BLOCK: usize = 1 << 12;
const RECENT_BITS: u32 = 11;
/// Stands for an empty slot. No string has this view, as none has 2^32 - 1 bytes at that offset.
const NO_VIEW: u128 = u128::MAX;

pub struct Narrowed {
    pub cells: ArrayData,
    /// For text, the row of each value that no earlier batch had, in the order of their codes.
    pub new_rows: Vec<u32>,
}

/// Has a codebook for each column, until that has too many values.
pub struct Narrower(Vec<Option<Codebook>>);

impl Narrower {
    pub fn new(columns: usize) -> Self {
        Self((0..columns).map(|_| Some(Codebook::default())).collect())
    }

    /// Takes the next batch. Gives `None` for a column that stays as it is.
    pub fn narrow(&mut self, columns: &[Column], stop: &Stop) -> Result<Vec<Option<Narrowed>>> {
        require(columns.len() == self.0.len(), "A batch has other columns than the first.")?;
        let narrow = |(column, book): (&Column, &mut Option<Codebook>)| match column.data_type() {
            DataType::UInt64 => shrink::<u64>(column),
            DataType::Int64 => shrink::<i64>(column),
            DataType::Int32 => shrink::<i32>(column),
            DataType::Utf8View => {
                let Some(known) = book else { return Ok(None) };
                let coded = known.encode(column, stop)?;
                book.take_if(|_| coded.is_none());
                Ok(coded)
            }
            _ => Ok(None),
        };
        columns.par_iter().zip(&mut self.0).with_max_len(1).map(narrow).collect()
    }
}

/// The narrowest type for integers that differ from their sign in only these bits.
pub fn integer_type(magnitudes: u64) -> DataType {
    match magnitudes {
        0..0x80 => DataType::Int8,
        0x80..0x8000 => DataType::Int16,
        0x8000..0x8000_0000 => DataType::Int32,
        _ => DataType::Int64,
    }
}

/// The narrowest type in which Polars can number so many categories.
pub fn code_type(values: usize) -> DataType {
    match values {
        0..0xff => DataType::UInt8,
        0xff..0xffff => DataType::UInt16,
        _ => DataType::UInt32,
    }
}

fn shrink<T>(column: &Column) -> Result<Option<Narrowed>>
where
    T: Pod + Ord + AsPrimitive<i64> + AsPrimitive<i32> + AsPrimitive<i16> + AsPrimitive<i8>,
{
    let chunks = column.chunks().iter().map(|chunk| bytemuck::cast_slice(chunk.values.bytes()));
    let chunks: Vec<&[T]> = chunks.collect();
    let data_type = integer_type(chunks.iter().fold(0, |all, chunk| all | magnitudes(chunk)));
    let values = match data_type {
        DataType::Int8 => cast::<T, i8>(&chunks)?,
        DataType::Int16 => cast::<T, i16>(&chunks)?,
        DataType::Int32 if size_of::<T>() > 4 => cast::<T, i32>(&chunks)?,
        _ => return Ok(None),
    };
    Ok(Some(Narrowed { cells: numbers(data_type, values, column.nulls())?, new_rows: Vec::new() }))
}

/// The bits in which any of the values differs from its sign.
#[multiversion(targets("x86_64+avx2"))]
fn magnitudes<T: Pod + Ord + AsPrimitive<i64>>(values: &[T]) -> u64 {
    let magnitude = |&value: &T| value.as_() ^ -i64::from(value < T::zeroed());
    values.iter().fold(0, |all, value| all | magnitude(value) as u64)
}

#[multiversion(targets("x86_64+avx2"))]
fn cast<T: AsPrimitive<U>, U: Pod + ArrowNativeType>(chunks: &[&[T]]) -> Result<Buffer> {
    let mut all = zeroed::<U>(chunks.iter().map(|chunk| chunk.len()).sum())?;
    let mut start = 0;
    for chunk in chunks {
        all[start..].iter_mut().zip(*chunk).for_each(|(narrow, wide)| *narrow = wide.as_());
        start += chunk.len();
    }
    Ok(Buffer::from_vec(all))
}

/// Numbers the values of a text column in order of first appearance.
#[derive(Default)]
struct Codebook {
    inline: HashMap<u128, u32>,
    /// The long strings that have a [`long_key`], which is compared sooner, and then the others.
    keyed: HashMap<[u64; 4], u32>,
    long: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    new_rows: Vec<u32>,
}

/// The codes of the views that a chunk showed last. The rows of a Parquet dictionary share their
/// views, so even a long string is then known without reading its bytes.
struct Recent {
    views: [u128; 1 << RECENT_BITS],
    codes: [u32; 1 << RECENT_BITS],
}

impl Recent {
    #[inline(always)]
    fn slot(view: &u128) -> usize {
        (view.spread() >> (64 - RECENT_BITS)) as usize
    }
}

impl Codebook {
    fn len(&self) -> usize {
        self.inline.len() + self.keyed.len() + self.long.len()
    }

    fn encode(&mut self, column: &Column, stop: &Stop) -> Result<Option<Narrowed>> {
        let (mut codes, mut first) = (zeroed::<u32>(column.len())?, 0);
        for chunk in column.chunks() {
            let Values::Text(text) = &chunk.values else { return Ok(None) };
            let mut recent = Recent { views: [NO_VIEW; _], codes: [0; _] };
            for rows in pieces(0..text.views.len(), BLOCK) {
                stop.check()?;
                let nulls = chunk.nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
                let (views, codes) = (&text.views[rows.clone()], &mut codes[first..]);
                self.encode_block((text, views, nulls), first, &mut recent, codes);
                if self.len() > MOST_VALUES || self.bytes > MOST_BYTES {
                    return Ok(None);
                }
                first += rows.len();
            }
        }
        let data_type = code_type(self.len());
        let values = match data_type {
            DataType::UInt8 => cast::<u32, u8>(&[&codes])?,
            DataType::UInt16 => cast::<u32, u16>(&[&codes])?,
            _ => Buffer::from_vec(codes),
        };
        let cells = numbers(data_type, values, column.nulls())?;
        Ok(Some(Narrowed { cells, new_rows: std::mem::take(&mut self.new_rows) }))
    }

    #[inline(never)]
    fn encode_block(
        &mut self,
        (text, views, nulls): (&Text, &[u128], Option<NullBuffer>),
        first: usize,
        recent: &mut Recent,
        codes: &mut [u32],
    ) {
        let mut valid = [u64::MAX; BLOCK / 64];
        if let Some(nulls) = nulls {
            valid
                .iter_mut()
                .zip(nulls.inner().bit_chunks().iter_padded())
                .for_each(|(a, b)| *a = b);
        }
        let blocks = views.chunks(64).zip(codes.chunks_mut(64)).zip(valid);
        for (((views, codes), valid), first) in blocks.zip((first..).step_by(64)) {
            // Whether a view is recent cannot be predicted, so the misses are only marked here.
            let mut missed = 0u64;
            for (at, (code, view)) in codes.iter_mut().zip(views).enumerate() {
                prefetch_ahead(view);
                let slot = Recent::slot(view);
                *code = recent.codes[slot];
                missed |= u64::from(recent.views[slot] != *view) << at;
            }
            replace_nulls(&mut codes[..views.len()], valid, 0);
            missed &= valid;
            while missed != 0 {
                let at = missed.trailing_zeros() as usize;
                missed &= missed - 1;
                let view = views[at];
                codes[at] = self.code(text, view, first + at);
                let slot = Recent::slot(&view);
                (recent.views[slot], recent.codes[slot]) = (view, codes[at]);
            }
        }
    }

    #[inline]
    fn code(&mut self, text: &Text, view: u128, row: usize) -> u32 {
        let next = self.len() as u32;
        if view as u32 <= INLINE {
            if let Some(&code) = self.inline.get(&view) {
                return code;
            }
            self.inline.insert(view, next);
        } else if let Some(key) = long_key(text.bytes(view)) {
            if let Some(&code) = self.keyed.get(&key) {
                return code;
            }
            self.bytes += text.bytes(view).len();
            self.keyed.insert(key, next);
        } else if let Some(&code) = self.long.get(text.bytes(view)) {
            return code;
        } else {
            self.bytes += text.bytes(view).len();
            self.long.insert(text.bytes(view).into(), next);
        }
        self.new_rows.push(row as u32);
        next
    }
}
