//! Keyed permutations of `0..size` that leave no number in its place.
//!
//! Up to ten million numbers are shuffled in a table, by Sattolo's algorithm with AES in counter
//! mode. That is quicker than FF1, which is also not secure on fewer than a million. More are put in
//! a secret order by FF1 (NIST SP 800-38G) with cycle walking, and each is replaced by the next.

use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use aes::Aes256Enc;
use aes::cipher::consts::{U16, U32};
use aes::cipher::{BlockCipherEncClosure, BlockCipherEncrypt, BlockSizeUser, KeyInit, KeySizeUser};
use fpe::ff1::{FF1, NumeralString, Operations};

use super::draws::scaled;
use crate::identity::Key;
use crate::machine::{pieces, zeroed};

const MOST_IN_A_TABLE: u128 = 10_000_000;
/// From this size on, FF1 itself gives the replacement, as it next to never leaves one in place.
const HUGE: u128 = 1 << 96;

type Table = Arc<Vec<u32>>;

pub struct Cycles {
    ff1_key: Key,
    shuffle_key: Key,
    /// For each small size that was asked for, the successor of each number.
    tables: Mutex<HashMap<u32, Table>>,
}

impl Cycles {
    pub fn new(ff1_key: Key, shuffle_key: Key) -> Self {
        Self { ff1_key, shuffle_key, tables: Mutex::default() }
    }

    pub fn walker(&self) -> Walker<'_> {
        let cipher = |radix| FF1::new(&self.ff1_key, radix).expect("the radix is in range");
        Walker { cycles: self, binary: cipher(2), decimal: cipher(10), tables: Vec::new() }
    }

    fn table(&self, size: u32) -> Option<Table> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        Some(match tables.entry(size) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Arc::new(self.shuffled(size)?)).clone(),
        })
    }

    fn shuffled(&self, size: u32) -> Option<Vec<u32>> {
        let mut numbers = zeroed::<u32>(size as usize).ok()?;
        numbers.iter_mut().zip(0..).for_each(|(slot, number)| *slot = number);
        let (aes, mut blocks) = (Aes256Enc::new(&self.shuffle_key.into()), Vec::new());
        for places in pieces(1..numbers.len(), 1024) {
            let counter = |place| (u128::from(size) << 64 | place as u128).to_be_bytes();
            blocks.clear();
            blocks.extend(places.clone().map(|place| aes::Block::from(counter(place))));
            aes.encrypt_blocks(&mut blocks);
            for (place, block) in places.zip(&blocks) {
                numbers.swap(place, scaled(u128::from_le_bytes((*block).into()) as u64, place));
            }
        }
        Some(numbers)
    }
}

/// One thread's access to the permutations, which takes no lock once it has its tables.
pub struct Walker<'a> {
    cycles: &'a Cycles,
    binary: FF1<SharedAes>,
    decimal: FF1<SharedAes>,
    tables: Vec<Table>,
}

impl Walker<'_> {
    /// The number after `number`, which is below `size`. Gives nothing if memory runs out.
    #[inline]
    pub fn next(&mut self, number: u128, size: u128) -> Option<u128> {
        if size > MOST_IN_A_TABLE {
            return Some(self.next_by_ff1(number, size));
        }
        if let Some(table) = self.tables.iter().rfind(|table| table.len() == size as usize) {
            return Some(table[number as usize].into());
        }
        self.tables.push(self.cycles.table(size as u32)?);
        Some(self.tables.last()?[number as usize].into())
    }

    fn next_by_ff1(&self, number: u128, size: u128) -> u128 {
        // The smaller of the two domains that hold `size` takes the fewer steps.
        let (bits, digits) = ((size - 1).ilog2() + 1, (size - 1).ilog10() + 1);
        let is_decimal = 10u128.checked_pow(digits).is_some_and(|all| all.ilog2() < bits);
        let (ff1, radix, count) =
            if is_decimal { (&self.decimal, 10, digits) } else { (&self.binary, 2, bits) };
        let tweak = (size as u64).to_be_bytes();
        let walk = |start: u128, forwards: bool| {
            let mut at = Numerals::new(start, radix, count);
            loop {
                let step =
                    if forwards { ff1.encrypt(&tweak, &at) } else { ff1.decrypt(&tweak, &at) };
                at = step.expect("the domain has a million values");
                if at.value() < size {
                    return at.value();
                }
            }
        };
        let place = walk(number, true);
        if size >= HUGE {
            place
        } else {
            walk(if place + 1 == size { 0 } else { place + 1 }, false)
        }
    }
}

