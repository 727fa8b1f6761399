//! Where a grid's columns may end: the paper's clumps and superclumps.
//!
//! A clump is a run of x levels whose points all lie in one grid row, or a single level that spans
//! several. No best grid cuts inside a clump.

use super::equipartition::{Bins, equipartition, running_totals};
use super::histogram::{Histogram, NLogN};
use super::joint::{Cell, Joint};
use crate::{Result, Stop};

/// The cells whose rows are looked up together.
const RUN: usize = 256;

/// A pair with y as the axis of rows and x as the axis of columns, indexed for any number of rows.
pub struct Orientation<'a> {
    joint: &'a Joint,
    x_totals: Vec<u32>,
    y_totals: Vec<u32>,
    /// The index of each x level's first cell, then the number of cells.
    first_cells: Vec<u32>,
    /// The least and greatest y of levels `x` and `x + 1` together.
    spans: Vec<[u32; 2]>,
}

impl<'a> Orientation<'a> {
    pub fn new(joint: &'a Joint) -> Self {
        let lengths: Vec<_> = joint.by_x().map(|cells| cells.len() as u32).collect();
        let first_cells = running_totals(&lengths);
        let y = |cell: u32| joint.cells[cell as usize].y;
        let span = |at: &[u32]| [y(at[0]).min(y(at[1])), y(at[1] - 1).max(y(at[2] - 1))];
        Orientation {
            joint,
            x_totals: running_totals(&joint.x_sizes),
            y_totals: running_totals(&joint.y_sizes),
            spans: first_cells.windows(3).map(span).collect(),
            first_cells,
        }
    }

    /// Counts the points in at most `strips` superclumps, and at most each number of equal `rows`.
    /// Numbers of rows that cut the axis alike give one histogram.
    ///
    /// One pass serves them all. It counts in the fine rows between the edges of all grids, and
    /// stops at the first grid's strips. The other grids have their edges within a few points of
    /// those stations, unless clumps are long.
    pub fn histograms<'t>(
        &self,
        rows: &[usize],
        strips: usize,
        n_log_n: &'t NLogN,
        stop: &Stop,
    ) -> Result<Vec<Histogram<'t>>> {
        let cut = |&rows: &usize| equipartition(&self.y_totals, rows, |_| true);
        let mut row_edges: Vec<_> = rows.iter().map(cut).collect();
        row_edges.dedup();
        let mut fine_edges = row_edges.concat();
        fine_edges.sort();
        fine_edges.dedup();
        let fine_of = Bins::new(&fine_edges);
        let grid = |row_edges: &Vec<usize>| {
            stop.check()?;
            Ok(Grid::new(self, row_edges, &fine_of, strips, n_log_n))
        };
        let mut grids: Vec<_> = row_edges.iter().map(grid).collect::<Result<_>>()?;

        let stations = grids[0].edges.clone();
        let (mut counts, mut below) = (vec![0; fine_edges.len() - 1], vec![0; fine_edges.len()]);
        let mut run = [0; RUN];
        for (index, &station) in stations.iter().enumerate() {
            stop.check()?;
            // In one loop, each look-up could wait to learn where the count before it is stored.
            for cells in self.cells(stations[index.saturating_sub(1)], station).chunks(RUN) {
                for (row, cell) in run.iter_mut().zip(cells) {
                    *row = fine_of.of(cell.y);
                }
                run.iter().zip(cells).for_each(|(&row, cell)| counts[row] += cell.count);
            }
            below[1..].iter_mut().zip(&counts).fold(0, |total, (below, count)| {
                *below = total + count;
                *below
            });
            let halfway = stations.get(index + 1).map(|next| (station + next).div_ceil(2));
            for grid in &mut grids {
                grid.count_until(halfway.unwrap_or(usize::MAX), self, station, &below);
            }
        }
        Ok(grids.into_iter().map(|grid| grid.histogram).collect())
    }

    /// The cells between two edges of x.
    fn cells(&self, from: usize, to: usize) -> &[Cell] {
        &self.joint.cells[self.first_cells[from] as usize..self.first_cells[to] as usize]
    }

    /// The edges of the clumps or, if there are over `limit`, of that many equal runs of them.
    fn superclumps(&self, row_of: &Bins, limit: usize) -> Vec<usize> {
        let ends_clump = |edge: usize| {
            let [low, high] = self.spans[edge - 1];
            row_of.of(low) != row_of.of(high)
        };
        let levels = self.joint.x_sizes.len();
        let mut edges = vec![0];
        edges.extend((1..levels).filter(|&edge| ends_clump(edge)).take(limit));
        if edges.len() > limit {
            return equipartition(&self.x_totals, limit, ends_clump);
        }
        edges.push(levels);
        edges
    }
}

/// A histogram that is being counted, from left to right.
struct Grid<'t> {
    histogram: Histogram<'t>,
    row_of: Bins,
    /// Where the edges of its rows stand among those of the fine rows.
    places: Vec<u32>,
    /// The edges of its strips, of which the first `done` are counted.
    edges: Vec<usize>,
    done: usize,
    /// The points in each row before the last of those.
    counts: Vec<u32>,
}

impl<'t> Grid<'t> {
    fn new(
        side: &Orientation,
        row_edges: &[usize],
        fine_of: &Bins,
        strips: usize,
        n_log_n: &'t NLogN,
    ) -> Self {
        let (rows, row_of) = (row_edges.len() - 1, Bins::new(row_edges));
        let edges = side.superclumps(&row_of, strips);
        let place = |&end: &usize| fine_of.of(end as u32 - 1) as u32 + 1;
        Grid {
            histogram: Histogram::zeros(rows, edges.len() - 1, n_log_n),
            places: std::iter::once(0).chain(row_edges[1..].iter().map(place)).collect(),
            counts: vec![0; rows],
            done: 1,
            row_of,
            edges,
        }
    }

    /// Counts up to each edge before `end`, from the edge before it or from the `station`, whichever
    /// is nearer. `below` has the points before the station that lie below each fine edge.
    fn count_until(&mut self, end: usize, side: &Orientation, station: usize, below: &[u32]) {
        while let Some(&edge) = self.edges.get(self.done).filter(|&&edge| edge < end) {
            let mut from = self.edges[self.done - 1];
            if edge.abs_diff(station) < edge - from {
                from = station;
                for (count, ends) in self.counts.iter_mut().zip(self.places.windows(2)) {
                    *count = below[ends[1] as usize] - below[ends[0] as usize];
                }
            }
            for cell in side.cells(from.min(edge), from.max(edge)) {
                let count = &mut self.counts[self.row_of.of(cell.y)];
                *count = if from < edge { *count + cell.count } else { *count - cell.count };
            }
            self.histogram.set(self.done, side.x_totals[edge], &self.counts);
            self.done += 1;
        }
    }
}
