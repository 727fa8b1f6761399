use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::groups::Numbers;
use super::run::{run, run_here};
use crate::error::require;
use crate::table::Column;
use crate::utility::{Entries, Recoded};
use crate::{groups, risk};

type Codes<'py> = PyReadonlyArray1<'py, u32>;
type Sums<'py> = Bound<'py, PyArray1<u64>>;

#[pyfunction]
fn codes_by_column(py: Python<'_>, columns: Vec<Column>) -> PyResult<Vec<Numbers<'_>>> {
    let codes = run(py, |stop| {
        let each = columns.par_chunks(1).map(|column| Ok(groups::classes(column, stop)?.group_ids));
        each.collect::<crate::Result<Vec<_>>>()
    })?;
    Ok(codes.into_iter().map(|each| each.into_pyarray(py)).collect())
}

#[pyfunction]
fn suda_scores<'py>(
    columns: Vec<Codes<'py>>,
    sizes: Codes<'py>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let columns = columns.iter().map(|codes| codes.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let (py, sizes) = (sizes.py(), sizes.as_slice()?);
    Ok(run(py, |stop| risk::suda_scores(&columns, sizes, stop))?.into_pyarray(py))
}

#[pyfunction]
fn population_uniques(sizes: Vec<(u64, u64)>, population: f64) -> PyResult<f64> {
    let add = |rows: u64, &(size, count): &(u64, u64)| {
        rows.checked_add(size.checked_mul(count).filter(|_| size > 0)?)
    };
    require(sizes.iter().try_fold(0, add).is_some(), "A class is empty, or far too large.")?;
    run_here(|_| Ok(risk::population_uniques(&sizes, population)))
}

/// The fields of [`Entries`] and of each [`Recoded`], in order.
#[derive(FromPyObject)]
struct Recoding<'py>(
    PyReadonlyArray1<'py, u64>,
    Option<PyReadonlyArray1<'py, bool>>,
    Vec<[Codes<'py>; 5]>,
);

impl Recoding<'_> {
    fn view(&self) -> PyResult<Entries<'_>> {
        let columns = self.2.iter().map(|[value, label, places, first, last]| {
            Ok(Recoded {
                value: value.as_slice()?,
                label: label.as_slice()?,
                places: places.as_slice()?,
                first: first.as_slice()?,
                last: last.as_slice()?,
            })
        });
        Ok(Entries {
            rows: self.0.as_slice()?,
            kept: self.1.as_ref().map(|kept| kept.as_slice()).transpose()?,
            columns: columns.collect::<PyResult<_>>()?,
        })
    }
}

#[pyfunction]
fn tally_recoding<'py>(py: Python<'py>, recoding: Recoding<'py>) -> PyResult<Vec<Sums<'py>>> {
    let entries = recoding.view()?;
    let tallies = run(py, |_| entries.check().map(|()| entries.tally()))?.into_iter();
    let counts = tallies.flat_map(|each| [each.rows, each.dropped, each.blanked, each.covered]);
    Ok(counts.map(|each| each.into_pyarray(py)).collect())
}

#[pyfunction]
fn two_way_errors(py: Python<'_>, recoding: Recoding<'_>, bins: u8) -> PyResult<Vec<f64>> {
    let entries = recoding.view()?;
    require(bins > 0, "A two-way table needs a bin.")?;
    run(py, |stop| entries.check().and_then(|()| entries.two_way_errors(bins, stop)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(codes_by_column, module)?)?;
    module.add_function(wrap_pyfunction!(suda_scores, module)?)?;
    module.add_function(wrap_pyfunction!(population_uniques, module)?)?;
    module.add_function(wrap_pyfunction!(tally_recoding, module)?)?;
    module.add_function(wrap_pyfunction!(two_way_errors, module)?)
}
