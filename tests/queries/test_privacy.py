"""What one unit can do to an answer, and what an answer can show."""

import math
import os
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from uuid import UUID

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import stats
from tirai._dp.contributions import choose_bound
from tirai._dp.noise import Noise
from tirai._dp.recording import recording
from tirai._engine.create import from_frame
from tirai.accounting._renyi import rho_for
from tirai.queries._bounded_rows import BoundedRows
from tirai.queries._limits import Limits

BOUNDS = (-10, 30)
EVERYTHING = [
    tirai.count(),
    *(make("x", bounds=BOUNDS) for make in (tirai.sum, tirai.mean, tirai.variance, tirai.median)),
    tirai.mean("x", bounds=(0, 1)).alias("small"),
    tirai.histogram("x", [-math.inf, 0, math.inf]),
]
EXTREMES = [
    *(pl.Series([value]) for value in (1e308, -1e308, math.inf, math.nan, 2**63 - 1, -(2**63))),
    pl.Series([2**64 - 1], dtype=pl.UInt64),
    pl.Series([2**127 - 1], dtype=pl.Int128),
    pl.Series([None], dtype=pl.Float64),
]


def others(dtype=pl.Float64):
    ids = np.arange(3000)
    return pl.DataFrame({"id": ids, "group": ids % 6, "x": pl.Series(ids % 17).cast(dtype)})


def joined_by(frame, value, rows, groups=6):
    group = pl.int_range(rows) % groups
    return pl.concat(
        [frame, pl.select(id=pl.lit(-1, pl.Int64), group=group, x=value.item())],
        how="vertical_relaxed",
    ).cast({"x": value.dtype})


@pytest.mark.parametrize("value", EXTREMES, ids=lambda value: str(value.item()))
def test_a_million_rows_of_an_extreme_value_move_no_answer_past_its_sensitivity(rich, value):
    def ask(frame):
        table = tirai.private(frame, rich, person="id", max_groups=2, max_rows=3)
        groups = table.group_by("group", keys=range(6))
        return groups.agg(EVERYTHING, tirai.count_people(), epsilon=1e12)

    frame = others(value.dtype)
    before, after = ask(frame), ask(joined_by(frame, value, 1_000_000))
    moved = (after - before).select(pl.all().abs())
    assert np.isfinite(after.to_numpy()).all()
    assert sorted(moved["people"]) == [0, 0, 0, 0, 1, 1]
    assert sorted(moved["count"]) == [0, 0, 0, 0, 3, 3]
    assert moved["x_sum"].max() <= 3 * 30 + 1e-6
    assert moved["x_sum"].sum() <= 2 * 3 * 30 + 1e-6
    assert moved["x_mean"].max() <= 3 * 40 / 500
    assert moved["x_variance"].max() <= 3 * 40**2 / 500
    assert moved["x_median"].max() <= 1.001


@pytest.fixture
def loss():
    """The privacy loss between two runs of a query: epsilon and rho, summed over all its noise.

    The second run is handed the first one's draws, so both take one path.
    """

    def totals(draw):
        """Partition selection records its counts beside their keys."""
        keyed = isinstance(draw.exact, pl.DataFrame)
        return draw.exact.sort(pl.all())[:, -1].to_numpy().astype(int) if keyed else draw.exact

    def measure(query, first, second):
        with recording() as taken:
            query(first)
        with recording(replay=taken) as replayed:
            query(second)
        total = [Fraction(0), Fraction(0)]
        for before, after in zip(taken, replayed, strict=True):
            assert before.scale == after.scale
            gaps = [abs(int(gap)) for gap in (totals(after) - totals(before)).flat]
            if before.mechanism == "gaussian":
                total[1] += sum(gap * gap for gap in gaps) / (2 * before.scale)
            else:
                total[0] += sum(gaps) / before.scale
        return total

    return measure


