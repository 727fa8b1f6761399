//! The distribution of one sensitive column in one class, as integer weights.

use super::{Members, NULL};

/// The weight of one person. Every count up to 22 divides it, so most shares are exact; a share of
/// one row in 2^32 still rounds to 1; and the weights of 2^32 people fit a `u64`.
const PERSON: u64 = 3_491_888_400;

/// The weight that a person with `all` rows in a class gives to `rows` of them.
pub fn share(rows: u64, all: u64) -> u64 {
    (PERSON * rows + all / 2) / all
}

/// The rows that one person has with one value.
#[derive(Clone, Copy)]
pub struct Link {
    pub person: u32,
    pub code: u32,
    rows: u32,
}

impl Link {
    pub fn new(person: u32, code: u32, rows: u32) -> Self {
        Self { person, code, rows }
    }
}

/// A row weighs 1; with people, each of them weighs the same, spread over their rows in the class.
#[derive(Default)]
pub struct Tally {
    /// Each non-null value that is present and its weight, in the order of the codes.
    pub values: Vec<(u32, u64)>,
    /// The sum of those weights.
    pub known: u64,
    pub nulls: u64,
    /// Sorted by person, then by code. Empty without people.
    pub links: Vec<Link>,
    slots: Vec<u64>,
}

impl Tally {
    /// Sets the links alone, sorted and merged.
    pub(super) fn link(&mut self, links: impl Iterator<Item = Link>) {
        self.links.clear();
        self.links.extend(links);
        let key = |link: &Link| u64::from(link.person) << 32 | u64::from(link.code);
        self.links.sort_unstable_by_key(key);
        self.links.dedup_by(|next, first| {
            let same = key(next) == key(first);
            first.rows += if same { next.rows } else { 0 };
            same
        });
    }

    /// Sets the links, and shares each person's weight out over their values.
    pub(super) fn share_out(&mut self, links: impl Iterator<Item = Link>) {
        // Merging before rounding makes the shares independent of how rows fell into entries.
        self.link(links);
        let links = std::mem::take(&mut self.links);
        let shares = links.chunk_by(|a, b| a.person == b.person).flat_map(|own| {
            let all: u64 = own.iter().map(|link| u64::from(link.rows)).sum();
            own.iter().map(move |link| (link.code, share(link.rows.into(), all)))
        });
        self.add_up(links.len(), shares);
        self.links = links;
    }

    /// Takes an array only where it is not much longer than the class, and sorts otherwise.
    pub(super) fn add_up(&mut self, len: usize, weights: impl Iterator<Item = (u32, u64)> + Clone) {
        self.values.clear();
        let span = weights.clone().map(|(code, _)| code.wrapping_add(1)).max().unwrap_or(0);
        if span as usize <= 4 * len {
            self.slots.clear();
            self.slots.resize(span as usize + 1, 0);
            weights.for_each(|(code, weight)| self.slots[code.wrapping_add(1) as usize] += weight);
            self.nulls = self.slots[0];
            let slots = (0..span).zip(self.slots[1..].iter().copied());
            self.values.extend(slots.filter(|&(_, weight)| weight > 0));
        } else {
            self.values.extend(weights);
            self.values.sort_unstable_by_key(|&(code, _)| code);
            self.values.dedup_by(|next, first| {
                first.1 += if next.0 == first.0 { next.1 } else { 0 };
                next.0 == first.0
            });
            self.nulls = self.values.pop_if(|last| last.0 == NULL).map_or(0, |(_, weight)| weight);
        }
        self.known = self.values.iter().map(|&(_, weight)| weight).sum();
    }
}

/// The number of distinct people among `members`, or `enough` if there are more.
pub fn people(person: &[u32], members: impl Members, enough: u32, seen: &mut Vec<u32>) -> u32 {
    seen.clear();
    if enough <= 64 {
        for at in members {
            if seen.len() == enough as usize {
                break;
            }
            if !seen.contains(&person[at]) {
                seen.push(person[at]);
            }
        }
    } else {
        seen.extend(members.map(|at| person[at]));
        seen.sort_unstable();
        seen.dedup();
    }
    enough.min(seen.len() as u32)
}
