//! Reads a column of numbers as points on a line of floats.

use std::ops::Range;

use super::column::{Column, Values};
use crate::{Error, Result};

impl Column {
    /// Writes the numbers of `rows` to the start of `points`. What a null gives is arbitrary.
    ///
    /// Integers are taken to be signed.
    #[inline(always)]
    pub fn read_points(&self, rows: Range<usize>, points: &mut [f64]) -> Result<()> {
        fn copy<T: Copy>(values: &[T], points: &mut [f64], convert: impl Fn(T) -> f64) {
            points.iter_mut().zip(values).for_each(|(point, &value)| *point = convert(value));
        }
        for (chunk, rows, positions) in self.parts(rows) {
            let points = &mut points[positions];
            match &chunk.values {
                Values::I8(values) => copy(&values[rows], points, f64::from),
                Values::I16(values) => copy(&values[rows], points, f64::from),
                Values::I32(values) => copy(&values[rows], points, f64::from),
                Values::I64(values) => copy(&values[rows], points, |value| value as f64),
                Values::F32(values) => copy(&values[rows], points, f64::from),
                Values::F64(values) => copy(&values[rows], points, |value| value),
                _ => return Err(Error::Invalid("The column must hold plain numbers.".into())),
            }
        }
        Ok(())
    }

    /// Of `values`, which has one for each of `rows`, sets those of the nulls to `filler`.
    #[inline(always)]
    pub fn fill_nulls<T: Copy>(&self, rows: Range<usize>, values: &mut [T], filler: T) {
        for (chunk, rows, positions) in self.parts(rows) {
            let Some(nulls) = &chunk.nulls else { continue };
            for (value, row) in values[positions].iter_mut().zip(rows) {
                *value = std::hint::select_unpredictable(nulls.is_null(row), filler, *value);
            }
        }
    }
}
