use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::anonymity::{Codes, Criteria, Entries, slices};
use super::groups::Numbers;
use super::run::run;
use crate::generalize::{self, Embedding, Groups, Means, Penalties, Start, Tree, Trees};
use crate::noise::Source;

/// The entry, the rows and the group of each piece.
type Pieces<'py> = (Numbers<'py>, Numbers<'py>, Numbers<'py>);
type Labels<'py> = (Bound<'py, PyArray1<u8>>, Numbers<'py>);

fn pieces(py: Python<'_>, groups: Groups) -> Pieces<'_> {
    let (entries, rows): (Vec<_>, Vec<_>) = groups.pieces.iter().map(|x| (x.entry, x.rows)).unzip();
    let mut numbers = Vec::with_capacity(rows.len());
    (0..).zip(groups.ends).for_each(|(group, end)| numbers.resize(end as usize, group));
    (entries.into_pyarray(py), rows.into_pyarray(py), numbers.into_pyarray(py))
}

/// The fields of [`Start`], in order.
#[derive(FromPyObject)]
struct Classes<'py>(Codes<'py>, Codes<'py>, bool);

impl Classes<'_> {
    fn view(&self) -> PyResult<Start<'_>> {
        Ok(Start { classes: self.0.as_slice()?, strata: self.1.as_slice()?, merge_only: self.2 })
    }
}

#[pyfunction]
fn recode_locally<'py>(
    trees: Vec<(Codes<'py>, Vec<Codes<'py>>, f64, Option<u32>)>,
    penalties: (f32, f32, f32),
    entries: Entries<'py>,
    start: Classes<'py>,
    criteria: Criteria,
    key: [u8; 32],
) -> PyResult<Option<(Pieces<'py>, Vec<Labels<'py>>)>> {
    let trees = trees.iter().map(|(places, levels, weight, blank)| {
        let (places, levels) = (places.as_slice()?, slices(levels)?);
        Ok(Tree { places, levels, weight: *weight, blank: *blank })
    });
    let (py, trees, part) = (start.0.py(), trees.collect::<PyResult<Vec<_>>>()?, entries.view()?);
    let (start, criteria, source) = (start.view()?, criteria.into(), Source::new(Some(key))?);
    let found = run(py, |stop| {
        let (inexact, first_change, decoys) = penalties;
        let trees = Trees::new(trees, Penalties { inexact, first_change, decoys })?;
        let groups = part.as_entries(|entries| {
            generalize::cluster(&trees, entries, start, &criteria, &source, stop)
        })?;
        groups
            .map(|groups| Ok((trees.label(&groups, criteria.k, &source, stop)?, groups)))
            .transpose()
    })?;
    let arrays =
        |(levels, places): (Vec<u8>, Vec<u32>)| (levels.into_pyarray(py), places.into_pyarray(py));
    Ok(found.map(|(labels, groups)| (pieces(py, groups), labels.into_iter().map(arrays).collect())))
}

#[pyfunction]
fn microaggregate<'py>(
    axes: Vec<(Codes<'py>, PyReadonlyArray1<'py, f32>)>,
    entries: Entries<'py>,
    start: Classes<'py>,
    criteria: Criteria,
    key: [u8; 32],
) -> PyResult<Option<Pieces<'py>>> {
    let axes = axes.iter().map(|(codes, points)| {
        Ok(Embedding { codes: codes.as_slice()?, points: points.as_slice()? })
    });
    let (py, axes, part) = (start.0.py(), axes.collect::<PyResult<Vec<_>>>()?, entries.view()?);
    let (start, criteria, source) = (start.view()?, criteria.into(), Source::new(Some(key))?);
    let found = run(py, |stop| {
        let means = Means::new(&axes)?;
        part.as_entries(|entries| {
            generalize::cluster(&means, entries, start, &criteria, &source, stop)
        })
    })?;
    Ok(found.map(|groups| pieces(py, groups)))
}

#[pyfunction]
fn piece_of_row<'py>(
    entry_of_row: Codes<'py>,
    entries: Codes<'py>,
    rows: Codes<'py>,
    key: [u8; 32],
) -> PyResult<Numbers<'py>> {
    let (py, source) = (rows.py(), Source::new(Some(key))?);
    let (of_row, entries, rows) = (entry_of_row.as_slice()?, entries.as_slice()?, rows.as_slice()?);
    Ok(run(py, |stop| generalize::deal(of_row, entries, rows, &source, stop))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(recode_locally, module)?)?;
    module.add_function(wrap_pyfunction!(microaggregate, module)?)?;
    module.add_function(wrap_pyfunction!(piece_of_row, module)?)
}
