//! Moves the rows of a partition: to the buckets that they go to, or into a random order.
//!
//! Gathering rows from all over a large column waits for memory at each of them. So a column is
//! read a tile at a time and dealt to its buckets. Only tiles and buckets, which fit the cache, are
//! gathered from.

use std::ops::Range;

use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::Pod;
use rayon::prelude::*;

use super::column::{Column, Values, from_flags, numbers};
use crate::error::require;
use crate::machine::{pieces, share_out, zeroed};
use crate::noise::{Source, Stream};
use crate::{Error, Result, Stop};

/// The rows that are handled between two looks at Ctrl-C.
const BLOCK: usize = 1 << 20;
/// The rows that are dealt at a time, which 16 bits can number.
const TILE: usize = 1 << 16;
/// Those of a shuffle. A random byte picks one.
const BUCKETS: usize = 1 << 8;

/// Sorts columns of numbers by each row's bucket, stably. Also gives how many rows each bucket has.
pub fn deal(
    columns: &[Column],
    buckets: &[u32],
    count: usize,
    stop: &Stop,
) -> Result<(Vec<ArrayData>, Vec<u32>)> {
    require(buckets.iter().all(|&bucket| (bucket as usize) < count), "There is no such bucket.")?;
    let given = |rows, tile: &mut [u32]| tile.copy_from_slice(&buckets[rows]);
    let moves = Moves::to_buckets(buckets.len(), count, given, stop)?;
    Ok((moves.as_arrays(columns, moves.of_columns(columns)?)?, moves.heights))
}

/// Puts the rows of columns of numbers in one uniformly random order, and leaves out those in which
/// a Boolean column `kept` is not true.
///
/// Each row's bucket is drawn independently, and each bucket gets a Fisher-Yates shuffle. Nothing
/// in that tells one row from another, so every order is as likely as any other.
pub fn shuffle(
    columns: &[Column],
    kept: Option<&Column>,
    source: &Source,
    stop: &Stop,
) -> Result<Vec<ArrayData>> {
    let rows = columns.first().map_or(0, Column::len);
    let is_mask = |kept: &Column| *kept.data_type() == DataType::Boolean && kept.len() == rows;
    require(kept.is_none_or(is_mask), "Each row must be marked as kept or not.")?;
    // Each bucket has the stream of its number, and each tile one of those that follow.
    let draw = |rows: Range<usize>, tile: &mut [u32]| {
        let halves =
            source.stream((BUCKETS + rows.start / TILE) as u64).halves(rows.len().div_ceil(4));
        let bytes: &[u8] = bytemuck::cast_slice(&halves);
        tile.iter_mut().zip(bytes).for_each(|(bucket, &byte)| *bucket = byte.into());
        for (chunk, rows, positions) in kept.iter().flat_map(|kept| kept.parts(rows.clone())) {
            let tile = &mut tile[positions];
            if let Values::Bool(bits) = &chunk.values {
                let dropped = !&bits.slice(rows.start, rows.len());
                dropped.set_indices().for_each(|at| tile[at] = BUCKETS as u32);
            }
            chunk.replace_nulls(rows, tile, BUCKETS as u32);
        }
    };
    let moves = Moves::to_buckets(rows, BUCKETS, draw, stop)?;
    let mut dealt = moves.of_columns(columns)?;
    let mut buckets: Vec<_> = moves.heights.iter().map(|&height| (height, Vec::new())).collect();
    for Dealt { words, width } in &mut dealt {
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(words);
        for (height, parts) in &mut buckets {
            parts.extend(rest.split_off_mut(..*height as usize * *width).map(|own| (own, *width)));
        }
    }
    share_out(
        buckets.into_iter().zip(0..),
        stop,
        || Ok(Vec::new()),
        |held, (bucket, number)| {
            let order = random_order(bucket.0, &mut source.stream(number));
            for (cells, width) in bucket.1 {
                match width {
                    1 => reorder::<u8>(cells, &order, held),
                    2 => reorder::<u16>(cells, &order, held),
                    4 => reorder::<u32>(cells, &order, held),
                    _ => reorder::<u64>(cells, &order, held),
                }
            }
            Ok(())
        },
    )?;
    moves.as_arrays(columns, dealt)
}

/// Fisher and Yates's shuffle of the numbers below `count`.
fn random_order(count: u32, stream: &mut Stream) -> Vec<u32> {
    let mut order = stream.halves(count as usize);
    order.truncate(count as usize);
    for row in 0..count {
        let other = stream.below_from(order[row as usize], row + 1) as usize;
        order[row as usize] = order[other];
        order[other] = row;
    }
    order
}

