//! The loss of local recoding, in which a group is labelled by the lowest node above its values.
//!
//! An item is spelled as its nodes, one for each level of each hierarchy. A group keeps the nodes
//! that all of its members share, and its loss is the sum of a step for each node that it lacks.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use multiversion::multiversion;
use rayon::prelude::*;

use super::lanes::{LANES, Tiles};
use super::sweep::{Ladder, sweep};
use super::{Costs, Effort, Groups, Piece, Rules, Space};
use crate::error::require;
use crate::noise::Source;
use crate::{Result, Stop};

/// In a label, a node that the members do not share. No node is `UNSEEN`.
const MIXED: u16 = u16::MAX;
const UNSEEN: u16 = u16::MAX - 1;
/// The loss of a row of which nothing is left.
const WHOLE_ROW: f32 = 27_000.0;

/// What the search weighs besides the loss. Each is from 0 to 1.
#[derive(Clone, Copy)]
pub struct Penalties {
    /// The share of a cell's loss that is due as soon as it is not exact, however narrow its label.
    pub inexact: f32,
    /// What a row loses by being changed at all, in whole cells. It spares the classes that pass.
    pub first_change: f32,
    /// The share of its loss that a group may spend on each of two kinds of decoy.
    pub decoys: f32,
}

/// A quasi-identifier, whose values are in an order in which every node stands for one run.
pub struct Tree<'a> {
    /// The place of each entry's value.
    pub places: &'a [u32],
    /// For each level from 0, the node above each place. No group mixes nodes of the last level.
    pub levels: Vec<&'a [u32]>,
    pub weight: f64,
    /// The place of a value that is spelled as the root is, as null is among suppressed cells.
    pub blank: Option<u32>,
}

pub struct Trees<'a> {
    pub(super) trees: Vec<Tree<'a>>,
    pub(super) ladders: Vec<Ladder>,
    /// What a row loses by being changed at all.
    pub(super) first_change: u16,
    /// For each tree, by place and then by level: the node in 16 bits, and the loss of its label.
    paths: Vec<Vec<(u16, u16)>>,
    decoys: f32,
}

impl<'a> Trees<'a> {
    pub fn new(trees: Vec<Tree<'a>>, penalties: Penalties) -> Result<Self> {
        let Penalties { inexact, first_change, decoys } = penalties;
        let shares = [inexact, first_change, decoys].iter().all(|x| (0.0..=1.0).contains(x));
        require(shares, "A penalty must be from 0 to 1.")?;
        let total: f64 = trees.iter().map(|tree| tree.weight).sum();
        let sound = |tree: &Tree| {
            let values = tree.levels.first().map_or(0, |level| level.len());
            let known = |ids: &[u32]| ids.iter().all(|&id| (id as usize) < values);
            let whole = tree.levels.iter().all(|level| level.len() == values && known(level));
            let alike = tree.places.len() == trees[0].places.len();
            whole && alike && values > 0 && known(tree.places) && tree.weight >= 0.0
        };
        let weighed = total > 0.0 && total.is_finite() && trees.len() <= 10_000;
        require(weighed && trees.iter().all(sound), "The hierarchies are unusable.")?;
        let paths = trees.par_iter().map(|tree| tree.paths((tree.weight / total) as f32, inexact));
        let paths: Vec<_> = paths.collect();
        let ladder = |(at, tree): (usize, &Tree)| {
            Ladder::new(at, tree, |place, level| {
                paths[at][place as usize * tree.levels.len() + level].1
            })
        };
        let ladders = trees.par_iter().enumerate().map(ladder).collect();
        let first_change = (WHOLE_ROW * first_change / trees.len() as f32) as u16;
        Ok(Self { trees, ladders, first_change, paths, decoys })
    }

    #[inline]
    fn path(&self, tree: usize, place: u32) -> &[(u16, u16)] {
        let levels = self.trees[tree].levels.len();
        &self.paths[tree][place as usize * levels..][..levels]
    }

