//! Turns people into amounts that add up, so that a class of any size can be measured.
//!
//! Rows add up over partitions, and people do not. So all entries of a person are first brought to
//! one partition, where they become a count of people and a weight for each sensitive value.

use foldhash::HashMap;

use super::tally::share;
use super::{Partition, Roster};
use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

/// For each entry.
pub struct Pool {
    /// One for the first entry of a person in a class.
    pub people: Vec<u64>,
    /// By sensitive attribute. A person's share of a value is on one of their entries with it.
    pub weights: Vec<Vec<u64>>,
    /// Whether the entry must keep its person.
    pub witnesses: Vec<bool>,
}

/// Pools a partition that holds all entries of its people, but for `enough` witnesses to each value
/// in each class.
///
/// A value that so many people have can be credited to one of them, whoever the others are credited
/// to. So up to `enough`, a matching of the witnesses is as large as one of all people.
pub fn pool(class_of_entry: &[u32], part: &Partition, enough: u32, stop: &Stop) -> Result<Pool> {
    let classes = part.class_rows(class_of_entry, stop)?.len();
    require(part.person.is_some() && part.pooled.is_none(), "Only people can be pooled.")?;
    let (person, len) = (part.person.unwrap_or_default(), part.rows.len());
    let roster = Roster::new(class_of_entry, classes, stop)?;
    let weights = part.sensitive.iter().map(|_| zeroed(len)).collect::<Result<_>>()?;
    let mut pool = Pool { people: zeroed(len)?, weights, witnesses: vec![false; len] };
    let rows_of = |entries: &[usize]| entries.iter().map(|&at| part.rows[at]).sum();
    // For each attribute and value: the last class that had it, and its witnesses there.
    let mut witnessed = HashMap::<(usize, u32), (usize, u32)>::default();
    let mut members = Vec::new();
    for class in 0..classes {
        stop.check()?;
        members.clear();
        members.extend(roster.members(class));
        members.sort_unstable_by_key(|&at| person[at]);
        for own in members.chunk_by_mut(|&a, &b| person[a] == person[b]) {
            pool.people[own[0]] = 1;
            let all = rows_of(own);
            for (column, codes) in part.sensitive.iter().map(|column| column.codes).enumerate() {
                own.sort_unstable_by_key(|&at| codes[at]);
                for equal in own.chunk_by(|&a, &b| codes[a] == codes[b]) {
                    pool.weights[column][equal[0]] = share(rows_of(equal), all);
                    let seen = witnessed.entry((column, codes[equal[0]])).or_default();
                    *seen = (class, if seen.0 == class { seen.1 + 1 } else { 1 });
                    pool.witnesses[equal[0]] |= seen.1 <= enough;
                }
            }
        }
    }
    Ok(pool)
}
