//! Counts a column of few values and codes each row by its value, in one pass.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::column::{Cell, Column};
use super::packer::Packer;
use crate::machine::{pieces, share_out, zeroed};
use crate::{Error, Result, Stop};

const BATCH: usize = 1 << 16;
const MOST_KEYS: u64 = 1 << 23;
/// The code of every value beyond the most that can be numbered.
const FULL: u16 = u16::MAX;

/// The values are numbered as the threads come upon them, so their order differs between calls.
pub struct Distinct {
    pub codes: Vec<u16>,
    /// For each code, its first row and how many rows have it.
    pub first_rows: Vec<u32>,
    pub sizes: Vec<u32>,
}

#[derive(Default)]
struct Shared<'a> {
    codes: HashMap<Cell<'a>, u16>,
    first_rows: Vec<u32>,
}

/// Returns `None` if the column is empty or has too many values, and may if it has nearly as many.
pub fn distinct(column: &Column, stop: &Stop) -> Result<Option<Distinct>> {
    let packer = (!column.is_empty()).then(|| Packer::learn(std::slice::from_ref(column)));
    let Some(packer) = packer.flatten().filter(|packer| packer.space() <= MOST_KEYS) else {
        return Ok(None);
    };
    let shared = Mutex::new(Shared::default());
    let code_of = |row: usize| {
        let (cell, mut shared) =
            (column.cell(row as u32), shared.lock().unwrap_or_else(PoisonError::into_inner));
        let next = shared.first_rows.len() as u16;
        if next == FULL {
            return FULL;
        }
        let code = *shared.codes.entry(cell).or_insert(next);
        match shared.first_rows.get_mut(usize::from(code)) {
            Some(first) => *first = (row as u32).min(*first),
            None => shared.first_rows.push(row as u32),
        }
        code
    };
    let mut codes = zeroed::<u16>(column.len())?;
    let workers = share_out(
        pieces(0..column.len(), BATCH).zip(codes.chunks_mut(BATCH)),
        stop,
        || Worker::new(packer.space() as usize),
        |worker, (batch, codes)| {
            packer.for_each_block(batch.clone(), |start, keys| {
                if !worker.is_full {
                    worker.code(keys, &mut codes[start - batch.start..], |at| code_of(start + at));
                }
            });
            // This ends the worker, and is not passed on.
            if worker.is_full { Err(Error::Interrupted) } else { Ok(()) }
        },
    );
    let Shared { first_rows, .. } = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    if first_rows.len() == usize::from(FULL) {
        return stop.check().map(|()| None);
    }
    let workers = workers?;
    let size = |code: usize| workers.iter().flat_map(|worker| worker.counts[code]).sum();
    Ok(Some(Distinct { codes, sizes: (0..first_rows.len()).map(size).collect(), first_rows }))
}

struct Worker {
    /// One more than the code of each key that this worker has seen. It takes its batches in order,
    /// so it asks for a code at its own first row with that key.
    known: Vec<u16>,
    /// With one counter for a code, a run of equal codes would wait on it.
    counts: Vec<[u32; 4]>,
    is_full: bool,
}

impl Worker {
    fn new(keys: usize) -> Result<Self> {
        Ok(Self { known: zeroed(keys)?, counts: zeroed(1 << 16)?, is_full: false })
    }

    fn code(&mut self, keys: &[u64], codes: &mut [u16], code_of: impl Fn(usize) -> u16) {
        let codes = &mut codes[..keys.len()];
        if recall(&self.known, keys, codes) {
            for (at, (code, &key)) in codes.iter_mut().zip(keys).enumerate() {
                if *code == FULL {
                    // A value that the packer's sample missed has no key, and is asked for each time.
                    let mut missed = 0;
                    let held = self.known.get_mut(key as usize).unwrap_or(&mut missed);
                    if *held == 0 {
                        *held = code_of(at).wrapping_add(1);
                    }
                    *code = held.wrapping_sub(1);
                    self.is_full |= *code == FULL;
                }
            }
        }
        count(codes, &mut self.counts);
    }
}

/// Writes each key's code, or [`FULL`] if it is not known, and returns whether any is not.
#[inline(never)]
fn recall(known: &[u16], keys: &[u64], codes: &mut [u16]) -> bool {
    for (code, &key) in codes.iter_mut().zip(keys) {
        *code = known.get(key as usize).map_or(FULL, |held| held.wrapping_sub(1));
    }
    codes.iter().fold(false, |any, &code| any | (code == FULL))
}

#[inline(never)]
fn count(codes: &[u16], counts: &mut [[u32; 4]]) {
    let (counts, (fours, rest)) = (&mut counts[..1 << 16], codes.as_chunks::<4>());
    for four in fours {
        (0..4).for_each(|lane| counts[usize::from(four[lane])][lane] += 1);
    }
    rest.iter().for_each(|&code| counts[usize::from(code)][0] += 1);
}
