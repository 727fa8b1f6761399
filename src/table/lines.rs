//! The lines of a CSV, from columns of text or of codes. A coded value is quoted once.

use std::ops::Range;

use bytemuck::Pod;

use super::column::{Cell, Column, Values};
use crate::error::require;
use crate::machine::pieces;
use crate::{Result, Stop};

/// A field of up to this many bytes is copied as that many, which takes no branch on its length.
const SHORT: usize = 32;
const BLOCK: usize = 250;

/// Each cell of a text column as a field that ends in the separator, and last the field of a null.
pub struct Fields {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    longest: usize,
}

impl Fields {
    /// Quotes a cell that has the separator, a quote or a line break, or that is empty and not null.
    pub fn new(text: &Column, separator: u8) -> Self {
        let (mut bytes, mut ends) = (Vec::new(), vec![0]);
        let mut push = |cell: Option<&[u8]>| {
            let is_special = |&byte: &u8| byte == separator || b"\"\r\n".contains(&byte);
            match cell {
                Some(cell) if cell.is_empty() || cell.iter().any(is_special) => {
                    let doubled =
                        |&byte: &u8| std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'));
                    bytes.push(b'"');
                    bytes.extend(cell.iter().flat_map(doubled));
                    bytes.push(b'"');
                }
                cell => bytes.extend_from_slice(cell.unwrap_or_default()),
            }
            bytes.push(separator);
            ends.push(bytes.len());
        };
        text.for_each(0..text.len(), |_, cell| match cell {
            Cell::Long(long) => push(Some(long)),
            Cell::Wide(view) => push(view.to_le_bytes()[4..].get(..view as u32 as usize)),
            Cell::Null | Cell::Word(_) => push(None),
        });
        push(None);
        bytes.resize(bytes.len() + SHORT, 0);
        let longest = ends.windows(2).map(|field| field[1] - field[0]).max().unwrap_or(0);
        Self { bytes, ends, longest }
    }

    fn null(&self) -> usize {
        self.ends.len() - 2
    }

    /// A field and all that follows it, and the field's own length.
    #[inline(always)]
    fn field(&self, code: usize) -> (&[u8], usize) {
        (&self.bytes[self.ends[code]..], self.ends[code + 1] - self.ends[code])
    }

    /// No fewer bytes than these fields take together.
    fn room(&self, places: &[u32]) -> usize {
        if self.longest <= SHORT {
            return self.longest * places.len();
        }
        places.iter().map(|&place| self.field(place as usize).1).sum()
    }

    /// The number of the field of each of these rows of `codes`.
    fn places(&self, codes: &Column, rows: Range<usize>, places: &mut [u32]) -> Result<()> {
        fn widen<T: Pod + Into<u32>>(codes: &[u8], rows: Range<usize>, places: &mut [u32]) {
            let codes: &[T] = &bytemuck::cast_slice(codes)[rows];
            places.iter_mut().zip(codes).for_each(|(place, &code)| *place = code.into());
        }
        let null = self.null() as u32;
        for (chunk, rows, positions) in codes.parts(rows) {
            let (bytes, places) = (chunk.values.bytes(), &mut places[positions]);
            match chunk.values {
                Values::I8(_) => widen::<u8>(bytes, rows.clone(), places),
                Values::I16(_) => widen::<u16>(bytes, rows.clone(), places),
                Values::I32(_) => widen::<u32>(bytes, rows.clone(), places),
                _ => require(false, "Codes are integers of at most 32 bits.")?,
            }
            chunk.replace_nulls(rows, places, null);
            require(
                places.iter().fold(0, |last, &place| place.max(last)) <= null,
                "A code has no value.",
            )?;
        }
        Ok(())
    }
}

/// Each column has its fields, and unsigned codes into them unless it has a field for each row.
pub fn lines(columns: &[(&Fields, Option<&Column>)], stop: &Stop) -> Result<Vec<u8>> {
    let height =
        |(fields, codes): &(&Fields, Option<&Column>)| codes.map_or(fields.null(), Column::len);
    let rows = columns.first().map_or(0, height);
    require(columns.iter().all(|column| height(column) == rows), "The columns differ in length.")?;
    let mut block: Vec<_> = columns.iter().map(|&(fields, _)| (fields, [0; BLOCK])).collect();
    let (mut lines, mut joined) = (Vec::new(), Vec::new());
    for some in pieces(0..rows, BLOCK) {
        stop.check()?;
        let mut room = SHORT;
        for ((fields, places), (_, codes)) in block.iter_mut().zip(columns) {
            let places = &mut places[..some.len()];
            match codes {
                Some(codes) => fields.places(codes, some.clone(), places)?,
                None => places.iter_mut().zip(some.start as u32..).for_each(|(a, row)| *a = row),
            }
            room += fields.room(places);
        }
        joined.resize(joined.len().max(room), 0);
        let bytes = join(&block, some.len(), &mut joined);
        if some.start == 0 {
            lines.reserve(bytes * rows.div_ceil(BLOCK).min(1 << 12) * 9 / 8);
        }
        lines.extend_from_slice(&joined[..bytes]);
    }
    Ok(lines)
}

/// Gives the length of the `lines`, which have room for [`SHORT`] more bytes.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn join(block: &[(&Fields, [u32; BLOCK])], rows: usize, lines: &mut [u8]) -> usize {
    let mut end = 0;
    for row in 0..rows.min(BLOCK) {
        for (fields, places) in block {
            let (bytes, len) = fields.field(places[row] as usize);
            match (bytes.first_chunk::<SHORT>(), lines[end..].first_chunk_mut()) {
                (Some(padded), Some(room)) if len <= SHORT => *room = *padded,
                _ => lines[end..end + len].copy_from_slice(&bytes[..len]),
            }
            end += len;
        }
        lines[end - 1] = b'\n';
    }
    end
}
