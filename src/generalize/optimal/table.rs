//! Entries rolled up to a node, from which every coarser node can be counted.

use std::borrow::Cow;

use super::grouping::{Digit, Grouping};
use super::lattice::Lattice;
use crate::disclosure::{Entries, Reference, rows_by_class};
use crate::error::require;
use crate::{Result, Stop};

/// A frequency set in memory, and what every roll-up of it shares.
pub struct Whole<'a> {
    entries: Entries<'a>,
    /// Empty without t.
    pub references: Vec<Reference>,
    pub stop: &'a Stop,
}

impl<'a> Whole<'a> {
    pub fn new(lattice: &Lattice, entries: &Entries<'a>, stop: &'a Stop) -> Result<Self> {
        require(entries.check()? == lattice.rows, "The entries and the columns differ in rows.")?;
        let entries = lattice.criteria.narrow(entries)?;
        let references =
            lattice.criteria.t.map(|_| Reference::all(&entries, 0..entries.rows.len()));
        Ok(Self { entries, references: references.unwrap_or_default(), stop })
    }
}

/// A merged entry keeps the codes of one of its sources: at coarser nodes, any of them will do.
pub struct Table<'a> {
    pub whole: &'a Whole<'a>,
    /// Empty for a column that has become one group.
    pub quasi: Vec<Cow<'a, [u32]>>,
    pub rows: Cow<'a, [u32]>,
    /// As in [`Entries::details`].
    details: Vec<Cow<'a, [u32]>>,
}

impl<'a> Table<'a> {
    /// Takes each entry's code in each column.
    pub fn new(lattice: &Lattice, whole: &'a Whole, quasi: &[&'a [u32]]) -> Result<Self> {
        let rows = whole.entries.rows;
        let complete = quasi.len() == lattice.levels.len()
            && quasi.iter().all(|codes| codes.len() == rows.len());
        require(complete, "Every entry needs a code in every column.")?;
        for (codes, levels) in quasi.iter().zip(&lattice.levels) {
            let last = codes.iter().copied().max().unwrap_or(0) as usize;
            require(last < levels[0].groups, "A code is missing from its hierarchy.")?;
        }
        let quasi = quasi.iter().map(|&codes| codes.into()).collect();
        let details = whole.entries.details().map(Cow::from).collect();
        Ok(Self { whole, quasi, rows: rows.into(), details })
    }

    pub fn entries(&self) -> Entries<'_> {
        self.whole.entries.with(&self.rows, self.details.iter().map(|codes| &**codes))
    }

    /// Whether several threads can each afford buffers as long as this table.
    pub fn is_shareable(&self) -> bool {
        self.rows.len() * rayon::current_num_threads() <= 1 << 25
    }

    pub fn classes(&self, lattice: &Lattice, node: &[usize]) -> Result<Grouping> {
        Grouping::new(&self.digits(lattice, node), self.rows.len(), self.whole.stop)
    }

    fn digits<'b>(&'b self, lattice: &'b Lattice, node: &[usize]) -> Vec<Digit<'b>> {
        let columns = self.quasi.iter().zip(lattice.at(node));
        let digits = columns.map(|(codes, level)| Digit {
            codes,
            group_of: (level.groups < level.group_of.len()).then_some(level.group_of),
            radix: level.groups as u64,
        });
        digits.filter(|digit| digit.radix > 1).collect()
    }

    /// Merges the entries that `node` makes equal, unless too few would go to repay the copy.
    ///
    /// So the tables of a chain of roll-ups shrink geometrically, which bounds their memory.
    pub fn roll_up(&self, lattice: &Lattice, node: &[usize]) -> Result<Option<Self>> {
        let mut digits = self.digits(lattice, node);
        digits.extend(self.details.iter().map(|codes| {
            let radix = u64::from(codes.iter().copied().max().unwrap_or(0)) + 1;
            Digit { codes, group_of: None, radix }
        }));
        let Grouping { mut ids, span } = Grouping::new(&digits, self.rows.len(), self.whole.stop)?;
        let mut sizes = rows_by_class(&ids, span, &self.rows, self.whole.stop)?;
        let len = sizes.iter().filter(|&&rows| rows > 0).count();
        if 3 * len > 2 * self.rows.len() {
            return Ok(None);
        }
        // The first entry of each group takes all its rows; `ids` becomes the list of those firsts.
        let mut rows = vec![0; len + 1];
        let mut found = 0;
        for at in 0..ids.len() {
            rows[found] = std::mem::take(&mut sizes[ids[at] as usize]);
            ids[found] = at as u32;
            found += usize::from(rows[found] > 0);
        }
        rows.truncate(len);
        let pick = |codes: &[u32], wanted: bool| {
            self.whole.stop.check()?;
            let firsts = if wanted { &ids[..len] } else { &[] };
            Ok(firsts.iter().map(|&at| codes[at as usize]).collect())
        };
        let quasi = self.quasi.iter().zip(lattice.at(node));
        Ok(Some(Table {
            whole: self.whole,
            quasi: quasi.map(|(codes, of)| pick(codes, of.groups > 1)).collect::<Result<_>>()?,
            rows: rows.into(),
            details: self.details.iter().map(|codes| pick(codes, true)).collect::<Result<_>>()?,
        }))
    }
}
