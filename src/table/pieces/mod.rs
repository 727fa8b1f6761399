//! Deals the rows of a table out to pieces of bytes, and puts such pieces together again.
//!
//! A piece is its number of rows and then, for each column: the width of a cell, whether it has
//! nulls, the size of its long strings; the cells; a byte a row if it has nulls; the long strings.
//! A cell is its bits, cut to the fewest bytes that the column needs. A piece holds nothing of
//! other rows, nor what lay under a null. Pieces live no longer than one job, so have no version.

mod deal;
mod gather;

pub use deal::deal;
pub use gather::gather;

/// The low byte of a string's cell is its length, followed by its bytes; or this, followed by its
/// length.
const LONG: u8 = 0xff;
