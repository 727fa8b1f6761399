//! The mix of repeats and bit-packed runs in which Parquet stores indices and definition levels.

use bytemuck::Pod;
use num_traits::AsPrimitive;

use super::thrift::{put_varint, varint};

/// `decode` may write so many numbers past the last, which spares short runs a loop.
pub const SLACK: usize = 32;

pub trait Index: Pod + Ord + Into<u32> {
    /// Fills `groups` with numbers of `width` bits. Those past the end of `bytes` are zero.
    fn unpack(bytes: &[u8], width: usize, groups: &mut [[Self; 8]]);
}

impl Index for u8 {
    /// Eight numbers are spread over a word by halves, quarters and eighths.
    #[inline(always)]
    fn unpack(bytes: &[u8], width: usize, groups: &mut [[u8; 8]]) {
        if let Some(whole) = bytes.get(..8 * groups.len()).filter(|_| width == 8) {
            return groups.as_flattened_mut().copy_from_slice(whole);
        }
        let mask = |numbers: usize, lanes: u64| ((1 << (numbers * width)) - 1) * lanes;
        let (half, quarter, eighth) =
            (mask(4, 1), mask(2, 1 << 32 | 1), mask(1, 0x1_0001_0001_0001));
        for (at, group) in groups.iter_mut().enumerate() {
            let word = word_at(bytes, at * width);
            let word = word & half | (word >> (4 * width) & half) << 32;
            let word = word & quarter | (word >> (2 * width) & quarter) << 16;
            *group = (word & eighth | (word >> width & eighth) << 8).to_le_bytes();
        }
    }
}

impl Index for u32 {
    #[inline(always)]
    fn unpack(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) {
        for (at, number) in groups.as_flattened_mut().iter_mut().enumerate() {
            let bit = at * width;
            *number = (word_at(bytes, bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32;
        }
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn padded(rest: &[u8]) -> u64 {
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    match bytes.get(at..at + 8) {
        Some(word) => bytemuck::pod_read_unaligned::<u64>(word).to_le(),
        None => padded(bytes.get(at..).unwrap_or_default()),
    }
}

/// Fills all of `numbers` but the last [`SLACK`], and gives those, unless the bytes are damaged.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2"))]
pub fn decode<'a, I: Index>(mut bytes: &[u8], width: usize, numbers: &'a mut [I]) -> Option<&'a [I]>
where
    u64: AsPrimitive<I>,
{
    let (count, mut done) = (numbers.len() - SLACK, 0);
    (width <= 8 * size_of::<I>()).then_some(())?;
    let value_bytes = width.div_ceil(8);
    while done < count {
        let head = u32::try_from(varint(&mut bytes)?).ok()? as usize;
        let (room, left) = (&mut numbers[done..], count - done);
        if head & 1 == 0 {
            let (repeats, value) =
                (left.min(head / 2), word_at(bytes, 0) & ((1 << (8 * value_bytes)) - 1));
            bytes.split_off(..value_bytes)?;
            room[..SLACK].fill(value.as_());
            if repeats > SLACK {
                room[SLACK..repeats].fill(value.as_());
            }
            done += repeats;
        } else {
            // Some writers leave out the padding of the last group.
            let (packed, groups) = (left.min(head / 2 * 8), left.div_ceil(8).min(head / 2));
            let least = packed.max((head / 2).saturating_sub(1) * 8);
            (least * width <= 8 * bytes.len()).then_some(())?;
            I::unpack(bytes, width, &mut room.as_chunks_mut().0[..groups]);
            (bytes, done) = (bytes.get(groups * width..).unwrap_or_default(), done + packed);
        }
    }
    Some(&numbers[..count])
}

/// Whether definition levels say in their first run that each of `count` rows has a value.
pub fn are_all_defined(mut levels: &[u8], count: usize) -> bool {
    varint(&mut levels).is_some_and(|head| head & 1 == 0 && head / 2 >= count as u64)
        && levels.first() == Some(&1)
}

/// The definition levels of `count` rows, from a bit for each unless all have a value.
pub fn put_levels(bits: Option<&[u8]>, count: usize, out: &mut Vec<u8>) {
    let head = if bits.is_some() { 2 * count.div_ceil(8) + 1 } else { 2 * count };
    put_varint(head as u64, out);
    out.extend(bits.unwrap_or(&[1]));
}

/// The width, and one bit-packed run of indices into so many `values`. It pads `indices`.
///
/// Narrow ones get a width that divides a byte, since Zstandard's entropy coder counts bytes.
pub fn put_indices(indices: &mut Vec<u32>, values: usize, out: &mut Vec<u8>) {
    let width = match (values.max(2) - 1).ilog2() + 1 {
        width @ ..=8 => width.next_power_of_two() as usize,
        width => width as usize,
    };
    indices.resize(indices.len().next_multiple_of(8), 0);
    out.push(width as u8);
    if !indices.is_empty() {
        put_varint((indices.len() / 4 + 1) as u64, out);
    }
    let (start, len) = (out.len(), indices.len() / 8 * width);
    out.resize(start + len + 8, 0);
    pack(indices, width, &mut out[start..]);
    out.truncate(start + len);
}

/// `bytes` has room for a word past the last number.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2"))]
fn pack(numbers: &[u32], width: usize, bytes: &mut [u8]) {
    #[inline(always)]
    fn in_bytes<const N: usize>(numbers: &[u32], bytes: &mut [u8]) {
        for (byte, some) in bytes.iter_mut().zip(numbers.as_chunks::<N>().0) {
            *byte = (0..N).fold(0, |all, at| all | some[at] << (8 / N * at)) as u8;
        }
    }
    match width {
        1 => in_bytes::<8>(numbers, bytes),
        2 => in_bytes::<4>(numbers, bytes),
        4 => in_bytes::<2>(numbers, bytes),
        8 => in_bytes::<1>(numbers, bytes),
        _ => {
            let (mut word, mut bits, mut at) = (0u64, 0, 0);
            for &number in numbers {
                (word, bits) = (word | u64::from(number) << bits, bits + width);
                bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
                (word, at, bits) = (word >> (bits & !7), at + bits / 8, bits % 8);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_formats_own_example_is_decoded() {
        // The numbers 0 to 7 in three bits each, and then 5 twice.
        let bytes = [3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 4, 5];
        let mut numbers = [0u8; 10 + SLACK];
        assert_eq!(decode(&bytes, 3, &mut numbers).unwrap(), [0, 1, 2, 3, 4, 5, 6, 7, 5, 5]);
        assert!((0..bytes.len()).all(|end| decode(&bytes[..end], 3, &mut numbers).is_none()));
    }

    #[test]
    fn indices_of_every_width_come_back() {
        for values in (0..32).map(|bits| (1usize << bits) + 1) {
            let given: Vec<u32> =
                (0..77).map(|at| (values - 1 - at * 7919 % values) as u32).collect();
            let (mut bytes, mut numbers) = (Vec::new(), [0u32; 77 + SLACK]);
            put_indices(&mut given.clone(), values, &mut bytes);
            assert_eq!(decode(&bytes[1..], bytes[0].into(), &mut numbers).unwrap(), given);
        }
    }
}