@pytest.mark.parametrize("value", [30.0, 1e308, 8.0, 0.3, math.nan])
@pytest.mark.parametrize("limits", [None, (2, 3)])
@pytest.mark.parametrize("keys", [range(6), None])
@pytest.mark.parametrize(
    "statistics",
    [
        EVERYTHING,
        [tirai.sum("x", bounds=BOUNDS)],
        [tirai.count(), tirai.variance("x", bounds="auto")],
    ],
    ids=["everything", "sum", "estimated"],
)
def test_the_noise_covers_all_that_a_unit_changes(loss, statistics, keys, limits, value):
    unit = {"person": "id", "max_groups": 2, "max_rows": 3} if limits else {}
    frames = others(), joined_by(others(), pl.Series([value]), 60 if limits else 1)
    for composition in ("sum", "zcdp"):

        def query(frame, composition=composition):
            table = tirai.private(frame, tirai.Budget(9, 1e-3, composition=composition), **unit)
            table.group_by("group", keys=keys).agg(statistics, epsilon=4, delta=1e-7, seed=0)

        epsilon, rho = loss(query, *frames)
        assert epsilon <= 4
        conversion = Fraction(1, 10**7) * (1 if keys else Fraction(9, 10))
        assert rho <= (rho_for(4 - epsilon, conversion) if rho else 0)
        if value == 30 and len(statistics) == 1 and composition == "sum":
            assert epsilon == pytest.approx(4)


@pytest.mark.parametrize(
    ("composition", "delta", "groups", "noise"),
    [
        ("sum", 0, 50, "laplace"),
        ("sum", 1e-6, 2, "laplace"),
        ("sum", 1e-6, 50, "gaussian"),
        ("zcdp", 1e-6, 2, "gaussian"),
    ],
)
def test_the_lesser_noise_is_drawn_at_its_stated_size(composition, delta, groups, noise):
    budget = tirai.Budget(5, 1e-4, composition=composition)
    table = tirai.private(others(), budget, person="id", max_groups=groups, max_rows=3)
    found = table.group_by("group", keys=range(9, 20_009)).agg(
        tirai.count(), epsilon=1, delta=delta, seed=0
    )
    laplace = math.sqrt(2) * groups * 3
    gaussian = 3 * math.sqrt(groups / (2 * rho_for(Fraction(99, 100), Fraction(1, 10**6))))
    assert found.guarantee.noise == noise
    assert found["count"].std() == pytest.approx(locals()[noise], rel=0.03)
    assert gaussian != pytest.approx(laplace, rel=0.1)


def test_groups_and_rows_are_sampled_uniformly(rich):
    # Each person has four groups, with 1, 2, 3 and 4 rows.
    each = pl.DataFrame({"group": np.repeat(range(4), range(1, 5)), "x": range(10)})
    frame = pl.DataFrame({"id": range(30_000)}).join(each, how="cross")
    for groups in (1, 3):
        table = tirai.private(frame, rich, person="id", max_groups=groups, max_rows=2)
        found = table.group_by("group", keys=range(4)).agg(
            tirai.count_people(), tirai.histogram("x", range(11)), epsilon=1e12, seed=groups
        )
        assert found["people"].sum() == 30_000 * groups
        kept = found[:, 2:12].to_numpy().sum(axis=0)
        chances = groups / 4 * np.minimum(2 / (each["group"].to_numpy() + 1), 1)
        assert np.abs((kept - 30_000 * chances) / np.sqrt(30_000 * chances)).max() < 4


def test_the_rows_within_the_other_bounds_are_sampled_uniformly_down_to_the_total():
    each = pl.DataFrame({"group": [0, 1, 1, 2, 2, 2, 2], "x": range(7)})
    frame = pl.DataFrame({"id": range(30_000)}).join(each, how="cross")
    rows = BoundedRows(from_frame(frame), "id", ["group"], pl.DataFrame({"group": range(3)}))
    rows.bound(Limits(3, 2, 3), bytes(32))
    kept = frame.filter(rows.total(lambda rows, _: rows.kept()))
    assert kept["id"].unique_counts().unique().to_list() == [3]
    expected = 30_000 * 3 / 5 * np.array([1, 1, 1, 0.5, 0.5, 0.5, 0.5])
    assert np.abs((np.bincount(kept["x"]) - expected) / np.sqrt(expected)).max() < 4


