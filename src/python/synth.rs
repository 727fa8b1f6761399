use num_rational::BigRational;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::groups::Numbers;
use super::noise::Key;
use super::run::{run, run_here};
use crate::graphical::{self, Conditional};
use crate::marginals::{self, Marginal};
use crate::noise::Source;

type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// A child, its parents and its weights.
type Family<'py> = (usize, Vec<usize>, Array<'py, f32>);

#[pyfunction]
pub fn scores_of_counts<'py>(
    counts: PyReadonlyArray1<'py, u64>,
    families: Vec<Marginal>,
    shares: Vec<Vec<u16>>,
) -> PyResult<Array<'py, i64>> {
    let (py, counts) = (counts.py(), counts.as_slice()?);
    Ok(run(py, |_| marginals::scores_of_counts(counts, &families, &shares))?.into_pyarray(py))
}

#[pyclass(frozen, module = "tirai._core")]
pub struct Table(marginals::Table);

#[pymethods]
impl Table {
    #[new]
    fn new(
        py: Python<'_>,
        columns: Vec<PyReadonlyArray1<'_, u16>>,
        sizes: Vec<usize>,
    ) -> PyResult<Self> {
        let views: Vec<_> = columns.iter().map(|codes| codes.as_array()).collect();
        let copies = || views.par_iter().map(|codes| codes.to_vec()).collect();
        run(py, |_| marginals::Table::new(copies(), &sizes)).map(Self)
    }

    fn count<'py>(&self, py: Python<'py>, marginals: Vec<Marginal>) -> PyResult<Numbers<'py>> {
        Ok(run(py, |stop| self.0.count(&marginals, stop))?.into_pyarray(py))
    }

    fn dependence_scores<'py>(
        &self,
        py: Python<'py>,
        families: Vec<Marginal>,
        shares: Vec<Vec<u16>>,
    ) -> PyResult<Array<'py, i64>> {
        let scores =
            run(py, |stop| marginals::dependence_scores(&self.0, &families, &shares, stop))?;
        Ok(scores.into_pyarray(py))
    }
}

#[pyclass(module = "tirai._core")]
pub struct Candidates(marginals::Candidates);

#[pymethods]
impl Candidates {
    #[new]
    fn new() -> Self {
        Self(marginals::Candidates::default())
    }

    fn extend(
        &mut self,
        marginals: Vec<Marginal>,
        counts: PyReadonlyArray1<'_, u64>,
        sizes: Vec<usize>,
    ) -> PyResult<()> {
        let counts = counts.as_slice()?;
        run_here(|_| self.0.extend(marginals, counts, &sizes))
    }

    fn gains<'py>(
        &self,
        py: Python<'py>,
        sample: &Table,
        total: f64,
        sigma: f64,
    ) -> PyResult<Array<'py, i64>> {
        Ok(run(py, |stop| self.0.gains(&sample.0, total, sigma, stop))?.into_pyarray(py))
    }

    fn choose(
        &self,
        field: &Field,
        scores: PyReadonlyArray1<'_, i64>,
        rate: BigRational,
        count: usize,
        max_cells: f64,
        key: Key,
    ) -> PyResult<Vec<usize>> {
        let scored = (self.0.marginals(), scores.as_slice()?);
        run(scores.py(), |stop| {
            let random = &mut Source::new(key)?.stream(0);
            graphical::choose(field.0.graph(), scored, (&rate, count), max_cells, random, stop)
        })
    }
}

#[pyclass(module = "tirai._core")]
pub struct Field(graphical::Field);

#[pymethods]
impl Field {
    #[new]
    fn new(sizes: Vec<usize>, max_cells: usize) -> PyResult<Self> {
        Ok(Self(graphical::Field::new(&sizes, max_cells)?))
    }

    fn measure(
        &mut self,
        columns: Marginal,
        noisy: PyReadonlyArray1<'_, f64>,
        sigma: f64,
    ) -> PyResult<()> {
        run_here(|_| self.0.measure(columns, noisy.as_array().to_vec(), sigma))
    }

    fn fit<'py>(
        &mut self,
        py: Python<'py>,
        total: f64,
        iterations: usize,
    ) -> PyResult<Vec<Family<'py>>> {
        let conditionals = run(py, |stop| self.0.fit(total, iterations, stop))?.into_iter();
        Ok(conditionals.map(|c| (c.child, c.parents, c.weights.into_pyarray(py))).collect())
    }
}

#[pyclass(frozen, module = "tirai._core")]
pub struct Network(graphical::Network);

#[pymethods]
impl Network {
    #[new]
    fn new(
        sizes: Vec<usize>,
        conditionals: Vec<(usize, Vec<usize>, PyReadonlyArray1<'_, f32>)>,
    ) -> PyResult<Self> {
        let conditionals = conditionals.into_iter().map(|(child, parents, weights)| Conditional {
            child,
            parents,
            weights: weights.as_array().to_vec(),
        });
        Ok(Self(graphical::Network::new(sizes, conditionals.collect())?))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        rows: usize,
        key: Key,
    ) -> PyResult<Vec<Array<'py, u16>>> {
        let columns = run(py, |stop| self.0.sample(rows, &Source::new(key)?, stop))?;
        Ok(columns.into_iter().map(|codes| codes.into_pyarray(py)).collect())
    }

    fn sample_table(&self, py: Python<'_>, rows: usize, key: Key) -> PyResult<Table> {
        let columns = |stop: &_| self.0.sample(rows, &Source::new(key)?, stop);
        run(py, |stop| marginals::Table::new(columns(stop)?, self.0.sizes())).map(Table)
    }
}
