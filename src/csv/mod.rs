//! Splits the rows of a CSV into columns, a block of text at a time.
//!
//! Every row is checked, and only the wanted cells are copied. The dialect is given, and what a row
//! reads as depends on no other row.

mod column;
mod glance;
mod marks;
mod records;
mod regular;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt64Array};
use rayon::prelude::*;

use column::Column;
use glance::Glance;
pub use records::Dialect;
use records::{Records, Rows};

use crate::Error;
use crate::error::require;
use crate::machine::pieces;

pub const MOST_CELL_BYTES: usize = 1 << 20;
pub const MOST_ROW_BYTES: usize = 1 << 25;
/// Short rows under a wide header take far more room than their text, so a batch ends here.
const MOST_BATCH_CELLS: usize = if cfg!(test) { 64 } else { 1 << 22 };
const LEAST_PIECE_BYTES: usize = if cfg!(test) { 8 } else { 1 << 17 };
/// Fewer rows than this are copied sooner one by one than column by column.
const FEW_ROWS: usize = 4;
const LAST_ROWS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ExtraCells,
    StrayQuote,
    NotUtf8,
    LongRow,
    /// In the column at this place.
    LongCell(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub cause: Cause,
    pub line: u64,
}

/// The wanted columns and then, if it was asked for, the line on which each row starts.
pub type Batch = Vec<ArrayRef>;

pub struct Reader {
    dialect: Dialect,
    glance: Glance,
    header: Vec<String>,
    places: Vec<usize>,
    numbered: bool,
    /// The text that is not yet in a batch, and the number of its first line.
    pending: Vec<u8>,
    line: u64,
    /// Whether `pending` may hold whole rows, which a call without more text gives.
    pub is_behind: bool,
    /// The rows that equal the header.
    pub repeats: u64,
    /// The line and the text of the last few rows.
    pub last_rows: VecDeque<(u64, Vec<u8>)>,
}

/// The whole rows at the start of some text. Its lines count from 0.
struct Piece {
    columns: Vec<Column>,
    starts: Vec<u64>,
    rows: usize,
    bytes: usize,
    lines: u64,
    repeats: u64,
    last_rows: [(u64, usize, usize); LAST_ROWS],
    is_full: bool,
    fault: Option<Fault>,
}

impl Reader {
    /// `header` has each cell of that line, and `places` are the wanted ones, counted from 0.
    pub fn new(
        dialect: Dialect,
        header: Vec<String>,
        places: Vec<usize>,
        numbered: bool,
        first_line: u64,
    ) -> Result<Self, Error> {
        require(places.iter().all(|&at| at < header.len()), "The header has no such column.")?;
        Ok(Reader {
            dialect,
            glance: Glance::new(dialect),
            header,
            places,
            numbered,
            pending: Vec::new(),
            line: first_line,
            is_behind: false,
            repeats: 0,
            last_rows: VecDeque::new(),
        })
    }

    /// The rows that `block` completes, without the empty ones. A block may end anywhere.
    ///
    /// Each thread takes a piece that starts after a line break. If that break turns out to lie
    /// inside a quoted cell, the piece is parsed again, behind the rest of the one before.
    pub fn read(&mut self, block: &[u8]) -> Result<Vec<Batch>, Fault> {
        let mut texts = self.cut(block);
        let mut start = std::mem::take(&mut self.pending);
        start.extend_from_slice(texts[0]);
        texts[0] = &start;
        let parsed: Vec<Piece> = texts.par_iter().map(|text| self.parse(text)).collect();
        let mut batches = Vec::new();
        self.is_behind = false;
        for (text, piece) in texts.into_iter().zip(parsed) {
            if self.is_behind {
                self.pending.extend_from_slice(text);
            } else if self.pending.is_empty() {
                batches.extend(self.accept(text, piece)?);
            } else {
                let joined = [&self.pending, text].concat();
                batches.extend(self.accept(&joined, self.parse(&joined))?);
            }
        }
        if !self.is_behind && self.pending.len() > MOST_ROW_BYTES {
            return Err(Fault { cause: Cause::LongRow, line: self.line });
        }
        Ok(batches)
    }

    /// To be called after the last line break of the file.
    pub fn finish(&self) -> Result<(), Fault> {
        let open = Fault { cause: Cause::StrayQuote, line: self.line };
        if self.pending.is_empty() { Ok(()) } else { Err(open) }
    }

