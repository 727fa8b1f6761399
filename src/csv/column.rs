//! Gathers cells as an Arrow column of text, in which an empty cell is null.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer};

use super::MOST_CELL_BYTES;
use super::glance::{Glance, INLINE};
use super::marks::matches_in_chunk;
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

    /// Gives `None` if the cell is too long.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell) -> Option<()> {
        let view = self.view(cell)?;
        self.views.push(view);
        Some(())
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
        let mut open = glance.at(rows, place, &mut self.views[first..]);
        while open != 0 {
            let row = open.trailing_zeros() as usize;
            open &= open - 1;
            self.views[first + row] = self.view(rows.cell(row, place, scratch))?;
        }
        self.mark_filled();
        Some(())
    }

    /// Catches up with the views, which is soonest done while they are in the cache.
    #[inline(always)]
    fn mark_filled(&mut self) {
        for views in self.views[self.filled.len()..].chunks(64) {
            let mut flags = [0; 64];
            flags.iter_mut().zip(views).for_each(|(flag, &view)| *flag = (view as u32 > 0).into());
            self.filled.append_word(matches_in_chunk(&flags, [1]), views.len());
        }
    }

    #[inline(always)]
    fn view(&mut self, cell: Cell) -> Option<u128> {
        if cell.len <= INLINE {
            return Some(cell.packed(cell.len) << 32 | cell.len as u128);
        }
        (cell.len <= MOST_CELL_BYTES).then_some(())?;
        let place = (self.text.len() as u128) << 96;
        self.text.extend_from_slice(cell.bytes());
        Some(place | cell.packed(4) << 32 | cell.len as u128)
    }

    /// # Safety
    ///
    /// Every cell must have been valid UTF-8, and none too long.
    pub unsafe fn finish(mut self) -> ArrayRef {
        self.mark_filled();
        let Column { mut views, mut text, mut filled } = self;
        // Giving back a little room would cost more than it saves.
        views.shrink_to(views.len() * 5 / 4);
        text.shrink_to_fit();
        let nulls = Some(NullBuffer::new(filled.finish())).filter(|nulls| nulls.null_count() > 0);
        let buffers = vec![Buffer::from_vec(text)];
        // SAFETY: each view was made of a cell, and of the text that was stored for it.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) })
    }
}
