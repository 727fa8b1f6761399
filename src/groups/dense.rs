//! Counts a small key space in one array a thread, and adds the arrays up.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::{Goal, Mark, SizeHistogram};
use crate::machine::{pieces, share_out, shared, zeroed};
use crate::table::Packer;
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

/// Whether the arrays of all threads take at most 8 bytes a row, or next to nothing.
pub fn suits(space: u64, rows: usize) -> bool {
    let affordable = 2 * rows / rayon::current_num_threads();
    space <= affordable.clamp(1 << 12, 1 << 24) as u64
}

/// Returns the histogram of the rows that have a key, and the other rows in order.
pub fn count(
    packer: &Packer,
    rows: usize,
    goal: Goal,
    marks: &mut [u32],
    stop: &Stop,
) -> Result<(SizeHistogram, Vec<u32>)> {
    let space = packer.space() as usize;
    let marks_by_batch = marks.chunks_mut(BATCH).map(Some).chain(std::iter::repeat_with(|| None));
    let tallies = share_out(
        pieces(0..rows, BATCH).zip(marks_by_batch),
        stop,
        || Ok((zeroed::<u32>(space)?, Vec::new())),
        |(counts, missed), (batch, mut marks)| {
            packer.for_each_block(batch.clone(), |start, keys| {
                tally(keys, start as u32, counts, missed);
                if let Some(marks) = &mut marks {
                    let marks = marks[start - batch.start..].iter_mut();
                    marks.zip(keys).for_each(|(mark, &key)| *mark = key as u32);
                }
            });
            Ok(())
        },
    )?;

    let mut tallies = tallies.into_iter();
    let (mut counts, mut missed) = tallies.next().unwrap_or_default();
    for (more_counts, more_missed) in tallies {
        counts.iter_mut().zip(more_counts).for_each(|(count, more)| *count += more);
        missed.extend(more_missed);
    }
    missed.par_sort_unstable();
    let mut histogram = SizeHistogram::default();
    histogram.extend(&counts);

    if goal == Goal::Marks(Mark::FirstRow) {
        find_first_rows(marks, &mut counts);
    }
    // A missed row's mark is written by whoever groups those rows.
    marks.par_chunks_mut(BATCH).for_each(|marks| {
        for mark in marks {
            *mark = counts.get(*mark as usize).copied().unwrap_or(0);
        }
    });
    Ok((histogram, missed))
}

#[inline(never)]
fn tally(keys: &[u64], first_row: u32, counts: &mut [u32], missed: &mut Vec<u32>) {
    let mut any_missed = false;
    for &key in keys {
        match counts.get_mut(key as usize) {
            Some(count) => *count += 1,
            None => any_missed = true,
        }
    }
    if any_missed {
        let rows = keys.iter().zip(first_row..);
        missed.extend(rows.filter(|&(&key, _)| key as usize >= counts.len()).map(|(_, row)| row));
    }
}

/// Writes, for each key, the first row that has it.
fn find_first_rows(keys: &[u32], first_rows: &mut [u32]) {
    first_rows.fill(u32::MAX);
    let first_rows = shared(first_rows);
    keys.chunks(BATCH).enumerate().par_bridge().for_each(|(batch, keys)| {
        for (&key, row) in keys.iter().zip((batch * BATCH) as u32..) {
            if let Some(first_row) = first_rows.get(key as usize)
                && row < first_row.load(Relaxed)
            {
                first_row.fetch_min(row, Relaxed);
            }
        }
    });
}
