//! Builds and improves the groups of one block. Between changes, every group passes.

use super::lanes::{NEVER, cheapest};
use super::{Costs, Groups, Piece, Rules, Space, shuffle};
use crate::Result;
use crate::disclosure::{Entries, Judge, Verdict};
use crate::noise::Stream;

/// The group of an item that has none.
const LOOSE: usize = usize::MAX;
/// The most members of a group that are tried in a swap.
const PARTNERS: usize = 12;
/// How many choices may fail l or t before a step is given up.
const TRIES: usize = 24;

/// How many of the groups nearest to an item are tried for it.
const NEAREST: usize = 2;
/// The chances in a round that a spare item founds a group, that a group is rebuilt, and that its
/// neighbour is rebuilt with it. The first is less in a group of over eight items.
const FOUND: f32 = 0.3;
const REBUILD: f32 = 0.5;
const REBUILD_TWO: f32 = 0.3;
/// The share by which an item's worth is marked down: at first, and at most in a rebuilt group.
const DISCOUNT: f32 = 0.3;

/// [`super::Effort`] describes the last three.
#[derive(Clone, Copy)]
pub struct Round {
    /// Only in the first round may a group fail.
    pub is_first: bool,
    pub merge_only: bool,
    pub heat: f32,
    pub decoys: f32,
    pub focus: f32,
}

/// Takes groups that pass when taken together, and gives groups that each pass.
#[inline(never)]
pub fn search(
    space: &impl Space,
    block: &Groups,
    round: Round,
    rules: &Rules,
    random: &mut Stream,
) -> Result<Groups> {
    let items = split(block, rules);
    let rows: Vec<_> = items.pieces.iter().map(|item| item.rows).collect();
    let of_items = |all: &[u32]| items.pieces.iter().map(|item| all[item.entry as usize]).collect();
    let details: Vec<Vec<u32>> = rules.entries.details().map(of_items).collect();
    let entries = rules.entries.with(&rows, details.iter().map(Vec::as_slice));
    let len = rows.len();
    let mut search = Search {
        costs: space.costs(&items.pieces),
        units: if entries.person.is_some() { vec![1; len] } else { rows.clone() },
        checker: Checker { entries, rules, judge: Judge::default(), listed: Vec::new() },
        k: rules.criteria.k,
        round,
        random,
        group_of: vec![LOOSE; len],
        saved: vec![0.0; len],
        prices: vec![NEVER; len],
        groups: Vec::new(),
        vacant: Vec::new(),
        closed: Vec::new(),
        journal: Vec::new(),
        change: 0.0,
        added: Vec::new(),
        draft: Vec::new(),
        barred: Vec::new(),
        touched: Vec::new(),
    };
    search.build(&items)?;
    if !round.merge_only {
        search.improve()?;
        search.add_decoys()?;
    }

    let (mut found, mut pieces) = (Groups::default(), Vec::new());
    for group in search.groups.iter().filter(|group| !group.members.is_empty()) {
        pieces.extend(group.members.iter().map(|&item| items.pieces[item as usize]));
        pieces.sort_unstable_by_key(|piece| piece.entry);
        pieces.dedup_by(|next, first| {
            first.rows += if next.entry == first.entry { next.rows } else { 0 };
            next.entry == first.entry
        });
        found.push(pieces.drain(..));
    }
    Ok(found)
}

/// Cuts the rows that a group could lend off its pieces. A person counts the same in any part.
fn split(block: &Groups, rules: &Rules) -> Groups {
    let (k, mut items) = (rules.criteria.k, Groups::default());
    let grain = k.div_ceil(8);
    for pieces in (0..block.ends.len()).map(|group| block.get(group)) {
        let rows: u32 = pieces.iter().map(|piece| piece.rows).sum();
        let mut spare = rows.saturating_sub(k).min(k) * u32::from(rules.entries.person.is_none());
        for &Piece { entry, mut rows } in pieces {
            while spare >= grain && rows > grain {
                items.pieces.push(Piece { entry, rows: grain });
                (spare, rows) = (spare - grain, rows - grain);
            }
            items.pieces.push(Piece { entry, rows });
        }
        items.push([]);
    }
    items
}

