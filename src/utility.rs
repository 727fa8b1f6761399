//! What an anonymization left of each column, and of each pair of columns.
//!
//! The values of a column are in an order in which each label stands for one run of them. A dropped
//! row stands for all values.

use rayon::prelude::*;

use crate::error::require;
use crate::{Result, Stop};

/// A column of the entries, which are the distinct rows of a table.
pub struct Recoded<'a> {
    /// The true value and the released label of each entry.
    pub value: &'a [u32],
    pub label: &'a [u32],
    /// The place of each value in the order, and the first and last place of each label.
    pub places: &'a [u32],
    pub first: &'a [u32],
    pub last: &'a [u32],
}

pub struct Entries<'a> {
    pub rows: &'a [u64],
    pub kept: Option<&'a [bool]>,
    pub columns: Vec<Recoded<'a>>,
}

/// Counts of rows, which add up over partitions.
pub struct Tally {
    /// For each value: all its rows, those that were dropped, and those whose label says nothing.
    pub rows: Vec<u64>,
    pub dropped: Vec<u64>,
    pub blanked: Vec<u64>,
    /// For each label, the kept rows whose true value it stands for.
    pub covered: Vec<u64>,
}

impl Entries<'_> {
    fn is_kept(&self, entry: usize) -> bool {
        self.kept.is_none_or(|kept| kept[entry])
    }

    /// Refuses entries that cannot be measured. The label of a dropped row is never looked at.
    pub fn check(&self) -> Result<()> {
        let entries = self.rows.len();
        let is_aligned = self.kept.is_none_or(|kept| kept.len() == entries);
        let is_valid = |column: &Recoded| {
            let &Recoded { value, label, places, first, last } = column;
            let is_known = |(entry, &label): (usize, &u32)| {
                (label as usize) < first.len() || !self.is_kept(entry)
            };
            let is_value = |&code: &u32| (code as usize) < places.len();
            value.len() == entries
                && label.len() == entries
                && first.len() == last.len()
                && [value, places, first, last].iter().all(|codes| codes.iter().all(is_value))
                && label.iter().enumerate().all(is_known)
        };
        let holds = is_aligned && self.columns.par_iter().all(is_valid);
        require(holds, "The entries do not match their values and labels.")
    }

    pub fn tally(&self) -> Vec<Tally> {
        self.columns.par_iter().map(|column| self.tally_column(column)).collect()
    }

    fn tally_column(&self, column: &Recoded) -> Tally {
        let zeros = || vec![0; column.places.len()];
        let covered = vec![0; column.first.len()];
        let mut tally = Tally { rows: zeros(), dropped: zeros(), blanked: zeros(), covered };
        for (entry, &rows) in self.rows.iter().enumerate() {
            let (value, label) = (column.value[entry] as usize, column.label[entry] as usize);
            tally.rows[value] += rows;
            if !self.is_kept(entry) {
                tally.dropped[value] += rows;
                continue;
            }
            let (first, last) = (column.first[label], column.last[label]);
            if (first..=last).contains(&column.places[value]) {
                tally.covered[label] += rows;
            }
            if (last - first) as usize + 1 == column.places.len() {
                tally.blanked[value] += rows;
            }
        }
        tally
    }

    /// For each pair of columns, in the order (0, 1), (0, 2), ..., the total variation distance
    /// between the true two-way table and the one in which each row is spread evenly over its runs.
    ///
    /// A column with more than `bins` values is cut into that many runs of them.
    pub fn two_way_errors(&self, bins: u8, stop: &Stop) -> Result<Vec<f64>> {
        let axes: Vec<Axis> = self.columns.par_iter().map(|each| self.axis(each, bins)).collect();
        let count = axes.len();
        let pairs: Vec<_> = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))).collect();
        let weights: Vec<f64> = self.rows.iter().map(|&rows| rows as f64).collect();
        let error = |&(a, b): &(usize, usize)| {
            stop.check().map(|()| two_way_error(&axes[a], &axes[b], &weights))
        };
        pairs.par_iter().map(error).collect()
    }

    fn axis(&self, column: &Recoded, most: u8) -> Axis {
        let values = column.places.len();
        let bins = values.min(most.into());
        let bin = |&place: &u32| (place as usize * bins / values) as u8;
        let [places, first, last] = [column.places, column.first, column.last]
            .map(|places| places.iter().map(bin).collect::<Vec<_>>());
        let cell = |entry: usize| {
            let (truth, label) =
                (places[column.value[entry] as usize], column.label[entry] as usize);
            let (first, last) = match self.is_kept(entry) {
                true => (first[label], last[label]),
                false => (0, bins as u8 - 1),
            };
            let is_exact = first == truth && last == truth;
            Cell { truth, first, end: last + 1, is_exact }
        };
        Axis { bins, cells: (0..self.rows.len()).map(cell).collect() }
    }
}

struct Axis {
    bins: usize,
    cells: Vec<Cell>,
}

/// The bin of a true value, and the bins from `first` up to `end` that its label stands for.
#[derive(Clone, Copy)]
struct Cell {
    truth: u8,
    first: u8,
    end: u8,
    is_exact: bool,
}

/// A rectangle is added at its four corners, and running sums then fill it in.
fn two_way_error(down: &Axis, across: &Axis, weights: &[f64]) -> f64 {
    let width = across.bins + 1;
    let at = |row: u8, column: u8| usize::from(row) * width + usize::from(column);
    let mut corners = vec![0.0; (down.bins + 1) * width];
    let mut truth = corners.clone();
    for ((a, b), &weight) in down.cells.iter().zip(&across.cells).zip(weights) {
        if !(a.is_exact && b.is_exact) {
            truth[at(a.truth, b.truth)] += weight;
            let share = weight / (f64::from(a.end - a.first) * f64::from(b.end - b.first));
            corners[at(a.first, b.first)] += share;
            corners[at(a.first, b.end)] -= share;
            corners[at(a.end, b.first)] -= share;
            corners[at(a.end, b.end)] += share;
        }
    }
    let (mut spread, mut distance) = (vec![0.0; width], 0.0);
    for (corners, truth) in corners.chunks(width).zip(truth.chunks(width)) {
        let mut running = 0.0;
        for ((spread, corner), truth) in spread.iter_mut().zip(corners).zip(truth) {
            running += corner;
            *spread += running;
            distance += f64::abs(*spread - truth);
        }
    }
    distance / weights.iter().sum::<f64>() / 2.0
}
