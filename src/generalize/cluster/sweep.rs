//! Finds the groups that cost least across the whole table, before it is cut into blocks.
//!
//! It climbs the lattice in the order of loss. At each node, the classes that fail are generalized,
//! and any that then pass together become a group. A cut would part most of those. Where only rows
//! count, classes that fall just short borrow the rest from groups that have more than k.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::trees::{Tree, Trees};
use super::{Groups, Piece, Rules};
use crate::Result;
use crate::disclosure::Judge;

/// The classes that may be looked at: in all, for each that fails, and for each that finds a group.
const VISITS: usize = 30_000_000;
const VISITS_A_CLASS: usize = 8000;
const REWARD: usize = 20;
/// The same in all for the classes that could lend rows.
const LENDER_VISITS: usize = 20_000_000;
/// What a node takes for each tree, in visits, however few classes are left.
const OVERHEAD: usize = 30;
/// What a row is taken to save by finding a group now, as a share of the usual first step.
const PATIENCE: f32 = 0.2;

/// One step up a hierarchy.
struct Step {
    /// The mean loss of the entries.
    loss: u32,
    /// For each place, what the step adds to the hash of a class.
    hashes: Vec<u32>,
}

/// The hash of each place of a tree, and those of its steps that merge any values.
///
/// Equal hashes of different classes can cost detail but never privacy, as labels and criteria are
/// settled by the values themselves.
pub struct Ladder {
    pub hashes: Vec<u32>,
    steps: Vec<Step>,
}

impl Ladder {
    /// Takes the number of the tree, and the loss of a place at a level.
    pub fn new(at: usize, tree: &Tree, loss: impl Fn(u32, usize) -> u16) -> Self {
        let hash = |node| FixedState::default().hash_one((at, node)) as u32;
        let hashes: Vec<_> = tree.levels[0].iter().map(hash).collect();
        let (sample, mut steps) =
            (tree.places.iter().step_by(tree.places.len() / 1024 + 1), vec![]);
        for (level, nodes) in tree.levels.iter().enumerate().skip(1) {
            let sum: u32 = sample.clone().map(|&place| u32::from(loss(place, level))).sum();
            let loss = sum / sample.len().max(1) as u32;
            if loss > steps.last().map_or(0, |step: &Step| step.loss) {
                let added =
                    nodes.iter().zip(&hashes).map(|(node, &own)| hash(node).wrapping_sub(own));
                steps.push(Step { loss, hashes: added.collect() });
            }
        }
        Self { hashes, steps }
    }
}

/// A node of the lattice, as the step that each tree has reached, if it has taken any.
type Node = Vec<(usize, usize)>;

/// Some classes, by column.
#[derive(Default)]
struct Listed {
    classes: Vec<u32>,
    /// The rows that each offers, up to 255. One that offers none is on its way out.
    rows: Vec<u8>,
    hashes: Vec<u32>,
    /// By tree.
    places: Vec<Vec<u32>>,
    /// The hashes at the present node.
    current: Vec<u32>,
}

struct Found {
    /// The rows that it has beyond k, and the loss of each.
    spare: u32,
    loss: u32,
}

struct Sweep<'a> {
    trees: &'a Trees<'a>,
    rules: &'a Rules<'a>,
    classes: Groups,
    /// For each class, its group, or `u32::MAX` while it fails.
    group_of: Vec<u32>,
    groups: Vec<Found>,
    /// The rows that were lent, each with the group that has them now.
    loans: Vec<(u32, Piece)>,
    failing: Listed,
    lenders: Listed,
    lends: bool,
    patience: f32,
    judge: Judge,
}

pub fn sweep(trees: &Trees, classes: Groups, rules: &Rules) -> Result<Groups> {
    if classes.ends.len() > VISITS / 6 {
        return Ok(classes); // It would get no further than the first few nodes.
    }
    let ladders = &trees.ladders[..];
    let firsts = ladders.iter().filter_map(|each| each.steps.first()).map(|step| step.loss as f32);
    let listed = || Listed { places: vec![Vec::new(); ladders.len()], ..Listed::default() };
    let mut sweep = Sweep {
        trees,
        rules,
        group_of: vec![u32::MAX; classes.ends.len()],
        classes,
        groups: Vec::new(),
        loans: Vec::new(),
        failing: listed(),
        lenders: listed(),
        lends: rules.are_plain(),
        patience: PATIENCE * firsts.clone().sum::<f32>() / firsts.count().max(1) as f32,
        judge: Judge::default(),
    };
    for class in 0..sweep.classes.ends.len() as u32 {
        if !sweep.found(&[class], 0)? {
            sweep.list(class, false);
        }
    }

    let mut nodes = BinaryHeap::from([(Reverse(trees.first_change.into()), Node::new())]);
    let failing = sweep.failing.rows.len();
    let (mut visits, mut lender_visits) = (VISITS.min(VISITS_A_CLASS * failing), LENDER_VISITS);
    let (mut counts, mut likely, mut stale) = (Vec::new(), Vec::new(), 0);
    while let Some((Reverse(loss), node)) = nodes.pop() {
        rules.stop.check()?;
        let (failing, lenders) = (sweep.failing.rows.len(), sweep.lenders.rows.len());
        let rest = visits.checked_sub(failing + OVERHEAD * ladders.len());
        let Some(rest) = rest.filter(|_| failing > stale) else { break };
        nodes.extend(successors(&node, loss, ladders));
        if node.is_empty() {
            continue;
        }
        if sweep.lends && lenders > lender_visits {
            (sweep.lends, sweep.lenders) = (false, listed());
        }
        lender_visits = lender_visits.saturating_sub(lenders);
        sweep.failing.generalize(&node, ladders);
        sweep.lenders.generalize(&node, ladders);
        sweep.list_likely(&mut counts, &mut likely);
        let mut placed = 0;
        for alike in likely.chunk_by(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1) {
            placed += sweep.gather(alike, loss)?;
        }
        (visits, stale) = (rest + REWARD * placed, stale + placed);
        if stale > failing / 8 {
            sweep.compact(loss);
            stale = 0;
        }
    }
    Ok(sweep.finish())
}