/// FF1 clones its cipher in each round, and the round keys are a kilobyte to copy.
#[derive(Clone)]
struct SharedAes(Rc<Aes256Enc>);

impl KeySizeUser for SharedAes {
    type KeySize = U32;
}

impl KeyInit for SharedAes {
    fn new(key: &aes::cipher::Key<Self>) -> Self {
        Self(Rc::new(Aes256Enc::new(key)))
    }
}

impl BlockSizeUser for SharedAes {
    type BlockSize = U16;
}

impl BlockCipherEncrypt for SharedAes {
    #[inline]
    fn encrypt_with_backend(&self, work: impl BlockCipherEncClosure<BlockSize = U16>) {
        self.0.encrypt_with_backend(work);
    }
}

/// A numeral string as two machine words. The crate's own types allocate in each round.
struct Numerals(Half, Half);

#[derive(Clone, Copy)]
struct Half {
    value: u64,
    count: u32,
    /// The radix to the power of `count`.
    modulus: u128,
}

impl Numerals {
    fn new(value: u128, radix: u128, count: u32) -> Self {
        let half =
            |value: u128, count| Half { value: value as u64, count, modulus: radix.pow(count) };
        let (high, low) = (count / 2, count - count / 2);
        Self(half(value / radix.pow(low), high), half(value % radix.pow(low), low))
    }

    #[inline]
    fn value(&self) -> u128 {
        u128::from(self.0.value) * self.1.modulus + u128::from(self.1.value)
    }
}

impl NumeralString for Numerals {
    type Ops = Half;

    fn is_valid(&self, _radix: u32) -> bool {
        true
    }

    fn numeral_count(&self) -> usize {
        (self.0.count + self.1.count) as usize
    }

    fn split(&self) -> (Half, Half) {
        (self.0, self.1)
    }

    fn concat(high: Half, low: Half) -> Self {
        Self(high, low)
    }
}

/// The last bytes of a word, from the given one on.
struct LastBytes([u8; 8], usize);

impl AsRef<[u8]> for LastBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1..]
    }
}

impl Half {
    /// FF1 gives at most 12 bytes for a half of 8.
    #[inline]
    fn reduced(&self, bytes: impl Iterator<Item = u8>) -> u128 {
        bytes.fold(0, |number, byte| number << 8 | u128::from(byte)) % self.modulus
    }

    #[inline]
    fn plus(self, other: u128) -> Self {
        let sum = u128::from(self.value) + other;
        Self { value: sum.checked_sub(self.modulus).unwrap_or(sum) as u64, ..self }
    }
}

impl Operations for Half {
    type Bytes = LastBytes;

    fn numeral_count(&self) -> usize {
        self.count as usize
    }

    #[inline]
    fn to_be_bytes(&self, _radix: u32, bytes: usize) -> LastBytes {
        LastBytes(self.value.to_be_bytes(), 8 - bytes)
    }

    #[inline]
    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, _count: usize) -> Self {
        self.plus(self.reduced(other))
    }

    #[inline]
    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, _count: usize) -> Self {
        self.plus(self.modulus - self.reduced(other))
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::FlexibleNumeralString;

    use super::*;

    #[test]
    fn numerals_in_words_agree_with_those_of_the_crate() {
        let cycles = Cycles::new([7; 32], [8; 32]);
        let walker = cycles.walker();
        let cases = [(2, 24), (2, 65), (2, 122), (2, 128), (10, 7), (10, 19), (10, 38)];
        for (radix, count) in cases {
            let ours = if radix == 2 { &walker.binary } else { &walker.decimal };
            let theirs = FF1::<aes::Aes256>::new(&[7; 32], radix as u32).unwrap();
            let digits: Vec<u16> = (0..count).map(|at| (at * at + 1) as u16 % radix).collect();
            let value = |digits: &[u16]| {
                digits.iter().fold(0, |sum, digit| sum * u128::from(radix) + u128::from(*digit))
            };
            let plain = Numerals::new(value(&digits), radix.into(), count);
            let secret = ours.encrypt(b"tweak", &plain).unwrap();
            let expected = theirs.encrypt(b"tweak", &FlexibleNumeralString::from(digits)).unwrap();
            assert_eq!(secret.value(), value(&Vec::from(expected)));
            assert_eq!(ours.decrypt(b"tweak", &secret).unwrap().value(), plain.value());
        }
    }
}
