//! Rounds the ends of ranges outwards, so that a label shows cuts and no one's value.
//!
//! A value is rare if fewer than k people have it. An end is never a rare value, except between
//! neighbours on a short scale, such as the ages 36 and 37, where there is no other cut to name.

use std::hash::Hash;

use foldhash::HashMap;
use rayon::prelude::*;

use super::grids::Grids;
use crate::Result;
use crate::error::require;

/// A scale of up to this many values, such as ages, is cut between its values and never across one.
const SHORT: usize = 128;
/// An end is rounded by at most this share of its range, unless that passes no other value.
const SLACK: f64 = 0.1;
const LONGEST_PREFIX: usize = 15;

/// Ranges of a column's sorted values, by the ranks of their first and last.
pub struct Ranges<'a> {
    pub low: &'a [u32],
    pub high: &'a [u32],
    /// Whether each value is rare.
    pub rare: &'a [bool],
    /// The ranges of a table's only column do not overlap, and they stay so where they can.
    pub only_column: bool,
}

pub struct Rounded<P> {
    /// The distinct ends that were moved.
    pub cuts: Vec<P>,
    /// The low and the high end of each range, as positions among the values and then the cuts.
    pub ends: [Vec<u32>; 2],
    /// The ranks of the first and the last value that each range now covers.
    pub covered: [Vec<u32>; 2],
}

impl Ranges<'_> {
    /// Takes the sorted values of a column of numbers or times.
    pub fn round<G: Grids>(&self, grids: &G, points: &[G::Point]) -> Result<Rounded<G::Point>> {
        self.check(points.len())?;
        let (resolution, halves) = (grids.resolution(points), G::halves(points));
        let short = points.len() <= SHORT;
        let apart = self.only_column || short;

        // A rare end is as round as it can be without passing the next value, or else by `SLACK`.
        let end = |rank: usize, other: usize, up: bool| {
            let (point, rare) = (points[rank], self.rare[rank]);
            let width = match rank == other && rare {
                true => grids.lone_width(halves[rank]),
                false => (halves[rank] - halves[other]).abs(),
            };
            let usual = grids.fitting(width * SLACK).max(resolution + usize::from(rare));
            let end = if width > 0.0 || rare { grids.round(point, usual, up, rare) } else { point };
            if !rare && (!apart || end == point) {
                return end;
            }
            let coarsest = if rare { usual.max(grids.fitting(width)) } else { usual };
            let finest = if apart { resolution } else { coarsest.min(usual + 1) };
            let next = points.get(if up { rank + 1 } else { rank.wrapping_sub(1) });
            let mut tried = (finest..=coarsest).rev().map(|at| grids.round(point, at, up, rare));
            let clear = |end: &G::Point| next.is_none_or(|x| if up { end < x } else { end > x });
            tried.find(clear).unwrap_or(if short || !rare { point } else { end })
        };
        let moved = |rank, other, up| Some(end(rank, other, up)).filter(|&end| end != points[rank]);
        Ok(self.collect(points, moved, |&point| G::bits(point)))
    }

    /// A rare end keeps the characters that tell it from the next value, and never all of them.
    pub fn shorten(&self, values: &[String]) -> Result<Rounded<String>> {
        self.check(values.len())?;
        let cut = |rank: usize, other: usize, up: bool| {
            let own = &values[rank];
            let shared = |with: usize| {
                let pairs = own.chars().zip(values[with].chars()).take(LONGEST_PREFIX);
                if with == rank { 0 } else { pairs.take_while(|(a, b)| a == b).count() }
            };
            let next = if up { (rank + 1).min(values.len() - 1) } else { rank.saturating_sub(1) };
            let wanted = (shared(next) + 1).max(shared(other) + 2);
            let prefix = own.chars().take(wanted.min(own.chars().count().max(2) - 1)).collect();
            if up { above(prefix, own) } else { prefix }
        };
        let moved = |rank: usize, other, up| self.rare[rank].then(|| cut(rank, other, up));
        Ok(self.collect(values, moved, String::clone))
    }

    fn check(&self, values: usize) -> Result<()> {
        let mut ranges = self.low.iter().zip(self.high);
        let sound = ranges.all(|(low, high)| low <= high && (*high as usize) < values);
        let alike = self.low.len() == self.high.len() && self.rare.len() == values;
        require(sound && alike, "The ranges do not match the values.")
    }

    /// `moved` takes the rank of an end, that of the other end, and whether it is the high one.
    fn collect<P: PartialOrd + Send + Sync, K: Hash + Eq>(
        &self,
        values: &[P],
        moved: impl Fn(usize, usize, bool) -> Option<P> + Sync,
        key: impl Fn(&P) -> K,
    ) -> Rounded<P> {
        let (mut cuts, mut known) = (Vec::new(), HashMap::default());
        let mut side = |ranks: &[u32], others: &[u32], up: bool| -> (Vec<u32>, Vec<u32>) {
            let pairs = ranks.par_iter().zip(others);
            let ends: Vec<_> = pairs.map(|(&a, &b)| moved(a as usize, b as usize, up)).collect();
            let place = |(end, &rank): (Option<P>, &u32)| {
                let Some(cut) = end else { return (rank, rank) };
                *known.entry((key(&cut), up)).or_insert_with(|| {
                    let before = values.partition_point(|x| *x < cut || (up && *x == cut));
                    cuts.push(cut);
                    (
                        (values.len() + cuts.len() - 1) as u32,
                        before.saturating_sub(up.into()) as u32,
                    )
                })
            };
            ends.into_iter().zip(ranks).map(place).unzip()
        };
        let (low, first) = side(self.low, self.high, false);
        let (high, last) = side(self.high, self.low, true);
        Rounded { cuts, ends: [low, high], covered: [first, last] }
    }
}

/// An ellipsis sorts after the letters of most scripts. The others get their next letter.
fn above(mut prefix: String, value: &str) -> String {
    let marked = format!("{prefix}…");
    if marked.as_str() >= value {
        return marked;
    }
    match prefix.chars().last().and_then(|last| char::from_u32(u32::from(last) + 1)) {
        Some(next) => {
            prefix.pop();
            prefix.push(next);
        }
        None => prefix.push(char::MAX),
    }
    prefix
}
