use std::time::Duration;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::groups::Numbers;
use super::run::{run, run_watched};
use crate::disclosure::{self, Diversity, Partition, Pooled, Sensitive};
use crate::generalize::{
    self, Axis, Calendar, Decimals, Dimension, Goal, Lattice, Metric, Rounded, Summary, TimeKind,
    Totals,
};
use crate::{Error, Stop};

pub type Codes<'py> = PyReadonlyArray1<'py, u32>;
type Amounts<'py> = PyReadonlyArray1<'py, u64>;
type Sums<'py> = Bound<'py, PyArray1<u64>>;
type Worst = (u32, f64, u32, f64, u32);
type Boxes<'py> = (Numbers<'py>, Vec<Numbers<'py>>, Vec<Numbers<'py>>);

pub fn slices<'a, T: numpy::Element>(
    arrays: &'a [PyReadonlyArray1<'_, T>],
) -> PyResult<Vec<&'a [T]>> {
    Ok(arrays.iter().map(|array| array.as_slice()).collect::<Result<_, _>>()?)
}

#[derive(FromPyObject)]
pub struct Criteria(u32, Option<u32>, String, f64, Option<f64>);

impl From<Criteria> for disclosure::Criteria {
    fn from(Criteria(k, l, diversity, c, t): Criteria) -> Self {
        let diversity = match diversity.as_str() {
            "entropy" => Diversity::Entropy,
            "recursive" => Diversity::Recursive { c },
            _ => Diversity::Distinct,
        };
        Self { k, l: l.map(|l| (l, diversity)), t }
    }
}

/// The fields of [`Partition`], in order.
#[derive(FromPyObject)]
pub struct Entries<'py>(
    Amounts<'py>,
    Option<Codes<'py>>,
    Vec<(Codes<'py>, bool)>,
    Option<(Amounts<'py>, Vec<Amounts<'py>>)>,
);

impl Entries<'_> {
    pub fn view(&self) -> PyResult<Partition<'_>> {
        let Self(rows, person, sensitive, pooled) = self;
        let sensitive = sensitive
            .iter()
            .map(|(codes, ordered)| Ok(Sensitive { codes: codes.as_slice()?, ordered: *ordered }));
        let pooled = pooled.as_ref().map(|(people, weights)| {
            PyResult::Ok(Pooled { people: people.as_slice()?, weights: slices(weights)? })
        });
        Ok(Partition {
            rows: rows.as_slice()?,
            person: person.as_ref().map(|ids| ids.as_slice()).transpose()?,
            sensitive: sensitive.collect::<PyResult<_>>()?,
            pooled: pooled.transpose()?,
        })
    }
}

#[pyfunction]
fn distributions<'py>(
    py: Python<'py>,
    entries: Entries<'py>,
    values: Vec<usize>,
) -> PyResult<Vec<Sums<'py>>> {
    let part = entries.view()?;
    let found = run(py, |_| part.distributions(&values))?;
    Ok(found.into_iter().map(|weights| weights.into_pyarray(py)).collect())
}

#[pyfunction]
fn pool_people<'py>(
    classes: Codes<'py>,
    entries: Entries<'py>,
    enough: u32,
) -> PyResult<(Sums<'py>, Vec<Sums<'py>>, Bound<'py, PyArray1<bool>>)> {
    let (py, classes, part) = (classes.py(), classes.as_slice()?, entries.view()?);
    let pool = run(py, |stop| disclosure::pool(classes, &part, enough, stop))?;
    let weights = pool.weights.into_iter().map(|weights| weights.into_pyarray(py)).collect();
    Ok((pool.people.into_pyarray(py), weights, pool.witnesses.into_pyarray(py)))
}

#[pyfunction]
fn measure_classes<'py>(
    classes: Codes<'py>,
    entries: Entries<'py>,
    distributions: Vec<Amounts<'py>>,
    c: f64,
) -> PyResult<(Sums<'py>, Option<Sums<'py>>, Vec<Worst>)> {
    let (py, classes, part) = (classes.py(), classes.as_slice()?, entries.view()?);
    let distributions = slices(&distributions)?;
    let found = run(py, |stop| disclosure::measure(classes, &part, &distributions, c, stop))?;
    let worst = found
        .sensitive
        .iter()
        .map(|w| (w.distinct_l, w.entropy_l, w.recursive_l, w.t, w.possible_l));
    let people = found.people.map(|people| people.into_pyarray(py));
    Ok((found.rows.into_pyarray(py), people, worst.collect()))
}

