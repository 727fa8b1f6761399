//! A Bayesian network, the form in which every model is kept, and sampling from it.

use multiversion::multiversion;
use rayon::prelude::*;

use super::MarkovRandomField;
use crate::discretize::{BLOCK, Dice, alias_table};
use crate::error::require;
use crate::machine::{pieces, zeroed};
use crate::marginals::Marginal;
use crate::noise::Source;
use crate::{Result, Stop};

/// Each batch is rounded on its own, from a stream of its own.
const BATCH: usize = 1 << 16;
/// From this many rows on, chance moves a count too little for rounding to be worth its time.
const INDEPENDENT_ROWS: usize = 1 << 22;

#[derive(Clone)]
pub struct Conditional {
    pub child: usize,
    pub parents: Vec<usize>,
    /// Row-major over the parents, then the child. A row of zeros is uniform.
    pub weights: Vec<f32>,
}

pub struct Network {
    sizes: Vec<usize>,
    shown: usize,
    conditionals: Vec<Conditional>,
}

impl Network {
    /// Each column has one conditional, after those of its parents. Columns beyond the `shown` sizes
    /// are hidden: they are drawn, and left out of a sample.
    pub fn new(shown: &[usize], mut conditionals: Vec<Conditional>) -> Result<Self> {
        let mut sizes = shown.to_vec();
        sizes.resize(shown.len().max(conditionals.len()), 0);
        for Conditional { child, parents, weights } in &conditionals {
            let size = |&parent: &usize| sizes.get(parent).copied().unwrap_or(0);
            let rows = parents.iter().map(size).fold(1, usize::saturating_mul);
            if (shown.len()..sizes.len()).contains(child) {
                sizes[*child] = weights.len().checked_div(rows).unwrap_or(0);
            }
        }
        let mut placed = vec![false; sizes.len()];
        let mut valid = !shown.is_empty()
            && conditionals.len() == sizes.len()
            && sizes.iter().all(|s| (1..=0xffff).contains(s));
        for Conditional { child, parents, weights } in &conditionals {
            let cells = |cells: usize, &parent: &usize| cells.saturating_mul(sizes[parent]);
            valid = valid
                && parents.iter().all(|&parent| placed.get(parent) == Some(&true))
                && placed.get_mut(*child).is_some_and(|placed| !std::mem::replace(placed, true))
                && parents.iter().fold(sizes[*child], cells) == weights.len()
                && u32::try_from(weights.len()).is_ok()
                && weights.iter().all(|weight| (0.0..=f32::MAX).contains(weight));
        }
        require(valid, "The tables of the model do not form a network.")?;
        for Conditional { child, weights, .. } in &mut conditionals {
            for row in weights.chunks_exact_mut(sizes[*child]) {
                let (total, even) = (row.iter().map(|&w| f64::from(w)).sum::<f64>(), row.len());
                let share =
                    |w: f32| if total > 0.0 { f64::from(w) / total } else { 1.0 / even as f64 };
                row.iter_mut().for_each(|weight| *weight = share(*weight) as f32);
            }
        }
        Ok(Self { sizes, shown: shown.len(), conditionals })
    }

    /// The network of the rows that meet a condition, given its `chances` in the cells of some
    /// marginals. `None` if exact inference would take over `max_cells`.
    pub fn given(
        &self,
        chances: &[(Marginal, Vec<f32>)],
        max_cells: usize,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        let mut field = MarkovRandomField::new(&self.sizes, max_cells)?;
        let mut affected = vec![false; self.sizes.len()];
        for (columns, chances) in chances {
            field.fix(columns.clone(), chances)?;
            columns.iter().for_each(|&column| affected[column] = true);
        }
        // A column that is no ancestor of the condition's keeps its conditional.
        for Conditional { child, parents, weights } in self.conditionals.iter().rev() {
            if affected[*child] {
                parents.iter().for_each(|&parent| affected[parent] = true);
                field.fix([parents, &[*child][..]].concat(), weights)?;
            }
        }
        if !field.fits(&[]) {
            return Ok(None);
        }
        let mut conditionals = field.fit(1.0, 0, stop)?;
        conditionals.retain(|conditional| affected[conditional.child]);
        conditionals.extend(self.conditionals.iter().filter(|c| !affected[c.child]).cloned());
        Self::new(&self.sizes[..self.shown], conditionals).map(Some)
    }

    /// The codes of `rows` rows, column by column.
    ///
    /// Among the rows that share their parents' codes, each code appears its expected number of
    /// times, rounded up or down at random. That has far less variance than independent draws,
    /// which only a very large sample is made of.
    pub fn sample(&self, rows: usize, source: &Source, stop: &Stop) -> Result<Vec<Vec<u16>>> {
        let mut columns = (0..self.shown).map(|_| zeroed(rows)).collect::<Result<Vec<_>>>()?;
        let batch = rows.div_ceil(rows.div_ceil(BATCH).max(1)).max(1);
        let mut batches: Vec<Vec<&mut [u16]>> =
            (0..rows.div_ceil(batch)).map(|_| Vec::new()).collect();
        for column in &mut columns {
            batches.iter_mut().zip(column.chunks_mut(batch)).for_each(|(all, part)| all.push(part));
        }
        let aliases: Vec<_> = (self.conditionals.par_iter())
            .map(|conditional| (rows >= INDEPENDENT_ROWS).then(|| self.aliases(conditional)))
            .collect();
        batches.into_par_iter().enumerate().try_for_each(|(number, shown)| {
            let mut hidden = vec![vec![0; shown[0].len()]; self.sizes.len() - self.shown];
            let mut columns: Vec<&mut [u16]> = shown.into_iter().map(|codes| &mut *codes).collect();
            columns.extend(hidden.iter_mut().map(Vec::as_mut_slice));
            let mut dice = Dice::new(source, number);
            self.conditionals.iter().zip(&aliases).try_for_each(|(conditional, aliases)| {
                match aliases {
                    Some(aliases) => {
                        draw_each(&self.sizes, conditional, aliases, &mut columns, &mut dice)
                    }
                    None => self.draw_rounded(conditional, &mut columns, &mut dice),
                }
                stop.check()
            })
        })?;
        Ok(columns)
    }

