//! Finds the bytes that mean something in a dialect, 64 at a time.

/// The places of any of three bytes, in order.
pub struct Marks<'a> {
    text: &'a [u8],
    sought: [u8; 3],
    /// The 64 bytes before `end` have a bit for each mark that is yet to be given.
    end: usize,
    bits: u64,
}

impl<'a> Marks<'a> {
    pub fn new(text: &'a [u8], sought: [u8; 3]) -> Self {
        Marks { text, sought, end: 0, bits: 0 }
    }

    pub fn go_on_at(&mut self, start: usize) {
        (self.end, self.bits) = (start, 0);
    }
}

impl Iterator for Marks<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            let rest = self.text.get(self.end..)?;
            self.bits = match rest.first_chunk() {
                Some(chunk) => matches_in_chunk(chunk, self.sought),
                None => matches(rest, self.sought),
            };
            self.end += 64;
        }
        let at = self.end - 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(at)
    }
}

#[inline(always)]
fn matches<const N: usize>(bytes: &[u8], sought: [u8; N]) -> u64 {
    let found = bytes.iter().map(|&byte| sought.iter().fold(false, |any, &s| any | (byte == s)));
    found.enumerate().fold(0, |bits, (at, bit)| bits | u64::from(bit) << at)
}

/// A bit for each byte that is one of those.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn matches_in_chunk<const N: usize>(chunk: &[u8; 64], sought: [u8; N]) -> u64 {
    use std::arch::x86_64::*;

    let (lanes, mut bits): ([__m128i; 4], u64) = (bytemuck::cast(*chunk), 0);
    for (at, &lane) in lanes.iter().enumerate() {
        // SAFETY: every x86-64 processor has SSE2, and these touch no memory.
        let found = unsafe {
            let mut any = _mm_setzero_si128();
            for byte in sought {
                any = _mm_or_si128(any, _mm_cmpeq_epi8(lane, _mm_set1_epi8(byte as i8)));
            }
            _mm_movemask_epi8(any)
        };
        bits |= (found as u64) << (16 * at);
    }
    bits
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn matches_in_chunk<const N: usize>(chunk: &[u8; 64], sought: [u8; N]) -> u64 {
    matches(chunk, sought)
}
