use arrow_schema::DataType;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::error::require;
use crate::table::{self, Column};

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
pub fn deal<'py>(
    columns: Vec<Column>,
    to: PyReadonlyArray1<'py, u32>,
    count: usize,
) -> PyResult<(Bound<'py, PyArray1<u8>>, Vec<usize>)> {
    let (py, to) = (to.py(), to.as_slice()?);
    let (bytes, ends) = run(py, |stop| table::deal(&columns, to, count, stop))?;
    Ok((bytes.into_pyarray(py), ends))
}

#[pyfunction]
pub fn gather(
    bytes: PyReadonlyArray1<'_, u8>,
    sizes: Vec<usize>,
    kinds: Vec<String>,
) -> PyResult<Vec<Cells>> {
    let (py, mut rest) = (bytes.py(), bytes.as_slice()?);
    let pieces: Vec<_> = sizes.iter().map_while(|&size| rest.split_off(..size)).collect();
    require(pieces.len() == sizes.len(), "The pieces are larger than their bytes.")?;
    let data_type = |kind: &String| match kind.as_str() {
        "8" => DataType::UInt8,
        "16" => DataType::UInt16,
        "32" => DataType::UInt32,
        "64" => DataType::UInt64,
        "128" => DataType::Decimal128(38, 0),
        "text" => DataType::Utf8View,
        _ => DataType::BinaryView,
    };
    let types: Vec<_> = kinds.iter().map(data_type).collect();
    Ok(run(py, |stop| table::gather(&pieces, &types, stop))?.into_iter().map(Cells).collect())
}