    /// Walker's alias table for each row of the weights. An entry has its alias in the low bits of
    /// its threshold, which are finer than a draw can tell.
    fn aliases(&self, Conditional { child, weights, .. }: &Conditional) -> Vec<u32> {
        let size = self.sizes[*child];
        let heights = |row: &[f32]| row.iter().map(|&w| f64::from(w) * size as f64).collect();
        let tables = weights.chunks_exact(size).flat_map(|row| alias_table(heights(row)));
        tables.map(|(threshold, alias)| threshold & !alias_bits(size) | alias as u32).collect()
    }

    fn draw_rounded(&self, conditional: &Conditional, columns: &mut [&mut [u16]], dice: &mut Dice) {
        let (size, rows) = (self.sizes[conditional.child], columns[0].len());
        let mut groups = vec![0u32; rows];
        find_groups(&self.sizes, conditional, (columns, 0), &mut groups);
        // For each group, where its pile of codes starts and how many are left in it.
        let mut piles = vec![(0u32, 0u32); conditional.weights.len() / size];
        groups.iter().for_each(|&group| piles[group as usize].1 += 1);
        let mut codes = Vec::with_capacity(rows);
        for (pile, weights) in piles.iter_mut().zip(conditional.weights.chunks_exact(size)) {
            pile.0 = codes.len() as u32;
            if pile.1 > 0 {
                round(weights, pile.1 as usize, dice.unit(), &mut codes);
            }
        }
        for (code, &group) in columns[conditional.child].iter_mut().zip(&groups) {
            let (start, left) = &mut piles[group as usize];
            let pick = (*start + (((dice.roll() >> 32) * u64::from(*left)) >> 32) as u32) as usize;
            *left -= 1;
            *code = codes[pick];
            codes[pick] = codes[(*start + *left) as usize];
        }
    }
}

fn alias_bits(size: usize) -> u32 {
    size.next_power_of_two() as u32 - 1
}

/// Writes, over zeros, the row of the weights that each row from `first` on draws from.
#[inline(always)]
fn find_groups(
    sizes: &[usize],
    conditional: &Conditional,
    (columns, first): (&[&mut [u16]], usize),
    groups: &mut [u32],
) {
    for &parent in &conditional.parents {
        let radix = sizes[parent] as u32;
        for (group, &code) in groups.iter_mut().zip(&columns[parent][first..]) {
            *group = *group * radix + u32::from(code);
        }
    }
}

/// Draws each row on its own. Only the look-up of an entry is not done for eight rows at once.
#[multiversion(targets("x86_64+avx2+bmi2"))]
fn draw_each(
    sizes: &[usize],
    conditional: &Conditional,
    aliases: &[u32],
    columns: &mut [&mut [u16]],
    dice: &mut Dice,
) {
    let (size, low) = (sizes[conditional.child] as u32, alias_bits(sizes[conditional.child]));
    let (mut dies, mut own) = ([0; BLOCK], [0; BLOCK]);
    for rows in pieces(0..columns[0].len(), BLOCK) {
        let mut entries = [0; BLOCK];
        find_groups(sizes, conditional, (columns, rows.start), &mut entries);
        dice.fill(&mut dies);
        for ((entry, own), &die) in entries.iter_mut().zip(&mut own).zip(&dies) {
            *own = ((u64::from(die) * u64::from(size)) >> 32) as u32;
            *entry = *entry * size + *own;
        }
        for entry in &mut entries {
            *entry = aliases[*entry as usize];
        }
        let drawn = entries.iter().zip(&own).zip(&dies);
        for (code, ((&entry, &own), &die)) in columns[conditional.child][rows].iter_mut().zip(drawn)
        {
            *code = if die.wrapping_mul(size) < entry & !low { own } else { entry & low } as u16;
        }
    }
}

/// Appends `count` codes by systematic sampling from `offset` in [0, 1). The `shares` sum to one.
fn round(shares: &[f32], count: usize, offset: f64, codes: &mut Vec<u16>) {
    let (start, mut reached) = (codes.len(), offset);
    let mut next = 1.0;
    for (&share, code) in shares.iter().zip(0..) {
        reached += f64::from(share) * count as f64;
        if reached >= next {
            let filled = count.min(reached as usize);
            codes.resize(start + filled, code);
            if filled == count {
                return;
            }
            next = (filled + 1) as f64;
        }
    }
    // The shares may sum to a little less than one.
    let likeliest = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]));
    codes.resize(start + count, likeliest.unwrap_or(0) as u16);
}
