//! The loss of microaggregation: the sum of the squared distances of rows from their group's mean.

use multiversion::multiversion;
use rayon::prelude::*;

use super::lanes::{LANES, Tiles};
use super::{Costs, Effort, Piece, Space};
use crate::Result;
use crate::error::require;

/// One coordinate of every entry: that of the value which has its code.
#[derive(Clone, Copy)]
pub struct Embedding<'a> {
    pub codes: &'a [u32],
    pub points: &'a [f32],
}

pub struct Means {
    width: usize,
    /// By entry and then by axis, so that a block reads each entry from one place.
    points: Vec<f32>,
}

impl Means {
    pub fn new(axes: &[Embedding]) -> Result<Self> {
        let (width, len) = (axes.len(), axes.first().map_or(0, |axis| axis.codes.len()));
        let sound = |axis: &Embedding| {
            let known = axis.codes.iter().all(|&code| (code as usize) < axis.points.len());
            known && axis.codes.len() == len && axis.points.iter().all(|x| x.abs() < 1e8)
        };
        require(width > 0 && axes.iter().all(sound), "The coordinates are unusable.")?;
        let mut points = crate::machine::zeroed::<f32>(len * width)?;
        points.par_chunks_mut(width).enumerate().for_each(|(entry, point)| {
            for (coordinate, axis) in point.iter_mut().zip(axes) {
                *coordinate = axis.points[axis.codes[entry] as usize];
            }
        });
        Ok(Self { width, points })
    }

    fn point(&self, entry: u32) -> &[f32] {
        &self.points[entry as usize * self.width..][..self.width]
    }
}

/// Turns the bits of a float into a number that sorts as it does, and back.
fn flip(bits: u32, is_negative: bool) -> u32 {
    if is_negative { !bits } else { bits ^ (1 << 31) }
}

impl Space for Means {
    type Costs = SquaredErrors;

    fn effort(&self) -> Effort {
        Effort {
            block: 512,
            visits: 300_000,
            rounds: (3, 100),
            hasty_above: usize::MAX,
            focus: 0.0,
            heat: 0.3,
            decoys: 0.0,
        }
    }

    fn entries(&self) -> usize {
        self.points.len() / self.width
    }

    fn axes(&self) -> usize {
        self.width
    }

    #[inline]
    fn key(&self, axis: usize, entry: u32) -> u32 {
        let coordinate = self.points[entry as usize * self.width + axis];
        flip(coordinate.to_bits(), coordinate.is_sign_negative())
    }

    /// The best cut takes the most from the sum of squares, and leaves an eighth on each side.
    fn cut(&self, _: usize, keys: &[u32], mut chance: impl FnMut() -> f32) -> (f32, u32) {
        let coordinate = |at: usize| f32::from_bits(flip(keys[at], keys[at] < 1 << 31));
        let (len, luck) = (keys.len(), 0.2 + chance());
        let mean = (0..len).map(coordinate).sum::<f32>() / len as f32;
        let (mut below, mut best) = (0.0, (0.0, 0));
        for at in 1..len {
            below += coordinate(at - 1) - mean;
            if keys[at - 1] < keys[at] && at.min(len - at) >= len / 8 {
                let saved = below * below / (at * (len - at)) as f32 * luck * (2.0 + chance());
                if saved > best.0 {
                    best = (saved, keys[at - 1] + (keys[at] - keys[at - 1]).div_ceil(2));
                }
            }
        }
        best
    }

    fn costs(&self, items: &[Piece]) -> SquaredErrors {
        let chunks = self.width.div_ceil(CHUNK);
        let mut points = vec![[0.0; CHUNK]; items.len() * chunks];
        let (mut tiles, origin) = (Tiles::new(self.width), self.point(items[0].entry));
        for (at, (item, point)) in items.iter().zip(points.chunks_mut(chunks)).enumerate() {
            let moved = self.point(item.entry).iter().zip(origin).map(|(x, origin)| x - origin);
            point.as_flattened_mut().iter_mut().zip(moved).for_each(|(place, x)| *place = x);
            tiles.set(at, point.as_flattened(), item.rows as f32, 0.0);
        }
        SquaredErrors {
            chunks,
            without: points.clone(),
            points,
            rows: items.iter().map(|item| item.rows as f32).collect(),
            leaving: vec![(0.0, 0.0); items.len()],
            items: tiles,
            groups: Tiles::new(self.width),
            mean: vec![[0.0; CHUNK]; chunks],
            draft: (vec![[0.0; CHUNK]; chunks], 0.0),
        }
    }
}

