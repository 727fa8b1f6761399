//! SUDA scores (Elliot, Manning and Ford 2002): the fewer columns single a row out, the higher.
//!
//! A minimal unique of a row is a set of columns on which it is alone, while it is alone on no part
//! of that set. The search splits the rows by one column, and each part again by the columns before
//! that one. So a row meets its sets in the order of binary numbers, each after all of its subsets.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::error::require;
use crate::{Result, Stop};

/// Below this many classes, the parts of a split are searched by one thread.
const PARALLEL: usize = 1024;
/// A group of up to this many is searched for one member at a time, with a bit for each other.
const FEW: usize = 32;

/// For each class: the sum of (m - s)! over its minimal uniques, of s out of m columns.
///
/// Takes the distinct classes as a column of codes for each quasi-identifier, and their `sizes`.
pub fn suda_scores(columns: &[&[u32]], sizes: &[u32], stop: &Stop) -> Result<Vec<f64>> {
    require(columns.len() <= 64, "SUDA takes at most 64 quasi-identifiers. Name fewer.")?;
    require(sizes.len() < 1 << 31, "SUDA takes under 2^31 classes. Pass a sample.")?;
    require(columns.iter().all(|codes| codes.len() == sizes.len()), "Columns differ in length.")?;
    // With the coarse columns first, many classes agree on all that is left to split by.
    let mut columns = columns.to_vec();
    columns.sort_by_cached_key(|codes| codes.iter().max().copied());
    let mut order: Vec<u32> = (0..sizes.len() as u32).collect();
    for codes in columns.iter().rev() {
        order = by_code(&order, |class| codes[class as usize]).iter().map(|&x| x as u32).collect();
    }
    let order: Vec<usize> = order.into_iter().map(|class| class as usize).collect();

    let search = Search::new(&columns, &order, stop);
    let all = order.iter().zip(0..).map(|(&class, at)| at << 1 | u32::from(sizes[class] > 1));
    search.split(&all.collect::<Vec<_>>(), 0, columns.len())?;

    let worth = |set: &u64| (1..=columns.len() as u32 - set.count_ones()).map(f64::from).product();
    let mut scores = vec![0.0; sizes.len()];
    for (class, sets) in order.into_iter().zip(search.minimal) {
        let sets = sets.into_inner().expect("no thread has panicked");
        scores[class] = sets.iter().map(worth).fold(0.0, |sum, each: f64| sum + each);
    }
    Ok(scores)
}

/// The `items` in the low bits and their codes in the high ones, stably sorted by code.
fn by_code(items: &[u32], code: impl Fn(u32) -> u32) -> Vec<u64> {
    let code_of = |keyed: &u64| (keyed >> 32) as usize;
    let mut keyed: Vec<u64> =
        items.iter().map(|&x| u64::from(code(x)) << 32 | u64::from(x)).collect();
    let codes = keyed.iter().map(code_of).max().map_or(0, |most| most + 1);
    if codes > 8 * items.len() {
        keyed.sort_by_key(code_of);
        return keyed;
    }
    let mut starts = vec![0u32; codes + 1];
    keyed.iter().for_each(|each| starts[code_of(each) + 1] += 1);
    (1..codes).for_each(|code| starts[code] += starts[code - 1]);
    let mut sorted = vec![0; items.len()];
    for each in keyed {
        let start = &mut starts[code_of(&each)];
        sorted[*start as usize] = each;
        *start += 1;
    }
    sorted
}

/// A class's position in sorted order, above one bit that is set if it stands for several rows.
type Member = u32;

struct Search<'a> {
    /// The codes of each column, with the classes in sorted order.
    codes: Vec<Vec<u32>>,
    /// For each column, a number that is equal for the classes that agree on all columns before it.
    prefixes: Vec<Vec<u32>>,
    /// The minimal uniques of each class so far, with a bit for each column.
    minimal: Vec<Mutex<Vec<u64>>>,
    stop: &'a Stop,
}

impl<'a> Search<'a> {
    fn new(columns: &[&[u32]], order: &[usize], stop: &'a Stop) -> Self {
        let sorted = |codes: &&[u32]| order.iter().map(|&class| codes[class]).collect();
        let codes: Vec<Vec<u32>> = columns.iter().map(sorted).collect();
        let mut prefixes = vec![vec![0; order.len()]];
        for (column, codes) in codes.iter().enumerate() {
            let (before, mut next) = (&prefixes[column], vec![0; order.len()]);
            for at in 1..order.len() {
                let differs = before[at] != before[at - 1] || codes[at] != codes[at - 1];
                next[at] = next[at - 1] + u32::from(differs);
            }
            prefixes.push(next);
        }
        Self { codes, prefixes, minimal: order.iter().map(|_| Mutex::default()).collect(), stop }
    }

