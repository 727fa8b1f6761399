//! t-closeness: the earth mover's distance from a class to the table that holds it.

use super::tally::Tally;
use super::{Countable, Entries, Members};

/// The distribution of one sensitive column over a table, weighed as if it were one class.
///
/// So it does not depend on how the table is cut into classes, even where a person is in several.
pub struct Reference {
    known: u64,
    nulls: u64,
    /// For each code that is present, the number of lower codes that are.
    rank: Vec<u32>,
    /// `below[i]` is the weight of the ranks under `i`.
    below: Vec<u64>,
    /// `area[i]` is the sum of `below[..i]`. Only an ordered column has it.
    area: Option<Vec<i128>>,
}

impl Reference {
    /// One reference for each sensitive column.
    pub fn all(entries: &Entries, members: impl Members) -> Vec<Self> {
        let mut tally = Tally::default();
        let of_column = |column| {
            entries.tally(column, members.clone(), &mut tally);
            Self::new(&tally, entries.sensitive[column].ordered)
        };
        (0..entries.sensitive.len()).map(of_column).collect()
    }

    pub(super) fn new(tally: &Tally, ordered: bool) -> Self {
        let mut rank = vec![0; tally.values.last().map_or(0, |&(code, _)| code as usize + 1)];
        let mut below = vec![0];
        for (at, &(code, weight)) in tally.values.iter().enumerate() {
            rank[code as usize] = at as u32;
            below.push(below[at] + weight);
        }
        let sums = below.iter().scan(0, |sum, &weight| {
            *sum += i128::from(weight);
            Some(*sum)
        });
        let area = ordered.then(|| std::iter::once(0).chain(sums).collect());
        Self { known: tally.known, nulls: tally.nulls, rank, below, area }
    }

    /// The greater of the distance over non-null values and the gap between the shares of nulls.
    ///
    /// The class must be part of this reference's table.
    pub(super) fn distance(&self, class: &Tally) -> f64 {
        let (own, all) = (class.known + class.nulls, self.known + self.nulls);
        let gap = ratio(times(class.nulls, all).abs_diff(times(self.nulls, own)), times(own, all));
        if class.known == 0 || self.below.len() <= 2 {
            return gap;
        }
        gap.max(self.area.as_ref().map_or_else(|| self.equal(class), |a| self.ordered(class, a)))
    }

    /// Total variation: the share that the class holds in excess, which needs only its own values.
    fn equal(&self, class: &Tally) -> f64 {
        let excess = class.values.iter().map(|&(code, weight)| {
            let rank = self.rank[code as usize] as usize;
            let usual = self.below[rank + 1] - self.below[rank];
            times(weight, self.known).saturating_sub(times(usual, class.known))
        });
        ratio(excess.sum(), times(class.known, self.known))
    }

    /// The mean gap between the two cumulative distributions.
    ///
    /// The class's is flat between its own values and the reference's rises, so they cross at most
    /// once in each such run: a binary search and two differences of `area` settle it.
    fn ordered(&self, class: &Tally, area: &[i128]) -> f64 {
        let values = self.below.len() - 1;
        let steps =
            class.values.iter().map(|&(code, w)| (self.rank[code as usize] as usize + 1, w));
        // The gaps add up to `own / class.known + usual / self.known`.
        let (mut own, mut usual) = (0, 0);
        let (mut start, mut held) = (0, 0);
        for (end, weight) in steps.chain([(values + 1, 0)]) {
            let level = times(held, self.known);
            let run = &self.below[start..end];
            let cross = start + run.partition_point(|&below| times(below, class.known) < level);
            own += i128::from(held) * ((cross - start) as i128 - (end - cross) as i128);
            usual += area[end] - 2 * area[cross] + area[start];
            (start, held) = (end, held + weight);
        }
        match times(class.known, self.known).checked_mul(values as u128 - 1) {
            Some(whole) if whole < 1 << 125 => {
                let gaps = own * i128::from(self.known) + usual * i128::from(class.known);
                ratio(gaps.unsigned_abs(), whole)
            }
            _ => {
                let gaps = own as f64 / class.known as f64 + usual as f64 / self.known as f64;
                (gaps / (values - 1) as f64).clamp(0.0, 1.0)
            }
        }
    }
}

fn times(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// `part / whole`, at most 1. A fraction with small lowest terms rounds once: a fifth is 0.2.
fn ratio(part: u128, whole: u128) -> f64 {
    if part == 0 {
        return 0.0;
    }
    if whole < 1 << 53 {
        return part as i64 as f64 / whole as i64 as f64;
    }
    let twos = (part | whole).trailing_zeros();
    let (mut a, mut b) = (part >> part.trailing_zeros(), whole);
    while b != 0 {
        b >>= b.trailing_zeros();
        (a, b) = (a.min(b), a.abs_diff(b));
    }
    ((part >> twos) / a) as f64 / ((whole >> twos) / a) as f64
}
