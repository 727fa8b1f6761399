use num_rational::BigRational;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::groups::Numbers;
use super::noise::Key;
use super::run::{run, run_here};
use crate::graphical::{self, Conditional};
use crate::marginals::{self, Grouping, Marginal};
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

#[pyfunction]
pub fn count_marginals<'py>(
    py: Python<'py>,
    columns: Vec<(PyReadonlyArray1<'py, u16>, usize)>,
    groupings: Vec<Grouping>,
    marginals: Vec<Marginal>,
) -> PyResult<Numbers<'py>> {
    let columns = columns.iter().map(|(codes, size)| Ok((codes.as_slice()?, *size)));
    let columns = columns.collect::<PyResult<Vec<_>>>()?;
    Ok(run(py, |stop| marginals::count(&columns, &groupings, &marginals, stop))?.into_pyarray(py))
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

    fn with_groupings(&self, py: Python<'_>, groupings: Vec<Grouping>) -> PyResult<Self> {
        run(py, |_| self.0.with_groupings(&groupings)).map(Self)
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
        model: &Estimator,
        total: f64,
        sigma: f64,
    ) -> PyResult<Array<'py, i64>> {
        let sample = (model.0.sample(), model.0.sampling_variance());
        Ok(run(py, |stop| self.0.gains(sample, total, sigma, stop))?.into_pyarray(py))
    }

    fn choose(
        &self,
        model: &Estimator,
        scores: PyReadonlyArray1<'_, i64>,
        rate: BigRational,
        count: usize,
        key: Key,
    ) -> PyResult<Vec<usize>> {
        let (scored, origins) = ((self.0.marginals(), scores.as_slice()?), model.0.origins());
        run(scores.py(), |stop| {
            let random = &mut Source::new(key)?.stream(0);
            graphical::choose(&origins, scored, (&rate, count), random, stop)
        })
    }
}

#[pyclass(module = "tirai._core")]
pub struct MarkovRandomField(graphical::MarkovRandomField);

#[pymethods]
impl MarkovRandomField {
    #[new]
    fn new(sizes: Vec<usize>, max_cells: usize) -> PyResult<Self> {
        Ok(Self(graphical::MarkovRandomField::new(&sizes, max_cells)?))
    }

    fn measure(
        &mut self,
        columns: Marginal,
        noisy: PyReadonlyArray1<'_, f64>,
        sigma: f64,
    ) -> PyResult<()> {
        run_here(|_| self.0.measure(columns, noisy.as_array().to_vec(), sigma))
    }

    /// Leaves out weights that do not fit the cap.
    fn fix(&mut self, columns: Marginal, weights: Vec<f32>) -> PyResult<()> {
        let fits = self.0.fits(std::slice::from_ref(&columns));
        run_here(|_| if fits { self.0.fix(columns, &weights) } else { Ok(()) })
    }

    fn fit<'py>(
        &mut self,
        py: Python<'py>,
        total: f64,
        iterations: usize,
    ) -> PyResult<Vec<Family<'py>>> {
        Ok(families(py, run(py, |stop| self.0.fit(total, iterations, stop))?))
    }
}

fn families(py: Python<'_>, conditionals: Vec<Conditional>) -> Vec<Family<'_>> {
    conditionals.into_iter().map(|c| (c.child, c.parents, c.weights.into_pyarray(py))).collect()
}

#[pyclass(module = "tirai._core")]
pub struct Estimator(graphical::Estimator);

#[pymethods]
impl Estimator {
    #[new]
    fn new(
        one_way: Vec<(Vec<f64>, f64)>,
        groupings: Vec<Grouping>,
        zeros: Vec<(Marginal, Vec<f32>)>,
        total: f64,
        max_cells: usize,
        py: Python<'_>,
    ) -> PyResult<Self> {
        run(py, |_| graphical::Estimator::new(one_way, groupings, zeros, total, max_cells))
            .map(Self)
    }

    fn allow(&mut self, max_cells: usize) {
        self.0.allow(max_cells);
    }

    fn overflowed(&self) -> bool {
        self.0.overflowed()
    }

    fn measure(
        &mut self,
        columns: Marginal,
        noisy: PyReadonlyArray1<'_, f64>,
        sigma: f64,
        weight: f64,
    ) -> PyResult<f64> {
        let (py, noisy) = (noisy.py(), noisy.as_array().to_vec());
        run(py, |stop| self.0.measure(columns, noisy, (sigma, weight), stop))
    }

    fn update(&mut self, py: Python<'_>, iterations: usize, rows: usize, key: Key) -> PyResult<()> {
        run(py, |stop| self.0.update(iterations, rows, &Source::new(key)?, stop))
    }

    fn network<'py>(&self, py: Python<'py>, max_cells: usize) -> PyResult<Vec<Family<'py>>> {
        Ok(families(py, run(py, |stop| self.0.network(max_cells, stop))?))
    }

    fn edited_rows<'py>(
        &mut self,
        py: Python<'py>,
        rows: usize,
        sweeps: usize,
        key: Key,
    ) -> PyResult<Vec<Array<'py, u16>>> {
        let columns = run(py, |stop| self.0.edited_rows(rows, sweeps, &Source::new(key)?, stop))?;
        Ok(columns.into_iter().map(|codes| codes.into_pyarray(py)).collect())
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
        Ok(Self(graphical::Network::new(&sizes, conditionals.collect())?))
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

    fn given(
        &self,
        py: Python<'_>,
        chances: Vec<(Marginal, Vec<f32>)>,
        max_cells: usize,
    ) -> PyResult<Option<Self>> {
        Ok(run(py, |stop| self.0.given(&chances, max_cells, stop))?.map(Self))
    }
}
