//! Finds good nodes early. It proves nothing, so it may forget and skip at will.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::branch::{Region, Search};
use super::count::Cost;
use super::record::Score;
use super::table::Table;
use crate::Result;

const MOST_WAITING: usize = 1 << 14;
const MOST_SEEN: usize = 1 << 21;

#[derive(Default)]
pub struct BestFirst {
    /// Counted nodes whose neighbours are not.
    waiting: BTreeSet<Score>,
    /// The hashes of counted nodes.
    seen: HashSet<u64>,
}

impl BestFirst {
    /// Starts at the region's top and lowers each column in turn by one level, for as long as that helps.
    pub fn descend(search: &Search, region: &Region<Table>) -> Result<Self> {
        let (table, low, top) = (&*region.table, &region.low, &region.high);
        let mut columns: Vec<_> = (0..top.len()).collect();
        let Some(mut best) = merit(search, table, top)? else { return Ok(Self::default()) };
        while !columns.is_empty() {
            for column in std::mem::take(&mut columns) {
                if best.node[column] == low[column] || search.is_late() {
                    continue;
                }
                let mut node = best.node.clone();
                node[column] -= 1;
                if let Some(better) = merit(search, table, &node)?.filter(|score| *score < best) {
                    best = better;
                    columns.push(column);
                }
            }
        }
        Ok(Self { waiting: BTreeSet::from([best]), seen: HashSet::default() })
    }

    /// Counts the neighbours of the best waiting node, again and again, for about `visits`.
    ///
    /// Coarser neighbours wait too: from them, one column's detail is traded for another's.
    pub fn improve(
        &mut self,
        search: &Search,
        region: &Region<Table>,
        mut visits: u64,
    ) -> Result<()> {
        let (table, low, top) = (&*region.table, &region.low, &region.high);
        while visits > 0 && !search.is_late() && self.seen.len() < MOST_SEEN {
            table.whole.stop.check()?;
            let Some(Score { node, .. }) = self.waiting.pop_first() else { break };
            let mut neighbours = Vec::new();
            for (column, &level) in node.iter().enumerate() {
                for level in low[column].max(level.saturating_sub(1))..=top[column].min(level + 1) {
                    let mut next = node.clone();
                    next[column] = level;
                    if self.seen.insert(FixedState::default().hash_one(&next)) {
                        neighbours.push(next);
                    }
                }
            }
            visits = visits.saturating_sub(neighbours.len() as u64);
            let together = if table.is_shareable() { 1 } else { usize::MAX };
            let timely = neighbours.par_iter().with_min_len(together).filter(|_| !search.is_late());
            let scores: Result<Vec<_>> = timely.map(|node| merit(search, table, node)).collect();
            self.waiting.extend(scores?.into_iter().flatten());
            while self.waiting.len() > MOST_WAITING {
                self.waiting.pop_last();
            }
        }
        Ok(())
    }
}

/// A node's score. One that is not feasible comes last, or not at all if no finer one can be.
fn merit(search: &Search, table: &Table, node: &[usize]) -> Result<Option<Score>> {
    let (bounds, score) = search.visit(table, node)?;
    let last = || Score { metric: u128::MAX, ..search.score(node, Cost::default()) };
    Ok(score.or_else(|| (!bounds.hopeless).then(last)))
}
