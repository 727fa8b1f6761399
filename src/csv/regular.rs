//! Finds the cells of many rows at once, where those rows are regular.
//!
//! A regular row is one line, has as many cells as the header, and has quotes only around whole
//! cells and doubled within them. Most files have no other, and then no branch depends on a cell.

use multiversion::multiversion;

use super::Dialect;
use super::marks::matches_in_chunk;

/// The bytes that are looked at together. One irregular row among them spoils it for all.
pub const STRETCH: usize = if cfg!(test) { 1 << 8 } else { 1 << 14 };
/// The room that [`find`] needs for bounds.
pub const MOST_BOUNDS: usize = 1 + STRETCH + 8;

/// The number of whole rows in the stretch from `start` on, or 0 unless all of them are regular.
///
/// It writes where each of their cells starts, and then where the row after them does.
#[multiversion(targets("x86_64+avx2+bmi1+popcnt"))]
pub fn find(
    (text, start): (&[u8], usize),
    dialect: Dialect,
    width: usize,
    bounds: &mut [usize],
) -> usize {
    let (chunks, _) = text[start..text.len().min(start + STRETCH)].as_chunks::<64>();
    let (mut quoting, mut rows, mut count) = (Quoting::default(), 0, 1);
    bounds[0] = start;
    for (chunk, after) in chunks.iter().zip((start + 1..).step_by(64)) {
        let breaks = matches_in_chunk(chunk, [dialect.end_of_line]);
        let mut ends = breaks | matches_in_chunk(chunk, [dialect.separator]);
        if let Some(quote) = dialect.quote {
            let Some(quoted) = quoting.follow(chunk, quote, ends, breaks) else { return 0 };
            ends &= !quoted;
        }
        let found = ends.count_ones() as usize;
        for eight in bounds[count..count + found.next_multiple_of(8)].as_chunks_mut::<8>().0 {
            for bound in eight {
                *bound = after + ends.trailing_zeros() as usize;
                ends &= ends.wrapping_sub(1);
            }
        }
        (count, rows) = (count + found, rows + breaks.count_ones() as usize);
    }
    // If each line break ends the last cell of a row, none is left to be anywhere else.
    let is_whole = |row: usize| text[bounds[row * width] - 1] == dialect.end_of_line;
    if width > 0 && rows * width < count && (1..=rows).all(is_whole) { rows } else { 0 }
}

/// What the next chunk needs to know of the last byte. Each is 0 or 1.
#[derive(Default)]
struct Quoting {
    is_quoted: u64,
    /// Whether it was no separator or line break.
    is_in_cell: u64,
    has_closed: u64,
    /// Whether it was a carriage return after a closing quote.
    has_returned: u64,
}

impl Quoting {
    /// The bytes within quotes, unless the quotes are irregular. `ends` includes the `breaks`.
    #[inline(always)]
    fn follow(&mut self, chunk: &[u8; 64], quote: u8, ends: u64, breaks: u64) -> Option<u64> {
        let quotes = matches_in_chunk(chunk, [quote]);
        let starts = !after(!ends, &mut self.is_in_cell);
        if quotes | self.is_quoted | self.has_closed | self.has_returned == 0 {
            return Some(0);
        }
        // A byte is quoted if an odd number of quotes stand up to it.
        let mut quoted = quotes ^ self.is_quoted;
        for step in [1, 2, 4, 8, 16, 32] {
            quoted ^= quoted << step;
        }
        self.is_quoted = quoted >> 63;
        let returns = matches_in_chunk(chunk, *b"\r") & !ends;
        let closed = after(quotes & !quoted, &mut self.has_closed);
        let irregular = quoted & breaks
            | quotes & quoted & !(starts | closed)
            | closed & !(ends | quotes | returns)
            | after(closed & returns, &mut self.has_returned) & !breaks;
        (irregular == 0).then_some(quoted)
    }
}

/// The bytes that follow those with a bit. `last` carries the bit from chunk to chunk.
#[inline(always)]
fn after(bits: u64, last: &mut u64) -> u64 {
    bits << 1 | std::mem::replace(last, bits >> 63)
}
