//! Counts one node: which classes are suppressed, what that costs, and what it proves of other nodes.

use super::grouping::Grouping;
use super::lattice::Lattice;
use super::table::{Table, Whole};
use crate::disclosure::{Criteria, Judge, Reference, Roster, Verdict, rows_by_class};
use crate::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub loss: u128,
    pub discernibility: u128,
}

/// What one node proves of others.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    /// This node and every finer one drop too many rows.
    pub hopeless: bool,
    /// The discernibility if each row cost the size of its class, or k if that is more. At this
    /// node and every coarser one no row costs less, kept or suppressed.
    pub floor: u128,
    /// The least that this node and every finer one pay, beyond their own floor and their loss
    /// with nothing suppressed, for the rows that all of them must drop.
    pub penalty: Cost,
}

impl Bounds {
    pub fn inherit_from_coarser(&mut self, coarser: &Self) {
        let Cost { loss, discernibility } = &mut self.penalty;
        self.hopeless |= coarser.hopeless;
        *loss = coarser.penalty.loss.max(*loss);
        *discernibility = coarser.penalty.discernibility.max(*discernibility);
    }
}

/// A frequency set that is rolled up no further than the nodes that it is asked to count.
pub trait NodeCounter {
    type Error;

    /// The bounds of `node`, and its cost if it suppresses at most `limit` rows.
    fn count(
        &self,
        lattice: &Lattice,
        node: &[usize],
        limit: u64,
    ) -> std::result::Result<Counted, Self::Error>;

    /// [`Bounds::floor`] alone.
    fn floor(&self, lattice: &Lattice, node: &[usize]) -> std::result::Result<u128, Self::Error>;
}

pub type Counted = (Bounds, Option<Cost>);

impl NodeCounter for Table<'_> {
    type Error = Error;

    fn count(&self, lattice: &Lattice, node: &[usize], limit: u64) -> Result<Counted> {
        let mut classes = Classes::new(lattice, self, node)?;
        let floor = classes.floor;
        if !classes.suppress(limit)? {
            return Ok((Bounds { hopeless: true, floor, penalty: Cost::default() }, None));
        }
        let penalty = classes.surcharge(Verdict::EveryPartFails);
        let cost = (classes.suppressed <= limit).then(|| classes.cost(penalty));
        Ok((Bounds { hopeless: false, floor, penalty }, cost))
    }

    fn floor(&self, lattice: &Lattice, node: &[usize]) -> Result<u128> {
        Ok(Classes::new(lattice, self, node)?.floor)
    }
}

/// Whether `node` keeps each entry, the rows that it suppresses, and its cost.
#[cfg(test)]
pub fn outcome(lattice: &Lattice, table: &Table, node: &[usize]) -> Result<(Vec<bool>, u64, Cost)> {
    let mut classes = Classes::new(lattice, table, node)?;
    classes.suppress(u64::MAX)?;
    let kept = classes.ids.iter().map(|&id| classes.verdict(id) == Verdict::Passes).collect();
    Ok((kept, classes.suppressed, classes.cost(classes.surcharge(Verdict::EveryPartFails))))
}

struct Classes<'a> {
    lattice: &'a Lattice<'a>,
    table: &'a Table<'a>,
    node: &'a [usize],
    /// For each entry, its class.
    ids: Vec<u32>,
    /// For each class, its rows; 0 for an id that is not in use.
    sizes: Vec<u32>,
    /// For each class of k rows or more. Empty where rows are all that counts.
    verdicts: Vec<Verdict>,
    suppressed: u64,
    floor: u128,
}

impl<'a> Classes<'a> {
    /// Forms the classes and drops those with fewer than k rows.
    fn new(lattice: &'a Lattice, table: &'a Table, node: &'a [usize]) -> Result<Self> {
        let Grouping { ids, span } = table.classes(lattice, node)?;
        let sizes = rows_by_class(&ids, span, &table.rows, table.whole.stop)?;
        let (suppressed, floor) = sum_up(&sizes, lattice.criteria.k, lattice.rows as u32);
        let floor = floor.into();
        Ok(Self { lattice, table, node, ids, sizes, verdicts: Vec::new(), suppressed, floor })
    }

    fn verdict(&self, class: u32) -> Verdict {
        if self.sizes[class as usize] < self.lattice.criteria.k {
            return Verdict::EveryPartFails;
        }
        self.verdicts.get(class as usize).copied().unwrap_or(Verdict::Passes)
    }

