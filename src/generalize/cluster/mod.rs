//! Gathers similar rows into groups that each meet the criteria, for local recoding, cell
//! suppression and microaggregation.
//!
//! The table is cut into blocks of a few hundred rows, within which every row can be compared with
//! every other. The first round builds the groups of each block. Each later round cuts the groups
//! into other blocks, and improves them by a randomized local search.

mod blocks;
mod deal;
mod lanes;
mod means;
mod search;
mod sweep;
#[cfg(test)]
mod tests;
mod trees;

use rayon::prelude::*;

pub use self::deal::deal;
pub use self::means::{Embedding, Means};
pub use self::trees::{Penalties, Tree, Trees};
use crate::disclosure::{Criteria, Entries, Judge, Reference, Roster, Verdict};
use crate::error::require;
use crate::noise::{Source, Stream};
use crate::{Result, Stop};

/// Some of the rows of an entry. A large class lends a few of its rows, and keeps the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    pub entry: u32,
    pub rows: u32,
}

/// Groups of pieces, one after another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    pub pieces: Vec<Piece>,
    /// Where each group ends.
    pub ends: Vec<u32>,
}

impl Groups {
    pub fn get(&self, group: usize) -> &[Piece] {
        let start = group.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.pieces[start as usize..self.ends[group] as usize]
    }

    fn push(&mut self, pieces: impl IntoIterator<Item = Piece>) {
        self.pieces.extend(pieces);
        self.ends.push(self.pieces.len() as u32);
    }

    fn concat(parts: Vec<Self>) -> Self {
        let pieces = Vec::with_capacity(parts.iter().map(|part| part.pieces.len()).sum());
        let mut all = Self { pieces, ends: Vec::new() };
        for part in parts {
            all.ends.extend(part.ends.iter().map(|end| end + all.pieces.len() as u32));
            all.pieces.extend(part.pieces);
        }
        all
    }
}

/// How hard the search tries.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The most items in a block, unless k is large.
    block: usize,
    /// The rounds are as many as take this number of visits to an entry, within the two bounds.
    visits: usize,
    rounds: (usize, usize),
    /// With more entries than this, the groups are only built, and in blocks of half the size.
    hasty_above: usize,
    /// Groups whose rows lose less than this many times the mean are looked at less often.
    focus: f32,
    /// At first, a change may add about this many times the loss of one row of its group.
    heat: f32,
    /// The share of its loss that a group may spend on rows that it does not need.
    decoys: f32,
}

/// The quasi-identifiers of all entries, and what it costs to put entries into one group.
pub trait Space: Sync {
    type Costs: Costs;

    fn effort(&self) -> Effort;

    fn entries(&self) -> usize;

    fn axes(&self) -> usize;

    /// Sorts the entries along an axis.
    fn key(&self, axis: usize, entry: u32) -> u32;

    /// Takes the sorted keys of a sample, and gives how much a cut would save and the first key
    /// past it. `chance` is uniform from 0 to 1, so that no two rounds cut alike.
    fn cut(&self, axis: usize, keys: &[u32], chance: impl FnMut() -> f32) -> (f32, u32);

    fn costs(&self, items: &[Piece]) -> Self::Costs;

    /// Merges any classes that are best found before the table is cut.
    fn gather(&self, classes: Groups, _: &Rules) -> Result<Groups> {
        Ok(classes)
    }
}

/// The loss of groups of one block's items. A draft is a group that is being put together.
pub trait Costs {
    /// Records a group and gives its loss. For each member, `saved` gets what its leaving saves.
    fn set(&mut self, group: usize, members: &[u32], saved: &mut [f32]) -> f32;

    /// What it adds to the loss if `coming` takes the place of `leaving` in its `group`.
    fn replacing(&self, group: usize, leaving: usize, coming: usize) -> f32;

    /// Starts a draft.
    fn start(&mut self, item: usize);

    /// Adds an item to the draft, and gives what that adds to the loss.
    fn add(&mut self, item: usize) -> f32;

    /// What it adds to the loss to join the draft with each group. The list may be padded.
    fn with_groups(&self, added: &mut Vec<f32>);

    /// The same for each item, as if that were in no group.
    fn with_items(&self, added: &mut Vec<f32>);
}

/// What every group must meet.
pub struct Rules<'a> {
    entries: Entries<'a>,
    criteria: &'a Criteria,
    references: Vec<Reference>,
    source: &'a Source,
    stop: &'a Stop,
}

