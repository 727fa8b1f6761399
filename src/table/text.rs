//! Codes for strings and binary values.

use std::hash::BuildHasher;

use super::BLOCK;
use super::column::{INLINE, Text};
use super::dictionary::{Dictionary, Key, combine};
use super::recall::Recall;
use crate::machine::prefetch_ahead;

/// A string that is not inline. Four overlapping words cover one of up to 32 bytes, so that it is
/// hashed and compared with no branch on its length.
#[derive(Clone, Copy, Eq)]
pub(super) struct Long<'a> {
    words: [u64; 4],
    pub bytes: &'a [u8],
}

impl<'a> Long<'a> {
    const COVERED: usize = 32;

    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let Some(last) = bytes.len().checked_sub(8) else {
            return Self { words: [0; 4], bytes };
        };
        let word = |at: usize| bytes[at..].first_chunk().map_or(0, |&b| u64::from_le_bytes(b));
        Self { words: [word(0), word(last.min(8)), word(last.min(16)), word(last)], bytes }
    }
}

impl PartialEq for Long<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words
            && self.bytes.len() == other.bytes.len()
            && (self.bytes.len() <= Self::COVERED || same_bytes(self.bytes, other.bytes))
    }
}

impl Key for Long<'_> {
    #[inline(always)]
    fn spread(&self) -> u64 {
        if self.bytes.len() > Self::COVERED {
            return hash_bytes(self.bytes);
        }
        combine(self.words)
    }
}

// Out of line, so that the loop over shorter strings keeps its values in registers.
#[cold]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a == b
}

#[cold]
fn hash_bytes(bytes: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(bytes)
}

/// Writes the code of each of at most [`BLOCK`] views. Long strings are numbered after inline ones.
#[inline(never)]
pub(super) fn encode(
    (text, recall): (&Text, Option<&Recall>),
    views: &[u128],
    (inline, long): (&Dictionary<u128>, &Dictionary<Long>),
    codes: &mut [u32],
) {
    if long.keys().is_empty() {
        return inline.encode(views, codes);
    }
    // Which kind comes next cannot be predicted, so sort the positions by kind without a branch.
    let (mut shorts, mut longs) = ([0u16; BLOCK], [0u16; BLOCK]);
    let mut long_count = 0;
    for (at, view) in views.iter().enumerate() {
        prefetch_ahead(view);
        shorts[(at - long_count) % BLOCK] = at as u16;
        longs[long_count % BLOCK] = at as u16;
        long_count += usize::from(*view as u32 > INLINE);
    }
    for &at in &shorts[..views.len() - long_count] {
        codes[at as usize] = inline.code(&views[at as usize]);
    }
    let (longs, first) = (&longs[..long_count], inline.len() as u32);
    let Some(recall) = recall else {
        return encode_long(text, views, longs, (long, first), codes);
    };
    let look_up = |bytes| long.code(&Long::new(bytes)).saturating_add(first);
    longs.iter().for_each(|&at| codes[at as usize] = recall.code(views[at as usize], look_up));
}

#[inline(never)]
fn encode_long(
    text: &Text,
    views: &[u128],
    positions: &[u16],
    (long, first): (&Dictionary<Long>, u32),
    codes: &mut [u32],
) {
    for &at in positions {
        let bytes = text.bytes(views[at as usize]);
        if let Some(first) = bytes.first() {
            prefetch_ahead(first);
        }
        codes[at as usize] = long.code(&Long::new(bytes)).saturating_add(first);
    }
}
