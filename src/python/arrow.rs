//! Reads a Polars Series in place, and makes one without a copy, through the Arrow PyCapsule interface.

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type, to_ffi};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_schema::{ArrowError, DataType};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::require;
use crate::table::Column;
use crate::{Error, Result};

impl<'py> FromPyObject<'_, 'py> for Column {
    type Error = PyErr;

    fn extract(series: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let capsule = series.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        Ok(read(stream)?)
    }
}

/// Arrow's own reader takes only streams of whole tables, which Polars would rechunk.
fn read(mut stream: FFI_ArrowArrayStream) -> Result<Column> {
    const BROKEN: &str = "The column's Arrow stream failed.";
    let unreadable = |cause: ArrowError| Error::Invalid(format!("Unreadable column: {cause}"));
    let (Some(get_schema), Some(get_next)) = (stream.get_schema(), stream.get_next()) else {
        return Err(Error::Invalid(BROKEN.into()));
    };
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the callback gets the stream that it came from, and an empty schema to fill.
    require(unsafe { get_schema(&mut stream, &mut schema) } == 0, BROKEN)?;
    let data_type = match schema.format() {
        // Polars' own names for 128-bit integers, which are laid out as Arrow's decimals are.
        "_pli128" | "_plu128" => DataType::Decimal128(38, 0),
        _ => DataType::try_from(&schema).map_err(unreadable)?,
    };
    let mut chunks = Vec::new();
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above.
        require(unsafe { get_next(&mut stream, &mut array) } == 0, BROKEN)?;
        if array.is_released() {
            return Column::new(&chunks);
        }
        chunks.push(match data_type {
            // Polars sends a buffer with these, which Arrow's reader refuses.
            DataType::Null => arrow_data::ArrayData::new_null(&data_type, array.len()),
            // SAFETY: a stream's arrays have the type of its schema.
            _ => unsafe { from_ffi_and_data_type(array, data_type.clone()) }.map_err(unreadable)?,
        });
    }
}

/// A column that `pl.Series` takes over.
#[pyclass(frozen)]
pub struct Cells(pub arrow_data::ArrayData);

type Capsule<'py> = Bound<'py, PyCapsule>;

#[pymethods]
impl Cells {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Capsule<'py>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        // The interface lets a producer ignore the request.
        drop(requested_schema);
        let (array, schema) = to_ffi(&self.0).map_err(|cause| Error::System(cause.to_string()))?;
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }
}
