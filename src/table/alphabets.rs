//! Codes for many strings of one pattern, such as postcodes, dates and numbered IDs.
//!
//! A string is read as a number with one digit for each of its bytes. That takes a few small
//! tables, where a dictionary of the strings would not fit in cache.

use super::UNKNOWN;
use super::column::{INLINE, Text};
use crate::machine::prefetch_ahead;

pub(super) const PADDED: usize = 32;
const AT_ONCE: usize = 64;

/// `N` bytes stand for a string: its inline view, or what [`padded`] gives.
pub(super) struct Alphabets<const N: usize> {
    /// The bytes that never vary, and their values.
    fixed: ([u8; N], [u8; N]),
    /// The position of each other byte, and what each of its values adds to the code.
    digits: Vec<(usize, [u32; 256])>,
    radix: u32,
}

impl<const N: usize> Alphabets<N> {
    /// Learns from some strings. Returns `None` if codes would pass 31 bits.
    pub fn new(strings: &[[u8; N]]) -> Option<Self> {
        let mut alphabets = Self { fixed: ([0; N], [0; N]), digits: Vec::new(), radix: 1 };
        for position in 0..N {
            let mut seen = [false; 256];
            strings.iter().for_each(|bytes| seen[bytes[position] as usize] = true);
            let letters: Vec<usize> = (0..256).filter(|&byte| seen[byte]).collect();
            if let [only] = letters[..] {
                (alphabets.fixed.0[position], alphabets.fixed.1[position]) = (0xff, only as u8);
                continue;
            }
            let radix = alphabets.radix.checked_mul(letters.len() as u32)?;
            let mut adds = [UNKNOWN; 256];
            letters.iter().zip(0..).for_each(|(&byte, digit)| adds[byte] = digit * alphabets.radix);
            alphabets.digits.push((position, adds));
            alphabets.radix = radix;
        }
        (1..=1 << 31).contains(&alphabets.radix).then_some(alphabets)
    }

    pub fn radix(&self) -> u32 {
        self.radix
    }

    /// A view's length is one of its digits, so one that is not inline is unknown.
    #[inline(never)]
    pub fn encode(&self, strings: &[[u8; N]], codes: &mut [u32]) {
        for (strings, codes) in strings.chunks(AT_ONCE).zip(codes.chunks_mut(AT_ONCE)) {
            let mut sums = [0; AT_ONCE];
            for (sum, bytes) in sums.iter_mut().zip(strings) {
                prefetch_ahead(bytes);
                let unlike = |at: usize| bytes[at] & self.fixed.0[at] ^ self.fixed.1[at];
                *sum = u64::from((0..N).fold(0, |any, at| any | unlike(at)) != 0) << 32;
            }
            for (at, adds) in &self.digits {
                let adds = strings.iter().map(|bytes| adds[bytes[at % N] as usize]);
                sums.iter_mut().zip(adds).for_each(|(sum, add)| *sum += u64::from(add));
            }
            let sums = sums.iter().map(|&sum| sum.min(UNKNOWN.into()));
            codes.iter_mut().zip(sums).for_each(|(code, sum)| *code = sum as u32);
        }
    }
}

impl Alphabets<PADDED> {
    #[inline(never)]
    pub fn encode_text(&self, text: &Text, views: &[u128], codes: &mut [u32]) {
        let mut strings = [[0; PADDED / 8]; AT_ONCE];
        for (views, codes) in views.chunks(AT_ONCE).zip(codes.chunks_mut(AT_ONCE)) {
            for (string, view) in strings.iter_mut().zip(views) {
                prefetch_ahead(view);
                let bytes = if *view as u32 <= INLINE { inline(view) } else { text.onwards(*view) };
                bytes.first().inspect(|first| prefetch_ahead(*first));
                *string = padded(bytes, *view as u32 as usize);
            }
            self.encode(bytemuck::cast_slice(&strings[..views.len()]), codes);
            for (code, view) in codes.iter_mut().zip(views) {
                *code = if (*view as u32 as usize) < PADDED { *code } else { UNKNOWN };
            }
        }
    }
}

/// The string inside a view, with the zeros after it.
#[inline(always)]
pub(super) fn inline(view: &u128) -> &[u8] {
    &bytemuck::bytes_of(view)[4..]
}

/// The first `len` of `bytes`, a one, then zeros, so that no two strings shorter than [`PADDED`] are
/// alike.
#[inline(always)]
pub(super) fn padded(bytes: &[u8], len: usize) -> [u64; PADDED / 8] {
    // A window that slides over these keeps `len` bytes, and puts the one after them.
    static KEEP: [[u8; PADDED]; 2] = [[0xff; PADDED], [0; PADDED]];
    static END: [[u8; PADDED]; 2] = {
        let mut end = [[0; PADDED]; 2];
        end[1][0] = 1;
        end
    };
    let read = |bytes: &[u8]| bytemuck::pod_read_unaligned::<[u64; PADDED / 8]>(&bytes[..PADDED]);
    let from = PADDED - len.min(PADDED);
    let (keep, end) = (read(&KEEP.as_flattened()[from..]), read(&END.as_flattened()[from..]));
    let words = if bytes.len() >= PADDED { read(bytes) } else { read(&lengthened(bytes)) };
    let word = |at: usize| words[at] & keep[at] | end[at];
    [word(0), word(1), word(2), word(3)]
}

#[inline(never)]
fn lengthened(bytes: &[u8]) -> [u8; PADDED] {
    let mut whole = [0; PADDED];
    whole[..bytes.len()].copy_from_slice(bytes);
    whole
}
