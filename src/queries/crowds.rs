//! Bounds people who are named by long strings, without looking each name up.
//!
//! People whose names share a hash are a crowd. If a crowd is within the bounds, so is each of its
//! people, and nothing is cut. Only the names in the other crowds are compared, in full. So the
//! hash decides the speed, and never what a person keeps.

use foldhash::HashMap;

use super::people::Visit;
use super::rows::BATCH;
use super::{ContributionBounds, GroupedRows};
use crate::groups::Numbers;
use crate::machine::{pieces, prefetch, share_out, zeroed};
use crate::table::{Cell, Column};
use crate::{Result, Stop};

/// So many names are asked of memory before the first of them is compared.
const AHEAD: usize = 16;
/// One crowd in so many is sampled. Crowds pay only if at most one row in so many is compared.
const SAMPLED: usize = 256;
const COMPARED: usize = 5;

/// The crowd of each row, which is the same on every run. Nulls have one of their own.
pub(super) fn crowds(names: &Column, stop: &Stop) -> Result<Numbers> {
    let (mut of_row, bits) = (zeroed::<u32>(names.len())?, names.len().max(2).ilog2().min(30));
    let batches = pieces(0..names.len(), BATCH).zip(of_row.chunks_mut(BATCH));
    share_out(
        batches,
        stop,
        || Ok(()),
        |(), (batch, crowds)| {
            names.for_each(batch, |at, cell| {
                crowds[at] = hash(cell).map_or(1 << bits, |hash| (hash >> (64 - bits)) as u32);
            });
            Ok(())
        },
    )?;
    Ok(Numbers { of_row, space: (1 << bits) + 1 })
}

/// Whether a sample of the crowds shows that few rows are in one that passes the bounds.
pub(super) fn are_seldom_cut(
    crowds: &Numbers,
    rows: &GroupedRows,
    bounds: ContributionBounds,
) -> bool {
    let (last, mut sample, mut group) = ((crowds.space / SAMPLED) as u32, Vec::new(), [0]);
    for (row, &crowd) in crowds.of_row.iter().enumerate().filter(|&(_, &crowd)| crowd < last) {
        rows.read(row..row + 1, &mut group);
        if (group[0] as usize) < rows.groups() {
            sample.push((crowd, group[0]));
        }
    }
    sample.sort_unstable();
    let cut = sample.chunk_by(|a, b| a.0 == b.0).filter(|crowd| {
        let groups = || crowd.chunk_by(|a, b| a == b);
        crowd.len() > bounds.total as usize
            || groups().count() > bounds.groups as usize
            || groups().any(|group| group.len() > bounds.rows as usize)
    });
    COMPARED * cut.map(<[_]>::len).sum::<usize>() <= sample.len()
}

#[inline(always)]
fn hash(cell: Cell) -> Option<u64> {
    let mix = |hash: u64, bits: u128| {
        let (low, high) = (hash ^ bits as u64, (bits >> 64) as u64 ^ 0x243f_6a88_85a3_08d3);
        let product = u128::from(low) * u128::from(high);
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let start = 0xd6e8_feb8_6659_fd93;
    Some(match cell {
        Cell::Null => return None,
        Cell::Word(word) => mix(start, word as u128),
        Cell::Wide(wide) => mix(start, wide),
        Cell::Long(bytes) => match bytes.last_chunk() {
            Some(&last) => {
                let blocks = bytes.as_chunks().0.iter().map(|&block| u128::from_le_bytes(block));
                blocks.fold(mix(start, u128::from_le_bytes(last)), mix)
            }
            None => mix(start, bytes.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte))),
        },
    })
}

/// Calls `visit` with the visits of each person in those crowds, in a fixed order.
pub(super) fn for_each_person(
    names: &Column,
    crowds: &[&[Visit]],
    mut visit: impl FnMut(&[Visit]),
) {
    let mut cells = Vec::with_capacity(crowds.iter().map(|crowd| crowd.len()).sum());
    for crowd in crowds {
        cells.extend(crowd.iter().map(|visit| names.cell(visit.row)));
    }
    let (mut start, mut asked) = (0, 0);
    let (mut numbers, mut numbered, mut sorted) = (HashMap::default(), Vec::new(), Vec::new());
    for &crowd in crowds {
        let own = &cells[start..start + crowd.len()];
        start += crowd.len();
        let soon = cells.len().min(start + AHEAD);
        for cell in &cells[asked..soon] {
            if let Cell::Long(bytes) = cell {
                prefetch(bytes);
                prefetch(&bytes[bytes.len().saturating_sub(1)..]);
            }
        }
        asked = soon;
        if own.iter().all(|cell| *cell == own[0]) {
            visit(crowd);
            continue;
        }
        numbers.clear();
        numbered.clear();
        for (&cell, &one) in own.iter().zip(crowd) {
            let next = numbers.len();
            numbered.push((*numbers.entry(cell).or_insert(next), one));
        }
        numbered.sort_by_key(|&(number, _)| number);
        for person in numbered.chunk_by(|a, b| a.0 == b.0) {
            sorted.clear();
            sorted.extend(person.iter().map(|&(_, one)| one));
            visit(&sorted);
        }
    }
}
