use std::collections::HashSet;

use super::*;

struct Table {
    rows: Vec<u32>,
    places: Vec<Vec<u32>>,
    person: Vec<u32>,
    illness: Vec<u32>,
}

fn table(len: usize, random: &mut Stream) -> Table {
    let mut draw = |below: u64| (0..len).map(|_| random.below(below) as u32).collect::<Vec<_>>();
    let rows = draw(9).into_iter().map(|x| if x < 7 { 1 } else { x }).collect();
    Table { rows, places: vec![draw(16), draw(16), draw(4)], person: draw(40), illness: draw(4) }
}

/// Clusters by labels and by means, with each entry as a class of its own.
fn both(table: &Table, entries: &Entries, criteria: &Criteria, seed: u64) -> [Option<Groups>; 2] {
    let levels = [0, 2, 4].map(|shift| (0..16).map(|place| place >> shift).collect::<Vec<u32>>());
    let levels = || levels.iter().map(Vec::as_slice).collect();
    let trees = table.places.iter().map(|places| Tree {
        places,
        levels: levels(),
        weight: 1.0,
        blank: None,
    });
    let points: Vec<_> = (0..16).map(|place| place as f32).collect();
    let axes: Vec<_> =
        table.places.iter().map(|codes| Embedding { codes, points: &points }).collect();
    let classes: Vec<_> = (0..table.rows.len() as u32).collect();
    let start = Start { classes: &classes, strata: &[], merge_only: false };
    let (source, stop) = (Source::seeded(seed), Stop::default());
    let trees =
        Trees::new(trees.collect(), Penalties { inexact: 0.1, first_change: 0.1, decoys: 0.1 })
            .unwrap();
    [
        cluster(&trees, entries, start, criteria, &source, &stop).unwrap(),
        cluster(&Means::new(&axes).unwrap(), entries, start, criteria, &source, &stop).unwrap(),
    ]
}

#[test]
fn every_row_is_in_one_group_and_every_group_passes() {
    use crate::disclosure::{Diversity, Sensitive};
    for seed in 0..24 {
        let random = &mut Source::seeded(seed).stream(9);
        let table = table([9, 60, 150][seed as usize % 3], random);
        let (by_person, l) = (seed % 2 == 1, [None, Some(3)][seed as usize / 12]);
        let k = 2 + random.below(5) as u32;
        let criteria = Criteria { k, l: l.map(|l| (l, Diversity::Distinct)), t: None };
        let entries = Entries {
            rows: &table.rows,
            person: by_person.then_some(&table.person),
            sensitive: vec![Sensitive { codes: &table.illness, ordered: false }],
        };
        for groups in both(&table, &entries, &criteria, seed) {
            let (groups, mut rows) = (groups.unwrap(), vec![0; table.rows.len()]);
            groups.pieces.iter().for_each(|piece| rows[piece.entry as usize] += piece.rows);
            assert_eq!(rows, table.rows);
            for pieces in (0..groups.ends.len()).map(|group| groups.get(group)) {
                let distinct = |codes: &[u32]| {
                    let held = pieces.iter().map(|piece| codes[piece.entry as usize]);
                    held.collect::<HashSet<_>>().len() as u32
                };
                assert!(pieces.iter().map(|piece| piece.rows).sum::<u32>() >= k);
                assert!(!by_person || distinct(&table.person) >= k);
                assert!(distinct(&table.illness) >= l.unwrap_or(1));
            }
        }
    }
}

#[test]
fn a_table_that_fails_as_one_class_has_no_groups() {
    let table = table(5, &mut Source::seeded(0).stream(9));
    let entries = Entries { rows: &table.rows, person: None, sensitive: Vec::new() };
    assert_eq!(both(&table, &entries, &Criteria { k: 99, l: None, t: None }, 0), [None, None]);
}

#[test]
fn each_row_of_an_entry_is_as_likely_to_be_the_one_that_is_lent() {
    let mut lent = [0i32; 4];
    for seed in 0..4000 {
        let source = Source::seeded(seed);
        let pieces = deal(&[0, 0, 0, 0, 1], &[0, 1, 0], &[3, 1, 1], &source, &Stop::default());
        let pieces = pieces.unwrap();
        assert_eq!((pieces.iter().filter(|&&piece| piece == 0).count(), pieces[4]), (3, 1));
        lent[pieces.iter().position(|&piece| piece == 2).unwrap()] += 1;
    }
    assert!(lent.iter().all(|count| (count - 1000).abs() < 120));
}