#[pyfunction]
fn judge_classes<'py>(
    classes: Codes<'py>,
    entries: Entries<'py>,
    distributions: Vec<Amounts<'py>>,
    criteria: Criteria,
) -> PyResult<(Sums<'py>, Bound<'py, PyArray1<u8>>)> {
    let (py, classes, part) = (classes.py(), classes.as_slice()?, entries.view()?);
    let (distributions, criteria) = (slices(&distributions)?, criteria.into());
    let (rows, found) =
        run(py, |stop| disclosure::violations(classes, &part, &distributions, &criteria, stop))?;
    let found: Vec<_> = found.into_iter().map(|violation| violation as u8).collect();
    Ok((rows.into_pyarray(py), found.into_pyarray(py)))
}

#[pyfunction]
fn total_classes(
    rows: Amounts<'_>,
    violations: PyReadonlyArray1<'_, u8>,
    columns: Vec<(Codes<'_>, Codes<'_>)>,
    least: u64,
) -> PyResult<Vec<Vec<u128>>> {
    let (py, rows, violations) = (rows.py(), rows.as_slice()?, violations.as_slice()?);
    let columns =
        columns.iter().map(|(codes, spreads)| Ok((codes.as_slice()?, spreads.as_slice()?)));
    let columns = columns.collect::<PyResult<Vec<_>>>()?;
    let found = run(py, |_| Totals::by_violation(rows, violations, &columns, least))?;
    Ok(found.into_iter().map(|sum| [vec![sum.rows, sum.floor], sum.spreads].concat()).collect())
}

/// An object with the methods of `_core._NodeCounter`, and a function that shows progress.
struct NodeCounter<'a, 'py> {
    table: Bound<'py, PyAny>,
    tick: &'a Py<PyAny>,
}

impl generalize::FrequencySet for NodeCounter<'_, '_> {
    type Error = PyErr;

    fn summarize(&self, node: &[usize], limit: u64) -> PyResult<Summary> {
        let totals = |sums: Vec<u128>| match &sums[..] {
            &[rows, floor, ref spreads @ ..] => Ok(Totals { rows, floor, spreads: spreads.into() }),
            _ => Err(Error::Invalid("Totals start with the rows and the floor.".into())),
        };
        self.tick.call0(self.table.py())?;
        let (floor, undersized, kept) =
            self.table.call_method1("summarize", (node, limit))?.extract()?;
        Ok(Summary { floor, undersized: totals(undersized)?, kept: totals(kept)? })
    }

    fn roll_up(&self, node: &[usize]) -> PyResult<Self> {
        Ok(Self { table: self.table.call_method1("roll_up", (node,))?, tick: self.tick })
    }

    fn in_memory<T: Send>(
        &self,
        work: impl FnOnce(&[&[u32]], &disclosure::Entries, &Stop) -> crate::Result<T> + Send,
    ) -> PyResult<Option<T>> {
        let held: Option<(Vec<Codes>, Entries)> =
            self.table.call_method0("in_memory")?.extract()?;
        let Some((quasi, entries)) = held else { return Ok(None) };
        let (quasi, part, tick) = (slices(&quasi)?, entries.view()?, self.tick);
        let kernel = |stop: &_| part.as_entries(|entries| work(&quasi, entries, stop));
        run_watched(self.table.py(), kernel, |py| tick.call0(py).map(drop)).map(Some)
    }
}

#[pyfunction]
fn search_lattice(
    table: Bound<'_, PyAny>,
    columns: Vec<(Amounts<'_>, Vec<Codes<'_>>, f64)>,
    criteria: Criteria,
    max_suppressed: u64,
    metric: &str,
    seconds: f64,
    tick: Py<PyAny>,
) -> PyResult<Option<(Vec<usize>, bool)>> {
    let time_limit =
        Duration::try_from_secs_f64(seconds).map_err(|e| Error::Invalid(e.to_string()))?;
    let metric = if metric == "loss" { Metric::Loss } else { Metric::Discernibility };
    let goal = Goal { max_suppressed, metric, time_limit: Some(time_limit) };
    let dimensions = columns.iter().map(|(rows, levels, weight)| {
        Ok(Dimension { rows: rows.as_slice()?, levels: slices(levels)?, weight: *weight })
    });
    let (dimensions, criteria) = (dimensions.collect::<PyResult<Vec<_>>>()?, criteria.into());
    let lattice = run(table.py(), |stop| Lattice::new(&dimensions, &criteria, stop))?;
    let found = generalize::search(&lattice, NodeCounter { table, tick: &tick }, &goal)?;
    Ok(found.map(|solution| (solution.levels, solution.proven)))
}

