//! Contingency tables of a coded table, many at a time.
//!
//! Real columns have one value that most rows hold. So a marginal counts only the rows where its
//! most lopsided column, the lead, has another value. The cells of the commonest value follow by
//! subtraction from the marginal without the lead, which many marginals share.

mod bits;
mod direct;
mod pick;
mod rows;
mod scores;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use rayon::prelude::*;

pub use direct::count;
pub use scores::{Candidates, UNIT, dependence_scores, scores_of_counts};

use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

/// Distinct column numbers. Its cells are laid out row-major in this order.
pub type Marginal = Vec<usize>;
/// A coarser form of a column: that column's number, and the group of each of its codes.
pub type Grouping = (usize, Vec<u16>);

const MOST_CELLS: usize = 1 << 28;

struct Coded {
    codes: Vec<u16>,
    size: usize,
    /// The commonest code of a sample, and how many rows have another.
    mode: u16,
    uncommon: usize,
    planes: OnceLock<Vec<u64>>,
}

pub struct Table {
    columns: Vec<Arc<Coded>>,
    rows: usize,
}

/// Writes one marginal's counts into zeroed cells.
type Fill<'a> = &'a (dyn Fn(&mut [u32]) + Sync);

impl Table {
    /// Each column's codes are below its size.
    pub fn new(columns: Vec<Vec<u16>>, sizes: &[usize]) -> Result<Self> {
        let rows = columns.first().map_or(0, Vec::len);
        let aligned = columns.len() == sizes.len() && columns.iter().all(|c| c.len() == rows);
        require(aligned && u32::try_from(rows).is_ok(), "The coded columns differ in length.")?;
        let coded = |(codes, &size): (Vec<u16>, &usize)| {
            let fits = usize::from(rows::greatest(&codes)) < size;
            require(fits && size <= 0xffff, "A code is not below the size of its column.")?;
            let mut counts = vec![0u16; size];
            codes.iter().step_by(rows / 1024 + 1).for_each(|&code| counts[code as usize] += 1);
            let mode = (0..size).max_by_key(|&code| counts[code]).unwrap_or(0) as u16;
            let uncommon = rows::other_than(&codes, mode);
            Ok(Arc::new(Coded { codes, size, mode, uncommon, planes: OnceLock::new() }))
        };
        let columns = columns.into_par_iter().zip(sizes).map(coded).collect::<Result<_>>()?;
        Ok(Self { columns, rows })
    }

    /// The same columns, and then one for each grouping.
    pub fn with_groupings(&self, groupings: &[Grouping]) -> Result<Self> {
        let matches = |(column, groups): &Grouping| {
            let fits = |coded: &Arc<Coded>| coded.size == groups.len();
            self.columns.get(*column).is_some_and(fits)
                && usize::from(rows::greatest(groups)) < groups.len()
        };
        require(groupings.iter().all(matches), "The groupings do not match the columns.")?;
        let regroup = |(column, groups): &Grouping| {
            self.columns[*column].codes.iter().map(|&code| groups[code as usize]).collect()
        };
        let size = |(_, groups): &Grouping| usize::from(rows::greatest(groups)) + 1;
        let sizes: Vec<_> = groupings.iter().map(size).collect();
        let grouped = Self::new(groupings.par_iter().map(regroup).collect(), &sizes)?;
        Ok(Self { columns: [self.columns.clone(), grouped.columns].concat(), rows: self.rows })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.columns.iter().map(|column| column.size).collect()
    }

    pub fn codes(&self) -> Vec<Vec<u16>> {
        self.columns.iter().map(|column| column.codes.clone()).collect()
    }

    fn cells(&self, marginal: &[usize]) -> usize {
        marginal.iter().fold(1, |cells, &column| cells.saturating_mul(self.columns[column].size))
    }

    fn check(&self, marginals: &[Marginal]) -> Result<()> {
        let valid = |marginal: &Marginal| {
            let fresh =
                |(at, c): (usize, &usize)| *c < self.columns.len() && !marginal[..at].contains(c);
            marginal.iter().enumerate().all(fresh) && self.cells(marginal) <= MOST_CELLS
        };
        require(marginals.iter().all(valid), "A marginal is too large, or names no set of columns.")
    }

