//! A cell as a fixed number of words, which are hashed and compared with no branch on its length.

use super::column::Cell;

/// The words of a cell, or all zeros for one that has none: a null, or a cell that is too wide.
///
/// Cells of one column with the same words, not all zero, are equal.
#[inline(always)]
pub(super) fn words<const N: usize>(cell: Cell) -> [u64; N] {
    let mut words = [0; N];
    match cell {
        Cell::Word(word) => words[0] = word as u64,
        Cell::Wide(wide) if N >= 2 => (words[0], words[1]) = (wide as u64, (wide >> 64) as u64),
        Cell::Long(bytes) if bytes.len() >= 8 && width(cell) <= N => {
            // Past the end, the last eight bytes are read again.
            let last = bytes.len() - 8;
            let word = |at: usize| bytes[at..].first_chunk().map_or(0, |&b| u64::from_le_bytes(b));
            words = std::array::from_fn(|index| word(last.min(8 * index)));
            // The last word's first byte is also in the word before, so the length takes its place.
            words[N - 1] = words[N - 1] & !0xff | bytes.len() as u64;
        }
        _ => {}
    }
    words
}

/// The fewest words that hold `cell`. A long string needs a third, to tell it from an inline one.
#[inline(always)]
pub(super) fn width(cell: Cell) -> usize {
    match cell {
        Cell::Null | Cell::Word(_) => 1,
        Cell::Wide(_) => 2,
        Cell::Long(bytes) => (bytes.len() / 8 + 1).max(3),
    }
}
