//! The least cost of many columns, by Lagrangian relaxation.
//!
//! Charging a penalty for each column, instead of limiting their number, takes one pruned pass
//! (PELT, Killick et al. 2012) where the limit takes one full pass a column. Every penalty gives a
//! lower bound. One that yields the wanted number of columns gives the answer; if none does, the
//! bound leaves few edges for the dynamic programme.

use super::histogram::Histogram;
use super::layers::{Gate, least_costs};
use crate::{Result, Stop};

/// Penalties tried at most. The answer is exact whichever is the last.
const ROUNDS: usize = 24;
/// A gap, in nats, that is cheaper to close than to narrow with another penalty.
const CLOSE: f64 = 0.1;

/// A partition that is the best for its number of columns.
#[derive(Clone, Copy)]
struct Partition {
    columns: usize,
    cost: f64,
}

/// The solution for one penalty.
struct Relaxed {
    penalty: f64,
    /// The least cost with penalties up to each edge.
    charged: Vec<f64>,
    best: Partition,
}

impl Relaxed {
    /// No partition into at most `columns` costs less.
    fn bound(&self, columns: usize) -> f64 {
        self.best.cost + self.penalty * (self.best.columns as f64 - columns as f64)
    }
}

/// The least cost of at most `columns` columns, or `ceiling` if that is lower.
///
/// There must be more strips than columns; `finest` is the cost of one column for each.
pub fn least_cost(
    histogram: &Histogram,
    columns: usize,
    finest: f64,
    ceiling: f64,
    stop: &Stop,
) -> Result<f64> {
    let strips = histogram.strips();
    let mut few = Partition { columns: 1, cost: histogram.cost(0, strips) };
    let mut many = Partition { columns: strips, cost: finest };
    let mut penalty = gain_from_noise(histogram.rows());
    let mut round = 0;
    loop {
        let relaxed = relax(histogram, penalty, stop)?;
        let found = relaxed.best;
        let is_new = few.columns < found.columns && found.columns < many.columns;
        if is_new {
            *(if found.columns <= columns { &mut few } else { &mut many }) = found;
        }
        let known = ceiling.min(few.cost);
        if known <= relaxed.bound(columns).max(many.cost) + histogram.tolerance() {
            return Ok(known);
        }
        round += 1;
        let chord = (few.cost - many.cost) / (many.columns - few.columns) as f64;
        let is_close = known - relaxed.bound(columns) < CLOSE;
        if is_close || round == ROUNDS || (!is_new && penalty == chord) {
            return close_gap(histogram, columns, &relaxed, known, stop);
        }
        // A chord to a trivial partition overshoots, and a high penalty prunes little.
        let guess = round < 5 && (few.columns == 1 || many.columns == strips);
        let excess = found.columns as f64 / columns as f64;
        penalty = if guess { penalty * excess.powf(0.2) } else { chord };
    }
}

/// About what a well-placed cut gains on independent data: the first penalty to try.
fn gain_from_noise(rows: usize) -> f64 {
    let freedom = (rows - 1) as f64;
    0.5 * freedom + 0.6 * freedom.sqrt() + 1.5
}

/// Finds the partition with the least cost plus `penalty` for each column.
fn relax(histogram: &Histogram, penalty: f64, stop: &Stop) -> Result<Relaxed> {
    let strips = histogram.strips();
    let mut charged = vec![0.0; strips + 1];
    let mut columns = vec![0; strips + 1];
    let mut starts = vec![(0, 0.0)];
    for end in 1..=strips {
        stop.check()?;
        let at_end = histogram.at(end);
        let (mut best, mut least) = (0, f64::INFINITY);
        for (start, total) in &mut starts {
            *total = charged[*start] + histogram.cost_between(histogram.at(*start), at_end);
            (best, least) = if *total < least { (*start, *total) } else { (best, least) };
        }
        charged[end] = least + penalty;
        columns[end] = columns[best] + 1;
        // A start that is a whole penalty behind can never beat a cut at `end`.
        starts.retain(|&(_, total)| total < charged[end]);
        starts.push((end, 0.0));
    }
    let (columns, total) = (columns[strips], charged[strips]);
    let best = Partition { columns, cost: total - penalty * columns as f64 };
    Ok(Relaxed { penalty, charged, best })
}

/// The least cost of at most `columns` columns, or `known` if that is lower.
///
/// An edge's slack is how much forcing a cut there adds to the relaxed optimum. A partition that
/// cuts there costs at least the bound plus that slack, so most edges can be left out. The same
/// holds for a whole column, so each can start only a few edges before its end.
fn close_gap(
    histogram: &Histogram,
    columns: usize,
    forward: &Relaxed,
    mut known: f64,
    stop: &Stop,
) -> Result<f64> {
    let strips = histogram.strips();
    let backward = relax(&histogram.reversed(), forward.penalty, stop)?;
    let slack = |edge: usize| {
        forward.charged[edge] + backward.charged[strips - edge] - forward.charged[strips]
    };
    let column_slack = |from: usize, to: usize| {
        let column = histogram.cost(from, to) + forward.penalty;
        forward.charged[from] + column - forward.charged[to] + slack(to)
    };
    let bound = forward.bound(columns);
    let mut allowed = (known - bound).min(CLOSE);
    loop {
        let is_allowed = |slack: f64| slack <= allowed + histogram.tolerance();
        let inner = (1..strips).filter(|&edge| is_allowed(slack(edge)));
        let mut gates = vec![Gate::at(0)];
        for edge in inner.chain([strips]) {
            stop.check()?;
            let too_early = |from: &&Gate| !is_allowed(column_slack(from.leave, edge));
            let earliest = gates.iter().take_while(too_early).count();
            gates.push(Gate { earliest, ..Gate::at(edge) });
        }
        known = known.min(least_costs(histogram, &gates, columns, stop)?[columns]);
        if known - bound <= allowed {
            return Ok(known);
        }
        allowed = known - bound;
    }
}
