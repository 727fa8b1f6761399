//! Bounds what each person adds to a query, by random sampling.

use super::crowds::for_each_person;
use super::people::Visit;
use super::sums::add_up;
use super::uniform::UniformSampler;
use super::{GroupedRows, People};
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::{Result, Stop};

#[derive(Clone, Copy)]
pub struct ContributionBounds {
    pub groups: u32,
    /// In each group.
    pub rows: u32,
    /// In all groups together.
    pub total: u32,
}

/// One person's groups. Between people, `rows` and `quotas` are all zero.
struct Tally {
    groups: Vec<u32>,
    rows: Vec<u32>,
    quotas: Vec<u32>,
    /// A bit for each row of the table. These stay in cache, where the rows themselves would not.
    dropped: Vec<u64>,
}

impl Tally {
    fn new(groups: usize, table_rows: usize) -> Result<Self> {
        let (rows, quotas) = (zeroed(groups)?, zeroed(groups)?);
        Ok(Self {
            groups: zeroed(groups + 1)?,
            rows,
            quotas,
            dropped: zeroed(table_rows.div_ceil(64))?,
        })
    }

    /// Lists and counts the groups of `visits`. Returns how many there are, and the most in one.
    #[inline(always)]
    fn count(&mut self, visits: &[Visit]) -> (usize, u32) {
        let (groups, rows) = (self.groups.as_mut_slice(), self.rows.as_mut_slice());
        let (mut distinct, mut most) = (0, 0);
        for visit in visits {
            let rows = &mut rows[visit.group as usize];
            groups[distinct] = visit.group;
            distinct += usize::from(*rows == 0);
            *rows += 1;
            most = most.max(*rows);
        }
        (distinct, most)
    }

    /// Whether the bounds cut nothing of `visits`.
    #[inline(always)]
    fn fits(&mut self, visits: &[Visit], bounds: ContributionBounds) -> bool {
        let (distinct, most) = self.count(visits);
        self.groups[..distinct].iter().for_each(|&group| self.rows[group as usize] = 0);
        distinct <= bounds.groups as usize
            && most <= bounds.rows
            && visits.len() <= bounds.total as usize
    }

    /// Keeps a uniform sample of the groups, and of the rows in each. Counts the person in those.
    #[inline(always)]
    fn sample(
        &mut self,
        visits: &[Visit],
        bounds: ContributionBounds,
        people: &mut [i64],
        rng: &mut UniformSampler,
    ) {
        let (distinct, most) = self.count(visits);
        let (groups, kept) = (&mut self.groups[..distinct], distinct.min(bounds.groups as usize));
        let (rows, quotas) = (self.rows.as_mut_slice(), self.quotas.as_mut_slice());
        if kept == distinct && most <= bounds.rows && visits.len() <= bounds.total as usize {
            for &mut group in groups {
                people[group as usize] += 1;
                rows[group as usize] = 0;
            }
            return;
        }
        // Draws those to keep to the front, or those to drop to the back if they are fewer.
        if kept <= distinct - kept {
            (0..kept)
                .for_each(|at| groups.swap(at, at + rng.below((distinct - at) as u32) as usize));
        } else {
            (kept..distinct)
                .rev()
                .for_each(|at| groups.swap(at, rng.below(at as u32 + 1) as usize));
        }
        let mut within = 0;
        for &group in &groups[..kept] {
            people[group as usize] += 1;
            quotas[group as usize] = rows[group as usize].min(bounds.rows);
            within += quotas[group as usize];
        }
        let mut room = within.min(bounds.total);
        // Selection sampling: a row is kept with chance (still to keep) / (still to see).
        let dropped = self.dropped.as_mut_slice();
        for visit in visits {
            let (left, quota) =
                (&mut rows[visit.group as usize], &mut quotas[visit.group as usize]);
            let undecided = quota.wrapping_sub(1) < *left - 1;
            let keep = if undecided { rng.below(*left) < *quota } else { *quota > 0 };
            *quota -= u32::from(keep);
            *left -= 1;
            // The rows that pass are sampled in the same way, down to the total.
            let crowded = keep && room < within;
            let stays = if crowded { room > 0 && rng.below(within) < room } else { keep };
            within -= u32::from(keep);
            room -= u32::from(stays);
            dropped[visit.row as usize / 64] |= u64::from(!stays) << (visit.row % 64);
        }
    }
}

impl People {
    /// For each person, in no set order: how many groups they are in, their most rows in one, and
    /// their rows in all.
    pub fn contributions(&self, stop: &Stop) -> Result<(Vec<u32>, Vec<u32>, Vec<u32>)> {
        require(self.names.is_none(), "These people are not to be counted.")?;
        let start = || Ok((Tally::new(self.groups, 0)?, Vec::new()));
        let workers = self.fold(stop, start, |(tally, found), _, partition| {
            for visits in partition.people() {
                let (distinct, most) = tally.count(visits);
                tally.groups[..distinct].iter().for_each(|&group| tally.rows[group as usize] = 0);
                found.push((distinct as u32, most, visits.len() as u32));
            }
        })?;
        Ok(workers.into_iter().flat_map(|(_, found)| found).collect())
    }

    /// Drops from `rows`, which these people were made from, all that pass the bounds. Returns the
    /// people that each group keeps, whatever the total cuts, and the people in all. Those numbers
    /// mean nothing unless the people were to be counted.
    ///
    /// What a person keeps is a uniform sample, whose distribution depends on their own rows only.
    pub fn bound(
        self,
        rows: &mut GroupedRows,
        bounds: ContributionBounds,
        source: &Source,
        stop: &Stop,
    ) -> Result<(Vec<i64>, i64)> {
        require(
            bounds.groups.min(bounds.rows).min(bounds.total) > 0,
            "The bounds must be positive.",
        )?;
        require(rows.groups() == self.groups, "The groups have changed.")?;
        let start = || Ok((Tally::new(self.groups, rows.len())?, zeroed(self.groups)?, 0));
        let workers = self.fold(stop, start, |(tally, people, all), number, partition| {
            let mut rng = UniformSampler::new(source.stream(number as u64));
            if let Some(names) = &self.names {
                let cut: Vec<_> =
                    partition.people().filter(|crowd| !tally.fits(crowd, bounds)).collect();
                return for_each_person(names, &cut, |visits| {
                    tally.sample(visits, bounds, people, &mut rng)
                });
            }
            for visits in partition.people() {
                tally.sample(visits, bounds, people, &mut rng);
                *all += 1;
            }
        })?;
        rows.drop_where(|word| {
            workers.iter().fold(0, |bits, (tally, ..)| bits | tally.dropped[word])
        });
        let all = workers.iter().map(|(_, _, all)| all).sum();
        Ok((add_up(workers.into_iter().map(|(_, people, _)| people).collect(), self.groups)?, all))
    }
}
