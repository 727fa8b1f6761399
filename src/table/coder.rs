//! Gives each value of one column a small integer code.

use std::ops::Range;

use arrow_schema::DataType;
use multiversion::multiversion;

use super::UNKNOWN;
use super::alphabets::{Alphabets, PADDED};
use super::column::{Chunk, Column, Values};
use super::known::Known;
use super::sample::Learner;
use crate::machine::prefetch_ahead;

/// A larger dictionary would leave the cache, and hashing whole rows is then faster.
const MOST_VALUES: usize = 1 << 18;
/// With more distinct values than this, computing a code is faster than looking it up.
const FEW_VALUES: usize = 1 << 11;
/// Long strings seldom use all the codes of their pattern, so more of them are looked up.
const FEW_LONG_VALUES: usize = 1 << 14;
const WIDEST_TABLE: u64 = 1 << 16;
const WIDEST_SPAN: u64 = 1 << 31;

enum Method<'a> {
    /// An integer's code is its distance from `low`.
    Offset {
        low: i64,
    },
    /// An integer's distance from `low` indexes a table, whose last entry is [`UNKNOWN`].
    Table {
        low: i64,
        codes: Vec<u32>,
    },
    Digits(Alphabets<16>),
    LongDigits(Alphabets<PADDED>),
    Lookup(Known<'a>),
}

/// Equal cells get equal codes and unequal ones different codes, unless that code is [`UNKNOWN`].
pub(super) struct Coder<'a> {
    column: &'a Column,
    method: Method<'a>,
    /// Codes of values are below this. It is also the code of null.
    values: u32,
    has_nulls: bool,
}

impl<'a> Coder<'a> {
    /// Returns `None` for a column with too many distinct values.
    pub fn learn(column: &'a Column) -> Option<Self> {
        Self::light(column).or_else(|| {
            let (listed, known) = Known::sample(column, MOST_VALUES);
            listed.then(|| Self::looking_up(known))
        })
    }

    /// A coder that needs no large dictionary, if there is one.
    pub fn light(column: &'a Column) -> Option<Self> {
        use Values::{Bool, I8, I16, I32, I64, Text};
        let coder = |method, values| Some(Self::new(column, method, values));
        let (few, known) = Known::sample(column, FEW_VALUES);
        let distinct = known.distinct() as u32;
        match column.chunks()[0].values {
            Bool(_) | I8(_) | I16(_) | I32(_) | I64(_) => {
                // Words are sign-extended, which would tear unsigned codes apart in the middle.
                let own_bits = match column.data_type() {
                    DataType::UInt8 => 0xff,
                    DataType::UInt16 => 0xffff,
                    _ => u64::MAX,
                };
                let seen = known.words.keys().iter().map(|&word| (word & own_bits) as i64);
                let low = seen.clone().min().unwrap_or(0);
                let span = seen.clone().max().unwrap_or(0).abs_diff(low).saturating_add(1);
                let sparse = few && 2 * u64::from(distinct) < span;
                if sparse && span <= WIDEST_TABLE {
                    let mut codes = vec![UNKNOWN; span as usize + 1];
                    seen.zip(0..).for_each(|(value, code)| codes[(value - low) as usize] = code);
                    return coder(Method::Table { low, codes }, distinct);
                }
                if !sparse && span <= WIDEST_SPAN {
                    return coder(Method::Offset { low }, span as u32);
                }
            }
            Text(_) if !few && known.longs.len() == 0 => {
                let alphabets = Alphabets::new(bytemuck::cast_slice(known.wides.keys()))?;
                let radix = alphabets.radix();
                return coder(Method::Digits(alphabets), radix);
            }
            Text(_) if !few => {
                let alphabets = Alphabets::new(bytemuck::cast_slice(&known.padded()?))?;
                let radix = alphabets.radix();
                if !Known::sample(column, FEW_LONG_VALUES).0 {
                    return coder(Method::LongDigits(alphabets), radix);
                }
            }
            _ => {}
        }
        few.then(|| Self::looking_up(known))
    }

    fn new(column: &'a Column, method: Method<'a>, values: u32) -> Self {
        let has_nulls =
            column.has_nulls() || column.chunks().iter().any(|c| matches!(c.values, Values::Null));
        Self { column, method, values, has_nulls }
    }

    fn looking_up(known: Known<'a>) -> Self {
        let (column, values) = (known.column, known.distinct() as u32);
        Self::new(column, Method::Lookup(known), values)
    }

