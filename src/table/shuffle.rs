//! Orders in which to gather the rows of a partition: by where they go, or at random.

use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::{Result, Stop};

/// The rows that are handled between two looks at Ctrl-C.
const BLOCK: usize = 1 << 20;

/// Sorts rows by their bucket, stably. Gives the rows in that order, and how many each bucket has.
pub fn order_by_bucket(buckets: &[u32], count: usize) -> Result<(Vec<u32>, Vec<u32>)> {
    require(u32::try_from(buckets.len()).is_ok(), "A partition has too many rows.")?;
    require(buckets.iter().all(|&bucket| (bucket as usize) < count), "There is no such bucket.")?;
    let (mut order, mut heights) = (zeroed(buckets.len())?, zeroed::<u32>(count)?);
    buckets.iter().for_each(|&bucket| heights[bucket as usize] += 1);
    let starts = heights.iter().scan(0, |end, &height| Some(std::mem::replace(end, *end + height)));
    let mut next: Vec<u32> = starts.collect();
    for (&bucket, row) in buckets.iter().zip(0..) {
        order[next[bucket as usize] as usize] = row;
        next[bucket as usize] += 1;
    }
    Ok((order, heights))
}

/// One of `count` buckets for each row, uniformly and independently.
pub fn random_buckets(rows: u32, count: u32, source: &Source, stop: &Stop) -> Result<Vec<u32>> {
    require(count > 0, "There is no bucket.")?;
    let (mut buckets, mut stream) = (zeroed(rows as usize)?, source.stream(0));
    for block in buckets.chunks_mut(BLOCK) {
        stop.check()?;
        block.fill_with(|| stream.below(count.into()) as u32);
    }
    Ok(buckets)
}

/// The numbers below `rows` in a uniformly random order, by the inside-out Fisher-Yates shuffle.
pub fn permutation(rows: u32, source: &Source, stop: &Stop) -> Result<Vec<u32>> {
    let (mut order, mut stream) = (zeroed::<u32>(rows as usize)?, source.stream(0));
    for start in (0..order.len()).step_by(BLOCK) {
        stop.check()?;
        let block = start..order.len().min(start + BLOCK);
        // With the draws made first, the processor can wait for many places in memory at once.
        block.clone().for_each(|row| order[row] = stream.below(row as u64 + 1) as u32);
        for row in block {
            let other = order[row] as usize;
            order[row] = order[other];
            order[other] = row as u32;
        }
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn rows_keep_their_order_within_a_bucket() {
        let found = order_by_bucket(&[2, 0, 2, 0, 3], 4).unwrap();
        assert_eq!(found, (vec![1, 3, 0, 2, 4], vec![2, 0, 2, 1]));
        assert!(order_by_bucket(&[4], 4).is_err());
    }

    #[test]
    fn every_order_of_four_rows_is_as_likely() {
        let mut counts = HashMap::<_, i32>::new();
        for seed in 0..24_000 {
            let order = permutation(4, &Source::seeded(seed), &Stop::default()).unwrap();
            *counts.entry(order).or_default() += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (count - 1000).abs() < 150));
    }
}
