//! Counts and fixed-point sums by group.
//!
//! Each row adds integers that depend on its own value alone and are bounded whatever it is, and
//! no sum can overflow. So neither order nor rounding changes what one row can do to a total.

use std::ops::Range;

use multiversion::multiversion;

use super::GroupedRows;
use super::rows::BLOCK;
use crate::error::require;
use crate::machine::zeroed;
use crate::table::Column;
use crate::{Result, Stop};

const UNIT_BITS: u32 = 30;
/// One, in fixed point. Fewer than 2^32 rows of it sum to less than 2^62.
pub const UNIT: i64 = 1 << UNIT_BITS;

/// A value's steps are `(value - origin) * factor`, rounded, and clipped to `least..=most`.
#[derive(Clone, Copy)]
pub struct Scale {
    origin: f64,
    factor: f64,
    least: f64,
    most: f64,
}

/// The steps of null and NaN.
const MISSING: i32 = i32::MIN;

impl Scale {
    pub fn new(origin: f64, factor: f64, least: i32, most: i32) -> Result<Self> {
        let ordered = -UNIT <= least.into() && least <= most && i64::from(most) <= UNIT;
        require(ordered && origin.is_finite() && factor.is_normal(), "The scale is unusable.")?;
        Ok(Self { origin, factor, least: least.into(), most: most.into() })
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn quantize(values: &[f64], scale: Scale, steps: &mut [i32]) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    const BIAS: f64 = (3u64 << 51) as f64;
    for (step, &value) in steps.iter_mut().zip(values) {
        let scaled = (value - scale.origin) * scale.factor;
        // NaN fails both comparisons, so it could not pass the limits either.
        let above = if scaled > scale.least { scaled } else { scale.least };
        let within = if above < scale.most { above } else { scale.most };
        *step = if value.is_nan() { MISSING } else { (within + BIAS).to_bits() as i32 };
    }
}

#[inline(always)]
fn with_steps(column: &Column, scale: Scale, rows: Range<usize>, visit: impl FnOnce(&[i32])) {
    let (mut values, mut steps, len) = ([0.0; BLOCK], [0; BLOCK], rows.len());
    column.read_floats(rows, &mut values[..len]);
    quantize(&values[..len], scale, &mut steps);
    visit(&steps[..len]);
}

#[multiversion(targets("x86_64+avx2"))]
fn add_moments(groups: &[u32], steps: &[i32], totals: &mut [[i64; 4]]) {
    for (&group, &step) in groups.iter().zip(steps) {
        let present = step != MISSING;
        let step = if present { i64::from(step) } else { 0 };
        let total = &mut totals[group as usize];
        total[0] += 1;
        total[1] += i64::from(present);
        total[2] += step;
        total[3] += (step * step) >> UNIT_BITS;
    }
}

impl GroupedRows {
    /// The rows of each group.
    pub fn counts(&self, stop: &Stop) -> Result<Vec<i64>> {
        self.totals(self.groups(), 1, stop, |counts, _, groups| {
            groups.iter().for_each(|&group| counts[group as usize] += 1);
        })
    }

    /// Four totals a group: its rows, those with a value, their steps, and the squares of their
    /// steps, each divided by [`UNIT`] and rounded down.
    pub fn moments(&self, column: &Column, scale: Scale, stop: &Stop) -> Result<Vec<i64>> {
        self.require_fit(column)?;
        self.totals(self.groups(), 4, stop, |totals, rows, groups| {
            with_steps(column, scale, rows, |steps| {
                add_moments(groups, steps, totals.as_chunks_mut().0);
            });
        })
    }

