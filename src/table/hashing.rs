//! Hashes of whole rows, for tables whose values are too many to number.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::{FixedState, RandomState};
use rayon::prelude::*;

use super::column::{Cell, Column};
use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

/// The two halves of a 128-bit product, combined.
#[inline(always)]
pub(super) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Equal rows get equal hashes. Each hasher has its own random seeds, so unequal rows that collide
/// under one do not under the next.
pub struct RowHasher<'a> {
    columns: &'a [Column],
    strings: FixedState,
    seeds: [u64; 3],
}

impl<'a> RowHasher<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        Self::seeded(columns, RandomState::default().hash_one(0u8))
    }

    fn seeded(columns: &'a [Column], seed: u64) -> Self {
        let strings = FixedState::with_seed(seed);
        Self { columns, seeds: [0u8, 1, 2].map(|index| strings.hash_one(index)), strings }
    }

    #[inline(always)]
    fn absorb(&self, hash: u64, cell: Cell) -> u64 {
        let (low, high) = match cell {
            Cell::Null => (0, self.seeds[2]),
            Cell::Word(word) => (word as u64, 0),
            Cell::Wide(wide) => (wide as u64, (wide >> 64) as u64),
            Cell::Long(bytes) => (self.strings.hash_one(bytes), 0),
        };
        fold(hash ^ low, high ^ self.seeds[1])
    }

    pub fn hash_range(&self, rows: Range<usize>, hashes: &mut [u64]) {
        hashes.fill(self.seeds[0]);
        for column in self.columns {
            column.for_each(rows.clone(), |at, cell| hashes[at] = self.absorb(hashes[at], cell));
        }
    }

    pub fn hash_rows(&self, rows: &[u32], hashes: &mut [u64]) {
        hashes.fill(self.seeds[0]);
        for column in self.columns {
            for (hash, &row) in hashes.iter_mut().zip(rows) {
                *hash = self.absorb(*hash, column.cell(row));
            }
        }
    }
}

/// A hash of each row that depends on its cells and `seed` alone, so that processes agree on it.
pub fn row_hashes(columns: &[Column], seed: u64, stop: &Stop) -> Result<Vec<u64>> {
    const BLOCK: usize = 2048;
    require(!columns.is_empty(), "At least one column is needed.")?;
    let rows = columns[0].len();
    require(columns.iter().all(|column| column.len() == rows), "The columns differ in length.")?;
    let (hasher, mut hashes) = (RowHasher::seeded(columns, seed), zeroed(rows)?);
    hashes.par_chunks_mut(BLOCK).enumerate().try_for_each(|(block, hashes)| {
        hasher.hash_range(block * BLOCK..block * BLOCK + hashes.len(), hashes);
        // After one product, the hashes of consecutive integers still form a pattern.
        hashes.iter_mut().for_each(|hash| *hash = fold(*hash, hasher.seeds[2] | 1));
        stop.check()
    })?;
    Ok(hashes)
}
