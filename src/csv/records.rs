//! Finds where rows and cells end.
//!
//! A quote opens a cell only at its start, spaces aside, and is text anywhere else, as it is to a
//! spreadsheet. Only spaces may follow the quote that closes a cell.

use std::ops::Range;

use super::Cause;
use super::marks::Marks;
use super::regular::{self, MOST_BOUNDS, STRETCH};

/// All three are ASCII, and differ.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
    /// A line feed, which may follow a carriage return, or a carriage return alone.
    pub end_of_line: u8,
}

impl Dialect {
    /// Whether a cell that starts with this byte has it as its own text.
    #[inline(always)]
    pub fn is_plain(self, byte: u8) -> bool {
        (byte > b' ') & (byte != self.separator) & (Some(byte) != self.quote)
    }
}

pub struct Records<'a> {
    text: &'a [u8],
    marks: Marks<'a>,
    dialect: Dialect,
    width: usize,
    bounds: Vec<usize>,
    start: usize,
    /// Up to here, rows are found one at a time.
    irregular: usize,
    /// The line breaks so far.
    lines: u64,
}

impl<'a> Records<'a> {
    /// No row may have more than `width` cells.
    pub fn new(text: &'a [u8], dialect: Dialect, width: usize) -> Self {
        let Dialect { separator, quote, end_of_line } = dialect;
        let marks = Marks::new(text, [separator, end_of_line, quote.unwrap_or(separator)]);
        let bounds = vec![0; MOST_BOUNDS.max(width + 1)];
        Records { text, marks, dialect, width, bounds, start: 0, irregular: 0, lines: 0 }
    }

    /// The next rows, and the line breaks up to their end. If they are several, each is one line.
    ///
    /// It gives `None` if the text ends before another row has.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(Rows<'_>, u64)>, Cause> {
        let (text, dialect, mut cells, mut count) = (self.text, self.dialect, self.width, 0);
        if self.start >= self.irregular {
            count = regular::find((text, self.start), dialect, cells, &mut self.bounds);
        }
        if count > 0 {
            (self.start, self.lines) = (self.bounds[count * cells], self.lines + count as u64);
            self.marks.go_on_at(self.start);
        } else {
            if self.start >= self.irregular {
                self.irregular = self.start + STRETCH;
            }
            let Some(found) = self.one_row()? else { return Ok(None) };
            (cells, count) = (found, 1);
        }
        let bounds = &self.bounds[..=count * cells];
        Ok(Some((Rows { text, dialect, bounds, cells, count }, self.lines)))
    }

    /// Writes the bounds of the next row, and gives the number of its cells.
    #[inline(always)]
    fn one_row(&mut self) -> Result<Option<usize>, Cause> {
        let (text, Dialect { separator, end_of_line, .. }) = (self.text, self.dialect);
        let (mut cells, mut start) = (0, self.start);
        self.bounds[0] = start;
        while let Some(mut at) = self.marks.next() {
            if text[at] != separator && text[at] != end_of_line {
                if !text[start..at].iter().all(|&byte| byte == b' ') {
                    continue;
                }
                let Some(end) = self.end_of_quoted(text[at])? else { break };
                at = end;
            }
            (cells, start) = (cells + 1, at + 1);
            *self.bounds[..=self.width].get_mut(cells).ok_or(Cause::ExtraCells)? = start;
            if text[at] == end_of_line {
                (self.start, self.lines) = (start, self.lines + 1);
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    /// The separator or line break that ends the cell whose opening quote was the last mark.
    #[inline(always)]
    fn end_of_quoted(&mut self, quote: u8) -> Result<Option<usize>, Cause> {
        let text = self.text;
        while let Some(at) = self.marks.next() {
            if text[at] != quote {
                self.lines += u64::from(text[at] == self.dialect.end_of_line);
                continue;
            }
            let Some(after) = self.marks.next() else { break };
            let between = &text[at + 1..after];
            if text[after] == quote && between.is_empty() {
                continue;
            }
            let is_last = text[after] == self.dialect.end_of_line;
            let between = between.strip_suffix(b"\r").filter(|_| is_last).unwrap_or(between);
            let is_closed = text[after] != quote && between.iter().all(|&byte| byte == b' ');
            return if is_closed { Ok(Some(after)) } else { Err(Cause::StrayQuote) };
        }
        Ok(None)
    }
}

/// The first `len` bytes of `rest`. Those that follow let a short cell be loaded in one step.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    rest: &'a [u8],
    pub len: usize,
}

impl<'a> Cell<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        Cell { rest: bytes, len: bytes.len() }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.len]
    }

    /// Its first `len` bytes, which must be under 16, as a number with the first lowest.
    #[inline(always)]
    pub fn packed(self, len: usize) -> u128 {
        const MASKS: [u128; 16] = {
            let (mut masks, mut len) = ([0; 16], 1);
            while len < 16 {
                (masks[len], len) = (masks[len - 1] << 8 | 0xff, len + 1);
            }
            masks
        };
        if let Some(&chunk) = self.rest.first_chunk() {
            return u128::from_le_bytes(chunk) & MASKS[len % 16];
        }
        self.rest[..len].iter().rev().fold(0, |packed, &byte| packed << 8 | u128::from(byte))
    }
}

/// Consecutive rows. If they are several, each has as many cells as the header.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub text: &'a [u8],
    dialect: Dialect,
    /// Where each cell starts, and then where the row after them does.
    pub bounds: &'a [usize],
    pub cells: usize,
    count: usize,
}

impl<'a> Rows<'a> {
    pub fn len(self) -> usize {
        self.count
    }

    /// Where that row starts, which may be the one after the last.
    #[inline(always)]
    pub fn start(self, row: usize) -> usize {
        self.bounds[row * self.cells]
    }

    #[inline(always)]
    pub fn only(self, rows: Range<usize>) -> Self {
        let bounds = &self.bounds[rows.start * self.cells..=rows.end * self.cells];
        Rows { bounds, count: rows.len(), ..self }
    }

    /// A cell without its quotes or the spaces around it. A missing one is empty.
    #[inline(always)]
    pub fn cell(self, row: usize, place: usize, scratch: &'a mut Vec<u8>) -> Cell<'a> {
        if place >= self.cells {
            return Cell::of(&[]);
        }
        let at = row * self.cells + place;
        let (rest, mut len) =
            (&self.text[self.bounds[at]..], self.bounds[at + 1] - 1 - self.bounds[at]);
        if len == 0 || (self.dialect.is_plain(rest[0]) && rest[len - 1] > b' ') {
            return Cell { rest, len };
        }
        if place + 1 == self.cells && rest[len - 1] == b'\r' {
            len -= 1;
        }
        let (start, end) = trimmed(rest, 0, len);
        if start == end || Some(rest[start]) != self.dialect.quote {
            return Cell { rest: &rest[start..], len: end - start };
        }
        let (quote, (start, end)) = (rest[start], trimmed(rest, start + 1, end - 1));
        if !rest[start..end].contains(&quote) {
            return Cell { rest: &rest[start..], len: end - start };
        }
        scratch.clear();
        let mut is_second = true;
        scratch.extend(rest[start..end].iter().filter(|&&byte| {
            is_second ^= byte == quote;
            is_second
        }));
        Cell::of(scratch)
    }
}

#[inline(always)]
fn trimmed(text: &[u8], mut start: usize, mut end: usize) -> (usize, usize) {
    while start < end && text[start] == b' ' {
        start += 1;
    }
    while start < end && text[end - 1] == b' ' {
        end -= 1;
    }
    (start, end)
}
