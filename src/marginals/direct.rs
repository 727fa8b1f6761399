//! Counts a few marginals in one pass over codes that stay where they are.
//!
//! A [`Table`](super::Table) copies the codes and makes each grouping a column, which pays only
//! where many marginals share the work.

use super::{Grouping, MOST_CELLS, Marginal, rows};
use crate::error::require;
use crate::machine::{pieces, share_out, zeroed};
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

/// The cells of all `marginals`, one after another. Each column comes with the number of its
/// codes, and the `groupings` are numbered after the columns.
pub fn count(
    columns: &[(&[u16], usize)],
    groupings: &[Grouping],
    marginals: &[Marginal],
    stop: &Stop,
) -> Result<Vec<u32>> {
    let height = columns.first().map_or(0, |(codes, _)| codes.len());
    let aligned = columns.iter().all(|&(codes, size)| codes.len() == height && size > 0);
    require(aligned && u32::try_from(height).is_ok(), "The coded columns differ in length.")?;
    let fits = |(at, groups): &Grouping| columns.get(*at).is_some_and(|c| c.1 == groups.len());
    require(groupings.iter().all(fits), "The groupings do not match the columns.")?;
    let grouped = groupings.iter().map(|(_, groups)| usize::from(rows::greatest(groups)) + 1);
    let sizes: Vec<usize> = columns.iter().map(|column| column.1).chain(grouped).collect();
    let cells = |marginal: &Marginal| {
        let cells = marginal.iter().try_fold(1usize, |n, &at| n.checked_mul(*sizes.get(at)?));
        cells.filter(|&cells| cells <= MOST_CELLS && !marginal.is_empty())
    };
    let lengths: Vec<usize> = marginals.iter().map_while(cells).collect();
    require(lengths.len() == marginals.len(), "A marginal is too large, or names no columns.")?;
    let mut used = marginals.concat();
    used.sort_unstable();
    used.dedup();

    let start = || Ok((zeroed::<u32>(lengths.iter().sum())?, vec![Vec::new(); groupings.len()]));
    let workers = share_out(pieces(0..height, BATCH), stop, start, |(counts, coarse), batch| {
        for &column in &used {
            let grouping = column.checked_sub(columns.len());
            let (codes, size) = columns[grouping.map_or(column, |at| groupings[at].0)];
            let codes = &codes[batch.clone()];
            let fits = usize::from(rows::greatest(codes)) < size;
            require(fits, "A code is not below the size of its column.")?;
            if let Some(at) = grouping {
                let groups = &groupings[at].1[..];
                coarse[at].clear();
                coarse[at].extend(codes.iter().map(|&code| groups[usize::from(code)]));
            }
        }
        let codes = |&column: &usize| match column.checked_sub(columns.len()) {
            Some(at) => (&coarse[at][..], sizes[column]),
            None => (&columns[column].0[batch.clone()], sizes[column]),
        };
        let mut first = 0;
        for (marginal, length) in marginals.iter().zip(&lengths) {
            rows::count(&marginal.iter().map(codes).collect::<Vec<_>>(), &mut counts[first..]);
            first += length;
        }
        Ok(())
    })?;
    let mut parts = workers.into_iter().map(|(counts, _)| counts);
    let mut total = parts.next().map_or_else(|| zeroed(lengths.iter().sum()), Ok)?;
    parts.for_each(|part| total.iter_mut().zip(part).for_each(|(sum, count)| *sum += count));
    Ok(total)
}
