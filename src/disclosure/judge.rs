//! Whether a class meets the criteria, and what a failure says about its parts.

use super::diversity::{Profile, distinct_l};
use super::matching::Matching;
use super::tally::{Tally, people};
use super::{Criteria, Diversity, Entries, Members, Reference};
use crate::{Result, Stop};

/// Far more than the rounding error of an entropy or a distance.
const MARGIN: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passes,
    /// Its parts might all pass.
    Fails,
    /// However it is cut, a part fails against the same reference. Without people a class is a
    /// mixture of its parts, and the distributions that pass form a convex set.
    SomePartFails,
    /// It has too few rows, people or distinct values, and no part of it can have more.
    EveryPartFails,
}

/// Judges one class after another, and keeps its buffers between them.
#[derive(Default)]
pub struct Judge {
    tally: Tally,
    matching: Matching,
    profile: Profile,
    seen: Vec<u32>,
}

impl Judge {
    /// The caller has seen to it that the class has k rows. t needs a reference for each column.
    pub fn verdict(
        &mut self,
        entries: &Entries,
        members: impl Members,
        &Criteria { k, l, t }: &Criteria,
        references: &[Reference],
        stop: &Stop,
    ) -> Result<Verdict> {
        stop.check()?;
        if entries.person.is_some_and(|ids| people(ids, members.clone(), k, &mut self.seen) < k) {
            return Ok(Verdict::EveryPartFails);
        }
        let mut verdict = Verdict::Passes;
        let mut fall_short = |by: f64| {
            if by > 0.0 {
                let surely = by > MARGIN && entries.person.is_none();
                verdict = verdict.max(if surely { Verdict::SomePartFails } else { Verdict::Fails });
            }
        };
        for column in 0..entries.sensitive.len() {
            self.tally.count(entries, column, members.clone());
            if let Some((l, kind)) = l {
                if distinct_l(&self.tally, l, &mut self.matching, stop)? < l {
                    return Ok(Verdict::EveryPartFails);
                }
                let found = match kind {
                    Diversity::Distinct => f64::from(l),
                    Diversity::Entropy => self.profile.of(&self.tally).entropy_l(),
                    Diversity::Recursive { c } => {
                        self.profile.of(&self.tally).recursive_l(c).into()
                    }
                };
                fall_short((f64::from(l) - found) / f64::from(l));
            }
            if let Some((t, reference)) = t.zip(references.get(column)) {
                fall_short(reference.distance(&self.tally) - t);
            }
        }
        Ok(verdict)
    }
}
