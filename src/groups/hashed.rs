//! Groups any rows of any columns by a hash, then checks the grouping against the cells.

use std::ops::Range;
use std::sync::atomic::AtomicU32;

use super::partitions::Partitions;
use super::{Goal, SizeHistogram};
use crate::machine::pieces;
use crate::table::{Column, RowHasher};
use crate::{Result, Stop};

/// Groups `rows`, which ascend, or else all rows. If unequal rows share a hash, hashes anew.
pub fn count(
    columns: &[Column],
    rows: Option<&[u32]>,
    goal: Goal,
    marks: &[AtomicU32],
    stop: &Stop,
) -> Result<SizeHistogram> {
    loop {
        if let Some(histogram) = attempt(columns, rows, u64::MAX >> 1, goal, marks, stop)? {
            return Ok(histogram);
        }
    }
}

/// One try with fresh seeds, on the bits of each hash that `mask` keeps. The mask must clear one,
/// so that no hash looks like a missed key.
pub fn attempt(
    columns: &[Column],
    rows: Option<&[u32]>,
    mask: u64,
    goal: Goal,
    marks: &[AtomicU32],
    stop: &Stop,
) -> Result<Option<SizeHistogram>> {
    let hasher = RowHasher::new(columns);
    let fill = |positions: Range<usize>, hashes: &mut [u64]| {
        for (block, hashes) in pieces(positions, 1024).zip(hashes.chunks_mut(1024)) {
            match rows {
                Some(rows) => hasher.hash_rows(&rows[block], hashes),
                None => hasher.hash_range(block, hashes),
            }
            hashes.iter_mut().for_each(|hash| *hash &= mask);
        }
    };
    let row_at = |position: usize| rows.map_or(position as u32, |rows| rows[position]);
    let len = rows.map_or(columns[0].len(), <[u32]>::len);
    Partitions::new(len, fill, Some(row_at), stop)?.0.count(goal, marks, columns, stop)
}
