//! Finds numbers with check digits in text: payment cards, IBANs, Brazil's CPF and IMEIs.
//!
//! One number in ten passes Luhn's check by chance. So a number that is not written in the usual
//! way is reported with its *form*, and the caller asks how many others of that form fail: where
//! most do, they are codes of another sort. Only ASCII is read. The caller folds other scripts.

mod digits;
mod iban;
mod issuers;
mod text;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use arrow_array::{Array, BinaryViewArray};

pub use issuers::luhn;

use crate::machine::{pieces, share_out};
use crate::{Result, Stop};

const ROWS_A_TASK: usize = 8192;
/// The form of a number whose checksum is proof enough.
const CERTAIN: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Card,
    Iban,
    Cpf,
    Imei,
}

#[derive(Clone, Debug)]
pub struct Number {
    pub kind: Kind,
    pub form: u64,
    /// Equal for equal numbers, so that one which repeats is counted once.
    pub value: u64,
    /// Whether someone issues such numbers, and the checksum holds.
    pub valid: bool,
    /// Whether the cell holds nothing else.
    pub fills: bool,
    span: Range<usize>,
}

/// The valid numbers, and the failing ones of the sorted `forms`, each with its row.
pub fn search(
    chunks: &[BinaryViewArray],
    forms: &[u64],
    stop: &Stop,
) -> Result<Vec<(u32, Number)>> {
    let firsts = chunks.iter().scan(0, |next, chunk| {
        *next += chunk.len();
        Some(*next - chunk.len())
    });
    let tasks = chunks.iter().zip(firsts).flat_map(|(chunk, first)| {
        pieces(0..chunk.len(), ROWS_A_TASK).map(move |rows| (chunk, first, rows))
    });
    let start = || Ok((Searcher::new(forms), Vec::new()));
    let workers = share_out(tasks, stop, start, |(searcher, found), (chunk, first, rows)| {
        for row in rows.filter(|&row| chunk.is_valid(row)) {
            let numbers = searcher.numbers(chunk.value(row));
            found.extend(numbers.iter().map(|number| ((first + row) as u32, number.clone())));
        }
        Ok(())
    })?;
    Ok(workers.into_iter().flat_map(|(_, found)| found).collect())
}

/// Searches one cell after another, and reuses its buffers.
struct Searcher<'a> {
    forms: &'a [u64],
    groups: Vec<digits::Group>,
    found: Vec<Number>,
}

impl<'a> Searcher<'a> {
    fn new(forms: &'a [u64]) -> Self {
        Self { forms, groups: Vec::new(), found: Vec::new() }
    }

    fn numbers(&mut self, cell: &[u8]) -> &[Number] {
        let Self { forms, groups, found } = self;
        found.clear();
        if cell.len() < digits::SHORTEST {
            return found;
        }
        digits::group(cell, groups);
        found.extend(groups.iter().filter_map(|group| iban::at(cell, group.span.start)));
        if found.iter().any(|iban| iban.valid) {
            // An account number is no card, whatever its digits add up to.
            let mut ibans = found.iter().filter(|iban| iban.valid).peekable();
            for group in groups.iter_mut() {
                while ibans.next_if(|iban| iban.span.end <= group.span.start).is_some() {}
                if ibans.peek().is_some_and(|iban| iban.span.start < group.span.end) {
                    group.set_apart();
                }
            }
        }
        digits::find(cell, groups, !forms.is_empty(), found);
        found.retain(|number| number.valid || forms.binary_search(&number.form).is_ok());
        found
    }
}

/// The same in every process, since the parts of a table may be searched on several machines.
fn fingerprint(traits: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    traits.hash(&mut hasher);
    hasher.finish().max(CERTAIN + 1)
}
