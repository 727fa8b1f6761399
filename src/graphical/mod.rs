//! Graphical models: junction trees and edited rows, fitted to noisy marginals, and sampling.
//!
//! Nothing here sees private counts, except [`choose`], which takes private scores.

mod choose;
mod elimination;
mod estimator;
mod field;
mod gibbs;
mod network;
mod population;
mod projection;
#[cfg(test)]
mod tests;
mod tree;

pub use choose::choose;
use elimination::Graph;
pub use estimator::Estimator;
pub use field::MarkovRandomField;
pub use network::{Conditional, Network};
use population::Population;
