//! Counts small marginals bit-sliced: one plane of bits for each code, 64 rows to a word.

use multiversion::multiversion;

use super::{Coded, Table};

/// Whether intersecting planes takes less time than visiting the lead's uncommon rows.
pub(super) fn pays(table: &Table, marginal: &[usize], lead: usize) -> bool {
    let small = marginal.iter().all(|&column| table.columns[column].size <= 16);
    let (cells, lead) = (table.cells(marginal), &table.columns[lead]);
    small && (cells - cells / lead.size) * table.rows.div_ceil(64) < 3 * lead.uncommon
}

impl Coded {
    fn planes(&self) -> std::slice::ChunksExact<'_, u64> {
        let words = self.codes.len().div_ceil(64);
        self.planes.get_or_init(|| slice(&self.codes, self.size)).chunks_exact(words)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn slice(codes: &[u16], size: usize) -> Vec<u64> {
    let (blocks, rest) = codes.as_chunks::<64>();
    // No column that is sliced has this code.
    let mut last = [u16::MAX; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut planes = Vec::with_capacity(size * codes.len().div_ceil(64));
    for wanted in 0..size as u16 {
        for block in blocks.iter().chain((!rest.is_empty()).then_some(&last)) {
            let mut bytes = [0u8; 64];
            bytes.iter_mut().zip(block).for_each(|(byte, &code)| *byte = u8::from(code == wanted));
            // Rows land in another order within the word, the same in every plane.
            let eights: [u64; 8] = bytemuck::cast(bytes);
            planes.push((0..8).fold(0, |word, at| word | eights[at] << at));
        }
    }
    planes
}

/// Writes the cells where the lead does not have its commonest code.
pub(super) fn count(table: &Table, marginal: &[usize], lead: usize, cells: &mut [u32]) {
    let stride = |at: usize| table.cells(&marginal[at + 1..]);
    let mut axes: Vec<_> =
        marginal.iter().enumerate().map(|(at, &c)| (&*table.columns[c], stride(at))).collect();
    let (lead, step) = axes.remove(marginal.iter().position(|&c| c == lead).unwrap_or(0));
    let mut scratch = vec![0; table.rows.div_ceil(64) * axes.len().saturating_sub(1)];
    for (code, rows) in lead.planes().enumerate().filter(|&(code, _)| code != lead.mode as usize) {
        split(rows, both(rows, rows), &axes, &mut scratch, &mut cells[code * step..]);
    }
}

/// Spreads the `total` rows of a plane over the cells of `axes`.
fn split(
    rows: &[u64],
    total: u32,
    axes: &[(&Coded, usize)],
    scratch: &mut [u64],
    cells: &mut [u32],
) {
    match *axes {
        [] => cells[0] = total,
        [(column, step)] => {
            let mut left = total;
            for (code, plane) in column.planes().enumerate().skip(1) {
                cells[code * step] = both(rows, plane);
                left -= cells[code * step];
            }
            cells[0] = left;
        }
        [(column, step), ref rest @ ..] => {
            let (within, scratch) = scratch.split_at_mut(rows.len());
            for (code, plane) in column.planes().enumerate() {
                let total = intersect(rows, plane, within);
                if total > 0 {
                    split(within, total, rest, scratch, &mut cells[code * step..]);
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn both(a: &[u64], b: &[u64]) -> u32 {
    a.iter().zip(b).map(|(a, b)| u64::from((a & b).count_ones())).sum::<u64>() as u32
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn intersect(a: &[u64], b: &[u64], common: &mut [u64]) -> u32 {
    let mut total = 0;
    for ((common, a), b) in common.iter_mut().zip(a).zip(b) {
        *common = a & b;
        total += u64::from(common.count_ones());
    }
    total as u32
}
