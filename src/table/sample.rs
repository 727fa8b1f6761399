//! Learns a column's values from a sample, so that the column itself is read only once.
//!
//! The sample decides speed and never the result: a value that it misses is coded as unknown, and
//! its rows are grouped apart.

use std::ops::Range;

use crate::machine::pieces;

/// Rows are sampled in short runs, which cost about as much as single rows.
pub(super) const RUN: usize = 16;
const FIRST_ROUND: usize = 8192;

pub(super) trait Learner {
    /// Learns the values of `rows`, and returns how many of those rows held one that was unknown.
    fn read(&mut self, rows: Range<usize>) -> usize;
    /// Hints that `rows` will be read soon.
    fn expect(&self, rows: Range<usize>);
    fn distinct(&self) -> usize;
}

/// A run of the sample. Multiples of the golden ratio spread evenly at every sample size.
pub(super) fn run(index: usize, rows: usize) -> Range<usize> {
    let share = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let start = ((share * (rows - RUN) as u64) >> 32) as usize;
    start..start + RUN
}

/// Samples a table of `rows` rows until few hold an unknown value.
///
/// Returns false as soon as there seem to be more than `most` distinct values.
pub(super) fn learn(rows: usize, most: usize, learner: &mut impl Learner) -> bool {
    if rows <= 2 * FIRST_ROUND {
        pieces(0..rows, RUN).for_each(|run| _ = learner.read(run));
        return learner.distinct() <= most;
    }
    let mut sampled = 0;
    loop {
        let round = FIRST_ROUND.max(sampled / 2).next_multiple_of(RUN);
        let mut unknown = 0;
        for index in sampled / RUN..(sampled + round) / RUN {
            learner.expect(run(index + 4, rows));
            unknown += learner.read(run(index, rows));
        }
        sampled += round;
        // Among D equally likely values, a row's is known with chance (values learned) / D.
        let at_least = learner.distinct() * round / (2 * (round - unknown) + 1);
        if learner.distinct() > most || at_least > most {
            return false;
        }
        if unknown * 64 <= round {
            return true;
        }
        if sampled * 4 >= rows {
            return unknown * 8 <= round;
        }
    }
}
