use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::parquet::{Files, Reader, Writer};
use crate::table::Column;

#[pyfunction]
pub fn parquet_files(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    names: Vec<String>,
) -> PyResult<Option<ParquetFiles>> {
    Ok(run(py, |stop| Files::open(&paths, &names, stop))?.map(ParquetFiles))
}

#[pyclass(frozen)]
pub struct ParquetFiles(Files);

#[pymethods]
impl ParquetFiles {
    #[getter]
    fn heights(&self) -> Vec<usize> {
        self.0.heights.clone()
    }

    fn survey(&self, py: Python<'_>, column: usize) -> PyResult<Option<ParquetReader>> {
        Ok(run(py, |stop| Reader::survey(&self.0, column, stop))?.map(ParquetReader))
    }
}

#[pyclass(frozen)]
pub struct ParquetReader(Reader);

#[pymethods]
impl ParquetReader {
    fn values(&self) -> PyResult<Option<Cells>> {
        Ok(self.0.values()?.map(Cells))
    }

    fn read(&self, py: Python<'_>, start: usize, end: usize) -> PyResult<Cells> {
        run(py, |stop| self.0.read(start..end, stop)).map(Cells)
    }
}

#[pyclass]
pub struct ParquetWriter(Writer);

#[pymethods]
impl ParquetWriter {
    #[new]
    fn new(template: &[u8]) -> PyResult<Self> {
        Ok(Self(Writer::new(template)?))
    }

    fn write<'py>(
        &mut self,
        py: Python<'py>,
        columns: Vec<(Column, Option<Column>)>,
    ) -> PyResult<Bound<'py, PyArray1<u8>>> {
        Ok(run(py, |stop| self.0.write(&columns, stop))?.into_pyarray(py))
    }

    fn finish(&self) -> Vec<u8> {
        self.0.finish()
    }
}
