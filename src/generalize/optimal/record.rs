//! What the threads of a search know together: the best node, and the bounds of recent ones.

use std::collections::VecDeque;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use super::count::Bounds;

/// Reading more would cost more than the counting that it saves.
const REMEMBERED: usize = 4096;

/// The order of merit, least first. Lower bounds on the fields make a lower bound on the whole.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score {
    pub metric: u128,
    pub loss: u64,
    pub height: usize,
    pub node: Vec<usize>,
}

#[derive(Default)]
struct Known {
    best: Option<Score>,
    recent: VecDeque<(u128, Bounds)>,
}

pub struct Record {
    /// Where each column starts in a node's mask; `None` if the levels do not fit one.
    offsets: Option<Vec<usize>>,
    known: RwLock<Known>,
}

impl Record {
    pub fn new(top: &[usize]) -> Self {
        let offsets = (0..top.len()).map(|column| top[..column].iter().sum()).collect();
        let fits = top.iter().sum::<usize>() < 128;
        Self { offsets: fits.then_some(offsets), known: RwLock::default() }
    }

    /// One bit for each level climbed, so that a finer node's bits are a subset.
    fn mask(&self, node: &[usize]) -> Option<u128> {
        let columns = self.offsets.as_ref()?.iter().zip(node);
        Some(columns.map(|(offset, level)| ((1 << level) - 1) << offset).sum())
    }

    fn read(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// `score` is `None` for a node that is not feasible.
    pub fn add(&self, node: &[usize], bounds: Bounds, score: Option<&Score>) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if score.is_some_and(|score| known.best.as_ref().is_none_or(|best| score < best)) {
            known.best = score.cloned();
        }
        if known.recent.len() == REMEMBERED {
            known.recent.pop_front();
        }
        known.recent.extend(self.mask(node).map(|mask| (mask, bounds)));
    }

    /// Tightens `bounds` for all the nodes from `low` to `high`.
    pub fn recall(&self, low: &[usize], high: &[usize], bounds: &mut Bounds) {
        let Some((low, high)) = self.mask(low).zip(self.mask(high)) else { return };
        for (node, known) in &self.read().recent {
            if high & !node == 0 {
                bounds.inherit_from_coarser(known);
            }
            if node & !low == 0 {
                bounds.floor = bounds.floor.max(known.floor);
            }
        }
    }

    /// Whether nothing that scores `bound` or more can improve on the best.
    pub fn beats(&self, bound: &Score) -> bool {
        self.read().best.as_ref().is_some_and(|best| best <= bound)
    }

    /// The metric of the best node, or the greatest possible.
    pub fn ceiling(&self) -> u128 {
        self.read().best.as_ref().map_or(u128::MAX, |best| best.metric)
    }

    pub fn best(&self) -> Option<Vec<usize>> {
        self.read().best.as_ref().map(|best| best.node.clone())
    }
}
