//! The work on text that only a staging copy needs.

mod digests;
mod json;

pub use digests::digests;
pub use json::{Fields, blank};
