//! The lines of a CSV, from columns of text or of codes. A coded value is quoted once.

use super::column::{Cell, Column};
use crate::error::require;
use crate::machine::pieces;
use crate::{Result, Stop};

/// A field of up to this many bytes is copied as that many, which takes no branch on its length.
const SHORT: usize = 32;
const BLOCK: usize = 256;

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

    #[inline(always)]
    fn write(&self, code: usize, line: &mut Vec<u8>) {
        let (start, end) = (self.ends[code], self.ends[code + 1]);
        match self.bytes[start..].first_chunk::<SHORT>() {
            Some(padded) if end - start <= SHORT => {
                line.extend_from_slice(padded);
                line.truncate(line.len() - SHORT + (end - start));
            }
            _ => line.extend_from_slice(&self.bytes[start..end]),
        }
    }
}

/// Each column has its fields, and unsigned codes into them unless it has a field for each row.
pub fn lines(columns: &[(&Fields, Option<&Column>)], stop: &Stop) -> Result<Vec<u8>> {
    let height =
        |(fields, codes): &(&Fields, Option<&Column>)| codes.map_or(fields.null(), Column::len);
    let rows = columns.first().map_or(0, height);
    require(columns.iter().all(|column| height(column) == rows), "The columns differ in length.")?;
    let (mut lines, mut places) = (Vec::new(), vec![[0; BLOCK]; columns.len()]);
    for block in pieces(0..rows, BLOCK) {
        stop.check()?;
        for (&(fields, codes), places) in columns.iter().zip(&mut places) {
            let Some(codes) = codes else {
                places.iter_mut().zip(block.clone()).for_each(|(place, row)| *place = row);
                continue;
            };
            // A cell is sign-extended.
            let mask =
                u64::MAX >> (64 - 8 * codes.data_type().primitive_width().unwrap_or(8).min(8));
            codes.for_each(block.clone(), |at, cell| {
                places[at % BLOCK] = match cell {
                    Cell::Word(code) => (code as u64 & mask) as usize,
                    _ => fields.null(),
                };
            });
            let last = places.iter().fold(0, |last, &place| place.max(last));
            require(last <= fields.null(), "A code has no value.")?;
        }
        for at in 0..block.len() {
            for ((fields, _), places) in columns.iter().zip(&places) {
                fields.write(places[at % BLOCK], &mut lines);
            }
            lines.pop();
            lines.push(b'\n');
        }
        if block.start == 0 {
            lines.reserve(lines.len() * rows.div_ceil(BLOCK).min(1 << 10) * 9 / 8);
        }
    }
    Ok(lines)
}
