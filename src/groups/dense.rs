//! Counts a small key space in one array a thread, and adds the arrays up.
//!
//! An array has one byte for each key, so that it is soon cleared and stays in the cache.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::{Goal, Mark, SizeHistogram};
use crate::machine::{pieces, share_out, shared, zeroed};
use crate::table::Packer;
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

/// Whether arrays of four bytes a key for all threads would take at most 8 bytes a row, or next to nothing.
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
        || Ok(Tally { counts: zeroed(space)?, carries: Vec::new(), missed: Vec::new() }),
        |tally, (batch, mut marks)| {
            packer.for_each_block(batch.clone(), |start, keys| {
                tally.add(keys, start as u32);
                if let Some(marks) = &mut marks {
                    let marks = marks[start - batch.start..].iter_mut();
                    marks.zip(keys).for_each(|(mark, &key)| *mark = key as u32);
                }
            });
            Ok(())
        },
    )?;

    let mut missed: Vec<u32> = tallies.iter().flat_map(|tally| &tally.missed).copied().collect();
    missed.par_sort_unstable();
    let mut counts = zeroed(if marks.is_empty() { 0 } else { space })?;
    let histogram = add_up(&tallies, space, &mut counts, stop)?;
    drop(tallies);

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

/// What one thread has counted.
struct Tally {
    /// Modulo 256.
    counts: Vec<u8>,
    /// A key for each time that its count came back to zero.
    carries: Vec<u32>,
    missed: Vec<u32>,
}

impl Tally {
    #[inline(never)]
    fn add(&mut self, keys: &[u64], first_row: u32) {
        let (counts, mut any_missed) = (&mut self.counts[..], false);
        for &key in keys {
            let Some(count) = counts.get_mut(key as usize) else {
                any_missed = true;
                continue;
            };
            *count = count.wrapping_add(1);
            if *count == 0 {
                carry(&mut self.carries, key);
            }
        }
        if any_missed {
            let rows = keys.iter().zip(first_row..);
            let missed = rows.filter(|&(&key, _)| key as usize >= counts.len());
            self.missed.extend(missed.map(|(_, row)| row));
        }
    }
}

#[cold]
fn carry(carries: &mut Vec<u32>, key: u64) {
    carries.push(key as u32);
}

/// Also writes the count of each key to `totals`, unless that is empty.
fn add_up(
    tallies: &[Tally],
    space: usize,
    totals: &mut [u32],
    stop: &Stop,
) -> Result<SizeHistogram> {
    let mut carries: Vec<u32> = tallies.iter().flat_map(|tally| &tally.carries).copied().collect();
    carries.sort_unstable();
    let totals = totals.chunks_mut(BATCH).map(Some).chain(std::iter::repeat_with(|| None));
    let start = || Ok((SizeHistogram::default(), vec![0; BATCH.min(space)]));
    let tasks = pieces(0..space, BATCH).zip(totals);
    let found = share_out(tasks, stop, start, |(histogram, scratch), (keys, totals)| {
        let sums = totals.unwrap_or(&mut scratch[..keys.len()]);
        sums.fill(0);
        for tally in tallies {
            let counts = sums.iter_mut().zip(&tally.counts[keys.clone()]);
            counts.for_each(|(sum, &count)| *sum += u32::from(count));
        }
        let below = |end: usize| carries.partition_point(|&key| (key as usize) < end);
        for &key in &carries[below(keys.start)..below(keys.end)] {
            sums[key as usize - keys.start] += 256;
        }
        histogram.extend(sums);
        Ok(())
    })?;
    let mut histogram = SizeHistogram::default();
    found.iter().for_each(|(more, _)| histogram.merge(more));
    Ok(histogram)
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