def test_people_with_long_names_that_share_a_hash_are_bounded_apart(rich):
    digits = np.random.default_rng(0).bytes(16 * 35_000).hex()
    names = [str(UUID(digits[at : at + 32])) for at in range(0, len(digits), 32)]
    names = pl.Series("id", [*names, "", "short", "thirteen long", "x" * 500, None])
    # Among the hashes of so many rows, one name in four meets another.
    rows = np.where(np.arange(len(names)) % 100, 4, 20)
    people = names.gather(np.repeat(np.arange(len(names)), rows)).shuffle(0).to_frame()
    for most in (2, 8):
        table = tirai.private(people, rich, person="id", max_rows=most)
        assert table.agg(tirai.count(), epsilon=1e12)[0, 0] == np.minimum(rows[:-1], most).sum()
    assert table.agg(tirai.count_people(), epsilon=1e12)[0, 0] == len(names) - 1


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("spread", [Fraction(1, 9), Fraction(1), Fraction(47, 3)])
def test_thresholds_and_margins_hold_for_the_exact_distribution(gaussian, spread):
    z = np.arange(-2000, 2001)
    mass = np.exp(-(z**2) / (2 * float(spread)) if gaussian else -np.abs(z) / float(spread))
    mass, noise = (
        mass / mass.sum(),
        Noise("gaussian" if gaussian else "laplace", Fraction(1), spread),
    )
    for chance in (0.3, 0.05, 1e-9):
        assert mass[z >= noise.threshold(Fraction(chance))].sum() <= chance
        assert mass[np.abs(z) > noise.margin(chance)].sum() <= chance
        assert mass[np.abs(z) > noise.margin(chance) - 2].sum() > chance


@pytest.mark.filterwarnings("ignore:delta=")
@pytest.mark.parametrize("composition", ["sum", "zcdp"])
def test_a_person_alone_in_their_groups_shows_with_a_chance_of_at_most_delta(composition):
    # Each of 20,000 people is alone in five groups, and keeps two.
    frame = pl.DataFrame({"group": range(100_000)}).with_columns(id=pl.col("group") // 5)
    budget = tirai.Budget(9, 0.5, composition=composition)
    table = tirai.private(frame, budget, person="id", max_groups=2, max_rows=1)
    found = table.group_by("group").agg(tirai.count_people(), epsilon=0.2, delta=0.05, seed=0)
    chance = 0.05 if composition == "sum" else 0.005
    assert 0 < (found["group"] // 5).n_unique() <= stats.binom.isf(1e-3, 20_000, chance)


def test_selected_keys_show_neither_their_order_nor_their_spelling(rich):
    odd_nan = np.array([0x7FF8_0000_0000_BEEF]).view(np.float64)[0]
    x = [-0.0, odd_nan, 3.0, 9.0] + [0.0, math.nan, 3.0] * 99
    names = ["z" * 20, "y" * 20, "x" * 20, "a secret of one row"] + [
        "z" * 20,
        "y" * 20,
        "x" * 20,
    ] * 99
    frame = pl.DataFrame({"x": x, "name": names, "kind": pl.Series(names, dtype=pl.Categorical)})
    table = tirai.private(frame, rich)
    found = table.group_by("x", "name", "kind").agg(tirai.count(), epsilon=1)
    assert found["x"].to_numpy().tobytes() == np.array([0.0, 3.0, math.nan]).tobytes()
    assert found.schema["kind"] == pl.String
    buffers = found["name"].to_arrow(compat_level=pl.CompatLevel.newest()).buffers()
    assert not any(b"secret" in buffer.to_pybytes() for buffer in buffers if buffer)
    assert table.group_by("kind").agg(tirai.count(), epsilon=1)["kind"].is_sorted()


@pytest.mark.parametrize("name", [None, "stored"])
@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Binary, pl.Categorical, pl.Categorical(pl.Categories("named"))], ids=str
)
def test_the_bytes_of_selected_keys_do_not_depend_on_the_rows_behind_them(saved, dtype, name):
    def release(*words):
        frame = pl.DataFrame({"key": [*words, *["z" * 20, "a" * 20] * 50]}).cast(dtype)
        groups = tirai.private(frame, tirai.Budget(9, 1e-9)).group_by("key")
        return groups.agg(tirai.count(), epsilon=9, name=name).select("key")

    first, second = release("a secret of one row"), release("a" * 20)
    assert first.cast(pl.String)["key"].to_list() == ["a" * 20, "z" * 20]
    assert first.dtypes == [pl.Binary if dtype == pl.Binary else pl.String]
    assert saved(first) == saved(second)
    buffers = first["key"].to_arrow(compat_level=pl.CompatLevel.newest()).buffers()[2:]
    text = b"".join(buffer.to_pybytes() for buffer in buffers)
    assert text.index(b"a" * 20) < text.index(b"z" * 20)


