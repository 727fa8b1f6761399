//! Encodes one column of one row group as pages.
//!
//! A dictionary has the values of the chunk's own rows, in the order in which they first appear
//! there. So a file shows no other value that a code could stand for, nor the order of the codes.

use std::hash::Hash;
use std::ops::Range;

use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use bytemuck::Pod;
use foldhash::HashMap;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter::{CompressionLevel, HashLog, MinMatch};

use super::hybrid::{put_indices, put_levels};
use super::thrift::Value;
use super::{encoding, page_type, physical};
use crate::error::require;
use crate::machine::pieces;
use crate::table::{Cell, Column, from_flags};
use crate::{Error, Result, Stop};

const PAGE_ROWS: usize = 1 << 16;
/// A page of text ends sooner, at about this size.
const PAGE_BYTES: usize = 1 << 20;
const MOST_DICTIONARY_BYTES: usize = 1 << 23;
/// The statistics leave out longer text, as every reader loads those of all row groups.
const MOST_BOUND_BYTES: usize = 256;

/// Some rows of a column, and the physical type that they are written in.
pub struct Cells<'a> {
    pub column: &'a Column,
    /// The text of each code, if the column has codes.
    pub values: Option<&'a Column>,
    pub physical: i64,
    pub rows: Range<usize>,
}

/// With their headers.
#[derive(Default)]
pub struct Pages {
    pub bytes: Vec<u8>,
    uncompressed: usize,
}

#[derive(Default)]
pub struct Encoded {
    pub dictionary: Pages,
    pub data: Pages,
    pub nulls: usize,
    /// The least and the greatest value, where they are cheap to find.
    pub bounds: Option<[Vec<u8>; 2]>,
}

impl Encoded {
    pub fn uncompressed(&self) -> usize {
        self.dictionary.uncompressed + self.data.uncompressed
    }
}

pub fn integer(number: i64) -> Value {
    Value::I32(number)
}

pub fn long(count: usize) -> Value {
    Value::I64(count as i64)
}

/// A cell as the column holds it. Equal keys are written as the same bytes.
trait Key: Copy + Eq + Hash {
    /// How many keys there are, if they are few enough to have a slot each.
    const SLOTS: usize = 0;

    fn slot(self) -> usize {
        0
    }
}

impl Key for u8 {
    const SLOTS: usize = 1 << 8;

    fn slot(self) -> usize {
        self.into()
    }
}

impl Key for u16 {
    const SLOTS: usize = 1 << 16;

    fn slot(self) -> usize {
        self.into()
    }
}

impl Key for u32 {}
impl Key for u64 {}
impl Key for Cell<'_> {}

struct Dictionary<K> {
    keys: Vec<K>,
    slots: Vec<u32>,
    hashed: HashMap<K, u32>,
}

impl<K: Key> Dictionary<K> {
    const UNSEEN: u32 = u32::MAX;

    fn new() -> Self {
        Self { keys: Vec::new(), slots: vec![Self::UNSEEN; K::SLOTS], hashed: HashMap::default() }
    }

    #[inline(never)]
    fn index(&mut self, cells: &[K], indices: &mut [u32]) {
        let Self { keys, slots, hashed } = self;
        let slots = &mut slots[..K::SLOTS];
        let mut enter = |key| {
            keys.push(key);
            keys.len() as u32 - 1
        };
        for (index, &key) in indices.iter_mut().zip(cells) {
            *index = match slots.get_mut(key.slot()) {
                Some(&mut known) if known != Self::UNSEEN => known,
                Some(slot) => {
                    *slot = enter(key);
                    *slot
                }
                None => match hashed.get(&key) {
                    Some(&known) => known,
                    None => *hashed.entry(key).or_insert(enter(key)),
                },
            };
        }
    }
}

/// What one thread needs to encode chunks.
#[derive(Default)]
pub struct Encoder {
    zstd: Compressor<'static>,
    page: Vec<u8>,
    compressed: Vec<u8>,
    indices: Vec<u32>,
}

