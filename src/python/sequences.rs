use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::run::{run, run_here};
use crate::marginals::Marginal;
use crate::noise::Source;
use crate::sequences::{self, Factor, Regression};

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Codes<'py> = PyReadonlyArray1<'py, u16>;
type Numbers<'py> = PyReadonlyArray1<'py, u32>;
type Factors<'py> = Vec<(Vec<(usize, Codes<'py>)>, PyReadonlyArray1<'py, f32>)>;
/// The fields of a [`Regression`], in order.
type Column<'py> = (u16, u16, bool, Option<usize>, Vec<bool>, Factors<'py>);

fn slices<'a>(columns: &'a [(Codes<'_>, usize)]) -> PyResult<Vec<(&'a [u16], usize)>> {
    columns.iter().map(|(codes, size)| Ok((codes.as_slice()?, *size))).collect()
}

#[pyfunction]
fn weighted_counts<'py>(
    columns: Vec<(Codes<'py>, usize)>,
    weights: Numbers<'py>,
    marginals: Vec<Marginal>,
) -> PyResult<Array<'py, u64>> {
    let (py, columns, weights) = (weights.py(), slices(&columns)?, weights.as_slice()?);
    let counts = run(py, |stop| sequences::weighted_counts(&columns, weights, &marginals, stop))?;
    Ok(counts.into_pyarray(py))
}

#[pyfunction]
fn recall<'py>(
    codes: Codes<'py>,
    runs: Numbers<'py>,
    size: u16,
    ordered: u16,
    memory: usize,
) -> PyResult<Array<'py, u16>> {
    let (py, codes, runs) = (codes.py(), codes.as_slice()?, runs.as_slice()?);
    Ok(run_here(|_| sequences::recall(codes, runs, (size, ordered), memory))?.into_pyarray(py))
}

#[pyfunction]
fn running_sums<'py>(
    values: PyReadonlyArray1<'py, f64>,
    runs: Numbers<'py>,
) -> PyResult<Array<'py, f64>> {
    let (py, values, runs) = (values.py(), values.as_slice()?, runs.as_slice()?);
    Ok(run_here(|_| sequences::running_sums(values, runs))?.into_pyarray(py))
}

#[pyfunction]
fn draw_runs<'py>(
    columns: Vec<Column<'py>>,
    features: Vec<(Codes<'py>, usize)>,
    runs: Numbers<'py>,
    key: [u8; 32],
) -> PyResult<Vec<Array<'py, u16>>> {
    let regression = |(size, ordered, after_first, repeats, single, factors): Column<'_>| {
        let factors = factors.iter().map(|(given, weights)| Factor {
            given: given.iter().map(|(slot, groups)| (*slot, groups.as_array().to_vec())).collect(),
            weights: weights.as_array().to_vec(),
        });
        Regression { size, ordered, after_first, repeats, single, factors: factors.collect() }
    };
    let columns: Vec<_> = columns.into_iter().map(regression).collect();
    let (py, features, runs) = (runs.py(), slices(&features)?, runs.as_slice()?);
    let drawn =
        run(py, |stop| sequences::draw(&columns, &features, runs, &Source::new(Some(key))?, stop))?;
    Ok(drawn.into_iter().map(|codes| codes.into_pyarray(py)).collect())
}

#[pyclass(module = "tirai._core")]
struct Chances(sequences::Chances);

#[pymethods]
impl Chances {
    #[new]
    fn new(weights: PyReadonlyArray1<'_, f32>, size: u16, barred: Codes<'_>) -> PyResult<Self> {
        let (weights, barred) = (weights.as_array().to_vec(), barred.as_slice()?);
        run_here(|_| sequences::Chances::new(weights, size, barred)).map(Self)
    }

    fn scale(&mut self, keys: Numbers<'_>, factor: PyReadonlyArray1<'_, f32>) -> PyResult<()> {
        let (keys, factor) = (keys.as_slice()?, factor.as_slice()?);
        run_here(|_| self.0.scale(keys, factor))
    }

    fn expected<'py>(&self, keys: Numbers<'py>, contexts: u16) -> PyResult<Array<'py, f32>> {
        let (py, keys) = (keys.py(), keys.as_slice()?);
        Ok(run_here(|_| self.0.expected(keys, contexts))?.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(weighted_counts, module)?)?;
    module.add_function(wrap_pyfunction!(recall, module)?)?;
    module.add_function(wrap_pyfunction!(running_sums, module)?)?;
    module.add_function(wrap_pyfunction!(draw_runs, module)?)?;
    module.add_class::<Chances>()
}
