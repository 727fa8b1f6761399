use super::*;
use crate::noise::Source;

const SIZES: [usize; 7] = [2, 2, 3, 1, 7, 40, 300];

/// Lopsided columns: each code is the least of a few draws.
fn columns(rows: usize, seed: u64) -> Vec<Vec<u16>> {
    let mut random = Source::seeded(seed).stream(0);
    let mut code =
        |size: usize| (0..size % 3 + 1).map(|_| random.below(size as u64)).min().unwrap();
    SIZES
        .iter()
        .map(|&size| (0..rows).map(|_| (code(size) as u16 + 1) % size as u16).collect())
        .collect()
}

fn marginals() -> Vec<Marginal> {
    let subset =
        |mask: usize| (0..7).map(move |at| (at + mask) % 7).filter(move |c| mask >> c & 1 == 1);
    (0..128).map(|mask| subset(mask).collect()).collect()
}

#[test]
fn every_marginal_equals_a_plain_count() {
    for rows in [0, 1, 63, 3000] {
        let columns = columns(rows, 1);
        let mut expected = Vec::new();
        for marginal in marginals() {
            let mut cells = vec![0; marginal.iter().map(|&c| SIZES[c]).product()];
            let cell = |row: usize| {
                marginal.iter().fold(0, |at, &c| at * SIZES[c] + columns[c][row] as usize)
            };
            (0..rows).for_each(|row| cells[cell(row)] += 1);
            expected.extend(cells);
        }
        let table = Table::new(columns, &SIZES).unwrap();
        assert!(table.count(&marginals(), &Stop::default()).unwrap() == expected);
    }
}

#[test]
fn one_row_moves_no_score_by_more_than_its_sensitivity() {
    let (stop, families) = (&Stop::default(), &marginals()[1..64]);
    let shares: Vec<_> =
        SIZES.iter().map(|&size| vec![(UNIT as usize / size) as u16; size]).collect();
    let sample = Table::new(columns(500, 2), &SIZES).unwrap();
    let scores = |rows: usize| {
        let head = columns(40, 3).iter().map(|codes| codes[..rows].to_vec()).collect();
        let (table, mut candidates) = (Table::new(head, &SIZES).unwrap(), Candidates::default());
        let counts: Vec<u64> =
            table.count(families, stop).unwrap().into_iter().map(u64::from).collect();
        candidates.extend(families.to_vec(), &counts, &SIZES).unwrap();
        let gains = candidates.gains((&sample, 1.0), 30.0, 2.0, stop).unwrap();
        let dependence = dependence_scores(&table, families, &shares, stop).unwrap();
        assert_eq!(scores_of_counts(&counts, families, &shares).unwrap(), dependence);
        [gains, dependence]
    };
    let mut most = [0, 0];
    for rows in 0..40 {
        for (most, (before, after)) in
            most.iter_mut().zip(scores(rows).iter().zip(scores(rows + 1)))
        {
            *most = before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(*most, i64::max);
        }
    }
    assert_eq!(most[0], UNIT);
    assert!(UNIT < most[1] && most[1] <= 2 * UNIT);
}

#[test]
fn bad_codes_and_marginals_are_refused() {
    assert!(Table::new(vec![vec![0, 2]], &[2]).is_err());
    let table = Table::new(columns(5, 0), &SIZES).unwrap();
    for marginal in [vec![7], vec![1, 1]] {
        assert!(table.count(&[marginal], &Stop::default()).is_err());
    }
}

#[test]
fn a_peak_among_empty_cells_counts_and_keeps_the_sensitivity() {
    let gain = |rows: i64| {
        let cells = std::iter::repeat_n(-UNIT, 1000).chain([rows * UNIT]);
        scores::whole_or_peaks(cells, 4.0)
    };
    assert_eq!([gain(0), gain(2000)], [-240 * UNIT, (2000 - 10 - 240) * UNIT]);
    assert!((-2000..2000).all(|rows| (gain(rows + 1) - gain(rows)).abs() <= UNIT));
}
