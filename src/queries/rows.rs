//! Which group each row of a query counts in, if any.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::error::require;
use crate::groups::{Numbers, numbers};
use crate::machine::{pieces, prefetch_ahead, share_out, shared, zeroed};
use crate::table::Column;
use crate::{Result, Stop};

pub(super) const BATCH: usize = 1 << 16;
pub(super) const BLOCK: usize = 512;
/// The slot of a row that counts nowhere.
const DROPPED: u32 = u32::MAX;

/// Equal rows share a slot, and a small table gives each slot its group. So groups are chosen and
/// renumbered without a pass over the rows. A row of no group has the group `self.groups()`.
pub struct GroupedRows {
    /// The slots of the public keys, then those of the rows.
    slots: Vec<u32>,
    keys: usize,
    /// One entry more than there are slots, for dropped rows.
    group_of_slot: Vec<u32>,
    groups: usize,
}

impl GroupedRows {
    /// All rows in one group.
    pub fn together(rows: usize) -> Result<Self> {
        require(rows <= Column::MAX_ROWS, "A table can have at most 4,294,967,294 rows.")?;
        Ok(Self { slots: zeroed(rows)?, keys: 0, group_of_slot: vec![0, 1], groups: 1 })
    }

    /// The first `keys` rows of `columns`, which must differ, list keys, and the others are the
    /// table. Each class of rows is a group, and some groups may be empty.
    pub fn grouped(columns: &[Column], keys: usize, stop: &Stop) -> Result<Self> {
        let Numbers { of_row: slots, space } = numbers(columns, stop)?;
        require(keys <= slots.len(), "There are more keys than rows.")?;
        Ok(Self { slots, keys, group_of_slot: (0..=space as u32).collect(), groups: space })
    }

    /// Keeps the groups of the listed keys, and numbers them in that order.
    pub fn keep_listed(&mut self) -> Result<()> {
        let listed = self.slots[..self.keys].iter().map(|&slot| self.group_of_slot[slot as usize]);
        self.keep(&listed.collect::<Vec<_>>())
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.keys
    }

    /// Keeps the `chosen` groups, and numbers them in that order. Choosing `self.groups()` gives
    /// an empty group, as for a key that only other partitions of the table hold.
    pub fn keep(&mut self, chosen: &[u32]) -> Result<()> {
        require(chosen.iter().all(|&group| group as usize <= self.groups), "No such group.")?;
        let mut renumbered = vec![chosen.len() as u32; self.groups + 1];
        chosen.iter().zip(0..).for_each(|(&old, new)| renumbered[old as usize] = new);
        renumbered[self.groups] = chosen.len() as u32;
        self.group_of_slot.iter_mut().for_each(|group| *group = renumbered[*group as usize]);
        self.groups = chosen.len();
        Ok(())
    }

    /// For each row, whether it counts in some group.
    pub fn kept(&self, stop: &Stop) -> Result<Vec<bool>> {
        let (mut kept, mut groups) = (zeroed(self.len())?, vec![0; BATCH]);
        for (kept, batch) in kept.chunks_mut(BATCH).zip(pieces(0..self.len(), BATCH)) {
            stop.check()?;
            self.read(batch, &mut groups);
            for (kept, &group) in kept.iter_mut().zip(&groups) {
                *kept = (group as usize) < self.groups;
            }
        }
        Ok(kept)
    }

    /// Some row of each group, or `u32::MAX` where it has none.
    pub fn examples(&self, stop: &Stop) -> Result<Vec<u32>> {
        let mut examples = vec![u32::MAX; self.groups];
        let (found, missing) = (shared(&mut examples), AtomicUsize::new(self.groups));
        let batches = pieces(0..self.len(), BATCH).take_while(|_| missing.load(Relaxed) > 0);
        let search = |groups: &mut Vec<u32>, batch: Range<usize>| {
            self.read(batch.clone(), groups);
            for (&group, row) in groups.iter().zip(batch) {
                if let Some(example) = found.get(group as usize)
                    && example.load(Relaxed) == u32::MAX
                    && example.swap(row as u32, Relaxed) == u32::MAX
                {
                    missing.fetch_sub(1, Relaxed);
                }
            }
            Ok(())
        };
        share_out(batches, stop, || Ok(vec![0; BATCH]), search)?;
        Ok(examples)
    }

    #[inline(always)]
    pub(super) fn read(&self, rows: Range<usize>, groups: &mut [u32]) {
        let (slots, table) = (&self.slots[self.keys..][rows], self.group_of_slot.as_slice());
        let Some(last) = table.len().checked_sub(1) else { return };
        slots.iter().step_by(16).for_each(prefetch_ahead);
        for (group, &slot) in groups.iter_mut().zip(slots) {
            *group = table[last.min(slot as usize)];
        }
    }

    /// Drops rows. `bits(word)` has a bit for each of the 64 rows from `64 * word` on.
    pub(super) fn drop_where(&mut self, bits: impl Fn(usize) -> u64 + Sync) {
        self.slots[self.keys..].par_chunks_mut(BATCH).enumerate().for_each(|(batch, slots)| {
            for (slots, word) in slots.chunks_mut(64).zip(batch * BATCH / 64..) {
                match bits(word) {
                    0 => {}
                    bits => drop_slots(slots, bits),
                }
            }
        });
    }

    /// Calls `visit` with a worker's state and the groups of each block of rows, in batches of at
    /// least `batch` rows. Returns the states.
    pub(super) fn fold<State: Send>(
        &self,
        stop: &Stop,
        batch: usize,
        start: impl Fn() -> Result<State> + Sync,
        visit: impl Fn(&mut State, Range<usize>, &[u32]) + Sync,
    ) -> Result<Vec<State>> {
        share_out(pieces(0..self.len(), batch.max(BATCH)), stop, start, |state, batch| {
            let mut groups = [0; BLOCK];
            for block in pieces(batch, BLOCK) {
                let groups = &mut groups[..block.len()];
                self.read(block.clone(), groups);
                visit(state, block, groups);
            }
            Ok(())
        })
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn drop_slots(slots: &mut [u32], bits: u64) {
    for (slots, bits) in slots.chunks_mut(32).zip([bits as u32, (bits >> 32) as u32]) {
        for (slot, bit) in slots.iter_mut().zip(0..32u32) {
            *slot = if (bits >> bit) & 1 == 1 { DROPPED } else { *slot };
        }
    }
}
