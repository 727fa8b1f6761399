//! The choices that make one fake, which only the key and the value decide.

use std::ops::Range;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};

use crate::identity::{Ids, Key};

/// The first block has the value's length, and then this much of the value.
const IN_FIRST_BLOCK: usize = 8;

/// AES-CBC-MAC of a value with its length in front, which makes it a pseudorandom function.
///
/// It is several times as fast as HMAC, since the processor works on many values at once.
pub struct Seeds(Aes256Enc);

/// The seeds of some rows, and the room to work them out in.
#[derive(Default)]
pub struct Batch {
    seeds: Vec<Block>,
    /// The rows that have more blocks, and the next input of each.
    unfinished: Vec<usize>,
    blocks: Vec<Block>,
}

impl Seeds {
    pub fn new(key: &Key) -> Self {
        Self(Aes256Enc::new(key.into()))
    }

    #[inline]
    pub fn fill(&self, ids: &Ids, rows: Range<usize>, batch: &mut Batch) {
        let Batch { seeds, unfinished, blocks } = batch;
        let mut digits = itoa::Buffer::new();
        seeds.clear();
        unfinished.clear();
        seeds.extend(rows.clone().enumerate().map(|(at, row)| {
            let value = ids.bytes(row, &mut digits);
            if value.len() > IN_FIRST_BLOCK {
                unfinished.push(at);
            }
            Block::from((value.len() as u128 | padded(value, 0) << 64).to_le_bytes())
        }));
        self.0.encrypt_blocks(seeds);
        let mut done = IN_FIRST_BLOCK;
        while !unfinished.is_empty() {
            blocks.clear();
            blocks.extend(unfinished.iter().map(|&at| {
                let next = padded(ids.bytes(rows.start + at, &mut digits), done);
                Block::from((u128::from_le_bytes(seeds[at].into()) ^ next).to_le_bytes())
            }));
            self.0.encrypt_blocks(blocks);
            unfinished.iter().zip(blocks.iter()).for_each(|(&at, block)| seeds[at] = *block);
            done += 16;
            unfinished.retain(|&at| ids.bytes(rows.start + at, &mut digits).len() > done);
        }
    }
}

/// The 16 bytes from `start` on, with zeros past the end. A copy of varying length would be slower.
#[inline(always)]
fn padded(value: &[u8], start: usize) -> u128 {
    let len = value.len();
    if len >= 16 {
        let from = start.min(len - 16);
        let bytes = value[from..].first_chunk().expect("16 bytes are left");
        return u128::from_le_bytes(*bytes) >> (8 * (start - from));
    }
    let whole = match (value.first_chunk(), value.last_chunk()) {
        (Some(low), Some(high)) => {
            let word = |bytes: &[u8; 8]| u128::from(u64::from_le_bytes(*bytes));
            word(low) | word(high) << (8 * (len - 8))
        }
        _ => value.iter().rev().fold(0u64, |word, byte| word << 8 | u64::from(*byte)).into(),
    };
    whole >> (8 * start)
}

impl Batch {
    #[inline]
    pub fn draws(&self, at: usize) -> Draws {
        let seed = u128::from_le_bytes(self.seeds[at].into());
        Draws(seed as u64, (seed >> 64) as u64)
    }
}

/// xoroshiro128++ (Blackman and Vigna), from the seed of one value.
///
/// It need not be cryptographic: all that its output can give away is that seed, which tells
/// nothing of the key or the value.
pub struct Draws(u64, u64);

impl Draws {
    /// A number below `count`.
    #[inline(always)]
    pub fn below(&mut self, count: usize) -> usize {
        let word = self.0.wrapping_add(self.1).rotate_left(17).wrapping_add(self.0);
        let mixed = self.0 ^ self.1;
        *self = Self(self.0.rotate_left(49) ^ mixed ^ (mixed << 21), mixed.rotate_left(28));
        scaled(word, count)
    }
}

/// A random word as a number below `count`.
#[inline(always)]
pub fn scaled(word: u64, count: usize) -> usize {
    ((u128::from(word) * count as u128) >> 64) as usize
}
