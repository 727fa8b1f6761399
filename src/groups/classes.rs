//! Classes numbered in order of first appearance, so the same at any thread count.

use rayon::prelude::*;

use crate::machine::{share_out, zeroed};
use crate::table::{Column, register};
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

pub struct Classes {
    /// The class of each row.
    pub group_ids: Vec<u32>,
    /// The first row of each class.
    pub first_rows: Vec<u32>,
}

impl Classes {
    /// The classes of a single column, if it has many values that repeat.
    pub(super) fn registered(columns: &[Column], stop: &Stop) -> Result<Option<Self>> {
        let [column] = columns else { return Ok(None) };
        Ok(register(column, stop)?.map(|(group_ids, first_rows)| Self { group_ids, first_rows }))
    }

    /// Takes, for each row, the first row of its class.
    pub(super) fn from_first_rows(mut group_ids: Vec<u32>, stop: &Stop) -> Result<Self> {
        // One bit a row says whether it leads a class. A class's number is its first row's rank.
        let leads: Vec<u64> = (group_ids.par_chunks(64).enumerate())
            .map(|(word, first_rows)| {
                let rows = first_rows.iter().zip(word as u32 * 64..);
                rows.fold(0, |bits, (&first_row, row)| {
                    bits | u64::from(first_row == row) << (row % 64)
                })
            })
            .collect();
        let mut first_rows =
            Vec::with_capacity(leads.iter().map(|w| w.count_ones() as usize).sum());
        let mut ranks = Vec::with_capacity(leads.len());
        for (word, &bits) in leads.iter().enumerate() {
            ranks.push(first_rows.len() as u32);
            let mut rest = bits;
            while rest != 0 {
                first_rows.push(word as u32 * 64 + rest.trailing_zeros());
                rest &= rest - 1;
            }
        }
        stop.check()?;
        group_ids.par_chunks_mut(BATCH).for_each(|batch| rank(batch, &leads, &ranks));
        Ok(Self { group_ids, first_rows })
    }

    /// The number of rows in each class.
    pub fn sizes(&self, stop: &Stop) -> Result<Vec<u32>> {
        // Each worker needs an array of its own, so many classes get fewer workers.
        let batch = BATCH.max(self.first_rows.len());
        let mut tallies = share_out(
            self.group_ids.chunks(batch),
            stop,
            || zeroed::<u32>(self.first_rows.len()),
            |sizes, classes| {
                classes.iter().for_each(|&class| sizes[class as usize] += 1);
                Ok(())
            },
        )?;
        let mut sizes = tallies.pop().unwrap_or_default();
        for more in tallies {
            sizes.iter_mut().zip(more).for_each(|(size, more)| *size += more);
        }
        Ok(sizes)
    }

    /// For each row, the size of its class.
    pub(super) fn into_row_sizes(mut self, stop: &Stop) -> Result<Vec<u32>> {
        let sizes = self.sizes(stop)?;
        self.group_ids.par_chunks_mut(BATCH).for_each(|batch| {
            batch.iter_mut().for_each(|class| *class = sizes[*class as usize]);
        });
        Ok(self.group_ids)
    }
}

#[multiversion::multiversion(targets("x86_64+popcnt+bmi2"))]
fn rank(rows: &mut [u32], leads: &[u64], ranks: &[u32]) {
    for row in rows {
        let (word, bit) = (*row as usize / 64, *row % 64);
        *row = ranks[word] + (leads[word] & ((1 << bit) - 1)).count_ones();
    }
}
