use std::collections::BTreeMap;

use super::*;
use crate::noise::Source;
use crate::noise::coin::exp_bounds;

/// A Laplace and a Gaussian sampler of this scale.
fn samplers(scale: f64) -> [Sampler; 2] {
    let scale = BigRational::from_float(scale).unwrap();
    [Curve::Gaussian { variance: &scale * &scale }, Curve::Laplace { scale }]
        .map(|curve| Sampler::new(curve).unwrap())
}

fn weight(sampler: &Sampler, z: i64) -> f64 {
    (-sampler.f(&z.into()).to_f64().unwrap()).exp()
}

/// Pearson's test, with the cells that expect under 20 pooled. Allows five standard deviations.
fn assert_fits(seen: &BTreeMap<i64, u64>, weights: &BTreeMap<i64, f64>) {
    assert!(seen.keys().all(|z| weights[z] > 0.0));
    let scale = seen.values().sum::<u64>() as f64 / weights.values().sum::<f64>();
    let (mut statistic, mut cells, mut pool) = (0.0, 0.0f64, (0.0, 0.0));
    for (z, weight) in weights {
        pool = (pool.0 + *seen.get(z).unwrap_or(&0) as f64, pool.1 + weight * scale);
        if pool.1 >= 20.0 {
            statistic += (pool.0 - pool.1).powi(2) / pool.1;
            (cells, pool) = (cells + 1.0, (0.0, 0.0));
        }
    }
    assert!(statistic < cells + 5.0 * (2.0 * cells).sqrt() + 5.0, "{statistic} in {cells} cells");
}

#[test]
fn the_boxes_are_under_and_over_the_curve_in_exact_arithmetic() {
    for sampler in [1e-300, 0.3, 157.0, 158.0, 410.0, 3e10, 1e300].into_iter().flat_map(samplers) {
        let height = |z: &BigInt| {
            let (low, high) = exp_bounds(&sampler.f(z), 80);
            (low * sampler.peak, high * sampler.peak)
        };
        for (index, bin) in (-sampler.reach..sampler.reach).enumerate() {
            let ends =
                [BigInt::from(bin) << sampler.width, (BigInt::from(bin + 1) << sampler.width) - 1];
            let floor = sampler.floors[index];
            let ceiling = floor + sampler.straddling[index + 1] - sampler.straddling[index];
            for (low, high) in ends.iter().map(height) {
                assert!(BigInt::from(floor) << 80 <= low && high <= BigInt::from(ceiling) << 80);
            }
        }
        let (_, at_reach) = height(&(BigInt::from(sampler.reach) << sampler.width));
        assert!(at_reach <= BigInt::one() << 79);
    }
}

#[test]
fn a_sampler_can_be_built_at_every_scale() {
    for sampler in (-300..3000).flat_map(|step| samplers(1.013f64.powi(step))) {
        assert!(sampler.others < BOXES / 50);
    }
}

#[test]
fn the_alias_table_gives_each_bin_exactly_its_boxes() {
    for sampler in samplers(1000.0) {
        let mut boxes = vec![0; OUTCOMES];
        (0..BOXES).for_each(|word| boxes[sampler.alias.draw(word.into()) as usize] += 1);
        assert_eq!(boxes[..sampler.floors.len()], sampler.floors);
        assert_eq!(boxes[OTHER as usize], sampler.others);
    }
}

#[test]
fn draws_follow_the_exact_probabilities() {
    for (scale, seed) in [0.05, 0.4, 1.0, 30.5, 900.0].into_iter().zip(0..) {
        for sampler in samplers(scale) {
            let (mut draws, mut seen) = (vec![0; 2_000_000], BTreeMap::new());
            sampler.fill(&mut draws, &mut Vec::new(), &mut Source::seeded(seed).stream(0));
            draws.iter().for_each(|&z| *seen.entry(z).or_default() += 1);
            let far = (scale * 25.0) as i64 + 2;
            assert_fits(&seen, &(-far..=far).map(|z| (z, weight(&sampler, z))).collect());
        }
    }
}

#[test]
fn the_other_boxes_yield_exactly_what_is_left_of_the_curve_tails_included() {
    for (scale, seed) in [1.5, 100.0, 700.0].into_iter().zip(0..) {
        for sampler in samplers(scale) {
            let (mut random, mut seen) = (Source::seeded(seed).stream(0), BTreeMap::new());
            for z in (0..3_000_000).filter_map(|_| sampler.try_other_box(&mut random)) {
                *seen.entry(z.small().unwrap()).or_default() += 1;
            }
            let left = |z: i64| {
                let floor = sampler.floors.get(((z >> sampler.width) + sampler.reach) as usize);
                f64::from(sampler.peak) * weight(&sampler, z) - f64::from(*floor.unwrap_or(&0))
            };
            let edge = sampler.reach << sampler.width;
            let weights: BTreeMap<_, _> = (-3 * edge..3 * edge).map(|z| (z, left(z))).collect();
            assert_fits(&seen, &weights);

            // Each try has chance 1 / others to hit a given box, which fixes the tails' mass.
            let in_tail = |z: &i64| !(-edge..edge).contains(z);
            let area: f64 = weights.iter().filter(|(z, _)| in_tail(z)).map(|(_, w)| w).sum();
            let expected = 3e6 * area / f64::from(sampler.others << sampler.width);
            let found: u64 = seen.iter().filter(|(z, _)| in_tail(z)).map(|(_, n)| n).sum();
            assert!(expected > 100.0 && (found as f64 - expected).abs() < 5.0 * expected.sqrt());
        }
    }
}

#[test]
fn huge_scales_have_the_right_spread_and_uniform_low_bits() {
    for scale in [1e13, 3e14, 1e19, 1e200] {
        for (sampler, mean) in samplers(scale).iter().zip([std::f64::consts::FRAC_2_PI.sqrt(), 1.0])
        {
            let (mut draws, mut large) = (vec![0; 100_000], Vec::new());
            sampler.fill(&mut draws, &mut large, &mut Source::seeded(4).stream(0));
            let mut draws: Vec<BigInt> = draws.into_iter().map(BigInt::from).collect();
            large.into_iter().for_each(|(at, z)| draws[at] = z);
            let total: f64 = draws.iter().map(|z| z.to_f64().unwrap().abs()).sum();
            assert!((total / 1e5 / scale / mean - 1.0).abs() < 0.015);
            for bit in 0..scale.log2() as u64 - 3 {
                assert!(draws.iter().filter(|z| z.bit(bit)).count().abs_diff(50_000) < 800);
            }
        }
    }
}
