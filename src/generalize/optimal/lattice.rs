//! The checked problem, and the loss of each level of each hierarchy.

use rayon::prelude::*;

use super::Dimension;
use crate::disclosure::{Criteria, Entries, Reference, rows_by_class};
use crate::error::require;
use crate::generalize::loss::Scale;
use crate::{Result, Stop};

/// Bounds the memory of the nodes and regions that wait in a search.
const MOST_COLUMNS: usize = 256;

pub struct Level<'a> {
    pub group_of: &'a [u32],
    pub groups: usize,
    /// For each group, its number of values less one.
    spread: Vec<u32>,
    /// The sum of the spreads of all rows.
    total: u64,
}

impl Level<'_> {
    pub fn spread(&self, code: u32) -> u64 {
        self.spread[self.group_of[code as usize] as usize].into()
    }
}

pub struct Lattice<'a> {
    pub dimensions: &'a [Dimension<'a>],
    /// By column, then by level.
    pub levels: Vec<Vec<Level<'a>>>,
    pub entries: Entries<'a>,
    pub rows: u64,
    pub criteria: Criteria,
    /// Of the whole table; empty without t.
    pub references: Vec<Reference>,
    pub scale: Scale,
    pub stop: &'a Stop,
}

impl<'a> Lattice<'a> {
    pub fn new(
        dimensions: &'a [Dimension<'a>],
        entries: &Entries<'a>,
        criteria: &Criteria,
        stop: &'a Stop,
    ) -> Result<Self> {
        let rows = entries.check()?;
        let entries = criteria.narrow(entries)?;
        require(dimensions.len() <= MOST_COLUMNS, "There can be at most 256 quasi-identifiers.")?;
        let levels = dimensions.par_iter().map(|of| levels(of, entries.rows, stop));
        let levels = levels.collect::<Result<_>>()?;
        let columns: Vec<_> = dimensions.iter().map(|of| (of.weight, of.levels[0].len())).collect();
        let scale = Scale::new(&columns, rows)?;
        let references = criteria.t.map(|_| Reference::all(&entries, 0..entries.rows.len()));
        let (criteria, references) = (*criteria, references.unwrap_or_default());
        Ok(Self { dimensions, levels, entries, rows, criteria, references, scale, stop })
    }

    pub fn top(&self) -> Vec<usize> {
        self.levels.iter().map(|levels| levels.len() - 1).collect()
    }

    pub fn nodes(&self) -> f64 {
        self.levels.iter().map(|levels| levels.len() as f64).product()
    }

    /// The level of each column at `node`.
    pub fn at(&self, node: &[usize]) -> impl Iterator<Item = &Level<'a>> {
        self.levels.iter().zip(node).map(|(levels, &level)| &levels[level])
    }

    /// The loss of one column at `level` if no row is suppressed. It never falls as the level rises.
    pub fn column_loss(&self, column: usize, level: usize) -> u128 {
        self.scale.unit[column] * u128::from(self.levels[column][level].total)
    }

    /// The loss at `node` if no row is suppressed.
    pub fn loss(&self, node: &[usize]) -> u128 {
        node.iter().enumerate().map(|(column, &level)| self.column_loss(column, level)).sum()
    }
}

fn levels<'a>(dimension: &Dimension<'a>, rows: &[u32], stop: &Stop) -> Result<Vec<Level<'a>>> {
    let mut below = dimension.levels.first().copied().unwrap_or_default();
    let values = below.len();
    let under_values = |codes: &[u32]| (codes.iter().copied().max().unwrap_or(0) as usize) < values;
    require(dimension.codes.len() == rows.len(), "Every entry needs a code in every column.")?;
    require(under_values(dimension.codes), "A code is missing from its hierarchy.")?;
    require(below.iter().map(|&code| code as usize).eq(0..values), "Level 0 must keep each code.")?;
    let rows_of_code = rows_by_class(dimension.codes, values, rows, stop)?;

    let check = |&group_of: &&'a [u32]| {
        stop.check()?;
        require(group_of.len() == values, "Each level needs a group for every code.")?;
        require(under_values(group_of), "The groups of a level must be dense.")?;
        let groups = group_of.iter().max().map_or(0, |&last| last as usize + 1);
        let mut parent = vec![None; values];
        let mut spread = vec![u32::MAX; groups];
        for (&child, &group) in below.iter().zip(group_of) {
            let nested = *parent[child as usize].get_or_insert(group) == group;
            require(nested, "A level splits a group of the level below.")?;
            spread[group as usize] = spread[group as usize].wrapping_add(1);
        }
        below = group_of;
        let of_code =
            |(&group, &rows): (&u32, &u32)| u64::from(spread[group as usize]) * u64::from(rows);
        let total = group_of.iter().zip(&rows_of_code).map(of_code).sum();
        Ok(Level { group_of, groups, spread, total })
    };
    require(dimension.lowest < dimension.levels.len(), "The lowest level does not exist.")?;
    let mut levels = dimension.levels.iter().map(check).collect::<Result<Vec<_>>>()?;
    Ok(levels.split_off(dimension.lowest))
}
