use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{Array, BinaryViewArray};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::identity::read_ids;
use super::run::run;
use crate::identity::Ids;
use crate::{Error, staging};

type Array1<'py, T> = Bound<'py, PyArray1<T>>;

fn read_texts(frame: &Bound<'_, PyAny>) -> PyResult<Vec<BinaryViewArray>> {
    let texts = read_ids(frame)?.into_iter().map(|chunk| match chunk {
        Ids::Bytes(cells) => Ok(cells),
        Ids::Integers(_) => Err(Error::Invalid("The column must hold text.".into()).into()),
    });
    texts.collect()
}

#[pyfunction]
fn text_digests<'py>(
    py: Python<'py>,
    frame: Bound<'py, PyAny>,
    parts: Option<usize>,
) -> PyResult<(Array1<'py, u32>, Array1<'py, u64>)> {
    let chunks = read_texts(&frame)?;
    let (rows, digests) = run(py, |_| {
        let (mut rows, mut digests) = (Vec::new(), Vec::new());
        for (row, cell) in (0..=u32::MAX).zip(chunks.iter().flatten()) {
            staging::digests(cell.unwrap_or_default(), parts, |digest| {
                rows.push(row);
                digests.push(digest);
            });
        }
        Ok((rows, digests))
    })?;
    Ok((rows.into_pyarray(py), digests.into_pyarray(py)))
}

#[pyfunction]
fn blank_json(py: Python<'_>, frame: Bound<'_, PyAny>, kept: Vec<String>) -> PyResult<Cells> {
    let chunks = read_texts(&frame)?;
    let kept = staging::Fields::from_iter(kept.into_iter().map(String::into_bytes));
    run(py, |_| {
        let (mut cells, mut blanked) = (BinaryViewBuilder::new(), Vec::new());
        for cell in chunks.iter().flatten() {
            if let Some(text) = cell {
                staging::blank(text, &kept, &mut blanked);
            }
            cells.append_option(cell.map(|_| &blanked));
        }
        Ok(Cells(cells.finish().into_data()))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(text_digests, module)?)?;
    module.add_function(wrap_pyfunction!(blank_json, module)?)
}
