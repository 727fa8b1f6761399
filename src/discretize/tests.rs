use arrow_array::{Array, Float64Array};

use super::*;
use crate::Stop;
use crate::noise::Source;
use crate::table::Column;

#[test]
fn a_line_codes_as_a_plain_search_does() {
    let mut random = Source::seeded(0).stream(0);
    let odd = [None, Some(f64::NAN), Some(f64::INFINITY), Some(f64::NEG_INFINITY)];
    let mut points: Vec<_> = (0..1500).map(|_| Some(random.below(90) as f64 / 2.0)).collect();
    points.splice(700..700, odd);
    let array = Float64Array::from(points.clone());
    let column =
        Column::new(&[array.slice(0, 333).into_data(), array.slice(333, 1171).into_data()]);
    let column = column.unwrap();
    for count in 0..40 {
        let edges: Vec<f64> = (1..=count).map(f64::from).collect();
        let line = Line::new(edges.clone(), (4..=count + 4).collect(), [0, 1, 2, 3]).unwrap();
        let mut expected: Vec<u16> = (points.iter())
            .map(|point| 4 + edges.partition_point(|edge| Some(*edge) <= *point) as u16)
            .collect();
        expected[700..704].copy_from_slice(&[0, 1, 2, 3]);
        assert_eq!(line.locate(&column, &Stop::default()).unwrap(), expected);
    }
}

#[test]
fn a_histogram_adds_weights_and_leaves_out_high_codes() {
    let (codes, stop) = ([0, 2, 2, 9, 3], &Stop::default());
    assert_eq!(histogram(&codes, None, 3, stop).unwrap(), [1, 0, 2]);
    assert_eq!(histogram(&codes, Some(&[5, 6, 7, 8, 9]), 3, stop).unwrap(), [5, 0, 13]);
    assert!(recode(&mut codes.clone(), &[0; 9], stop).is_err());
}

#[test]
fn pieces_are_drawn_by_weight_and_cents_are_exact() {
    let piece = |weight, first, width, step| Piece { weight, first, width, step };
    let bin = vec![
        piece(1.0, None, 0.0, 0.0),
        piece(6.0, Some(-8.0), 2.0, 0.01),
        piece(0.0, Some(99.0), 0.0, 0.0),
        piece(3.0, Some(5.0), 1.0, 0.0),
    ];
    let pieces = Pieces::new(&[bin]).unwrap();
    let drawn = pieces.draw(&[0; 100_000], |point| point, &Source::seeded(0), &Stop::default());
    let (values, nulls) = drawn.unwrap();
    let count = |wanted: fn(&&f64) -> bool| values.iter().filter(wanted).count();
    let counts = [count(|x| **x == -0.08), count(|x| **x == -0.07), count(|x| **x >= 5.0)];
    assert!(counts.iter().all(|count| count.abs_diff(30_000) < 700));
    assert_eq!(counts.iter().sum::<usize>() + nulls.null_count(), 100_000);
    assert!(values.iter().all(|&value| value < 6.0));
}

#[test]
fn whole_numbers_are_drawn_evenly_from_end_to_end() {
    let piece = |weight, first, width, step| Piece { weight, first: Some(first), width, step };
    // A piece without a step is drawn as floats, and so are then the others.
    for seven in [piece(1.0, 7.0, 0.0, 0.0), piece(1.0, 7.0, 1.0, 0.0)] {
        let bins = [vec![piece(3.0, -2.0, 3.0, 50.0), seven], vec![piece(1.0, 1e15, 2.0, 1.0)]];
        let codes: Vec<u16> = (0..120_000).map(|row| u16::from(row % 3 == 0)).collect();
        let pieces = Pieces::new(&bins).unwrap();
        let drawn = pieces.draw_integers(&codes, &Source::seeded(0), &Stop::default()).unwrap().0;
        let values = [-100, -50, 0, 7, 10i64.pow(15), 10i64.pow(15) + 1];
        let counts = values.map(|value| drawn.iter().filter(|&&each| each == value).count());
        assert!(counts.iter().all(|count| count.abs_diff(20_000) < 600), "{counts:?}");
        assert_eq!(counts.iter().sum::<usize>(), codes.len());
    }
}

#[test]
fn no_row_scores_beyond_the_bound() {
    let target = Target { median: 1.0, spread: 2.0, offset: 0.5, low: -1e300, high: 1e300 };
    let odd = [0.0, 1.0, -3.5, 1e299, -1e299, 5e-324, f64::NAN, f64::INFINITY];
    let score = |point, term| {
        formula_score(&[point], &[(&[term], 1.0)], &target, (4, 64), &Stop::default()).unwrap()
    };
    assert!(odd.iter().all(|&point| odd.iter().all(|&term| score(point, term).abs() <= 256)));
    assert_eq!((score(99.0, 99.0), score(1.0, 99.0), score(f64::NAN, 1.0)), (256, -256, 0));
}