    fn cut<'a>(&self, mut block: &'a [u8]) -> Vec<&'a [u8]> {
        let least = block.len().div_ceil(rayon::current_num_threads()).max(LEAST_PIECE_BYTES);
        let mut texts = Vec::new();
        while let Some(rest) = block.get(least..)
            && let Some(at) = rest.iter().position(|&byte| byte == self.dialect.end_of_line)
        {
            let (text, rest) = block.split_at(least + at + 1);
            texts.push(text);
            block = rest;
        }
        texts.push(block);
        texts
    }

    fn accept(&mut self, text: &[u8], piece: Piece) -> Result<Option<Batch>, Fault> {
        let first = self.line;
        if let Some(Fault { cause, line }) = piece.fault {
            return Err(Fault { cause, line: first + line });
        }
        for row in piece.rows.saturating_sub(LAST_ROWS)..piece.rows {
            let (line, start, end) = piece.last_rows[row % LAST_ROWS];
            self.last_rows.push_back((first + line, text[start..end].to_vec()));
        }
        self.last_rows.drain(..self.last_rows.len().saturating_sub(LAST_ROWS));
        self.pending = text[piece.bytes..].to_vec();
        self.line += piece.lines;
        self.repeats += piece.repeats;
        self.is_behind = piece.is_full;
        // SAFETY: `parse` has found the rows to be UTF-8, and cells are cut beside ASCII bytes.
        let mut batch: Batch =
            piece.columns.into_iter().map(|each| unsafe { each.finish() }).collect();
        if self.numbered {
            let lines = piece.starts.iter().map(|line| first + line);
            batch.push(Arc::new(UInt64Array::from_iter_values(lines)));
        }
        Ok((piece.rows > 0).then_some(batch))
    }

    fn most_rows(&self) -> usize {
        MOST_BATCH_CELLS.div_ceil(self.places.len().max(1))
    }

    fn parse(&self, text: &[u8]) -> Piece {
        let start = &text[..text.len().min(1 << 14)];
        let breaks = start.iter().filter(|&&byte| byte == self.dialect.end_of_line).count();
        let rows = (breaks * (text.len() >> 14) * 9 / 8).min(self.most_rows());
        let mut piece = Piece {
            columns: self.places.iter().map(|_| Column::with_capacity(rows)).collect(),
            starts: Vec::new(),
            rows: 0,
            bytes: 0,
            lines: 0,
            repeats: 0,
            last_rows: Default::default(),
            is_full: false,
            fault: None,
        };
        let fault = self.fill(&mut piece, text).err();
        piece.fault = match std::str::from_utf8(&text[..piece.bytes]) {
            Ok(_) => fault.map(|cause| Fault { cause, line: piece.lines }),
            Err(error) => {
                let before = &text[..error.valid_up_to()];
                let line = before.iter().filter(|&&byte| byte == self.dialect.end_of_line).count();
                Some(Fault { cause: Cause::NotUtf8, line: line as u64 })
            }
        };
        piece
    }

    fn fill(&self, piece: &mut Piece, text: &[u8]) -> Result<(), Cause> {
        let (dialect, width) = (self.dialect, self.header.len());
        // An export may end each line with separators, under which there must be nothing.
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        let first = self.header.first().and_then(|name| name.bytes().next());
        let may_open_header: [bool; 256] = std::array::from_fn(|byte| {
            !dialect.is_plain(byte as u8) || byte == 0xEF || Some(byte as u8) == first
        });
        let most_rows = self.most_rows();
        let (mut records, mut scratch) = (Records::new(text, dialect, width), Vec::new());
        while let Some((found, lines)) = records.next()? {
            let rows = found.only(0..found.len().min(most_rows - piece.rows));
            if rows.start(rows.len()) - rows.start(0) > MOST_ROW_BYTES {
                return Err(Cause::LongRow);
            }
            // The rows from this one on are yet to be added.
            let mut waiting = 0;
            for row in 0..rows.len() {
                let opening = text[rows.start(row)];
                if rows.cells <= named && !may_open_header[usize::from(opening)] {
                    continue;
                }
                let mut filled = |at| rows.cell(row, at, &mut scratch).len > 0;
                if (named..rows.cells).any(&mut filled) {
                    (piece.bytes, piece.lines) = (rows.start(row), piece.lines + row as u64);
                    return Err(Cause::ExtraCells);
                }
                if !(0..rows.cells).any(filled) {
                    self.add(piece, rows, waiting..row, &mut scratch)?;
                    waiting = row + 1;
                    continue;
                }
                // Each of several joined files may have brought its byte-order mark.
                let repeats = |at: usize| {
                    let found = rows.cell(row, at, &mut scratch).bytes();
                    let found = found.strip_prefix("\u{feff}".as_bytes()).unwrap_or(found);
                    found == self.header[at].as_bytes()
                };
                piece.repeats += u64::from((0..named).all(repeats));
            }
            self.add(piece, rows, waiting..rows.len(), &mut scratch)?;
            piece.bytes = rows.start(rows.len());
            piece.lines = lines - (found.len() - rows.len()) as u64;
            if piece.rows == most_rows || rows.len() < found.len() {
                piece.is_full = true;
                break;
            }
        }
        Ok(())
    }

    /// Adds `some` of the rows, of which the very first starts at the piece's `lines`.
    #[inline(always)]
    fn add(
        &self,
        piece: &mut Piece,
        rows: Rows,
        some: Range<usize>,
        scratch: &mut Vec<u8>,
    ) -> Result<(), Cause> {
        for block in pieces(some.clone(), 64) {
            if block.len() < FEW_ROWS {
                for row in block {
                    for (column, &at) in piece.columns.iter_mut().zip(&self.places) {
                        column.push(rows.cell(row, at, scratch)).ok_or(Cause::LongCell(at))?;
                    }
                }
                continue;
            }
            for (column, &at) in piece.columns.iter_mut().zip(&self.places) {
                let cells = (rows.only(block.clone()), at);
                column.extend(cells, &self.glance, scratch).ok_or(Cause::LongCell(at))?;
            }
        }
        let line = |row: usize| piece.lines + row as u64;
        if self.numbered {
            piece.starts.extend(some.clone().map(line));
        }
        for row in some.clone().rev().take(LAST_ROWS) {
            let place = (piece.rows + row - some.start) % LAST_ROWS;
            piece.last_rows[place] = (line(row), rows.start(row), rows.start(row + 1));
        }
        piece.rows += some.len();
        Ok(())
    }
}