fn reorder<T: Pod>(cells: &mut [u8], order: &[u32], held: &mut Vec<u64>) {
    held.resize(held.len().max(cells.len().div_ceil(8)), 0);
    bytemuck::cast_slice_mut(held)[..cells.len()].copy_from_slice(cells);
    gather::<T>(bytemuck::cast_slice(held), order, bytemuck::cast_slice_mut(cells));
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

/// Cells of `width` bytes, bucket after bucket.
struct Dealt {
    words: Vec<u64>,
    width: usize,
}

/// Where each row goes. It is worked out once, for all columns.
struct Moves<'a> {
    /// The rows of all buckets, and of each.
    height: usize,
    heights: Vec<u32>,
    /// For each tile in turn, its rows in the order of their buckets.
    sorted: Vec<u16>,
    /// For each tile, the buckets that it has rows for, and how many.
    runs: Vec<Vec<(u32, u32)>>,
    stop: &'a Stop,
}

impl<'a> Moves<'a> {
    /// `fill` writes the buckets of a tile's rows. A row that it gives `count` is left out.
    fn to_buckets(
        rows: usize,
        count: usize,
        fill: impl Fn(Range<usize>, &mut [u32]) + Sync,
        stop: &'a Stop,
    ) -> Result<Self> {
        require(u32::try_from(rows.max(count)).is_ok(), "A partition has too many rows.")?;
        let (mut heights, mut sorted) = (zeroed::<u32>(count)?, zeroed(rows)?);
        let mut runs = vec![Vec::new(); rows.div_ceil(TILE)];
        let tiles = pieces(0..rows, TILE).zip(sorted.chunks_mut(TILE)).zip(&mut runs);
        let start = || zeroed::<u32>(TILE.min(rows));
        share_out(tiles, stop, start, |buckets, ((rows, sorted), runs)| {
            fill(rows, &mut buckets[..sorted.len()]);
            *runs = sort_tile(&buckets[..sorted.len()], count + 1, sorted)?;
            runs.pop_if(|&mut (bucket, _)| bucket as usize == count);
            Ok(())
        })?;
        runs.iter().flatten().for_each(|&(bucket, rows)| heights[bucket as usize] += rows);
        Ok(Self { height: heights.iter().sum::<u32>() as usize, heights, sorted, runs, stop })
    }

    /// Takes what [`Self::of_columns`] made of these columns.
    fn as_arrays(&self, columns: &[Column], mut dealt: Vec<Dealt>) -> Result<Vec<ArrayData>> {
        let (flags, mut nullable) = (dealt.split_off(columns.len()), 0..);
        let places = columns.iter().map(|column| column.has_nulls().then(|| nullable.next())?);
        let array = |((column, own), place): ((&Column, Dealt), Option<usize>)| {
            let bytes = |at: usize| &bytemuck::cast_slice(&flags[at / 8].words)[..self.height];
            let nulls = place.map(|at| from_flags(bytes(at), at % 8).into());
            let values = Buffer::from_vec(own.words).slice_with_length(0, self.height * own.width);
            numbers(column.data_type().clone(), values, nulls)
        };
        columns.par_iter().zip(dealt).zip(places.collect::<Vec<_>>()).map(array).collect()
    }

    /// The values of each column, and then the flags of those that have nulls.
    fn of_columns(&self, columns: &[Column]) -> Result<Vec<Dealt>> {
        let rows = self.sorted.len();
        require(
            columns.iter().all(|column| column.len() == rows),
            "The columns differ in length.",
        )?;
        let nullable: Vec<_> = columns.iter().filter(|column| column.has_nulls()).collect();
        let values = columns.par_iter().map(|column| self.of_column(column));
        let flags = nullable.par_chunks(8).map(|columns| self.of_nulls(columns));
        values.chain(flags).with_max_len(1).collect()
    }

    fn of_column(&self, column: &Column) -> Result<Dealt> {
        match column.data_type().primitive_width() {
            Some(1) => self.of_values::<u8>(column),
            Some(2) => self.of_values::<u16>(column),
            Some(4) => self.of_values::<u32>(column),
            Some(8) => self.of_values::<u64>(column),
            _ => Err(Error::Invalid("Only numbers of up to 64 bits can be moved.".into())),
        }
    }

