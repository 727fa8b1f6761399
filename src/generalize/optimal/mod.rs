//! Optimal full-domain generalization: one level of its hierarchy for each column.
//!
//! A choice of levels is a *node* of the lattice. A node is *finer* than another if none of its
//! levels is higher; each of its classes is then part of one class of the other.

mod best_first;
mod branch;
mod count;
mod grouping;
mod lattice;
mod partitioned;
mod record;
mod table;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use self::branch::Search;
pub use self::lattice::Lattice;
pub use self::partitioned::{FrequencySet, Summary, Totals};
use crate::error::require;

/// A quasi-identifier and its hierarchy.
#[derive(Clone)]
pub struct Dimension<'a> {
    /// The rows that have each value of the column. A value's code is its position here.
    pub rows: &'a [u64],
    /// `levels[j][code]` is the code's dense group at level `j`. Level 0 is the identity, and no
    /// level splits a group of the one below.
    pub levels: Vec<&'a [u32]>,
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Loss,
    Discernibility,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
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

/// The best levels that keep a row and drop at most `max_suppressed`, or `None` if there are none.
///
/// Ties go to the lower loss (to 12 decimals), then the lower sum of levels, then the first in
/// lexicographic order, so a proven result is the same at any thread count. The coarsest levels are
/// counted whatever the time limit; if it ends with nothing feasible seen, that is an error.
pub fn search<F: FrequencySet>(
    lattice: &Lattice,
    table: F,
    goal: &Goal,
) -> Result<Option<Solution>, F::Error> {
    let deadline = goal.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let search = Search::new(lattice, goal, deadline);
    let proven = search.run(table)?;
    let best = search.record.best();
    require(
        proven || best.is_some(),
        "The time limit ended before any generalization met the requirement. Allow more time.",
    )?;
    Ok(best.map(|levels| Solution { levels, proven }))
}