    /// Drops the classes that fail k or l, then those too far from the rest, until none is or more
    /// than `limit` rows are gone. Returns false if every finer node must exceed `limit` too.
    fn suppress(&mut self, limit: u64) -> Result<bool> {
        let (criteria, Whole { references, stop, .. }) = (&self.lattice.criteria, self.table.whole);
        let entries = self.table.entries();
        if self.suppressed > limit || entries.details().next().is_none() {
            return Ok(self.suppressed <= limit);
        }
        let roster = Roster::new(&self.ids, self.sizes.len(), stop)?;
        let mut judge = Judge::default();
        let mut kept = positions(&self.sizes, |size| size >= criteria.k);
        self.verdicts = vec![Verdict::Passes; self.sizes.len()];

        // Only where no row may go is the whole table the reference, here and at every finer node.
        let first = Criteria { t: criteria.t.filter(|_| limit == 0), ..*criteria };
        let mut unavoidable = self.suppressed;
        for class in kept.iter().map(|&class| class as usize) {
            let members = roster.members(class);
            let verdict = judge.verdict(&entries, members, &first, references, stop)?;
            self.condemn(class, verdict);
            unavoidable += match verdict {
                Verdict::Passes | Verdict::Fails => 0,
                Verdict::SomePartFails => 1,
                Verdict::EveryPartFails => self.sizes[class].into(),
            };
            if unavoidable > limit {
                return Ok(false);
            }
        }

        let only_t = Criteria { k: 1, l: None, t: criteria.t };
        let mut settled = first.t.map(|_| 0);
        while only_t.t.is_some() && settled != Some(self.suppressed) && self.suppressed <= limit {
            settled = Some(self.suppressed);
            kept.retain(|&class| self.verdicts[class as usize] == Verdict::Passes);
            let rest = positions(&self.ids, |class| self.verdict(class) == Verdict::Passes);
            let references = Reference::all(&entries, rest.iter().map(|&at| at as usize));
            for class in kept.iter().map(|&class| class as usize) {
                let members = roster.members(class);
                let verdict = judge.verdict(&entries, members, &only_t, &references, stop)?;
                self.condemn(class, verdict.min(Verdict::Fails));
            }
        }
        Ok(true)
    }

    fn condemn(&mut self, class: usize, verdict: Verdict) {
        self.verdicts[class] = verdict;
        if verdict != Verdict::Passes {
            self.suppressed += u64::from(self.sizes[class]);
        }
    }

    /// What it adds to drop the classes whose verdict is `least` or worse.
    fn surcharge(&self, least: Verdict) -> Cost {
        let Lattice { rows: all, criteria, scale, .. } = self.lattice;
        let mut cost = Cost::default();
        if self.suppressed == 0 {
            return cost;
        }
        let gone = if self.verdicts.is_empty() {
            positions(&self.ids, |class| self.sizes[class as usize] < criteria.k)
        } else {
            positions(&self.ids, |class| self.verdict(class) >= least)
        };
        let gone = gone.iter().map(|&at| (at as usize, u64::from(self.table.rows[at as usize])));
        for (at, rows) in gone.clone() {
            let size = self.sizes[self.ids[at] as usize].max(criteria.k);
            cost.discernibility += u128::from(rows * all.saturating_sub(size.into()));
            cost.loss += u128::from(rows) * scale.row;
        }
        for (column, level) in self.lattice.at(self.node).enumerate() {
            let codes = &*self.table.quasi[column];
            let spread = |(at, rows)| rows * level.spread(codes.get(at).copied().unwrap_or(0));
            cost.loss -= scale.unit[column] * u128::from(gone.clone().map(spread).sum::<u64>());
        }
        cost
    }

    /// `penalty` is the surcharge for the classes of which every part fails.
    fn cost(&self, penalty: Cost) -> Cost {
        let others = |&verdict| matches!(verdict, Verdict::Fails | Verdict::SomePartFails);
        let extra =
            if self.verdicts.iter().any(others) { self.surcharge(Verdict::Fails) } else { penalty };
        Cost {
            loss: self.lattice.loss(self.node) + extra.loss,
            discernibility: self.floor + extra.discernibility,
        }
    }
}

fn positions(values: &[u32], wanted: impl Fn(u32) -> bool) -> Vec<u32> {
    let (mut positions, mut found) = (vec![0; values.len()], 0);
    for (at, &value) in (0..).zip(values) {
        positions[found] = at;
        found += usize::from(wanted(value));
    }
    positions.truncate(found);
    positions
}

/// The rows in classes of fewer than `k`, and the floor.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn sum_up(sizes: &[u32], k: u32, rows: u32) -> (u64, u64) {
    let (mut small, mut floor) = (0, 0);
    for &size in sizes {
        small += if size < k { size } else { 0 };
        floor += u64::from(size) * u64::from(size.max(k.min(rows)));
    }
    (small.into(), floor)
}