/// Judges lists of a block's items.
struct Checker<'a> {
    entries: Entries<'a>,
    rules: &'a Rules<'a>,
    judge: Judge,
    listed: Vec<u32>,
}

impl Checker<'_> {
    /// The caller has seen to it that they have k rows.
    #[inline]
    fn pass(&mut self, items: impl Iterator<Item = u32>) -> Result<bool> {
        if self.rules.are_plain() {
            return Ok(true);
        }
        self.listed.clear();
        self.listed.extend(items);
        let Rules { criteria, references, stop, .. } = self.rules;
        let members = self.listed.iter().map(|&item| item as usize);
        Ok(self.judge.verdict(&self.entries, members, criteria, references, stop)?
            == Verdict::Passes)
    }

    fn shortfall(&mut self, items: &[u32]) -> Result<f64> {
        let Rules { criteria, references, stop, .. } = self.rules;
        let members = items.iter().map(|&item| item as usize);
        self.judge.shortfall(&self.entries, members, criteria, references, stop)
    }
}

#[derive(Default)]
struct Group {
    members: Vec<u32>,
    units: u32,
    loss: f32,
}

struct Search<'a, C> {
    costs: C,
    checker: Checker<'a>,
    k: u32,
    round: Round,
    random: &'a mut Stream,
    /// For each item, the most that it counts towards k.
    units: Vec<u32>,
    group_of: Vec<usize>,
    /// For each item, what its leaving saves its group.
    saved: Vec<f32>,
    /// For each item, what it adds to the loss elsewhere if a new group takes it.
    prices: Vec<f32>,
    groups: Vec<Group>,
    vacant: Vec<usize>,
    /// For each group, [`NEVER`] if it is vacant and otherwise 0.
    closed: Vec<f32>,
    /// The items that an attempt has moved, where each was before, and the loss that it has added.
    journal: Vec<(u32, usize)>,
    change: f32,
    added: Vec<f32>,
    draft: Vec<u32>,
    /// The items whose prices are set aside while a draft is made.
    barred: Vec<(usize, f32)>,
    /// The groups whose members have changed since they were last measured.
    touched: Vec<usize>,
}

