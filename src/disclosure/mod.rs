//! What a class discloses: its size, its diversity and its distance from the whole table.
//!
//! Each measure is defined once, as a function of integer weights that depend neither on the order
//! of the entries, nor on how rows are merged into them, nor on how codes are numbered. So a
//! recount of an anonymized table agrees with the search that made it, even on a boundary.

mod closeness;
mod diversity;
mod judge;
mod matching;
mod measure;
mod partition;
mod pool;
mod roster;
mod tally;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use closeness::Reference;
pub(crate) use judge::{Judge, Verdict};
pub use judge::{Violation, violations};
pub use measure::{Measures, Worst, measure};
pub use partition::{NOBODY, Partition, Pooled};
pub use pool::{Pool, pool};
pub(crate) use roster::{Roster, rows_by_class};

use self::tally::{Link, Tally, people};
use crate::Result;
use crate::error::require;

/// The code of a null sensitive value.
pub const NULL: u32 = u32::MAX;

/// The entries that a loop handles between two looks at the stop flag.
pub(crate) const STRETCH: usize = 1 << 16;

/// A sensitive column: a dense code for each entry, which is its rank if `ordered`.
#[derive(Clone, Copy)]
pub struct Sensitive<'a> {
    pub codes: &'a [u32],
    pub ordered: bool,
}

/// A whole frequency set in memory, as the searches read it: each entry stands for `rows` equal rows.
#[derive(Clone)]
pub struct Entries<'a> {
    pub rows: &'a [u32],
    pub person: Option<&'a [u32]>,
    pub sensitive: Vec<Sensitive<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Diversity {
    Distinct,
    Entropy,
    Recursive { c: f64 },
}

/// What every class must meet, in every sensitive column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Criteria {
    pub k: u32,
    pub l: Option<(u32, Diversity)>,
    pub t: Option<f64>,
}

/// The positions of a class's entries.
pub(crate) trait Members: ExactSizeIterator<Item = usize> + Clone {}
impl<T: ExactSizeIterator<Item = usize> + Clone> Members for T {}

/// Entries from which a class is counted. What a row and a person weigh is defined in [`Tally`].
pub(crate) trait Countable {
    /// The number of sensitive attributes.
    fn attributes(&self) -> usize;

    /// The distinct people among `members`, if there are people. Counting may end at `enough`.
    fn people(&self, members: impl Members, enough: u32, seen: &mut Vec<u32>) -> Option<u64>;

    fn tally(&self, column: usize, members: impl Members, tally: &mut Tally);
}

impl Countable for Entries<'_> {
    fn attributes(&self) -> usize {
        self.sensitive.len()
    }

    fn people(&self, members: impl Members, enough: u32, seen: &mut Vec<u32>) -> Option<u64> {
        self.person.map(|ids| people(ids, members, enough, seen).into())
    }

    fn tally(&self, column: usize, members: impl Members, tally: &mut Tally) {
        let (codes, rows) = (self.sensitive[column].codes, self.rows);
        match self.person {
            Some(ids) => tally.share_out(members.map(|at| Link::new(ids[at], codes[at], rows[at]))),
            None => tally.add_up(members.len(), members.map(|at| (codes[at], rows[at].into()))),
        }
    }
}

impl<'a> Entries<'a> {
    /// Refuses a malformed table, and returns its number of rows, which fits a `u32`.
    pub(crate) fn check(&self) -> Result<u64> {
        let len = self.rows.len();
        let rows: u64 = self.rows.iter().map(|&rows| u64::from(rows)).sum();
        require(len > 0, "The table has no rows.")?;
        require(!self.rows.contains(&0), "Every entry must stand for at least one row.")?;
        require(rows < u64::from(u32::MAX), "The table has more than 4,294,967,294 rows.")?;
        require(self.person.is_none_or(|ids| ids.len() == len), "Every entry needs a person.")?;
        for column in &self.sensitive {
            require(column.codes.len() == len, "Every entry needs a sensitive code.")?;
            let values = column.codes.iter().map(|code| code.wrapping_add(1)).max().unwrap_or(0);
            require(values as usize <= len.max(1 << 24), "Sensitive codes must be dense.")?;
        }
        Ok(rows)
    }

    /// The person, if any, and then each sensitive column.
    pub(crate) fn details(&self) -> impl Iterator<Item = &'a [u32]> {
        self.person.into_iter().chain(self.sensitive.iter().map(|column| column.codes))
    }

    /// Other entries of the same shape, given their columns in the order of [`Self::details`].
    pub(crate) fn with<'b>(
        &self,
        rows: &'b [u32],
        mut details: impl Iterator<Item = &'b [u32]>,
    ) -> Entries<'b> {
        let person = self.person.and_then(|_| details.next());
        let columns = details.zip(&self.sensitive);
        let sensitive = columns.map(|(codes, like)| Sensitive { codes, ordered: like.ordered });
        Entries { rows, person, sensitive: sensitive.collect() }
    }
}

impl Criteria {
    pub(crate) fn check(&self) -> Result<()> {
        require(self.k > 0, "k must be at least 1.")?;
        require(self.l.is_none_or(|(l, _)| l > 0), "l must be at least 1.")?;
        require(self.t.is_none_or(|t| t >= 0.0), "t must be at least 0.")?;
        match self.l {
            Some((_, Diversity::Recursive { c })) => diversity::check_c(c),
            _ => Ok(()),
        }
    }

    /// Refuses meaningless criteria, and returns the columns of `entries` that they read.
    pub(crate) fn narrow<'a>(&self, entries: &Entries<'a>) -> Result<Entries<'a>> {
        self.check()?;
        if self.l.is_none() && self.t.is_none() {
            return Ok(Entries { sensitive: Vec::new(), ..*entries });
        }
        require(!entries.sensitive.is_empty(), "l and t need a sensitive column.")?;
        Ok(entries.clone())
    }
}
