//! The size of every class, and the worst l and t among them.

use rayon::prelude::*;

use super::diversity::{Profile, check_c, distinct_l};
use super::matching::Matching;
use super::tally::Tally;
use super::{Countable, Partition};
use crate::error::require;
use crate::machine::zeroed;
use crate::{Result, Stop};

#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    /// For each class.
    pub rows: Vec<u64>,
    /// For each class, if there are people.
    pub people: Option<Vec<u64>>,
    /// For each sensitive column.
    pub sensitive: Vec<Worst>,
}

/// The least l of each kind and the greatest t, over all classes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worst {
    pub distinct_l: u32,
    /// `exp(entropy)`, and at most `distinct_l`.
    pub entropy_l: f64,
    /// At most `distinct_l`.
    pub recursive_l: u32,
    pub t: f64,
    /// The most that `distinct_l` could be with more witnesses. Only pooling makes the two differ.
    pub possible_l: u32,
}

impl Worst {
    const UNSEEN: Self = Self {
        distinct_l: u32::MAX,
        entropy_l: f64::INFINITY,
        recursive_l: u32::MAX,
        t: 0.0,
        possible_l: u32::MAX,
    };

    fn and(self, other: Self) -> Self {
        Self {
            distinct_l: self.distinct_l.min(other.distinct_l),
            entropy_l: self.entropy_l.min(other.entropy_l),
            recursive_l: self.recursive_l.min(other.recursive_l),
            t: self.t.max(other.t),
            possible_l: self.possible_l.min(other.possible_l),
        }
    }
}

/// Measures the classes of a partition, which are numbered densely and have no entry elsewhere.
///
/// `distributions` are those of the whole table, and `c` is the constant of recursive diversity.
pub fn measure(
    class_of_entry: &[u32],
    part: &Partition,
    distributions: &[&[u64]],
    c: f64,
    stop: &Stop,
) -> Result<Measures> {
    check_c(c)?;
    let rows = part.class_rows(class_of_entry, stop)?;
    let Some(roster) = part.roster(class_of_entry, rows.len(), stop)? else {
        return Ok(Measures { rows, people: None, sensitive: Vec::new() });
    };
    let references = part.references(distributions)?;
    require(references.len() == part.attributes(), "Every attribute needs a distribution.")?;
    let mut people = zeroed::<u64>(rows.len())?;
    let step = rows.len().div_ceil(16 * rayon::current_num_threads()).max(1);
    let of_classes = |(piece, people): (usize, &mut [u64])| {
        let mut worst = vec![Worst::UNSEEN; references.len()];
        let (mut tally, mut matching, mut profile, mut seen) = Default::default();
        for (class, people) in (piece * step..).zip(people) {
            stop.check()?;
            if let Some(found) = part.people(roster.members(class), u32::MAX, &mut seen) {
                *people = found;
            }
            for (column, worst) in worst.iter_mut().enumerate() {
                part.tally(column, roster.members(class), &mut tally);
                let mut class = diversities(&tally, worst, c, &mut matching, &mut profile, stop)?;
                if part.pooled.is_some() {
                    class.possible_l = tally.values.len() as u32;
                }
                *worst = worst.and(Worst { t: references[column].distance(&tally), ..class });
            }
        }
        Ok(worst)
    };
    let sensitive = people.par_chunks_mut(step).enumerate().map(of_classes).try_reduce(
        || vec![Worst::UNSEEN; references.len()],
        |a, b| Ok(a.into_iter().zip(b).map(|(a, b)| a.and(b)).collect()),
    )?;
    let has_people = part.person.is_some() || part.pooled.is_some();
    Ok(Measures { rows, people: has_people.then_some(people), sensitive })
}

/// The l of each kind for one class, as far as it could be under the worst so far.
fn diversities(
    tally: &Tally,
    so_far: &Worst,
    c: f64,
    matching: &mut Matching,
    profile: &mut Profile,
    stop: &Stop,
) -> Result<Worst> {
    let distinct_l = distinct_l(tally, so_far.distinct_l, matching, stop)?;
    let (mut entropy_l, mut recursive_l) = (f64::from(distinct_l), distinct_l);
    if distinct_l > 1 {
        let profile = profile.of(tally);
        entropy_l = entropy_l.min(profile.entropy_l());
        recursive_l = recursive_l.min(profile.recursive_l(c));
    }
    Ok(Worst { distinct_l, entropy_l, recursive_l, t: 0.0, possible_l: distinct_l })
}
