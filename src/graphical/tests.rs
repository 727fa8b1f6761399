use num_rational::BigRational;

use super::tree::Tree;
use super::*;
use crate::Stop;
use crate::marginals::Table;
use crate::noise::{Source, Stream};

const SIZES: [usize; 7] = [2, 3, 9, 1, 2, 10, 2];

/// The cell of `columns` that each cell of the whole table falls in.
fn cells_of(columns: &[usize]) -> impl Iterator<Item = usize> {
    let code = |cell: usize, c: usize| cell / SIZES[c + 1..].iter().product::<usize>() % SIZES[c];
    let cells = 0..SIZES.iter().product();
    cells.map(move |cell| columns.iter().fold(0, |at, &c| at * SIZES[c] + code(cell, c)))
}

fn project(joint: &[f64], columns: &[usize]) -> Vec<f64> {
    let mut sums = vec![0.0; columns.iter().map(|&c| SIZES[c]).product()];
    cells_of(columns).zip(joint).for_each(|(at, p)| sums[at] += p);
    sums
}

/// Random factors, their potentials, and the distribution that they define.
fn random_field(random: &mut Stream) -> (Vec<Vec<usize>>, Vec<Vec<f64>>, Vec<f64>) {
    let (mut factors, mut potentials) = (Vec::new(), Vec::new());
    let mut joint = vec![1.0; SIZES.iter().product()];
    for _ in 0..1 + random.below(12) {
        let mut all: Vec<usize> = (0..SIZES.len()).collect();
        let len = 1 + random.below(3);
        let columns: Vec<_> =
            (0..len).map(|_| all.remove(random.below(all.len() as u64) as usize)).collect();
        let potential: Vec<f64> =
            project(&joint, &columns).iter().map(|_| 0.05 + random.unit()).collect();
        joint.iter_mut().zip(cells_of(&columns)).for_each(|(p, at)| *p *= potential[at]);
        factors.push(columns);
        potentials.push(potential);
    }
    let sum: f64 = joint.iter().sum();
    (factors, potentials, joint.iter().map(|p| p / sum).collect())
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum()
}

#[test]
fn message_passing_equals_brute_force() {
    let mut random = Source::seeded(1).stream(0);
    for _ in 0..200 {
        let (factors, potentials, joint) = random_field(&mut random);
        let mut graph = Graph::new(&SIZES);
        factors.iter().for_each(|columns| graph.link(columns));
        let factors: Vec<&[usize]> = factors.iter().map(Vec::as_slice).collect();
        let mut tree = Tree::new(&factors, &graph.cliques(1e9).unwrap(), &SIZES);
        tree.calibrate(|factor, cells| cells.copy_from_slice(&potentials[factor]));
        let marginals =
            factors.iter().enumerate().map(|(at, &columns)| (columns, tree.marginal(at)));
        for (columns, found) in marginals.chain(tree.cliques()) {
            assert!(distance(found, &project(&joint, columns)) < 1e-12);
        }
    }
}

#[test]
fn a_field_is_recovered_from_its_marginals_and_sampled() {
    let (mut random, stop, rows) = (Source::seeded(2).stream(0), &Stop::default(), 200_000);
    for _ in 0..10 {
        let (factors, _, joint) = random_field(&mut random);
        let mut field = MarkovRandomField::new(&SIZES, 1 << 20).unwrap();
        for columns in factors {
            let counts = project(&joint, &columns).iter().map(|p| p * 1e6).collect();
            field.measure(columns, counts, 1.0).unwrap();
        }
        let network = Network::new(&SIZES, field.fit(1e6, 500, stop).unwrap()).unwrap();
        let table = Table::new(network.sample(rows, &Source::seeded(3), stop).unwrap(), &SIZES);
        let counts = table.unwrap().count(&[vec![0, 1, 2, 4, 6]], stop).unwrap();
        let shares: Vec<f64> = counts.iter().map(|&count| f64::from(count) / rows as f64).collect();
        assert!(distance(&shares, &project(&joint, &[0, 1, 2, 4, 6])) < 0.03);
    }
}

