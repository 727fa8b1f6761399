//! Entries rolled up to a node, from which every coarser node can be counted.

use std::borrow::Cow;

use super::grouping::{Digit, Grouping};
use super::lattice::Lattice;
use crate::Result;
use crate::disclosure::{Entries, rows_by_class};

/// A merged entry keeps the codes of one of its sources: at coarser nodes, any of them will do.
pub struct Table<'a> {
    /// Empty for a column that has become one group.
    pub quasi: Vec<Cow<'a, [u32]>>,
    pub rows: Cow<'a, [u32]>,
    /// As in [`Entries::details`].
    details: Vec<Cow<'a, [u32]>>,
}

impl<'a> Table<'a> {
    pub fn of(lattice: &Lattice<'a>) -> Self {
        Self {
            quasi: lattice.dimensions.iter().map(|dimension| dimension.codes.into()).collect(),
            rows: lattice.entries.rows.into(),
            details: lattice.entries.details().map(Cow::from).collect(),
        }
    }

    pub fn entries(&self, lattice: &Lattice) -> Entries<'_> {
        lattice.entries.with(&self.rows, self.details.iter().map(|codes| &**codes))
    }

    /// Whether several threads can each afford buffers as long as this table.
    pub fn is_shareable(&self) -> bool {
        self.rows.len() * rayon::current_num_threads() <= 1 << 25
    }

    pub fn classes(&self, lattice: &Lattice, node: &[usize]) -> Result<Grouping> {
        Grouping::new(&self.digits(lattice, node), self.rows.len(), lattice.stop)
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
    pub fn roll_up(&self, lattice: &Lattice, node: &[usize]) -> Result<Option<Table<'static>>> {
        let mut digits = self.digits(lattice, node);
        digits.extend(self.details.iter().map(|codes| {
            let radix = u64::from(codes.iter().copied().max().unwrap_or(0)) + 1;
            Digit { codes, group_of: None, radix }
        }));
        let Grouping { mut ids, span } = Grouping::new(&digits, self.rows.len(), lattice.stop)?;
        let mut sizes = rows_by_class(&ids, span, &self.rows, lattice.stop)?;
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
            lattice.stop.check()?;
            let firsts = if wanted { &ids[..len] } else { &[] };
            Ok(firsts.iter().map(|&at| codes[at as usize]).collect())
        };
        let quasi = self.quasi.iter().zip(lattice.at(node));
        Ok(Some(Table {
            quasi: quasi.map(|(codes, of)| pick(codes, of.groups > 1)).collect::<Result<_>>()?,
            rows: rows.into(),
            details: self.details.iter().map(|codes| pick(codes, true)).collect::<Result<_>>()?,
        }))
    }
}
