//! Packs the codes of several columns into one exact integer key a row.

use std::ops::Range;

use multiversion::multiversion;
use rayon::prelude::*;

use super::coder::Coder;
use super::dictionary::Dictionary;
use super::sample::{Learner, RUN, learn};
use super::{BLOCK, Column, UNKNOWN};
use crate::machine::pieces;

/// The key of a row that holds a value which the sample missed. No row with another key equals it.
pub const MISSED: u64 = u64::MAX;

/// A key space up to this size is counted as it is, however few the rows.
const SMALL_SPACE: u64 = 1 << 18;
const MOST_KEYS: usize = 1 << 17;
/// Where an array could count all possible keys, it takes less time than sampling more than these.
const FEW_KEYS: usize = 1 << 14;

enum Step<'a> {
    /// Appends columns whose joint code fits 32 bits and is below `radix`.
    Append { coders: Vec<Coder<'a>>, radix: u32 },
    /// Renumbers the keys so far, where few of the possible ones occur.
    Squeeze(Dictionary<u64>),
}

/// Two rows get the same key, other than [`MISSED`], exactly when they are equal.
pub struct Packer<'a> {
    steps: Vec<Step<'a>>,
    space: u64,
}

impl<'a> Packer<'a> {
    /// Returns `None` where the rows are too varied for 64 bits. `columns` must have rows.
    pub fn learn(columns: &'a [Column]) -> Option<Self> {
        let coders: Vec<Coder> = columns.par_iter().map(Coder::learn).collect::<Option<_>>()?;
        let rows = columns[0].len();
        let mut packer = Self { steps: Vec::new(), space: 1 };
        for coder in coders {
            if packer.space.checked_mul(coder.radix().into()).is_none()
                && !packer.squeeze(rows, MOST_KEYS)
            {
                return None;
            }
            packer.append(coder);
        }
        // Counts in an array touch no more memory than a dictionary of the keys would.
        let share = (rows / rayon::current_num_threads()) as u64;
        if packer.space > SMALL_SPACE.max(share / 2) {
            let fits_array = packer.space <= (2 * share).min(1 << 24);
            packer.squeeze(rows, if fits_array { FEW_KEYS } else { MOST_KEYS });
        }
        Some(packer)
    }

    /// Every key but [`MISSED`] is below this.
    pub fn space(&self) -> u64 {
        self.space
    }

    fn append(&mut self, coder: Coder<'a>) {
        self.space *= u64::from(coder.radix());
        if let Some(Step::Append { coders, radix }) = self.steps.last_mut()
            && let Some(joint) = radix.checked_mul(coder.radix())
        {
            *radix = joint;
            return coders.push(coder);
        }
        self.steps.push(Step::Append { radix: coder.radix(), coders: vec![coder] });
    }

    fn squeeze(&mut self, rows: usize, most: usize) -> bool {
        let mut seen = Seen { packer: self, keys: Dictionary::new(), scratch: Scratch::new() };
        let few = learn(rows, most, &mut seen);
        if few {
            let keys = seen.keys;
            self.space = keys.len().max(1) as u64;
            self.steps.push(Step::Squeeze(keys));
        }
        few
    }

    fn coders(&self) -> impl Iterator<Item = &Coder<'a>> {
        self.steps.iter().flat_map(|step| match step {
            Step::Append { coders, .. } => coders.as_slice(),
            Step::Squeeze(_) => &[],
        })
    }

    /// Calls `visit` with the first row and the keys of each block of `rows`.
    #[inline]
    pub fn for_each_block(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u64])) {
        let (mut scratch, mut keys) = (Scratch::new(), [0; BLOCK]);
        for block in pieces(rows, BLOCK) {
            let keys = &mut keys[..block.len()];
            self.pack(block.clone(), keys, &mut scratch);
            visit(block.start, keys);
        }
    }

    fn pack(&self, rows: Range<usize>, keys: &mut [u64], scratch: &mut Scratch) {
        let (codes, joint) = (&mut scratch.codes[..keys.len()], &mut scratch.joint[..keys.len()]);
        let missed = &mut scratch.missed;
        let mut note_unknown = |codes: &[u32]| {
            missed.extend((0..codes.len()).filter(|&at| codes[at] == UNKNOWN));
        };
        // Whatever is left of the last block is multiplied by zero.
        for (at, step) in self.steps.iter().enumerate() {
            match step {
                Step::Append { coders, radix } => {
                    for (place, coder) in coders.iter().enumerate() {
                        coder.encode(rows.clone(), codes);
                        let radix = if place == 0 { 0 } else { coder.radix() };
                        if append_codes(joint, radix, codes) == UNKNOWN {
                            note_unknown(codes);
                        }
                    }
                    append_joint(keys, if at == 0 { 0 } else { *radix }, joint);
                }
                Step::Squeeze(known) => {
                    known.encode(keys, codes);
                    if append_codes(joint, 0, codes) == UNKNOWN {
                        note_unknown(codes);
                    }
                    append_joint(keys, 0, joint);
                }
            }
        }
        missed.drain(..).for_each(|at| keys[at] = MISSED);
    }
}

/// Returns the greatest code. An unknown one wraps around, and its key is overwritten later.
#[multiversion(targets("x86_64+avx2"))]
fn append_codes(joint: &mut [u32], radix: u32, codes: &[u32]) -> u32 {
    let mut greatest = 0;
    for (joint, &code) in joint.iter_mut().zip(codes) {
        *joint = joint.wrapping_mul(radix).wrapping_add(code);
        greatest = greatest.max(code);
    }
    greatest
}

#[multiversion(targets("x86_64+avx2"))]
fn append_joint(keys: &mut [u64], radix: u32, joint: &[u32]) {
    if radix == 0 {
        return keys.iter_mut().zip(joint).for_each(|(key, &joint)| *key = joint.into());
    }
    for (key, &joint) in keys.iter_mut().zip(joint) {
        *key = key.wrapping_mul(radix.into()).wrapping_add(joint.into());
    }
}

struct Scratch {
    codes: [u32; BLOCK],
    joint: [u32; BLOCK],
    missed: Vec<usize>,
}

impl Scratch {
    fn new() -> Self {
        Self { codes: [0; BLOCK], joint: [0; BLOCK], missed: Vec::new() }
    }
}

/// The keys that a sample held.
struct Seen<'p, 'a> {
    packer: &'p Packer<'a>,
    keys: Dictionary<u64>,
    scratch: Scratch,
}

impl Learner for Seen<'_, '_> {
    fn read(&mut self, rows: Range<usize>) -> usize {
        let keys = &mut [0; RUN][..rows.len()];
        self.packer.pack(rows, keys, &mut self.scratch);
        let before = self.keys.len();
        keys.iter().filter(|&&key| key != MISSED && self.keys.insert(key) >= before).count()
    }

    fn expect(&self, rows: Range<usize>) {
        self.packer.coders().for_each(|coder| coder.column().prefetch(rows.clone()));
    }

    fn distinct(&self) -> usize {
        self.keys.len()
    }
}
