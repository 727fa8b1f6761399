//! The codes of a few short keys, each found in one step.

use bytemuck::Zeroable;

use crate::machine::prefetch_ahead;

const SLOT_BITS: u32 = 12;
pub(super) const SLOTS: usize = 1 << SLOT_BITS;

/// The odd numbers by which a hash multiplies.
type Factors = [u32; 4];

pub(super) trait Short: Copy + Zeroable {
    fn slot(&self, factors: &Factors) -> usize;
    fn is(&self, other: &Self) -> bool;
}

/// The view of an inline string.
impl Short for u128 {
    #[inline(always)]
    fn slot(&self, factors: &Factors) -> usize {
        let words = bytemuck::cast::<_, [u32; 4]>(*self).into_iter().zip(factors);
        let hash = words.fold(0u32, |sum, (word, &by)| sum.wrapping_add(word.wrapping_mul(by)));
        (hash >> (32 - SLOT_BITS)) as usize
    }

    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        self == other
    }
}

impl Short for [u64; 4] {
    #[inline(always)]
    fn slot(&self, factors: &Factors) -> usize {
        let folded = self.iter().fold(0, |sum: u64, word| sum.rotate_left(29) ^ word);
        let factor = bytemuck::cast::<_, [u64; 2]>(*factors)[0];
        (folded.wrapping_mul(factor) >> (64 - SLOT_BITS)) as usize
    }

    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        self.iter().zip(other).fold(0, |all, (a, b)| all | (a ^ b)) == 0
    }
}

/// A key whose slot was taken is not held, so a miss only says to ask the dictionary.
///
/// An empty slot has the key zero. If that key can be looked up, it must be the first that is given.
pub(super) struct Slots<K> {
    keys: Box<[K; SLOTS]>,
    codes: Box<[u32; SLOTS]>,
    factors: Factors,
}

impl<K: Short> Slots<K> {
    /// Picks the best of a few hashes. Of keys that still collide, the first is held.
    pub fn new(entries: &[(K, u32)]) -> Self {
        let slots_used = |factors: &Factors| {
            let mut used = [false; SLOTS];
            let mut is_new = |key: &K| !std::mem::replace(&mut used[key.slot(factors)], true);
            entries.iter().filter(|(key, _)| is_new(key)).count()
        };
        let bases = [0x7f4a_7c15_u32, 0x9e37_79b9, 0x6659_fd93, 0xa076_1d65];
        let choices = (1..=8).map(|power| bases.map(|base| base.wrapping_pow(power)));
        let factors = choices.max_by_key(slots_used).unwrap_or(bases);
        let (mut keys, mut codes) = (Box::new([K::zeroed(); SLOTS]), Box::new([0; SLOTS]));
        for &(key, code) in entries.iter().rev() {
            (keys[key.slot(&factors)], codes[key.slot(&factors)]) = (key, code);
        }
        Self { keys, codes, factors }
    }

    #[inline(always)]
    pub fn code(&self, key: &K) -> Option<u32> {
        let slot = key.slot(&self.factors);
        self.keys[slot].is(key).then_some(self.codes[slot])
    }
}

impl Slots<u128> {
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
            let slot = view.slot(&self.factors);
            *code = self.codes[slot];
            missed | u64::from(self.keys[slot] != *view) << at
        })
    }

    /// A vector holds a view beside the fourth after it, so that eight results come out in order.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn encode_by_eights(&self, views: &[u128; 64], codes: &mut [u32; 64]) -> u64 {
        use std::arch::x86_64::*;

        use bytemuck::cast;

        let pairs = |views: [&u128; 8]| {
            let pair = |at: usize| _mm256_set_m128i(cast(*views[at + 4]), cast(*views[at]));
            [pair(0), pair(1), pair(2), pair(3)]
        };
        let factors = _mm256_broadcastsi128_si256(cast(self.factors));
        let (views, mut slots) = (views.as_chunks::<8>().0, [[0u32; 8]; 8]);
        for (views, slots) in views.iter().zip(&mut slots) {
            let [a, b, c, d] = pairs(views.each_ref());
            let sums = |a, b| {
                _mm256_hadd_epi32(_mm256_mullo_epi32(a, factors), _mm256_mullo_epi32(b, factors))
            };
            let hashes = _mm256_hadd_epi32(sums(a, b), sums(c, d));
            *slots = cast(_mm256_srli_epi32::<{ 32 - SLOT_BITS as i32 }>(hashes));
        }
        // Loading each slot's number costs less than taking it out of a vector.
        let (slots, mut found) = (std::hint::black_box(&slots), 0);
        for ((views, slots), codes) in views.iter().zip(slots).zip(codes.as_chunks_mut::<8>().0) {
            views.iter().step_by(4).for_each(prefetch_ahead);
            let mut held = [&0; 8];
            for at in 0..8 {
                let slot = slots[at] as usize % SLOTS;
                (held[at], codes[at]) = (&self.keys[slot], self.codes[slot]);
            }
            let (ours, theirs) = (pairs(views.each_ref()), pairs(held));
            let same = |at: usize| _mm256_cmpeq_epi32(ours[at], theirs[at]);
            let words = _mm256_packs_epi16(
                _mm256_packs_epi32(same(0), same(1)),
                _mm256_packs_epi32(same(2), same(3)),
            );
            let whole = _mm256_cmpeq_epi32(words, _mm256_set1_epi8(-1));
            found = found >> 8 | (_mm256_movemask_ps(_mm256_castsi256_ps(whole)) as u64) << 56;
        }
        !found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_that_differs_in_any_bit_is_missed() {
        let known: Vec<(u128, u32)> = (0..9)
            .map(|code| (u128::from(code) * 0x0101_0101_0101_0101_0101_0101_0101, code))
            .collect();
        let slots = Slots::new(&known);
        for (len, bit) in [64, 37].into_iter().flat_map(|len| (0..128).map(move |bit| (len, bit))) {
            let (mut views, mut codes): (Vec<u128>, _) =
                ((0..len).map(|at| known[at % 9].0).collect(), vec![0; len]);
            views[bit % len] ^= 1 << bit;
            assert_eq!(slots.encode(&views, &mut codes), 1 << (bit % len));
            assert!((0..len).all(|at| at == bit % len || codes[at] as usize == at % 9));
        }
    }
}
