//! How many classes there are of each size. Histograms of disjoint sets of classes merge.

use std::collections::BTreeMap;

const SMALL: usize = 1024;

pub struct SizeHistogram {
    small: Vec<u64>,
    large: BTreeMap<u32, u64>,
}

impl Default for SizeHistogram {
    fn default() -> Self {
        Self { small: vec![0; SMALL], large: BTreeMap::new() }
    }
}

impl SizeHistogram {
    /// Adds classes of these sizes. Those of size zero are not reported.
    pub(super) fn extend(&mut self, sizes: &[u32]) {
        // The commonest sizes are counted in registers, and a whole run of them at once.
        for run in sizes.chunks(32) {
            if run.iter().fold(0, |any, size| any | size) <= 1 {
                self.small[1] += u64::from(run.iter().sum::<u32>());
            } else {
                run.iter().for_each(|&size| self.add(size, 1));
            }
        }
    }

    #[inline]
    fn add(&mut self, size: u32, classes: u64) {
        match self.small.get_mut(size as usize) {
            Some(count) => *count += classes,
            None => *self.large.entry(size).or_default() += classes,
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(size, classes)| self.add(size, classes));
    }

    /// Each size that occurs, ascending, with its number of classes.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        let small = (0..).zip(self.small.iter().copied()).skip(1).filter(|&(_, count)| count > 0);
        small.chain(self.large.iter().map(|(&size, &count)| (size, count)))
    }

    pub fn smallest(&self) -> Option<u32> {
        self.iter().next().map(|(size, _)| size)
    }
}