    /// Splits a `group`, which agrees on the columns in `set`, by each of the first `columns`.
    fn split(&self, group: &[Member], set: u64, columns: usize) -> Result<()> {
        self.stop.check()?;
        if group.len() <= FEW {
            return self.finish(group, set, columns);
        }
        for column in 0..columns {
            let codes = &self.codes[column];
            let keyed = by_code(group, |member| codes[member as usize >> 1]);
            let same = |a: &u64, b: &u64| a >> 32 == b >> 32;
            if same(&keyed[0], &keyed[keyed.len() - 1]) {
                continue; // A column that splits nothing here is in no minimal unique.
            }
            let visit = |part: &[u64]| self.visit(part, set | 1 << column, column);
            if keyed.len() < PARALLEL {
                keyed.chunk_by(same).try_for_each(visit)?;
            } else {
                keyed.par_chunk_by(same).try_for_each(visit)?;
            }
        }
        Ok(())
    }

    /// Takes the members that agree on `set`, whose first column is `column`, in the low bits.
    fn visit(&self, part: &[u64], set: u64, column: usize) -> Result<()> {
        let position = |keyed: &u64| (*keyed as Member >> 1) as usize;
        if let [only] = part {
            if only & 1 == 0 {
                note(&mut self.minimal[position(only)].lock().expect("no thread panics"), set);
            }
            return Ok(());
        }
        // Members that no remaining column tells apart become one, which can never be alone.
        let prefix = &self.prefixes[column];
        let merged = part
            .chunk_by(|a, b| prefix[position(a)] == prefix[position(b)])
            .map(|run| run[0] as Member | u32::from(run.len() > 1));
        if merged.clone().all(|member| member & 1 == 1) {
            return Ok(());
        }
        self.split(&merged.collect::<Vec<_>>(), set, column)
    }

    /// As [`Self::split`], for at most [`FEW`] members.
    fn finish(&self, group: &[Member], set: u64, columns: usize) -> Result<()> {
        let mut cells = vec![[0; FEW]; columns];
        for (cells, codes) in cells.iter_mut().zip(&self.codes) {
            cells
                .iter_mut()
                .zip(group)
                .for_each(|(cell, &member)| *cell = codes[member as usize >> 1]);
        }
        let mut agreeing = vec![Agreeing::default(); columns];
        for (at, &member) in group.iter().enumerate().filter(|&(_, member)| member & 1 == 0) {
            let mut so_far = u32::MAX;
            for (agreeing, cells) in agreeing.iter_mut().zip(&cells) {
                let here = equal_to(cells, cells[at]);
                so_far &= here;
                *agreeing = Agreeing { here, so_far };
            }
            let others = (u32::MAX >> (FEW - group.len())) & !(1 << at);
            let mut known = self.minimal[member as usize >> 1].lock().expect("no thread panics");
            single_out(&agreeing, others, set, &mut known, self.stop)?;
        }
        Ok(())
    }
}

/// The members that agree with a given one in a column, and in all columns up to that one.
#[derive(Clone, Default)]
struct Agreeing {
    here: u32,
    so_far: u32,
}

/// A bit for each cell. They are gathered by a multiplication, so that the comparisons vectorize.
fn equal_to(cells: &[u32; FEW], code: u32) -> u32 {
    let mut flags = [0; FEW];
    for (flag, &cell) in flags.iter_mut().zip(cells) {
        *flag = u8::from(cell == code);
    }
    let byte =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | byte(flags) as u32)
}

/// Notes the sets, of `set` and some of the `columns`, on which none of the `others` agrees.
fn single_out(
    columns: &[Agreeing],
    others: u32,
    set: u64,
    known: &mut Vec<u64>,
    stop: &Stop,
) -> Result<()> {
    stop.check()?;
    for (column, agreeing) in columns.iter().enumerate() {
        let (left, wider) = (others & agreeing.here, set | 1 << column);
        if left == 0 {
            note(known, wider);
        } else if left != others && others & agreeing.so_far == 0 {
            single_out(&columns[..column], left, wider, known, stop)?;
        }
    }
    Ok(())
}

/// Adds a `set` on which a class is alone to its `known` minimal uniques, unless it holds one.
fn note(known: &mut Vec<u64>, set: u64) {
    if known.iter().all(|smaller| smaller & !set != 0) {
        known.push(set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_equal_cell_sets_its_own_bit() {
        let cells = std::array::from_fn(|at| at as u32 % 5);
        let expected = (0..FEW).filter(|at| at % 5 == 1).map(|at| 1 << at).sum::<u32>();
        assert_eq!(equal_to(&cells, 1), expected);
    }
}
