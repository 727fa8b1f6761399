use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::csv::{Batch, Cause, Dialect, Fault, Reader};
use crate::error::require;

/// The cause, the line, and the place of the column if it has one.
type Stopped = (&'static str, u64, usize);

type Read = (Vec<Vec<Cells>>, Option<Stopped>);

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
        let is_line_break = matches!(end_of_line, b'\n' | b'\r') && end_of_line != separator;
        require(is_line_break, "A line must end in a line break that is not the separator.")?;
        let is_apart = |mark| ![separator, end_of_line, b' ', b'\r'].contains(&mark);
        let are_ascii = [separator, quote.unwrap_or(0), end_of_line].is_ascii();
        require(are_ascii && quote.is_none_or(is_apart), "The quote must be a sign of its own.")?;
        let dialect = Dialect { separator, quote, end_of_line };
        Ok(Self(Reader::new(dialect, header, places, numbered, first_line)?))
    }

    fn read(&mut self, py: Python<'_>, block: &[u8]) -> PyResult<Read> {
        Ok(match run(py, |_| Ok(self.0.read(block)))? {
            Ok(batches) => (batches.into_iter().map(as_columns).collect(), None),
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

/// As the children of one struct, each column would keep all the others in memory.
fn as_columns(batch: Batch) -> Vec<Cells> {
    batch.iter().map(|column| Cells(column.to_data())).collect()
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
