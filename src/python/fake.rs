use arrow_array::Array;
use pyo3::prelude::*;

use super::arrow::Cells;
use super::identity::read_ids;
use super::run::run;
use crate::Error;
use crate::identity::fake::{self, Check, Layout, Part, Words};
use crate::identity::{Ids, Key};

fn read_all(frames: &[Bound<'_, PyAny>]) -> PyResult<Vec<Ids>> {
    let chunks: PyResult<Vec<_>> = frames.iter().map(read_ids).collect();
    Ok(chunks?.into_iter().flatten().collect())
}

#[derive(FromPyObject)]
enum GivenPart {
    Pick(Vec<String>),
    Check(Vec<u32>, Vec<Option<String>>, usize),
}

/// Cannot be printed or pickled, so a saved query plan never holds its key.
#[pyclass(frozen)]
struct FakeForm(fake::Form);

#[pymethods]
impl FakeForm {
    #[new]
    fn new(
        key: Key,
        parts: Vec<GivenPart>,
        layout: Option<(String, String, String)>,
        permutes: bool,
        max_length: usize,
        tail: usize,
    ) -> PyResult<Self> {
        let part = |given| match given {
            GivenPart::Pick(words) => Part::Pick(Words::new(words)),
            GivenPart::Check(steps, digits, at) => Part::Check(Check { steps, digits, at }),
        };
        let parts = parts.into_iter().map(part).collect();
        let unusable = || Error::Invalid("A number cannot be written that way.".into());
        let layout = layout.map(|(mask, country, trunk)| {
            Layout::new(&mask, &country, &trunk).ok_or_else(unusable)
        });
        Ok(Self(fake::Form::new(&key, parts, layout.transpose()?, permutes, max_length, tail)?))
    }

    fn fakes(&self, py: Python<'_>, frames: Vec<Bound<'_, PyAny>>) -> PyResult<Cells> {
        let chunks = read_all(&frames)?;
        run(py, |stop| self.0.fakes(&chunks, stop)).map(|fakes| Cells(fakes.into_data()))
    }
}

#[pyclass(frozen)]
struct FakeKeys(fake::Keys);

#[pymethods]
impl FakeKeys {
    #[new]
    fn new(key: Key, max_length: usize) -> Self {
        Self(fake::Keys::new(&key, max_length))
    }

    fn integers(&self, py: Python<'_>, frames: Vec<Bound<'_, PyAny>>) -> PyResult<Cells> {
        let chunks = read_all(&frames)?;
        run(py, |stop| self.0.integers(&chunks, stop)).map(|keys| Cells(keys.into_data()))
    }

    fn texts(&self, py: Python<'_>, frames: Vec<Bound<'_, PyAny>>) -> PyResult<Cells> {
        let chunks = read_all(&frames)?;
        run(py, |stop| self.0.texts(&chunks, stop)).map(|keys| Cells(keys.into_data()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<FakeForm>()?;
    module.add_class::<FakeKeys>()
}
