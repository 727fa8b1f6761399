//! The exact totals behind private queries, and the bounds on what one person adds to them.

mod bounding;
mod crowds;
mod matches;
mod people;
mod rows;
mod sums;
mod uniform;

pub use bounding::ContributionBounds;
pub use matches::first_matches;
pub use people::People;
pub use rows::GroupedRows;
pub use sums::{Scale, UNIT};