#[test]
fn conflicting_measurements_are_weighed_by_their_precision() {
    let mut field = MarkovRandomField::new(&[2, 2], 100).unwrap();
    field.measure(vec![0], vec![60.0, 40.0], 20.0).unwrap();
    field.measure(vec![0, 1], vec![15.0, 15.0, 35.0, 35.0], 20.0).unwrap();
    let network = Network::new(&[2, 2], field.fit(100.0, 300, &Stop::default()).unwrap()).unwrap();
    let codes = network.sample(10_000, &Source::seeded(0), &Stop::default()).unwrap();
    // The sum of two cells has twice the variance: (2 * 60 + 30) / 3 = 50.
    assert!(codes[0].iter().filter(|&&code| code == 0).count().abs_diff(5000) < 60);
}

#[test]
fn sampling_rounds_expected_counts_and_never_draws_a_zero_weight() {
    let root = Conditional { child: 0, parents: vec![], weights: vec![0.0, 1.0, 0.0, 2.0, 0.0] };
    let network = Network::new(&[5], vec![root]).unwrap();
    for seed in 0..20 {
        let codes = network.sample(100, &Source::seeded(seed), &Stop::default()).unwrap().remove(0);
        let count = |wanted| codes.iter().filter(|&&code| code == wanted).count();
        assert!(matches!((count(1), count(3)), (33, 67) | (34, 66)));
    }
}

#[test]
fn a_very_large_sample_follows_the_weights_and_leaves_out_hidden_columns() {
    let hidden = Conditional { child: 1, parents: vec![], weights: vec![1.0, 3.0] };
    let weights = vec![1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 2.0];
    let network =
        Network::new(&[4], vec![hidden, Conditional { child: 0, parents: vec![1], weights }]);
    let codes = network.unwrap().sample(1 << 22, &Source::seeded(0), &Stop::default()).unwrap();
    let mut seen = [0.0; 4];
    codes[0].iter().for_each(|&code| seen[code as usize] += 0.5f64.powi(22));
    assert_eq!((codes.len(), seen[2]), (1, 0.0));
    assert!(distance(&seen, &[0.25, 0.25, 0.0, 0.5]) < 0.003);
}

#[test]
fn a_model_past_its_cap_is_refused_before_memory_is_taken() {
    let mut field = MarkovRandomField::new(&[100; 12], 1 << 20).unwrap();
    for (a, b) in (0..12).flat_map(|a| (0..a).map(move |b| (a, b))) {
        field.measure(vec![a, b], vec![1.0; 10_000], 1.0).unwrap();
    }
    assert!(field.fit(1e4, 1, &Stop::default()).is_err());
}

#[test]
fn choosing_is_the_exponential_mechanism_over_the_candidates_that_repeat_no_link() {
    // Column 7 is a coarser form of column 5, so the second candidate repeats the first.
    let (origins, rate) = ([0, 1, 2, 3, 4, 5, 6, 5], BigRational::from_integer(1.into()));
    let candidates = [vec![2, 5], vec![1, 2, 7], vec![0, 1], vec![4, 6]];
    let (scored, mut seen) = ((&candidates[..], &[90, 50, 1, 0][..]), [0.0; 4]);
    let mut random = Source::seeded(4).stream(0);
    for _ in 0..20_000 {
        let chosen = choose(&origins, scored, (&rate, 2), &mut random, &Stop::default());
        seen[chosen.unwrap()[1]] += 1.0 / 20_000.0;
    }
    let odds = std::f64::consts::E;
    assert!(distance(&seen, &[0.0, 0.0, odds / (1.0 + odds), 1.0 / (1.0 + odds)]) < 0.025);
}

fn shares(codes: Vec<Vec<u16>>, columns: &[usize]) -> Vec<f64> {
    let table = Table::new(codes, &SIZES).unwrap();
    let counts = table.count(&[columns.to_vec()], &Stop::default()).unwrap();
    counts.iter().map(|&count| f64::from(count) / table.rows() as f64).collect()
}