impl Encoder {
    pub fn encode(&mut self, cells: &Cells, stop: &Stop) -> Result<Encoded> {
        let given = cells.column.data_type();
        require(cells.fits(), "A column has another type than the file declares.")?;
        match given.primitive_width() {
            Some(1) => self.of_numbers::<u8>(cells, stop),
            Some(2) => self.of_numbers::<u16>(cells, stop),
            Some(4) => self.of_numbers::<u32>(cells, stop),
            Some(_) => self.of_numbers::<u64>(cells, stop),
            None => {
                let gather = |rows, keys: &mut Vec<_>| {
                    cells.column.for_each(rows, |_, cell| {
                        keys.extend(Some(cell).filter(|&c| c != Cell::Null))
                    });
                    Ok(())
                };
                self.of_keys(cells, gather, |cell| cell, stop)
            }
        }
    }

    fn of_numbers<T: Key + Pod + Ord + Into<u64>>(
        &mut self,
        cells: &Cells,
        stop: &Stop,
    ) -> Result<Encoded> {
        let gather = |rows, keys: &mut Vec<T>| {
            for (chunk, rows, _) in cells.column.parts(rows) {
                let (start, numbers) = (keys.len(), bytemuck::cast_slice(chunk.values.bytes()));
                keys.extend_from_slice(&numbers[rows.clone()]);
                if let Some(nulls) = &chunk.nulls {
                    let nulls = nulls.slice(rows.start, rows.len());
                    keep_valid(&numbers[rows], &nulls, &mut keys[start..]);
                    keys.truncate(keys.len() - nulls.null_count());
                }
            }
            let last = cells.values.and_then(|_| keys.iter().copied().max());
            let known = cells.values.map_or(0, Column::len) as u64;
            require(last.is_none_or(|code| code.into() < known), "A code has no value.")
        };
        let is_signed = cells.column.data_type().is_signed_integer();
        let spare = if is_signed { 64 - 8 * size_of::<T>() } else { 0 };
        let value = |key: T| match cells.values {
            Some(values) => values.cell(key.into() as u32),
            None => Cell::Word((key.into() << spare) as i64 >> spare),
        };
        self.of_keys(cells, gather, value, stop)
    }