/// They leave the trees before the node's last alone, so that no node is reached twice.
fn successors(
    node: &Node,
    loss: u32,
    ladders: &[Ladder],
) -> impl Iterator<Item = (Reverse<u32>, Node)> {
    let last = node.last().copied();
    let trees = ladders.iter().enumerate().skip(last.map_or(0, |(tree, _)| tree));
    trees.filter_map(move |(tree, Ladder { steps, .. })| {
        let taken = last.filter(|last| last.0 == tree).map(|(_, step)| step);
        let next = taken.map_or(0, |step| step + 1);
        let loss = loss + steps.get(next)?.loss - taken.map_or(0, |step| steps[step].loss);
        let kept = &node[..node.len() - usize::from(taken.is_some())];
        Some((Reverse(loss), [kept, &[(tree, next)]].concat()))
    })
}

impl Listed {
    fn generalize(&mut self, node: &Node, ladders: &[Ladder]) {
        self.current.clone_from(&self.hashes);
        for &(tree, step) in node {
            let (added, places) = (&ladders[tree].steps[step].hashes, &self.places[tree]);
            for (hash, &place) in self.current.iter_mut().zip(places) {
                *hash = hash.wrapping_add(added[place as usize]);
            }
        }
    }

    /// Forgets the classes that offer no rows.
    fn compact(&mut self) {
        for column in [&mut self.classes, &mut self.hashes].into_iter().chain(&mut self.places) {
            let mut len = 0;
            for (at, &rows) in self.rows.iter().enumerate() {
                column[len] = column[at];
                len += usize::from(rows > 0);
            }
            column.truncate(len);
        }
        self.rows.retain(|&rows| rows > 0);
    }
}

/// Marks a position as one among the lenders.
const LENDER: u32 = 1 << 31;

