//! A number for each row's class, in one pass. Unlike [`classes`], it may leave numbers unused.

use rayon::prelude::*;

use super::{Classes, Goal, Mark, classes, hashed};
use crate::error::require;
use crate::machine::{pieces, share_out, shared, zeroed};
use crate::table::{Column, MISSED, Packer};
use crate::{Result, Stop};

const BATCH: usize = 1 << 16;

/// Two rows have one number exactly when they are equal. The same at any thread count.
pub struct Numbers {
    pub of_row: Vec<u32>,
    /// Every number is below this, which is below `u32::MAX`.
    pub space: usize,
}

pub fn numbers(columns: &[Column], stop: &Stop) -> Result<Numbers> {
    require(!columns.is_empty(), "At least one column is needed.")?;
    let rows = columns[0].len();
    require(columns.iter().all(|column| column.len() == rows), "The columns differ in length.")?;
    let numbered =
        |classes: Classes| Numbers { space: classes.first_rows.len(), of_row: classes.group_ids };
    if let Some(classes) = Classes::registered(columns, stop)? {
        return Ok(numbered(classes));
    }
    let most = rows.max(1 << 12).min(Column::MAX_ROWS - rows) as u64;
    let packer = (rows > 0).then(|| Packer::learn(columns)).flatten();
    let Some(packer) = packer.filter(|packer| packer.space() <= most) else {
        return classes(columns, stop).map(numbered);
    };

    let mut of_row = zeroed::<u32>(rows)?;
    let missed = share_out(
        pieces(0..rows, BATCH).zip(of_row.chunks_mut(BATCH)),
        stop,
        || Ok(Vec::new()),
        |missed, (batch, numbers)| {
            packer.for_each_block(batch.clone(), |start, keys| {
                if narrow(keys, &mut numbers[start - batch.start..]) {
                    let rows = keys.iter().zip(start as u32..);
                    missed.extend(rows.filter(|&(&key, _)| key == MISSED).map(|(_, row)| row));
                }
            });
            Ok(())
        },
    )?;

    let (mut missed, mut space) = (missed.concat(), packer.space() as usize);
    if !missed.is_empty() {
        missed.par_sort_unstable();
        let first_rows = Goal::Marks(Mark::FirstRow);
        hashed::count(columns, Some(&missed), first_rows, shared(&mut of_row), stop)?;
        // A first row comes before the rest of its class, and so is renumbered before them.
        for row in missed {
            let first_row = of_row[row as usize];
            of_row[row as usize] =
                if first_row == row { space as u32 } else { of_row[first_row as usize] };
            space += usize::from(first_row == row);
        }
    }
    Ok(Numbers { of_row, space })
}

/// Copies the keys, and returns whether any is [`MISSED`].
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn narrow(keys: &[u64], numbers: &mut [u32]) -> bool {
    let mut any = 0;
    for (number, &key) in numbers.iter_mut().zip(keys) {
        *number = key as u32;
        any |= key;
    }
    any == MISSED
}
