//! The lines of a CSV, from columns of text or of codes. A coded value is quoted once.

use std::ops::Range;

use bytemuck::Pod;

use super::column::{Cell, Column, Values};
use crate::error::require;
use crate::machine::pieces;
use crate::{Result, Stop};

/// A field of up to this many bytes is copied as that many, which takes no branch on its length.
const SHORT: usize = 32;
const BLOCK: usize = 128;

/// Each cell of a text column as a field that ends in the separator, and last the field of a null.
pub struct Fields {
    bytes: Vec<u8>,
    ends: Vec<usize>,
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
        Self { bytes, ends }
    }

    fn null(&self) -> usize {
        self.ends.len() - 2
    }

    /// A field and all that follows it, and the field's own length.
    #[inline(always)]
    fn field(&self, code: usize) -> (&[u8], usize) {
        (&self.bytes[self.ends[code]..], self.ends[code + 1] - self.ends[code])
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
    let (mut lines, mut places) = (Vec::new(), [0; BLOCK]);
    // The fields of a block's rows, row after row, and then their bytes.
    let (mut fields, mut joined) = (vec![(&[][..], 0); BLOCK * columns.len()], Vec::new());
    for block in pieces(0..rows, BLOCK) {
        stop.check()?;
        let (places, mut bytes) = (&mut places[..block.len()], 0);
        let fields = &mut fields[..block.len() * columns.len()];
        for (at, &(own, codes)) in columns.iter().enumerate() {
            match codes {
                Some(codes) => own.places(codes, block.clone(), places)?,
                None => places.iter_mut().zip(block.start as u32..).for_each(|(a, row)| *a = row),
            }
            for (row, &place) in places.iter().enumerate() {
                let field = own.field(place as usize);
                (fields[row * columns.len() + at], bytes) = (field, bytes + field.1);
            }
        }
        joined.resize(joined.len().max(bytes + SHORT), 0);
        join(fields, columns.len(), &mut joined);
        if block.start == 0 {
            lines.reserve(bytes * rows.div_ceil(BLOCK).min(1 << 12) * 9 / 8);
        }
        lines.extend_from_slice(&joined[..bytes]);
    }
    Ok(lines)
}

/// `lines` has room for [`SHORT`] more bytes than the fields take.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn join(fields: &[(&[u8], usize)], width: usize, lines: &mut [u8]) {
    let mut end = 0;
    for row in fields.chunks_exact(width) {
        for &(bytes, len) in row {
            match (bytes.first_chunk::<SHORT>(), lines[end..].first_chunk_mut()) {
                (Some(padded), Some(room)) if len <= SHORT => *room = *padded,
                _ => lines[end..end + len].copy_from_slice(&bytes[..len]),
            }
            end += len;
        }
        lines[end - 1] = b'\n';
    }
}