    /// How many codes there are.
    pub fn radix(&self) -> u32 {
        (self.values + u32::from(self.has_nulls)).max(1)
    }

    pub fn column(&self) -> &Column {
        self.column
    }

    /// Writes the codes of at most [`BLOCK`](super::BLOCK) rows.
    pub fn encode(&self, rows: Range<usize>, codes: &mut [u32]) {
        let numbers = self.column.chunk_of(rows.start)..;
        for (number, (chunk, rows, positions)) in numbers.zip(self.column.parts(rows)) {
            let codes = &mut codes[positions];
            match &self.method {
                Method::Offset { low } => offsets(chunk, rows.clone(), *low, self.values, codes),
                Method::Table { low, codes: table } => {
                    let last = table.len() - 1;
                    offsets(chunk, rows.clone(), *low, last as u32, codes);
                    codes.iter_mut().for_each(|code| *code = table[last.min(*code as usize)]);
                }
                Method::Digits(alphabets) => {
                    if let Values::Text(text) = &chunk.values {
                        alphabets.encode(bytemuck::cast_slice(&text.views[rows.clone()]), codes);
                    }
                }
                Method::LongDigits(alphabets) => {
                    if let Values::Text(text) = &chunk.values {
                        alphabets.encode_text(text, &text.views[rows.clone()], codes);
                    }
                }
                Method::Lookup(known) => known.encode(number, rows.clone(), codes),
            }
            chunk.replace_nulls(rows, codes, self.values);
        }
    }
}

/// Each integer's distance from `low`, or [`UNKNOWN`] where that is not below `span`.
#[multiversion(targets("x86_64+avx2"))]
fn offsets(chunk: &Chunk, rows: Range<usize>, low: i64, span: u32, codes: &mut [u32]) {
    #[inline(always)]
    fn scan<T: Copy>(values: &[T], codes: &mut [u32], code: impl Fn(T) -> u32) {
        let (lines, rest) = values.as_chunks::<32>();
        let (code_lines, code_rest) = codes.as_chunks_mut::<32>();
        for (codes, values) in code_lines.iter_mut().zip(lines) {
            values.iter().step_by(64 / size_of::<T>()).for_each(prefetch_ahead);
            *codes = std::array::from_fn(|at| code(values[at]));
        }
        code_rest.iter_mut().zip(rest).for_each(|(slot, &value)| *slot = code(value));
    }
    // Differences wrap around at the column's own width, and so hold for either sign.
    let narrow = |value: i32, own_bits: u32| match value.wrapping_sub(low as i32) as u32 & own_bits
    {
        offset if offset < span => offset,
        _ => UNKNOWN,
    };
    let wide = |value: i64| match value.wrapping_sub(low) as u64 {
        offset if offset < u64::from(span) => offset as u32,
        _ => UNKNOWN,
    };
    match &chunk.values {
        Values::Bool(v) => {
            let bits = v.slice(rows.start, rows.len());
            codes.iter_mut().zip(&bits).for_each(|(code, bit)| *code = narrow(bit.into(), 1));
        }
        Values::I8(v) => scan(&v[rows], codes, |value| narrow(value.into(), 0xff)),
        Values::I16(v) => scan(&v[rows], codes, |value| narrow(value.into(), 0xffff)),
        Values::I32(v) => scan(&v[rows], codes, |value| narrow(value, u32::MAX)),
        Values::I64(v) => scan(&v[rows], codes, wide),
        _ => codes.fill(UNKNOWN),
    }
}

impl Chunk {
    /// Gives the code `null` to those of the `rows` that are null.
    #[inline]
    pub(super) fn replace_nulls(&self, rows: Range<usize>, codes: &mut [u32], null: u32) {
        if let Some(nulls) = &self.nulls {
            let words = nulls.inner().inner().bit_chunks(nulls.offset() + rows.start, rows.len());
            for (codes, valid) in codes.chunks_mut(64).zip(words.iter_padded()) {
                replace_nulls(codes, valid, null);
            }
        } else if matches!(self.values, Values::Null) {
            codes.fill(null);
        }
    }
}

/// Takes from 1 to 64 codes, and a bit for each that has a value.
#[inline(always)]
pub(super) fn replace_nulls(codes: &mut [u32], valid: u64, null: u32) {
    let mut nulls = !valid & u64::MAX >> (64 - codes.len());
    while nulls != 0 {
        codes[nulls.trailing_zeros() as usize] = null;
        nulls &= nulls - 1;
    }
}
