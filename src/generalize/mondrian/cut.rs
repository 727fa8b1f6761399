//! Chooses and makes one cut.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use super::median::{Window, extent};
use crate::disclosure::{Criteria, Entries, Judge, Reference, Verdict};
use crate::{Result, Stop};

/// How many cuts of an axis may fail without ruling out others: enough for every sixteenth.
const BLIND_TRIES: usize = 15;
/// The entries that are compared with a cut before any of them moves.
const BLOCK: usize = 256;

pub struct Rules<'a> {
    /// Gives the shape of the working copy's details.
    pub entries: Entries<'a>,
    pub criteria: &'a Criteria,
    pub references: Vec<Reference>,
    /// For each axis, the loss of a width of 1.
    pub units: &'a [u128],
    pub stop: &'a Stop,
}

pub struct Cutter<'a> {
    rules: &'a Rules<'a>,
    judge: Judge,
    axes: Vec<(Reverse<u128>, usize, u32, u32)>,
    windows: VecDeque<Window>,
    buckets: Vec<u32>,
    strays: [[u32; BLOCK]; 2],
}

impl<'a> Cutter<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let (judge, axes, windows, buckets) = Default::default();
        Self { rules, judge, axes, windows, buckets, strays: [[0; BLOCK]; 2] }
    }

    /// Cuts `part` on the widest axis that allows it. Returns where the right side starts, and the
    /// rows of the left.
    pub fn cut(
        &mut self,
        columns: &mut [&mut [u32]],
        part: Range<usize>,
        rows: u64,
    ) -> Result<Option<(usize, u64)>> {
        if rows < 2 * u64::from(self.rules.criteria.k) {
            return Ok(None);
        }
        self.axes.clear();
        for (axis, (ranks, unit)) in columns.iter().zip(self.rules.units).enumerate() {
            self.rules.stop.check()?;
            let (low, high) = extent(&ranks[part.clone()]);
            if low < high {
                self.axes.push((Reverse(unit * u128::from(high - low)), axis, low, high));
            }
        }
        while let Some(widest) = (0..self.axes.len()).min_by_key(|&at| self.axes[at].0) {
            let (_, axis, low, high) = self.axes.remove(widest);
            let all = Window { low, high, under: 0, rows: rows as u32 };
            if let Some(cut) = self.cut_axis(columns, part.clone(), axis, all)? {
                return Ok(Some(cut));
            }
        }
        Ok(None)
    }

    /// Tries the median, then the quartiles and so on, but never shrinks a side of which every part
    /// fails. For k and distinct l that is a binary search, which finds a cut if there is one.
    fn cut_axis(
        &mut self,
        columns: &mut [&mut [u32]],
        part: Range<usize>,
        axis: usize,
        all: Window,
    ) -> Result<Option<(usize, u64)>> {
        let (k, rows_column) = (self.rules.criteria.k, self.rules.units.len());
        let mut blind_tries = 0;
        self.windows.clear();
        self.windows.push_back(all);
        while let Some(window) = self.windows.pop_front().filter(|_| blind_tries < BLIND_TRIES) {
            self.rules.stop.check()?;
            let (ranks, rows) = (&columns[axis][part.clone()], &columns[rows_column][part.clone()]);
            let Some([left, right]) = window.halve(ranks, rows, &mut self.buckets) else {
                continue;
            };
            let enough = [right.under >= k, all.rows - right.under >= k];
            let mut verdicts =
                enough.map(|enough| if enough { Verdict::Passes } else { Verdict::EveryPartFails });
            if enough == [true; 2] {
                let at = self.separate(columns, part.clone(), axis, left.high)?;
                verdicts = self.verdicts(columns, [part.start..at, at..part.end])?;
                if verdicts == [Verdict::Passes; 2] {
                    return Ok(Some((at, right.under.into())));
                }
            } else if window.rows == all.rows {
                // No other cut leaves more rows on its smaller side.
                break;
            }
            let hopeful = verdicts.map(|verdict| verdict != Verdict::EveryPartFails);
            blind_tries += usize::from(hopeful == [true; 2]);
            self.windows.extend(hopeful[0].then_some(left));
            self.windows.extend(hopeful[1].then_some(right));
        }
        Ok(None)
    }

    /// The right side is spared, and said to fail, if the left has failed already.
    fn verdicts(
        &mut self,
        columns: &[&mut [u32]],
        sides: [Range<usize>; 2],
    ) -> Result<[Verdict; 2]> {
        let Rules { entries, criteria, references, units, stop } = self.rules;
        if entries.details().next().is_none() {
            return Ok([Verdict::Passes; 2]);
        }
        let details = columns[units.len() + 1..].iter().map(|column| &**column);
        let entries = entries.with(columns[units.len()], details);
        let mut judge = |side| self.judge.verdict(&entries, side, criteria, references, stop);
        let [left, right] = sides;
        let left = judge(left)?;
        Ok([left, if left == Verdict::Passes { judge(right)? } else { Verdict::Fails }])
    }

    /// Moves the entries with ranks up to `last` to the front, and returns where they end.
    ///
    /// The entries on the wrong side are listed without a branch, then swapped column by column.
    fn separate(
        &mut self,
        columns: &mut [&mut [u32]],
        part: Range<usize>,
        axis: usize,
        last: u32,
    ) -> Result<usize> {
        let front: u32 = columns[axis][part.clone()].iter().map(|&r| u32::from(r <= last)).sum();
        let border = part.start + front as usize;
        let mut unread = [part.start..border, border..part.end];
        let mut listed = [0..0, 0..0];
        loop {
            self.rules.stop.check()?;
            for side in 0..2 {
                while listed[side].is_empty() {
                    let block =
                        unread[side].start..unread[side].end.min(unread[side].start + BLOCK);
                    if block.is_empty() {
                        return Ok(border);
                    }
                    unread[side].start = block.end;
                    let mut found = 0;
                    for (at, &rank) in block.clone().zip(&columns[axis][block]) {
                        self.strays[side][found % BLOCK] = at as u32;
                        found += usize::from((rank > last) == (side == 0));
                    }
                    listed[side] = 0..found;
                }
            }
            let pairs = listed[0].len().min(listed[1].len());
            let [left, right] =
                [0, 1].map(|side| &self.strays[side][listed[side].start..][..pairs]);
            for column in columns.iter_mut() {
                left.iter().zip(right).for_each(|(&a, &b)| column.swap(a as usize, b as usize));
            }
            listed.iter_mut().for_each(|listed| listed.start += pairs);
        }
    }
}
