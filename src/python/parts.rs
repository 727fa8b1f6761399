use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::run::run;
use crate::noise::Source;
use crate::table::{self, Column};

type Numbers<'py> = Bound<'py, PyArray1<u32>>;

#[pyfunction]
pub fn give_back() {
    crate::machine::give_back();
}

#[pyfunction]
pub fn row_hashes(
    py: Python<'_>,
    columns: Vec<Column>,
    seed: u64,
) -> PyResult<Bound<'_, PyArray1<u64>>> {
    Ok(run(py, |stop| table::row_hashes(&columns, seed, stop))?.into_pyarray(py))
}

#[pyfunction]
pub fn order_by_bucket<'py>(
    buckets: PyReadonlyArray1<'py, u32>,
    count: usize,
) -> PyResult<(Numbers<'py>, Numbers<'py>)> {
    let (py, buckets) = (buckets.py(), buckets.as_slice()?);
    let (order, heights) = run(py, |_| table::order_by_bucket(buckets, count))?;
    Ok((order.into_pyarray(py), heights.into_pyarray(py)))
}

#[pyfunction]
pub fn random_buckets(
    py: Python<'_>,
    rows: u32,
    count: u32,
    key: [u8; 32],
) -> PyResult<Numbers<'_>> {
    let source = Source::new(Some(key))?;
    Ok(run(py, |stop| table::random_buckets(rows, count, &source, stop))?.into_pyarray(py))
}

#[pyfunction]
pub fn permutation(py: Python<'_>, rows: u32, key: [u8; 32]) -> PyResult<Numbers<'_>> {
    let source = Source::new(Some(key))?;
    Ok(run(py, |stop| table::permutation(rows, &source, stop))?.into_pyarray(py))
}