    /// `gather` adds the keys of the cells in some rows that are not null.
    fn of_keys<'a, K: Key>(
        &mut self,
        cells: &Cells,
        gather: impl Fn(Range<usize>, &mut Vec<K>) -> Result<()>,
        value: impl Fn(K) -> Cell<'a>,
        stop: &Stop,
    ) -> Result<Encoded> {
        let mut keys = Vec::with_capacity(PAGE_ROWS);
        let (mut chunk, mut dictionary, mut spelled) =
            (Encoded::default(), Dictionary::new(), Vec::new());
        let mut pays = cells.physical != physical::BOOLEAN;
        for rows in pieces(cells.rows.clone(), PAGE_ROWS) {
            stop.check()?;
            keys.clear();
            gather(rows.clone(), &mut keys)?;
            let known = dictionary.keys.len();
            self.indices.resize(keys.len(), 0);
            dictionary.index(&keys, &mut self.indices);
            let (new, room) = (&dictionary.keys[known..], MOST_DICTIONARY_BYTES);
            pays &= 10 * new.len() <= 9 * keys.len()
                && 4 * dictionary.keys.len() <= 3 * cells.rows.len();
            pays = pays
                && new.iter().all(|&key| {
                    cells.spell(value(key), &mut spelled);
                    spelled.len() <= room
                });
            if !pays {
                break;
            }
            chunk.nulls += rows.len() - keys.len();
            self.start_page(cells, rows.clone());
            put_indices(&mut self.indices, dictionary.keys.len(), &mut self.page);
            self.end_page(Some(encoding::RLE_DICTIONARY), rows.len(), &mut chunk.data)?;
        }
        if pays && !spelled.is_empty() {
            self.page = spelled;
            self.end_page(None, dictionary.keys.len(), &mut chunk.dictionary)?;
            chunk.bounds = cells.bounds(dictionary.keys.iter().map(|&key| value(key)));
            return Ok(chunk);
        }

        let (mut chunk, mut extremes) = (Encoded::default(), Vec::new());
        let (mut rows, mut height) = (cells.rows.clone(), PAGE_ROWS);
        while !rows.is_empty() {
            stop.check()?;
            let page = rows.start..rows.end.min(rows.start + height);
            keys.clear();
            gather(page.clone(), &mut keys)?;
            let values = keys.iter().map(|&key| value(key));
            let long =
                values.clone().map(|cell| if let Cell::Long(text) = cell { text.len() } else { 0 });
            let long: usize = if cells.physical == physical::BYTE_ARRAY { long.sum() } else { 0 };
            height = (page.len() * PAGE_BYTES / long.max(1)).clamp(1, PAGE_ROWS);
            if page.len() > 2 * height {
                continue;
            }
            (rows.start, chunk.nulls) = (page.end, chunk.nulls + page.len() - keys.len());
            self.start_page(cells, page.clone());
            if cells.physical == physical::BOOLEAN {
                let flags: Vec<u8> = values.map(|cell| u8::from(cell == Cell::Word(1))).collect();
                self.page.extend(&from_flags(&flags, 0).values()[..flags.len().div_ceil(8)]);
            } else {
                values.clone().for_each(|cell| cells.spell(cell, &mut self.page));
                if matches!(cells.physical, physical::INT32 | physical::INT64) {
                    let words = values.map(word);
                    extremes.extend([words.clone().min(), words.max()].into_iter().flatten());
                }
            }
            self.end_page(Some(encoding::PLAIN), page.len(), &mut chunk.data)?;
        }
        chunk.bounds = cells.bounds(extremes.into_iter().map(Cell::Word));
        Ok(chunk)
    }

    /// Writes the definition levels, after their length.
    fn start_page(&mut self, cells: &Cells, rows: Range<usize>) {
        let (count, nulls) = (rows.len(), cells.column.nulls_in(rows));
        self.page.clear();
        self.page.extend([0; 4]);
        put_levels(
            nulls.as_ref().map(|n| &n.validity()[..count.div_ceil(8)]),
            count,
            &mut self.page,
        );
        let len = self.page.len() as u32 - 4;
        self.page[..4].copy_from_slice(&len.to_le_bytes());
    }

    /// Takes the encoding of a page of so many rows, or `None` for a dictionary of so many values.
    fn end_page(&mut self, encoded: Option<i64>, count: usize, pages: &mut Pages) -> Result<()> {
        require(self.page.len() < 1 << 30, "Parquet cannot hold a cell of a gigabyte.")?;
        let failed = |cause: std::io::Error| Error::System(format!("Cannot compress: {cause}."));
        // Indices in a random order seldom repeat, and the least table gives up on them soonest.
        let (table_bits, least_match) =
            if encoded == Some(encoding::RLE_DICTIONARY) { (6, 7) } else { (0, 0) };
        for parameter in [CompressionLevel(1), HashLog(table_bits), MinMatch(least_match)] {
            self.zstd.set_parameter(parameter).map_err(failed)?;
        }
        self.compressed.clear();
        self.compressed.reserve(zstd::zstd_safe::compress_bound(self.page.len()));
        self.zstd.compress_to_buffer(&self.page, &mut self.compressed).map_err(failed)?;

        let (page_type, field, encodings) = match encoded {
            Some(own) => (page_type::DATA, 5, vec![own, encoding::RLE, encoding::RLE]),
            None => (page_type::DICTIONARY, 7, vec![encoding::PLAIN]),
        };
        let own = (1..).zip([count as i64].into_iter().chain(encodings).map(integer)).collect();
        let sizes = [page_type, self.page.len() as i64, self.compressed.len() as i64];
        let header = (1..).zip(sizes.map(integer)).chain([(field, Value::Struct(own))]).collect();
        let start = pages.bytes.len();
        Value::Struct(header).write(&mut pages.bytes);
        pages.uncompressed += pages.bytes.len() - start + self.page.len();
        pages.bytes.extend(&self.compressed);
        Ok(())
    }
}

