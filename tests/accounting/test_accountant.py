import itertools
import math

import mpmath
import numpy as np
import pytest
import tirai
from scipy import integrate, stats
from tirai import accounting
from tirai.accounting import Gaussian, Guarantee, Laplace
from tirai.accounting._pld import on_grid


def require_tight(plan, true_delta, delta):
    """Never under the true epsilon, and within 0.5% of it."""
    found = accounting.epsilon(plan, delta=delta)
    assert true_delta(found) <= delta
    assert found == 0 or true_delta(found / 1.005) > delta
    assert true_delta(found) <= accounting.delta(plan, epsilon=found) <= 1.2 * delta


def gaussian_delta(mu, epsilon):
    with mpmath.workdps(60):
        mu, epsilon = mpmath.mpf(mu), mpmath.mpf(epsilon)
        tails = [mpmath.ncdf(sign * mu / 2 - epsilon / mu) for sign in (1, -1)]
        return float(tails[0] - mpmath.exp(epsilon) * tails[1])


def sampled_delta(mu, rate, epsilon):
    """One sampled Gaussian, for an epsilon of any sign, against the table without the unit."""
    if math.exp(epsilon) <= 1 - rate:
        return -math.expm1(epsilon)
    inner = math.log1p(math.expm1(epsilon) / rate)
    tails = [math.erfc((inner / mu - sign * mu / 2) / 2**0.5) / 2 for sign in (1, -1)]
    return rate * (tails[0] - math.exp(inner) * tails[1])


@pytest.mark.parametrize("delta", [1e-2, 1e-6, 1e-14, 1e-60])
@pytest.mark.parametrize(("noise", "times"), [(1, 1), (0.1, 1), (300, 7), (1, 1000), (500, 10**6)])
def test_gaussians_match_their_closed_form(noise, times, delta):
    mu = math.sqrt(times) / noise
    require_tight(Gaussian(noise, times=times), lambda e: gaussian_delta(mu, e), delta)


@pytest.mark.parametrize("delta", [1e-5, 1e-20])
@pytest.mark.parametrize(("noise", "times"), [(3, 50), (100, 10**5), (1000, 10**7)])
def test_many_convolutions_match_the_closed_form_too(noise, times, delta):
    nearly_all = Gaussian(noise, sample_rate=1 - 1e-12, times=times)
    require_tight(nearly_all, lambda e: gaussian_delta(math.sqrt(times) / noise, e), delta)


@pytest.mark.parametrize("delta", [1e-5, 1e-11])
@pytest.mark.parametrize(("noise", "rate"), [(1, 0.01), (0.4, 0.001), (5, 0.5)])
def test_sampled_gaussians_match_an_integral(noise, rate, delta):
    mu = 1 / noise

    def twice(epsilon):
        def integrand(x):
            ratio = 1 + rate * math.expm1(mu * x - mu**2 / 2)
            return math.exp(-x * x / 2) * ratio * sampled_delta(mu, rate, epsilon - math.log(ratio))

        area = integrate.quad(integrand, -12, 16, points=range(-11, 16), epsabs=0, limit=500)[0]
        return area / math.sqrt(2 * math.pi)

    require_tight(Gaussian(noise, sample_rate=rate), lambda e: sampled_delta(mu, rate, e), delta)
    require_tight(Gaussian(noise, sample_rate=rate, times=2), twice, delta)


@pytest.mark.parametrize("noise", [0.05, 0.1])
@pytest.mark.parametrize(("rate", "times"), [(0.01, 1000), (0.5, 10)])
def test_little_noise_matches_the_sum_over_how_often_the_unit_is_taken(noise, rate, times):
    """A run's loss is at least, and here nearly, that of seeing whether it took the unit."""
    mu, taken = 1 / noise, np.arange(1, times + 1)
    means = taken * (mu**2 / 2 + math.log(rate)) + (times - taken) * math.log1p(-rate)
    spreads = mu * np.sqrt(taken)

    def true_delta(epsilon):
        z = (means - epsilon) / spreads
        without = np.exp(epsilon - means + spreads**2 / 2 + stats.norm.logcdf(z - spreads))
        return stats.binom.pmf(taken, times, rate) @ (stats.norm.cdf(z) - without)

    require_tight(Gaussian(noise, sample_rate=rate, times=times), true_delta, 1e-5)


def test_sampled_laplace_with_little_noise_costs_as_often_as_it_takes_the_unit():
    taken = stats.binom.isf(1e-5, 100, 0.01)
    found = accounting.epsilon(Laplace(0.01, sample_rate=0.01, times=100), delta=1e-5)
    assert found == pytest.approx(taken * (100 + math.log(0.01)), rel=0.02)


