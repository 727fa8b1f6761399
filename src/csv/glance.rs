//! Makes the views of the cells that are short, and have no quote or blank at either end.
//!
//! Which cells those are cannot be predicted, so all are treated alike, and the others are marked.

use std::array::from_fn;

use super::Dialect;
use super::marks::matches_in_chunk;
use super::records::Rows;

/// A cell of at most this many bytes is stored inside its view, after four for its length.
pub const INLINE: usize = 12;

pub struct Glance {
    /// For each length: which bytes of a view hold the cell, and the view without those.
    masks: [[u8; 16]; INLINE + 2],
    blanks: [[u8; 16]; INLINE + 2],
    /// For each byte, 1 if a cell that starts or ends with it needs a closer look. The bytes around
    /// an empty cell are taken for its ends, and so have 0.
    doubts: [u8; 256],
}

impl Glance {
    pub fn new(dialect: Dialect) -> Self {
        let is_silent = |byte| {
            dialect.is_plain(byte) || [dialect.separator, dialect.end_of_line].contains(&byte)
        };
        Self {
            masks: from_fn(|len| from_fn(|at| if (4..4 + len).contains(&at) { 0xff } else { 0 })),
            blanks: from_fn(|len| (len as u128).to_le_bytes()),
            doubts: from_fn(|byte| (!is_silent(byte as u8)).into()),
        }
    }

    /// Takes the cells at a place in 1 to 64 rows, which must have it. Gives a bit for each cell
    /// whose view is still to be made.
    #[inline(never)]
    pub fn at(&self, rows: Rows, place: usize, views: &mut [u128]) -> u64 {
        let (mut are_open, mut at) = ([1; 64], place);
        let views: &mut [[u8; 16]] = bytemuck::cast_slice_mut(views);
        // The last 20 bytes of the text, and the first four, are left to the caller.
        let starts = rows.text.len().saturating_sub(20);
        for (view, is_open) in views.iter_mut().zip(&mut are_open) {
            let (start, next) = (rows.bounds[at], rows.bounds[at + 1]);
            at += rows.cells;
            if start.wrapping_sub(4) < starts {
                // SAFETY: these 20 bytes start over 20 before the end of the text.
                let around: &[u8; 20] = unsafe { &*rows.text.as_ptr().add(start - 4).cast() };
                let len = (next - 1 - start).min(INLINE + 1);
                let ends = [around[4], around[3 + len]].map(|byte| self.doubts[usize::from(byte)]);
                *view = from_fn(|at| around[at] & self.masks[len][at] | self.blanks[len][at]);
                *is_open = u8::from(len > INLINE) | ends[0] | ends[1];
            }
        }
        matches_in_chunk(&are_open, [1]) & u64::MAX >> (64 - views.len())
    }
}
