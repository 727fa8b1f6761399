//! Generalizing quasi-identifiers until every class meets the criteria.

mod cluster;
mod loss;
mod mondrian;
mod optimal;

pub use cluster::{Embedding, Groups, Means, Penalties, Start, Tree, Trees, cluster, deal};
pub use loss::mean_loss;
pub use mondrian::grids::{Calendar, Decimals, TimeKind};
pub use mondrian::rounding::{Ranges, Rounded};
pub use mondrian::{Axis, Partition, mondrian};
pub use optimal::{
    Dimension, FrequencySet, Goal, Lattice, Metric, Solution, Summary, Totals, search,
};
