//! Replaces keys by others of their own type and shape.

use arrow_array::{Int64Array, StringViewArray};

use super::cycles::Walker;
use super::draws::Draws;
use super::{Secrets, map_integers, map_text};
use crate::identity::{Ids, Key};
use crate::{Result, Stop};

const DIGITS: &[u8] = b"0123456789";
const LOWER: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const UPPER: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const LOWER_HEX: &[u8] = b"0123456789abcdef";
const UPPER_HEX: &[u8] = b"0123456789ABCDEF";
/// From so many hexadecimal digits on, a key is taken to be written in them.
const LEAST_HEX: usize = 12;
/// The letters that replace a key which has no shape to keep: 75 bits.
const SHAPELESS: usize = 16;

pub struct Keys {
    secrets: Secrets,
    /// An integer stays between two neighbouring edges, so that it fits wherever it did.
    edges: Vec<u128>,
    /// The same for the magnitude of a negative integer.
    negative_edges: Vec<u128>,
    max_length: usize,
}

impl Keys {
    pub fn new(key: &Key, max_length: usize) -> Self {
        let edges_with = |binary: &[u128]| {
            let decimal = (3..=38).map(|digits| 10u128.pow(digits) - 1);
            let mut edges: Vec<_> = binary.iter().copied().chain(decimal).chain([0]).collect();
            edges.sort_unstable();
            edges
        };
        let types = [7, 8, 15, 16, 31, 32, 53, 63, 64, 127, 128].map(|n| u128::MAX >> (128 - n));
        // A half, three quarters and seven eighths of a type, above which a sequence goes on.
        let room = [15, 31, 63].map(|bits| [1, 2, 3].map(|n| (1 << bits) - (1 << (bits - n)) - 1));
        Self {
            secrets: Secrets::new(key),
            edges: edges_with(&[&types[..], room.as_flattened()].concat()),
            negative_edges: edges_with(&[7, 15, 31, 53, 63, 127].map(|bits| 1 << bits)),
            max_length,
        }
    }

    /// The replacement of `i64::MAX` is past that type, and is left to the caller.
    pub fn integers(&self, chunks: &[Ids], stop: &Stop) -> Result<Int64Array> {
        map_integers(chunks, &self.secrets.cycles, stop, |key, walker| {
            let replaced = self.magnitude(key < 0, key.unsigned_abs().into(), walker)? as i64;
            Some(if key < 0 { replaced.wrapping_neg() } else { replaced })
        })
    }

    pub fn texts(&self, chunks: &[Ids], stop: &Stop) -> Result<StringViewArray> {
        let room = |key: &[u8]| key.len() + SHAPELESS;
        map_text(chunks, &self.secrets, stop, room, |key, draws, walker, out| {
            let digits = key.strip_prefix(b"-").unwrap_or(key);
            let sign = key.len() - digits.len();
            let is_in_a_band =
                |n: &u128| if sign == 0 { *n < u128::MAX } else { (1..=1 << 127).contains(n) };
            let Some(magnitude) = canonical(digits).filter(is_in_a_band) else {
                return self.shaped(key, draws, walker, out);
            };
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(self.magnitude(sign == 1, magnitude, walker)?).as_bytes();
            out[0] = b'-';
            out[sign..][..digits.len()].copy_from_slice(digits);
            Some(sign + digits.len())
        })
    }

    /// Keys from `low` to below `high` become keys from above `low` to `high`. That way zero is
    /// replaced too, and no positive key takes its place.
    #[inline]
    fn magnitude(&self, is_negative: bool, magnitude: u128, walker: &mut Walker) -> Option<u128> {
        let (edges, key) = match is_negative {
            true => (&self.negative_edges, magnitude - 1),
            false => (&self.edges, magnitude),
        };
        let band = edges.partition_point(|edge| *edge <= key);
        let (low, high) = (edges[band - 1], edges[band]);
        let next = low + walker.next(key - low, high - low)?;
        Some(match is_negative {
            true => next + 1,
            false if next == low => high,
            false => next,
        })
    }

    /// Reads the characters that may change as one number, and replaces that.
    fn shaped(
        &self,
        key: &[u8],
        mut draws: Draws,
        walker: &mut Walker,
        out: &mut [u8],
    ) -> Option<usize> {
        let mut places = alphabets(key);
        let mut size = places.iter().try_fold(1u128, |n, each| n.checked_mul(each.len() as u128));
        if !key.is_ascii() || size == Some(1) {
            (places, size) = (vec![LOWER; SHAPELESS.min(self.max_length)], None);
        }
        let Some(size) = size else {
            out.iter_mut()
                .zip(&places)
                .for_each(|(slot, each)| *slot = each[draws.below(each.len())]);
            return Some(places.len());
        };
        let number = key.iter().zip(&places).fold(0, |number, (byte, each)| {
            // Each alphabet is in order, and has a gap only between 9 and the letters.
            let digit = match byte - each[0] {
                step if each[0] <= b'9' && *byte > b'9' => step - ((byte & 0x60) - b'9'),
                step => step,
            };
            number * each.len() as u128 + u128::from(digit)
        });
        let mut rest = walker.next(number, size)?;
        for (slot, each) in out.iter_mut().zip(&places).rev() {
            let radix = each.len() as u128;
            // Dividing 128 bits is slow, and most radixes of long keys are powers of two.
            let higher = if radix.is_power_of_two() { rest >> radix.ilog2() } else { rest / radix };
            (*slot, rest) = (each[(rest - higher * radix) as usize], higher);
        }
        Some(key.len())
    }
}

/// The number, if these are its digits as an integer column would give them.
fn canonical(digits: &[u8]) -> Option<u128> {
    let is_plain = matches!(digits, [b'0'] | [b'1'..=b'9', ..]);
    str::from_utf8(digits).ok().filter(|_| is_plain)?.parse().ok()
}

/// What may stand in each place of a key. It holds what stands there now.
fn alphabets(key: &[u8]) -> Vec<&[u8]> {
    let symbols = || key.iter().filter(|byte| byte.is_ascii_alphanumeric());
    let (has_lower, has_upper) =
        (key.iter().any(u8::is_ascii_lowercase), key.iter().any(u8::is_ascii_uppercase));
    let may_be_hex = symbols().all(u8::is_ascii_hexdigit) && !(has_lower && has_upper);
    let is_uuid = may_be_hex
        && key.len() == 36
        && symbols().count() == 32
        && [8, 13, 18, 23].iter().all(|at| key[*at] == b'-');
    let is_hex =
        is_uuid || may_be_hex && (has_lower || has_upper) && symbols().count() >= LEAST_HEX;
    let hex = if has_upper { UPPER_HEX } else { LOWER_HEX };
    let mut alphabets: Vec<_> = key
        .iter()
        .map(|byte| match byte {
            _ if is_hex && byte.is_ascii_hexdigit() => hex,
            b'0'..=b'9' => DIGITS,
            b'a'..=b'z' => LOWER,
            b'A'..=b'Z' => UPPER,
            _ => std::slice::from_ref(byte),
        })
        .collect();
    let sign = usize::from(key[0] == b'-');
    if is_uuid {
        // The version stays, and so do the two bits of the variant.
        alphabets[14] = &key[14..15];
        alphabets[19] = hex.chunks(4).find(|four| four.contains(&key[19])).unwrap_or(hex);
    } else if key.get(sign) == Some(&b'0') && key[sign..].iter().all(u8::is_ascii_digit) {
        // Without its leading zero it could be the replacement of an integer.
        alphabets[sign] = &key[sign..=sign];
    }
    alphabets
}
