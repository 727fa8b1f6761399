//! Counts a large key space: scatter the keys into partitions, then count each one in cache.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::{Goal, Mark, SizeHistogram};
use crate::machine::{pieces, prefetch, share_out, zeroed};
use crate::table::{Column, MISSED};
use crate::{Result, Stop};

const KEYS_PER_PARTITION: usize = 1 << 14;
const EMPTY: u32 = u32::MAX;

/// A one-to-one scrambling, so that the high bits of any set of keys are evenly spread.
#[inline(always)]
fn scramble(key: u64) -> u64 {
    (key ^ (key >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Keys in batches, each batch sorted by partition in its own place: 8 bytes a key, 12 with rows.
pub struct Partitions {
    bits: u32,
    batch: usize,
    keys: Vec<u64>,
    /// The row of each key, or nothing if no rows were asked for.
    rows: Vec<u32>,
    /// For each batch, where each partition starts in it and where the last one ends.
    bounds: Vec<u32>,
}

impl Partitions {
    /// `fill` writes the keys at a range of positions, and `row_at` gives a position's row.
    ///
    /// Also returns the positions whose key is [`MISSED`], which are left out.
    pub fn new(
        len: usize,
        fill: impl Fn(Range<usize>, &mut [u64]) + Sync,
        row_at: Option<impl Fn(usize) -> u32 + Sync>,
        stop: &Stop,
    ) -> Result<(Self, Vec<u32>)> {
        let count = len.div_ceil(KEYS_PER_PARTITION).next_power_of_two().clamp(2, 1 << 13);
        let (bits, batch) = (count.ilog2(), (count * 32).clamp(1 << 13, 1 << 18));
        let mut keys = zeroed::<u64>(len)?;
        let mut rows = zeroed::<u32>(if row_at.is_some() { len } else { 0 })?;
        let mut bounds = zeroed::<u32>(len.div_ceil(batch) * (count + 1))?;

        let rows_by_batch = rows.chunks_mut(batch).chain(std::iter::repeat_with(Default::default));
        let outputs = keys.chunks_mut(batch).zip(rows_by_batch).zip(bounds.chunks_mut(count + 1));
        let workers = share_out(
            pieces(0..len, batch).zip(outputs),
            stop,
            || Ok((vec![0u64; batch], Vec::new())),
            |(unsorted, missed), (positions, ((keys, rows), bounds))| {
                let unsorted = &mut unsorted[..positions.len()];
                fill(positions.clone(), unsorted);
                // Claiming the lines in order is faster than missing them at random below.
                keys.fill(0);
                let (mut start, next) = (0, &mut bounds[1..]);
                for (key, position) in unsorted.iter_mut().zip(positions.clone()) {
                    if *key == MISSED {
                        missed.push(position as u32);
                    } else {
                        next[(scramble(*key) >> (64 - bits)) as usize] += 1;
                    }
                }
                next.iter_mut().for_each(|next| (*next, start) = (start, start + *next));
                for (&key, position) in unsorted.iter().zip(positions) {
                    if key != MISSED {
                        let key = scramble(key);
                        let next = &mut next[(key >> (64 - bits)) as usize];
                        keys[*next as usize] = key;
                        if let Some(row_at) = &row_at {
                            rows[*next as usize] = row_at(position);
                        }
                        *next += 1;
                    }
                }
                Ok(())
            },
        )?;
        let mut missed: Vec<u32> = workers.into_iter().flat_map(|(_, missed)| missed).collect();
        missed.par_sort_unstable();
        Ok((Self { bits, batch, keys, rows, bounds }, missed))
    }

    /// Where the keys of `partition` lie, in the order of their rows.
    fn runs(&self, partition: usize) -> impl Iterator<Item = Range<usize>> {
        self.bounds.chunks((1 << self.bits) + 1).enumerate().map(move |(batch, bounds)| {
            let base = batch * self.batch;
            base + bounds[partition] as usize..base + bounds[partition + 1] as usize
        })
    }

    /// Counts the rows of each key, and writes their marks if `goal` asks for any.
    ///
    /// Returns `None` if two rows with one key differ in a column of `confirm`.
    pub fn count(
        &self,
        goal: Goal,
        marks: &[AtomicU32],
        confirm: &[Column],
        stop: &Stop,
    ) -> Result<Option<SizeHistogram>> {
        let (found_unique, collided) = (AtomicBool::new(false), AtomicBool::new(false));
        // Neighbouring partitions share cache lines, so one worker takes several.
        let workers = share_out(
            pieces(0..1 << self.bits, 1 << self.bits.saturating_sub(6)),
            stop,
            || Ok((Counter::default(), SizeHistogram::default())),
            |(counter, histogram), partitions| {
                for partition in partitions.take_while(|_| !found_unique.load(Relaxed)) {
                    counter.count(self, partition);
                    if !counter.revisit(self, partition, goal, marks, confirm) {
                        collided.store(true, Relaxed);
                    }
                    histogram.extend(&counter.sizes);
                    if goal == Goal::Smallest && histogram.smallest() == Some(1) {
                        found_unique.store(true, Relaxed);
                    }
                }
                Ok(())
            },
        )?;
        let mut histogram = SizeHistogram::default();
        workers.iter().for_each(|(_, part)| histogram.merge(part));
        Ok((!collided.into_inner()).then_some(histogram))
    }
}

/// A hash table for one partition at a time. It grows with the classes, not the rows.
#[derive(Default)]
struct Counter {
    slots: Vec<u32>,
    keys: Vec<u64>,
    sizes: Vec<u32>,
    /// The class of each key of the partition, where rows are kept.
    classes: Vec<u32>,
    first_rows: Vec<u32>,
    pairs: Vec<(u32, u32)>,
}

impl Counter {
    fn count(&mut self, partitions: &Partitions, partition: usize) {
        self.keys.clear();
        self.sizes.clear();
        self.classes.clear();
        self.slots.fill(EMPTY);
        let mut ahead = partitions.runs(partition).skip(3);
        for run in partitions.runs(partition) {
            if let Some(run) = ahead.next() {
                prefetch(&partitions.keys[run]);
            }
            if (self.keys.len() + run.len()) * 4 >= self.slots.len() {
                self.grow(run.len(), partitions.bits);
            }
            if partitions.rows.is_empty() {
                self.add::<false>(&partitions.keys[run], partitions.bits);
            } else {
                self.add::<true>(&partitions.keys[run], partitions.bits);
            }
        }
    }

    #[inline(never)]
    fn add<const KEEP_CLASSES: bool>(&mut self, keys: &[u64], used_bits: u32) {
        let slots = self.slots.as_mut_slice();
        let shift = 64 - slots.len().ilog2();
        for &key in keys {
            let mut slot = ((key << used_bits) >> shift) as usize;
            let class = loop {
                let class = slots[slot];
                match self.keys.get(class as usize) {
                    None => {
                        slots[slot] = self.keys.len() as u32;
                        self.keys.push(key);
                        self.sizes.push(1);
                        break slots[slot];
                    }
                    Some(&held) if held == key => {
                        self.sizes[class as usize] += 1;
                        break class;
                    }
                    Some(_) => slot = (slot + 1) & (slots.len() - 1),
                }
            };
            if KEEP_CLASSES {
                self.classes.push(class);
            }
        }
    }

    #[cold]
    fn grow(&mut self, more: usize, used_bits: u32) {
        self.slots = vec![EMPTY; ((self.keys.len() + more + 1) * 4).next_power_of_two()];
        let (mask, shift) = (self.slots.len() - 1, 64 - self.slots.len().ilog2());
        for (&key, class) in self.keys.iter().zip(0..) {
            let mut slot = ((key << used_bits) >> shift) as usize;
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = class;
        }
    }

    /// Marks the rows of the partition just counted, and compares each with its class's first.
    fn revisit(
        &mut self,
        partitions: &Partitions,
        partition: usize,
        goal: Goal,
        marks: &[AtomicU32],
        confirm: &[Column],
    ) -> bool {
        if partitions.rows.is_empty() {
            return true;
        }
        self.first_rows.clear();
        let (mut classes, mut exact) = (self.classes.iter(), true);
        let mut ahead = partitions.runs(partition).skip(3);
        for run in partitions.runs(partition) {
            if let Some(run) = ahead.next() {
                prefetch(&partitions.rows[run]);
            }
            for (&row, &class) in partitions.rows[run].iter().zip(&mut classes) {
                match self.first_rows.get(class as usize) {
                    None => self.first_rows.push(row),
                    Some(&first_row) if !confirm.is_empty() => self.pairs.push((row, first_row)),
                    Some(_) => {}
                }
                let mark = match goal {
                    Goal::Marks(Mark::Size) => self.sizes[class as usize],
                    Goal::Marks(Mark::FirstRow) => self.first_rows[class as usize],
                    Goal::Smallest | Goal::Histogram => continue,
                };
                marks[row as usize].store(mark, Relaxed);
            }
            if self.pairs.len() >= 1024 {
                exact &= settle(&mut self.pairs, confirm);
            }
        }
        exact & settle(&mut self.pairs, confirm)
    }
}

fn settle(pairs: &mut Vec<(u32, u32)>, columns: &[Column]) -> bool {
    let exact = columns.iter().all(|column| column.agrees_on(pairs));
    pairs.clear();
    exact
}
