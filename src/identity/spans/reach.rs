//! Widens spans over what belongs to them, as a flat's number and a town belong to a street.

use arrow_array::StringViewArray;
use rayon::prelude::*;
use regex_automata::meta::Regex;

use super::patterns::compile;
use super::{Given, ROWS_A_TASK, Spans, cell};
use crate::machine::pieces;
use crate::{Result, Stop};

/// So many bytes are read on each side of a span.
const CONTEXT: usize = 160;

pub struct Reach {
    before: Regex,
    after: Regex,
}

impl Reach {
    /// Each pattern also matches the one character that lies beyond what it takes in. A NUL stands
    /// for the start or the end of the cell.
    pub fn new(before: &str, after: &str) -> Result<Self> {
        let (before, after) = (format!("(?:{before})$"), format!("^(?:{after})"));
        Ok(Self { before: compile(&before)?, after: compile(&after)? })
    }

    pub fn widen(&self, text: &StringViewArray, spans: Given, stop: &Stop) -> Result<Spans> {
        let tasks = Vec::from_iter(pieces(0..spans.row.len(), ROWS_A_TASK));
        let parts = tasks.into_par_iter().map(|task| {
            stop.check()?;
            let (mut wider, mut near) = (Spans::default(), String::new());
            for at in task {
                let row = spans.row[at] as usize;
                let cell = cell(text, row);
                let mut span = spans.within(at, cell)?;

                let from = span.start.saturating_sub(CONTEXT);
                let from = (from..span.start).find(|&at| cell.is_char_boundary(at));
                near.clear();
                near.extend([if from == Some(0) { "\0" } else { "" }]);
                near.push_str(&cell[from.unwrap_or(span.start)..span.start]);
                if let Some(found) = self.before.find(&near) {
                    let mut taken = near[found.range()].chars();
                    taken.next();
                    span.start -= taken.as_str().len();
                }

                let to = cell.len().min(span.end + CONTEXT);
                let to = (span.end..=to).rfind(|&at| cell.is_char_boundary(at)).unwrap_or(span.end);
                near.clear();
                near.extend([&cell[span.end..to], if to == cell.len() { "\0" } else { "" }]);
                if let Some(found) = self.after.find(&near) {
                    let mut taken = near[found.range()].chars();
                    taken.next_back();
                    span.end += taken.as_str().len();
                }
                wider.push(row, span, 0);
            }
            Ok(wider)
        });
        Ok(Spans::joined(parts.collect::<Result<Vec<_>>>()?))
    }
}
