//! Moves the rows of a partition: to the buckets that they go to, or into a random order.
//!
//! Gathering rows from all over a large column waits for memory at each of them. So a column is
//! read in order and dealt to its buckets, and only a bucket, which fits the cache, is gathered.

use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use bytemuck::Pod;
use rayon::prelude::*;

use super::column::{Column, numbers};
use crate::error::require;
use crate::machine::zeroed;
use crate::noise::Source;
use crate::{Error, Result, Stop};

/// The rows that are handled between two looks at Ctrl-C.
const BLOCK: usize = 1 << 20;

/// Sorts columns of numbers by each row's bucket, stably. Also gives how many rows each bucket has.
pub fn deal(
    columns: &[Column],
    buckets: &[u32],
    count: usize,
    stop: &Stop,
) -> Result<(Vec<ArrayData>, Vec<u32>)> {
    let moves = Moves::to_buckets(buckets, count, stop)?;
    Ok((moves.of_columns(columns)?, moves.heights))
}

/// Puts the rows of columns of numbers in one uniformly random order.
///
/// Each row's bucket is drawn independently, and each bucket gets a Fisher-Yates shuffle. Nothing
/// in that tells one row from another, so every order is as likely as any other.
pub fn shuffle(columns: &[Column], source: &Source, stop: &Stop) -> Result<Vec<ArrayData>> {
    let rows = columns.first().map_or(0, Column::len);
    let (mut words, mut stream) = (zeroed::<u64>(rows.div_ceil(8))?, source.stream(0));
    for block in words.chunks_mut(BLOCK) {
        stop.check()?;
        block.fill_with(|| stream.word());
    }
    let mut moves = Moves::<u8>::to_buckets(&bytemuck::cast_slice(&words)[..rows], 256, stop)?;
    moves.orders = zeroed(rows)?;
    let orders: Vec<_> = cut(&mut moves.orders, &moves.heights).collect();
    orders.into_par_iter().enumerate().try_for_each(|(bucket, order)| {
        let mut stream = source.stream(bucket as u64 + 1);
        for row in 0..order.len() {
            let other = stream.below(row as u64 + 1) as usize;
            order[row] = order[other];
            order[other] = row as u32;
        }
        stop.check()
    })?;
    moves.of_columns(columns)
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

struct Moves<'a, Bucket> {
    buckets: &'a [Bucket],
    heights: Vec<u32>,
    /// For each bucket in turn, the order in which its rows are gathered. Empty if they stay.
    orders: Vec<u32>,
    stop: &'a Stop,
}

impl<'a, Bucket: Copy + Into<u32> + Sync> Moves<'a, Bucket> {
    fn to_buckets(buckets: &'a [Bucket], count: usize, stop: &'a Stop) -> Result<Self> {
        require(u32::try_from(buckets.len()).is_ok(), "A partition has too many rows.")?;
        let mut heights = zeroed::<u32>(count)?;
        for &bucket in buckets {
            let missing = || Error::Invalid("There is no such bucket.".into());
            *heights.get_mut(bucket.into() as usize).ok_or_else(missing)? += 1;
        }
        Ok(Self { buckets, heights, orders: Vec::new(), stop })
    }

    fn of_columns(&self, columns: &[Column]) -> Result<Vec<ArrayData>> {
        columns.par_iter().with_max_len(1).map(|column| self.of_column(column)).collect()
    }

    fn of_column(&self, column: &Column) -> Result<ArrayData> {
        require(column.len() == self.buckets.len(), "The columns differ in length.")?;
        let values = match column.data_type().primitive_width() {
            Some(1) => self.of_values::<u8>(column),
            Some(2) => self.of_values::<u16>(column),
            Some(4) => self.of_values::<u32>(column),
            Some(8) => self.of_values::<u64>(column),
            _ => Err(Error::Invalid("Only numbers of up to 64 bits can be moved.".into())),
        }?;
        let nulls = column.nulls().map(|nulls| self.of_nulls(&nulls)).transpose()?;
        numbers(column.data_type().clone(), values, nulls)
    }

    fn of_values<T: Pod + ArrowNativeType>(&self, column: &Column) -> Result<Buffer> {
        let chunks = column.chunks().iter().map(|chunk| bytemuck::cast_slice(chunk.values.bytes()));
        self.moved::<T>(chunks).map(Buffer::from_vec)
    }

