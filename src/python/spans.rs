use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{Array, StringViewArray};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::arrow::Cells;
use super::run::run;
use crate::Error;
use crate::identity::spans::{self, Given, Role, Spans, Style};

/// A frame of one String column in one chunk.
struct Text(StringViewArray);

impl<'py> FromPyObject<'_, 'py> for Text {
    type Error = PyErr;

    fn extract(frame: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let unusable = || Error::Invalid("Only one chunk of text can be searched.".into());
        let capsule = frame.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.as_ptr();
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let batches = unsafe { RecordBatchStreamReader::from_raw(stream.cast()) };
        let batches = batches.and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let text = match &batches.map_err(|_| unusable())?[..] {
            [] => Some(StringViewArray::new_null(0)),
            [batch] => batch.columns().first().and_then(|text| text.as_string_view_opt().cloned()),
            _ => None,
        };
        Ok(Self(text.ok_or_else(unusable)?))
    }
}

type Offsets<'py> = Bound<'py, PyArray1<u32>>;
/// The row, start, end and source of each span.
type Found<'py> = [Offsets<'py>; 4];
/// The row, start and end of each span.
type Places<'py> = [PyReadonlyArray1<'py, u32>; 3];

fn found(py: Python<'_>, spans: Spans) -> Found<'_> {
    [spans.row, spans.start, spans.end, spans.source].map(|column| column.into_pyarray(py))
}

fn given<'a>([row, start, end]: &'a Places<'_>, text: &Text) -> PyResult<Given<'a>> {
    Ok(Given::new(row.as_slice()?, start.as_slice()?, end.as_slice()?, text.0.len())?)
}

fn chunks(chunks: Vec<StringViewArray>) -> Vec<Cells> {
    chunks.into_iter().map(|chunk| Cells(chunk.into_data())).collect()
}

fn named<T: Copy>(name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let choice = choices.iter().find(|(known, _)| *known == name);
    Ok(choice.ok_or_else(|| Error::Invalid(format!("No such choice: {name}.")))?.1)
}

#[pyclass(frozen)]
struct Patterns(spans::Patterns);

#[pymethods]
impl Patterns {
    #[new]
    fn new(patterns: Vec<(String, String)>, unusual: &str) -> PyResult<Self> {
        let roles = [
            ("word", Role::Word),
            ("digits", Role::Digits),
            ("decoy", Role::Decoy),
            ("mask", Role::Mask),
            ("anywhere", Role::Anywhere),
        ];
        let patterns = patterns.into_iter().map(|(regex, role)| Ok((regex, named(&role, &roles)?)));
        Ok(Self(spans::Patterns::new(patterns.collect::<PyResult<_>>()?, unusual)?))
    }

    fn find<'py>(
        &self,
        py: Python<'py>,
        text: Text,
        unissued: bool,
    ) -> PyResult<(Found<'py>, Bound<'py, PyArray1<u64>>, Vec<Cells>)> {
        let all = run(py, |stop| self.0.find(&text.0, unissued, stop))?;
        Ok((found(py, all.spans), all.form.into_pyarray(py), chunks(all.values)))
    }
}

#[pyclass(frozen)]
struct Dictionary(spans::Dictionary);

#[pymethods]
impl Dictionary {
    #[new]
    fn new(values: Vec<String>) -> PyResult<Self> {
        Ok(Self(spans::Dictionary::new(&values)?))
    }

    fn find<'py>(&self, py: Python<'py>, text: Text) -> PyResult<Found<'py>> {
        Ok(found(py, run(py, |stop| self.0.find(&text.0, stop))?))
    }
}

#[pyclass(frozen)]
struct Reach(spans::Reach);

#[pymethods]
impl Reach {
    #[new]
    fn new(before: &str, after: &str) -> PyResult<Self> {
        Ok(Self(spans::Reach::new(before, after)?))
    }

    fn widen<'py>(&self, py: Python<'py>, text: Text, spans: Places<'py>) -> PyResult<Found<'py>> {
        let spans = given(&spans, &text)?;
        Ok(found(py, run(py, |stop| self.0.widen(&text.0, spans, stop))?))
    }
}

#[pyfunction]
fn own_values<'py>(
    py: Python<'py>,
    text: Text,
    columns: Vec<(Text, String)>,
    common: Vec<String>,
) -> PyResult<Found<'py>> {
    let styles = [("name", Style::Name), ("address", Style::Address), ("code", Style::Code)];
    let columns = columns.into_iter().map(|(cells, style)| Ok((cells.0, named(&style, &styles)?)));
    let columns = columns.collect::<PyResult<Vec<_>>>()?;
    Ok(found(py, run(py, |stop| spans::own_values(&text.0, &columns, &common, stop))?))
}

#[pyfunction]
fn fold_text(py: Python<'_>, text: Text) -> PyResult<Vec<Cells>> {
    run(py, |stop| spans::fold(&text.0, stop)).map(chunks)
}

#[pyfunction]
fn unescape_json(py: Python<'_>, text: Text) -> PyResult<Vec<Cells>> {
    run(py, |stop| spans::unescape(&text.0, stop)).map(chunks)
}

#[pyfunction]
fn locate_spans<'py>(py: Python<'py>, text: Text, spans: Places<'py>) -> PyResult<Found<'py>> {
    let spans = given(&spans, &text)?;
    Ok(found(py, run(py, |stop| spans::locate(&text.0, spans, stop))?))
}

#[pyfunction]
fn replace_spans(py: Python<'_>, text: Text, spans: Places<'_>, new: Text) -> PyResult<Vec<Cells>> {
    let spans = given(&spans, &text)?;
    run(py, |stop| spans::replace(&text.0, spans, &new.0, stop)).map(chunks)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Patterns>()?;
    module.add_class::<Dictionary>()?;
    module.add_class::<Reach>()?;
    module.add_function(wrap_pyfunction!(own_values, module)?)?;
    module.add_function(wrap_pyfunction!(fold_text, module)?)?;
    module.add_function(wrap_pyfunction!(unescape_json, module)?)?;
    module.add_function(wrap_pyfunction!(locate_spans, module)?)?;
    module.add_function(wrap_pyfunction!(replace_spans, module)?)
}
