//! Gathers cells as an Arrow column of text, in which an empty cell is null.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer};

use super::MOST_CELL_BYTES;
use super::glance::{Glance, INLINE};
use super::records::{Cell, Rows};

pub struct Column {
    views: Vec<u128>,
    /// The text of the cells that are too long for their views.
    text: Vec<u8>,
    filled: BooleanBufferBuilder,
}

impl Column {
    pub fn with_capacity(rows: usize) -> Self {
        let filled = BooleanBufferBuilder::new(rows);
        Column { views: Vec::with_capacity(rows), text: Vec::new(), filled }
    }

    /// Adds the cell at `place` of each of up to 64 rows. Gives `None` if one is too long.
    #[inline]
    pub fn extend(
        &mut self,
        (rows, place): (Rows, usize),
        glance: &Glance,
        scratch: &mut Vec<u8>,
    ) -> Option<()> {
        let first = self.views.len();
        self.views.resize(first + rows.len(), 0);
        let [mut open, mut empty] = match rows.len() {
            1 => [1, 0],
            _ => glance.at(rows, place, &mut self.views[first..]),
        };
        open &= u64::MAX >> (64 - rows.len());
        while open != 0 {
            let row = open.trailing_zeros() as usize;
            open &= open - 1;
            let cell = rows.cell(row, place, scratch);
            (cell.len <= MOST_CELL_BYTES).then_some(())?;
            empty |= u64::from(cell.len == 0) << row;
            self.views[first + row] = self.view(cell);
        }
        self.filled.append_word(!empty, rows.len());
        Some(())
    }

    #[inline(always)]
    fn view(&mut self, cell: Cell) -> u128 {
        if cell.len <= INLINE {
            return cell.packed(cell.len) << 32 | cell.len as u128;
        }
        let place = (self.text.len() as u128) << 96;
        self.text.extend_from_slice(cell.bytes());
        place | cell.packed(4) << 32 | cell.len as u128
    }

    /// # Safety
    ///
    /// Every cell must have been valid UTF-8, and none too long.
    pub unsafe fn finish(self) -> ArrayRef {
        let Column { mut views, mut text, mut filled } = self;
        // Giving back a little room would cost more than it saves.
        views.shrink_to(views.len() * 5 / 4);
        text.shrink_to_fit();
        let nulls = Some(NullBuffer::new(filled.finish())).filter(|nulls| nulls.null_count() > 0);
        let buffers = vec![Buffer::from_vec(text)];
        // SAFETY: `extend` made each view of the text that it stored.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) })
    }
}
