//! One partition of a frequency set, and the summaries of it that add up over partitions.

use super::tally::{Link, Tally, people};
use super::{Countable, Entries, Members, NULL, Reference, Roster, STRETCH, Sensitive};
use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

/// The person of a pooled entry that is no witness.
pub const NOBODY: u32 = u32::MAX;

/// Entries that each stand for `rows` equal rows. Sensitive codes are those of the whole table.
#[derive(Clone)]
pub struct Partition<'a> {
    pub rows: &'a [u64],
    /// In pooled entries, the witness or [`NOBODY`].
    pub person: Option<&'a [u32]>,
    pub sensitive: Vec<Sensitive<'a>>,
    pub pooled: Option<Pooled<'a>>,
}

/// What is left of the people of each entry after [`pool`](super::pool).
#[derive(Clone)]
pub struct Pooled<'a> {
    pub people: &'a [u64],
    /// For each sensitive attribute.
    pub weights: Vec<&'a [u64]>,
}

impl Partition<'_> {
    /// Refuses a malformed partition. One without entries is sound.
    pub(super) fn check(&self) -> Result<()> {
        let len = self.rows.len();
        let pooled =
            self.pooled.iter().flat_map(|pooled| pooled.weights.iter().chain([&pooled.people]));
        for amounts in pooled.chain([&self.rows]) {
            let total = amounts.iter().try_fold(0u64, |sum, &amount| sum.checked_add(amount));
            require(amounts.len() == len && total.is_some(), "The amounts are unusable.")?;
        }
        require(!self.rows.contains(&0), "Every entry must stand for at least one row.")?;
        require(self.person.is_none_or(|ids| ids.len() == len), "Every entry needs a person.")?;
        let coded = self.sensitive.iter().all(|column| column.codes.len() == len);
        require(coded, "Every entry needs a sensitive code.")?;
        match &self.pooled {
            Some(pooled) => require(
                pooled.weights.len() == self.sensitive.len(),
                "Every sensitive attribute needs its weights.",
            ),
            None => require(
                self.person.is_none() || self.rows.iter().sum::<u64>() < u64::from(u32::MAX),
                "The people of one partition have more than 4,294,967,294 rows.",
            ),
        }
    }

    /// Runs `work` on a partition that is the whole table. The searches count rows in 32 bits.
    pub fn as_entries<T>(&self, work: impl FnOnce(&Entries) -> Result<T>) -> Result<T> {
        require(self.pooled.is_none(), "A search needs the person of every entry.")?;
        let rows: Vec<_> = self.rows.iter().map(|&rows| rows.min(u32::MAX.into()) as u32).collect();
        work(&Entries { rows: &rows, person: self.person, sensitive: self.sensitive.clone() })
    }

    /// For each sensitive attribute, the weight of each of its `values` and, last, that of null.
    ///
    /// These add up to the reference of the whole table if no person is in two partitions.
    pub fn distributions(&self, values: &[usize]) -> Result<Vec<Vec<u64>>> {
        self.check()?;
        require(values.len() == self.sensitive.len(), "Every attribute needs its values.")?;
        let mut tally = Tally::default();
        let of_attribute = |(column, &values): (usize, &usize)| {
            let codes = self.sensitive[column].codes;
            let known = codes.iter().all(|&code| code == NULL || (code as usize) < values);
            require(known && values < NULL as usize, "A value is not in the table.")?;
            self.tally(column, 0..codes.len(), &mut tally);
            let mut weights = zeroed::<u64>(values + 1)?;
            tally.values.iter().for_each(|&(code, weight)| weights[code as usize] = weight);
            weights[values] = tally.nulls;
            Ok(weights)
        };
        values.iter().enumerate().map(of_attribute).collect()
    }

    /// Takes the sums of [`Self::distributions`] over the table, or none where t does not matter.
    pub(super) fn references(&self, distributions: &[&[u64]]) -> Result<Vec<Reference>> {
        let all = distributions.is_empty() || distributions.len() == self.sensitive.len();
        require(all, "Every sensitive attribute needs a distribution.")?;
        let reference = |(column, weights): (&Sensitive, &&[u64])| {
            let total = weights.iter().try_fold(0u64, |sum, &weight| sum.checked_add(weight));
            require(total.is_some() && !weights.is_empty(), "The amounts are unusable.")?;
            let values = &weights[..weights.len() - 1];
            let occurs = |&code: &u32| values.get(code as usize).is_some_and(|&weight| weight > 0);
            let known = column.codes.iter().all(|code| *code == NULL || occurs(code));
            require(known, "A value is not in the table.")?;
            let codes = (0..values.len() as u32).chain([NULL]);
            let mut whole = Tally::default();
            whole.add_up(weights.len(), codes.zip(weights.iter().copied()).filter(|at| at.1 > 0));
            Ok(Reference::new(&whole, column.ordered))
        };
        self.sensitive.iter().zip(distributions).map(reference).collect()
    }

    /// The rows of each class. Every class up to the last must have an entry.
    pub(super) fn class_rows(&self, class_of_entry: &[u32], stop: &Stop) -> Result<Vec<u64>> {
        self.check()?;
        require(class_of_entry.len() == self.rows.len(), "Every entry needs a class.")?;
        let classes = class_of_entry.iter().max().map_or(0, |&last| last as usize + 1);
        require(classes <= self.rows.len(), "Class numbers must be dense.")?;
        let mut sums = zeroed::<u64>(classes)?;
        for (classes, rows) in class_of_entry.chunks(STRETCH).zip(self.rows.chunks(STRETCH)) {
            stop.check()?;
            classes.iter().zip(rows).for_each(|(&class, rows)| sums[class as usize] += rows);
        }
        require(!sums.contains(&0), "Class numbers must be dense.")?;
        Ok(sums)
    }

    /// The entries of each class, unless rows are all that counts.
    pub(super) fn roster(
        &self,
        ids: &[u32],
        classes: usize,
        stop: &Stop,
    ) -> Result<Option<Roster>> {
        let plain = self.person.is_none() && self.pooled.is_none() && self.sensitive.is_empty();
        (!plain).then(|| Roster::new(ids, classes, stop)).transpose()
    }
}

impl Countable for Partition<'_> {
    fn attributes(&self) -> usize {
        self.sensitive.len()
    }

    fn people(&self, members: impl Members, enough: u32, seen: &mut Vec<u32>) -> Option<u64> {
        match &self.pooled {
            Some(pooled) => Some(members.map(|at| pooled.people[at]).sum()),
            None => self.person.map(|ids| people(ids, members, enough, seen).into()),
        }
    }

    fn tally(&self, column: usize, members: impl Members, tally: &mut Tally) {
        let codes = self.sensitive[column].codes;
        let link = |ids: &[u32], at: usize| Link::new(ids[at], codes[at], self.rows[at] as u32);
        if let (Some(ids), None) = (self.person, &self.pooled) {
            return tally.share_out(members.map(|at| link(ids, at)));
        }
        let weights = self.pooled.as_ref().map_or(self.rows, |pooled| pooled.weights[column]);
        let weighed = members.clone().filter(|&at| weights[at] > 0);
        tally.add_up(members.len(), weighed.clone().map(|at| (codes[at], weights[at])));
        if let Some(ids) = self.person {
            let witnesses = weighed.filter(|&at| ids[at] != NOBODY);
            tally.link(witnesses.map(|at| Link::new(ids[at], codes[at], 0)));
        }
    }
}
