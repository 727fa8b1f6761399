use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::run::run;
use crate::groups;
use crate::table::{self, Column};

pub type Numbers<'py> = Bound<'py, PyArray1<u32>>;

#[pyfunction]
pub fn smallest_class(py: Python<'_>, columns: Vec<Column>) -> PyResult<Option<u32>> {
    run(py, |stop| groups::smallest(&columns, stop))
}

#[pyfunction]
pub fn size_histogram(py: Python<'_>, columns: Vec<Column>) -> PyResult<Vec<(u32, u64)>> {
    Ok(run(py, |stop| groups::size_histogram(&columns, stop))?.iter().collect())
}

#[pyfunction]
pub fn class_sizes(py: Python<'_>, columns: Vec<Column>) -> PyResult<Numbers<'_>> {
    Ok(run(py, |stop| groups::sizes(&columns, stop))?.into_pyarray(py))
}

#[pyfunction]
pub fn classes(
    py: Python<'_>,
    columns: Vec<Column>,
) -> PyResult<(Numbers<'_>, Numbers<'_>, Numbers<'_>)> {
    let (sizes, classes) = run(py, |stop| {
        let classes = groups::classes(&columns, stop)?;
        Ok((classes.sizes(stop)?, classes))
    })?;
    Ok((
        classes.group_ids.into_pyarray(py),
        classes.first_rows.into_pyarray(py),
        sizes.into_pyarray(py),
    ))
}

#[pyfunction]
pub fn tally(py: Python<'_>, columns: Vec<Column>) -> PyResult<(Numbers<'_>, Numbers<'_>)> {
    let (first_rows, sizes) = run(py, |stop| groups::tally(&columns, stop))?;
    Ok((first_rows.into_pyarray(py), sizes.into_pyarray(py)))
}

#[pyfunction]
pub fn look_up(
    py: Python<'_>,
    values: Column,
    column: Column,
) -> PyResult<(Bound<'_, PyArray1<u16>>, Numbers<'_>)> {
    let (codes, counts) = run(py, |stop| table::look_up(&values, &column, stop))?;
    Ok((codes.into_pyarray(py), counts.into_pyarray(py)))
}