    /// For each tree and group, a level and a place under the group's label at that level.
    ///
    /// A label is now and then higher than it need be, so that it proves nothing about the values
    /// under it. A group that has lost nothing stays as it is. So does one of many times `k` rows,
    /// whose label says little about any of them.
    pub fn label(
        &self,
        groups: &Groups,
        k: u32,
        source: &Source,
        stop: &Stop,
    ) -> Result<Vec<Labels>> {
        let lowest = |(at, tree): (usize, &Tree)| {
            let of_group = |group| {
                let places =
                    groups.get(group).iter().map(|piece| tree.places[piece.entry as usize]);
                let (low, high) = places.fold((u32::MAX, 0), |(a, b), x| (a.min(x), b.max(x)));
                (self.trees[at].meeting(low, high) as u8, low)
            };
            stop.check().map(|()| (0..groups.ends.len()).into_par_iter().map(of_group).unzip())
        };
        let mut found: Vec<Labels> =
            self.trees.iter().enumerate().map(lowest).collect::<Result<_>>()?;
        let mut allowances = vec![0.0; groups.ends.len()];
        for (tree, (levels, places)) in found.iter().enumerate() {
            for (allowance, (&level, &place)) in
                allowances.iter_mut().zip(levels.iter().zip(places))
            {
                let loss = f32::from(self.path(tree, place)[level as usize].1);
                *allowance += loss * self.decoys / self.trees.len() as f32;
            }
        }
        for (group, allowance) in allowances.iter_mut().enumerate() {
            let rows: u32 = groups.get(group).iter().map(|piece| piece.rows).sum();
            *allowance *= f32::from(rows / 4 < k);
        }
        // A draw depends on a group's first entry, so it stays the same if other groups are merged.
        let draws = FixedState::with_seed(source.stream(u64::MAX - 1).word());
        found.par_iter_mut().enumerate().for_each(|(tree, (levels, places))| {
            for (group, level) in levels.iter_mut().enumerate().filter(|at| allowances[at.0] > 0.0)
            {
                let (path, entry) = (self.path(tree, places[group]), groups.get(group)[0].entry);
                let chance = (draws.hash_one((entry, tree)) >> 40) as f32 / (1 << 24) as f32;
                let needed = path[*level as usize].1;
                let mut above = path.iter().enumerate().filter(|(_, step)| step.1 > needed);
                if let Some((higher, &(_, loss))) = above.next()
                    && chance < (allowances[group] / f32::from(loss - needed)).min(0.5)
                {
                    *level = higher as u8;
                }
            }
        });
        Ok(found)
    }
}

pub type Labels = (Vec<u8>, Vec<u32>);

impl Tree<'_> {
    /// The lowest level at which two places share a node.
    fn meeting(&self, a: u32, b: u32) -> usize {
        let shared = |level: &&[u32]| level[a as usize] == level[b as usize];
        self.levels.iter().position(shared).unwrap_or(self.levels.len() - 1)
    }

    /// Nodes that agree in 16 bits are taken for one, which can cost detail but never privacy.
    fn paths(&self, share: f32, inexact: f32) -> Vec<(u16, u16)> {
        let (values, depth) = (self.levels[0].len(), self.levels.len());
        let mut paths = vec![(0, 0); values * depth];
        for (at, level) in self.levels.iter().enumerate() {
            let mut place = 0;
            for (node, run) in level.chunk_by(|a, b| a == b).enumerate() {
                let spread = (run.len() - 1) as f32 / (values.max(2) - 1) as f32;
                let loss = (WHOLE_ROW * share * (inexact + (1.0 - inexact) * spread)).max(1.0);
                let step =
                    ((node % usize::from(UNSEEN)) as u16, loss as u16 * u16::from(spread > 0.0));
                (place..place + run.len()).for_each(|place| paths[place * depth + at] = step);
                place += run.len();
            }
        }
        if let Some(blank) = self.blank.filter(|&blank| (blank as usize) < values) {
            paths[blank as usize * depth].0 = MIXED;
        }
        paths
    }
}

