use arrow_array::{Array, Float64Array, Int64Array, UInt32Array};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::run::run;
use crate::discretize::{self, Line, Piece, Pieces, Target};
use crate::noise::Source;
use crate::table::Column;

type Codes<'py> = PyReadonlyArray1<'py, u16>;
type Points<'py> = PyReadonlyArray1<'py, f64>;
type Coded<'py> = PyResult<Bound<'py, PyArray1<u16>>>;
/// The weight, first value, width and step of each piece of a bin.
type Bin = Vec<(f64, Option<f64>, f64, f64)>;

#[pyfunction]
fn locate(
    py: Python<'_>,
    points: Column,
    edges: Vec<f64>,
    codes: Vec<u16>,
    special: [u16; 4],
) -> Coded<'_> {
    let line = Line::new(edges, codes, special)?;
    Ok(run(py, |stop| line.locate(&points, stop))?.into_pyarray(py))
}

#[pyfunction]
fn recode<'py>(codes: Codes<'py>, groups: Codes<'py>) -> Coded<'py> {
    let (py, codes, groups) = (codes.py(), codes.as_slice()?, groups.as_slice()?);
    Ok(run(py, |stop| discretize::recode(codes, groups, stop))?.into_pyarray(py))
}

#[pyfunction]
fn histogram<'py>(
    codes: Codes<'py>,
    weights: Option<PyReadonlyArray1<'py, u64>>,
    cells: usize,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
    let (py, codes) = (codes.py(), codes.as_slice()?);
    Ok(run(py, |stop| discretize::histogram(codes, weights, cells, stop))?.into_pyarray(py))
}

#[pyfunction]
fn draw_values(codes: Codes<'_>, bins: Vec<Bin>, kind: &str, key: [u8; 32]) -> PyResult<Cells> {
    let piece = |(weight, first, width, step)| Piece { weight, first, width, step };
    let bins: Vec<_> = bins.into_iter().map(|bin| bin.into_iter().map(piece).collect()).collect();
    let (py, codes) = (codes.py(), codes.as_slice()?);
    run(py, |stop| {
        let (pieces, source) = (Pieces::new(&bins)?, Source::new(Some(key))?);
        Ok(Cells(match kind {
            "index" => {
                let (values, nulls) = pieces.draw(codes, |point| point as u32, &source, stop)?;
                UInt32Array::new(values.into(), Some(nulls)).into_data()
            }
            "integer" => {
                let (values, nulls) = pieces.draw(codes, |point| point as i64, &source, stop)?;
                Int64Array::new(values.into(), Some(nulls)).into_data()
            }
            _ => {
                let (values, nulls) = pieces.draw(codes, |point| point, &source, stop)?;
                Float64Array::new(values.into(), Some(nulls)).into_data()
            }
        }))
    })
}

#[pyfunction]
fn formula_score(
    points: Points<'_>,
    terms: Vec<(Points<'_>, f64)>,
    column: (f64, f64, f64, f64, f64),
    scale: (u16, u16),
) -> PyResult<i64> {
    let (median, spread, offset, low, high) = column;
    let target = Target { median, spread, offset, low, high };
    let terms = terms.iter().map(|(term, times)| Ok((term.as_slice()?, *times)));
    let (py, points, terms) =
        (points.py(), points.as_slice()?, terms.collect::<PyResult<Vec<_>>>()?);
    run(py, |stop| discretize::formula_score(points, &terms, &target, scale, stop))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(locate, module)?)?;
    module.add_function(wrap_pyfunction!(recode, module)?)?;
    module.add_function(wrap_pyfunction!(histogram, module)?)?;
    module.add_function(wrap_pyfunction!(formula_score, module)?)?;
    module.add_function(wrap_pyfunction!(draw_values, module)?)
}