/// Keeping the books.
impl<C: Costs> Search<'_, C> {
    fn open(&mut self) -> usize {
        while let Some(group) = self.vacant.pop() {
            if self.groups[group].members.is_empty() {
                return group;
            }
        }
        self.groups.push(Group { members: Vec::with_capacity(8), ..Group::default() });
        self.closed.push(NEVER);
        self.groups.len() - 1
    }

    /// Moves an item. [`Self::settle`] must follow.
    fn put(&mut self, item: u32, to: usize) {
        let from = std::mem::replace(&mut self.group_of[item as usize], to);
        if let Some(group) = self.groups.get_mut(from) {
            let at = group.members.iter().rposition(|&member| member == item);
            group.members.swap_remove(at.unwrap_or(0));
            group.units -= self.units[item as usize];
        }
        if let Some(group) = self.groups.get_mut(to) {
            group.members.push(item);
            group.units += self.units[item as usize];
        }
        for group in [from, to] {
            if group != LOOSE && !self.touched.contains(&group) {
                self.touched.push(group);
            }
        }
        self.journal.push((item, from));
    }

    fn put_all(&mut self, from: usize, to: usize) {
        while let Some(&item) = self.groups[from].members.last() {
            self.put(item, to);
        }
    }

    fn settle(&mut self) {
        while let Some(at) = self.touched.pop() {
            let group = &mut self.groups[at];
            let loss = self.costs.set(at, &group.members, &mut self.saved);
            self.change += loss - std::mem::replace(&mut group.loss, loss);
            for item in group.members.iter().map(|&item| item as usize) {
                let is_spare = group.units - self.units[item] >= self.k;
                self.prices[item] = if is_spare { -self.saved[item] } else { NEVER };
            }
            self.closed[at] = if group.members.is_empty() { NEVER } else { 0.0 };
            self.vacant.extend(group.members.is_empty().then_some(at));
        }
    }

    /// Runs `steps`, and undoes them unless they succeed and add less than `allowed` to the loss.
    fn attempt(
        &mut self,
        allowed: f32,
        steps: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        self.journal.clear();
        self.change = 0.0;
        if !(steps(self)? && self.change <= allowed) {
            for at in (0..self.journal.len()).rev() {
                self.put(self.journal[at].0, self.journal[at].1);
            }
            self.settle();
        }
        Ok(())
    }

    fn chance(&mut self) -> f32 {
        self.random.unit() as f32
    }

    /// What a change to a group may add to the loss, as in simulated annealing.
    fn allowance(&mut self, group: usize) -> f32 {
        let usual = self.round.heat * self.groups[group].loss / self.groups[group].units as f32;
        usual * 2.0 * self.chance()
    }

    /// Whether a group with enough units still passes if one item leaves and one comes.
    fn passes(&mut self, group: usize, leaving: Option<u32>, coming: Option<u32>) -> Result<bool> {
        let staying = self.groups[group].members.iter().copied().filter(|&x| Some(x) != leaving);
        self.checker.pass(staying.chain(coming))
    }

    fn draft_of(&mut self, group: usize) {
        let members = &self.groups[group].members;
        self.costs.start(members[0] as usize);
        members[1..].iter().for_each(|&item| _ = self.costs.add(item as usize));
    }

    /// Takes the cheapest group out of `added`.
    fn next_group(&mut self) -> Option<(usize, f32)> {
        let found = cheapest(&self.added, &self.closed, self.random.word() as u32)?;
        self.added[found.0] = NEVER;
        Some(found)
    }
}

