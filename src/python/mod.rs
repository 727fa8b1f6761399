//! The bindings: convert, release the GIL, call, convert. `python/tirai/_core.pyi` describes them.

mod anonymity;
mod arrow;
mod audit;
mod cluster;
mod csv;
mod discretize;
mod fake;
mod groups;
mod identity;
mod learn;
mod mic;
mod noise;
mod parquet;
mod parts;
mod plugin;
mod queries;
mod risk;
mod run;
mod sequences;
mod spans;
mod staging;
mod synth;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::csv::CsvReader;
    #[pymodule_export]
    use super::groups::{class_sizes, classes, look_up, size_histogram, smallest_class, tally};
    #[pymodule_export]
    use super::mic::{mic_matrix, mic_of_counts, mic_require_room};
    #[pymodule_export]
    use super::noise::{Sampler, select};
    #[pymodule_export]
    use super::parquet::{ParquetFiles, ParquetReader, ParquetWriter, parquet_files};
    #[pymodule_export]
    use super::parts::{
        CsvFields, Narrower, csv_lines, deal, first_longer, give_back, random_buckets, row_hashes,
        shuffle,
    };
    #[pymodule_export]
    use super::synth::{
        Candidates, Estimator, MarkovRandomField, Network, Table, count_marginals, scores_of_counts,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const UNIT: i64 = crate::marginals::UNIT;

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::anonymity::register(module)?;
        super::audit::register(module)?;
        super::discretize::register(module)?;
        super::cluster::register(module)?;
        super::identity::register(module)?;
        super::fake::register(module)?;
        super::learn::register(module)?;
        super::risk::register(module)?;
        super::sequences::register(module)?;
        super::spans::register(module)?;
        super::staging::register(module)?;
        super::queries::register(module)
    }
}
