//! Moves the rows of a partition: to the buckets that they go to, or into a random order.
//!
//! Gathering rows from all over a large column waits for memory at each of them. So a column is
//! read a tile at a time and dealt to its buckets. Only tiles and buckets, which fit the cache, are
//! gathered from.

use std::ops::Range;

use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_data::ArrayData;
use bytemuck::Pod;
use rayon::prelude::*;

use super::column::{Column, from_flags, numbers};
use crate::error::require;
use crate::machine::{pieces, zeroed};
use crate::noise::Source;
use crate::{Error, Result, Stop};

/// The rows that are handled between two looks at Ctrl-C.
const BLOCK: usize = 1 << 20;
/// The rows that are dealt at a time, which 16 bits can number.
const TILE: usize = 1 << 16;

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
    let mut moves = Moves::to_buckets(&bytemuck::cast_slice::<_, u8>(&words)[..rows], 256, stop)?;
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

/// Where each row goes. It is worked out once, for all columns.
struct Moves<'a> {
    heights: Vec<u32>,
    /// For each tile in turn, its rows in the order of their buckets.
    sorted: Vec<u16>,
    /// For each tile, the buckets that it has rows for, and how many.
    runs: Vec<Vec<(u32, u32)>>,
    /// For each bucket in turn, the order in which its rows are gathered. Empty if they stay.
    orders: Vec<u32>,
    stop: &'a Stop,
}

impl<'a> Moves<'a> {
    fn to_buckets(
        buckets: &[impl Copy + Into<u32> + Sync],
        count: usize,
        stop: &'a Stop,
    ) -> Result<Self> {
        require(u32::try_from(buckets.len()).is_ok(), "A partition has too many rows.")?;
        let (mut heights, mut sorted) = (zeroed::<u32>(count)?, zeroed(buckets.len())?);
        let tiles = buckets.par_chunks(TILE).zip(sorted.par_chunks_mut(TILE));
        let runs: Vec<_> = tiles
            .map(|(buckets, sorted)| stop.check().and_then(|()| sort_tile(buckets, count, sorted)))
            .collect::<Result<_>>()?;
        runs.iter().flatten().for_each(|&(bucket, rows)| heights[bucket as usize] += rows);
        Ok(Self { heights, sorted, runs, orders: Vec::new(), stop })
    }

    fn of_columns(&self, columns: &[Column]) -> Result<Vec<ArrayData>> {
        let rows = self.sorted.len();
        require(
            columns.iter().all(|column| column.len() == rows),
            "The columns differ in length.",
        )?;
        let nullable: Vec<_> = columns.iter().filter(|column| column.has_nulls()).collect();
        let (values, nulls): (Result<Vec<_>>, Result<Vec<_>>) = rayon::join(
            || columns.par_iter().with_max_len(1).map(|column| self.of_column(column)).collect(),
            || nullable.par_chunks(8).map(|columns| self.of_nulls(columns)).collect(),
        );
        let mut nulls = nulls?.into_iter().flatten();
        let array = |(column, values): (&Column, Buffer)| {
            let nulls = if column.has_nulls() { nulls.next() } else { None };
            numbers(column.data_type().clone(), values, nulls)
        };
        columns.iter().zip(values?).map(array).collect()
    }

    fn of_column(&self, column: &Column) -> Result<Buffer> {
        match column.data_type().primitive_width() {
            Some(1) => self.of_values::<u8>(column),
            Some(2) => self.of_values::<u16>(column),
            Some(4) => self.of_values::<u32>(column),
            Some(8) => self.of_values::<u64>(column),
            _ => Err(Error::Invalid("Only numbers of up to 64 bits can be moved.".into())),
        }
    }

    fn of_values<T: Pod + ArrowNativeType>(&self, column: &Column) -> Result<Buffer> {
        let load = |rows, tile: &mut [T]| {
            for (chunk, rows, positions) in column.parts(rows) {
                tile[positions].copy_from_slice(&bytemuck::cast_slice(chunk.values.bytes())[rows]);
            }
        };
        self.moved(load).map(Buffer::from_vec)
    }

