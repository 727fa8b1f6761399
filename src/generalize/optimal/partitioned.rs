//! A frequency set that may be too large to hold. Its owner counts a node by a pass over it.

use super::count::{Bounds, Cost, Counted, NodeCounter};
use super::lattice::Lattice;
use crate::disclosure::{Entries, Violation};
use crate::error::require;
use crate::{Error, Stop};

/// What the search asks of a table. It asks only on the thread that started it.
pub trait FrequencySet: Sized {
    type Error: From<Error>;

    /// Suppresses the classes of `node` that fail. It may give up once more than `limit` rows go.
    fn summarize(&self, node: &[usize], limit: u64) -> Result<Summary, Self::Error>;

    /// Merges the entries that `node` makes equal. Each keeps the codes of one of its sources.
    fn roll_up(&self, node: &[usize]) -> Result<Self, Self::Error>;

    /// Gives `work` the entries and their codes in each column, or `None` if they do not fit.
    fn in_memory<T: Send>(
        &self,
        work: impl FnOnce(&[&[u32]], &Entries, &Stop) -> crate::Result<T> + Send,
    ) -> Result<Option<T>, Self::Error>;
}

pub struct Summary {
    /// The floor of all classes.
    pub floor: u128,
    /// The classes that violate k or distinct l, as every part of them does.
    pub undersized: Totals,
    pub kept: Totals,
}

/// Sums over some classes, which add up over partitions.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    pub rows: u128,
    /// Their share of [`Bounds::floor`]. For classes of k rows or more, the sum of squared sizes.
    pub floor: u128,
    /// For each column, the sum over rows of the other values under the row's label.
    pub spreads: Vec<u128>,
}

impl Totals {
    /// The totals of the classes that have each [`Violation`], in its order.
    ///
    /// A column is each class's code and each code's spread. In the floor, a row costs at least
    /// `least`: k, or the rows of the table if those are fewer.
    pub fn by_violation(
        rows: &[u64],
        violations: &[u8],
        columns: &[(&[u32], &[u32])],
        least: u64,
    ) -> crate::Result<Vec<Self>> {
        let kinds = Violation::Size as usize + 1;
        let known = violations.iter().all(|&kind| usize::from(kind) < kinds);
        require(known && violations.len() == rows.len(), "Every class needs a verdict.")?;
        let all: u128 = rows.iter().map(|&rows| u128::from(rows)).sum();
        require(all < 1 << 37, "The number of rows is out of range.")?;
        let mut totals = vec![Self { rows: 0, floor: 0, spreads: vec![0; columns.len()] }; kinds];
        let classes = violations.iter().zip(rows).map(|(&kind, &rows)| (kind as usize, rows));
        for (kind, rows) in classes.clone() {
            totals[kind].rows += u128::from(rows);
            totals[kind].floor += u128::from(rows) * u128::from(rows.max(least));
        }
        for (column, &(codes, spreads)) in columns.iter().enumerate() {
            let known = codes.iter().all(|&code| (code as usize) < spreads.len());
            require(known && codes.len() == rows.len(), "Every class needs a known code.")?;
            for ((kind, rows), &code) in classes.clone().zip(codes) {
                totals[kind].spreads[column] +=
                    u128::from(rows) * u128::from(spreads[code as usize]);
            }
        }
        Ok(totals)
    }

    /// The loss of these rows if they are released.
    fn loss(&self, lattice: &Lattice) -> u128 {
        lattice.scale.unit.iter().zip(&self.spreads).map(|(unit, spread)| unit * spread).sum()
    }
}

impl<F: FrequencySet> NodeCounter for F {
    type Error = F::Error;

    fn count(&self, lattice: &Lattice, node: &[usize], limit: u64) -> Result<Counted, F::Error> {
        let Summary { floor, undersized, kept } = self.summarize(node, limit)?;
        let (rows, limit) = (u128::from(lattice.rows), u128::from(limit));
        let penalty = Cost {
            loss: undersized.rows * lattice.scale.row - undersized.loss(lattice),
            discernibility: undersized.rows * rows - undersized.floor,
        };
        let suppressed = rows - kept.rows;
        let cost = Cost {
            loss: suppressed * lattice.scale.row + kept.loss(lattice),
            discernibility: suppressed * rows + kept.floor,
        };
        let bounds = Bounds { hopeless: undersized.rows > limit, floor, penalty };
        Ok((bounds, (suppressed <= limit).then_some(cost)))
    }

    fn floor(&self, _: &Lattice, node: &[usize]) -> Result<u128, F::Error> {
        Ok(self.summarize(node, 0)?.floor)
    }
}
