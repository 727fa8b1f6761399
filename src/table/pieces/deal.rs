//! Writes pieces.

use rayon::prelude::*;

use super::LONG;
use crate::error::require;
use crate::machine::zeroed;
use crate::table::column::{Chunk, Column, INLINE, Values};
use crate::{Result, Stop};

const HEADER: usize = 6;

/// Calls `visit` with each row, its bits, and its bytes if it is a long string. Null has neither.
#[inline(always)]
fn for_each<'a>(column: &'a Column, mut visit: impl FnMut(usize, u128, &'a [u8])) {
    #[inline(always)]
    fn each<'a>(
        (chunk, start): (&Chunk, usize),
        cells: impl Iterator<Item = (u128, &'a [u8])>,
        visit: &mut impl FnMut(usize, u128, &'a [u8]),
    ) {
        for (at, (bits, long)) in cells.enumerate() {
            match &chunk.nulls {
                Some(nulls) if nulls.is_null(at) => visit(start + at, 0, &[]),
                _ => visit(start + at, bits, long),
            }
        }
    }
    fn plain<'a>(bits: impl Into<u128>) -> (u128, &'a [u8]) {
        (bits.into(), &[])
    }
    for (chunk, rows, positions) in column.parts(0..column.len()) {
        let (at, visit) = ((chunk, positions.start), &mut visit);
        match &chunk.values {
            Values::Null => each(at, rows.map(|_| plain(0u8)), visit),
            Values::Bool(v) => each(at, v.iter().map(plain), visit),
            Values::I8(v) => each(at, v.iter().map(|&x| plain(x as u8)), visit),
            Values::I16(v) => each(at, v.iter().map(|&x| plain(x as u16)), visit),
            Values::I32(v) => each(at, v.iter().map(|&x| plain(x as u32)), visit),
            Values::I64(v) => each(at, v.iter().map(|&x| plain(x as u64)), visit),
            Values::I128(v) => each(at, v.iter().map(|&x| plain(x)), visit),
            Values::F16(v) => each(at, v.iter().map(|&x| plain(x)), visit),
            Values::F32(v) => each(at, v.iter().map(|x| plain(x.to_bits())), visit),
            Values::F64(v) => each(at, v.iter().map(|x| plain(x.to_bits())), visit),
            Values::Text(text) => {
                let cell = |&view: &u128| match view as u32 {
                    len @ 0..=INLINE => plain(view >> 32 << 8 | u128::from(len)),
                    len => (u128::from(len) << 8 | u128::from(LONG), text.bytes(view)),
                };
                each(at, text.views.iter().map(cell), visit);
            }
        }
    }
}

struct Layout {
    width: usize,
    has_nulls: bool,
    /// For each piece, the bytes of its long strings.
    long: Vec<usize>,
}

impl Layout {
    fn of(column: &Column, to: &[u32], count: usize) -> Self {
        let (mut any, mut long) = (0, vec![0; count]);
        for_each(column, |row, bits, bytes| {
            any |= bits;
            if !bytes.is_empty() {
                long[to[row] as usize] += bytes.len();
            }
        });
        let width = (128 - any.leading_zeros() as usize).div_ceil(8).next_power_of_two();
        Self { width, has_nulls: column.chunks().iter().any(|chunk| chunk.nulls.is_some()), long }
    }

    fn size(&self, piece: usize, rows: usize) -> usize {
        HEADER + rows * (self.width + usize::from(self.has_nulls)) + self.long[piece]
    }
}

/// What is still to be written of one column of one piece.
struct Room<'a> {
    cells: &'a mut [u8],
    valid: &'a mut [u8],
    long: &'a mut [u8],
}

#[inline(always)]
fn push(room: &mut &mut [u8], bytes: &[u8]) {
    if let Some(place) = room.split_off_mut(..bytes.len()) {
        place.copy_from_slice(bytes);
    }
}

/// Sends each row `to` one of `count` pieces, in order. Gives them end to end, and where each ends.
pub fn deal(
    columns: &[Column],
    to: &[u32],
    count: usize,
    stop: &Stop,
) -> Result<(Vec<u8>, Vec<usize>)> {
    require(columns.iter().all(|column| column.len() == to.len()), "Every row needs a piece.")?;
    let numbered = count <= 1 << 24 && to.iter().all(|&piece| (piece as usize) < count);
    require(numbered, "There is no such piece.")?;
    let mut rows = vec![0; count];
    to.iter().for_each(|&piece| rows[piece as usize] += 1);
    let layouts: Vec<_> = columns.par_iter().map(|column| Layout::of(column, to, count)).collect();
    let small = layouts.iter().flat_map(|layout| &layout.long).all(|&size| size < 1 << 31);
    require(small, "A part of the table has over 2 GB of text. Use smaller partitions.")?;
    let size = |piece| 4 + layouts.iter().map(|of| of.size(piece, rows[piece])).sum::<usize>();
    let mut ends: Vec<_> = (0..count).map(size).collect();
    (1..count).for_each(|piece| ends[piece] += ends[piece - 1]);

    let mut bytes = zeroed(ends.last().copied().unwrap_or(0))?;
    let mut rooms: Vec<Vec<Room>> = columns.iter().map(|_| Vec::with_capacity(count)).collect();
    let mut rest = bytes.as_mut_slice();
    for (piece, &rows) in rows.iter().enumerate() {
        push(&mut rest, &(rows as u32).to_le_bytes());
        for (Layout { width, has_nulls, long }, rooms) in layouts.iter().zip(&mut rooms) {
            push(&mut rest, &[*width as u8, u8::from(*has_nulls)]);
            push(&mut rest, &(long[piece] as u32).to_le_bytes());
            let sizes = [rows * width, rows * usize::from(*has_nulls), long[piece]];
            let [cells, valid, long] =
                sizes.map(|size| rest.split_off_mut(..size).unwrap_or_default());
            rooms.push(Room { cells, valid, long });
        }
    }
    columns.par_iter().zip(&layouts).zip(rooms).try_for_each(|((column, layout), mut rooms)| {
        match layout.width {
            1 => write_cells::<1>(column, to, &mut rooms),
            2 => write_cells::<2>(column, to, &mut rooms),
            4 => write_cells::<4>(column, to, &mut rooms),
            8 => write_cells::<8>(column, to, &mut rooms),
            _ => write_cells::<16>(column, to, &mut rooms),
        }
        for (chunk, _, rows) in column.parts(0..column.len()).filter(|_| layout.has_nulls) {
            for (at, &piece) in to[rows].iter().enumerate() {
                let valid = chunk.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
                push(&mut rooms[piece as usize].valid, &[valid.into()]);
            }
        }
        stop.check()
    })?;
    Ok((bytes, ends))
}

fn write_cells<const WIDTH: usize>(column: &Column, to: &[u32], rooms: &mut [Room]) {
    for_each(column, |row, bits, long| {
        let room = &mut rooms[to[row] as usize];
        push(&mut room.cells, &bits.to_le_bytes()[..WIDTH]);
        if !long.is_empty() {
            push(&mut room.long, long);
        }
    });
}
