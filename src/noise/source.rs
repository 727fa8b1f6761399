//! Random bits: AES-256 in counter mode, under a key that the operating system makes for each call.
//!
//! There is no global state, so threads, forks and later calls cannot share bits.

use aes::Aes256Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};
use num_bigint::BigUint;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Source(Aes256Enc);

impl Source {
    /// Keyed by the operating system, unless the caller brings a key to make a test repeatable.
    pub fn new(key: Option<[u8; 32]>) -> Result<Self> {
        let mut bytes = key.unwrap_or_default();
        if key.is_none() {
            getrandom::fill(&mut bytes).map_err(|cause| {
                Error::System(format!("The operating system gave no randomness: {cause}."))
            })?;
        }
        Ok(Self(Aes256Enc::new(&bytes.into())))
    }

    #[cfg(test)]
    pub fn seeded(seed: u64) -> Self {
        Self::new(Some(bytemuck::cast([seed; 4]))).unwrap()
    }

    /// Streams with different numbers are independent. Work is split by stream, not by thread, so
    /// a key gives one result at any thread count.
    pub fn stream(&self, number: u64) -> Stream {
        Stream { source: self.clone(), number, counter: 0, spare: [0; SPARE], used: SPARE }
    }
}

const SPARE: usize = 16;

pub struct Stream {
    source: Source,
    number: u64,
    counter: u64,
    spare: [u64; SPARE],
    used: usize,
}

impl Stream {
    /// Fills an even number of words.
    pub(super) fn fill(&mut self, words: &mut [u64]) {
        let blocks: &mut [[u64; 2]] = bytemuck::cast_slice_mut(words);
        for (block, counter) in blocks.iter_mut().zip(self.counter..) {
            *block = [counter, self.number];
        }
        self.counter += blocks.len() as u64;
        let bytes: &mut [[u8; 16]] = bytemuck::cast_slice_mut(blocks);
        self.source.0.encrypt_blocks(Array::cast_slice_from_core_mut(bytes));
    }

    #[inline]
    pub fn word(&mut self) -> u64 {
        if self.used == SPARE {
            let mut spare = [0; SPARE];
            self.fill(&mut spare);
            (self.spare, self.used) = (spare, 0);
        }
        self.used += 1;
        self.spare[self.used - 1]
    }

    /// Exactly uniform below `bound`, which must be positive (Lemire's method).
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.word()) * u128::from(bound);
            if product as u64 >= bound || product as u64 >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }

    /// As [`Self::below`], from a random `half` that nothing else uses, unless that is rejected.
    #[inline]
    pub fn below_from(&mut self, half: u32, bound: u32) -> u32 {
        let product = u64::from(half) * u64::from(bound);
        if product as u32 >= bound || product as u32 >= bound.wrapping_neg() % bound {
            return (product >> 32) as u32;
        }
        self.below(bound.into()) as u32
    }

    /// Uniform in [0, 1). For post-processing only: never make noise from it.
    pub fn unit(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// At least `count` random 32-bit words.
    pub fn halves(&mut self, count: usize) -> Vec<u32> {
        let mut words = vec![0; count.div_ceil(4) * 2];
        self.fill(&mut words);
        bytemuck::cast_slice(&words).to_vec()
    }

    pub(super) fn bits(&mut self, count: u64) -> BigUint {
        let digits = (0..count.div_ceil(32)).map(|_| self.word() as u32).collect();
        BigUint::new(digits) >> (count.next_multiple_of(32) - count)
    }

    /// Draws `m` with probability `2^-(m + 1)`.
    pub(super) fn halvings(&mut self) -> u64 {
        let mut zeros = 0;
        loop {
            match self.word() {
                0 => zeros += 64,
                word => return zeros + u64::from(word.trailing_zeros()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_block_is_aes_256_of_zero() {
        // The known answer for an all-zero key and block.
        let mut stream = Source::new(Some([0; 32])).unwrap().stream(0);
        let block: [u8; 16] = bytemuck::cast([stream.word(), stream.word()]);
        assert_eq!(u128::from_be_bytes(block), 0xdc95_c078_a240_8989_ad48_a214_9284_2087);
    }

    #[test]
    fn a_half_that_would_favour_some_numbers_is_rejected() {
        // Without rejection, half of the words would give a multiple of 3 below this bound.
        let mut stream = Source::seeded(2).stream(0);
        let halves = stream.halves(30_000).into_iter();
        let multiples = halves.filter(|&half| stream.below_from(half, 3 << 30).is_multiple_of(3));
        assert!(multiples.count().abs_diff(10_000) < 400);
    }

    #[test]
    fn no_word_is_handed_out_twice() {
        let (source, mut words) = (Source::seeded(1), Vec::new());
        for mut stream in (0..3).map(|number| source.stream(number)) {
            for _ in 0..50 {
                let mut block = [0; 6];
                stream.fill(&mut block);
                words.extend(block.into_iter().chain([stream.word()]));
            }
        }
        let distinct: std::collections::HashSet<_> = words.iter().collect();
        assert_eq!(distinct.len(), words.len());
    }
}
