//! The dynamic programme of the paper's OptimizeXAxis, sixteen numbers of columns at a time.
//!
//! Costs are computed as they are needed, so memory is linear in the number of gates.

use multiversion::multiversion;

use super::histogram::Histogram;
use crate::{Result, Stop};

/// Layers that one sweep holds in vector registers.
pub const LANES: usize = 16;

/// A place to cut: one column ends at edge `enter`, the next starts at edge `leave`, and the
/// strips between them cost `toll`.
#[derive(Clone, Copy)]
pub struct Gate {
    pub enter: usize,
    pub leave: usize,
    pub toll: f64,
    /// The first of the gates at which the column that ends here may start.
    pub earliest: usize,
}

impl Gate {
    /// A plain cut.
    pub fn at(edge: usize) -> Self {
        Gate { enter: edge, leave: edge, toll: 0.0, earliest: 0 }
    }
}

/// Entry `l` is the least cost of at most `l` columns that meet at gates, for `l <= columns`.
///
/// The gates are in order, from a plain cut at the first edge to one at the last.
pub fn least_costs(
    histogram: &Histogram,
    gates: &[Gate],
    columns: usize,
    stop: &Stop,
) -> Result<Vec<f64>> {
    let mut layer = vec![f64::INFINITY; gates.len()];
    let mut least = vec![f64::INFINITY];
    while least.len() <= columns {
        least.extend(sweep(histogram, gates, &mut layer, stop)?);
    }
    least.truncate(columns + 1);
    Ok(least)
}

/// Advances `layer`, the least cost up to each gate, by [`LANES`] columns. Returns the least cost
/// up to the last gate after each of them.
#[multiversion(targets("x86_64+avx2"))]
fn sweep(
    histogram: &Histogram,
    gates: &[Gate],
    layer: &mut [f64],
    stop: &Stop,
) -> Result<[f64; LANES]> {
    let mut reached = Vec::with_capacity(gates.len());
    reached.push([0.0; LANES]);
    let mut costs = vec![0.0; gates.len()];
    let mut least = [0.0; LANES];
    for (index, gate) in gates.iter().enumerate().skip(1) {
        stop.check()?;
        let end = histogram.at(gate.enter);
        for (cost, earlier) in costs.iter_mut().zip(&gates[gate.earliest..index]) {
            *cost = histogram.cost_between(histogram.at(earlier.leave), end);
        }
        least = min_plus(&reached[gate.earliest..], &costs);
        least.iter_mut().for_each(|cost| *cost += gate.toll);
        let mut shifted = [layer[index]; LANES];
        shifted[1..].copy_from_slice(&least[..LANES - 1]);
        reached.push(shifted);
        layer[index] = least[LANES - 1];
    }
    Ok(least)
}

/// In each lane, the least `reached[i] + costs[i]`.
#[inline(always)]
fn min_plus(reached: &[[f64; LANES]], costs: &[f64]) -> [f64; LANES] {
    let mut least = [f64::INFINITY; LANES];
    for (reached, cost) in reached.iter().zip(costs) {
        for (least, reached) in least.iter_mut().zip(reached) {
            // Unlike `f64::min`, which minds NaN, this is one instruction.
            *least = if *least < reached + cost { *least } else { reached + cost };
        }
    }
    least
}