    /// The cells of all `marginals`, one after another.
    pub fn count(&self, marginals: &[Marginal], stop: &Stop) -> Result<Vec<u32>> {
        self.check(marginals)?;
        let mut cells = zeroed(marginals.iter().map(|marginal| self.cells(marginal)).sum())?;
        let mut rest = cells.as_mut_slice();
        let outputs = marginals.iter().filter_map(|m| rest.split_off_mut(..self.cells(m)));
        self.for_each(marginals, outputs.collect(), &|cells, fill| fill(cells), stop)?;
        Ok(cells)
    }

    /// `summarize` of each marginal's number and cells, without holding them all.
    fn summarize(
        &self,
        marginals: &[Marginal],
        summarize: impl Fn(usize, &[u32]) -> i64 + Sync,
        stop: &Stop,
    ) -> Result<Vec<i64>> {
        self.check(marginals)?;
        let mut summaries = vec![0; marginals.len()];
        let work = |(number, summary): (usize, &mut i64), fill: Fill| {
            let mut cells = vec![0; self.cells(&marginals[number])];
            fill(&mut cells);
            *summary = summarize(number, &cells);
        };
        self.for_each(marginals, summaries.iter_mut().enumerate().collect(), &work, stop)?;
        Ok(summaries)
    }

    fn for_each<Output: Send>(
        &self,
        marginals: &[Marginal],
        outputs: Vec<Output>,
        work: &(dyn Fn(Output, Fill) + Sync),
        stop: &Stop,
    ) -> Result<()> {
        let (mut rests, mut rest_starts, mut rest_cells) = (Vec::new(), HashMap::default(), 0);
        let mut by_lead: Vec<Vec<_>> = self.columns.iter().map(|_| Vec::new()).collect();
        for (marginal, output) in marginals.iter().zip(outputs) {
            let Some(&lead) = marginal.iter().min_by_key(|&&c| (self.columns[c].uncommon, c))
            else {
                work(output, &|cells| cells[0] = self.rows as u32);
                continue;
            };
            let rest: Marginal = marginal.iter().copied().filter(|&c| c != lead).collect();
            let start = *rest_starts.entry(rest).or_insert_with_key(|rest| {
                let start = rest_cells;
                rest_cells += self.cells(rest);
                rests.push(rest.clone());
                start
            });
            by_lead[lead].push((marginal, start, output));
        }
        if rests.is_empty() {
            return Ok(());
        }
        let rests = self.count(&rests, stop)?;

        by_lead.into_par_iter().enumerate().try_for_each(|(lead, tasks)| {
            let by_rows = tasks.iter().map(|task| task.0).filter(|m| !bits::pays(self, m, lead));
            let uncommon = rows::Uncommon::new(self, lead, by_rows.flatten().copied());
            tasks.into_par_iter().try_for_each(|(marginal, rest_start, output)| {
                work(output, &|cells| {
                    if bits::pays(self, marginal, lead) {
                        bits::count(self, marginal, lead, cells);
                    } else {
                        uncommon.count(marginal, cells);
                    }
                    self.fill_in_mode(marginal, lead, &rests[rest_start..], cells);
                });
                stop.check()
            })
        })
    }

    fn fill_in_mode(&self, marginal: &[usize], lead: usize, rest: &[u32], cells: &mut [u32]) {
        let position = marginal.iter().position(|&column| column == lead).unwrap_or(0);
        let (inner, lead) = (self.cells(&marginal[position + 1..]), &self.columns[lead]);
        let mut left = vec![0; inner];
        for (block, rest) in cells.chunks_exact_mut(inner * lead.size).zip(rest.chunks(inner)) {
            if inner == 1 {
                block[lead.mode as usize] = rest[0] - block.iter().sum::<u32>();
                continue;
            }
            left.copy_from_slice(rest);
            for slab in block.chunks_exact(inner) {
                left.iter_mut().zip(slab).for_each(|(left, count)| *left -= count);
            }
            block[lead.mode as usize * inner..][..inner].copy_from_slice(&left);
        }
    }
}
