//! Finds where rows and cells end.
//!
//! A quote opens a cell only at its start, spaces aside, and is text anywhere else, as it is to a
//! spreadsheet. Only spaces may follow the quote that closes a cell.

use super::Cause;

/// All three are ASCII, and differ.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
    /// A line feed, which may follow a carriage return, or a carriage return alone.
    pub end_of_line: u8,
}

impl Dialect {
    /// Whether a cell that starts with this byte has it as its own text.
    #[inline(always)]
    pub fn is_plain(self, byte: u8) -> bool {
        (byte > b' ') & (byte != self.separator) & (Some(byte) != self.quote)
    }
}

/// The places of the bytes that mean something in a dialect, in order.
struct Marks<'a> {
    text: &'a [u8],
    sought: [u8; 3],
    /// The 64 bytes before `end` have a bit for each mark that is yet to be given.
    end: usize,
    bits: u64,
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
fn matches(bytes: &[u8], [a, b, c]: [u8; 3]) -> u64 {
    let found = bytes.iter().map(|&byte| u64::from((byte == a) | (byte == b) | (byte == c)));
    found.enumerate().fold(0, |bits, (at, bit)| bits | bit << at)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn matches_in_chunk(chunk: &[u8; 64], [a, b, c]: [u8; 3]) -> u64 {
    use std::arch::x86_64::{
        __m128i, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };
    let (lanes, mut bits): ([__m128i; 4], u64) = (bytemuck::cast(*chunk), 0);
    for (at, &lane) in lanes.iter().enumerate() {
        // SAFETY: every x86-64 processor has SSE2, and these touch no memory.
        let found = unsafe {
            let a = _mm_cmpeq_epi8(lane, _mm_set1_epi8(a as i8));
            let b = _mm_cmpeq_epi8(lane, _mm_set1_epi8(b as i8));
            let c = _mm_cmpeq_epi8(lane, _mm_set1_epi8(c as i8));
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), c))
        };
        bits |= (found as u64) << (16 * at);
    }
    bits
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn matches_in_chunk(chunk: &[u8; 64], sought: [u8; 3]) -> u64 {
    matches(chunk, sought)
}

pub struct Records<'a> {
    marks: Marks<'a>,
    dialect: Dialect,
    bounds: Vec<usize>,
    start: usize,
    /// The line breaks so far.
    pub lines: u64,
}

impl<'a> Records<'a> {
    /// No row may have more than `width` cells.
    pub fn new(text: &'a [u8], dialect: Dialect, width: usize) -> Self {
        let Dialect { separator, quote, end_of_line } = dialect;
        let sought = [separator, end_of_line, quote.unwrap_or(separator)];
        let marks = Marks { text, sought, end: 0, bits: 0 };
        Records { marks, dialect, bounds: vec![0; width + 1], start: 0, lines: 0 }
    }

    /// Where each cell of the next row starts, and then where the row after it does.
    ///
    /// It gives `None` if the text ends before that row has.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<&[usize]>, Cause> {
        let (text, Dialect { separator, end_of_line, .. }) = (self.marks.text, self.dialect);
        let (mut cells, mut start) = (0, self.start);
        self.bounds[0] = start;
        while let Some(mut at) = self.marks.next() {
            if text[at] != separator && text[at] != end_of_line {
                if !text[start..at].iter().all(|&byte| byte == b' ') {
                    continue;
                }
                let Some(end) = self.end_of_quoted(text[at])? else { break };
                at = end;
            }
            (cells, start) = (cells + 1, at + 1);
            *self.bounds.get_mut(cells).ok_or(Cause::ExtraCells)? = start;
            if text[at] == end_of_line {
                (self.start, self.lines) = (start, self.lines + 1);
                return Ok(Some(&self.bounds[..=cells]));
            }
        }
        Ok(None)
    }

    /// The separator or line break that ends the cell whose opening quote was the last mark.
    #[inline(always)]
    fn end_of_quoted(&mut self, quote: u8) -> Result<Option<usize>, Cause> {
        let text = self.marks.text;
        while let Some(at) = self.marks.next() {
            if text[at] != quote {
                self.lines += u64::from(text[at] == self.dialect.end_of_line);
                continue;
            }
            let Some(after) = self.marks.next() else { break };
            let between = &text[at + 1..after];
            if text[after] == quote && between.is_empty() {
                continue;
            }
            let is_last = text[after] == self.dialect.end_of_line;
            let between = between.strip_suffix(b"\r").filter(|_| is_last).unwrap_or(between);
            let is_closed = text[after] != quote && between.iter().all(|&byte| byte == b' ');
            return if is_closed { Ok(Some(after)) } else { Err(Cause::StrayQuote) };
        }
        Ok(None)
    }
}

/// The first `len` bytes of `rest`. Those that follow let a short cell be loaded in one step.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    rest: &'a [u8],
    pub len: usize,
}

impl<'a> Cell<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        Cell { rest: bytes, len: bytes.len() }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.len]
    }

    /// Its first `len` bytes, which must be under 16, as a number with the first lowest.
    #[inline(always)]
    pub fn packed(self, len: usize) -> u128 {
        const MASKS: [u128; 16] = {
            let (mut masks, mut len) = ([0; 16], 1);
            while len < 16 {
                (masks[len], len) = (masks[len - 1] << 8 | 0xff, len + 1);
            }
            masks
        };
        if let Some(&chunk) = self.rest.first_chunk() {
            return u128::from_le_bytes(chunk) & MASKS[len % 16];
        }
        self.rest[..len].iter().rev().fold(0, |packed, &byte| packed << 8 | u128::from(byte))
    }
}

/// The cell at a place in a row, without its quotes or the spaces around it. A missing one is empty.
#[inline(always)]
pub fn cell<'a>(
    text: &'a [u8],
    bounds: &[usize],
    place: usize,
    dialect: Dialect,
    scratch: &'a mut Vec<u8>,
) -> Cell<'a> {
    let Some(&[start, next]) = bounds.get(place..place + 2) else { return Cell::of(&[]) };
    let mut end = next - 1;
    if dialect.is_plain(text[start]) && text[end - 1] > b' ' {
        return Cell { rest: &text[start..], len: end - start };
    }
    if place + 2 == bounds.len() && end > start && text[end - 1] == b'\r' {
        end -= 1;
    }
    let (start, end) = trimmed(text, start, end);
    if start == end || Some(text[start]) != dialect.quote {
        return Cell { rest: &text[start..], len: end - start };
    }
    let (quote, (start, end)) = (text[start], trimmed(text, start + 1, end - 1));
    if !text[start..end].contains(&quote) {
        return Cell { rest: &text[start..], len: end - start };
    }
    scratch.clear();
    let mut is_second = true;
    scratch.extend(text[start..end].iter().filter(|&&byte| {
        is_second ^= byte == quote;
        is_second
    }));
    Cell::of(scratch)
}

#[inline(always)]
fn trimmed(text: &[u8], mut start: usize, mut end: usize) -> (usize, usize) {
    while start < end && text[start] == b' ' {
        start += 1;
    }
    while start < end && text[end - 1] == b' ' {
        end -= 1;
    }
    (start, end)
}
