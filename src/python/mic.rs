use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::run::{run_here, run_reporting};
use crate::error::require;
use crate::mic::{self, Variable};

#[pyfunction]
#[pyo3(signature = (variables, alpha, c, report=None))]
pub fn mic_matrix(
    py: Python<'_>,
    variables: Vec<(PyReadonlyArray1<'_, u32>, bool)>,
    alpha: f64,
    c: f64,
    report: Option<Py<PyAny>>,
) -> PyResult<Vec<f64>> {
    let variables = variables
        .iter()
        .map(|(codes, ordered)| Ok(Variable { codes: codes.as_slice()?, ordered: *ordered }));
    let variables = variables.collect::<PyResult<Vec<_>>>()?;
    run_reporting(py, report, |stop| mic::matrix(&variables, alpha, c, stop))
}

#[pyfunction]
pub fn mic_require_room(rows: usize, levels: usize, alpha: f64, c: f64) -> PyResult<()> {
    run_here(|_| mic::pairs_that_fit(rows, levels, alpha, c).map(drop))
}

#[pyfunction]
pub fn mic_of_counts(counts: Vec<f64>, rows: usize, columns: usize) -> PyResult<f64> {
    run_here(|_| {
        let small = rows <= 4 && columns <= 4 && counts.len() == rows * columns;
        require(small, "The table must have at most four rows and four columns.")?;
        Ok(mic::of_counts(&counts, rows, columns))
    })
}