    /// Each bit moves as a byte.
    fn of_nulls(&self, nulls: &NullBuffer) -> Result<NullBuffer> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let spread = |&bits: &u8| {
            let own_bit = (u64::from(bits) * ONES) & 0x8040_2010_0804_0201;
            ((own_bit + 0x7f * ONES) >> 7 & ONES).to_le_bytes()
        };
        let flags: Vec<[u8; 8]> = nulls.inner().sliced().iter().map(spread).collect();
        let moved = self.moved([&flags.as_flattened()[..nulls.len()]].into_iter())?;
        let pack =
            |flags| (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        let (whole, rest) = moved.as_chunks::<8>();
        let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let bits: Vec<u8> = whole.iter().copied().chain([last]).map(pack).collect();
        Ok(NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(bits), 0, nulls.len())))
    }

    fn moved<'c, T: Pod>(&self, chunks: impl Iterator<Item = &'c [T]>) -> Result<Vec<T>> {
        let (mut moved, mut buckets) = (zeroed::<T>(self.buckets.len())?, self.buckets);
        let starts =
            self.heights.iter().scan(0, |end, &height| Some(std::mem::replace(end, *end + height)));
        let mut next: Vec<u32> = starts.collect();
        for block in chunks.flat_map(|chunk| chunk.chunks(BLOCK)) {
            self.stop.check()?;
            scatter(block, buckets, &mut next, &mut moved);
            buckets = &buckets[block.len()..];
        }
        let (mut orders, mut held) = (&self.orders[..], Vec::new());
        for bucket in cut(&mut moved, &self.heights) {
            let Some(order) = orders.split_off(..bucket.len()) else { break };
            self.stop.check()?;
            bucket.clone_into(&mut held);
            bucket.iter_mut().zip(order).for_each(|(value, &row)| *value = held[row as usize]);
        }
        Ok(moved)
    }
}

#[inline(never)]
fn scatter<T: Copy>(
    values: &[T],
    buckets: &[impl Copy + Into<u32>],
    next: &mut [u32],
    to: &mut [T],
) {
    for (&value, &bucket) in values.iter().zip(buckets) {
        let place = &mut next[bucket.into() as usize];
        to[*place as usize] = value;
        *place += 1;
    }
}

fn cut<'v, T>(mut values: &'v mut [T], heights: &[u32]) -> impl Iterator<Item = &'v mut [T]> {
    heights.iter().map_while(move |&height| values.split_off_mut(..height as usize))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow_array::{Array, Int16Array};

    use super::*;

    fn column(cells: impl IntoIterator<Item = Option<i16>>) -> [Column; 1] {
        let array = Int16Array::from_iter(cells);
        let chunks = [array.slice(0, 1).into_data(), array.slice(1, array.len() - 1).into_data()];
        [Column::new(&chunks).unwrap()]
    }

    fn cells(mut columns: Vec<ArrayData>) -> Vec<Option<i16>> {
        Int16Array::from(columns.remove(0)).iter().collect()
    }

    #[test]
    fn rows_keep_their_order_within_a_bucket() {
        let (rows, stop) = (column([Some(0), None, Some(2), Some(3), Some(4)]), Stop::default());
        let (dealt, heights) = deal(&rows, &[2, 0, 2, 0, 3], 4, &stop).unwrap();
        assert_eq!(cells(dealt), [None, Some(3), Some(0), Some(2), Some(4)]);
        assert_eq!(heights, [2, 0, 2, 1]);
        assert!(deal(&rows, &[4; 5], 4, &stop).is_err());
    }

    #[test]
    fn every_order_of_four_rows_is_as_likely() {
        let (rows, mut counts) = (column([None, Some(1), Some(2), Some(3)]), HashMap::new());
        for seed in 0..12_000 {
            let order = shuffle(&rows, &Source::seeded(seed), &Stop::default()).unwrap();
            *counts.entry(cells(order)).or_insert(0i32) += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (count - 500).abs() < 110));
    }

    #[test]
    fn rows_that_share_a_bucket_are_mixed_too() {
        let rows = column((0..30_000).map(Some));
        let order = cells(shuffle(&rows, &Source::seeded(0), &Stop::default()).unwrap());
        // Half of the neighbours ascend, with a standard deviation of 50.
        let ascents = order.windows(2).filter(|pair| pair[0] < pair[1]).count();
        assert!(ascents.abs_diff(15_000) < 250);
    }
}
