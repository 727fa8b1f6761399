//! Strict Mondrian (LeFevre et al. 2006): cut the table in two for as long as both sides pass.

mod cut;
pub mod grids;
mod median;
pub mod rounding;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use self::cut::{Cutter, Rules};
use super::loss::Scale;
use crate::disclosure::{Criteria, Entries, Judge, Reference, STRETCH, Verdict};
use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

/// A quasi-identifier: for each entry, the dense rank of its value.
#[derive(Clone, Copy)]
pub struct Axis<'a> {
    pub ranks: &'a [u32],
    pub weight: f64,
}

/// Classes whose boxes are disjoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub of_entry: Vec<u32>,
    /// By axis, then by class: the least rank in it.
    pub low: Vec<Vec<u32>>,
    /// By axis, then by class: the greatest rank in it.
    pub high: Vec<Vec<u32>>,
    pub loss: f64,
    pub discernibility: u64,
}

/// A part with more entries than this hands one side of its cut to another thread.
const SHARED_ABOVE: usize = 1 << 13;

/// Partitions all the entries, or returns `None` if the table fails even as one class.
///
/// The result is the same at any thread count.
pub fn mondrian(
    axes: &[Axis],
    entries: &Entries,
    criteria: &Criteria,
    stop: &Stop,
) -> Result<Option<Partition>> {
    let rows = entries.check()?;
    let entries = criteria.narrow(entries)?;
    let len = entries.rows.len();
    require(axes.iter().all(|axis| axis.ranks.len() == len), "Every entry needs every rank.")?;
    let shape = |axis: &Axis| (axis.weight, median::extent(axis.ranks).1 as usize + 1);
    let scale = Scale::new(&axes.par_iter().map(shape).collect::<Vec<_>>(), rows)?;
    let references = criteria.t.map(|_| Reference::all(&entries, 0..len)).unwrap_or_default();
    let whole = Judge::default().verdict(&entries, 0..len, criteria, &references, stop)?;
    if rows < criteria.k.into() || whole != Verdict::Passes {
        return Ok(None);
    }

    let mut columns = working_copy(axes, &entries, stop)?;
    let rules = Rules { entries, criteria, references, units: &scale.unit, stop };
    let starts = Mutex::new(Ok(vec![len as u32]));
    let all = Part { columns: columns.iter_mut().map(|c| &mut c[..]).collect(), start: 0, rows };
    rayon::scope(|scope| all.spawn(scope, &rules, &starts));
    let mut starts = starts.into_inner().unwrap_or_else(PoisonError::into_inner)?;
    starts.par_sort_unstable();
    describe(columns, &starts, &scale, stop).map(Some)
}

/// The ranks of each axis, the rows, the details and last each entry's position in the input.
///
/// Cuts reorder all of them alike, so that a part is always one stretch of each.
fn working_copy(axes: &[Axis], entries: &Entries, stop: &Stop) -> Result<Vec<Vec<u32>>> {
    let ranks = axes.iter().map(|axis| axis.ranks);
    let sources = ranks.chain([entries.rows]).chain(entries.details()).map(Some).chain([None]);
    let copy = |source: Option<&[u32]>| {
        stop.check()?;
        let mut column = zeroed(entries.rows.len())?;
        match source {
            Some(source) => column.copy_from_slice(source),
            None => column.iter_mut().zip(0..).for_each(|(place, at)| *place = at),
        }
        Ok(column)
    };
    sources.collect::<Vec<_>>().into_par_iter().map(copy).collect()
}

/// A stretch of the working copy that passes as a class.
struct Part<'a> {
    columns: Vec<&'a mut [u32]>,
    start: usize,
    rows: u64,
}

/// Where the finished classes start, or the first error.
type Starts = Mutex<Result<Vec<u32>>>;

impl<'a> Part<'a> {
    fn spawn(self, scope: &rayon::Scope<'a>, rules: &'a Rules, starts: &'a Starts) {
        scope.spawn(move |scope| {
            let found = self.divide(rules, |side| side.spawn(scope, rules, starts));
            match (&mut *starts.lock().unwrap_or_else(PoisonError::into_inner), found) {
                (Ok(starts), Ok(found)) => starts.extend(found),
                (starts, Err(error)) => *starts = Err(error),
                (Err(_), Ok(_)) => {}
            }
        });
    }

    /// Returns the starts of the classes that it finishes. Nothing recurses, however deep the cuts.
    fn divide(mut self, rules: &Rules, hand_over: impl Fn(Self)) -> Result<Vec<u32>> {
        let mut cutter = Cutter::new(rules);
        let mut starts = Vec::new();
        let mut pending = vec![(0..self.columns[0].len(), self.rows)];
        while let Some((range, rows)) = pending.pop() {
            let Some((at, left)) = cutter.cut(&mut self.columns, range.clone(), rows)? else {
                starts.push((self.start + range.start) as u32);
                continue;
            };
            if range.len() > SHARED_ABOVE {
                let tails = self.columns.iter_mut().filter_map(|c| c.split_off_mut(at..));
                hand_over(Self {
                    columns: tails.collect(),
                    start: self.start + at,
                    rows: rows - left,
                });
            } else {
                pending.push((at..range.end, rows - left));
            }
            pending.push((range.start..at, left));
        }
        Ok(starts)
    }
}

/// Reads the classes off the working copy, and frees each column as soon as it can.
fn describe(
    mut columns: Vec<Vec<u32>>,
    starts: &[u32],
    scale: &Scale,
    stop: &Stop,
) -> Result<Partition> {
    let classes = || starts.par_windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    let positions = columns.pop().unwrap_or_default();
    columns.truncate(scale.unit.len() + 1);
    let mut rows = columns.pop().unwrap_or_default();
    let sizes: Vec<u32> = classes().map(|class| rows[class].iter().sum()).collect();
    let discernibility = sizes.iter().map(|&size| u64::from(size).pow(2)).sum();

    let (mut low, mut high, mut loss) = (Vec::new(), Vec::new(), 0);
    for (ranks, unit) in columns.into_iter().zip(&scale.unit) {
        stop.check()?;
        let extent = |class: Range<usize>| median::extent(&ranks[class]);
        let (lows, highs): (Vec<_>, Vec<_>) = classes().map(extent).unzip();
        let spreads = lows.iter().zip(&highs).map(|(low, high)| u64::from(high - low));
        let total: u64 = spreads.zip(&sizes).map(|(spread, &rows)| spread * u64::from(rows)).sum();
        loss += unit * u128::from(total);
        low.push(lows);
        high.push(highs);
    }

    let of_entry = crate::machine::shared(&mut rows);
    classes().enumerate().try_for_each(|(class, range)| {
        positions[range].chunks(STRETCH).try_for_each(|entries| {
            for &entry in entries {
                of_entry[entry as usize].store(class as u32, std::sync::atomic::Ordering::Relaxed);
            }
            stop.check()
        })
    })?;
    Ok(Partition { of_entry: rows, low, high, loss: scale.mean(loss), discernibility })
}
