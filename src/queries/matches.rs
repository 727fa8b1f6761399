//! The look-up behind a join.

use rayon::prelude::*;

use super::rows::BATCH;
use crate::error::require;
use crate::groups::{Numbers, numbers};
use crate::table::Column;
use crate::{Result, Stop};

/// For each row, the first of the first `known` rows that equals it, or else `known`.
pub fn first_matches(columns: &[Column], known: usize, stop: &Stop) -> Result<Vec<u32>> {
    let Numbers { mut of_row, space } = numbers(columns, stop)?;
    require(known <= of_row.len(), "There are more known rows than rows.")?;
    let mut first = vec![known as u32; space];
    for (row, &number) in of_row[..known].iter().enumerate().rev() {
        first[number as usize] = row as u32;
    }
    of_row.par_chunks_mut(BATCH).for_each(|batch| {
        batch.iter_mut().for_each(|number| *number = first[*number as usize]);
    });
    Ok(of_row)
}
