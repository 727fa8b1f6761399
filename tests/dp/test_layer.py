"""The pieces that every differentially private feature shares."""

import itertools
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import stats
from tirai._dp.bounds import estimate_bounds, magnitude_edges
from tirai._dp.contributions import bound_contributions, rows_within_bound
from tirai._dp.noise import Noise
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.partition_selection import select_partitions, selection_threshold
from tirai._dp.randomness import rng_seeds
from tirai._dp.recording import is_recording, recording
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit
from tirai._engine.create import from_frame, from_partitions
from tirai._engine.ops import ROWS
from tirai.queries._bounded_rows import BoundedRows
from tirai.queries._limits import Limits

PACKAGE = Path(tirai.__file__).parent


def share(delta=0, rows=1, seed=0):
    charge = PrivacyParameters(Fraction(1), Fraction(delta)).divisible_charge
    return BudgetShare.of(charge, rows, rng_seeds(seed))


def files_that_match(pattern):
    sources = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}
    return [path for path, text in sources.items() if re.search(pattern, text)]


def test_only_the_dp_layer_and_the_mechanisms_draw_noise():
    drawing = files_that_match(
        r"_core\.(Sampler|select|descend)\b|\.sampler\.|candidates\.choose\("
    )
    assert {path.parts[0] for path in drawing} == {"_dp", "mechanisms"}


def test_nothing_in_the_package_starts_a_recording():
    assert files_that_match(r"\brecording\(") == [Path("_dp/recording.py")]


def test_a_replay_gives_the_recorded_outcomes_and_keeps_the_new_inputs():
    def release(values):
        return tirai.noise.laplace(np.array(values), epsilon=0.01, sensitivity=2).tolist()

    with recording() as draws:
        first = release([1, 2])
    with recording(replay=draws) as again:
        assert release([2, 3]) == first
        with pytest.raises(RuntimeError, match="not in the recording"):
            release([2, 3])
    assert [draw.exact.tolist() for draw in (*draws, *again)] == [[1, 2], [2, 3]]
    assert (draws[0].mechanism, draws[0].sensitivity, draws[0].scale) == ("laplace", 2, 200)
    assert not is_recording()


def test_the_calls_that_one_share_pays_for_are_one_measurement():
    with recording() as draws:
        for part in share().split(1, 1):
            add_noise = part.spend(part.for_rows(tables=2))
            add_noise(np.zeros(1)), add_noise(np.zeros(1))
    a, b, c, d = (draw.measurement for draw in draws)
    assert a is b is not c is d


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_a_share_pays_once_and_only_for_noise_that_it_covers(delta):
    whole = share(delta)
    noise, part = whole.for_rows(), whole.take(Fraction(1, 3))
    assert (noise.cost, whole.amount) == (3 * part.amount, 2 * part.amount)
    with pytest.raises(RuntimeError, match="more than its share"):
        part.spend(noise)
    whole.measure(np.zeros(1))
    with pytest.raises(RuntimeError, match="spent twice"):
        whole.measure(np.zeros(1))


@pytest.mark.parametrize("of_units", [False, True])
def test_the_keys_of_one_unit_pass_the_threshold_with_no_more_than_its_delta(of_units):
    paying = BudgetShare(Fraction(1), Fraction(1, 1000), True, 2, rng_seeds(0), groups=3)
    noise, threshold = selection_threshold(paying, of_units=of_units)
    count, tail = 1 if of_units else 2, stats.dlaplace(float(1 / noise.spread)).sf
    assert 3 * count * tail(threshold - count - 1) <= 1e-3 < 3 * count * tail(threshold - count - 2)


@pytest.mark.parametrize(("delta", "kept"), [(0, []), (1e-6, ["common"])])
def test_partition_selection_keeps_common_keys_and_needs_a_delta(delta, kept):
    counts = pl.DataFrame({"key": ["rare", "common"], ROWS: [1, 1000]})
    keys, noisy = select_partitions(from_frame(counts), share(delta), of_units=False)
    assert (keys.to_dict(as_series=False), len(noisy)) == ({"key": kept}, len(kept))


def test_estimated_bounds_cover_the_bulk_and_not_an_outlier():
    edges, rare = magnitude_edges(0, 40), Fraction(1, 10**7)
    counts, _ = np.histogram([*[-3] * 500, *[100] * 500, 10**9], edges)
    low, high = estimate_bounds(counts, edges, share(), rare)
    assert -16 <= low <= -4
    assert 128 <= high <= 512
    assert estimate_bounds(counts * 0, edges, share(), rare) is None


@pytest.mark.parametrize("dtype", [pl.Int8, pl.String, pl.Float64, pl.Date, pl.Decimal(9, 2)])
def test_each_person_keeps_at_most_the_bound_and_nobody_keeps_nothing(dtype):
    people = pl.Series([1, 1, None, 2, 1, 1, None]).cast(dtype)
    kept = people.filter(rows_within_bound(people, 2, None))
    assert kept.sort().equals(pl.Series([1, 1, 2]).cast(dtype))
    for nobody in (people.clear(), people.clear(3), pl.Series([None])):
        assert rows_within_bound(nobody, 2, None).to_list() == [False] * len(nobody)


def test_a_partitioned_table_is_bounded_alike_on_every_pass():
    rows = pl.DataFrame({"row": np.arange(6000), "who": (np.arange(6000) % 300).astype(str)})
    table = from_partitions(lambda: rows.iter_slices(1000))
    bounded = bound_contributions(table, PrivacyUnit("who", 3, 1), rng_seeds(None))
    first, second = (bounded.collect().sort("row") for _ in range(2))
    assert first.equals(second)
    assert first["who"].value_counts()["count"].to_list() == [3] * 300


def test_the_rows_that_are_kept_do_not_depend_on_the_codes_of_a_categorical(monkeypatch):
    """A worker that makes a partition again has a dictionary of its own."""
    names = pl.Series("who", [None, *(str(row % 300) for row in range(3000))])
    dictionaries = [
        first_seen.cast(pl.Categorical(pl.Categories(worker)))
        for worker, first_seen in (("one", names), ("other", names.reverse()))
    ]
    passes = itertools.cycle(names.cast(each.dtype).to_frame() for each in dictionaries)
    table = from_partitions(lambda: [next(passes).with_row_index()])
    monkeypatch.setattr("tirai._dp.contributions.by_person", lambda table, _: table)
    bounded = bound_contributions(table, PrivacyUnit("who", 3, 1), rng_seeds(None))
    first, second = (bounded.collect()["index"] for _ in range(2))
    assert first.equals(second)
    assert len(first) == 900

    queried = BoundedRows(table, "who", (), None)
    queried.bound(Limits(1, 3, 3), None)
    assert np.array_equal(*(queried.total(lambda rows, _: rows.kept()) for _ in range(2)))


def test_laplace_noise_passes_its_margin_no_more_often_than_alpha():
    noise = Noise.laplace(3, Fraction(1, 2))
    assert 0.04 < 2 * stats.dlaplace(1 / 6).sf(noise.margin(0.05)) <= 0.05
