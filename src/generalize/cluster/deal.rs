//! Decides which rows of an entry make up each of its pieces.

use crate::disclosure::STRETCH;
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::{Result, Stop};

/// The piece of each row, or `u32::MAX` if its entry has none. Takes the entry and rows of each piece.
///
/// The rows of an entry are dealt at random, so a row's place does not show that it was borrowed.
pub fn deal(
    entry_of_row: &[u32],
    entries: &[u32],
    rows: &[u32],
    source: &Source,
    stop: &Stop,
) -> Result<Vec<u32>> {
    let known = entries.iter().all(|&entry| (entry as usize) < entry_of_row.len());
    require(known && entries.len() == rows.len(), "The pieces do not match the rows.")?;
    // For each entry, one more than its last piece, and its rows that are still to be dealt.
    let count = entries.iter().max().map_or(0, |&last| last as usize + 1);
    let (mut urns, mut earlier) = (zeroed::<[u32; 2]>(count)?, zeroed::<u32>(rows.len())?);
    for (piece, (&entry, &rows)) in entries.iter().zip(rows).enumerate() {
        let [last, left] = &mut urns[entry as usize];
        earlier[piece] = std::mem::replace(last, piece as u32 + 1);
        *left = left.saturating_add(rows);
    }
    // An entry of one piece needs no draw.
    for (&entry, &rows) in entries.iter().zip(rows) {
        let left = &mut urns[entry as usize][1];
        *left = if *left == rows { 0 } else { *left };
    }
    let (mut rows, mut random) = (rows.to_vec(), source.stream(u64::MAX));
    let mut pieces = zeroed::<u32>(entry_of_row.len())?;
    for (pieces, entries) in pieces.chunks_mut(STRETCH).zip(entry_of_row.chunks(STRETCH)) {
        stop.check()?;
        for (piece, &entry) in pieces.iter_mut().zip(entries) {
            *piece = u32::MAX;
            let Some([last, left]) = urns.get_mut(entry as usize) else { continue };
            *piece = last.wrapping_sub(1);
            if *left > 0 {
                let mut drawn = random.below((*left).into()) as u32;
                while let Some(rest) = drawn.checked_sub(rows[*piece as usize]) {
                    (drawn, *piece) = (rest, earlier[*piece as usize] - 1);
                }
                rows[*piece as usize] -= 1;
                *left -= 1;
            }
        }
    }
    Ok(pieces)
}
