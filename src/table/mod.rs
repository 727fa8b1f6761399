//! Arrow columns to dense integer codes, read in place.

mod alphabets;
mod coder;
mod column;
mod dictionary;
mod distinct;
mod floats;
mod hashing;
mod known;
mod lines;
mod look_up;
mod narrow;
mod packer;
mod points;
mod recall;
mod register;
mod sample;
mod shuffle;
mod slots;
mod text;
mod words;

pub use column::Column;
pub(crate) use column::{Cell, from_flags, numbers};
pub use distinct::{Distinct, distinct};
pub use hashing::{RowHasher, row_hashes};
pub use lines::{Fields, lines};
pub use look_up::look_up;
pub(crate) use narrow::{MOST_BYTES, MOST_VALUES, code_type, integer_type};
pub use narrow::{Narrowed, Narrower};
pub use packer::{MISSED, Packer};
pub use register::{is_slow_to_register, register};
pub use shuffle::{deal, random_buckets, shuffle};

/// The rows that are coded at a time: their codes and keys stay in the first-level cache.
const BLOCK: usize = 512;

/// The code of a value that a coder has not learned.
const UNKNOWN: u32 = u32::MAX;
