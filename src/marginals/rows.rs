//! Counts row by row.

use multiversion::multiversion;

use super::Table;
use super::pick::Picked;

/// The rows where the lead column does not have its commonest code, in the columns asked for.
pub(super) struct Uncommon<'a> {
    table: &'a Table,
    columns: Vec<Option<Vec<u16>>>,
}

impl<'a> Uncommon<'a> {
    pub fn new(table: &'a Table, lead: usize, wanted: impl Iterator<Item = usize>) -> Self {
        let lead = &table.columns[lead];
        let picked = std::cell::LazyCell::new(|| Picked::uncommon(lead));
        let mut columns = vec![None; table.columns.len()];
        for column in wanted {
            columns[column].get_or_insert_with(|| picked.of(&table.columns[column].codes));
        }
        Self { table, columns }
    }

    pub fn count(&self, marginal: &[usize], cells: &mut [u32]) {
        let column =
            |&c: &usize| (self.columns[c].as_deref().unwrap_or(&[]), self.table.columns[c].size);
        count(&marginal.iter().map(column).collect::<Vec<_>>(), cells);
    }
}

/// Adds each row of some columns, given with their sizes, to its cell.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn count(columns: &[(&[u16], usize)], cells: &mut [u32]) {
    const BLOCK: usize = 1024;
    let mut keys = [0u32; BLOCK];
    for start in (0..columns[0].0.len()).step_by(BLOCK) {
        let keys = &mut keys[..BLOCK.min(columns[0].0.len() - start)];
        keys.iter_mut().zip(&columns[0].0[start..]).for_each(|(key, &code)| *key = code.into());
        for &(codes, size) in &columns[1..] {
            for (key, &code) in keys.iter_mut().zip(&codes[start..]) {
                *key = *key * size as u32 + u32::from(code);
            }
        }
        let (eights, rest) = keys.as_chunks::<8>();
        for eight in eights {
            eight.iter().for_each(|&key| cells[key as usize] += 1);
        }
        rest.iter().for_each(|&key| cells[key as usize] += 1);
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn greatest(codes: &[u16]) -> u16 {
    codes.iter().fold(0, |most, &code| code.max(most))
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn other_than(codes: &[u16], mode: u16) -> usize {
    let in_block = |block: &[u16]| block.iter().map(|&code| u16::from(code != mode)).sum::<u16>();
    codes.chunks(1 << 15).map(|block| usize::from(in_block(block))).sum()
}
