//! Numbers a column of very many values that repeat, such as the IDs of people, in one pass.
//!
//! Rows are taken in rounds. All threads look a round's cells up among compact copies of the values
//! so far, and then one enters those that are new, in order. So values are numbered in order of
//! first appearance, at any thread count, and each cell is read once and compared in full.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use rayon::prelude::*;

use super::UNKNOWN;
use super::coder::Coder;
use super::column::{Cell, Column};
use super::hashing::fold;
use super::sample::{RUN, run};
use super::words::{width, words};
use crate::machine::{pieces, prefetch, zeroed};
use crate::{Result, Stop};

const ROUND: usize = 1 << 17;
const TASK: usize = 1 << 12;
/// The waits for memory of so many rows overlap.
const BLOCK: usize = 16;
const MOST_VALUES: usize = 1 << 28;
const EMPTY: u32 = 0;

/// The number of each row's value, and the first row of each value.
type Numbered = (Vec<u32>, Vec<u32>);

/// Returns `None` if the values have small codes anyway, or if most rows have a value of their own.
pub fn register(column: &Column, stop: &Stop) -> Result<Option<Numbered>> {
    match survey(column) {
        Some(1) => number::<1>(column, stop),
        Some(2) => number::<2>(column, stop),
        Some(3) => number::<3>(column, stop),
        Some(4) => number::<4>(column, stop),
        Some(5) => number::<5>(column, stop),
        Some(6..=7) => number::<7>(column, stop),
        Some(8..=9) => number::<9>(column, stop),
        Some(10..=17) => number::<17>(column, stop),
        _ => Ok(None),
    }
}

/// Whether it holds very many long strings that repeat, whose look-ups all wait for memory.
pub fn is_slow_to_register(column: &Column) -> bool {
    survey(column).is_some_and(|words| words > 2)
}

/// The words that hold nearly every cell of a sample, if its values have no small codes and seem
/// to have three rows each.
fn survey(column: &Column) -> Option<usize> {
    let rows = column.len();
    if rows < ROUND || Coder::light(column).is_some_and(|coder| coder.radix() as usize <= rows) {
        return None;
    }
    let (mut times, mut widths) = (HashMap::<Cell, u32>::default(), Vec::new());
    for index in 0..8 * rows.isqrt() / RUN {
        column.prefetch(run(index + 4, rows));
        column.for_each(run(index, rows), |_, cell| {
            *times.entry(cell).or_default() += 1;
            widths.push(width(cell));
        });
    }
    // With r rows a value in random order, 8 sqrt(rows) of them hold 32 (r - 1) values twice.
    let repeated = times.values().filter(|&&times| times > 1).count();
    let nearly_all = widths.len() - widths.len() / 64 - 1;
    (repeated >= 64).then(|| *widths.select_nth_unstable(nearly_all).1)
}

fn number<const N: usize>(column: &Column, stop: &Stop) -> Result<Option<Numbered>> {
    let mut of_row = zeroed::<u32>(column.len())?;
    let most = (column.len() / 2).min(MOST_VALUES);
    let mut register = Register::<N>::new(column, most + TASK)?;
    let mut news: Vec<Vec<New<N>>> = (0..ROUND / TASK).map(|_| Vec::new()).collect();
    for round in pieces(0..column.len(), ROUND) {
        stop.check()?;
        let tasks = of_row[round.clone()].par_chunks_mut(TASK).zip(&mut news).enumerate();
        tasks.for_each(|(task, (numbers, new))| {
            register.look_up(round.start + task * TASK, numbers, new);
        });
        for new in &mut news {
            register.make_room(new.len())?;
            register.enter(new, &mut of_row);
            new.clear();
            if register.leaders.len() > most {
                return Ok(None);
            }
        }
    }
    Ok(Some((of_row, register.leaders)))
}

/// Consecutive rows with one value, which was not found.
struct New<const N: usize> {
    key: [u64; N],
    hash: u64,
    rows: Range<u32>,
}

struct Register<'a, const N: usize> {
    column: &'a Column,
    seeds: [u64; 2],
    /// One more than a value's number, under as many bits of its hash as there is room for.
    slots: Vec<u32>,
    /// The [`words`] of each value, and room for all that may come.
    keys: Vec<[u64; N]>,
    leaders: Vec<u32>,
    /// The values whose words are all zero. They have no slot.
    odd: HashMap<Cell<'a>, u32>,
}

impl<'a, const N: usize> Register<'a, N> {
    fn new(column: &'a Column, room: usize) -> Result<Self> {
        let random = RandomState::default();
        Ok(Self {
            column,
            seeds: [0u8, 1].map(|index| random.hash_one(index)),
            slots: vec![EMPTY; 4 * TASK],
            keys: zeroed(room)?,
            leaders: Vec::new(),
            odd: HashMap::default(),
        })
    }

    #[inline(always)]
    fn hash(&self, key: &[u64; N]) -> u64 {
        let absorb = |hash: u64, pair: &[u64]| {
            fold(hash ^ pair[0], pair.get(1).unwrap_or(&0) ^ self.seeds[1])
        };
        fold(key.chunks(2).fold(self.seeds[0], absorb), 0x9e37_79b9_7f4a_7c15)
    }

