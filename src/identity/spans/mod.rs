//! Finds spans of text that may be identifiers, and replaces them. Offsets count bytes.
//!
//! Each cell is judged alone, in time that is linear in its length. What the patterns are, and
//! which candidates are confirmed, is the caller's business.

mod folding;
mod json;
mod numbers;
mod patterns;
mod reach;
mod replace;
mod words;

use std::ops::Range;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, StringViewArray};
use rayon::prelude::*;

pub use patterns::{Candidates, Patterns, Role};
pub use reach::Reach;
pub use replace::{locate, replace};
pub use words::{Dictionary, Style, own_values};

use crate::error::require;
use crate::{Result, Stop};

const ROWS_A_TASK: usize = 8192;
const BYTES_A_TASK: usize = 1 << 19;

/// Spans as columns. `source` is the number of the pattern, list or column that gave each.
#[derive(Default)]
pub struct Spans {
    pub row: Vec<u32>,
    pub start: Vec<u32>,
    pub end: Vec<u32>,
    pub source: Vec<u32>,
}

impl Spans {
    fn push(&mut self, row: usize, span: Range<usize>, source: usize) {
        self.row.push(row as u32);
        self.start.push(span.start as u32);
        self.end.push(span.end as u32);
        self.source.push(source as u32);
    }

    fn joined(parts: impl IntoIterator<Item = Spans>) -> Spans {
        parts.into_iter().fold(Spans::default(), |mut all, part| {
            all.row.extend(part.row);
            all.start.extend(part.start);
            all.end.extend(part.end);
            all.source.extend(part.source);
            all
        })
    }
}

/// Spans that the caller gives, each of which lies in its row.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    row: &'a [u32],
    start: &'a [u32],
    end: &'a [u32],
}

impl<'a> Given<'a> {
    pub fn new(row: &'a [u32], start: &'a [u32], end: &'a [u32], rows: usize) -> Result<Self> {
        require(row.len() == start.len() && row.len() == end.len(), "Spans differ in length.")?;
        require(row.iter().all(|&row| (row as usize) < rows), "A span has no row.")?;
        Ok(Self { row, start, end })
    }

    /// Refuses spans that overlap or are out of order.
    fn in_order(self) -> Result<Self> {
        let follows = |at| (self.row[at - 1], self.end[at - 1]) <= (self.row[at], self.start[at]);
        require((1..self.row.len()).all(follows), "Spans overlap, or are out of order.")?;
        Ok(self)
    }

    /// Where in `text` the span at `at` lies.
    fn within(&self, at: usize, text: &str) -> Result<Range<usize>> {
        let span = self.start[at] as usize..self.end[at] as usize;
        require(text.get(span.clone()).is_some(), "A span does not fit its text.")?;
        Ok(span)
    }
}

/// A null is read as empty text.
fn cell(text: &StringViewArray, row: usize) -> &str {
    if text.is_valid(row) { text.value(row) } else { "" }
}

/// Runs `work` on consecutive ranges of rows, in parallel, and gives the results in order.
fn by_rows<T: Send>(
    text: &StringViewArray,
    stop: &Stop,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (mut tasks, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (row, view) in text.views().iter().enumerate() {
        bytes += *view as u32 as usize;
        if bytes >= BYTES_A_TASK || row + 1 - first == ROWS_A_TASK {
            tasks.push(first..row + 1);
            (first, bytes) = (row + 1, 0);
        }
    }
    tasks.push(first..text.len());
    tasks.into_par_iter().map(|rows| stop.check().and_then(|()| work(rows))).collect()
}

/// Each cell as `rewrite` writes it, in chunks.
fn rewritten(
    text: &StringViewArray,
    stop: &Stop,
    rewrite: impl Fn(&str) -> String + Sync,
) -> Result<Vec<StringViewArray>> {
    by_rows(text, stop, |rows| {
        let mut cells = StringViewBuilder::with_capacity(rows.len());
        cells.extend(rows.map(|row| text.is_valid(row).then(|| rewrite(text.value(row)))));
        Ok(cells.finish())
    })
}

/// Each cell with ASCII digits and separators, and single spaces.
pub fn fold(text: &StringViewArray, stop: &Stop) -> Result<Vec<StringViewArray>> {
    rewritten(text, stop, |cell| folding::Folded::of(cell, false).text)
}

/// Each cell as it is searched: if it is JSON, with its escapes decoded and its numbers apart.
pub fn unescape(text: &StringViewArray, stop: &Stop) -> Result<Vec<StringViewArray>> {
    rewritten(text, stop, |cell| json::Json::of(cell).map_or_else(|| cell.into(), |json| json.text))
}