    /// For each group, or for all of them if `pooled`, how many values lie between each two
    /// successive `edges`. A bin holds its low edge, and the last holds its high edge too.
    pub fn histogram(
        &self,
        column: &Column,
        edges: &[f64],
        pooled: bool,
        stop: &Stop,
    ) -> Result<Vec<i64>> {
        self.require_fit(column)?;
        require(edges.len() >= 2, "A histogram needs two edges.")?;
        let (bins, tables) = (edges.len() - 1, if pooled { 1 } else { self.groups() });
        let (inner, range) = (&edges[1..bins], edges[0]..=edges[bins]);
        self.totals(tables, bins, stop, |counts, rows, groups| {
            let values = &mut [0.0; BLOCK][..rows.len()];
            column.read_floats(rows, values);
            for (&group, value) in groups.iter().zip(&*values) {
                let counted = (group as usize) < self.groups() && range.contains(value);
                let table = if !counted {
                    tables
                } else if pooled {
                    0
                } else {
                    group as usize
                };
                counts[table * bins + inner.partition_point(|edge| edge <= value)] += 1;
            }
        })
    }

    /// One level of a tree over each group's steps, read as `levels` hexadecimal digits: the values
    /// in each of the sixteen cells of each node that is open.
    ///
    /// The first level's nodes are the groups. `opened` lists, for each level above this one, the
    /// cells that are the next level's nodes.
    pub fn tree_level(
        &self,
        column: &Column,
        scale: Scale,
        levels: usize,
        opened: &[&[u32]],
        stop: &Stop,
    ) -> Result<Vec<i64>> {
        self.require_fit(column)?;
        require(opened.len() < levels && levels < 8, "The tree has no such level.")?;
        // Every level has one more node, for the values that are in no open one.
        let (mut nodes, mut descents) = (self.groups(), Vec::new());
        for cells in opened {
            require(cells.iter().all(|&cell| (cell as usize) < 16 * nodes), "No such cell.")?;
            let mut descent = vec![cells.len() as u32; 16 * (nodes + 1)];
            cells.iter().zip(0..).for_each(|(&cell, node)| descent[cell as usize] = node);
            descents.push(descent);
            nodes = cells.len();
        }
        let cell = |node: u32, step: i32, level: usize| {
            16 * node as usize + ((step as usize >> (4 * (levels - 1 - level))) & 15)
        };
        self.totals(nodes, 16, stop, |counts, rows, groups| {
            with_steps(column, scale, rows, |steps| {
                let mut at = [0; BLOCK];
                for ((node, &group), &step) in at.iter_mut().zip(groups).zip(steps) {
                    *node = if step == MISSING { self.groups() as u32 } else { group };
                }
                for (level, descent) in descents.iter().enumerate() {
                    for (node, &step) in at.iter_mut().zip(steps) {
                        *node = descent[cell(*node, step, level)];
                    }
                }
                for (&node, &step) in at.iter().zip(steps) {
                    counts[cell(node, step, descents.len())] += 1;
                }
            });
        })
    }

    /// Sums the workers' `tables` of `width` totals. `add` also gets a last table to waste.
    fn totals(
        &self,
        tables: usize,
        width: usize,
        stop: &Stop,
        add: impl Fn(&mut [i64], Range<usize>, &[u32]) + Sync,
    ) -> Result<Vec<i64>> {
        // Each worker needs totals of its own, so many totals get fewer workers.
        let len = (tables + 1).saturating_mul(width);
        let start = || zeroed::<i64>(len);
        let parts = self.fold(stop, len, start, |part, rows, groups| add(part, rows, groups))?;
        add_up(parts, tables * width)
    }

    pub(super) fn require_fit(&self, column: &Column) -> Result<()> {
        require(column.len() == self.len(), "The columns differ in length.")
    }
}

/// The first `len` totals of all workers together.
pub(super) fn add_up(mut parts: Vec<Vec<i64>>, len: usize) -> Result<Vec<i64>> {
    let mut totals = parts.pop().map_or_else(|| zeroed(len), Ok)?;
    totals.truncate(len);
    for part in parts {
        totals.iter_mut().zip(part).for_each(|(total, more)| *total += more);
    }
    Ok(totals)
}
