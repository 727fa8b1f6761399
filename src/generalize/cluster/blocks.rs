//! The rounds of the search, each of which cuts the groups into blocks anew.

use super::search::{Round, search};
use super::{Effort, Groups, Piece, Rules, Space, shuffle};
use crate::Result;
use crate::disclosure::Judge;
use crate::noise::Stream;

/// The groups by which a cut is chosen.
const SAMPLE: usize = 48;
/// How many cuts may leave a side that fails, before a part is left uncut.
const TRIES: usize = 6;

/// Where the pieces of a group are, and a random one of them that stands for it.
#[derive(Clone, Copy)]
struct Unit {
    start: u32,
    len: u32,
    piece: Piece,
}

/// The groups pass when taken together. Without any round, those that fail are only merged.
pub fn solve(
    space: &impl Space,
    mut groups: Groups,
    effort: Effort,
    rounds: usize,
    rules: &Rules,
    random: &mut Stream,
) -> Result<Groups> {
    let k = rules.criteria.k;
    for number in 0..rounds.max(1) {
        let left = (rounds.max(1) - 1 - number) as f32 / rounds.max(1) as f32;
        let round = Round {
            is_first: number == 0,
            merge_only: rounds == 0,
            heat: effort.heat * left,
            decoys: if number + 1 == rounds { effort.decoys } else { 0.0 },
            focus: effort.focus,
        };
        let mut start = 0;
        let unit = |&end: &u32| {
            let (start, len) = (start, end - std::mem::replace(&mut start, end));
            let at = if len > 1 { random.below(len.into()) as u32 } else { 0 };
            Unit { start, len, piece: groups.pieces[(start + at) as usize] }
        };
        let mut units: Vec<_> = groups.ends.iter().map(unit).collect();
        let block = effort.block.max(8 * k as usize);
        let cutter = Cutter { space, groups: &groups, rules, round, block };
        let parts = cutter.divide(&mut units, random.word())?;
        drop((units, groups));
        groups = Groups::concat(parts);
    }
    Ok(groups)
}

struct Cutter<'a, S> {
    space: &'a S,
    groups: &'a Groups,
    rules: &'a Rules<'a>,
    round: Round,
    block: usize,
}

impl<S: Space> Cutter<'_, S> {
    fn divide(&self, units: &mut [Unit], stream: u64) -> Result<Vec<Groups>> {
        self.rules.stop.check()?;
        let mut random = Box::new(self.rules.source.stream(stream));
        // A large class brings a few more items, as the rows that it could lend.
        let k = self.rules.criteria.k;
        let lent = |unit: &Unit| unit.piece.rows.saturating_sub(k).min(k).min(8) / 2;
        let items: usize = units.iter().map(|unit| (unit.len + lent(unit)) as usize).sum();
        if items > self.block
            && let Some(at) = self.cut(units, items, &mut random)?
        {
            let ((left, right), streams) = (units.split_at_mut(at), [random.word(), random.word()]);
            let (left, right) =
                rayon::join(|| self.divide(left, streams[0]), || self.divide(right, streams[1]));
            return Ok(left?.into_iter().chain(right?).collect());
        }
        let mut block = Groups::default();
        if items > 16 * self.block {
            // No half of this part passes, so a search could do little but take long.
            block.push(self.pieces(units));
            return Ok(vec![block]);
        }
        shuffle(units, &mut random);
        units.iter().for_each(|unit| block.push(self.of(unit).iter().copied()));
        Ok(vec![search(self.space, &block, self.round, self.rules, &mut random)?])
    }

    /// Most groups are one piece at first, and looking that up would miss the cache.
    fn of<'a>(&'a self, unit: &'a Unit) -> &'a [Piece] {
        match unit.len {
            1 => std::slice::from_ref(&unit.piece),
            len => &self.groups.pieces[unit.start as usize..][..len as usize],
        }
    }

    fn pieces<'a>(&'a self, units: &'a [Unit]) -> impl Iterator<Item = Piece> + Clone {
        units.iter().flat_map(|unit| self.of(unit)).copied()
    }

    /// Moves one side of a cut to the front, and gives where the other starts.
    #[inline(never)]
    fn cut(&self, units: &mut [Unit], items: usize, random: &mut Stream) -> Result<Option<usize>> {
        let mut judge = Judge::default();
        for left in (0..TRIES).rev() {
            let at = match self.choose(units, random) {
                Some((axis, past)) if left > 1 => {
                    let mut front = 0;
                    for at in 0..units.len() {
                        let is_before = self.space.key(axis, units[at].piece.entry) < past;
                        units.swap(at, front);
                        front += usize::from(is_before);
                    }
                    front
                }
                // Halves that are drawn at random are the likeliest to pass.
                _ if items > 4 * self.block => {
                    shuffle(units, random);
                    units.len() / 2
                }
                _ => break,
            };
            let mut passes = |side: &[Unit]| -> Result<bool> {
                let is_known = !self.round.is_first;
                Ok(!side.is_empty()
                    && (is_known || self.rules.pass(self.pieces(side), &mut judge)?))
            };
            if passes(&units[..at])? && passes(&units[at..])? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn choose(&self, units: &[Unit], random: &mut Stream) -> Option<(usize, u32)> {
        let sample =
            [(); SAMPLE].map(|()| units[random.below(units.len() as u64) as usize].piece.entry);
        let cuts = (0..self.space.axes()).map(|axis| {
            let mut keys = sample.map(|entry| self.space.key(axis, entry));
            keys.sort_unstable();
            (self.space.cut(axis, &keys, || random.unit() as f32), axis)
        });
        let ((saved, past), axis) = cuts.max_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        (saved > 0.0).then_some((axis, past))
    }
}
