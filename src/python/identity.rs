use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_schema::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::arrow::Cells;
use super::run::run;
use crate::Error;
use crate::identity::{self, Ids, Key, Nonce};

fn unusable(cause: ArrowError) -> Error {
    Error::Invalid(format!("Unusable column of IDs: {cause}"))
}

/// The chunks of a frame whose one column is Binary or Int64.
pub(super) fn read_ids(frame: &Bound<'_, PyAny>) -> PyResult<Vec<Ids>> {
    let capsule = frame.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.as_ptr();
    // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
    let batches = unsafe { RecordBatchStreamReader::from_raw(stream.cast()) }.map_err(unusable)?;
    let chunks = batches.map(|batch| {
        let column = batch?.remove_column(0);
        let bytes = column.as_binary_view_opt().cloned().map(Ids::Bytes);
        bytes
            .or_else(|| column.as_primitive_opt().cloned().map(Ids::Integers))
            .ok_or_else(|| ArrowError::SchemaError(column.data_type().to_string()))
    });
    Ok(chunks.collect::<Result<_, _>>().map_err(unusable)?)
}

/// Cannot be printed or pickled, so a saved query plan never holds its key.
#[pyclass(frozen)]
struct Tokenizer(identity::Tokenizer);

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(key: Key) -> Self {
        Self(identity::Tokenizer::new(&key))
    }

    fn tokens(&self, py: Python<'_>, frames: Vec<Bound<'_, PyAny>>) -> PyResult<Cells> {
        let mut chunks = Vec::new();
        for frame in &frames {
            chunks.extend(read_ids(frame)?);
        }
        run(py, |stop| self.0.tokens(&chunks, stop)).map(|tokens| Cells(tokens.into_data()))
    }
}

#[pyfunction]
fn seal(py: Python<'_>, key: Key, nonce: Nonce, header: &[u8], plain: &[u8]) -> PyResult<Vec<u8>> {
    Ok(py.detach(|| identity::seal(&key, &nonce, header, plain))?)
}

#[pyfunction]
fn unseal(py: Python<'_>, key: Key, nonce: Nonce, header: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    py.detach(|| identity::unseal(&key, &nonce, header, sealed))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tokenizer>()?;
    module.add_function(wrap_pyfunction!(seal, module)?)?;
    module.add_function(wrap_pyfunction!(unseal, module)?)
}
