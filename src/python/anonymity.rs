use std::time::Duration;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::groups::Numbers;
use super::run::{run, run_watched};
use crate::Error;
use crate::disclosure::{self, Diversity, Figures, Sensitive, Weights};
use crate::generalize::{self, Axis, Dimension, Goal, Metric};

type Codes<'py> = PyReadonlyArray1<'py, u32>;
type Ladder<'py> = (Codes<'py>, Vec<Codes<'py>>, usize, f64);
type Weighted<'py> = (Codes<'py>, PyReadonlyArray1<'py, u64>);
type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Worst = (u32, f64, u32, f64);
type Boxes<'py> = (Numbers<'py>, Vec<Numbers<'py>>, Vec<Numbers<'py>>, f64, u64);

#[pyclass(frozen, module = "tirai._core")]
pub struct Requirement(disclosure::Criteria);

#[pymethods]
impl Requirement {
    #[new]
    fn new(k: u32, l: Option<u32>, diversity: &str, c: f64, t: Option<f64>) -> Self {
        let diversity = match diversity {
            "entropy" => Diversity::Entropy,
            "recursive" => Diversity::Recursive { c },
            _ => Diversity::Distinct,
        };
        Self(disclosure::Criteria { k, l: l.map(|l| (l, diversity)), t })
    }
}

#[pyclass(frozen, module = "tirai._core")]
pub struct Entries {
    rows: Vec<u32>,
    person: Option<Vec<u32>>,
    sensitive: Vec<(Vec<u32>, bool)>,
}

#[pymethods]
impl Entries {
    #[new]
    fn new(rows: Codes<'_>, person: Option<Codes<'_>>, sensitive: Vec<(Codes<'_>, bool)>) -> Self {
        let copy = |codes: Codes<'_>| codes.as_array().to_vec();
        let sensitive =
            sensitive.into_iter().map(|(codes, ordered)| (copy(codes), ordered)).collect();
        Self { rows: copy(rows), person: person.map(copy), sensitive }
    }

    fn measure<'py>(&self, classes: Codes<'py>, c: f64) -> PyResult<(Numbers<'py>, Vec<Worst>)> {
        let (py, classes) = (classes.py(), classes.as_slice()?);
        let found = run(py, |stop| disclosure::measure(classes, &self.view(), c, stop))?;
        let worst = found.sensitive.iter().map(|w| (w.distinct_l, w.entropy_l, w.recursive_l, w.t));
        Ok((found.sizes.into_pyarray(py), worst.collect()))
    }

