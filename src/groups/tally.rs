//! The first row and the size of each class, without writing anything for each row.

use super::{Goal, Mark, classes, dense, hashed};
use crate::error::require;
use crate::machine::{pieces, share_out, shared, zeroed};
use crate::table::{Column, Packer};
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

/// In order of first appearance.
pub fn tally(columns: &[Column], stop: &Stop) -> Result<(Vec<u32>, Vec<u32>)> {
    let rows = columns.first().map_or(0, Column::len);
    require(columns.iter().all(|column| column.len() == rows), "The columns differ in length.")?;
    let packer = (rows > 0).then(|| Packer::learn(columns)).flatten();
    let Some(packer) = packer.filter(|packer| dense::suits(2 * packer.space().min(1 << 32), rows))
    else {
        let classes = classes(columns, stop)?;
        let sizes = classes.sizes(stop)?;
        return Ok((classes.first_rows, sizes));
    };
    let workers = share_out(
        pieces(0..rows, BATCH),
        stop,
        || Ok((zeroed(packer.space() as usize)?, Vec::new())),
        |(cells, missed), batch| {
            packer.for_each_block(batch, |start, keys| add(keys, start as u32, cells, missed));
            Ok(())
        },
    )?;
    let (cells, missed): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
    let merge = |mut all: Vec<[u32; 2]>, more: Vec<[u32; 2]>| {
        all.iter_mut().zip(more).for_each(|(a, b)| *a = [a[0].max(b[0]), a[1] + b[1]]);
        all
    };
    let cells = cells.into_iter().reduce(merge).unwrap_or_default();
    let mut found: Vec<_> = cells.iter().filter(|c| c[1] > 0).map(|c| (!c[0], c[1])).collect();

    let mut missed = missed.concat();
    if !missed.is_empty() {
        missed.sort_unstable();
        let mut first_rows = zeroed(rows)?;
        hashed::count(
            columns,
            Some(&missed),
            Goal::Marks(Mark::FirstRow),
            shared(&mut first_rows),
            stop,
        )?;
        missed.iter_mut().for_each(|row| *row = first_rows[*row as usize]);
        missed.sort_unstable();
        found.extend(missed.chunk_by(|a, b| a == b).map(|rows| (rows[0], rows.len() as u32)));
    }
    found.sort_unstable_by_key(|&(first_row, _)| first_row);
    Ok(found.into_iter().unzip())
}

/// A cell has its first row, inverted so that zero stands for none, and its count.
#[inline(never)]
fn add(keys: &[u64], first_row: u32, cells: &mut [[u32; 2]], missed: &mut Vec<u32>) {
    for (&key, row) in keys.iter().zip(first_row..) {
        match cells.get_mut(key as usize) {
            // A thread takes its batches in order, so the first row that it sees is its least.
            Some(cell @ [_, 0]) => *cell = [!row, 1],
            Some([_, count]) => *count += 1,
            None => missed.push(row),
        }
    }
}