/// Finding a group for each item that has none.
impl<C: Costs> Search<'_, C> {
    fn build(&mut self, items: &Groups) -> Result<()> {
        let (mut loose, mut start) = (Vec::new(), 0);
        for &end in &items.ends {
            let members = std::mem::replace(&mut start, end)..end;
            let units: u32 = members.clone().map(|item| self.units[item as usize]).sum();
            let passes =
                !self.round.is_first || (units >= self.k && self.checker.pass(members.clone())?);
            if passes || self.round.merge_only {
                let group = self.open();
                members.for_each(|item| self.put(item, group));
                self.settle();
            } else {
                loose.extend(members);
            }
        }
        if self.round.merge_only {
            return (0..self.groups.len()).try_for_each(|group| self.merge_until_it_passes(group));
        }
        let Some(&first) = loose.first() else { return Ok(()) };

        // Outliers choose first, while there is still a choice.
        self.costs.start(first as usize);
        loose[1..].iter().for_each(|&item| _ = self.costs.add(item as usize));
        self.costs.with_items(&mut self.added);
        loose.sort_by(|&a, &b| self.added[b as usize].total_cmp(&self.added[a as usize]));
        let worth = (1.0 - DISCOUNT) * self.usual_loss(&loose);
        for &item in &loose {
            self.prices[item as usize] = -worth * self.checker.entries.rows[item as usize] as f32;
        }
        let mut failures = 0;
        for &item in &loose {
            self.checker.rules.stop.check()?;
            if self.group_of[item as usize] == LOOSE && !self.place(item, worth, failures < 4)? {
                failures += 1;
            }
        }
        loose.retain(|&item| self.group_of[item as usize] == LOOSE);
        if !loose.is_empty() {
            let group = self.open();
            loose.into_iter().for_each(|item| self.put(item, group));
            self.settle();
            self.merge_until_it_passes(group)?;
        }
        Ok(())
    }

    /// About what a row of these items will lose, by how far some are from their k-th neighbours.
    fn usual_loss(&mut self, items: &[u32]) -> f32 {
        let sample = items.iter().step_by(items.len().div_ceil(7));
        let mut losses: Vec<_> = sample
            .map(|&item| {
                self.costs.start(item as usize);
                self.costs.with_items(&mut self.added);
                let added = &mut self.added[..self.units.len()];
                let at = (self.k as usize).min(added.len() - 1);
                *added.select_nth_unstable_by(at, f32::total_cmp).1
            })
            .collect();
        losses.sort_by(f32::total_cmp);
        losses[losses.len() / 2]
    }

    /// This ends, as the whole block passes.
    fn merge_until_it_passes(&mut self, group: usize) -> Result<()> {
        while !self.groups[group].members.is_empty()
            && (self.groups[group].units < self.k || !self.passes(group, None, None)?)
        {
            self.draft_of(group);
            self.costs.with_groups(&mut self.added);
            self.added[group] = NEVER;
            let Some((nearest, _)) = self.next_group() else { break };
            self.put_all(nearest, group);
            self.settle();
        }
        Ok(())
    }

    /// The cheapest group that passes with one more item, and what that adds to the loss.
    fn host(&mut self, item: u32) -> Result<Option<(usize, f32)>> {
        self.costs.start(item as usize);
        self.costs.with_groups(&mut self.added);
        for _ in 0..TRIES {
            let Some((group, added)) = self.next_group() else { break };
            if self.passes(group, None, Some(item))? {
                return Ok(Some((group, added)));
            }
        }
        Ok(None)
    }

    /// Puts a loose item into a group, or else founds one around it, whichever costs less.
    fn place(&mut self, item: u32, hope: f32, may_found: bool) -> Result<bool> {
        let host = self.host(item)?;
        let limit = host.map_or(NEVER, |(_, added)| added);
        if may_found && limit > 0.0 && self.found(item, limit, hope)? {
            return Ok(true);
        }
        let Some((group, _)) = host else { return Ok(false) };
        self.put(item, group);
        self.settle();
        Ok(true)
    }

    /// Makes a new group of `seed` and of items that are loose or spare, if it costs under `limit`.
    ///
    /// It is given up once that would take each further unit to save more than `hope`.
    fn found(&mut self, seed: u32, limit: f32, hope: f32) -> Result<bool> {
        self.draft.clear();
        self.costs.start(seed as usize);
        let is_made = self.enlist(seed)? && self.recruit(limit, hope)?;
        while let Some((item, price)) = self.barred.pop() {
            self.prices[item] = price;
        }
        if is_made {
            let group = self.open();
            (0..self.draft.len()).for_each(|at| self.put(self.draft[at], group));
            self.settle();
        }
        Ok(is_made)
    }

    /// Adds an item to the list of the draft, if its group can do without it too.
    fn enlist(&mut self, item: u32) -> Result<bool> {
        let at = item as usize;
        self.barred.push((at, std::mem::replace(&mut self.prices[at], NEVER)));
        self.draft.push(item);
        let Some(group) = self.groups.get(self.group_of[at]) else { return Ok(true) };
        let is_taken = |&&other: &&u32| self.group_of[other as usize] == self.group_of[at];
        let taken: u32 = self.draft.iter().filter(is_taken).map(|&x| self.units[x as usize]).sum();
        let staying = group.members.iter().copied().filter(|other| !self.draft.contains(other));
        let left = group.units - taken;
        if left < self.k || !self.checker.pass(staying)? {
            self.draft.pop();
            return Ok(false);
        }
        if left == self.k {
            for other in group.members.iter().map(|&other| other as usize) {
                self.barred.push((other, std::mem::replace(&mut self.prices[other], NEVER)));
            }
        }
        Ok(true)
    }

    fn recruit(&mut self, limit: f32, hope: f32) -> Result<bool> {
        let is_plain = self.checker.rules.are_plain();
        let (mut units, mut cost) = (self.units[self.draft[0] as usize], 0.0);
        // A large draft changes little with each item, so it takes several from one comparison.
        let (mut fresh_for, mut at_most) = (0, 0.0);
        while units < self.k || !self.checker.pass(self.draft.iter().copied())? {
            let is_fresh = fresh_for == 0;
            if is_fresh {
                self.costs.with_items(&mut self.added);
                fresh_for = 1 + self.draft.len() / 8;
            }
            let steers = !is_plain && (self.draft.len() < 32 || units >= self.k);
            let most = limit - cost + self.k.saturating_sub(units + 1) as f32 * hope;
            let Some((item, price)) = self.next_item(steers, most)? else { return Ok(false) };
            if is_fresh {
                at_most = price + self.added[item].abs() / 4.0;
            } else if price > at_most {
                fresh_for = 0;
                continue;
            }
            let missing = self.k.saturating_sub(units + self.units[item]);
            if cost + price - missing as f32 * hope >= limit {
                return Ok(false);
            }
            let elsewhere = self.prices[item];
            if self.enlist(item as u32)? {
                cost += self.costs.add(item) + elsewhere;
                (units, fresh_for) = (units + self.units[item], fresh_for - 1);
            }
        }
        Ok(cost < limit)
    }

    /// The cheapest item for the draft. If it `steers`, one that brings it nearer to passing,
    /// and that is only looked for among those that cost less than `most`.
    fn next_item(&mut self, steers: bool, most: f32) -> Result<Option<(usize, f32)>> {
        let salt = self.random.word() as u32;
        if !steers {
            return Ok(cheapest(&self.added, &self.prices, salt));
        }
        let before = self.checker.shortfall(&self.draft)?;
        while let Some((item, price)) = cheapest(&self.added, &self.prices, salt)
            && price < most
        {
            self.draft.push(item as u32);
            let after = self.checker.shortfall(&self.draft)?;
            self.draft.pop();
            if after < before || after == 0.0 {
                return Ok(Some((item, price)));
            }
            self.added[item] = NEVER;
        }
        Ok(None)
    }
}