impl Space for Trees<'_> {
    type Costs = LabelCosts;

    fn effort(&self) -> Effort {
        Effort {
            block: 512,
            visits: 60_000,
            rounds: (1, 100),
            hasty_above: 1 << 19,
            focus: 1.5,
            heat: 0.0,
            decoys: self.decoys,
        }
    }

    fn entries(&self) -> usize {
        self.trees[0].places.len()
    }

    fn axes(&self) -> usize {
        self.trees.len()
    }

    #[inline]
    fn key(&self, axis: usize, entry: u32) -> u32 {
        self.trees[axis].places[entry as usize]
    }

    /// The best cut lies near the middle, between values that only a costly label could join.
    fn cut(&self, axis: usize, keys: &[u32], mut chance: impl FnMut() -> f32) -> (f32, u32) {
        let (tree, luck) = (&self.trees[axis], chance());
        let borders = (1..keys.len()).filter(|&at| keys[at - 1] < keys[at]).map(|at| {
            let level = tree.meeting(keys[at - 1], keys[at]);
            let balance = (at * (keys.len() - at)) as f32;
            let loss = f32::from(self.path(axis, keys[at])[level].1);
            (loss * balance * (0.1 + luck) * (1.0 + chance()), keys[at - 1], keys[at], level)
        });
        let Some((saved, low, high, level)) = borders.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return (0.0, 0);
        };
        let nodes = &tree.levels[level.saturating_sub(1)][low as usize..=high as usize];
        (saved, low + nodes.partition_point(|node| Some(node) != nodes.last()) as u32)
    }

    fn gather(&self, classes: Groups, rules: &Rules) -> Result<Groups> {
        sweep(self, classes, rules)
    }

    fn costs(&self, items: &[Piece]) -> LabelCosts {
        // A level at which the whole block agrees costs nothing, and is left out.
        let mut kept = Vec::new();
        for (at, tree) in self.trees.iter().enumerate() {
            let places: Vec<_> =
                items.iter().map(|item| tree.places[item.entry as usize]).collect();
            let (low, high) = places.iter().fold((u32::MAX, 0), |(a, b), &x| (a.min(x), b.max(x)));
            kept.push((at, places, tree.meeting(low, high)));
        }
        let width = kept.iter().map(|(_, _, levels)| levels).sum::<usize>() + 1;
        let chunks = width.div_ceil(CHUNK);
        let (mut nodes, mut steps) = ([[0; CHUNK]].repeat(items.len() * chunks), Vec::new());
        steps.clone_from(&nodes);
        // The first node is the class itself.
        let (mut first, mut classes) = (1, vec![0u32; items.len()]);
        for (tree, places, levels) in kept {
            for (item, place) in places.into_iter().enumerate() {
                classes[item] =
                    classes[item].wrapping_add(self.ladders[tree].hashes[place as usize]);
                let at = item * chunks * CHUNK + first;
                for (level, pair) in self.path(tree, place)[..=levels].windows(2).enumerate() {
                    nodes.as_flattened_mut()[at + level] = pair[0].0;
                    steps.as_flattened_mut()[at + level] = pair[1].1.saturating_sub(pair[0].1);
                }
            }
            first += levels;
        }
        for (item, class) in classes.into_iter().enumerate() {
            nodes[item * chunks][0] = (class % u32::from(UNSEEN)) as u16;
            steps[item * chunks][0] = self.first_change;
        }
        let mut costs = LabelCosts {
            chunks,
            without: nodes.clone(),
            nodes,
            steps,
            rows: items.iter().map(|item| item.rows as f32).collect(),
            own: Vec::new(),
            items: Tiles::new(width),
            groups: Tiles::new(width),
            label: vec![[0; CHUNK]; chunks],
            draft: Draft { label: vec![[0; CHUNK]; chunks], first: 0, rows: 0.0, loss: 0.0 },
        };
        for item in 0..items.len() {
            let (nodes, rows) = (&costs.nodes[costs.of(item)], costs.rows[item]);
            let own = rows * joint_loss(nodes, nodes, &costs.steps[costs.of(item)]);
            costs.items.set(item, nodes.as_flattened(), rows, own);
            costs.own.push(own);
        }
        costs
    }
}

const CHUNK: usize = 8;
type Chunk = [u16; CHUNK];

struct Draft {
    label: Vec<Chunk>,
    /// Any member's steps add up to the loss of the label.
    first: usize,
    rows: f32,
    loss: f32,
}

pub struct LabelCosts {
    chunks: usize,
    /// For each item: its nodes, the step from each to its parent, and its group's label without it.
    nodes: Vec<Chunk>,
    steps: Vec<Chunk>,
    without: Vec<Chunk>,
    rows: Vec<f32>,
    /// What an item has lost even when it is alone, in cells that are blank already.
    own: Vec<f32>,
    items: Tiles<u16>,
    groups: Tiles<u16>,
    label: Vec<Chunk>,
    draft: Draft,
}

#[inline(always)]
fn narrow(label: &mut [Chunk], other: &[Chunk]) {
    for (ours, theirs) in label.iter_mut().zip(other) {
        let theirs = *theirs;
        for at in 0..CHUNK {
            ours[at] |= u16::from(ours[at] != theirs[at]).wrapping_neg();
        }
    }
}

/// The loss of one row under two labels together.
///
/// No sum can overflow. They saturate so that the compiler vectorizes the lanes, not the loop.
#[inline(always)]
fn joint_loss(a: &[Chunk], b: &[Chunk], steps: &[Chunk]) -> f32 {
    let mut sums = [0u16; CHUNK];
    for chunk in 0..a.len() {
        let (a, b, steps) = (a[chunk], b[chunk], steps[chunk]);
        for at in 0..CHUNK {
            let lacks = (a[at] != b[at]) | (a[at] == MIXED);
            sums[at] = sums[at].saturating_add(steps[at] & u16::from(lacks).wrapping_neg());
        }
    }
    sums.into_iter().fold(0, u16::wrapping_add).into()
}