    /// The bits of up to eight columns move together, as one byte for each row.
    fn of_nulls(&self, columns: &[&Column]) -> Result<Vec<NullBuffer>> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let spread = |bits: u8| {
            let own_bit = (u64::from(bits) * ONES) & 0x8040_2010_0804_0201;
            (own_bit + 0x7f * ONES) >> 7 & ONES
        };
        let moved = self.moved(|rows, tile: &mut [u8]| {
            tile.fill(0);
            for (bit, column) in columns.iter().enumerate() {
                let nulls = column.nulls_in(rows.clone());
                let nulls = nulls.unwrap_or_else(|| NullBuffer::new_valid(rows.len()));
                for (flags, &bits) in tile.as_chunks_mut().0.iter_mut().zip(nulls.validity()) {
                    *flags = (u64::from_le_bytes(*flags) | spread(bits) << bit).to_le_bytes();
                }
            }
        })?;
        Ok((0..columns.len()).map(|bit| from_flags(&moved, bit).into()).collect())
    }

    /// `load` puts the values of some rows at the start of a tile.
    fn moved<T: Pod>(&self, load: impl Fn(Range<usize>, &mut [T])) -> Result<Vec<T>> {
        let (mut moved, mut tile) = (zeroed::<T>(self.sorted.len())?, zeroed::<T>(TILE)?);
        let mut places: Vec<_> = cut(&mut moved, &self.heights).collect();
        for (rows, runs) in pieces(0..self.sorted.len(), TILE).zip(&self.runs) {
            self.stop.check()?;
            load(rows.clone(), &mut tile);
            let mut sorted = &self.sorted[rows];
            for &(bucket, rows) in runs {
                let place = places[bucket as usize].split_off_mut(..rows as usize);
                if let Some((place, order)) = place.zip(sorted.split_off(..rows as usize)) {
                    gather(&tile[..TILE], order, place);
                }
            }
        }
        let (mut orders, mut held) = (&self.orders[..], Vec::new());
        for bucket in cut(&mut moved, &self.heights) {
            let Some(order) = orders.split_off(..bucket.len()) else { break };
            self.stop.check()?;
            bucket.clone_into(&mut held);
            gather(&held, order, bucket);
        }
        Ok(moved)
    }
}

/// Lists the rows of a tile by bucket, stably, and gives each bucket that has any with their number.
fn sort_tile(
    buckets: &[impl Copy + Into<u32>],
    count: usize,
    sorted: &mut [u16],
) -> Result<Vec<(u32, u32)>> {
    let mut next = zeroed::<u32>(count)?;
    for &bucket in buckets {
        let missing = || Error::Invalid("There is no such bucket.".into());
        *next.get_mut(bucket.into() as usize).ok_or_else(missing)? += 1;
    }
    let (mut runs, mut end) = (Vec::new(), 0);
    for (bucket, place) in (0..).zip(&mut next).filter(|(_, rows)| **rows > 0) {
        runs.push((bucket, *place));
        (*place, end) = (end, end + *place);
    }
    for (row, &bucket) in buckets.iter().enumerate() {
        let place = &mut next[bucket.into() as usize];
        sorted[*place as usize] = row as u16;
        *place += 1;
    }
    Ok(runs)
}

#[inline(always)]
fn gather<T: Copy>(values: &[T], order: &[impl Copy + Into<u32>], to: &mut [T]) {
    let ((eights, rest), (rows, last_rows)) = (to.as_chunks_mut::<8>(), order.as_chunks::<8>());
    for (eight, rows) in eights.iter_mut().zip(rows) {
        (0..8).for_each(|at| eight[at] = values[rows[at].into() as usize]);
    }
    rest.iter_mut().zip(last_rows).for_each(|(value, &row)| *value = values[row.into() as usize]);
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
