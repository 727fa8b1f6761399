//! Between the cells of a table and the integer codes that synthesis models, in both directions.

mod codes;
mod draw;
mod formula;
mod mend;
#[cfg(test)]
mod tests;

pub use codes::{Line, histogram, recode};
pub use draw::{BLOCK, Dice, Piece, Pieces, alias_table};
pub use formula::{Target, formula_score};
pub use mend::{Marks, Rule, mend};

/// The rows that a thread takes at a time, and between two looks at Ctrl-C.
const BATCH: usize = 1 << 15;
