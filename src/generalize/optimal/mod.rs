//! Optimal full-domain generalization: one level of its hierarchy for each column.
//!
//! A choice of levels is a *node* of the lattice. A node is *finer* than another if none of its
//! levels is higher; each of its classes is then part of one class of the other.

mod best_first;
mod branch;
mod count;
mod grouping;
mod lattice;
mod record;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::best_first::BestFirst;
use self::branch::Search;
use self::lattice::Lattice;
use self::table::Table;
use crate::disclosure::{Criteria, Entries};
use crate::error::require;
use crate::{Result, Stop};

/// A quasi-identifier and its hierarchy.
#[derive(Clone)]
pub struct Dimension<'a> {
    /// A dense code for each entry.
    pub codes: &'a [u32],
    /// `levels[j][code]` is the code's dense group at level `j`. Level 0 is the identity, and no
    /// level splits a group of the one below.
    pub levels: Vec<&'a [u32]>,
    /// The finest level to consider. Nodes count their levels from it, and an entry may have the
    /// code of any value in its group there.
    pub lowest: usize,
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Loss,
    Discernibility,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub criteria: Criteria,
    pub max_suppressed: u64,
    pub metric: Metric,
    pub time_limit: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Solution {
    pub levels: Vec<usize>,
    /// Whether the search ran to its end, so that no other levels are better.
    pub proven: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// For each entry.
    pub kept: Vec<bool>,
    /// In rows.
    pub suppressed: u64,
    pub loss: f64,
    pub discernibility: u64,
}

/// Up to this many nodes, branch and bound needs no help.
const SMALL_LATTICE: f64 = 2e5;

/// The best levels that keep a row and drop at most `max_suppressed`, or `None` if there are none.
///
/// Ties go to the lower loss (to 12 decimals), then the lower sum of levels, then the first in
/// lexicographic order, so a proven result is the same at any thread count. The coarsest levels are
/// counted whatever the time limit; if it ends with nothing feasible seen, that is an error.
pub fn search(
    dimensions: &[Dimension],
    entries: &Entries,
    goal: &Goal,
    stop: &Stop,
) -> Result<Option<Solution>> {
    let deadline = goal.time_limit.and_then(|limit| std::time::Instant::now().checked_add(limit));
    let lattice = Lattice::new(dimensions, entries, &goal.criteria, stop)?;
    let table = Table::of(&lattice);
    let search = Search::new(&lattice, goal, deadline);
    let mut best_first = BestFirst::descend(&search, &table)?;
    let proven = if lattice.nodes() <= SMALL_LATTICE {
        search.prove(u64::MAX)?
    } else {
        // Nobody knows whether a proof is in reach, so the two take turns of growing length.
        let mut turn = 256u64;
        loop {
            best_first.improve(&search, &table, turn)?;
            let proven = search.prove(turn)?;
            if proven || search.is_late() {
                break proven;
            }
            turn = turn.saturating_mul(3);
        }
    };
    let best = search.record.best();
    require(
        proven || best.is_some(),
        "The time limit ended before any generalization met the requirement. Allow more time.",
    )?;
    Ok(best.map(|levels| Solution { levels, proven }))
}

/// What `levels` keep and lose, however many rows they drop: possibly all.
pub fn outcome(
    dimensions: &[Dimension],
    entries: &Entries,
    levels: &[usize],
    criteria: &Criteria,
    stop: &Stop,
) -> Result<Outcome> {
    let lattice = Lattice::new(dimensions, entries, criteria, stop)?;
    let exist =
        levels.iter().zip(dimensions).all(|(&level, of)| level < of.levels.len() - of.lowest);
    require(exist && levels.len() == dimensions.len(), "Each column needs one of its levels.")?;
    count::outcome(&lattice, &Table::of(&lattice), levels)
}
