//! The best columns for fixed rows, skipping all work that cannot beat the best score so far.

use super::histogram::Histogram;
use super::layers::{Gate, LANES, least_costs};
use super::penalty;
use crate::{Result, Stop};

/// The greatest normalized mutual information of 2 to `columns` columns, or `floor` if greater.
pub fn best_score(histogram: &Histogram, columns: usize, floor: f64, stop: &Stop) -> Result<f64> {
    let (rows, strips) = (histogram.rows(), histogram.strips());
    if rows < 2 || strips < 2 {
        return Ok(floor);
    }
    let mut contest = Contest::new(histogram, floor);
    let mut columns = columns.min(strips);
    contest.try_two();
    if columns == 2 {
        return Ok(contest.best);
    }
    let finest = finest_costs(histogram);
    if columns == strips {
        contest.offer(columns, finest[strips]);
        columns = (columns - 1).min(rows - 1);
    } else if columns >= rows && columns > LANES {
        // From `rows` columns up the divisor is fixed, so only the most columns can win.
        if contest.would_win(columns, finest[strips]) {
            let ceiling = contest.ceiling(columns);
            let cost = penalty::least_cost(histogram, columns, finest[strips], ceiling, stop)?;
            contest.offer(columns, cost);
        }
        columns = rows - 1;
    }
    contest.try_up_to(columns, &finest, stop)?;
    Ok(contest.best)
}

/// The cost up to each edge when every strip is a column. No partition costs less.
fn finest_costs(histogram: &Histogram) -> Vec<f64> {
    let mut costs = vec![0.0; histogram.strips() + 1];
    for edge in 1..costs.len() {
        costs[edge] = costs[edge - 1] + histogram.cost(edge - 1, edge);
    }
    costs
}

/// The best score so far, and what a partition must cost to beat it.
struct Contest<'a> {
    histogram: &'a Histogram<'a>,
    /// The cost of a single column.
    whole: f64,
    points: f64,
    best: f64,
}

impl<'a> Contest<'a> {
    fn new(histogram: &'a Histogram, best: f64) -> Self {
        let whole = histogram.cost(0, histogram.strips());
        Contest { histogram, whole, points: histogram.points(), best }
    }

    /// The fall in cost that scores 1.
    fn scale(&self, columns: usize) -> f64 {
        self.points * (columns.min(self.histogram.rows()) as f64).ln()
    }

    fn ceiling(&self, columns: usize) -> f64 {
        self.whole - self.best * self.scale(columns)
    }

    fn would_win(&self, columns: usize, cost: f64) -> bool {
        cost < self.ceiling(columns) - self.histogram.tolerance()
    }

    fn offer(&mut self, columns: usize, cost: f64) {
        if self.would_win(columns, cost) {
            self.best = (self.whole - cost) / self.scale(columns);
        }
    }

    fn try_two(&mut self) {
        let (histogram, strips) = (self.histogram, self.histogram.strips());
        let costs = (1..strips).map(|edge| histogram.cost(0, edge) + histogram.cost(edge, strips));
        self.offer(2, costs.fold(self.whole, f64::min));
    }

    /// Tries 3 to `columns` columns: by ever finer bounds, and exactly for those still in the race.
    fn try_up_to(&mut self, columns: usize, finest: &[f64], stop: &Stop) -> Result<()> {
        let strips = self.histogram.strips();
        let mut open: Vec<_> =
            (3..=columns).filter(|&l| self.would_win(l, finest[strips])).collect();
        let mut width = usize::MAX;
        while let Some(&most) = open.last() {
            width = (width / 2).min(strips / (2 * most));
            if width < 2 {
                let gates: Vec<_> = (0..=strips).map(Gate::at).collect();
                let costs = least_costs(self.histogram, &gates, most, stop)?;
                open.iter().for_each(|&l| self.offer(l, costs[l]));
                break;
            }
            let bounds = least_costs(self.histogram, &blocks(finest, width), most, stop)?;
            open.retain(|&l| self.would_win(l, bounds[l]));
        }
        Ok(())
    }
}

/// Gates of `width` strips, inside which every further cut is free.
///
/// Any partition is refined by one that passes no more of these gates than it has cuts, so their
/// least cost is a lower bound, at `1 / width²` of the work.
fn blocks(finest: &[f64], width: usize) -> Vec<Gate> {
    let strips = finest.len() - 1;
    let inner = (0..strips).step_by(width).map(|enter| {
        let leave = (enter + width).min(strips);
        Gate { enter, leave, toll: finest[leave] - finest[enter], earliest: 0 }
    });
    [Gate::at(0)].into_iter().chain(inner).chain([Gate::at(strips)]).collect()
}
