use arrow_array::{Array, Float64Array, Int64Array, StringViewArray, UInt32Array};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrow::Cells;
use super::groups::Numbers;
use super::run::run;
use crate::discretize::{self, Line, Marks, Piece, Pieces, Rule, Target};
use crate::noise::Source;
use crate::table::{self, Column, Distinct};

type Codes<'py> = PyReadonlyArray1<'py, u16>;
type Points<'py> = PyReadonlyArray1<'py, f64>;
type Coded<'py> = PyResult<Bound<'py, PyArray1<u16>>>;
type Counted<'py> = (Bound<'py, PyArray1<u16>>, Numbers<'py>, Numbers<'py>);
type Marked<'py> = (usize, Points<'py>);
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
    let (py, mut codes, groups) = (codes.py(), codes.as_array().to_vec(), groups.as_slice()?);
    run(py, |stop| discretize::recode(&mut codes, groups, stop))?;
    Ok(codes.into_pyarray(py))
}

#[pyfunction]
fn recode_in_place(codes: Bound<'_, PyArray1<u16>>, groups: Vec<u16>) -> PyResult<()> {
    let mut borrowed = codes.try_readwrite()?;
    let writable = borrowed.as_slice_mut()?;
    run(codes.py(), |stop| discretize::recode(writable, &groups, stop))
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
fn distinct(py: Python<'_>, column: Column) -> PyResult<Option<Counted<'_>>> {
    let found = run(py, |stop| table::distinct(&column, stop))?;
    Ok(found.map(|Distinct { codes, first_rows, sizes }| {
        (codes.into_pyarray(py), first_rows.into_pyarray(py), sizes.into_pyarray(py))
    }))
}

fn pieces(bins: Vec<Bin>) -> crate::Result<Pieces> {
    let piece = |(weight, first, width, step)| Piece { weight, first, width, step };
    let bins: Vec<_> = bins.into_iter().map(|bin| bin.into_iter().map(piece).collect()).collect();
    Pieces::new(&bins)
}

#[pyfunction]
fn draw_values(codes: Codes<'_>, bins: Vec<Bin>, kind: &str, key: [u8; 32]) -> PyResult<Cells> {
    let (py, codes) = (codes.py(), codes.as_slice()?);
    run(py, |stop| {
        let (pieces, source) = (pieces(bins)?, Source::new(Some(key))?);
        Ok(Cells(match kind {
            "index" => {
                let (values, nulls) = pieces.draw(codes, |point| point as u32, &source, stop)?;
                UInt32Array::new(values.into(), Some(nulls)).into_data()
            }
            "integer" => {
                let (values, nulls) = pieces.draw_integers(codes, &source, stop)?;
                Int64Array::new(values.into(), Some(nulls)).into_data()
            }
            _ => {
                let (values, nulls) = pieces.draw(codes, |point| point, &source, stop)?;
                Float64Array::new(values.into(), Some(nulls)).into_data()
            }
        }))
    })
}

/// The pieces give the numbers of `labels`. One that is beyond them gives the empty string.
#[pyfunction]
fn draw_text(
    codes: Codes<'_>,
    bins: Vec<Bin>,
    labels: Vec<String>,
    key: [u8; 32],
) -> PyResult<Cells> {
    let (py, codes) = (codes.py(), codes.as_slice()?);
    run(py, |stop| {
        let (views, buffers, _) = StringViewArray::from_iter_values(labels).into_parts();
        let view = |point: f64| views.get(point as usize).copied().unwrap_or(0);
        let (drawn, nulls) = pieces(bins)?.draw(codes, view, &Source::new(Some(key))?, stop)?;
        // SAFETY: each view is empty or one of a valid array with these buffers, and has a null bit.
        let text = unsafe { StringViewArray::new_unchecked(drawn.into(), buffers, Some(nulls)) };
        Ok(Cells(text.into_data()))
    })
}

#[pyfunction]
fn mend<'py>(
    py: Python<'py>,
    orderings: Vec<[Marked<'py>; 2]>,
    impossible: Vec<Vec<Marked<'py>>>,
    ties: Vec<usize>,
    key: [u8; 32],
) -> PyResult<Vec<Numbers<'py>>> {
    let copy = |(column, marks): Marked| -> Marks { (column, marks.as_array().to_vec()) };
    let orderings = orderings.into_iter().map(|pair| Rule::Ordering(pair.map(copy)));
    let entry = |all: Vec<Marked>| Rule::Impossible(all.into_iter().map(copy).collect());
    let rules: Vec<_> = orderings.chain(impossible.into_iter().map(entry)).collect();
    let sources = run(py, |stop| {
        discretize::mend(&rules, &ties, &mut Source::new(Some(key))?.stream(0), stop)
    })?;
    Ok(sources.into_iter().map(|rows| rows.into_pyarray(py)).collect())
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
    module.add_function(wrap_pyfunction!(distinct, module)?)?;
    module.add_function(wrap_pyfunction!(draw_text, module)?)?;
    module.add_function(wrap_pyfunction!(mend, module)?)?;
    module.add_function(wrap_pyfunction!(recode, module)?)?;
    module.add_function(wrap_pyfunction!(recode_in_place, module)?)?;
    module.add_function(wrap_pyfunction!(histogram, module)?)?;
    module.add_function(wrap_pyfunction!(formula_score, module)?)?;
    module.add_function(wrap_pyfunction!(draw_values, module)?)
}
