use num_rational::BigRational;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::noise::Key;
use super::run::{run, run_reporting};
use crate::Error;
use crate::learn::{self, Descent, Loss};
use crate::noise::{Curve, Sampler, Source};

type Floats<'py> = Bound<'py, PyArray1<f64>>;

#[derive(FromPyObject)]
struct Examples<'py> {
    cells: PyReadonlyArray2<'py, i16>,
    targets: PyReadonlyArray1<'py, f32>,
    numbers: usize,
    sizes: Vec<usize>,
    hot: i16,
}

impl Examples<'_> {
    fn view(&self) -> PyResult<learn::Examples<'_>> {
        let (cells, targets) = (self.cells.as_slice()?, self.targets.as_slice()?);
        Ok(learn::Examples::new(cells, targets, self.numbers, &self.sizes, self.hot)?)
    }
}

#[derive(FromPyObject)]
struct Plan {
    loss: String,
    outputs: usize,
    steps: usize,
    averaged: usize,
    clip: f64,
    batch: f64,
    rate: f64,
    momentum: f64,
    decay: f64,
    variance: BigRational,
    gap: Option<BigRational>,
}

fn loss_named(name: &str) -> crate::Result<Loss> {
    match name {
        "logistic" => Ok(Loss::Logistic),
        "softmax" => Ok(Loss::Softmax),
        "hinge" => Ok(Loss::Hinge),
        "squared" => Ok(Loss::Squared),
        _ => Err(Error::Invalid(format!("There is no loss {name}."))),
    }
}

#[pyfunction]
#[pyo3(signature = (examples, plan, key, report=None))]
fn descend<'py>(
    examples: Examples<'py>,
    plan: Plan,
    key: Key,
    report: Option<Py<PyAny>>,
) -> PyResult<Floats<'py>> {
    let (py, examples) = (examples.cells.py(), examples.view()?);
    let Plan { outputs, steps, averaged, clip, batch, rate, momentum, decay, .. } = plan;
    let weights = run_reporting(py, report, |stop| {
        let loss = loss_named(&plan.loss)?;
        let noise = &Sampler::new(Curve::Gaussian { variance: plan.variance })?;
        let gaps = plan.gap.map(|scale| Sampler::new(Curve::Laplace { scale })).transpose()?;
        let gaps = gaps.as_ref();
        let plan = Descent {
            loss,
            outputs,
            steps,
            averaged,
            clip,
            batch,
            rate,
            momentum,
            decay,
            noise,
            gaps,
        };
        learn::descend(&examples, &plan, &Source::new(key)?, stop)
    })?;
    Ok(weights.into_pyarray(py))
}

#[pyfunction]
fn loss_gradient<'py>(
    examples: Examples<'py>,
    shares: PyReadonlyArray1<'py, f64>,
    loss: &str,
    class: usize,
    weights: PyReadonlyArray1<'py, f64>,
) -> PyResult<Floats<'py>> {
    let (py, examples, loss) = (shares.py(), examples.view()?, loss_named(loss)?);
    let (shares, weights) = (shares.as_slice()?, weights.as_slice()?);
    let sums = run(py, |stop| learn::gradient(&examples, shares, (loss, class), weights, stop))?;
    Ok(sums.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FEATURE_UNIT", learn::UNIT)?;
    module.add("CLIPPED", learn::CLIPPED)?;
    module.add_function(wrap_pyfunction!(descend, module)?)?;
    module.add_function(wrap_pyfunction!(loss_gradient, module)?)
}