/// The local search.
impl<C: Costs> Search<'_, C> {
    fn improve(&mut self) -> Result<()> {
        let lossy = self.groups.iter().filter(|group| group.loss > 0.0);
        let (loss, units) = lossy.fold((0.0, 1), |(a, b), group| (a + group.loss, b + group.units));
        let usual = self.round.focus * loss / units as f32;
        let is_chosen = |search: &mut Self, group: usize| {
            let Group { loss, units, .. } = search.groups[group];
            loss > 0.0 && loss > usual * units as f32 * search.chance().sqrt()
        };
        for item in 0..self.units.len() {
            if !is_chosen(self, self.group_of[item]) {
                continue;
            }
            self.checker.rules.stop.check()?;
            self.shift(item as u32)?;
            let saved = -self.prices[item];
            let members = self.groups[self.group_of[item]].members.len();
            if saved > 0.0 && self.chance() * members.max(8) as f32 / 8.0 < FOUND {
                let (hope, allowed) = (saved / 2.0, self.allowance(self.group_of[item]));
                self.attempt(allowed, |search| search.found(item as u32, saved + allowed, hope))?;
            }
        }
        let mut loose = Vec::new();
        for group in 0..self.groups.len() {
            if is_chosen(self, group) && self.chance() < REBUILD {
                self.checker.rules.stop.check()?;
                let allowed = self.allowance(group);
                self.attempt(allowed, |search| search.rebuild(group, allowed, &mut loose))?;
            }
        }
        Ok(())
    }

    /// Moves an item to one of the groups nearest to it, or swaps it with one of their members.
    fn shift(&mut self, item: u32) -> Result<()> {
        let (at, own) = (item as usize, self.group_of[item as usize]);
        let mut best = (self.allowance(own), LOOSE, None);
        self.costs.start(at);
        self.costs.with_groups(&mut self.added);
        self.added[own] = NEVER;
        for _ in 0..NEAREST {
            let Some((group, added)) = self.next_group() else { break };
            if added + self.prices[at] <= best.0
                && self.passes(group, None, Some(item))?
                && self.passes(own, Some(item), None)?
            {
                best = (added + self.prices[at], group, None);
            }
            let count = self.groups[group].members.len();
            let first =
                if count > PARTNERS { self.random.below((count - PARTNERS + 1) as u64) } else { 0 };
            for place in (first as usize..count).take(PARTNERS) {
                let other = self.groups[group].members[place];
                let (ours, theirs) = (self.units[at], self.units[other as usize]);
                let there = self.costs.replacing(group, other as usize, at);
                // Coming back costs at least nothing.
                if there - self.saved[at] > best.0 {
                    continue;
                }
                let change = there + self.costs.replacing(own, at, other as usize);
                if change <= best.0
                    && self.groups[own].units - ours + theirs >= self.k
                    && self.groups[group].units - theirs + ours >= self.k
                    && self.passes(group, Some(other), Some(item))?
                    && self.passes(own, Some(item), Some(other))?
                {
                    best = (change, group, Some(other));
                }
            }
        }
        if let (_, group @ 0..LOOSE, other) = best {
            self.journal.clear();
            self.put(item, group);
            other.into_iter().for_each(|other| self.put(other, own));
            self.settle();
        }
        Ok(())
    }

    /// Breaks a group up, and at times its neighbour too, and places their items anew.
    fn rebuild(&mut self, group: usize, allowed: f32, loose: &mut Vec<u32>) -> Result<bool> {
        loose.clone_from(&self.groups[group].members);
        self.put_all(group, LOOSE);
        self.settle();
        shuffle(loose, self.random);
        if self.chance() < REBUILD_TWO
            && let Some((neighbour, _)) = self.host(loose[0])?
        {
            loose.extend(&self.groups[neighbour].members);
            self.put_all(neighbour, LOOSE);
            self.settle();
            shuffle(loose, self.random);
        }
        // To a new group, an item is worth what it would cost in another.
        let (most, mut hope) = (-self.change, 0.0f32);
        for &item in loose.iter() {
            let elsewhere = self.host(item)?.map_or(most, |(_, added)| added.min(most));
            let worth = elsewhere * (1.0 - DISCOUNT * self.chance());
            (self.prices[item as usize], hope) = (-worth, hope.max(worth));
        }
        for &item in loose.iter() {
            let is_loose = self.group_of[item as usize] == LOOSE;
            if is_loose && (self.change > allowed || !self.place(item, hope, true)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Now and then gives a group a row that its label covers, and that had a finer one.
    ///
    /// Otherwise one could conclude that no row of a class fits a finer class that was released.
    fn add_decoys(&mut self) -> Result<()> {
        let (mut covered, rows) = (Vec::new(), self.checker.entries.rows);
        for group in 0..self.groups.len() * usize::from(self.round.decoys > 0.0) {
            let loss = self.groups[group].loss;
            if loss == 0.0 || self.chance() < 0.5 {
                continue;
            }
            self.draft_of(group);
            self.costs.with_items(&mut self.added);
            let all: u32 = self.groups[group].members.iter().map(|&item| rows[item as usize]).sum();
            let each = loss / all as f32 * 1.0001;
            covered.clear();
            covered.extend((0..rows.len()).filter(|&item| {
                let (added, price) = (self.added[item], self.prices[item]);
                added <= each * rows[item] as f32 && price < NEVER && added + price > 0.0
            }));
            covered.retain(|&item| self.group_of[item] != group);
            shuffle(&mut covered, self.random);
            let Some(&item) = covered.first() else { continue };
            let cost = self.added[item] + self.prices[item];
            if self.chance() * cost < 2.0 * self.round.decoys * loss
                && self.passes(group, None, Some(item as u32))?
                && self.passes(self.group_of[item], Some(item as u32), None)?
            {
                self.put(item as u32, group);
                self.settle();
            }
        }
        Ok(())
    }
}
