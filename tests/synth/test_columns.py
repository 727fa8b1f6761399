import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import tirai

ROWS = 20_000


def copy_of(series, **options):
    frame = pl.DataFrame({"x": series, "coin": np.arange(len(series)) % 2 == 0})
    copy = tirai.synthesize(frame, **{"epsilon": 1, "seed": 0} | options)
    assert copy.schema == frame.schema
    return copy["x"]


def shares(series):
    counts = (
        series.to_physical().value_counts(normalize=True)
        if series.dtype != pl.Categorical
        else series.value_counts(normalize=True)
    )
    return {repr(value): share for value, share in counts.rows()}


@pytest.mark.parametrize("declared", [False, True])
def test_every_flat_type_comes_back_and_survives_a_file(four_values, declared, tmp_path):
    real = four_values.extend_constant(None, 1).gather(np.arange(ROWS) % 5).alias("x")
    schema = {"x": four_values} if declared else None
    model = tirai.synth.fit(real.to_frame(), epsilon=1, schema=schema, seed=0)
    model.save(tmp_path / "model.json")
    for each in (model, tirai.synth.load(tmp_path / "model.json")):
        copy = each.sample()["x"]
        assert copy.dtype == real.dtype
        assert copy.is_null().mean() == pytest.approx(real.is_null().mean(), abs=0.02)
        # Integers past 2^53 are learned to the nearest float.
        if declared or real.dtype not in (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128, pl.Decimal):
            found = shares(copy)
            assert (
                sum(min(share, found.get(value, 0)) for value, share in shares(real).items()) > 0.97
            )


CONTINUOUS = {
    "ages": lambda u: (u * 70 + 18).cast(pl.UInt8),
    "negative": lambda u: (u * -5000).cast(pl.Int32),
    "long tail": lambda u: (u * 12).exp(),
    "tiny": lambda u: u * 1e-20,
    "far from zero": lambda u: u + 1000,
    "Float32": lambda u: (u - 0.5).cast(pl.Float32),
    "Decimal": lambda u: (u * 900).cast(pl.Decimal(7, 2)),
    "Date": lambda u: (u * 400 + 19_000).cast(pl.Int32).cast(pl.Date),
    "one week": lambda u: (
        (u * 6e11 + 1.7e15).cast(pl.Int64).cast(pl.Datetime("us", "Asia/Jakarta"))
    ),
    "Time": lambda u: (u * 8e13).cast(pl.Int64).cast(pl.Time),
}


@pytest.mark.parametrize("delta", [0, 1e-9])
@pytest.mark.parametrize("kind", CONTINUOUS)
def test_undeclared_ranges_are_learned(kind, delta):
    real = CONTINUOUS[kind](pl.Series(np.random.default_rng(0).random(ROWS)))
    copy = copy_of(real, delta=delta)
    assert not copy.has_nulls()
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        assert (copy <= real.sort()[int(share * ROWS)]).mean() == pytest.approx(share, abs=0.035)


@pytest.mark.filterwarnings("ignore:Too sparse")
@pytest.mark.parametrize("rate", [0, 0.3, 0.99, 1])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String, pl.Boolean, pl.Date])
def test_null_rates_survive(rate, dtype):
    real = (
        pl.Series(np.arange(ROWS) % 50)
        .cast(dtype)
        .set(pl.Series(np.arange(ROWS) < rate * ROWS), None)
    )
    found = copy_of(real).is_null().mean()
    assert found == pytest.approx(rate, abs=0.006 if 0 < rate < 1 else 0)


@pytest.mark.parametrize("schema", [None, {"x": tirai.Bounds(-1, 10**6)}])
@pytest.mark.parametrize(("spike", "delta"), [(0, 0), (0, 1e-9), (9999, 1e-9), (40.5, 1e-9)])
def test_spikes_survive(spike, delta, schema):
    random = np.random.default_rng(0)
    rest = random.lognormal(8, 1, ROWS).astype(type(spike))
    copy = copy_of(
        pl.Series(np.where(random.random(ROWS) < 0.92, spike, rest)), delta=delta, schema=schema
    )
    assert (copy == spike).mean() == pytest.approx(0.92, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_faint_counts_make_neither_spikes_nor_holes(seed):
    """Each age has 50 rows, which is about twice the noise of its count."""
    ages = pl.Series(np.arange(3500) % 70 + 20)
    copy = copy_of(ages, schema={"x": tirai.Bounds(0, 110)}, seed=seed, epsilon=0.9)
    counts = np.bincount(copy, minlength=111)
    assert counts.max() < 150
    assert np.count_nonzero(counts[20:90]) >= 66
    assert counts[20:90].sum() > 0.95 * len(copy)


def test_round_values_stay_round():
    points = np.random.default_rng(0).random(ROWS) * 9000
    assert (prices := copy_of(pl.Series(points.round(2)))).equals(prices.round(2))
    assert not prices.equals(prices.round(1))
    minutes = pl.Series((points.astype(int) + 28_000_000) * 60_000).cast(pl.Datetime("ms"))
    assert copy_of(minutes).dt.second().max() == 0


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (pl.Series([-5, 3, 10**18]), 0, 10),
        (pl.Series([-1e308, 0.25, 1e308]), 0.1, 0.7),
        (pl.Series([2**62, 2**62 + 2, 0]), 2**62 + 1, 2**62 + 9),
        (pl.Series([Decimal("-1.00"), Decimal("0.50"), Decimal(9)]), 0.05, Decimal("0.95")),
        (
            pl.Series([dt.date(1, 1, 5), dt.date(2020, 5, 5), dt.date(9000, 1, 1)]),
            dt.date(2020, 1, 1),
            dt.date(2021, 1, 1),
        ),
    ],
)
def test_declared_bounds_clip(values, low, high):
    copy = copy_of(values.gather(np.arange(ROWS) % 3), schema={"x": tirai.Bounds(low, high)})
    assert float(copy.min()) >= low if isinstance(low, float) else copy.min() >= low
    assert copy.max() <= high


def test_values_outside_declared_categories_never_appear():
    real = pl.Series(["a"] * 9000 + ["b"] * 9000 + ["undeclared"] * 2000)
    assert set(copy_of(real, schema={"x": ["a", "b"]})) == {"a", "b"}
    with pytest.warns(UserWarning, match="Too sparse to learn: 'x'"):
        assert set(copy_of(real, schema={"x": ["y", "z"]})) == {"y", "z"}


def test_keys_names_and_addresses_are_made_up_and_unique(people):
    real = people.with_columns(
        id=pl.int_range(pl.len()) + 10**9,
        name=pl.lit("Ana"),
        mail=pl.lit("a@b.c"),
        code=pl.lit("k"),
    )
    schema = {"id": "key", "code": "key", "name": "name", "mail": "email"}
    copy = tirai.synthesize(real, epsilon=1, schema=schema, rows=200_000, seed=0)
    assert copy.schema == real.schema
    for name in schema:
        assert (copy[name].n_unique(), copy[name].null_count()) == (200_000, 0)
        assert not set(copy[name]) & set(real[name])
    assert copy["mail"].str.contains(r"^[a-z]+\.[a-z]+@example\.com$").all()


def test_adult_as_it_is(real):
    adult = pl.read_parquet(real("adult.parquet"))
    copy = tirai.synthesize(adult, epsilon=1, seed=0)
    assert copy.schema == adult.schema
    assert (copy["capital-gain"] == 0).mean() == pytest.approx(0.917, abs=0.015)
    assert copy["workclass"].is_null().mean() == pytest.approx(0.057, abs=0.01)
    assert tirai.synth.evaluate(adult, copy).two_way < 0.1