#[pyfunction]
fn mondrian<'py>(
    py: Python<'py>,
    entries: Entries<'py>,
    axes: Vec<(Codes<'py>, f64)>,
    criteria: Criteria,
) -> PyResult<Option<Boxes<'py>>> {
    let axes =
        axes.iter().map(|(ranks, weight)| Ok(Axis { ranks: ranks.as_slice()?, weight: *weight }));
    let (axes, part, criteria) =
        (axes.collect::<PyResult<Vec<_>>>()?, entries.view()?, criteria.into());
    let found = run(py, |stop| {
        part.as_entries(|entries| generalize::mondrian(&axes, entries, &criteria, stop))
    })?;
    let arrays = |ends: Vec<Vec<u32>>| ends.into_iter().map(|end| end.into_pyarray(py)).collect();
    Ok(found.map(|boxes| (boxes.of_entry.into_pyarray(py), arrays(boxes.low), arrays(boxes.high))))
}

/// The fields of [`generalize::Ranges`], in order.
#[derive(FromPyObject)]
struct Ranges<'py>(Codes<'py>, Codes<'py>, PyReadonlyArray1<'py, bool>, bool);

/// The fields of [`Rounded`], in order.
type Ends<'py, P> = (Vec<P>, [Numbers<'py>; 2], [Numbers<'py>; 2]);

impl<'py> Ranges<'py> {
    fn round<P: Send>(
        &self,
        kernel: impl FnOnce(&generalize::Ranges) -> crate::Result<Rounded<P>> + Send,
    ) -> PyResult<Ends<'py, P>> {
        let (low, high, rare) = (self.0.as_slice()?, self.1.as_slice()?, self.2.as_slice()?);
        let (py, ranges) =
            (self.0.py(), generalize::Ranges { low, high, rare, only_column: self.3 });
        let Rounded { cuts, ends, covered } = run(py, |_| kernel(&ranges))?;
        let arrays = |pair: [Vec<u32>; 2]| pair.map(|ranks| ranks.into_pyarray(py));
        Ok((cuts, arrays(ends), arrays(covered)))
    }
}

#[pyfunction]
fn round_numbers<'py>(
    ranges: Ranges<'py>,
    points: PyReadonlyArray1<'py, f64>,
) -> PyResult<Ends<'py, f64>> {
    let points = points.as_slice()?;
    ranges.round(|ranges| ranges.round(&Decimals::new(points), points))
}

#[pyfunction]
fn round_times<'py>(
    ranges: Ranges<'py>,
    points: PyReadonlyArray1<'py, i64>,
    kind: &str,
    tick: i64,
) -> PyResult<Ends<'py, i64>> {
    let kind = match kind {
        "Time" => TimeKind::TimeOfDay,
        "Duration" => TimeKind::Duration,
        _ => TimeKind::Date,
    };
    let points = points.as_slice()?;
    ranges.round(|ranges| ranges.round(&Calendar::new(kind, tick), points))
}

#[pyfunction]
fn round_text<'py>(ranges: Ranges<'py>, values: Vec<String>) -> PyResult<Ends<'py, String>> {
    ranges.round(|ranges| ranges.shorten(&values))
}

#[pyfunction]
fn mean_loss(
    columns: Vec<(f64, usize)>,
    spreads: Vec<u128>,
    suppressed: u64,
    rows: u64,
) -> PyResult<f64> {
    Ok(generalize::mean_loss(&columns, &spreads, suppressed, rows)?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(distributions, module)?)?;
    module.add_function(wrap_pyfunction!(pool_people, module)?)?;
    module.add_function(wrap_pyfunction!(measure_classes, module)?)?;
    module.add_function(wrap_pyfunction!(judge_classes, module)?)?;
    module.add_function(wrap_pyfunction!(total_classes, module)?)?;
    module.add_function(wrap_pyfunction!(search_lattice, module)?)?;
    module.add_function(wrap_pyfunction!(mondrian, module)?)?;
    module.add_function(wrap_pyfunction!(round_numbers, module)?)?;
    module.add_function(wrap_pyfunction!(round_times, module)?)?;
    module.add_function(wrap_pyfunction!(round_text, module)?)?;
    module.add_function(wrap_pyfunction!(mean_loss, module)?)
}