#[multiversion(targets("x86_64+avx2"))]
fn compare(draft: &Draft, steps: &[u16], tiles: &Tiles<u16>, added: &mut Vec<f32>) {
    let label = draft.label.as_flattened();
    for (coordinates, rows, before, added) in tiles.beside(added) {
        let mut sums = [0u16; LANES];
        for ((theirs, &ours), &step) in coordinates.iter().zip(label).zip(steps) {
            let ours = ours.min(UNSEEN);
            for lane in 0..LANES {
                let lacks = u16::from(theirs[lane] != ours).wrapping_neg();
                sums[lane] = sums[lane].saturating_add(step & lacks);
            }
        }
        for lane in 0..LANES {
            let joint = (rows[lane] + draft.rows) * f32::from(sums[lane]);
            added[lane] = joint - before[lane] - draft.loss;
        }
    }
}

impl LabelCosts {
    #[inline(always)]
    fn of(&self, item: usize) -> std::ops::Range<usize> {
        item * self.chunks..(item + 1) * self.chunks
    }
}

impl Costs for LabelCosts {
    fn set(&mut self, group: usize, members: &[u32], saved: &mut [f32]) -> f32 {
        let members = || members.iter().map(|&item| item as usize);
        let (Some(first), Some(last)) = (members().next(), members().next_back()) else {
            return 0.0;
        };
        // Each member's label is that of those before it, narrowed by those after it.
        let (head, tail) = (self.of(first), self.of(last));
        self.label.copy_from_slice(&self.nodes[head.clone()]);
        self.without[head.clone()].copy_from_slice(&self.nodes[tail.clone()]);
        for item in members().skip(1) {
            let at = self.of(item);
            self.without[at.clone()].copy_from_slice(&self.label);
            narrow(&mut self.label, &self.nodes[at]);
        }
        let (rows, own) =
            members().fold((0.0, 0.0), |(a, b), x| (a + self.rows[x], b + self.own[x]));
        let loss = rows * joint_loss(&self.label, &self.label, &self.steps[head.clone()]);
        self.groups.set(group, self.label.as_flattened(), rows, loss);
        self.label.copy_from_slice(&self.nodes[tail.clone()]);
        for item in members().rev() {
            let at = self.of(item);
            if item != last {
                narrow(&mut self.without[at.clone()], &self.label);
                narrow(&mut self.label, &self.nodes[at.clone()]);
            }
            let (rest, other) = (&self.without[at], if item == first { &tail } else { &head });
            let left =
                (rows - self.rows[item]) * joint_loss(rest, rest, &self.steps[other.clone()]);
            saved[item] = loss - left - self.own[item];
        }
        (loss - own).max(0.0)
    }

    #[inline]
    fn replacing(&self, group: usize, leaving: usize, coming: usize) -> f32 {
        let (tile, lane, at) = (group / LANES, group % LANES, self.of(coming));
        let rest = self.groups.rows[tile][lane] - self.rows[leaving];
        let others =
            if rest > 0.0 { &self.without[self.of(leaving)] } else { &self.nodes[at.clone()] };
        let each = joint_loss(others, &self.nodes[at.clone()], &self.steps[at]);
        let after = (rest + self.rows[coming]) * each - self.own[coming];
        after - (self.groups.before[tile][lane] - self.own[leaving])
    }

    fn start(&mut self, item: usize) {
        let at = self.of(item);
        self.draft.label.copy_from_slice(&self.nodes[at]);
        (self.draft.first, self.draft.rows, self.draft.loss) =
            (item, self.rows[item], self.own[item]);
    }

    fn add(&mut self, item: usize) -> f32 {
        let (at, draft) = (self.of(item), &mut self.draft);
        narrow(&mut draft.label, &self.nodes[at.clone()]);
        draft.rows += self.rows[item];
        let loss = draft.rows * joint_loss(&draft.label, &draft.label, &self.steps[at]);
        loss - std::mem::replace(&mut draft.loss, loss) - self.own[item]
    }

    fn with_groups(&self, added: &mut Vec<f32>) {
        let steps = self.steps[self.of(self.draft.first)].as_flattened();
        compare(&self.draft, steps, &self.groups, added);
    }

    fn with_items(&self, added: &mut Vec<f32>) {
        let steps = self.steps[self.of(self.draft.first)].as_flattened();
        compare(&self.draft, steps, &self.items, added);
    }
}