    fn sizes<'py>(&self, classes: Codes<'py>) -> PyResult<Numbers<'py>> {
        let (py, classes) = (classes.py(), classes.as_slice()?);
        let entries = disclosure::Entries { sensitive: Vec::new(), ..self.view() };
        Ok(run(py, |stop| disclosure::measure(classes, &entries, 1.0, stop))?
            .sizes
            .into_pyarray(py))
    }

    fn matched<'py>(
        &self,
        classes: Codes<'py>,
        count: usize,
        enough: u32,
    ) -> PyResult<Numbers<'py>> {
        let (py, classes) = (classes.py(), (classes.as_slice()?, count));
        Ok(run(py, |stop| disclosure::matched(classes, &self.view(), enough, stop))?
            .into_pyarray(py))
    }

    fn search(
        &self,
        ladders: Vec<Ladder<'_>>,
        requirement: &Requirement,
        max_dropped: u64,
        metric: &str,
        seconds: f64,
        tick: Bound<'_, PyAny>,
    ) -> PyResult<Option<(Vec<usize>, bool)>> {
        let time_limit =
            Duration::try_from_secs_f64(seconds).map_err(|e| Error::Invalid(e.to_string()))?;
        let metric = if metric == "loss" { Metric::Loss } else { Metric::Discernibility };
        let goal = Goal {
            criteria: requirement.0,
            max_suppressed: max_dropped,
            metric,
            time_limit: Some(time_limit),
        };
        let (dimensions, py, tick) = (dimensions(&ladders)?, tick.py(), tick.as_unbound());
        let search = |stop: &_| generalize::search(&dimensions, &self.view(), &goal, stop);
        let found = run_watched(py, search, |py| tick.call0(py).map(drop))?;
        Ok(found.map(|solution| (solution.levels, solution.proven)))
    }

    fn outcome<'py>(
        &self,
        py: Python<'py>,
        ladders: Vec<Ladder<'py>>,
        levels: Vec<usize>,
        requirement: &Requirement,
    ) -> PyResult<(Bound<'py, PyArray1<bool>>, u64, f64, u64)> {
        let dimensions = dimensions(&ladders)?;
        let found = run(py, |stop| {
            generalize::outcome(&dimensions, &self.view(), &levels, &requirement.0, stop)
        })?;
        Ok((found.kept.into_pyarray(py), found.suppressed, found.loss, found.discernibility))
    }

    fn mondrian<'py>(
        &self,
        py: Python<'py>,
        axes: Vec<(Codes<'py>, f64)>,
        requirement: &Requirement,
    ) -> PyResult<Option<Boxes<'py>>> {
        let axes = axes
            .iter()
            .map(|(ranks, weight)| Ok(Axis { ranks: ranks.as_slice()?, weight: *weight }));
        let axes = axes.collect::<PyResult<Vec<_>>>()?;
        let found =
            run(py, |stop| generalize::mondrian(&axes, &self.view(), &requirement.0, stop))?;
        let arrays =
            |ends: Vec<Vec<u32>>| ends.into_iter().map(|end| end.into_pyarray(py)).collect();
        Ok(found.map(|boxes| {
            (
                boxes.of_entry.into_pyarray(py),
                arrays(boxes.low),
                arrays(boxes.high),
                boxes.loss,
                boxes.discernibility,
            )
        }))
    }
}

impl Entries {
    fn view(&self) -> disclosure::Entries<'_> {
        let sensitive =
            self.sensitive.iter().map(|(codes, ordered)| Sensitive { codes, ordered: *ordered });
        disclosure::Entries {
            rows: &self.rows,
            person: self.person.as_deref(),
            sensitive: sensitive.collect(),
        }
    }
}

fn dimensions<'a>(ladders: &'a [Ladder<'_>]) -> PyResult<Vec<Dimension<'a>>> {
    let dimension = |(codes, levels, lowest, weight): &'a Ladder<'_>| {
        let levels = levels.iter().map(|groups| groups.as_slice()).collect::<Result<_, _>>()?;
        Ok(Dimension { codes: codes.as_slice()?, levels, lowest: *lowest, weight: *weight })
    };
    ladders.iter().map(dimension).collect()
}

#[pyfunction]
pub fn profiles<'py>(
    classes: Codes<'py>,
    count: usize,
    entries: Weighted<'py>,
    table: Weighted<'py>,
    ordered: bool,
    c: f64,
) -> PyResult<(Numbers<'py>, Floats<'py>, Numbers<'py>, Floats<'py>)> {
    fn view<'a>((codes, weights): &'a Weighted<'_>) -> PyResult<Weights<'a>> {
        Ok(Weights { codes: codes.as_slice()?, weights: weights.as_slice()? })
    }
    let (py, classes) = (classes.py(), (classes.as_slice()?, count));
    let (entries, table) = (view(&entries)?, (view(&table)?, ordered));
    let found = run(py, |stop| disclosure::profiles(classes, entries, table, c, stop))?;
    let fields =
        |Figures { values, entropy_l, recursive_l, t }| (values, entropy_l, recursive_l, t);
    let (values, entropy_l, recursive_l, t): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        found.into_iter().map(fields).collect();
    let (values, recursive_l) = (values.into_pyarray(py), recursive_l.into_pyarray(py));
    Ok((values, entropy_l.into_pyarray(py), recursive_l, t.into_pyarray(py)))
}

#[pyfunction]
pub fn mean_loss(
    columns: Vec<(f64, usize)>,
    spreads: Vec<u128>,
    dropped: u64,
    rows: u64,
) -> PyResult<f64> {
    Ok(generalize::mean_loss(&columns, &spreads, dropped, rows)?)
}
