//! Branch and bound over regions of the lattice: all the nodes between a finest and a coarsest.
//!
//! The finest node bounds what generalizing costs in the region, and the coarsest what dropping
//! rows does. Neither feasibility nor cost is taken to be monotone; only [`Bounds`] are.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rayon::Scope;

use super::count::{self, Bounds, Cost};
use super::lattice::Lattice;
use super::record::{Record, Score};
use super::table::Table;
use super::{Goal, Metric};
use crate::Result;

/// A region of fewer nodes does not repay a table of its own.
const WORTH_ROLLING_UP: usize = 8;

pub struct Search<'a> {
    pub lattice: &'a Lattice<'a>,
    pub record: Record,
    metric: Metric,
    limit: u64,
    deadline: Option<Instant>,
    /// The order in which columns are split.
    order: Vec<usize>,
    counted: AtomicU64,
}

#[derive(Clone)]
struct Region<'a> {
    /// Rolled up no further than `low`.
    table: Arc<Table<'a>>,
    low: Vec<usize>,
    high: Vec<usize>,
    bounds: Bounds,
    /// Whether that corner has moved since it was last counted.
    new_low: bool,
    new_high: bool,
}

/// What the workers of one proof share.
struct Attempt {
    last_visit: u64,
    workers: AtomicUsize,
    settled: Mutex<Result<bool>>,
}

impl<'a> Search<'a> {
    pub fn new(lattice: &'a Lattice, goal: &Goal, deadline: Option<Instant>) -> Self {
        // Columns of many values go first: they shrink the tables, and decide the most.
        let mut order: Vec<_> = (0..lattice.levels.len()).collect();
        order.sort_by_key(|&column| std::cmp::Reverse(lattice.levels[column][0].groups));
        let (record, counted) = (Record::new(&lattice.top()), AtomicU64::new(0));
        let limit = goal.max_suppressed.min(lattice.rows - 1);
        Self { lattice, record, metric: goal.metric, limit, deadline, order, counted }
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn score(&self, node: &[usize], cost: Cost) -> Score {
        let loss = self.lattice.scale.rounded(cost.loss);
        let metric = if self.metric == Metric::Loss { loss } else { cost.discernibility };
        Score { metric, loss, height: node.iter().sum(), node: node.to_vec() }
    }

    /// Counts and records `node`, and returns its score if it is feasible.
    pub fn visit(&self, table: &Table, node: &[usize]) -> Result<(Bounds, Option<Score>)> {
        let (bounds, cost) = count::count(self.lattice, table, node, self.limit)?;
        let score = cost.map(|cost| self.score(node, cost));
        self.record.add(node, bounds, score.as_ref());
        self.counted.fetch_add(1, Relaxed);
        Ok((bounds, score))
    }

    /// Whether the whole lattice was settled in time, and within about `visits`.
    pub fn prove(&self, visits: u64) -> Result<bool> {
        let (table, high) = (Arc::new(Table::of(self.lattice)), self.lattice.top());
        let (low, bounds) = (vec![0; high.len()], Bounds::default());
        let all = Region { table, low, high, bounds, new_low: false, new_high: true };
        let attempt = Attempt {
            last_visit: self.counted.load(Relaxed).saturating_add(visits),
            workers: AtomicUsize::new(0),
            settled: Mutex::new(Ok(true)),
        };
        rayon::scope(|scope| self.spawn(scope, &attempt, all));
        attempt.settled.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn<'s>(&'s self, scope: &Scope<'s>, attempt: &'s Attempt, region: Region<'s>) {
        attempt.workers.fetch_add(1, Relaxed);
        scope.spawn(move |scope| {
            let own = self.settle(scope, attempt, region);
            attempt.workers.fetch_sub(1, Relaxed);
            let mut settled = attempt.settled.lock().unwrap_or_else(PoisonError::into_inner);
            if own != Ok(true) && settled.is_ok() {
                *settled = own;
            }
        });
    }

    /// Goes depth first, coarser half first, and hands its largest waiting region to an idle thread.
    fn settle<'s>(
        &'s self,
        scope: &Scope<'s>,
        attempt: &'s Attempt,
        region: Region<'s>,
    ) -> Result<bool> {
        let mut waiting = VecDeque::from([region]);
        while let Some(mut region) = waiting.pop_back() {
            self.lattice.stop.check()?;
            self.trim(&mut region);
            self.record.recall(&region.low, &region.high, &mut region.bounds);
            if self.is_beaten(&region) {
                continue;
            }
            if self.is_late() || self.counted.load(Relaxed) > attempt.last_visit {
                return Ok(false);
            }
            let idle = attempt.workers.load(Relaxed) < rayon::current_num_threads();
            let spare = waiting.iter().position(|other| idle && other.table.is_shareable());
            if let Some(spare) = spare.and_then(|at| waiting.remove(at)) {
                self.spawn(scope, attempt, spare);
            }
            self.count_corners(&mut region)?;
            let open = self.order.iter().find(|&&column| region.low[column] < region.high[column]);
            if let Some(&column) = open.filter(|_| !self.is_beaten(&region)) {
                waiting.extend(region.halve(column));
            }
        }
        Ok(true)
    }

    fn count_corners(&self, region: &mut Region) -> Result<()> {
        if region.new_low && region.nodes() >= WORTH_ROLLING_UP {
            if let Some(rolled) = region.table.roll_up(self.lattice, &region.low)? {
                region.table = Arc::new(rolled);
            }
            if self.metric == Metric::Discernibility {
                region.bounds.floor = count::floor(self.lattice, &region.table, &region.low)?;
            }
        }
        if region.new_high && !self.is_beaten(region) {
            region.bounds.inherit_from_coarser(&self.visit(&region.table, &region.high)?.0);
        }
        Ok(())
    }

    /// Cuts off the levels that lose too much even with every other column at its finest.
    fn trim(&self, region: &mut Region) {
        if self.metric != Metric::Loss {
            return;
        }
        let (lattice, ceiling) = (self.lattice, self.record.ceiling());
        let least = lattice.loss(&region.low) + region.bounds.penalty.loss;
        for (column, (&low, high)) in region.low.iter().zip(&mut region.high).enumerate() {
            let others = least - lattice.column_loss(column, low);
            let loss = |level| lattice.scale.rounded(others + lattice.column_loss(column, level));
            while *high > low && loss(*high) > ceiling {
                *high -= 1;
                region.new_high = true;
            }
        }
    }

    fn is_beaten(&self, Region { low, bounds, .. }: &Region) -> bool {
        let least = Cost {
            loss: self.lattice.loss(low) + bounds.penalty.loss,
            discernibility: bounds.floor + bounds.penalty.discernibility,
        };
        bounds.hopeless || self.record.beats(&self.score(low, least))
    }
}

impl Region<'_> {
    fn nodes(&self) -> usize {
        let sides = self.low.iter().zip(&self.high).map(|(low, high)| high - low + 1);
        sides.fold(1, usize::saturating_mul)
    }

    /// The finer and the coarser half of a region whose corners have been dealt with.
    fn halve(self, column: usize) -> [Self; 2] {
        let middle = self.low[column].midpoint(self.high[column]);
        let mut coarse = Self { new_low: true, new_high: false, ..self.clone() };
        let mut fine = Self { new_low: false, new_high: true, ..self };
        (fine.high[column], coarse.low[column]) = (middle, middle + 1);
        [fine, coarse]
    }
}
