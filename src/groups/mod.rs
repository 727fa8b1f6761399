//! Equivalence classes: the sets of rows that agree on every column. Always exact.
//!
//! Rows are packed into integer keys, batch by batch. A small key space is counted in an array
//! ([`dense`]) and a large one by [`partitions`]. Rows that cannot be packed are [`hashed`].
//! A single column of many values that repeat is numbered by [`crate::table::register`].

mod classes;
mod dense;
mod hashed;
mod histogram;
mod numbers;
mod partitions;
mod tally;
#[cfg(test)]
mod tests;

pub use classes::Classes;
pub use histogram::SizeHistogram;
pub use numbers::{Numbers, numbers};
pub use tally::tally;

use crate::error::require;
use crate::machine::{shared, zeroed};
use crate::table::{Column, Packer};
use crate::{Result, Stop};
use partitions::Partitions;

/// What is written for each row.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// The size of its class.
    Size,
    /// The first row of its class.
    FirstRow,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// Only the smallest class, so counting may end at the first class of one.
    Smallest,
    Histogram,
    Marks(Mark),
}

/// The size of the smallest class, or `None` for a table without rows.
pub fn smallest(columns: &[Column], stop: &Stop) -> Result<Option<u32>> {
    if let Some(classes) = Classes::registered(columns, stop)? {
        return Ok(classes.sizes(stop)?.into_iter().min());
    }
    Ok(count(columns, Goal::Smallest, stop)?.0.smallest())
}

/// How many classes there are of each size.
pub fn size_histogram(columns: &[Column], stop: &Stop) -> Result<SizeHistogram> {
    if let Some(classes) = Classes::registered(columns, stop)? {
        let mut histogram = SizeHistogram::default();
        histogram.extend(&classes.sizes(stop)?);
        return Ok(histogram);
    }
    Ok(count(columns, Goal::Histogram, stop)?.0)
}

/// For each row, the size of its class.
pub fn sizes(columns: &[Column], stop: &Stop) -> Result<Vec<u32>> {
    if let Some(classes) = Classes::registered(columns, stop)? {
        return classes.into_row_sizes(stop);
    }
    Ok(count(columns, Goal::Marks(Mark::Size), stop)?.1)
}

/// The classes themselves, numbered in order of first appearance.
pub fn classes(columns: &[Column], stop: &Stop) -> Result<Classes> {
    if let Some(classes) = Classes::registered(columns, stop)? {
        return Ok(classes);
    }
    Classes::from_first_rows(count(columns, Goal::Marks(Mark::FirstRow), stop)?.1, stop)
}

fn count(columns: &[Column], goal: Goal, stop: &Stop) -> Result<(SizeHistogram, Vec<u32>)> {
    require(!columns.is_empty(), "At least one column is needed.")?;
    let rows = columns[0].len();
    require(columns.iter().all(|column| column.len() == rows), "The columns differ in length.")?;
    let mut marks = zeroed(if matches!(goal, Goal::Marks(_)) { rows } else { 0 })?;
    if rows == 0 {
        return Ok((SizeHistogram::default(), marks));
    }

    let Some(packer) = Packer::learn(columns) else {
        return Ok((hashed::count(columns, None, goal, shared(&mut marks), stop)?, marks));
    };
    let (mut histogram, missed) = if dense::suits(packer.space(), rows) {
        dense::count(&packer, rows, goal, &mut marks, stop)?
    } else {
        count_packed(&packer, rows, goal, &mut marks, stop)?
    };
    let settled = goal == Goal::Smallest && histogram.smallest() == Some(1);
    if !missed.is_empty() && !settled {
        histogram.merge(&hashed::count(columns, Some(&missed), goal, shared(&mut marks), stop)?);
    }
    Ok((histogram, marks))
}

/// Returns the histogram of the rows that have a key, and the other rows.
fn count_packed(
    packer: &Packer,
    rows: usize,
    goal: Goal,
    marks: &mut [u32],
    stop: &Stop,
) -> Result<(SizeHistogram, Vec<u32>)> {
    let fill = |rows: std::ops::Range<usize>, keys: &mut [u64]| {
        let first = rows.start;
        packer.for_each_block(rows, |start, block| {
            keys[start - first..][..block.len()].copy_from_slice(block);
        });
    };
    let row_at = (!marks.is_empty()).then_some(|position: usize| position as u32);
    let (partitions, missed) = Partitions::new(rows, fill, row_at, stop)?;
    let histogram = partitions.count(goal, shared(marks), &[], stop)?;
    Ok((histogram.unwrap_or_default(), missed))
}