#[test]
fn a_network_given_a_condition_follows_bayes_rule() {
    let (mut random, stop) = (Source::seeded(5).stream(0), &Stop::default());
    for _ in 0..5 {
        let (factors, potentials, joint) = random_field(&mut random);
        let mut field = MarkovRandomField::new(&SIZES, 1 << 20).unwrap();
        for (columns, potential) in factors.into_iter().zip(potentials) {
            field.fix(columns, &potential.iter().map(|&p| p as f32).collect::<Vec<_>>()).unwrap();
        }
        let network = Network::new(&SIZES, field.fit(1.0, 0, stop).unwrap()).unwrap();
        let chances = vec![0.0, 1.0, 0.2, 0.0, 0.0, 0.5];
        let weigh = |(p, at): (&f64, usize)| p * f64::from(chances[at]);
        let posterior: Vec<f64> = joint.iter().zip(cells_of(&[1, 4])).map(weigh).collect();
        let (columns, sum) = ([0, 1, 2, 4, 6], posterior.iter().sum::<f64>());
        let expected: Vec<f64> = project(&posterior, &columns).iter().map(|p| p / sum).collect();
        let given = network.given(&[(vec![1, 4], chances)], 1 << 20, stop).unwrap().unwrap();
        let codes = given.sample(200_000, &Source::seeded(0), stop).unwrap();
        assert!(distance(&shares(codes, &columns), &expected) < 0.03);
    }
}

#[test]
fn edited_rows_reach_the_marginals_that_the_junction_tree_cannot_hold() {
    let (mut random, stop, rows) = (Source::seeded(6).stream(0), &Stop::default(), 20_000.0);
    let groups = vec![0, 0, 0, 1, 1, 1, 2, 2, 2, 2];
    for seed in 0..5 {
        let (factors, _, joint) = random_field(&mut random);
        let counts =
            |columns: &[usize]| project(&joint, columns).iter().map(|p| p * rows).collect();
        let one_way = (0..SIZES.len()).map(|column| (counts(&[column]), 1.0)).collect();
        let mut model =
            Estimator::new(one_way, vec![(5, groups.clone())], vec![], rows, 0).unwrap();
        model.update(10, 20_000, &Source::seeded(seed), stop).unwrap();
        for columns in &factors {
            model.measure(columns.clone(), counts(columns), (1.0, 1.0), stop).unwrap();
        }
        let mut coarse = vec![0.0; 9 * 3];
        let cells = cells_of(&[2, 5]).zip(&joint);
        cells.for_each(|(at, p)| coarse[at / 10 * 3 + groups[at % 10] as usize] += p * rows);
        model.measure(vec![2, 7], coarse, (1.0, 1.0), stop).unwrap();
        assert!(model.overflowed());
        model.update(10, 20_000, &Source::seeded(seed + 10), stop).unwrap();
        let codes = model.edited_rows(20_000, 8, &Source::seeded(seed + 20), stop).unwrap();
        let network = Network::new(&SIZES, model.network(1 << 20, stop).unwrap()).unwrap();
        let drawn = network.sample(200_000, &Source::seeded(0), stop).unwrap();
        for (columns, codes) in factors.iter().flat_map(|f| [(f, &codes), (f, &drawn)]) {
            assert!(distance(&shares(codes.clone(), columns), &project(&joint, columns)) < 0.03);
        }
    }
}

#[test]
fn costs_that_are_kept_up_link_by_link_equal_fresh_ones() {
    let mut random = Source::seeded(2).stream(0);
    for columns in [5, 12, 70, 130].repeat(10) {
        let sizes: Vec<usize> = (0..columns).map(|_| 1 + random.below(9) as usize).collect();
        let mut graph = Graph::new(&sizes);
        for _ in 0..columns {
            let len = 1 + random.below(3);
            graph.link(&(0..len).map(|_| random.below(columns) as usize).collect::<Vec<_>>());
        }
        // Linking a column to itself adds nothing, and has it and its neighbours rated anew.
        let mut fresh = graph.clone();
        (0..sizes.len()).for_each(|column| fresh.link(&[column, column]));
        assert_eq!(graph.cliques(f64::MAX), fresh.cliques(f64::MAX));
    }
}
