//! Whether a class meets the criteria, and what a failure says about its parts.

use rayon::prelude::*;

use super::diversity::{Profile, distinct_l};
use super::matching::Matching;
use super::tally::Tally;
use super::{Countable, Criteria, Diversity, Members, Partition, Reference};
use crate::error::require;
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
        entries: &impl Countable,
        members: impl Members,
        &Criteria { k, l, t }: &Criteria,
        references: &[Reference],
        stop: &Stop,
    ) -> Result<Verdict> {
        stop.check()?;
        let people = entries.people(members.clone(), k, &mut self.seen);
        if people.is_some_and(|people| people < k.into()) {
            return Ok(Verdict::EveryPartFails);
        }
        let mut verdict = Verdict::Passes;
        let mut fall_short = |by: f64| {
            if by > 0.0 {
                let surely = by > MARGIN && people.is_none();
                verdict = verdict.max(if surely { Verdict::SomePartFails } else { Verdict::Fails });
            }
        };
        for column in 0..entries.attributes() {
            entries.tally(column, members.clone(), &mut self.tally);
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

    /// How far a class is from passing, or 0. It steers a search, and decides nothing.
    pub fn shortfall(
        &mut self,
        entries: &impl Countable,
        members: impl Members,
        &Criteria { k, l, t }: &Criteria,
        references: &[Reference],
        stop: &Stop,
    ) -> Result<f64> {
        let people = entries.people(members.clone(), k, &mut self.seen);
        let mut sum = people.map_or(0, |people| u64::from(k).saturating_sub(people)) as f64;
        for column in 0..entries.attributes() {
            entries.tally(column, members.clone(), &mut self.tally);
            if let Some((l, kind)) = l {
                sum += f64::from(l.saturating_sub(distinct_l(
                    &self.tally,
                    l,
                    &mut self.matching,
                    stop,
                )?));
                let fails = match kind {
                    Diversity::Distinct => false,
                    Diversity::Entropy => self.profile.of(&self.tally).entropy_l() < l.into(),
                    Diversity::Recursive { c } => self.profile.of(&self.tally).recursive_l(c) < l,
                };
                if fails {
                    sum += 1.0 / self.profile.of(&self.tally).entropy_l().max(1.0);
                }
            }
            if let Some((t, reference)) = t.zip(references.get(column)) {
                sum += (reference.distance(&self.tally) - t).max(0.0);
            }
        }
        Ok(sum)
    }
}

/// The gravest criterion that a class violates. The graver ones are suppressed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    None,
    Closeness,
    /// Entropy or recursive l, which a part of the class might meet.
    Diversity,
    /// k or distinct l, which no part of the class can meet.
    Size,
}

/// The rows and the violation of each class of a partition. t needs the table's `distributions`.
pub fn violations(
    class_of_entry: &[u32],
    part: &Partition,
    distributions: &[&[u64]],
    criteria: &Criteria,
    stop: &Stop,
) -> Result<(Vec<u64>, Vec<Violation>)> {
    criteria.check()?;
    let rows = part.class_rows(class_of_entry, stop)?;
    let roster = part.roster(class_of_entry, rows.len(), stop)?;
    let references = part.references(distributions)?;
    let referenced = criteria.t.is_none() || references.len() == part.attributes();
    require(referenced, "t needs the distribution of every sensitive attribute.")?;
    let without_t = Criteria { t: None, ..*criteria };
    let only_t = Criteria { k: 1, l: None, t: criteria.t };
    let violation = |judge: &mut Judge, (class, &rows): (usize, &u64)| {
        if rows < criteria.k.into() {
            return Ok(Violation::Size);
        }
        let Some(roster) = &roster else { return Ok(Violation::None) };
        let mut verdict = |of| judge.verdict(part, roster.members(class), of, &references, stop);
        Ok(match verdict(&without_t)? {
            Verdict::EveryPartFails => Violation::Size,
            Verdict::Fails | Verdict::SomePartFails => Violation::Diversity,
            _ if only_t.t.is_some() && verdict(&only_t)? != Verdict::Passes => Violation::Closeness,
            Verdict::Passes => Violation::None,
        })
    };
    let found =
        rows.par_iter().enumerate().map_init(Judge::default, violation).collect::<Result<_>>()?;
    Ok((rows, found))
}