@pytest.mark.parametrize("adding", [False, True])
@pytest.mark.parametrize("rate", [1e-9, 0.01, 0.9, 1 - 1e-15, 1])
def test_a_grid_leaves_out_no_outcome(rate, adding):
    steps = [Gaussian(noise, sample_rate=rate) for noise in (0.05, 0.12, 0.2, 1, 100)]
    steps += [Laplace(noise, sample_rate=rate) for noise in (1e-3, 0.02, 1, 100)]
    steps += [Guarantee(epsilon, 1e-3, sample_rate=rate) for epsilon in (1e-3, 50, 1000)]
    for step, tail in itertools.product(steps, [1e-9, 1e-200]):
        _, masses, infinite = on_grid(step, adding, tail, 0.01)
        assert 1 - 1e-15 <= math.fsum(masses) + infinite < 1 + 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_mixed_guarantees_match_the_sum_over_every_outcome(seed):
    rng = np.random.default_rng(seed)
    plan = [
        Guarantee(
            10 ** rng.uniform(-2, 0.7),
            rng.choice([0, 1e-9]),
            sample_rate=rng.choice([1, 0.6, 0.02]),
            times=int(rng.integers(1, 3)),
        )
        for _ in range(3)
    ]
    p = q = np.ones(1)
    for step in plan:
        likely = (1 - step.delta) / (1 + math.exp(-step.epsilon))
        with_unit = np.array([step.delta, likely, 1 - step.delta - likely, 0])
        sampled = step.sample_rate * with_unit + (1 - step.sample_rate) * with_unit[::-1]
        for _ in range(step.times):
            p, q = np.kron(p, sampled), np.kron(q, with_unit[::-1])

    def true_delta(epsilon):
        return max((a - math.exp(epsilon) * b).clip(0).sum() for a, b in [(p, q), (q, p)])

    for delta in (1e-2, 1e-6):
        require_tight(plan, true_delta, delta)
        methods = ("renyi", "zcdp", "advanced", "basic")
        assert all(
            true_delta(accounting.epsilon(plan, delta=delta, method=m)) <= delta for m in methods
        )


@pytest.mark.parametrize(("each", "times"), [(0.1, 1000), (0.001, 10**5), (3, 40)])
def test_repeated_guarantees_match_the_binomial(each, times):
    truthful = np.arange(times + 1)
    masses = stats.binom.pmf(truthful, times, 1 / (1 + math.exp(-each)))
    losses = each * (2 * truthful - times)
    require_tight(
        Guarantee(each, times=times), lambda e: masses @ -np.expm1(np.minimum(e - losses, 0)), 1e-8
    )


@pytest.mark.parametrize(("noise", "rate"), list(itertools.product([0.05, 1, 20], [1, 0.1])))
def test_laplace_matches_its_closed_form(noise, rate):
    def true_delta(epsilon):
        inner = math.log1p(math.expm1(epsilon) / rate)
        return rate * max(0, -math.expm1((inner - 1 / noise) / 2))

    require_tight(Laplace(noise, sample_rate=rate), true_delta, 1e-3)


@pytest.mark.parametrize(
    ("noise", "rate", "order"),
    [
        (1.1, 0.004, 8.5),
        (0.3, 0.1, 1.2),
        (20, 1e-4, 300),
        (1, 0.9, 2),
        (0.5, 0.01, 64),
        (0.1, 0.5, 200),
    ],
)
def test_renyi_of_a_sampled_gaussian_is_its_integral(noise, rate, order):
    with mpmath.workdps(22):
        mu = 1 / mpmath.mpf(noise)

        def moment(power):
            def integrand(x):
                return mpmath.npdf(x) * (1 + rate * mpmath.expm1(mu * x - mu**2 / 2)) ** power

            cuts = sorted({c + d for c in (0, order * mu) for d in (-15, -4, 0, 4, 15)})
            return mpmath.quad(integrand, cuts)

        true = float(mpmath.log(max(moment(order), moment(1 - order))) / (order - 1))
    assert true <= accounting.renyi(Gaussian(noise, sample_rate=rate), order=order) <= true * 1.0001


def test_renyi_of_laplace_is_its_integral():
    def integrand(x):
        return math.exp(-3 * abs(x) / 2 + 2 * abs(x - 1) / 2) / 4

    true = math.log(integrate.quad(integrand, -90, 90, points=[0, 1])[0]) / 2
    assert accounting.renyi(Laplace(2, times=5), order=3) == pytest.approx(5 * true)


