//! The codes of a few strings, each found in one step.
//!
//! A string whose slot was taken is not held, so a miss only says to ask the dictionary.

use std::array::from_fn;

use bytemuck::cast;
use foldhash::HashSet;

use super::UNKNOWN;
use super::column::Text;
use crate::machine::prefetch_ahead;

const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;
pub(super) const MOST_VALUES: usize = SLOTS / 8;

/// The odd numbers by which a hash multiplies.
type Factors = [u32; 4];

/// The best of a few hashes.
fn best_factors<K>(entries: &[(K, u32)], slot: impl Fn(&K, &Factors) -> usize) -> Factors {
    let slots_used = |factors: &Factors| {
        let mut used = [false; SLOTS];
        let mut is_new = |key: &K| !std::mem::replace(&mut used[slot(key, factors)], true);
        entries.iter().filter(|(key, _)| is_new(key)).count()
    };
    let bases = [0x7f4a_7c15_u32, 0x9e37_79b9, 0x6659_fd93, 0xa076_1d65];
    let choices = (1..=8).map(|power| bases.map(|base| base.wrapping_pow(power)));
    choices.max_by_key(slots_used).unwrap_or(bases)
}

/// For inline strings.
pub(super) struct InlineSlots {
    /// A view, with its code above the four bits of its length. An empty slot is zero.
    held: Box<[[u32; 4]; SLOTS]>,
    factors: Factors,
}

impl InlineSlots {
    /// The view zero must come first. A code is below 2^11, or unknown.
    pub fn new(entries: &[(u128, u32)]) -> Self {
        let factors = best_factors(entries, Self::slot);
        let mut held = Box::new([[0; 4]; SLOTS]);
        for (view, code) in entries.iter().rev() {
            held[Self::slot(view, &factors)] = cast(view | u128::from(code << 4));
        }
        Self { held, factors }
    }

    #[inline(always)]
    fn slot(view: &u128, factors: &Factors) -> usize {
        let words = cast::<_, [u32; 4]>(*view).into_iter().zip(factors);
        let hash = words.fold(0u32, |sum, (word, &by)| sum.wrapping_add(word.wrapping_mul(by)));
        (hash >> (32 - SLOT_BITS)) as usize
    }

    /// Writes the codes of up to 64 views, and returns a bit for each that is missed.
    #[inline]
    pub fn encode(&self, views: &[u128], codes: &mut [u32]) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if let (Ok(views), Ok(codes)) = (views.try_into(), (&mut *codes).try_into())
            && is_x86_feature_detected!("avx2")
        {
            // SAFETY: the processor has AVX2.
            return unsafe { self.encode_by_eights(views, codes) };
        }
        codes.iter_mut().zip(views).zip(0..64).fold(0, |missed, ((code, view), at)| {
            prefetch_ahead(view);
            let held: u128 = cast(self.held[Self::slot(view, &self.factors)]);
            *code = (held as i32 >> 4) as u32;
            missed | u64::from(held & !0xffff_fff0 != *view) << at
        })
    }

    /// A vector holds two views, so eight results come out with the even ones before the odd ones.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn encode_by_eights(&self, views: &[u128; 64], codes: &mut [u32; 64]) -> u64 {
        use std::arch::x86_64::*;

        let evens_and_odds = |a: __m256i, b: __m256i| -> (__m256i, __m256i) {
            let (a, b) = (cast(a), cast(b));
            (cast(_mm256_shuffle_ps::<0x88>(a, b)), cast(_mm256_shuffle_ps::<0xdd>(a, b)))
        };
        // These take less time than the instruction that adds neighbours.
        let halved =
            |a, b| _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let sums =
            |a, b| _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
        let factors = _mm256_broadcastsi128_si256(cast(self.factors));
        let (views, mut offsets) = (views.as_chunks::<8>().0, [[0u32; 8]; 8]);
        for (views, offsets) in views.iter().zip(&mut offsets) {
            let [a, b, c, d]: [__m256i; 4] = cast(*views);
            let times = |pair| _mm256_mullo_epi32(pair, factors);
            let hashes = sums(halved(times(a), times(b)), halved(times(c), times(d)));
            let slots = _mm256_srli_epi32::<{ 32 - SLOT_BITS as i32 }>(hashes);
            *offsets = cast(_mm256_slli_epi32::<4>(slots));
        }
        // Loading each offset costs less than taking it out of a vector.
        let offsets = std::hint::black_box(&offsets);
        // No long string may pass for an inline one by the bits of its length that a code covers.
        let longest = _mm256_broadcastsi128_si256(cast([super::column::INLINE + 1, !0, !0, !0]));
        let codes = codes.as_chunks_mut::<8>().0;
        for ((views, offsets), both) in views.iter().zip(offsets).zip(&mut *codes) {
            views.iter().step_by(4).for_each(prefetch_ahead);
            let pairs: [__m256i; 4] = cast(*views);
            // SAFETY: an offset is that of a slot, in bytes.
            let held =
                |at: usize| cast(unsafe { *self.held.as_ptr().byte_add(offsets[at] as usize) });
            let unlike = |at: usize| {
                let theirs = _mm256_set_m128i(held(at + 4), held(at));
                _mm256_xor_si256(_mm256_min_epu32(pairs[at], longest), theirs)
            };
            // Packing to 16 bits keeps a code, and makes no other word zero.
            let (first, last) = evens_and_odds(
                _mm256_packs_epi32(unlike(0), unlike(1)),
                _mm256_packs_epi32(unlike(2), unlike(3)),
            );
            let rest = _mm256_or_si256(_mm256_and_si256(first, _mm256_set1_epi32(!0xfff0)), last);
            let same = _mm256_cmpeq_epi32(rest, _mm256_setzero_si256());
            // The low half of a word has the code, and the high half whether it counts.
            *both = cast(_mm256_blend_epi16::<0xaa>(first, same));
        }
        let in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        !codes.iter_mut().fold(0, |found, codes| {
            let both = _mm256_permutevar8x32_epi32(cast(*codes), in_order);
            *codes = cast(_mm256_srai_epi32::<20>(_mm256_slli_epi32::<16>(both)));
            found >> 8 | (_mm256_movemask_ps(cast(both)) as u64) << 56
        })
    }
}

