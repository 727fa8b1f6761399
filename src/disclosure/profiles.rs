//! The measures of each class of a table that is held in parts, from weights that were summed there.

use rayon::prelude::*;

use super::diversity::{Profile, check_c, distinct_l};
use super::matching::Matching;
use super::tally::Tally;
use super::{Entries, NULL, Reference, Roster};
use crate::error::require;
use crate::{Result, Stop};

/// Sensitive codes, which may repeat, and the weight of each.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub codes: &'a [u32],
    pub weights: &'a [u64],
}

/// What one class's weights show. The two kinds of l are not yet capped by a matching of people.
pub struct Figures {
    pub values: u32,
    pub entropy_l: f64,
    pub recursive_l: u32,
    pub t: f64,
}

/// Measures each of `count` classes. `table` is the whole that they are a part of, with dense codes.
pub fn profiles(
    (class_of_entry, count): (&[u32], usize),
    entries: Weights,
    (table, ordered): (Weights, bool),
    c: f64,
    stop: &Stop,
) -> Result<Vec<Figures>> {
    check_c(c)?;
    require(entries.codes.len() == class_of_entry.len(), "Every entry needs a code.")?;
    for Weights { codes, weights } in [entries, table] {
        let total = weights.iter().try_fold(0u64, |sum, &weight| sum.checked_add(weight));
        require(codes.len() == weights.len() && total.is_some(), "The weights are unusable.")?;
    }
    let values = table.codes.iter().map(|code| code.wrapping_add(1)).max().unwrap_or(0) as usize;
    require(values <= table.codes.len(), "Sensitive codes must be dense.")?;
    let mut whole = Tally::default();
    table.add_to(&mut whole, 0..table.codes.len());
    let mut present = vec![false; values];
    whole.values.iter().for_each(|&(code, _)| present[code as usize] = true);
    let known = |(&code, &weight): (&u32, &u64)| {
        code == NULL || weight == 0 || present.get(code as usize) == Some(&true)
    };
    require(entries.codes.iter().zip(entries.weights).all(known), "A value is not in the table.")?;

    let (reference, roster) =
        (Reference::new(&whole, ordered), roster(class_of_entry, count, stop)?);
    let measure = |(tally, profile): &mut (Tally, Profile), class| {
        stop.check()?;
        entries.add_to(tally, roster.members(class));
        let profile = profile.of(tally);
        Ok(Figures {
            values: tally.values.len() as u32,
            entropy_l: profile.entropy_l(),
            recursive_l: profile.recursive_l(c),
            t: reference.distance(tally),
        })
    };
    (0..count).into_par_iter().map_init(Default::default, measure).collect()
}

/// For each of `count` classes, the values of the first sensitive column that can each be credited
/// to a different person, up to `enough`.
pub fn matched(
    (class_of_entry, count): (&[u32], usize),
    entries: &Entries,
    enough: u32,
    stop: &Stop,
) -> Result<Vec<u32>> {
    entries.check()?;
    let fits = class_of_entry.len() == entries.rows.len() && !entries.sensitive.is_empty();
    require(fits, "Every entry needs a class and a sensitive code.")?;
    let roster = roster(class_of_entry, count, stop)?;
    let measure = |(tally, matching): &mut (Tally, Matching), class| {
        stop.check()?;
        tally.count(entries, 0, roster.members(class));
        distinct_l(tally, enough, matching, stop)
    };
    (0..count).into_par_iter().map_init(Default::default, measure).collect()
}

fn roster(class_of_entry: &[u32], count: usize, stop: &Stop) -> Result<Roster> {
    let numbered = class_of_entry.iter().all(|&class| (class as usize) < count);
    require(numbered && count <= 1 << 28, "Class numbers must be dense.")?;
    Roster::new(class_of_entry, count, stop)
}

impl Weights<'_> {
    fn add_to(&self, tally: &mut Tally, members: impl super::Members) {
        let weights = members.clone().map(|at| (self.codes[at], self.weights[at]));
        tally.add_up(members.len(), weights.filter(|&(_, weight)| weight > 0));
    }
}