@pytest.mark.parametrize("order", [1.01, 2, 50])
@pytest.mark.parametrize("epsilon", [0.01, 0.1, 5])
def test_renyi_of_a_guarantee_is_that_of_randomized_response(epsilon, order):
    with mpmath.workdps(40):
        p = 1 / (1 + mpmath.exp(-epsilon))
        moment = sum(a * (a / (1 - a)) ** (order - 1) for a in (p, 1 - p))
        true = float(mpmath.log(moment) / (order - 1))
    assert true <= accounting.renyi(Guarantee(epsilon), order=order) <= true * (1 + 1e-6)


def test_each_method_is_tighter_than_the_last():
    plan = [Laplace(20, times=300), Guarantee(0.05, 1e-9, times=100)]
    methods = ("basic", "advanced", "zcdp", "renyi", "pld")
    found = [accounting.epsilon(plan, delta=1e-5, method=method) for method in methods]
    assert all(a > b for a, b in itertools.pairwise(found))
    assert found[:2] == [
        20,
        pytest.approx(20 * math.tanh(0.025) + math.sqrt(-2 * math.log(9.9e-6))),
    ]


def test_basic_composition_sampling_and_groups():
    assert accounting.basic([Guarantee(0.1, 1e-7)] * 10) == Guarantee(1, 1e-6)
    sampled = accounting.basic(Guarantee(1, 1e-6, sample_rate=0.01))
    assert (sampled.epsilon, sampled.delta) == pytest.approx(
        (math.log(1 + 0.01 * (math.e - 1)), 1e-8)
    )
    three = accounting.group(Guarantee(0.5, 1e-6), size=3)
    assert (three.epsilon, three.delta) == pytest.approx((1.5, 1e-6 * (1 + math.e**0.5 + math.e)))
    assert accounting.group(Laplace(10), size=10**6) == Guarantee(10**5)
    with pytest.raises(ValueError, match="promises nothing"):
        accounting.group(Guarantee(1, 1e-6), size=10**6)


def test_the_conversions_agree_and_hold_for_the_gaussian():
    epsilon = accounting.zcdp_epsilon(rho=0.5, delta=1e-6)
    assert gaussian_delta(1, epsilon) < 1e-6
    assert epsilon < 0.5 + 2 * math.sqrt(0.5 * math.log(1e6)) - 0.5
    assert accounting.zcdp_rho(epsilon=epsilon, delta=1e-6) == pytest.approx(0.5)
    curve = {order: order / 2 for order in np.arange(1.1, 20, 0.01)}
    assert accounting.renyi_epsilon(curve, delta=1e-6) == pytest.approx(epsilon, rel=1e-5)


@pytest.mark.parametrize("target", [0.01, 1, 8, 200])
def test_the_noise_for_a_target_is_enough_and_no_more(target):
    run = {"sample_rate": 0.01, "steps": 2000, "delta": 1e-5}
    noise = accounting.sgd_noise_multiplier(epsilon=target, **run)
    enough, less = (
        accounting.sgd_epsilon(noise_multiplier=z, **run) for z in (noise, noise / 1.002)
    )
    assert enough <= target < less


def test_any_plan_can_be_calibrated_or_is_said_to_be_out_of_reach():
    noise = accounting.calibrate(lambda z: Laplace(z, times=10), epsilon=2, delta=0)
    assert 5 <= noise <= 5.005
    with pytest.raises(ValueError, match="No amount of noise"):
        accounting.calibrate(lambda z: [Gaussian(z), Guarantee(2)], epsilon=1, delta=1e-6)
    assert accounting.sgd_noise_multiplier(epsilon=1, sample_rate=0, steps=9, delta=1e-6) < 2e-6


def test_plans_without_a_finite_epsilon_and_without_steps():
    assert accounting.epsilon(Gaussian(1), delta=0) == math.inf
    assert accounting.epsilon(Guarantee(1, 1e-5, times=2), delta=1e-5) == math.inf
    assert accounting.epsilon(Guarantee(1, 1e-5), delta=1e-5) == 1
    assert accounting.renyi(Guarantee(1, 1e-5), order=2) == math.inf
    assert accounting.epsilon([], delta=0) == accounting.delta(Gaussian(1, times=0), epsilon=0) == 0


@pytest.mark.parametrize(
    "bad",
    [
        {"noise_multiplier": 0},
        {"noise_multiplier": math.nan},
        {"sample_rate": 1.5},
        {"sample_rate": "0.1"},
        {"steps": 2.5},
        {"steps": 10**10},
        {"delta": 0},
        {"delta": 1},
    ],
)
def test_a_bad_argument_is_named(bad):
    good = {"noise_multiplier": 1, "sample_rate": 0.1, "steps": 10, "delta": 1e-5}
    with pytest.raises(tirai.TiraiError, match=next(iter(bad))):
        accounting.sgd_epsilon(**good | bad)
