//! Finds what is written like a payment card, an IBAN, Brazil's CPF or an IMEI.
//!
//! The caller tests the check digits, which one number in ten passes by chance. So a number that is
//! not written in the usual way comes with its *form*, and the caller can ask how many others of that
//! form fail: where most do, they are codes of another sort. Only ASCII is read.

mod digits;
mod iban;
mod issuers;
mod text;

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::quality::FixedState;

/// The form of a number that is written as such numbers nearly always are.
const USUAL: u64 = 0;
/// An IBAN may have letters for most of its account.
const FEWEST_DIGITS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// Whether someone issues numbers that begin so and have this length.
    pub issued: bool,
    pub span: Range<usize>,
}

/// Searches one cell after another, and reuses its buffers.
pub struct Search {
    unissued: bool,
    groups: Vec<digits::Group>,
    found: Vec<Number>,
}

impl Search {
    /// Numbers that nobody issues are reported only if `unissued`.
    pub fn new(unissued: bool) -> Self {
        Self { unissued, groups: Vec::new(), found: Vec::new() }
    }

    /// The numbers in a cell that has `digit_count` digits. They may overlap.
    pub fn find(&mut self, cell: &[u8], digit_count: usize) -> &[Number] {
        let Self { unissued, groups, found } = self;
        found.clear();
        if cell.len() < digits::SHORTEST || digit_count < FEWEST_DIGITS {
            return found;
        }
        digits::group(cell, groups);
        let readings = groups.iter().filter_map(|group| iban::at(cell, group.span.start));
        found.extend(readings.flatten().flatten());
        if digit_count < digits::SHORTEST {
            return found;
        }
        // An account number is no card, whatever its digits add up to.
        let mut ibans = found.iter().filter(|iban| iban.form == USUAL).peekable();
        for group in groups.iter_mut() {
            while ibans.next_if(|iban| iban.span.end <= group.span.start).is_some() {}
            if ibans.peek().is_some_and(|iban| iban.span.start < group.span.end) {
                group.set_apart();
            }
        }
        digits::find(cell, groups, *unissued, found);
        found
    }
}

/// The same in every process, since the parts of a table may be searched on several machines.
fn fingerprint(traits: impl Hash) -> u64 {
    FixedState::default().hash_one(traits).max(USUAL + 1)
}