impl Rules<'_> {
    /// Whether only the number of rows decides.
    fn are_plain(&self) -> bool {
        self.entries.details().next().is_none()
    }

    /// Takes whole entries.
    fn pass(&self, pieces: impl Iterator<Item = Piece> + Clone, judge: &mut Judge) -> Result<bool> {
        let mut rows = 0;
        let has_k_rows = pieces.clone().any(|piece| {
            rows += piece.rows;
            rows >= self.criteria.k
        });
        if !has_k_rows || self.are_plain() {
            return Ok(has_k_rows);
        }
        let listed: Vec<_> = pieces.map(|piece| piece.entry as usize).collect();
        let (members, references) = (listed.iter().copied(), &self.references);
        let verdict = judge.verdict(&self.entries, members, self.criteria, references, self.stop);
        Ok(verdict? == Verdict::Passes)
    }
}

/// Where the search starts.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// The class of each entry, as a dense number.
    pub classes: &'a [u32],
    /// Groups stay within these, which must each pass and hold whole classes. Empty for one.
    pub strata: &'a [u32],
    /// Whether only to merge each class that fails with others, and to change nothing else.
    pub merge_only: bool,
}

/// Gives groups that each pass, or `None` if a stratum does not.
///
/// A key gives one result at any thread count.
pub fn cluster(
    space: &impl Space,
    entries: &Entries,
    start: Start,
    criteria: &Criteria,
    source: &Source,
    stop: &Stop,
) -> Result<Option<Groups>> {
    entries.check()?;
    let (entries, len) = (criteria.narrow(entries)?, entries.rows.len());
    let dense = |ids: &[u32]| ids.len() == len && ids.iter().all(|&id| (id as usize) < len);
    let sound = dense(start.classes) && (start.strata.is_empty() || dense(start.strata));
    require(sound, "Every entry needs a class and a stratum.")?;
    require(space.entries() == len, "Every entry needs every quasi-identifier.")?;

    let references = criteria.t.map(|_| Reference::all(&entries, 0..len)).unwrap_or_default();
    let rules = Rules { entries, criteria, references, source, stop };
    let classes = start.classes.iter().max().map_or(0, |&last| last as usize + 1);
    let roster = Roster::new(start.classes, classes, stop)?;
    let (mut strata, mut whole) = (Vec::<Groups>::new(), Groups::default());
    let (mut judge, mut random, mut pieces) = (Judge::default(), source.stream(0), Vec::new());
    for class in 0..classes {
        let rows = rules.entries.rows;
        pieces.clear();
        pieces.extend(roster.members(class).map(|at| Piece { entry: at as u32, rows: rows[at] }));
        let Some(first) = pieces.first() else { continue };
        let at = start.strata.get(first.entry as usize).map_or(0, |&at| at as usize);
        if !start.merge_only {
            set_aside(&mut pieces, &mut whole, &rules, &mut judge, &mut random)?;
        }
        strata.resize_with(strata.len().max(at + 1), Groups::default);
        strata[at].push(pieces.iter().copied());
    }
    drop(roster);

    let mut effort = space.effort();
    let visited: usize = strata.iter().map(|groups| groups.pieces.len()).sum();
    // A visit takes longer in a large group, and where it must be judged.
    let slower = (1 + criteria.k as usize / 12) * if rules.are_plain() { 1 } else { 3 };
    let visits = effort.visits / slower;
    let rounds = (visits / visited.max(1)).clamp(effort.rounds.0, effort.rounds.1);
    if visited > effort.hasty_above {
        (effort.block, effort.focus) = (effort.block / 2, f32::INFINITY);
    }
    let solve = |(at, groups): (usize, Groups)| {
        if !rules.pass(groups.pieces.iter().copied(), &mut Judge::default())? {
            return Ok(None);
        }
        let mut random = source.stream(at as u64 + 1);
        let (groups, rounds) = match start.merge_only {
            true => (groups, 0),
            false => (space.gather(groups, &rules)?, rounds),
        };
        blocks::solve(space, groups, effort, rounds, &rules, &mut random).map(Some)
    };
    let occupied = strata.into_par_iter().enumerate().filter(|(_, groups)| !groups.ends.is_empty());
    let solved: Option<Vec<_>> = occupied.map(solve).collect::<Result<_>>()?;
    Ok(solved.map(|parts| Groups::concat(parts.into_iter().chain([whole]).collect())))
}

/// Takes most of a class of many entries out of the search, and leaves it some to lend.
fn set_aside(
    class: &mut Vec<Piece>,
    whole: &mut Groups,
    rules: &Rules,
    judge: &mut Judge,
    random: &mut Stream,
) -> Result<()> {
    let mut kept = 3 * rules.criteria.k as usize;
    if class.len() >= 2 * kept {
        shuffle(class, random);
    }
    while class.len() >= 2 * kept {
        let (few, rest) = class.split_at(kept);
        if rules.pass(few.iter().copied(), judge)? && rules.pass(rest.iter().copied(), judge)? {
            whole.push(class.drain(kept..));
        }
        kept *= 2;
    }
    Ok(())
}

fn shuffle<T>(items: &mut [T], random: &mut Stream) {
    for at in 1..items.len() {
        items.swap(at, random.below(at as u64 + 1) as usize);
    }
}
