//! Draws the cells of runs, row after row.

// Loops over lanes are indexed: a closure may not be inlined into code for another processor.
#![allow(clippy::needless_range_loop)]

use multiversion::multiversion;
use rayon::prelude::*;

use super::chances::in_lanes;
use super::memory::{MEMORIES, Memory};
use super::{is_below, require_runs};
use crate::error::require;
use crate::lanes::{LANES, Lanes, pick};
use crate::machine::zeroed;
use crate::noise::{Source, Stream};
use crate::{Result, Stop};

/// About so many rows are drawn from one stream.
const BATCH: usize = 1 << 13;
/// Runs that are stepped through together, so that the draws of one need not wait for each other.
const ABREAST: usize = 64;
/// A column's own slot, and then those of its memories.
const SLOTS: usize = 1 + MEMORIES;

/// The weight of each code in each context. A context is the groups of the codes in some slots.
///
/// The features have the first slots. Then each drawn column has one, and one for each memory.
pub struct Factor {
    pub given: Vec<(usize, Vec<u16>)>,
    pub weights: Vec<f32>,
}

/// A column whose codes have chances in proportion to the product of its factors.
pub struct Regression {
    pub size: u16,
    pub ordered: u16,
    /// Whether the first row of a run has the code `size`, for none.
    pub after_first: bool,
    /// An earlier column. Where it is 1 this repeats the last row, and where it is 0 it does not.
    pub repeats: Option<usize>,
    /// The codes that stand for one value, which a row that does not repeat it cannot have again.
    pub single: Vec<bool>,
    pub factors: Vec<Factor>,
}

/// A factor in lanes, with the offset that each code of each slot adds.
struct Laid {
    offsets: Vec<(usize, Vec<u32>)>,
    weights: Vec<Lanes>,
}

/// `limits` has the number of codes of each slot, or 0 if the slot is not known yet.
fn lay(factor: &Factor, size: usize, limits: &[usize]) -> Result<Laid> {
    let (weights, mut stride) = (in_lanes(&factor.weights, size)?, size.div_ceil(LANES));
    let mut offsets = Vec::new();
    for (slot, groups) in factor.given.iter().rev() {
        let known = limits.get(*slot).is_some_and(|&limit| limit > 0 && limit == groups.len());
        let next = stride * (usize::from(groups.iter().copied().max().unwrap_or(0)) + 1);
        require(known && next <= weights.len().min(1 << 30), "A factor does not fit its slots.")?;
        offsets.push((*slot, groups.iter().map(|&g| u32::from(g) * stride as u32).collect()));
        stride = next;
    }
    require(stride == weights.len(), "A factor does not fit its slots.")?;
    Ok(Laid { offsets, weights })
}

/// The codes of each column. Each of the `features` has a code for every row, and a size.
pub fn draw(
    columns: &[Regression],
    features: &[(&[u16], usize)],
    runs: &[u32],
    source: &Source,
    stop: &Stop,
) -> Result<Vec<Vec<u16>>> {
    let rows = runs.iter().map(|&run| run as usize).sum();
    let mut limits = Vec::new();
    for &(codes, size) in features {
        require_runs(runs, codes.len())?;
        require(is_below(codes, size), "A code is not below the size of its feature.")?;
        limits.push(size);
    }
    for column in columns {
        limits.push(0);
        limits.extend([usize::from(column.size) + 1; MEMORIES]);
    }
    let mut laid = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        let size = usize::from(column.size);
        let sound = column.ordered <= column.size
            && column.single.len() == size
            && column.repeats.is_none_or(|flag| flag < at)
            && !column.factors.is_empty();
        require(sound, "The columns do not form a model.")?;
        let factors = column.factors.iter().map(|factor| lay(factor, size, &limits));
        laid.push(factors.collect::<Result<Vec<_>>>()?);
        limits[features.len() + at * SLOTS] = size + 1;
    }

    let mut drawn = columns.iter().map(|_| zeroed(rows)).collect::<Result<Vec<Vec<u16>>>>()?;
    let mut rest: Vec<&mut [u16]> = drawn.iter_mut().map(Vec::as_mut_slice).collect();
    let (mut batches, mut first_run, mut first_row, mut taken) = (Vec::new(), 0, 0, 0);
    for (at, &run) in runs.iter().enumerate() {
        taken += run as usize;
        if (taken >= BATCH && at - first_run >= ABREAST) || at + 1 == runs.len() {
            let codes: Vec<_> = rest.iter_mut().filter_map(|c| c.split_off_mut(..taken)).collect();
            let own: Vec<_> = features.iter().map(|(c, _)| &c[first_row..][..taken]).collect();
            batches.push((&runs[first_run..=at], own, codes));
            (first_run, first_row, taken) = (at + 1, first_row + taken, 0);
        }
    }
    batches.into_par_iter().enumerate().try_for_each(|(number, (runs, features, mut codes))| {
        draw_batch(columns, &laid, &features, runs, &mut codes, &mut source.stream(number as u64));
        stop.check()
    })?;
    Ok(drawn)
}