const CHUNK: usize = 4;
type Chunk = [f32; CHUNK];

pub struct SquaredErrors {
    chunks: usize,
    /// For each item: its point, and the mean of the rest of its group.
    points: Vec<Chunk>,
    without: Vec<Chunk>,
    rows: Vec<f32>,
    /// For each item: the rows of the rest of its group, and what its leaving saves.
    leaving: Vec<(f32, f32)>,
    items: Tiles<f32>,
    groups: Tiles<f32>,
    mean: Vec<Chunk>,
    /// Its mean and its rows.
    draft: (Vec<Chunk>, f32),
}

#[inline(always)]
fn distance(a: &[Chunk], b: &[Chunk]) -> f32 {
    let mut sums = [0.0; CHUNK];
    for (a, b) in a.iter().zip(b) {
        (0..CHUNK).for_each(|at| sums[at] += (a[at] - b[at]) * (a[at] - b[at]));
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}

/// Moves `mean` that share of the way to `point`.
#[inline(always)]
fn approach(mean: &mut [Chunk], point: &[Chunk], share: f32) {
    for (mean, point) in mean.iter_mut().zip(point) {
        let point = *point;
        for at in 0..CHUNK {
            mean[at] += (point[at] - mean[at]) * share;
        }
    }
}

/// Joining two sets of rows adds this many times the squared distance of their means (Ward 1963).
#[inline(always)]
fn factor(ours: f32, theirs: f32) -> f32 {
    ours * theirs / (ours + theirs)
}

#[multiversion(targets("x86_64+avx2"))]
fn compare(mean: &[f32], own_rows: f32, tiles: &Tiles<f32>, added: &mut Vec<f32>) {
    for (coordinates, rows, _, added) in tiles.beside(added) {
        let mut sums = [0.0; LANES];
        for (theirs, ours) in coordinates.iter().zip(mean) {
            for lane in 0..LANES {
                sums[lane] += (theirs[lane] - ours) * (theirs[lane] - ours);
            }
        }
        for lane in 0..LANES {
            added[lane] = sums[lane] * factor(own_rows, rows[lane]);
        }
    }
}

impl SquaredErrors {
    #[inline(always)]
    fn of(&self, item: usize) -> std::ops::Range<usize> {
        item * self.chunks..(item + 1) * self.chunks
    }
}

impl Costs for SquaredErrors {
    fn set(&mut self, group: usize, members: &[u32], saved: &mut [f32]) -> f32 {
        let (mut rows, mut loss) = (0.0, 0.0);
        self.mean.fill([0.0; CHUNK]);
        for item in members.iter().map(|&item| item as usize) {
            rows += self.rows[item];
            let at = self.of(item);
            approach(&mut self.mean, &self.points[at], self.rows[item] / rows);
        }
        self.groups.set(group, self.mean.as_flattened(), rows, 0.0);
        for item in members.iter().map(|&item| item as usize) {
            let (at, rest) = (self.of(item), rows - self.rows[item]);
            let error = self.rows[item] * distance(&self.points[at.clone()], &self.mean);
            let stretch = if rest > 0.0 { self.rows[item] / rest } else { 0.0 };
            self.without[at.clone()].copy_from_slice(&self.mean);
            approach(&mut self.without[at.clone()], &self.points[at], -stretch);
            saved[item] = error * (1.0 + stretch);
            self.leaving[item] = (rest, saved[item]);
            loss += error;
        }
        loss
    }

    #[inline]
    fn replacing(&self, _: usize, leaving: usize, coming: usize) -> f32 {
        let (rest, saved) = self.leaving[leaving];
        let apart = distance(&self.without[self.of(leaving)], &self.points[self.of(coming)]);
        factor(rest, self.rows[coming]) * apart - saved
    }

    fn start(&mut self, item: usize) {
        let at = self.of(item);
        self.draft.0.copy_from_slice(&self.points[at]);
        self.draft.1 = self.rows[item];
    }

    fn add(&mut self, item: usize) -> f32 {
        let (point, (mean, rows)) = (&self.points[self.of(item)], &mut self.draft);
        let added = factor(*rows, self.rows[item]) * distance(mean, point);
        *rows += self.rows[item];
        approach(mean, point, self.rows[item] / *rows);
        added
    }

    fn with_groups(&self, added: &mut Vec<f32>) {
        compare(self.draft.0.as_flattened(), self.draft.1, &self.groups, added);
    }

    fn with_items(&self, added: &mut Vec<f32>) {
        compare(self.draft.0.as_flattened(), self.draft.1, &self.items, added);
    }
}