    #[inline(always)]
    fn mask(&self) -> usize {
        self.slots.len() - 1
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> 32) as usize & self.mask()
    }

    #[inline(always)]
    fn expect(&self, hash: u64) {
        prefetch(std::slice::from_ref(&self.slots[self.home(hash)]));
    }

    /// The first slot that is empty, or has these bits of a hash and a number that is `wanted`.
    /// Also returns that number, or [`UNKNOWN`].
    #[inline(always)]
    fn probe(&self, hash: u64, wanted: impl Fn(usize) -> bool) -> (usize, u32) {
        let (mut slot, mask) = (self.home(hash), self.mask() as u32);
        loop {
            let held = self.slots[slot];
            let number = (held & mask).wrapping_sub(1);
            if held == EMPTY || ((held ^ hash as u32) <= mask && wanted(number as usize)) {
                return (slot, number);
            }
            slot = (slot + 1) & self.mask();
        }
    }

    #[inline(always)]
    fn occupy(&mut self, slot: usize, hash: u64, number: u32) {
        self.slots[slot] = hash as u32 & !(self.mask() as u32) | (number + 1);
    }

    /// Numbers the rows from `first` on, but for those that it adds to `new`.
    ///
    /// A block goes through three steps, each a turn after the memory for it was asked for.
    #[inline(never)]
    fn look_up(&self, first: usize, numbers: &mut [u32], new: &mut Vec<New<N>>) {
        let (mut keys, mut hashes) = ([[0; N]; 4 * BLOCK], [0; 4 * BLOCK]);
        let len = numbers.len();
        for turn in 0..len.div_ceil(BLOCK) + 2 {
            let block = |ago: usize| {
                let start = |turn: usize| len.min(turn.saturating_sub(ago) * BLOCK);
                start(turn)..start(turn + 1)
            };
            let start = block(0).start;
            self.column.for_each(first + start..first + block(0).end, |at, cell| {
                let (key, at) = (words(cell), (start + at) % keys.len());
                (keys[at], hashes[at]) = (key, self.hash(&key));
                self.expect(hashes[at]);
            });
            for at in block(1) {
                numbers[at] = self.probe(hashes[at % keys.len()], |_| true).1;
                if let Some(key) = self.keys.get(numbers[at] as usize) {
                    prefetch(&key[..N - 1]);
                    prefetch(&key[N - 1..]);
                }
            }
            for at in block(2) {
                let (key, hash) = (&keys[at % keys.len()], hashes[at % keys.len()]);
                if !self.keys.get(numbers[at] as usize).is_some_and(|held| same(held, key)) {
                    numbers[at] = self.miss((first + at) as u32, key, hash, new);
                }
            }
        }
    }

    /// The number of a row with a known odd value. Any other row is added to `new`.
    #[inline(always)]
    fn miss(&self, row: u32, key: &[u64; N], hash: u64, new: &mut Vec<New<N>>) -> u32 {
        let odd = same(key, &[0; N]);
        if odd && let Some(&number) = self.odd.get(&self.column.cell(row)) {
            return number;
        }
        match new.last_mut() {
            Some(last) if !odd && last.rows.end == row && same(&last.key, key) => {
                last.rows.end += 1
            }
            _ => new.push(New { key: *key, hash, rows: row..row + 1 }),
        }
        UNKNOWN
    }

    /// Numbers rows that may have a new value.
    #[inline(never)]
    fn enter(&mut self, new: &[New<N>], of_row: &mut [u32]) {
        for (at, New { key, hash, rows }) in new.iter().enumerate() {
            if let Some(soon) = new.get(at + BLOCK) {
                self.expect(soon.hash);
            }
            let next = self.leaders.len() as u32;
            let number = if same(key, &[0; N]) {
                *self.odd.entry(self.column.cell(rows.start)).or_insert(next)
            } else {
                match self.probe(*hash, |number| same(&self.keys[number], key)) {
                    (slot, UNKNOWN) => {
                        self.occupy(slot, *hash, next);
                        self.keys[next as usize] = *key;
                        next
                    }
                    (_, number) => number,
                }
            };
            if number == next {
                self.leaders.push(rows.start);
            }
            of_row[rows.start as usize..rows.end as usize].fill(number);
        }
    }

    /// Keeps half the slots empty, with up to [`TASK`] `more` values.
    fn make_room(&mut self, more: usize) -> Result<()> {
        if 2 * (self.leaders.len() + more) <= self.slots.len() {
            return Ok(());
        }
        self.slots = zeroed(2 * self.slots.len())?;
        for block in pieces(0..self.leaders.len(), 4 * BLOCK) {
            let mut hashes = [0; 4 * BLOCK];
            for (hash, key) in hashes.iter_mut().zip(&self.keys[block.clone()]) {
                *hash = self.hash(key);
                self.expect(*hash);
            }
            for (number, hash) in block.zip(hashes) {
                if !same(&self.keys[number], &[0; N]) {
                    self.occupy(self.probe(hash, |_| false).0, hash, number as u32);
                }
            }
        }
        Ok(())
    }
}

/// Unlike `==`, this never calls `memcmp`.
#[inline(always)]
fn same<const N: usize>(a: &[u64; N], b: &[u64; N]) -> bool {
    a.iter().zip(b).fold(0, |unlike, (a, b)| unlike | a ^ b) == 0
}
