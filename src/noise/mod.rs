//! The random source, exact samplers on the integers, and private selection.
//!
//! Floating point is used only to skip work: whatever it cannot decide with a wide margin is
//! decided in exact arithmetic, so every probability here is exactly the stated one.

mod alias;
mod coin;
mod draw;
mod perturb;
mod rank;
mod rejection;
mod respond;
mod select;
mod source;

pub use perturb::{Grid, Integers, Lattice, perturb};
pub use rank::{Score, rank};
pub use rejection::{Curve, Sampler};
pub use respond::{redraw, toss_coins};
pub use select::select;
pub use source::{Source, Stream};