def test_public_keys_do_not_bring_a_named_dictionary_along(rich):
    keys = pl.Series("key", ["secret", "open"], pl.Categorical(pl.Categories("named")))
    groups = tirai.private(keys.to_frame(), rich).group_by("key", keys=["open"])
    assert groups.agg(tirai.count(), epsilon=1).schema["key"] == pl.String


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("keys", [[1, 2], None])
@pytest.mark.filterwarnings("ignore:Too few values")
def test_an_empty_table_is_answered_like_any_other(rich, rows, keys):
    statistics = [*EVERYTHING, tirai.median("x", bounds="auto").alias("estimated")]
    for unit in ({}, {"person": "id", "max_groups": "auto", "max_rows": "auto"}):
        budget = tirai.Budget(9, 1e-6)
        full, found = (
            tirai.private(frame, budget, **unit)
            .group_by("group", keys=keys)
            .agg(statistics, epsilon=1)
            for frame in (others(), others()[:rows])
        )
        assert found.schema == full.schema
        assert found.height == len(keys or [])


def test_a_new_person_changes_the_chance_of_each_bound_by_at_most_epsilon(monkeypatch):
    def chances(needs, cut):
        def softmax(scores, rate, key):
            found.append(scores * float(rate) - np.logaddexp.reduce(scores * float(rate)))
            return 0

        found = []
        monkeypatch.setattr(tirai._core, "select", softmax)
        choose_bound(Counter(needs), 1000, cut, 4, Fraction(9, 10), iter([None]))
        return found[0]

    needs = np.random.default_rng(0).geometric(0.05, 40).tolist()
    gaps = [
        np.abs(chances([*needs, new], 10 + more) - chances(needs, Fraction(10))).max()
        for new in (1, 9, 60, 10**9)
        for more in (0, Fraction(1, 20), Fraction(1, 4))
    ]
    assert 0.8 < max(gaps) <= 0.9 + 1e-9


def test_estimated_contribution_bounds_fit_the_many_and_not_the_one(rich):
    ids = np.repeat(np.arange(5000), 12)
    frame = pl.DataFrame({"id": ids, "group": np.arange(len(ids)) % 3, "x": 0.0})
    frame = joined_by(frame, pl.Series([0.0]), 100_000, groups=50)
    table = tirai.private(frame, rich, person="id", max_groups="auto", max_rows="auto")
    for keys in (range(50), None):
        chosen = table.group_by("group", keys=keys).agg(tirai.count(), epsilon=2, seed=1).guarantee
        assert 12 <= chosen.max_total <= chosen.covered["max_total"] < 20


def test_a_delta_near_one_over_n_is_warned_of(rich):
    table = tirai.private(others(), rich)
    with pytest.warns(UserWarning, match="not far below 1/n"):
        table.agg(tirai.sum("x", bounds=BOUNDS), epsilon=1, delta=1e-3, seed=0)
    assert table.agg(tirai.count(), epsilon=1, delta=1e-6, seed=0).guarantee.delta == 1e-6


def test_a_seed_gives_one_answer_at_any_thread_count():
    code = """
import numpy as np, polars as pl, tirai
ids = np.arange(300_000)
frame = pl.DataFrame({"id": ids * 7 % 20_011, "group": ids % 97})
table = tirai.private(frame, tirai.Budget(1, 1e-9), person="id", max_groups=3, max_rows="auto")
print(table.group_by("group").agg(tirai.count(), epsilon=1, seed=3).rows())
"""
    one, many = (
        subprocess.check_output(
            [sys.executable, "-Wignore", "-c", code], env=os.environ | {"RAYON_NUM_THREADS": count}
        )
        for count in "15"
    )
    assert one == many
    assert one.count(b"(") == 97