    fn of_values<T: Pod>(&self, column: &Column) -> Result<Dealt> {
        self.dealt(|rows, tile: &mut [T]| {
            for (chunk, rows, positions) in column.parts(rows) {
                tile[positions].copy_from_slice(&bytemuck::cast_slice(chunk.values.bytes())[rows]);
            }
        })
    }

    /// The bits of up to eight columns move together, as one byte for each row.
    fn of_nulls(&self, columns: &[&Column]) -> Result<Dealt> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let spread = |bits: u8| {
            let own_bit = (u64::from(bits) * ONES) & 0x8040_2010_0804_0201;
            (own_bit + 0x7f * ONES) >> 7 & ONES
        };
        self.dealt(|rows, tile: &mut [u8]| {
            tile.fill(0);
            for (bit, column) in columns.iter().enumerate() {
                let nulls = column.nulls_in(rows.clone());
                let nulls = nulls.unwrap_or_else(|| NullBuffer::new_valid(rows.len()));
                for (flags, &bits) in tile.as_chunks_mut().0.iter_mut().zip(nulls.validity()) {
                    *flags = (u64::from_le_bytes(*flags) | spread(bits) << bit).to_le_bytes();
                }
            }
        })
    }

    /// `load` puts the values of some rows at the start of a tile.
    fn dealt<T: Pod>(&self, load: impl Fn(Range<usize>, &mut [T])) -> Result<Dealt> {
        let (width, mut tile) = (size_of::<T>(), zeroed::<T>(TILE)?);
        let mut words = zeroed::<u64>((self.height * width).div_ceil(8))?;
        let mut rest: &mut [T] = bytemuck::cast_slice_mut(&mut words);
        let mut places: Vec<_> = self
            .heights
            .iter()
            .map_while(|&height| rest.split_off_mut(..height as usize))
            .collect();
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
        Ok(Dealt { words, width })
    }
}

/// Lists the rows of a tile by bucket, stably, and gives each bucket that has any with their number.
fn sort_tile(buckets: &[u32], count: usize, sorted: &mut [u16]) -> Result<Vec<(u32, u32)>> {
    let mut next = zeroed::<u32>(count)?;
    buckets.iter().for_each(|&bucket| next[bucket as usize] += 1);
    let (mut runs, mut end) = (Vec::new(), 0);
    for (bucket, place) in (0..).zip(&mut next).filter(|(_, rows)| **rows > 0) {
        runs.push((bucket, *place));
        (*place, end) = (end, end + *place);
    }
    for (row, &bucket) in buckets.iter().enumerate() {
        let place = &mut next[bucket as usize];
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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow_array::{Array, BooleanArray, Int16Array};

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
            let order = shuffle(&rows, None, &Source::seeded(seed), &Stop::default()).unwrap();
            *counts.entry(cells(order)).or_insert(0i32) += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (count - 500).abs() < 110));
    }

    #[test]
    fn only_the_kept_rows_are_shuffled_and_no_other_is_in_a_buffer() {
        let cell = |row: usize| (!row.is_multiple_of(11)).then_some((row % 30_000) as i16);
        let mark = |row: usize| (!row.is_multiple_of(7)).then_some(!row.is_multiple_of(3));
        let (all, marks) = (0..2 * TILE + 5, BooleanArray::from_iter((0..2 * TILE + 5).map(mark)));
        let chunks = [marks.slice(0, 9).into_data(), marks.slice(9, all.len() - 9).into_data()];
        let (rows, kept) = (column(all.clone().map(cell)), Column::new(&chunks).unwrap());
        let found = shuffle(&rows, Some(&kept), &Source::seeded(0), &Stop::default()).unwrap();
        let mut expected: Vec<_> = all.filter(|&row| mark(row) == Some(true)).map(cell).collect();
        assert!(found[0].buffers()[0].capacity() < 2 * expected.len() + 8);
        let mut found = cells(found);
        assert_ne!(found, expected);
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected);
    }

    #[test]
    fn rows_that_share_a_bucket_are_mixed_too() {
        let rows = column((0..30_000).map(Some));
        let order = cells(shuffle(&rows, None, &Source::seeded(0), &Stop::default()).unwrap());
        // Half of the neighbours ascend, with a standard deviation of 50.
        let ascents = order.windows(2).filter(|pair| pair[0] < pair[1]).count();
        assert!(ascents.abs_diff(15_000) < 250);
    }
}
