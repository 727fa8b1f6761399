//! Codes for strings and binary values.

use std::hash::BuildHasher;

use super::BLOCK;
use super::column::{INLINE, Text};
use super::dictionary::{Dictionary, Key, combine};
use super::recall::Recall;
use super::slots::{InlineSlots, LongSlots, MOST_VALUES};
use crate::machine::prefetch_ahead;

const KEYED: usize = 28;

/// A column's known strings: the inline ones, and the long ones.
type Dictionaries<'a> = (&'a Dictionary<u128>, &'a Dictionary<Long<'a>>);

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

/// A faster way to the codes of a long column with few values.
pub(super) struct Shortcut {
    inline: InlineSlots,
    long: LongSlots,
}

impl Shortcut {
    /// With fewer rows, filling the slots would take longer than it saves.
    const LEAST_ROWS: usize = 1 << 15;

    pub fn new(rows: usize, (inline, long): Dictionaries) -> Option<Self> {
        let few = (1..=MOST_VALUES).contains(&(inline.len() + long.len()));
        let longs = long.keys().iter().map(|long| long.bytes).zip(inline.len() as u32..);
        let longs = longs.filter(|(bytes, _)| bytes.len() <= LongSlots::LONGEST);
        let fit = longs.clone().count();
        (few && 2 * fit >= long.len() && rows >= Self::LEAST_ROWS).then(|| {
            // The view of a null is most often zero, as that of the empty string is.
            let views = [0].iter().chain(inline.keys());
            let views = views.map(|view| (*view, inline.code(view)));
            Self {
                inline: InlineSlots::new(&views.collect::<Vec<_>>()),
                long: LongSlots::new(&longs.collect::<Vec<_>>()),
            }
        })
    }

    /// As [`encode`].
    #[inline(never)]
    pub fn encode(
        &self,
        (text, recall): (&Text, Option<&Recall>),
        views: &[u128],
        known: Dictionaries,
        codes: &mut [u32],
    ) {
        for (views, codes) in views.chunks(64).zip(codes.chunks_mut(64)) {
            let mut left = self.inline.encode(views, codes);
            if left != 0 && recall.is_none() {
                left = self.long.encode(text, views, left, codes);
            }
            while left != 0 {
                let at = left.trailing_zeros() as usize;
                left &= left - 1;
                let view = views[at];
                codes[at] = match recall {
                    _ if view as u32 <= INLINE => inline_code(known.0, view),
                    Some(recall) => recall.code(view, |bytes| long_code(known, bytes)),
                    None => long_code(known, text.bytes(view)),
                };
            }
        }
    }
}

/// The length and every byte of a string that is not inline, if it has at most [`KEYED`].
#[inline(always)]
pub(super) fn long_key(bytes: &[u8]) -> Option<[u64; 4]> {
    let len = bytes.len();
    if !(13..=KEYED).contains(&len) {
        return None;
    }
    let word = |at: usize| bytes[at..].first_chunk().map(|&bytes| u64::from_le_bytes(bytes));
    let last = len - 8;
    Some([word(0)? << 32 | len as u64, word(4)?, word(last.min(12))?, word(last)?])
}

#[inline(never)]
fn inline_code(inline: &Dictionary<u128>, view: u128) -> u32 {
    inline.code(&view)
}

#[inline(never)]
fn long_code((inline, long): Dictionaries, bytes: &[u8]) -> u32 {
    long.code(&Long::new(bytes)).saturating_add(inline.len() as u32)
}

/// Writes the code of each of at most [`BLOCK`] views. Long strings are numbered after inline ones.
#[inline(never)]
pub(super) fn encode(
    (text, recall): (&Text, Option<&Recall>),
    views: &[u128],
    (inline, long): Dictionaries,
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
