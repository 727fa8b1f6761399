//! Codes of long strings, remembered by where their bytes lie.
//!
//! The rows of a Parquet dictionary page, or of a gather, point at few bytes. So a string need be
//! hashed and compared once for each place, not once for each row.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::column::Text;

/// With more bytes than this, the slots would leave the cache.
const MOST_BYTES: usize = 1 << 20;

pub(super) struct Recall<'a> {
    bytes: &'a [u8],
    /// One for every 8 bytes. It has a string's length, the low bits of its start, and its code.
    slots: Box<[AtomicU64]>,
}

impl<'a> Recall<'a> {
    /// Returns `None` unless there are fewer bytes than rows, so that places must repeat.
    pub fn of(text: &'a Text) -> Option<Self> {
        let bytes = text.only_buffer().filter(|b| b.len() <= text.views.len().min(MOST_BYTES))?;
        Some(Self { bytes, slots: (0..bytes.len().div_ceil(8)).map(|_| 0.into()).collect() })
    }

    /// `look_up` of the string that `view` points at, which is not inline. It must be the same
    /// function each time. A null's view may point anywhere, and gets any code.
    #[inline(always)]
    pub fn code(&self, view: u128, look_up: impl FnOnce(&'a [u8]) -> u32) -> u32 {
        let (len, start) = (view as u32 as usize, (view >> 96) as usize);
        let Some(slot) = self.slots.get(start / 8) else { return 0 };
        let (tag, held) = ((len as u64) << 3 | start as u64 & 7, slot.load(Relaxed));
        if held >> 32 == tag {
            return held as u32;
        }
        let Some(bytes) = self.bytes.get(start..start + len) else { return 0 };
        let code = look_up(bytes);
        slot.store(tag << 32 | u64::from(code), Relaxed);
        code
    }
}
