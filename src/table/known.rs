//! The values that a sample of a column held.

use std::ops::Range;

use super::UNKNOWN;
use super::alphabets::{PADDED, inline, padded};
use super::column::{Cell, Chunk, Column, Values};
use super::dictionary::Dictionary;
use super::recall::Recall;
use super::sample::{Learner, learn};
use super::text::{self, Long, Shortcut};

/// A column has either words, or wides and longs.
pub(super) struct Known<'a> {
    pub column: &'a Column,
    pub words: Dictionary<u64>,
    pub wides: Dictionary<u128>,
    pub longs: Dictionary<Long<'a>>,
    /// For each chunk.
    recalls: Vec<Option<Recall<'a>>>,
    shortcut: Option<Shortcut>,
}

impl<'a> Known<'a> {
    /// Also returns whether the column seems to have at most `most` values, nearly all now known.
    pub fn sample(column: &'a Column, most: usize) -> (bool, Self) {
        let (words, wides, longs) = (Dictionary::new(), Dictionary::new(), Dictionary::new());
        let mut known = Self { column, words, wides, longs, recalls: Vec::new(), shortcut: None };
        let listed = learn(column.len(), most, &mut known);
        let recall = |chunk: &'a Chunk| match &chunk.values {
            Values::Text(text) if listed => Recall::of(text),
            _ => None,
        };
        known.recalls = column.chunks().iter().map(recall).collect();
        if matches!(column.chunks()[0].values, Values::Text(_)) {
            known.shortcut = Shortcut::new(column.len(), (&known.wides, &known.longs));
        }
        (listed, known)
    }

    /// Each string [`padded`], if none is too long for that.
    pub fn padded(&self) -> Option<Vec<[u64; PADDED / 8]>> {
        let shorts = self.wides.keys().iter().map(|view| (inline(view), *view as u32 as usize));
        let all = shorts.chain(self.longs.keys().iter().map(|long| (long.bytes, long.bytes.len())));
        all.map(|(bytes, len)| (len < PADDED).then(|| padded(bytes, len))).collect()
    }

    /// Takes the number of a chunk, and rows in it.
    pub fn encode(&self, number: usize, rows: Range<usize>, codes: &mut [u32]) {
        let (chunk, recall) = (&self.column.chunks()[number], self.recalls[number].as_ref());
        if let Values::Text(text) = &chunk.values {
            let known = (&self.wides, &self.longs);
            return match &self.shortcut {
                Some(shortcut) => shortcut.encode((text, recall), &text.views[rows], known, codes),
                None => text::encode((text, recall), &text.views[rows], known, codes),
            };
        }
        chunk.for_each(rows, |at, cell| {
            codes[at] = match cell {
                Cell::Word(word) => self.words.code(&(word as u64)),
                Cell::Wide(wide) => self.wides.code(&wide),
                Cell::Null | Cell::Long(_) => UNKNOWN,
            };
        });
    }
}

impl Learner for Known<'_> {
    fn read(&mut self, rows: Range<usize>) -> usize {
        let before = [self.words.len(), self.wides.len(), self.longs.len()];
        let mut unknown = 0;
        self.column.for_each(rows, |_, cell| {
            unknown += usize::from(match cell {
                Cell::Null => false,
                Cell::Word(word) => self.words.insert(word as u64) >= before[0],
                Cell::Wide(wide) => self.wides.insert(wide) >= before[1],
                Cell::Long(bytes) => self.longs.insert(Long::new(bytes)) >= before[2],
            });
        });
        unknown
    }

    fn expect(&self, rows: Range<usize>) {
        self.column.prefetch(rows);
    }

    fn distinct(&self) -> usize {
        self.words.len() + self.wides.len() + self.longs.len()
    }
}
