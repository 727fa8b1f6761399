use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::error::require;
use crate::noise::Source;
use crate::table::{self, Column};

type Numbers<'py> = Bound<'py, PyArray1<u32>>;
type Narrowed = (Cells, Vec<u32>);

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
pub fn first_longer(py: Python<'_>, text: Column, most: usize) -> Option<usize> {
    py.detach(|| text.first_longer(most))
}

#[pyfunction]
pub fn deal<'py>(
    columns: Vec<Column>,
    buckets: PyReadonlyArray1<'py, u32>,
    count: usize,
) -> PyResult<(Vec<Cells>, Vec<u32>)> {
    let (py, buckets) = (buckets.py(), buckets.as_slice()?);
    let (dealt, heights) = run(py, |stop| table::deal(&columns, buckets, count, stop))?;
    Ok((dealt.into_iter().map(Cells).collect(), heights))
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
pub fn shuffle(
    py: Python<'_>,
    columns: Vec<Column>,
    kept: Option<Column>,
    key: [u8; 32],
) -> PyResult<Vec<Cells>> {
    let source = Source::new(Some(key))?;
    let shuffled = run(py, |stop| table::shuffle(&columns, kept.as_ref(), &source, stop))?;
    Ok(shuffled.into_iter().map(Cells).collect())
}

#[pyclass]
pub struct Narrower(table::Narrower);

#[pymethods]
impl Narrower {
    #[new]
    fn new(columns: usize) -> PyResult<Self> {
        require(columns <= 1 << 20, "A table may have at most 2^20 columns. Select fewer.")?;
        Ok(Self(table::Narrower::new(columns)))
    }

    fn narrow(&mut self, py: Python<'_>, columns: Vec<Column>) -> PyResult<Vec<Option<Narrowed>>> {
        let found = run(py, |stop| self.0.narrow(&columns, stop))?.into_iter();
        Ok(found.map(|each| each.map(|each| (Cells(each.cells), each.new_rows))).collect())
    }
}

#[pyclass(frozen)]
pub struct CsvFields(table::Fields);

#[pymethods]
impl CsvFields {
    #[new]
    fn new(py: Python<'_>, text: Column, separator: u8) -> PyResult<Self> {
        run(py, |_| Ok(Self(table::Fields::new(&text, separator))))
    }
}

#[pyfunction]
pub fn csv_lines<'py>(
    py: Python<'py>,
    columns: Vec<(Bound<'py, CsvFields>, Option<Column>)>,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let columns: Vec<_> = columns.iter().map(|(of, codes)| (&of.get().0, codes.as_ref())).collect();
    Ok(run(py, |stop| table::lines(&columns, stop))?.into_pyarray(py))
}