impl Sweep<'_> {
    fn rows(&self, class: u32) -> u32 {
        self.classes.get(class as usize).iter().map(|piece| piece.rows).sum()
    }

    /// What a class that has a group can lend.
    fn offer(&self, class: u32) -> u32 {
        let rows = self.classes.get(class as usize).last().map_or(0, |piece| piece.rows);
        rows.min(self.groups[self.group_of[class as usize] as usize].spare)
    }

    fn list(&mut self, class: u32, as_lender: bool) {
        let rows = if as_lender { self.offer(class) } else { self.rows(class) };
        let listed = if as_lender { &mut self.lenders } else { &mut self.failing };
        let (entry, mut hash) = (self.classes.get(class as usize)[0].entry as usize, 0u32);
        let trees = self.trees.trees.iter().zip(&self.trees.ladders);
        for ((tree, ladder), places) in trees.zip(&mut listed.places) {
            places.push(tree.places[entry]);
            hash = hash.wrapping_add(ladder.hashes[tree.places[entry] as usize]);
        }
        listed.classes.push(class);
        listed.rows.push(rows.min(255) as u8);
        listed.hashes.push(hash);
    }

    /// Makes a group of some classes, if they pass together.
    fn found(&mut self, members: &[u32], loss: u32) -> Result<bool> {
        let members = members.iter().copied();
        let rows: u32 = members.clone().map(|class| self.rows(class)).sum();
        let Some(spare) = rows.checked_sub(self.rules.criteria.k) else { return Ok(false) };
        let pieces = members.clone().flat_map(|class| self.classes.get(class as usize)).copied();
        if !self.rules.are_plain() && !self.rules.pass(pieces, &mut self.judge)? {
            return Ok(false);
        }
        self.groups.push(Found { spare, loss });
        for class in members {
            self.group_of[class as usize] = self.groups.len() as u32 - 1;
            if self.lends && spare > 0 {
                self.list(class, true);
            }
        }
        Ok(true)
    }

    /// Lists, by hash and position, the classes whose hashes may be those of k rows.
    fn list_likely(&self, counts: &mut Vec<u8>, likely: &mut Vec<u64>) {
        let (failing, lenders) = (&self.failing, &self.lenders);
        let k = self.rules.criteria.k.clamp(2, 255) as u8;
        let mask = (24 * failing.rows.len()).next_power_of_two().min(1 << 25) - 1;
        counts.clear();
        counts.resize(mask + 1, 0);
        let (failing_rows, lender_rows) = (&failing.rows[..], &lenders.rows[..]);
        // Alone, a class has failed already, however many rows it has.
        for (at, &hash) in failing.current.iter().enumerate() {
            let count = &mut counts[hash as usize & mask];
            *count = count.saturating_add(failing_rows[at].min(k - 1));
        }
        likely.clear();
        for (at, &hash) in lenders.current.iter().enumerate() {
            let count = &mut counts[hash as usize & mask];
            if *count > 0 {
                *count = count.saturating_add(lender_rows[at]);
                likely.push(u64::from(hash) << 32 | u64::from(LENDER) | at as u64);
            }
        }
        likely.retain(|&key| counts[(key >> 32) as usize & mask] >= k);
        for (at, &hash) in failing.current.iter().enumerate() {
            if counts[hash as usize & mask] >= k && failing_rows[at] > 0 {
                likely.push(u64::from(hash) << 32 | at as u64);
            }
        }
        likely.sort_unstable();
    }

    /// Tries to make a group of classes that have one hash. Gives how many no longer fail.
    fn gather(&mut self, alike: &[u64], loss: u32) -> Result<usize> {
        let (own, others) = alike.split_at(alike.partition_point(|&key| key as u32 & LENDER == 0));
        let own = own.iter().map(|&key| key as u32 as usize);
        let members: Vec<_> = own.clone().map(|at| self.failing.classes[at]).collect();
        if members.is_empty()
            || !(self.found(&members, loss)? || self.borrow(&members, others, loss))
        {
            return Ok(0);
        }
        own.for_each(|at| self.failing.rows[at] = 0);
        Ok(members.len())
    }

    /// Fills a group up to k with the rows that lose least by it, if that is worth their loss.
    fn borrow(&mut self, members: &[u32], lenders: &[u64], loss: u32) -> bool {
        let rows: u32 = members.iter().map(|&class| self.rows(class)).sum();
        let (mut missing, mut allowed) =
            (self.rules.criteria.k.saturating_sub(rows), self.patience * rows as f32);
        let mut loans = Vec::new();
        // The latest groups have lost the most, and come last.
        for &key in lenders.iter().rev() {
            let class = self.lenders.classes[(key as u32 ^ LENDER) as usize];
            let lent = self.offer(class).min(missing);
            let group = &mut self.groups[self.group_of[class as usize] as usize];
            allowed -= lent as f32 * loss.saturating_sub(group.loss) as f32;
            (group.spare, missing) = (group.spare - lent, missing - lent);
            loans.extend((lent > 0).then_some((class as usize, lent)));
        }
        let is_worthwhile = missing == 0 && allowed >= 0.0 && !loans.is_empty();
        for (class, lent) in loans {
            if is_worthwhile {
                let piece = &mut self.classes.pieces[self.classes.ends[class] as usize - 1];
                piece.rows -= lent;
                self.loans.push((self.groups.len() as u32, Piece { rows: lent, ..*piece }));
            } else {
                self.groups[self.group_of[class] as usize].spare += lent;
            }
        }
        if is_worthwhile {
            members
                .iter()
                .for_each(|&class| self.group_of[class as usize] = self.groups.len() as u32);
            self.groups.push(Found { spare: 0, loss });
        }
        is_worthwhile
    }

    /// Also forgets the lenders that have nothing left, or that would lose too much by now.
    fn compact(&mut self, loss: u32) {
        let most = self.patience * (self.rules.criteria.k - 1) as f32;
        for at in 0..self.lenders.rows.len() {
            let class = self.lenders.classes[at];
            let before = self.groups[self.group_of[class as usize] as usize].loss;
            let is_cheap = loss.saturating_sub(before) as f32 <= most;
            self.lenders.rows[at] = self.offer(class).min(255) as u8 * u8::from(is_cheap);
        }
        self.failing.compact();
        self.lenders.compact();
    }

    /// The groups, and each class that still fails as one more.
    fn finish(mut self) -> Groups {
        let mut sizes = vec![0; self.groups.len()];
        for group in self.group_of.iter_mut().filter(|group| **group == u32::MAX) {
            *group = sizes.len() as u32;
            sizes.push(0);
        }
        let of_class = |(class, &group)| self.classes.get(class).iter().map(move |&x| (group, x));
        let own = self.group_of.iter().enumerate().flat_map(of_class);
        let all = own.filter(|(_, piece)| piece.rows > 0).chain(self.loans.iter().copied());
        all.clone().for_each(|(group, _)| sizes[group as usize] += 1);
        // Each group's cursor starts where the group does, and so ends where it ends.
        let (mut ends, mut sum) = (sizes, 0);
        ends.iter_mut().for_each(|end| sum += std::mem::replace(end, sum));
        let mut pieces = vec![Piece { entry: 0, rows: 0 }; sum as usize];
        for (group, piece) in all {
            pieces[ends[group as usize] as usize] = piece;
            ends[group as usize] += 1;
        }
        Groups { pieces, ends }
    }
}
