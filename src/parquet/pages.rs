//! Finds the pages of a column chunk, checks them and decompresses them.

use std::fs::File;

use zstd::bulk::Decompressor;

use super::checksum::crc32;
use super::footer::{Chunk, read_at, unreadable};
use super::thrift::Value;
use super::{codec, encoding, intact, page_type};
use crate::Result;
use crate::machine::zeroed;

/// A header is looked for in so many bytes in turn. One with statistics can be long.
const HEADER_BYTES: [u64; 3] = [1 << 9, 1 << 15, 1 << 24];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dictionary,
    Indices,
    Plain,
}

#[derive(Clone, Copy)]
enum Levels {
    Absent,
    /// In version 1 they are compressed with the values, and start with their length.
    Inside,
    /// In version 2 they are never compressed, and take so many bytes.
    Before(usize),
}

pub struct Page {
    pub kind: Kind,
    /// The values of a dictionary, or else the rows.
    pub count: usize,
    levels: Levels,
    is_compressed: bool,
    start: u64,
    stored: usize,
    size: usize,
    checksum: Option<u32>,
}

impl Page {
    /// Gives `None` for a damaged header, and `Some(None)` for a kind that is not known here.
    fn of(header: &Value, start: u64, is_optional: bool) -> Option<Option<Self>> {
        let page_type = header.integer(1)?;
        let (own, encoded, levels) = match page_type {
            page_type::DICTIONARY => (header.field(7)?, 2, Levels::Absent),
            page_type::DATA if !is_optional => (header.field(5)?, 2, Levels::Absent),
            page_type::DATA if header.field(5)?.integer(3)? == encoding::RLE => {
                (header.field(5)?, 2, Levels::Inside)
            }
            page_type::DATA_V2 if header.field(8)?.count(6)? == 0 => {
                (header.field(8)?, 4, Levels::Before(header.field(8)?.count(5)?))
            }
            _ => return Some(None),
        };
        let kind = match (page_type == page_type::DICTIONARY, own.integer(encoded)?) {
            (true, encoding::PLAIN | encoding::PLAIN_DICTIONARY) => Kind::Dictionary,
            (false, encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY) => Kind::Indices,
            (false, encoding::PLAIN) => Kind::Plain,
            _ => return Some(None),
        };
        Some(Some(Self {
            kind,
            count: own.count(1)?,
            levels,
            is_compressed: own.field(7) != Some(&Value::Bool(false)),
            start,
            stored: header.count(3)?,
            size: header.count(2)?,
            checksum: header.integer(4).map(|crc| crc as u32),
        }))
    }
}

pub fn open(chunk: &Chunk) -> Result<File> {
    File::open(&chunk.path).map_err(unreadable)
}

/// The pages, which have exactly the chunk's rows, or `None` if one is of an unknown kind.
pub fn list(file: &mut File, chunk: &Chunk, is_optional: bool) -> Result<Option<Vec<Page>>> {
    let (mut pages, mut at, mut left) = (Vec::new(), chunk.bytes.start, chunk.rows);
    while left > 0 {
        let (header, start) = header_at(file, at, chunk.bytes.end)?;
        let Some(page) = intact(Page::of(&header, start, is_optional))? else { return Ok(None) };
        at = start + page.stored as u64;
        let rows = if page.kind == Kind::Dictionary { 0 } else { page.count };
        let is_in_place = page.kind != Kind::Dictionary || pages.is_empty();
        left = intact(left.checked_sub(rows).filter(|_| is_in_place && at <= chunk.bytes.end))?;
        pages.push(page);
    }
    Ok(Some(pages))
}

/// Also gives the byte after it.
fn header_at(file: &mut File, start: u64, end: u64) -> Result<(Value, u64)> {
    for most in HEADER_BYTES {
        let mut bytes = vec![0; most.min(end - start) as usize];
        read_at(file, start, &mut bytes)?;
        let mut rest = &bytes[..];
        if let Some(header) = Value::parse(&mut rest) {
            return Ok((header, start + (bytes.len() - rest.len()) as u64));
        }
    }
    intact(None)
}

/// The first `len` items of a buffer that is used again and again.
pub fn room<T: bytemuck::Zeroable>(buffer: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    if buffer.len() < len {
        *buffer = zeroed(len + len / 8)?;
    }
    Ok(&mut buffer[..len])
}

/// What one thread needs to load pages.
#[derive(Default)]
pub struct Loader {
    stored: Vec<u8>,
    plain: Vec<u8>,
    zstd: Decompressor<'static>,
}

impl Loader {
    /// The definition levels of a page, and its values.
    pub fn load(&mut self, file: &mut File, chunk: &Chunk, page: &Page) -> Result<[&[u8]; 2]> {
        let stored = room(&mut self.stored, page.stored)?;
        read_at(file, page.start, stored)?;
        intact(page.checksum.is_none_or(|crc| crc == crc32(stored)).then_some(()))?;
        let before = if let Levels::Before(bytes) = page.levels { bytes } else { 0 };
        let (mut levels, mut values) = intact(stored.split_at_checked(before))?;
        let size = intact(page.size.checked_sub(before))?;
        if page.is_compressed && chunk.codec != codec::UNCOMPRESSED && !values.is_empty() {
            let plain = room(&mut self.plain, size)?;
            let written = match chunk.codec {
                codec::SNAPPY => snap::raw::Decoder::new().decompress(values, plain).ok(),
                _ => self.zstd.decompress_to_buffer(values, plain).ok(),
            };
            values = &plain[..intact(written)?];
        }
        intact((values.len() == size).then_some(()))?;
        if let Levels::Inside = page.levels {
            levels = intact(sized(&mut values))?;
        }
        Ok([levels, values])
    }
}

/// Takes a length of four bytes, and so many more, off the front of `bytes`.
#[inline]
pub fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..len as usize)
}
