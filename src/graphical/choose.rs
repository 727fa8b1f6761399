//! Chooses marginals privately, so that those of one round tell different things.

use num_rational::BigRational;

use crate::error::require;
use crate::marginals::Marginal;
use crate::noise::{Stream, select};
use crate::{Result, Stop};

/// Runs the exponential mechanism at `rate` up to `count` times, and returns the candidates chosen.
///
/// A candidate is eligible unless the earlier choices connect two of its columns: by any path or,
/// if there are many to choose, directly. A column counts as its entry in `origins`. That is a
/// function of public facts alone.
pub fn choose(
    origins: &[usize],
    (candidates, scores): (&[Marginal], &[i64]),
    (rate, count): (&BigRational, usize),
    random: &mut Stream,
    stop: &Stop,
) -> Result<Vec<usize>> {
    let known = candidates.iter().flatten().all(|&column| column < origins.len());
    require(known && candidates.len() == scores.len(), "The candidates do not match.")?;
    let columns = origins.iter().max().map_or(0, |last| last + 1);
    let mut connected: Vec<Vec<bool>> =
        (0..columns).map(|a| (0..columns).map(|b| a == b).collect()).collect();
    let (mut eligible, mut chosen): (Vec<_>, Vec<_>) = ((0..scores.len()).collect(), Vec::new());
    while chosen.len() < count && !eligible.is_empty() {
        stop.check()?;
        let contenders: Vec<i64> = eligible.iter().map(|&candidate| scores[candidate]).collect();
        let winner = eligible.swap_remove(select(&contenders, rate, random)?);
        let mut joined: Vec<usize> = candidates[winner].iter().map(|&c| origins[c]).collect();
        if count <= columns.div_ceil(3) {
            joined = (0..columns).filter(|&a| joined.iter().any(|&b| connected[a][b])).collect();
        }
        joined.iter().for_each(|&a| joined.iter().for_each(|&b| connected[a][b] = true));
        eligible.retain(|&candidate| {
            let marginal = &candidates[candidate];
            let apart = |(at, &a): (usize, &usize)| {
                marginal[..at].iter().all(|&b| !connected[origins[a]][origins[b]])
            };
            marginal.iter().enumerate().all(apart)
        });
        chosen.push(winner);
    }
    Ok(chosen)
}
