use super::*;
use crate::Error;
use crate::disclosure::Diversity;
use crate::disclosure::tests::{Dice, Sample, classes_by, measure_whole};

fn run(ranks: &[Vec<u32>], entries: &Entries, wanted: &Criteria) -> Result<Option<Partition>> {
    let axes: Vec<_> = ranks.iter().map(|ranks| Axis { ranks, weight: 1.0 }).collect();
    mondrian(&axes, entries, wanted, &Stop::default())
}

fn only_k(k: u32) -> Criteria {
    Criteria { k, l: None, t: None }
}

fn assert_measures_up(partition: &Partition, entries: &Entries, wanted: &Criteria) {
    let c = if let Some((_, Diversity::Recursive { c })) = wanted.l { c } else { 1.0 };
    let found = measure_whole(&partition.of_entry, entries, c).unwrap();
    assert!(found.people.unwrap_or(found.rows).iter().all(|&size| size >= wanted.k.into()));
    for worst in found.sensitive {
        assert!(wanted.t.is_none_or(|t| worst.t <= t));
        assert!(wanted.l.is_none_or(|(l, kind)| match kind {
            Diversity::Distinct => worst.distinct_l >= l,
            Diversity::Entropy => worst.entropy_l >= l.into(),
            Diversity::Recursive { .. } => worst.recursive_l >= l,
        }));
    }
}

#[test]
fn classes_pass_and_are_tight_disjoint_boxes() {
    let mut dice = Dice(7);
    for _ in 0..1000 {
        let len = 1 + dice.below(150) as usize;
        let axes = (0..=dice.below(3)).map(|_| {
            let values = dice.pick(&[1, 2, 7, 100, u32::MAX]);
            dice.column(len, values)
        });
        let axes: Vec<_> = axes.collect();
        let (sample, wanted) = (Sample::new(&mut dice, len), dice.criteria());
        let table: Vec<_> = (0..len).collect();
        let found = run(&axes, &sample.entries(), &wanted).unwrap();
        assert_eq!(found.is_some(), sample.passes(&table, &table, &wanted));
        let Some(found) = found else { continue };
        assert_measures_up(&found, &sample.entries(), &wanted);

        let Partition { of_entry, low, high, .. } = &found;
        let monotone = wanted.t.is_none() && wanted.l.is_none_or(|l| l.1 == Diversity::Distinct);
        let (mut loss, mut squares) = (0.0, 0);
        for (class, members) in classes_by(len, |at| of_entry[at]).iter().enumerate() {
            let rows = sample.rows_of(members);
            squares += u64::from(rows * rows);
            let apart = |o| (0..axes.len()).any(|a| high[a][o] < low[a][class]);
            assert!((0..class).all(apart));
            for (axis, ranks) in axes.iter().enumerate() {
                let own = members.iter().map(|&at| ranks[at]);
                assert_eq!(own.clone().min(), Some(low[axis][class]));
                assert_eq!(own.clone().max(), Some(high[axis][class]));
                let others = ranks.iter().copied().fold(1, u32::max);
                let width = f64::from(high[axis][class] - low[axis][class]) / f64::from(others);
                loss += width * f64::from(rows);
                let allowed = |last| {
                    let (left, right): (Vec<_>, _) =
                        members.iter().partition(|&&e| ranks[e] <= last);
                    [left, right].iter().all(|side| sample.passes(side, &table, &wanted))
                };
                assert!(!(monotone && own.clone().any(allowed)));
            }
        }
        let cells = f64::from(sample.rows_of(&table)) * axes.len() as f64;
        assert!((found.loss - loss / cells).abs() < 1e-12);
        assert_eq!(found.discernibility, squares);
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    let mut dice = Dice(8);
    let axes = [50_000, 90, 3].map(|values| dice.column(60_000, values));
    let sample = Sample::new(&mut dice, 60_000);
    let wanted = Criteria { k: 5, l: Some((2, Diversity::Distinct)), t: Some(0.4) };
    let [one, four] = [1, 4].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| run(&axes, &sample.entries(), &wanted)).unwrap().unwrap()
    });
    assert!(one == four && one.low[0].len() > 1000);
    assert_measures_up(&one, &sample.entries(), &wanted);
}

#[test]
fn the_heavier_axis_is_cut_at_the_median_row() {
    let entries = Entries { rows: &[3, 1, 1, 1], person: None, sensitive: vec![] };
    let cut = |weight| {
        let axes =
            [Axis { ranks: &[0, 1, 2, 3], weight }, Axis { ranks: &[1, 0, 0, 0], weight: 1.0 }];
        mondrian(&axes, &entries, &only_k(2), &Stop::default()).unwrap().unwrap().of_entry
    };
    assert_eq!((cut(2.0), cut(0.5)), (vec![0, 1, 1, 1], vec![1, 0, 0, 0]));
}

#[test]
fn malformed_axes_are_refused_and_a_raised_stop_is_heeded() {
    let entries = Entries { rows: &[1; 2], person: None, sensitive: vec![] };
    for (ranks, k) in [(vec![], 1), (vec![vec![0]], 1), (vec![vec![0, 1]], 0)] {
        assert!(matches!(run(&ranks, &entries, &only_k(k)), Err(Error::Invalid(_))));
    }
    let (axes, stop) = ([Axis { ranks: &[0, 1], weight: 1.0 }], Stop::default());
    stop.raise();
    assert_eq!(mondrian(&axes, &entries, &only_k(1), &stop), Err(Error::Interrupted));
}