impl Cells<'_> {
    fn fits(&self) -> bool {
        let given = self.column.data_type();
        let is_text = |text: &DataType| matches!(text, DataType::Utf8View | DataType::BinaryView);
        match (self.physical, self.values) {
            (physical::BYTE_ARRAY, Some(values)) => {
                let has_text = values.is_empty() || is_text(values.data_type());
                given.is_unsigned_integer() && has_text && values.nulls().is_none()
            }
            (physical::BYTE_ARRAY, None) => is_text(given),
            (physical::BOOLEAN, None) => *given == DataType::Boolean,
            (physical::FLOAT, None) => *given == DataType::Float32,
            (physical::DOUBLE, None) => *given == DataType::Float64,
            (physical::INT32, None) => given.is_integer() && given.primitive_width() <= Some(4),
            (physical::INT64, None) => given.is_integer(),
            _ => false,
        }
    }

    /// Adds a value in the plain encoding. A float comes as the word of its bits.
    #[inline(always)]
    fn spell(&self, cell: Cell, out: &mut Vec<u8>) {
        match self.physical {
            physical::INT32 | physical::FLOAT => out.extend((word(cell) as i32).to_le_bytes()),
            physical::INT64 | physical::DOUBLE => out.extend(word(cell).to_le_bytes()),
            _ => {
                out.extend((text(&cell).len() as u32).to_le_bytes());
                out.extend_from_slice(text(&cell));
            }
        }
    }

    /// Floats and the largest unsigned integers get none, as their words are in another order.
    fn bounds<'a>(&self, values: impl Iterator<Item = Cell<'a>>) -> Option<[Vec<u8>; 2]> {
        let values: Vec<Cell> = values.collect();
        match self.physical {
            physical::BYTE_ARRAY => {
                let bounds = [values.iter().map(text).min()?, values.iter().map(text).max()?];
                bounds
                    .iter()
                    .all(|text| text.len() <= MOST_BOUND_BYTES)
                    .then(|| bounds.map(Vec::from))
            }
            physical::INT32 | physical::INT64 if *self.column.data_type() != DataType::UInt64 => {
                let words = values.iter().copied().map(word);
                let width = if self.physical == physical::INT32 { 4 } else { 8 };
                Some(
                    [words.clone().min()?, words.max()?]
                        .map(|word| word.to_le_bytes()[..width].into()),
                )
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn word(cell: Cell) -> i64 {
    if let Cell::Word(word) = cell { word } else { 0 }
}

#[inline(always)]
fn text<'a>(cell: &'a Cell) -> &'a [u8] {
    match cell {
        Cell::Long(text) => text,
        Cell::Wide(view) => &bytemuck::bytes_of(view)[4..][..*view as u32 as usize],
        Cell::Null | Cell::Word(_) => &[],
    }
}

/// Copies the numbers that are not null to the start of `kept`, which is as long as they are.
fn keep_valid<T: Copy>(numbers: &[T], nulls: &NullBuffer, kept: &mut [T]) {
    let mut next = 0;
    for (numbers, mut valid) in numbers.chunks(64).zip(nulls.inner().bit_chunks().iter_padded()) {
        if valid == u64::MAX {
            kept[next..next + 64].copy_from_slice(numbers);
            next += 64;
            continue;
        }
        for &number in numbers {
            kept[next] = number;
            (next, valid) = (next + (valid & 1) as usize, valid >> 1);
        }
    }
}
