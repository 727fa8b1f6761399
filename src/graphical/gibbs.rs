//! Draws one column of some rows again, given their other columns and the factors' weights.

// Loops over lanes are indexed: a closure may not be inlined into code for another processor.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use multiversion::multiversion;

use crate::lanes::{LANES, Lanes, pick};

/// Rows whose cells are looked up together.
pub(super) const BLOCK: usize = 64;

/// A factor's weights as they are laid out while one column is edited: with that column last.
pub(super) struct Turned {
    pub factor: usize,
    pub start: usize,
    /// The cells of the columns that come after it in the factor's own order.
    pub inner: usize,
    /// The factor's other columns, and their strides here.
    pub strides: Vec<(usize, u32)>,
}

/// The edited column at one resolution, and the factors that have it so.
pub(super) struct Resolution<'a> {
    pub size: usize,
    pub groups: Option<&'a [u16]>,
    pub factors: Vec<Turned>,
    /// What a row that enters a cell of each factor takes from its weight.
    pub stiffnesses: Vec<f32>,
}

/// Adds to each key the offset of its row's cell. The keys are of the rows from `first` on.
#[inline(always)]
pub(super) fn add_keys(
    columns: &[Vec<u16>],
    strides: &[(usize, u32)],
    first: usize,
    keys: &mut [u32],
) {
    for &(column, stride) in strides {
        let codes = &columns[column][first..][..keys.len()];
        for at in 0..keys.len() {
            keys[at] += stride * u32::from(codes[at]);
        }
    }
}

/// Gives the new code of each of `rows` in turn, and keeps the weights in the `arena` up with them.
///
/// The first of the `resolutions` is the column itself. `dice` has a word for each row of the table.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn draw_column(
    columns: &[Vec<u16>],
    (column, rows): (usize, Range<usize>),
    resolutions: &[Resolution],
    arena: &mut [f32],
    dice: &[u32],
) -> Vec<u16> {
    let (mut drawn, size) = (columns[column][rows.clone()].to_vec(), resolutions[0].size);
    let used: Vec<_> =
        resolutions.iter().filter(|r| r.groups.is_none() || !r.factors.is_empty()).collect();
    let mut keys: Vec<_> = used.iter().map(|r| vec![[0u32; BLOCK]; r.factors.len()]).collect();
    let own_pull: Vec<f32> = used.iter().map(|r| r.stiffnesses.iter().sum()).collect();
    let mut logits = vec![[0f32; LANES]; size.div_ceil(LANES)];
    let mut coarse = vec![[0f32; LANES]; logits.len().next_power_of_two()];
    let in_lanes = |resolution: &&Resolution| {
        let mut groups = resolution.groups.unwrap_or_default().to_vec();
        groups.resize(logits.len() * LANES, 0);
        groups.as_chunks::<LANES>().0.to_vec()
    };
    let groups: Vec<_> = used.iter().map(in_lanes).collect();
    let padding = std::array::from_fn(|lane| if lane <= (size - 1) % LANES { 0.0 } else { -1e30 });
    for (number, codes) in drawn.chunks_mut(BLOCK).enumerate() {
        let first = rows.start + number * BLOCK;
        for (keys, resolution) in keys.iter_mut().zip(&used) {
            for (keys, turned) in keys.iter_mut().zip(&resolution.factors) {
                keys.fill(turned.start as u32);
                add_keys(columns, &turned.strides, first, &mut keys[..codes.len()]);
            }
        }
        for (row, code) in codes.iter_mut().enumerate().take(BLOCK) {
            let old = *code as usize;
            add_weights(arena, (&keys[0], row), (old, own_pull[0]), &mut logits);
            for at in 1..used.len() {
                let own = (groups[at].as_flattened()[old] as usize, own_pull[at]);
                let sums = &mut coarse[..used[at].size.div_ceil(LANES)];
                add_weights(arena, (&keys[at], row), own, sums);
                // The mask changes no group, and spares the test of its bounds.
                let coarse = coarse.as_flattened();
                let Some(mask) = coarse.len().checked_sub(1) else { continue };
                for (logits, groups) in logits.iter_mut().zip(&groups[at]) {
                    let mut weights = [0f32; LANES];
                    for lane in 0..LANES {
                        weights[lane] = coarse[groups[lane] as usize & mask];
                    }
                    for lane in 0..LANES {
                        logits[lane] += weights[lane];
                    }
                }
            }
            let die = dice[first + row] as f32 / 2f32.powi(32);
            let new = draw(&mut logits, &padding, die).unwrap_or(old);
            if new == old {
                continue;
            }
            *code = new as u16;
            for (keys, resolution) in keys.iter().zip(&used) {
                let (old, new) = match resolution.groups {
                    Some(groups) => (groups[old] as usize, groups[new] as usize),
                    None => (old, new),
                };
                if old != new {
                    for (keys, stiffness) in keys.iter().zip(&resolution.stiffnesses) {
                        arena[keys[row] as usize + old] += stiffness;
                        arena[keys[row] as usize + new] -= stiffness;
                    }
                }
            }
        }
    }
    drawn
}

