//! The checked problem, and the loss of each level of each hierarchy.

use rayon::prelude::*;

use super::Dimension;
use crate::disclosure::Criteria;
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
    total: u128,
}

impl Level<'_> {
    pub fn spread(&self, code: u32) -> u64 {
        self.spread[self.group_of[code as usize] as usize].into()
    }
}

pub struct Lattice<'a> {
    /// By column, then by level.
    pub levels: Vec<Vec<Level<'a>>>,
    pub rows: u64,
    pub criteria: Criteria,
    pub scale: Scale,
}

impl<'a> Lattice<'a> {
    pub fn new(dimensions: &[Dimension<'a>], criteria: &Criteria, stop: &Stop) -> Result<Self> {
        criteria.check()?;
        require(dimensions.len() <= MOST_COLUMNS, "There can be at most 256 quasi-identifiers.")?;
        let rows_of = |of: &Dimension| of.rows.iter().map(|&rows| u128::from(rows)).sum::<u128>();
        let rows = dimensions.first().map_or(1, rows_of);
        require(0 < rows && rows < 1 << 37, "The number of rows is out of range.")?;
        require(dimensions.iter().all(|of| rows_of(of) == rows), "The columns differ in rows.")?;
        let levels = dimensions.par_iter().map(|of| levels(of, stop)).collect::<Result<_>>()?;
        let columns: Vec<_> = dimensions.iter().map(|of| (of.weight, of.rows.len())).collect();
        let (rows, criteria) = (rows as u64, *criteria);
        Ok(Self { levels, rows, criteria, scale: Scale::new(&columns, rows)? })
    }

    pub fn top(&self) -> Vec<usize> {
        self.levels.iter().map(|levels| levels.len() - 1).collect()
    }

    /// The level of each column at `node`.
    pub fn at(&self, node: &[usize]) -> impl Iterator<Item = &Level<'a>> {
        self.levels.iter().zip(node).map(|(levels, &level)| &levels[level])
    }

    /// The loss of one column at `level` if no row is suppressed. It never falls as the level rises.
    pub fn column_loss(&self, column: usize, level: usize) -> u128 {
        self.scale.unit[column] * self.levels[column][level].total
    }

    /// The loss at `node` if no row is suppressed.
    pub fn loss(&self, node: &[usize]) -> u128 {
        node.iter().enumerate().map(|(column, &level)| self.column_loss(column, level)).sum()
    }
}

fn levels<'a>(dimension: &Dimension<'a>, stop: &Stop) -> Result<Vec<Level<'a>>> {
    let mut below = dimension.levels.first().copied().unwrap_or_default();
    let values = below.len();
    let under_values = |codes: &[u32]| (codes.iter().copied().max().unwrap_or(0) as usize) < values;
    require(dimension.rows.len() == values, "Level 0 needs a group for every code.")?;
    require(below.iter().map(|&code| code as usize).eq(0..values), "Level 0 must keep each code.")?;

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
            |(&group, &rows): (&u32, &u64)| u128::from(spread[group as usize]) * u128::from(rows);
        let total = group_of.iter().zip(dimension.rows).map(of_code).sum();
        Ok(Level { group_of, groups, spread, total })
    };
    dimension.levels.iter().map(check).collect()
}
