//! The compiled cores of tirai. Only [`python`] knows about Python.

pub mod audit;
pub mod csv;
pub mod disclosure;
pub mod discretize;
mod error;
pub mod generalize;
pub mod graphical;
pub mod groups;
pub mod identity;
mod lanes;
pub mod learn;
mod machine;
pub mod marginals;
pub mod mic;
pub mod noise;
pub mod parquet;
#[cfg(feature = "python")]
mod python;
pub mod queries;
pub mod risk;
pub mod sequences;
pub mod staging;
mod stop;
pub mod table;
pub mod utility;

pub use error::{Error, Result};
pub use stop::Stop;
