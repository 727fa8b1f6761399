//! Moves cells between synthetic rows until each obeys the declared rules. This is post-processing.

use rayon::prelude::*;

use crate::error::require;
use crate::noise::Stream;
use crate::{Result, Stop};

/// The other rows that a row is offered for each of its cells, in each of the three ways.
const TRIES: usize = 50;

/// A column's number, and a mark for each of its cells.
pub type Marks = (usize, Vec<f64>);

pub enum Rule {
    /// The marks are values, or NaN where one is missing. The first may not be greater.
    Ordering([Marks; 2]),
    /// A row breaks it if none of its marks is 0.
    Impossible(Vec<Marks>),
}

impl Rule {
    fn marks(&self) -> &[Marks] {
        match self {
            Self::Ordering(pair) => pair,
            Self::Impossible(all) => all,
        }
    }

    fn is_broken(&self, sources: &[Vec<u32>], row: usize) -> bool {
        let mark = |(column, marks): &Marks| marks[sources[*column][row] as usize];
        match self {
            Self::Ordering([first, second]) => mark(first) > mark(second),
            Self::Impossible(all) => all.iter().all(|marks| mark(marks) != 0.0),
        }
    }
}

/// Gives, for each column, the row whose cell each row takes. Rows that stay broken are left out.
///
/// A row first trades cells with one that obeys the rules and still does afterwards, which changes
/// the rate of no value. Columns with the same entry in `ties` are traded together before any is
/// traded alone. Only then does a row copy a cell.
pub fn mend(
    rules: &[Rule],
    ties: &[usize],
    random: &mut Stream,
    stop: &Stop,
) -> Result<Vec<Vec<u32>>> {
    let rows = rules.iter().flat_map(Rule::marks).next().map_or(0, |(_, marks)| marks.len());
    let fits = |(column, marks): &Marks| *column < ties.len() && marks.len() == rows;
    let valid = rules.iter().all(|rule| !rule.marks().is_empty() && rule.marks().iter().all(fits));
    require(valid && !rules.is_empty(), "The rules do not match the table.")?;
    let mut sources: Vec<Vec<u32>> = vec![(0..rows as u32).collect(); ties.len()];
    let faults = |sources: &[Vec<u32>], row: usize| {
        rules.iter().filter(|rule| rule.is_broken(sources, row)).count()
    };
    let (mut sound, mut broken): (Vec<_>, Vec<_>) =
        (0..rows).into_par_iter().partition(|&row| faults(&sources, row) == 0);
    let ways = [(true, true), (false, true), (false, false)];
    for (together, trade) in ways.into_iter().flat_map(|way| [way; TRIES]) {
        for (rule, &(column, _)) in
            rules.iter().flat_map(|rule| rule.marks().iter().rev().map(move |marks| (rule, marks)))
        {
            stop.check()?;
            let goes = |&other: &usize| other == column || together && ties[other] == ties[column];
            let moved: Vec<usize> = (0..ties.len()).filter(goes).collect();
            let swap = |sources: &mut [Vec<u32>], a: usize, b: usize| {
                moved.iter().for_each(|&column| sources[column].swap(a, b));
            };
            broken.retain(|&row| {
                if sound.is_empty() || !rule.is_broken(&sources, row) {
                    return true;
                }
                let other = sound[random.below(sound.len() as u64) as usize];
                let before = faults(&sources, row);
                swap(&mut sources, row, other);
                let after = faults(&sources, row);
                if after >= before || trade && faults(&sources, other) > 0 {
                    swap(&mut sources, row, other);
                    return true;
                }
                if !trade {
                    sources[column][other] = sources[column][row];
                }
                sound.extend((after == 0).then_some(row));
                after > 0
            });
        }
    }
    sound.sort_unstable();
    Ok(sources.par_iter().map(|of_row| sound.iter().map(|&row| of_row[row]).collect()).collect())
}