/// For strings that are not inline, and have up to [`LongSlots::LONGEST`] bytes.
pub(super) struct LongSlots {
    /// The place in `held` of each slot's string. That of an empty slot is 0.
    places: Box<[u16; SLOTS]>,
    held: Vec<Held>,
    factors: Factors,
    /// Whether their heads tell all the strings apart, so that a hash needs no more.
    by_head: bool,
}

#[repr(C, align(64))]
struct Held {
    bytes: [u8; 32],
    /// The first half of its view, which has its length and its first four bytes.
    head: u64,
    /// A bit for each of the bytes that is part of the string.
    mask: u32,
    code: u32,
}

/// A string, and whatever follows it.
type Window = [u8; 40];

impl LongSlots {
    pub const LONGEST: usize = 32;

    /// Takes at most [`MOST_VALUES`].
    pub fn new(entries: &[(&[u8], u32)]) -> Self {
        let window = |text: &[u8]| -> Window { from_fn(|at| *text.get(at).unwrap_or(&0)) };
        let head = |text: &[u8]| word(&window(text), 0) << 32 | text.len() as u64;
        let heads: HashSet<u64> = entries.iter().map(|(text, _)| head(text)).collect();
        let by_head = heads.len() == entries.len();
        let slot = |text: &&[u8], by: &Factors| Self::slot(head(text), &window(text), by_head, by);
        let factors = best_factors(entries, slot);
        let mut places = Box::new([0; SLOTS]);
        // No view has this head, as no string has 2^32 - 1 bytes.
        let mut held = vec![Held { bytes: [0; 32], head: u64::MAX, mask: 0, code: UNKNOWN }];
        for &(text, code) in entries.iter().rev() {
            places[slot(&text, &factors)] = held.len() as u16;
            let (bytes, mask) = (window(text).as_chunks().0[0], u32::MAX >> (32 - text.len()));
            held.push(Held { bytes, head: head(text), mask, code });
        }
        Self { places, held, factors, by_head }
    }

    #[inline(always)]
    fn slot(head: u64, window: &Window, by_head: bool, factors: &Factors) -> usize {
        let mut key = head;
        if !by_head {
            let last = (head as usize).wrapping_sub(8) % 32;
            let starts = [(4, 13), (last.min(12), 29), (last.min(20), 37), (last, 47)];
            starts.into_iter().for_each(|(at, by)| key ^= word(window, at).rotate_left(by));
        }
        (key.wrapping_mul(cast::<_, [u64; 2]>(*factors)[0]) >> (64 - SLOT_BITS)) as usize
    }

