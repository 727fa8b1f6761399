use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::groups::Numbers;
use super::noise::Key;
use super::run::{run, run_here};
use crate::Error;
use crate::noise::Source;
use crate::queries::{self, ContributionBounds, Scale};
use crate::table::Column;

type Totals<'py> = Bound<'py, PyArray1<i64>>;

impl<'py> FromPyObject<'_, 'py> for Scale {
    type Error = PyErr;

    fn extract(scale: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (origin, factor, least, most) = scale.extract()?;
        Ok(Scale::new(origin, factor, least, most)?)
    }
}

#[pyclass(module = "tirai._core")]
struct GroupedRows(queries::GroupedRows);

#[pymethods]
impl GroupedRows {
    #[staticmethod]
    fn together(rows: usize) -> PyResult<Self> {
        run_here(|_| queries::GroupedRows::together(rows)).map(Self)
    }

    #[staticmethod]
    fn grouped(py: Python<'_>, columns: Vec<Column>, keys: usize) -> PyResult<Self> {
        run(py, |stop| queries::GroupedRows::grouped(&columns, keys, stop)).map(Self)
    }

    #[getter]
    fn groups(&self) -> usize {
        self.0.groups()
    }

    fn keep(&mut self, chosen: PyReadonlyArray1<'_, u32>) -> PyResult<()> {
        let chosen = chosen.as_slice()?;
        run_here(|_| self.0.keep(chosen))
    }

    fn keep_listed(&mut self) -> PyResult<()> {
        run_here(|_| self.0.keep_listed())
    }

    fn kept<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        Ok(run(py, |stop| self.0.kept(stop))?.into_pyarray(py))
    }

    fn examples<'py>(&self, py: Python<'py>) -> PyResult<Numbers<'py>> {
        Ok(run(py, |stop| self.0.examples(stop))?.into_pyarray(py))
    }

    fn counts<'py>(&self, py: Python<'py>) -> PyResult<Totals<'py>> {
        Ok(run(py, |stop| self.0.counts(stop))?.into_pyarray(py))
    }

    fn moments<'py>(&self, py: Python<'py>, column: Column, scale: Scale) -> PyResult<Totals<'py>> {
        Ok(run(py, |stop| self.0.moments(&column, scale, stop))?.into_pyarray(py))
    }

    fn histogram<'py>(
        &self,
        py: Python<'py>,
        column: Column,
        edges: Vec<f64>,
        pooled: bool,
    ) -> PyResult<Totals<'py>> {
        Ok(run(py, |stop| self.0.histogram(&column, &edges, pooled, stop))?.into_pyarray(py))
    }

    fn tree_level<'py>(
        &self,
        py: Python<'py>,
        column: Column,
        scale: Scale,
        levels: usize,
        opened: Vec<PyReadonlyArray1<'py, u32>>,
    ) -> PyResult<Totals<'py>> {
        let opened = opened.iter().map(|cells| cells.as_slice()).collect::<Result<Vec<_>, _>>()?;
        Ok(run(py, |stop| self.0.tree_level(&column, scale, levels, &opened, stop))?
            .into_pyarray(py))
    }
}

/// Empty once it has bounded its rows.
#[pyclass(module = "tirai._core")]
struct People(Option<queries::People>);

fn used() -> Error {
    Error::Invalid("These people are already bounded.".into())
}

#[pymethods]
impl People {
    #[new]
    #[pyo3(signature = (rows, person, nobody, only_for = None))]
    fn new(
        py: Python<'_>,
        rows: &mut GroupedRows,
        person: Column,
        nobody: Option<usize>,
        only_for: Option<(u32, u32, u32)>,
    ) -> PyResult<Self> {
        let only_for =
            only_for.map(|(groups, rows, total)| ContributionBounds { groups, rows, total });
        run(py, |stop| queries::People::new(&mut rows.0, person, nobody, only_for, stop))
            .map(Some)
            .map(Self)
    }

    fn contributions<'py>(&self, py: Python<'py>) -> PyResult<[Numbers<'py>; 3]> {
        let (groups, rows, totals) =
            run(py, |stop| self.0.as_ref().ok_or_else(used)?.contributions(stop))?;
        Ok([groups, rows, totals].map(|each| each.into_pyarray(py)))
    }

    #[pyo3(signature = (rows, max_groups, max_rows, key, max_total = u32::MAX))]
    fn bound<'py>(
        &mut self,
        py: Python<'py>,
        rows: &mut GroupedRows,
        max_groups: u32,
        max_rows: u32,
        key: Key,
        max_total: u32,
    ) -> PyResult<(Totals<'py>, i64)> {
        let people = self.0.take().ok_or_else(used)?;
        let bounds = ContributionBounds { groups: max_groups, rows: max_rows, total: max_total };
        let (each, all) =
            run(py, |stop| people.bound(&mut rows.0, bounds, &Source::new(key)?, stop))?;
        Ok((each.into_pyarray(py), all))
    }
}

#[pyfunction]
fn first_matches(py: Python<'_>, columns: Vec<Column>, known: usize) -> PyResult<Numbers<'_>> {
    Ok(run(py, |stop| queries::first_matches(&columns, known, stop))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<GroupedRows>()?;
    module.add_class::<People>()?;
    module.add_function(wrap_pyfunction!(first_matches, module)?)?;
    module.add("FIXED_ONE", queries::UNIT)
}
