//! Pitman's model of class sizes (Hoshino 2001), fitted by maximum likelihood.

/// Estimates how many of `population` people are alone in their class.
///
/// Takes each size of class in the sample, with the number of classes that have it.
pub fn population_uniques(sizes: &[(u64, u64)], population: f64) -> f64 {
    let classes: u64 = sizes.iter().map(|&(_, count)| count).sum();
    let rows: u64 = sizes.iter().map(|&(size, count)| size * count).sum();
    if classes == rows {
        // The likelihood has no maximum, and grows towards a population of uniques only.
        return population;
    }
    let new_classes = |theta: f64, alpha: f64| harmonic(theta / alpha + 1.0, classes - 1) / alpha;
    // Theta lies above -alpha, at a distance that is sought by its logarithm.
    let best_theta = |alpha: f64| {
        let theta = |log: f64| log.exp() - alpha;
        let slope = |log| new_classes(theta(log), alpha) - harmonic(theta(log) + 1.0, rows - 1);
        theta(zero_of(slope, -25.0, 50.0))
    };
    let slope = |alpha: f64| {
        let theta = best_theta(alpha);
        let repeats = sizes.iter().map(|&(size, n)| n as f64 * harmonic(1.0 - alpha, size - 1));
        ((classes - 1) as f64 - theta * new_classes(theta, alpha)) / alpha - repeats.sum::<f64>()
    };
    let alpha = zero_of(slope, 1e-6, 1.0 - 1e-12);
    let theta = best_theta(alpha);
    let scale = libm::lgamma(theta + 1.0) - libm::lgamma(theta + alpha);
    (scale + alpha * population.ln()).exp().min(population)
}

/// Where `slope` turns from positive to negative, or else the end that it points to.
fn zero_of(slope: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    for _ in 0..56 {
        let middle = (low + high) / 2.0;
        *(if slope(middle) > 0.0 { &mut low } else { &mut high }) = middle;
    }
    low
}

/// The sum of `1 / (start + i)` for `i` below `terms`. Its tail is by the Euler-Maclaurin sum.
fn harmonic(start: f64, terms: u64) -> f64 {
    let exact = terms.min(32);
    let head: f64 = (0..exact).map(|i| 1.0 / (start + i as f64)).sum();
    let (from, rest) = (start + exact as f64, (terms - exact) as f64);
    let correction = |x: f64| 1.0 / (2.0 * x) + 1.0 / (12.0 * x * x) - 1.0 / (120.0 * x.powi(4));
    head + (rest / from).ln_1p() + (correction(from) - correction(from + rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmonic_sums_equal_their_terms() {
        for (start, terms) in [(0.01, 0), (0.3, 5), (0.3, 33), (7.5, 10_000), (1e9, 1000)] {
            let sum: f64 = (0..terms).map(|i| 1.0 / (start + i as f64)).sum();
            assert!((harmonic(start, terms) - sum).abs() <= 1e-11 * sum);
        }
    }
}