    /// Writes the codes of the views that have a bit in `left`, and returns a bit for each that it
    /// missed.
    #[inline]
    pub fn encode(&self, text: &Text, views: &[u128], left: u64, codes: &mut [u32]) -> u64 {
        let (Ok(views), Ok(codes)) = (views.try_into(), codes.try_into()) else { return left };
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
        {
            // SAFETY: the processor has those.
            return unsafe { self.encode_by_vectors(text, (views, left), codes) };
        }
        self.encode_by(text, (views, left), codes, self.by_head, |bytes, held| {
            let (ours, theirs): ([u128; 2], [u128; 2]) = (cast(*bytes), cast(held.bytes));
            let same = |at: usize| (ours[at] ^ theirs[at]).to_le().trailing_zeros() / 8;
            same(0) + same(0) / 16 * same(1) >= held.mask.count_ones()
        })
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn encode_by_vectors(
        &self,
        text: &Text,
        views: (&[u128; 64], u64),
        codes: &mut [u32; 64],
    ) -> u64 {
        use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_movemask_epi8};
        let starts_with = |bytes: &[u8; 32], held: &Held| {
            let same = _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(*bytes), cast(held.bytes)));
            !same as u32 & held.mask == 0
        };
        // Each case gets a loop of its own.
        if self.by_head {
            self.encode_by(text, views, codes, true, starts_with)
        } else {
            self.encode_by(text, views, codes, false, starts_with)
        }
    }

    #[inline(always)]
    fn encode_by(
        &self,
        text: &Text,
        (views, mut left): (&[u128; 64], u64),
        codes: &mut [u32; 64],
        by_head: bool,
        starts_with: impl Fn(&[u8; 32], &Held) -> bool,
    ) -> u64 {
        // Neighbours share a buffer as a rule, so only that of the first is looked at.
        let first = views[left.trailing_zeros() as usize % 64];
        let (number, buffer) = ((first >> 64) as u32, text.onwards(first & u128::MAX >> 32));
        let Some(last_start) = buffer.len().checked_sub(size_of::<Window>()) else { return left };
        let (last_start, mut missed) = (last_start.min(u32::MAX as usize), 0);
        while left != 0 {
            let at = left.trailing_zeros() as usize;
            left &= left - 1;
            let (head, place) = (views[at] as u64, (views[at] >> 64) as u64);
            // The number of any other buffer makes this too large.
            let start = (place ^ u64::from(number)).rotate_left(32);
            if start <= last_start as u64 {
                // SAFETY: a window that starts at `last_start` lies in the buffer.
                let window: &Window = unsafe { &*buffer.as_ptr().add(start as usize).cast() };
                prefetch_ahead(window);
                let place = self.places[Self::slot(head, window, by_head, &self.factors)];
                // SAFETY: each of the `places` is one in `held`.
                let held = unsafe { self.held.get_unchecked(usize::from(place)) };
                if held.head == head && starts_with(&window.as_chunks().0[0], held) {
                    codes[at] = held.code;
                    continue;
                }
            }
            missed |= 1 << at;
        }
        missed
    }
}

#[inline(always)]
fn word(window: &Window, at: usize) -> u64 {
    window[at..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use arrow_array::{Array, BinaryArray, BinaryViewArray};

    use super::*;
    use crate::table::column::{Column, Values};

    #[test]
    fn a_view_that_differs_in_any_bit_is_missed() {
        let view = |at: u32| u128::from(at) * 0x0101_0101_0101_0101_0101_0101_0000_0001;
        let code = |at: u32| if at == 0 { UNKNOWN } else { at * 255 };
        let known: Vec<(u128, u32)> = (0..9).map(|at| (view(at), code(at))).collect();
        let slots = InlineSlots::new(&known);
        for (len, bit) in [64, 37].into_iter().flat_map(|len| (0..128).map(move |bit| (len, bit))) {
            let (mut views, mut codes): (Vec<u128>, _) =
                ((0..len).map(|at| known[at % 9].0).collect(), vec![0; len]);
            views[bit % len] ^= 1 << bit;
            assert_eq!(slots.encode(&views, &mut codes), 1 << (bit % len));
            assert!((0..len).all(|at| at == bit % len || codes[at] == known[at % 9].1));
        }
    }

    #[test]
    fn a_long_string_that_differs_in_any_byte_or_in_length_is_missed() {
        let known: Vec<Vec<u8>> = (13..=32).step_by(2).map(|len| vec![b'a'; len]).collect();
        let mut cells: Vec<_> = (13..=70).map(|len| vec![b'a'; len]).collect();
        for text in &known {
            let changed = |at| [&text[..at], b"b", &text[at + 1..]].concat();
            cells.extend((0..text.len()).map(changed));
        }
        cells.resize(cells.len().next_multiple_of(64) + 64, vec![b'a'; 13]);
        let array = BinaryViewArray::from(&BinaryArray::from_iter_values(&cells));
        let column = Column::new(&[array.into_data()]).unwrap();
        let Values::Text(text) = &column.chunks()[0].values else { panic!() };
        let slots = LongSlots::new(&known.iter().map(|k| &k[..]).zip(0..).collect::<Vec<_>>());
        let mut found = 0;
        for (views, cells) in text.views.chunks(64).zip(cells.chunks(64)) {
            let mut codes = [UNKNOWN; 64];
            let missed = slots.encode(text, views, u64::MAX, &mut codes);
            for at in (0..64).filter(|at| missed >> at & 1 == 0) {
                assert_eq!(known[codes[at] as usize], cells[at]);
                found += 1;
            }
        }
        assert!(found > 64);
    }
}
