//! DP-SGD. Each step releases a sum of clipped gradients, as integers, plus integer noise.

use multiversion::multiversion;
use rayon::prelude::*;

use super::draws::Draws;
use super::examples::MOST_WEIGHTS;
use super::{Examples, Loss, UNIT};
use crate::error::require;
use crate::machine::{prefetch, zeroed};
use crate::noise::{Sampler, Source};
use crate::{Result, Stop};

/// No row's gradient, as integers, has a greater L2 norm. The sum of 2^32 of them fits in 63 bits.
pub const CLIPPED: i64 = 1 << 30;
/// Draws saturate, so a noisy sum beyond this could show the sum. It is cut off here.
const MOST_RELEASED: i64 = 1 << 62;
/// Far more than the relative error of a norm in floats.
const MARGIN: f64 = 1e-9;
/// Products for one task. So it has at most 2^17 rows, and its sums of integers are exact as floats.
const TASK: usize = 1 << 17;
/// Rows go through each stage this many at a time, which lets the processor overlap them.
const BLOCK: usize = 16;

/// A plan, all of it public.
pub struct Descent<'a> {
    pub loss: Loss,
    /// One for two classes, or for a number. Otherwise one a class.
    pub outputs: usize,
    pub steps: usize,
    /// The result is the mean of the weights after this many last steps.
    pub averaged: usize,
    /// The norm that a row's gradient is clipped to.
    pub clip: f64,
    /// What a step's sum is divided by: never the number of rows that it took.
    pub batch: f64,
    pub rate: f64,
    pub momentum: f64,
    pub decay: f64,
    pub noise: &'a Sampler,
    /// Discrete Laplace gaps between the rows of a batch. Without it, each step takes all rows.
    pub gaps: Option<&'a Sampler>,
}

/// The weights of each output in turn.
pub fn descend(
    examples: &Examples,
    plan: &Descent,
    source: &Source,
    stop: &Stop,
) -> Result<Vec<f64>> {
    require(plan.clip >= 1e-9 && plan.outputs > 0, "The plan needs a clip and an output.")?;
    require(plan.outputs <= MOST_WEIGHTS / examples.features, "There are over 2^24 weights.")?;
    let (rows, size) = (examples.targets.len(), plan.outputs * examples.features);
    let lengths = (0..rows).into_par_iter().map(|at| examples.length(examples.row(at)));
    let lengths: Vec<f32> = lengths.collect();
    let mut noise = Draws::new(plan.noise, source.stream(0), stop);
    let mut gaps = plan.gaps.map(|gaps| Draws::new(gaps, source.stream(1), stop));
    let mut batch = if gaps.is_some() { Vec::new() } else { (0..rows as u32).collect() };
    let task = (TASK / plan.outputs / (examples.features.min(256) + 16)).max(BLOCK);
    let [mut weights, mut velocity, mut mean]: [Vec<f64>; 3] =
        [zeroed(size)?, zeroed(size)?, zeroed(size)?];

    for left in (0..plan.steps).rev() {
        if let Some(gaps) = &mut gaps {
            gaps.sample(rows, &mut batch)?;
        }
        let sums = batch
            .par_chunks(task)
            .map(|taken| {
                stop.check().and_then(|()| clipped(examples, &lengths, taken, plan, &weights))
            })
            .try_reduce_with(|a, b| Ok(a.into_iter().zip(b).map(|(a, b)| a + b).collect()))
            .unwrap_or_else(|| zeroed(size))?;
        for (at, sum) in sums.into_iter().enumerate() {
            let released = sum.saturating_add(noise.next()?).clamp(-MOST_RELEASED, MOST_RELEASED);
            let gradient = released as f64 / CLIPPED as f64 * plan.clip / plan.batch;
            velocity[at] = plan.momentum * velocity[at] + gradient;
            weights[at] = (weights[at] - plan.rate * velocity[at]) / (1.0 + plan.decay);
            if left < plan.averaged {
                mean[at] += weights[at] / plan.averaged as f64;
            }
        }
        stop.advance(1.0 / plan.steps as f64);
    }
    Ok(mean)
}

/// The exact sum of the rows' clipped gradients.
///
/// A gradient is the outer product of a row's slopes and its features, so its norm is the product
/// of theirs. The features are integers. The slopes are scaled, then rounded towards zero.
#[multiversion(targets("x86_64+avx2"))]
fn clipped(
    examples: &Examples,
    lengths: &[f32],
    taken: &[u32],
    plan: &Descent,
    weights: &[f64],
) -> Result<Vec<i64>> {
    let (outputs, features) = (plan.outputs, examples.features);
    let (mut sums, mut block) = (zeroed::<f64>(weights.len())?, zeroed::<f64>(BLOCK * outputs)?);
    for (number, rows) in taken.chunks(BLOCK).enumerate() {
        for &ahead in taken.iter().skip((number + 1) * BLOCK).take(BLOCK) {
            prefetch(examples.row(ahead as usize));
            prefetch(&lengths[ahead as usize..][..1]);
            prefetch(&examples.targets[ahead as usize..][..1]);
        }
        let rows = || rows.iter().map(|&at| at as usize);
        for (at, scores) in rows().zip(block.chunks_mut(outputs)) {
            for (score, weights) in scores.iter_mut().zip(weights.chunks(features)) {
                *score = examples.score(examples.row(at), weights);
            }
        }
        for (at, slopes) in rows().zip(block.chunks_mut(outputs)) {
            plan.loss.slopes(slopes, examples.targets[at], usize::from(outputs == 1));
            let norm = slopes.iter().map(|s| s * s).sum::<f64>().sqrt() * f64::from(lengths[at]);
            let scale = CLIPPED as f64 * (1.0 - MARGIN) / norm.max(plan.clip * f64::from(UNIT));
            for slope in slopes {
                *slope = if norm.is_finite() { (*slope * scale).trunc() } else { 0.0 };
            }
        }
        for (at, slopes) in rows().zip(block.chunks(outputs)) {
            for (&slope, sums) in slopes.iter().zip(sums.chunks_mut(features)) {
                examples.add(examples.row(at), slope, sums);
            }
        }
    }
    Ok(sums.into_iter().map(|sum| sum as i64).collect())
}
