use arrow_array::{Array, StructArray};
use arrow_schema::Field;
use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::csv::{Batch, Cause, Dialect, Fault, Reader};
use crate::error::require;

/// The cause, the line, and the place of the column if it has one.
type Stopped = (&'static str, u64, usize);

#[pyclass]
pub struct CsvReader(Reader);

#[pymethods]
impl CsvReader {
    #[new]
    fn new(
        marks: (u8, Option<u8>, u8),
        header: Vec<String>,
        places: Vec<usize>,
        numbered: bool,
        first_line: u64,
    ) -> PyResult<Self> {
        let (separator, quote, end_of_line) = marks;
        let is_apart = |mark| ![separator, end_of_line, b' ', b'\r'].contains(&mark);
        let are_ascii = [separator, quote.unwrap_or(0), end_of_line].is_ascii();
        require(are_ascii && quote.is_none_or(is_apart), "The quote must be a sign of its own.")?;
        let dialect = Dialect { separator, quote, end_of_line };
        Ok(Self(Reader::new(dialect, header, places, numbered, first_line)))
    }

    fn read(&mut self, py: Python<'_>, block: &[u8]) -> PyResult<(Vec<Cells>, Option<Stopped>)> {
        Ok(match run(py, |_| Ok(self.0.read(block)))? {
            Ok(batches) => (batches.into_iter().map(as_table).collect(), None),
            Err(fault) => (Vec::new(), Some(stopped(fault))),
        })
    }

    fn finish(&self) -> Option<Stopped> {
        self.0.finish().err().map(stopped)
    }

    #[getter]
    fn is_behind(&self) -> bool {
        self.0.is_behind
    }

    #[getter]
    fn repeats(&self) -> u64 {
        self.0.repeats
    }

    #[getter]
    fn last_rows(&self) -> Vec<(u64, String)> {
        let rows = self.0.last_rows.iter();
        rows.map(|(line, text)| (*line, String::from_utf8_lossy(text).into())).collect()
    }
}

fn as_table(batch: Batch) -> Cells {
    let named = batch.into_iter().enumerate().map(|(at, column)| {
        (Field::new(at.to_string(), column.data_type().clone(), true).into(), column)
    });
    Cells(StructArray::from(named.collect::<Vec<_>>()).into_data())
}

fn stopped(Fault { cause, line }: Fault) -> Stopped {
    match cause {
        Cause::ExtraCells => ("extra cells", line, 0),
        Cause::StrayQuote => ("stray quote", line, 0),
        Cause::NotUtf8 => ("not UTF-8", line, 0),
        Cause::LongRow => ("long row", line, 0),
        Cause::LongCell(place) => ("long cell", line, place),
    }
}
