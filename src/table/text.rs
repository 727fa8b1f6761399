//! Codes for strings and binary values.

use std::hash::BuildHasher;

use super::column::{INLINE, Text};
use super::dictionary::{Dictionary, Key, combine};
use super::recall::Recall;
use super::{BLOCK, UNKNOWN};
use crate::machine::prefetch_ahead;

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

/// The codes of a few short keys, each found in one step and with no branch.
///
/// A key whose slot was taken is not held, so [`ABSENT`] only says to ask the dictionary.
struct Slots<const N: usize> {
    slots: Box<[([u64; N], u32); SLOTS]>,
    factor: u64,
}

const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;
const ABSENT: u32 = UNKNOWN - 1;

impl<const N: usize> Slots<N> {
    /// Picks the best of a few hashes. Of keys that still collide, the first is held.
    fn new(keys: &[([u64; N], u32)]) -> Self {
        let slots_used = |&factor: &u64| {
            let mut used = [false; SLOTS];
            let mut is_new = |key| !std::mem::replace(&mut used[Self::slot(key, factor)], true);
            keys.iter().filter(|(key, _)| is_new(key)).count()
        };
        let factors = (1..=8).map(|power| 0x9e37_79b9_7f4a_7c15_u64.wrapping_pow(power));
        let factor = factors.max_by_key(slots_used).unwrap_or(1);
        let mut slots = Box::new([([0; N], ABSENT); SLOTS]);
        keys.iter().rev().for_each(|entry| slots[Self::slot(&entry.0, factor)] = *entry);
        Self { slots, factor }
    }

    #[inline(always)]
    fn slot(key: &[u64; N], factor: u64) -> usize {
        let folded = key.iter().fold(0, |sum: u64, word| sum.rotate_left(29) ^ word);
        (folded.wrapping_mul(factor) >> (64 - SLOT_BITS)) as usize
    }

    #[inline(always)]
    fn code(&self, key: &[u64; N]) -> u32 {
        let (held, code) = &self.slots[Self::slot(key, self.factor)];
        let differences = held.iter().zip(key).fold(0, |all, (a, b)| all | (a ^ b));
        std::hint::select_unpredictable(differences == 0, *code, ABSENT)
    }
}

/// A faster way to the codes of a long column with few values.
pub(super) struct Shortcut {
    inline: Slots<2>,
    long: Slots<4>,
}

impl Shortcut {
    const MOST_VALUES: usize = SLOTS / 8;
    /// With fewer rows, filling the slots would take longer than it saves.
    const LEAST_ROWS: usize = 1 << 15;

    pub fn new(rows: usize, (inline, long): Dictionaries) -> Option<Self> {
        let few = (1..=Self::MOST_VALUES).contains(&(inline.len() + long.len()));
        let fit = long.keys().iter().filter_map(|long| long_key(long.bytes)).count();
        (few && 2 * fit >= long.len() && rows >= Self::LEAST_ROWS).then(|| {
            // The view of a null is most often zero, as that of the empty string is.
            let views = [0].iter().chain(inline.keys());
            let views = views.map(|view| (halves(*view), inline.code(view)));
            let longs = long.keys().iter().zip(inline.len() as u32..);
            let longs = longs.filter_map(|(long, code)| Some((long_key(long.bytes)?, code)));
            Self {
                inline: Slots::new(&views.collect::<Vec<_>>()),
                long: Slots::new(&longs.collect::<Vec<_>>()),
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
            let mut left = encode_inline(&self.inline, views, codes);
            while left != 0 {
                let at = left.trailing_zeros() as usize;
                left &= left - 1;
                let view = views[at];
                codes[at] = match recall {
                    _ if view as u32 <= INLINE => inline_code(known.0, view),
                    Some(recall) => recall.code(view, |bytes| long_code(known, bytes)),
                    None => {
                        let bytes = text.bytes(view);
                        bytes.first().inspect(|&first| prefetch_ahead(first));
                        match long_key(bytes).map_or(ABSENT, |key| self.long.code(&key)) {
                            ABSENT => long_code(known, bytes),
                            code => code,
                        }
                    }
                };
            }
        }
    }
}

#[inline(always)]
fn halves(view: u128) -> [u64; 2] {
    [view as u64, (view >> 64) as u64]
}

/// The length and every byte of a string that is not inline, if it has at most 28.
#[inline(always)]
pub(super) fn long_key(bytes: &[u8]) -> Option<[u64; 4]> {
    if !(13..=28).contains(&bytes.len()) {
        return None;
    }
    let word = |at: usize| bytes[at..].first_chunk().map(|&bytes| u64::from_le_bytes(bytes));
    let last = bytes.len() - 8;
    Some([word(0)? << 32 | bytes.len() as u64, word(4)?, word(last.min(12))?, word(last)?])
}

/// Writes the codes of up to 64 views, and returns a bit for each that is [`ABSENT`].
#[multiversion::multiversion(targets("x86_64+avx2+bmi2"))]
fn encode_inline(slots: &Slots<2>, views: &[u128], codes: &mut [u32]) -> u64 {
    let ((lines, rest), (code_lines, code_rest)) =
        (views.as_chunks::<4>(), codes.as_chunks_mut::<4>());
    for (codes, views) in code_lines.iter_mut().zip(lines) {
        prefetch_ahead(views);
        codes.iter_mut().zip(views).for_each(|(code, &view)| *code = slots.code(&halves(view)));
    }
    code_rest.iter_mut().zip(rest).for_each(|(code, &view)| *code = slots.code(&halves(view)));
    if !codes.iter().fold(false, |any, &code| any | (code == ABSENT)) {
        return 0;
    }
    codes.iter().zip(0..64).fold(0, |bits, (&code, at)| bits | u64::from(code == ABSENT) << at)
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
