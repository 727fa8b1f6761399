//! Brings each person's rows together: scatter them into partitions, then sort each one in cache.

use super::crowds::{are_seldom_cut, crowds};
use super::rows::BATCH;
use super::{ContributionBounds, GroupedRows};
use crate::error::require;
use crate::groups::{Numbers, numbers};
use crate::machine::{pieces, prefetch, share_out, zeroed};
use crate::table::{Column, is_slow_to_register};
use crate::{Result, Stop};

const ROWS_PER_PARTITION: usize = 1 << 15;
const PLACE_BITS: u32 = 16;

/// A row of the table, and its group.
#[derive(Clone, Copy, Default)]
pub(super) struct Visit {
    pub row: u32,
    pub group: u32,
}

/// The rows that have a person and a group, in batches, each sorted by partition in its own place.
pub struct People {
    /// From the top: the person's place in the partition and the row's in its batch, in 16 bits
    /// each, then the group.
    records: Vec<u64>,
    /// For each batch, where each partition starts in it and where the last one ends.
    bounds: Vec<u32>,
    partitions: usize,
    places: usize,
    pub(super) groups: usize,
    /// The person of each row, if the records have only [`crowds`].
    pub(super) names: Option<Column>,
}

impl People {
    /// Drops from `rows` all that have the same person as the row `nobody`, whose person is null.
    /// People who are `only_for` some bounds, and not to be counted, may be left in crowds.
    pub fn new(
        rows: &mut GroupedRows,
        person: Column,
        nobody: Option<usize>,
        only_for: Option<ContributionBounds>,
        stop: &Stop,
    ) -> Result<Self> {
        rows.require_fit(&person)?;
        require(nobody.is_none_or(|row| row < rows.len()), "No such row.")?;
        let mut hashed = None;
        if let Some(bounds) = only_for.filter(|_| is_slow_to_register(&person)) {
            hashed =
                Some(crowds(&person, stop)?).filter(|found| are_seldom_cut(found, rows, bounds));
        }
        let (Numbers { of_row: persons, space }, names) = match hashed {
            Some(crowds) => (crowds, Some(person)),
            None => (numbers(&[person], stop)?, None),
        };
        if let Some(nobody) = nobody.map(|row| persons[row]) {
            rows.drop_where(|word| {
                let persons = persons[64 * word..].iter().zip(0..64);
                persons.fold(0, |bits, (&person, bit)| bits | u64::from(person == nobody) << bit)
            });
        }

        let wanted = rows.len().div_ceil(ROWS_PER_PARTITION).min(1 << 11);
        let partitions = wanted.max(space.div_ceil(1 << PLACE_BITS)).next_power_of_two();
        let (bits, groups) = (partitions.ilog2(), rows.groups());
        // A person is known by partition and place. Mixing the place in spreads regular numbers.
        let locate = |person: u32| {
            let place = person >> bits;
            (place, (person ^ (place.wrapping_mul(0x9e37_79b9) >> 16)) & (partitions as u32 - 1))
        };
        let mut records = zeroed::<u64>(rows.len())?;
        let mut bounds = zeroed::<u32>(rows.len().div_ceil(BATCH) * (partitions + 1))?;
        let outputs = records.chunks_mut(BATCH).zip(bounds.chunks_mut(partitions + 1));
        share_out(
            pieces(0..rows.len(), BATCH).zip(outputs),
            stop,
            || Ok((vec![0; BATCH], vec![0; BATCH], vec![0u64; BATCH])),
            |(group_of, partition_of, sorted), (batch, (records, bounds))| {
                let persons = &persons[batch.clone()];
                rows.read(batch, group_of);
                // Rows of no group go to one more partition, which is never read.
                for ((partition, &person), &group) in
                    partition_of.iter_mut().zip(persons).zip(&*group_of)
                {
                    *partition =
                        if group < groups as u32 { locate(person).1 } else { partitions as u32 };
                }
                let partition_of = &partition_of[..persons.len()];
                partition_of.iter().for_each(|&partition| bounds[partition as usize] += 1);
                counts_to_starts(bounds);
                let mut next = bounds.to_vec();
                let batch = persons.iter().zip(&*group_of).zip(partition_of).zip(0u32..);
                for (((&person, &group), &partition), at) in batch {
                    let next = &mut next[partition as usize];
                    sorted[*next as usize] =
                        u64::from(locate(person).0 << 16 | at) << 32 | u64::from(group);
                    *next += 1;
                }
                records.copy_from_slice(&sorted[..records.len()]);
                Ok(())
            },
        )?;
        Ok(Self { records, bounds, partitions, places: space.div_ceil(partitions), groups, names })
    }

    /// Each batch's first row, and its records of `partition`.
    fn runs(&self, partition: usize) -> impl Iterator<Item = (u32, &[u64])> {
        let batches = self.records.chunks(BATCH).zip(self.bounds.chunks(self.partitions + 1));
        batches.enumerate().map(move |(batch, (records, bounds))| {
            let run = bounds[partition] as usize..bounds[partition + 1] as usize;
            ((batch * BATCH) as u32, &records[run])
        })
    }

    /// Calls `visit` with a worker's state, a partition's number, and its people. The partitions
    /// and their order within do not depend on the threads. Returns the states.
    pub(super) fn fold<State: Send>(
        &self,
        stop: &Stop,
        start: impl Fn() -> Result<State> + Sync,
        visit: impl Fn(&mut State, usize, &Partition) + Sync,
    ) -> Result<Vec<State>> {
        // Each worker needs arrays as long as the groups, so many groups get fewer workers.
        let together = (self.partitions * self.groups / self.records.len().max(1)).max(1);
        let workers = share_out(
            pieces(0..self.partitions, together),
            stop,
            || Ok((start()?, Partition::default())),
            |(state, sorted), mut partitions| {
                partitions.try_for_each(|partition| {
                    sorted.load(self, partition);
                    visit(state, partition, sorted);
                    stop.check()
                })
            },
        )?;
        Ok(workers.into_iter().map(|(state, _)| state).collect())
    }
}

/// Returns the sum of the counts.
fn counts_to_starts(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start))
}

/// The visits of one partition, sorted by person.
#[derive(Default)]
pub(super) struct Partition {
    visits: Vec<Visit>,
    /// Zero, then where the visits of each place end.
    bounds: Vec<u32>,
}

impl Partition {
    fn load(&mut self, people: &People, partition: usize) {
        self.bounds.clear();
        self.bounds.resize(people.places + 1, 0);
        let next = &mut self.bounds[1..];
        let mut ahead = people.runs(partition).skip(2);
        for (_, run) in people.runs(partition) {
            ahead.next().inspect(|(_, run)| prefetch(run));
            run.iter().for_each(|record| next[(record >> 48) as usize] += 1);
        }
        let len = counts_to_starts(next) as usize;
        self.visits.resize(len.max(self.visits.len()), Visit::default());
        let visits = self.visits.as_mut_slice();
        for (first, run) in people.runs(partition) {
            for &record in run {
                let next = &mut next[(record >> 48) as usize];
                let row = first + u32::from((record >> 32) as u16);
                visits[*next as usize] = Visit { row, group: record as u32 };
                *next += 1;
            }
        }
    }

    /// The visits of each person.
    pub fn people(&self) -> impl Iterator<Item = &[Visit]> {
        let spans = self.bounds.windows(2).filter(|span| span[0] < span[1]);
        spans.map(|span| &self.visits[span[0] as usize..span[1] as usize])
    }
}