#[multiversion(targets("x86_64+avx2"))]
fn draw_batch(
    columns: &[Regression],
    laid: &[Vec<Laid>],
    features: &[&[u16]],
    runs: &[u32],
    codes: &mut [&mut [u16]],
    random: &mut Stream,
) {
    let slot_of = |column: usize| features.len() + column * SLOTS;
    let mut slots = vec![[0u16; ABREAST]; slot_of(columns.len())];
    let blank: Vec<_> = columns.iter().map(|c| Memory::new(c.size, c.ordered)).collect();
    let mut memories: Vec<_> = blank.iter().map(|memory| vec![memory.clone(); ABREAST]).collect();
    let mut keys = vec![[0u32; ABREAST]; laid.iter().map(Vec::len).max().unwrap_or(0)];
    let widest = columns.iter().map(|c| usize::from(c.size).div_ceil(LANES)).max().unwrap_or(0);
    let mut product = vec![[0f32; LANES]; widest];
    let dice = random.halves(codes.iter().map(|column| column.len()).sum());
    let (mut waiting, mut dice) = (runs.iter().filter(|&&run| run > 0), dice.iter());
    // For each run under way: its first row, the row to draw, and its end.
    let (mut active, mut next_row) = (Vec::<(usize, usize, usize)>::new(), 0);
    loop {
        while active.len() < ABREAST
            && let Some(&run) = waiting.next()
        {
            for (memories, blank) in memories.iter_mut().zip(&blank) {
                memories[active.len()] = blank.clone();
            }
            active.push((next_row, next_row, next_row + run as usize));
            next_row += run as usize;
        }
        if active.is_empty() {
            return;
        }
        for (slot, feature) in slots.iter_mut().zip(features) {
            slot.iter_mut().zip(&active).for_each(|(code, run)| *code = feature[run.1]);
        }
        for (column, memories) in memories.iter().enumerate() {
            for (kind, slot) in slots[slot_of(column) + 1..][..MEMORIES].iter_mut().enumerate() {
                slot.iter_mut().zip(memories).for_each(|(code, memory)| *code = memory.known[kind]);
            }
        }
        for (at, (column, factors)) in columns.iter().zip(laid).enumerate() {
            for (keys, factor) in keys.iter_mut().zip(factors) {
                keys.fill(0);
                for (slot, offsets) in &factor.offsets {
                    for (key, &code) in keys.iter_mut().zip(&slots[*slot][..active.len()]) {
                        *key += offsets[usize::from(code)];
                    }
                }
            }
            let product = &mut product[..usize::from(column.size).div_ceil(LANES)];
            for (lane, &(first, row, _)) in active.iter().enumerate() {
                let last = slots[slot_of(at) + 1][lane];
                let flag = column.repeats.map(|flag| slots[slot_of(flag)][lane]);
                let code = if column.after_first && row == first {
                    column.size
                } else if flag == Some(1) && last < column.size {
                    last
                } else {
                    for (part, product) in product.iter_mut().enumerate() {
                        let mut weights = [1f32; LANES];
                        for (keys, factor) in keys.iter().zip(factors) {
                            let own = &factor.weights[keys[lane] as usize + part];
                            for code in 0..LANES {
                                weights[code] *= own[code];
                            }
                        }
                        *product = weights;
                    }
                    if flag.is_some() && column.single.get(usize::from(last)) == Some(&true) {
                        product.as_flattened_mut()[usize::from(last)] = 0.0;
                    }
                    let die = (dice.next().unwrap_or(&0) >> 8) as f32 / (1 << 24) as f32;
                    let instead = if last < column.size { last } else { 0 };
                    pick(product, die).map_or(instead, |code| (code as u16).min(column.size - 1))
                };
                (slots[slot_of(at)][lane], codes[at][row]) = (code, code);
                memories[at][lane].push(code);
            }
        }
        for lane in (0..active.len()).rev() {
            active[lane].1 += 1;
            if active[lane].1 == active[lane].2 {
                active.swap_remove(lane);
                memories.iter_mut().for_each(|memories| memories.swap(lane, active.len()));
            }
        }
    }
}
