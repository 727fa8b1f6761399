//! The risk of a sample: which rows stand out, and how many people are alone in the population.

mod pitman;
mod suda;

pub use pitman::population_uniques;
pub use suda::suda_scores;
