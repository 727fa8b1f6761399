//! Branch and bound over regions of the lattice: all the nodes between a finest and a coarsest.
//!
//! The finest node bounds what generalizing costs in the region, and the coarsest what dropping
//! rows does. Neither feasibility nor cost is taken to be monotone; only [`Bounds`] are.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rayon::Scope;

use super::best_first::BestFirst;
use super::count::{Bounds, Cost, NodeCounter};
use super::lattice::Lattice;
use super::record::{Record, Score};
use super::table::{Table, Whole};
use super::{FrequencySet, Goal, Metric};
use crate::Result;

/// Up to this many nodes, branch and bound needs no help.
const SMALL_LATTICE: usize = 200_000;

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

pub struct Region<C> {
    /// Rolled up no further than `low`.
    pub table: Arc<C>,
    pub low: Vec<usize>,
    pub high: Vec<usize>,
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
        let metric = if self.metric == Metric::Loss { loss.into() } else { cost.discernibility };
        Score { metric, loss, height: node.iter().sum(), node: node.to_vec() }
    }

    /// Counts and records `node`, and returns its score if it is feasible.
    pub fn visit<C: NodeCounter>(
        &self,
        table: &C,
        node: &[usize],
    ) -> std::result::Result<(Bounds, Option<Score>), C::Error> {
        let (bounds, cost) = table.count(self.lattice, node, self.limit)?;
        let score = cost.map(|cost| self.score(node, cost));
        self.record.add(node, bounds, score.as_ref());
        self.counted.fetch_add(1, Relaxed);
        Ok((bounds, score))
    }

    /// Whether the whole lattice was settled in time.
    ///
    /// Coarser regions roll up to smaller tables. Those that are too large to hold are split on the
    /// calling thread, and each one that fits is brought into memory and settled there.
    pub fn run<F: FrequencySet>(&self, table: F) -> std::result::Result<bool, F::Error> {
        let (table, high, bounds) = (Arc::new(table), self.lattice.top(), Bounds::default());
        let low = vec![0; high.len()];
        let mut waiting = vec![Region { table, low, high, bounds, new_low: false, new_high: true }];
        while let Some(mut region) = waiting.pop() {
            if !self.is_open(&mut region) || (region.nodes() == 1 && !region.new_high) {
                continue;
            }
            if self.counted.load(Relaxed) > 0 && self.is_late() {
                return Ok(false);
            }
            if region.new_low {
                region.table = Arc::new(region.table.roll_up(&region.low)?);
            }
            let corners = region.with(Arc::new(()));
            let settled = region.table.in_memory(|quasi, entries, stop| {
                let whole = Whole::new(self.lattice, entries, stop)?;
                self.run_in_memory(&corners.with(Arc::new(Table::new(
                    self.lattice,
                    &whole,
                    quasi,
                )?)))
            })?;
            match settled {
                Some(true) => {}
                Some(false) => return Ok(false),
                None => waiting.extend(self.branch(region)?.into_iter().flatten()),
            }
        }
        Ok(true)
    }

    fn run_in_memory(&self, region: &Region<Table>) -> Result<bool> {
        let mut best_first = BestFirst::descend(self, region)?;
        if region.nodes() <= SMALL_LATTICE {
            return self.prove(region, u64::MAX);
        }
        // Nobody knows whether a proof is in reach, so the two take turns of growing length.
        let mut turn = 256u64;
        loop {
            best_first.improve(self, region, turn)?;
            let proven = self.prove(region, turn)?;
            if proven || self.is_late() {
                return Ok(proven);
            }
            turn = turn.saturating_mul(3);
        }
    }

    /// Whether the region was settled in time, and within about `visits`.
    fn prove(&self, region: &Region<Table>, visits: u64) -> Result<bool> {
        let all = region.with(region.table.clone());
        let attempt = Attempt {
            last_visit: self.counted.load(Relaxed).saturating_add(visits),
            workers: AtomicUsize::new(0),
            settled: Mutex::new(Ok(true)),
        };
        rayon::scope(|scope| self.spawn(scope, &attempt, all));
        attempt.settled.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn<'s>(&'s self, scope: &Scope<'s>, attempt: &'s Attempt, region: Region<Table<'s>>) {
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
        region: Region<Table<'s>>,
    ) -> Result<bool> {
        let mut waiting = VecDeque::from([region]);
        while let Some(mut region) = waiting.pop_back() {
            region.table.whole.stop.check()?;
            if !self.is_open(&mut region) {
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
            region.new_low &= region.nodes() >= WORTH_ROLLING_UP;
            if region.new_low
                && let Some(rolled) = region.table.roll_up(self.lattice, &region.low)?
            {
                region.table = Arc::new(rolled);
            }
            waiting.extend(self.branch(region)?.into_iter().flatten());
        }
        Ok(true)
    }

    /// Whether a better node may lie in the region, which is first narrowed by all that is known.
    fn is_open<C>(&self, region: &mut Region<C>) -> bool {
        self.trim(region);
        self.record.recall(&region.low, &region.high, &mut region.bounds);
        !self.is_beaten(region)
    }

    /// Counts the corners that have moved, and halves the region unless that settles it.
    fn branch<C: NodeCounter>(
        &self,
        mut region: Region<C>,
    ) -> std::result::Result<Option<[Region<C>; 2]>, C::Error> {
        if region.new_low && self.metric == Metric::Discernibility {
            region.bounds.floor = region.table.floor(self.lattice, &region.low)?;
        }
        if region.new_high && !self.is_beaten(&region) {
            region.bounds.inherit_from_coarser(&self.visit(&*region.table, &region.high)?.0);
        }
        let open = self.order.iter().find(|&&column| region.low[column] < region.high[column]);
        Ok(open.filter(|_| !self.is_beaten(&region)).map(|&column| region.halve(column)))
    }

    /// Cuts off the levels that lose too much even with every other column at its finest.
    fn trim<C>(&self, region: &mut Region<C>) {
        if self.metric != Metric::Loss {
            return;
        }
        let (lattice, ceiling) = (self.lattice, self.record.ceiling());
        let least = lattice.loss(&region.low) + region.bounds.penalty.loss;
        for (column, (&low, high)) in region.low.iter().zip(&mut region.high).enumerate() {
            let others = least - lattice.column_loss(column, low);
            let loss = |level| lattice.scale.rounded(others + lattice.column_loss(column, level));
            while *high > low && u128::from(loss(*high)) > ceiling {
                *high -= 1;
                region.new_high = true;
            }
        }
    }

    fn is_beaten<C>(&self, Region { low, bounds, .. }: &Region<C>) -> bool {
        let least = Cost {
            loss: self.lattice.loss(low) + bounds.penalty.loss,
            discernibility: bounds.floor + bounds.penalty.discernibility,
        };
        bounds.hopeless || self.record.beats(&self.score(low, least))
    }
}

impl<C> Region<C> {
    /// The same nodes, counted from another table.
    fn with<D>(&self, table: Arc<D>) -> Region<D> {
        let Self { bounds, new_low, new_high, .. } = *self;
        Region { table, low: self.low.clone(), high: self.high.clone(), bounds, new_low, new_high }
    }

    fn nodes(&self) -> usize {
        let sides = self.low.iter().zip(&self.high).map(|(low, high)| high - low + 1);
        sides.fold(1, usize::saturating_mul)
    }

    /// The finer and the coarser half of a region whose corners have been dealt with.
    fn halve(self, column: usize) -> [Self; 2] {
        let middle = self.low[column].midpoint(self.high[column]);
        let mut coarse = Self { new_low: true, new_high: false, ..self.with(self.table.clone()) };
        let mut fine = Self { new_low: false, new_high: true, ..self };
        (fine.high[column], coarse.low[column]) = (middle, middle + 1);
        [fine, coarse]
    }
}
