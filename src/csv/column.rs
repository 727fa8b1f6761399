//! Gathers cells as an Arrow column of text, in which an empty cell is null.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::records::Cell;

pub struct Column {
    views: Vec<u128>,
    /// The text of the cells that are too long for their views.
    text: Vec<u8>,
    has_nulls: bool,
}

impl Column {
    pub fn with_capacity(rows: usize) -> Self {
        Column { views: Vec::with_capacity(rows), text: Vec::new(), has_nulls: false }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell) {
        self.has_nulls |= cell.len == 0;
        if cell.len <= 12 {
            return self.views.push(cell.packed(cell.len) << 32 | cell.len as u128);
        }
        let place = (self.text.len() as u128) << 96;
        self.views.push(place | cell.packed(4) << 32 | cell.len as u128);
        self.text.extend_from_slice(cell.bytes());
    }

    /// # Safety
    ///
    /// Every cell must have been valid UTF-8.
    pub unsafe fn finish(self) -> ArrayRef {
        let Column { mut views, mut text, has_nulls } = self;
        // Giving back a little room would cost more than it saves.
        views.shrink_to(views.len() * 5 / 4);
        text.shrink_to_fit();
        let filled = || BooleanBuffer::collect_bool(views.len(), |at| views[at] as u32 != 0);
        let nulls = has_nulls.then(filled).map(NullBuffer::new);
        let buffers = vec![Buffer::from_vec(text)];
        // SAFETY: `push` made each view of the text that it stored.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) })
    }
}