/// Writes the sum of the factors' weights for each code of a row. The row itself does not count
/// against the cells that it is in, so its `own` code gets that much back.
#[inline(always)]
fn add_weights(
    arena: &[f32],
    row: (&[[u32; BLOCK]], usize),
    own: (usize, f32),
    sums: &mut [Lanes],
) {
    let (fours, rest) = sums.as_chunks_mut::<4>();
    let done = 4 * fours.len();
    for (at, four) in fours.iter_mut().enumerate() {
        *four = add_lanes(arena, row, own, 4 * at);
    }
    match rest.len() {
        1 => rest.copy_from_slice(&add_lanes::<1>(arena, row, own, done)),
        2 => rest.copy_from_slice(&add_lanes::<2>(arena, row, own, done)),
        3 => rest.copy_from_slice(&add_lanes::<3>(arena, row, own, done)),
        _ => {}
    }
}

/// So many lanes stay in registers while the factors pass.
#[inline(always)]
fn add_lanes<const N: usize>(
    arena: &[f32],
    (keys, row): (&[[u32; BLOCK]], usize),
    (own, pull): (usize, f32),
    skipped: usize,
) -> [Lanes; N] {
    let (mut sums, arena) = ([[0f32; LANES]; N], &arena[skipped * LANES..]);
    let own = (own as u32).wrapping_sub((skipped * LANES) as u32);
    for at in 0..N {
        for lane in 0..LANES {
            let is_own = own == (at * LANES + lane) as u32;
            sums[at][lane] = f32::from_bits(pull.to_bits() & u32::from(is_own).wrapping_neg());
        }
    }
    for keys in keys {
        let start = keys[row % BLOCK] as usize;
        let weights = &arena[start..start + N * LANES];
        for at in 0..N {
            for lane in 0..LANES {
                sums[at][lane] += weights[at * LANES + lane];
            }
        }
    }
    sums
}

/// A position with chance in proportion to `exp(logit)`, from a uniform `die`. Rounding may leave
/// it none. `padding` is added to the last lanes, and rules out those that are no position.
#[inline(always)]
fn draw(logits: &mut [Lanes], padding: &Lanes, die: f32) -> Option<usize> {
    let last = logits.last_mut()?;
    for lane in 0..LANES {
        last[lane] += padding[lane];
    }
    let mut tops = [f32::MIN; LANES];
    for lanes in logits.iter() {
        for lane in 0..LANES {
            tops[lane] = if lanes[lane] > tops[lane] { lanes[lane] } else { tops[lane] };
        }
    }
    let mut top = tops[0];
    for lane in 1..LANES {
        top = if tops[lane] > top { tops[lane] } else { top };
    }
    for lanes in logits.iter_mut() {
        for lane in 0..LANES {
            lanes[lane] = exp(lanes[lane] - top);
        }
    }
    pick(logits, die)
}

/// `e^x` for `x <= 0`, closely where that matters, in a form that vectorizes. It is zero below -20.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    let small = if x > -20.0 { x } else { -20.0 } / 32.0;
    let mut power =
        1.0 + small * (1.0 + small * (0.5 + small * (1.0 / 6.0 + small * (1.0 / 24.0))));
    for _ in 0..5 {
        power *= power;
    }
    if x > -20.0 { power } else { 0.0 }
}
