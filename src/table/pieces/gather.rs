//! Reads pieces.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use rayon::prelude::*;

use super::LONG;
use crate::error::require;
use crate::machine::zeroed;
use crate::table::column::INLINE;
use crate::{Error, Result, Stop};

const DAMAGED: &str = "A stored part of the table is damaged.";

/// One column of one piece.
struct Section<'a> {
    rows: usize,
    width: usize,
    cells: &'a [u8],
    valid: &'a [u8],
    long: &'a [u8],
}

impl<'a> Section<'a> {
    fn read(piece: &mut &'a [u8], rows: usize) -> Option<Self> {
        let &[width @ (1 | 2 | 4 | 8 | 16), has_nulls @ 0..=1] = piece.split_off(..2)? else {
            return None;
        };
        let (width, long) = (usize::from(width), read_size(piece)?);
        let cells = piece.split_off(..rows * width)?;
        let valid = piece.split_off(..rows * usize::from(has_nulls))?;
        Some(Self { rows, width, cells, valid, long: piece.split_off(..long)? })
    }

    #[inline(always)]
    fn widen<T>(&self, to: &mut [T], convert: impl FnMut(u128) -> T) {
        fn each<const WIDTH: usize>(cells: &[u8]) -> impl Iterator<Item = u128> {
            cells.as_chunks::<WIDTH>().0.iter().map(|cell| {
                let mut bytes = [0; 16];
                bytes[..WIDTH].copy_from_slice(cell);
                u128::from_le_bytes(bytes)
            })
        }
        fn fill<T>(to: &mut [T], cells: impl Iterator<Item = T>) {
            to.iter_mut().zip(cells).for_each(|(place, cell)| *place = cell);
        }
        match self.width {
            1 => fill(to, each::<1>(self.cells).map(convert)),
            2 => fill(to, each::<2>(self.cells).map(convert)),
            4 => fill(to, each::<4>(self.cells).map(convert)),
            8 => fill(to, each::<8>(self.cells).map(convert)),
            _ => fill(to, each::<16>(self.cells).map(convert)),
        }
    }
}

fn read_size(piece: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*piece.split_off(..4)?.first_chunk()?) as usize)
}

/// The rows of all `pieces`, as columns of these types: unsigned integers, `Decimal128`, or views.
pub fn gather(pieces: &[&[u8]], types: &[DataType], stop: &Stop) -> Result<Vec<ArrayData>> {
    let damaged = || Error::Invalid(DAMAGED.into());
    let mut columns: Vec<Vec<Section>> = types.iter().map(|_| Vec::new()).collect();
    for mut piece in pieces.iter().copied() {
        let rows = read_size(&mut piece).ok_or_else(damaged)?;
        for sections in &mut columns {
            sections.push(Section::read(&mut piece, rows).ok_or_else(damaged)?);
        }
        require(piece.is_empty(), DAMAGED)?;
    }
    let column = |(sections, data_type): (&Vec<Section>, &DataType)| {
        stop.check()?;
        let rows = sections.iter().map(|section| section.rows).sum();
        let buffers = match data_type {
            DataType::Utf8View | DataType::BinaryView => {
                views(sections, rows, *data_type == DataType::Utf8View)?
            }
            DataType::UInt8 => vec![numbers(sections, rows, |bits| bits as u8)?],
            DataType::UInt16 => vec![numbers(sections, rows, |bits| bits as u16)?],
            DataType::UInt32 => vec![numbers(sections, rows, |bits| bits as u32)?],
            DataType::UInt64 => vec![numbers(sections, rows, |bits| bits as u64)?],
            DataType::Decimal128(..) => vec![numbers(sections, rows, |bits| bits)?],
            other => return Err(Error::Invalid(format!("Pieces cannot hold {other}."))),
        };
        let nulls = sections.iter().any(|section| !section.valid.is_empty()).then(|| {
            let valid = sections.iter().flat_map(|section| {
                (0..section.rows).map(|row| section.valid.get(row).is_none_or(|&byte| byte != 0))
            });
            NullBuffer::new(valid.collect::<BooleanBuffer>())
        });
        let data = ArrayData::builder(data_type.clone()).len(rows).buffers(buffers).nulls(nulls);
        // SAFETY: each buffer has a cell for every row, and `views` has checked its strings.
        Ok(unsafe { data.build_unchecked() })
    };
    columns.par_iter().zip(types).map(column).collect()
}

fn numbers<T: arrow_buffer::ArrowNativeType + bytemuck::Zeroable>(
    sections: &[Section],
    rows: usize,
    convert: impl Fn(u128) -> T,
) -> Result<Buffer> {
    let mut cells = zeroed(rows)?;
    let mut rest = cells.as_mut_slice();
    for section in sections {
        section.widen(rest.split_off_mut(..section.rows).unwrap_or_default(), &convert);
    }
    Ok(Buffer::from_vec(cells))
}

/// The views, and then the buffers that they point into.
fn views(sections: &[Section], rows: usize, is_text: bool) -> Result<Vec<Buffer>> {
    const NOT_ASCII: u128 = u128::from_le_bytes([0x80; 16]) << 32;
    let (mut views, mut buffers) = (zeroed::<u128>(rows)?, Vec::new());
    let mut rest = views.as_mut_slice();
    for section in sections {
        let (mut start, mut sound, buffer) = (0, true, buffers.len() as u128);
        let is_sound = |bytes: &[u8]| !is_text || str::from_utf8(bytes).is_ok();
        section.widen(rest.split_off_mut(..section.rows).unwrap_or_default(), |bits| {
            if let len @ 0..=INLINE = u32::from(bits as u8) {
                let view = bits >> 8 << 32 | u128::from(len);
                sound &= view >> 32 >> (8 * len) == 0
                    && (view & NOT_ASCII == 0 || is_sound(&view.to_le_bytes()[4..]));
                return view;
            }
            let len = (bits >> 8) as u32;
            let bytes = section.long.get(start..start + len as usize).unwrap_or_default();
            sound &= bits as u8 == LONG && len > INLINE && !bytes.is_empty() && is_sound(bytes);
            let prefix = u32::from_le_bytes(bytes.first_chunk().copied().unwrap_or_default());
            let view = (start as u128) << 96 | buffer << 64 | u128::from(prefix) << 32;
            start += bytes.len();
            view | u128::from(len)
        });
        require(sound, DAMAGED)?;
        if !section.long.is_empty() {
            buffers.push(Buffer::from(section.long));
        }
    }
    buffers.insert(0, Buffer::from_vec(views));
    Ok(buffers)
}
