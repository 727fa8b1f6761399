import itertools
import math
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy

LADDERS = {
    "a": {v: [f"{v // 2}", f"{v // 4}", "*"] for v in range(7)},
    "b": {v: [f"{v % 2}", "*"] for v in range(4)},
    "c": {v: ["*"] for v in range(2)},
}


def distance(secrets, reference):
    """Total variation over the values, or the gap in the share of nulls if that is greater."""
    nulls = abs(
        Fraction(secrets.count(None), len(secrets))
        - Fraction(reference.count(None), len(reference))
    )
    ours, theirs = (Counter(v for v in side if v is not None) for side in (secrets, reference))
    if not ours:
        return nulls
    gaps = (
        abs(Fraction(ours[v], ours.total()) - Fraction(n, theirs.total()))
        for v, n in theirs.items()
    )
    return max(nulls, sum(gaps) / 2)


def brute_force(frame, k, l, t, allowed, metric):
    """The least score over all generalizations, from the definitions."""
    scores, n = [], len(frame)
    for levels in itertools.product(range(4), range(3), range(2)):
        cells, losses = [], []
        for (name, ladder), level in zip(LADDERS.items(), levels, strict=True):
            top = len(ladder[0])
            label = {v: [v, *ladder.get(v, [None] * (top - 1) + ["*"])][level] for v in frame[name]}
            members = Counter(label.values())
            cells.append([label[v] for v in frame[name]])
            losses.append([(members[label[v]] - 1) / max(len(label) - 1, 1) for v in frame[name]])
        classes = defaultdict(list)
        for row, key in enumerate(zip(*cells, strict=True)):
            classes[key].append(row)
        secret = frame["s"].to_list()
        kept = [
            c
            for c in classes.values()
            if len(c) >= k and len({secret[r] for r in c} - {None}) >= (l or 0)
        ]
        reference = [row for c in kept for row in c]
        while t is not None:
            everyone = [secret[r] for r in reference]
            kept = [
                c for c in kept if distance([secret[r] for r in c], everyone) <= Fraction(str(t))
            ]
            if len(reference) == sum(map(len, kept)) or not kept:
                break
            reference = [row for c in kept for row in c]
        dropped = n - sum(map(len, kept))
        if kept and dropped <= allowed:
            lost = dropped + sum(column[r] for column in losses for c in kept for r in c) / 3
            scores.append(
                lost / n if metric == "loss" else sum(len(c) ** 2 for c in kept) + dropped * n
            )
    return min(scores, default=None)


@pytest.mark.parametrize("seed", range(150))
def test_the_optimum_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(8, 60))

    def column(size):
        values = [*range(size), None]
        return pl.Series(
            [values[i] for i in random.integers(size + seed % 2, size=rows)], dtype=pl.Int64
        )

    frame = pl.DataFrame(
        {"a": column(7), "b": column(4), "c": column(2), "s": column(3).cast(pl.String)}
    )
    k, share = int(random.integers(1, 6)), [0, 0.1, 0.3][seed % 3]
    l, t = [None, 2, 3][random.integers(3)], [None, 0.2, 0.35][random.integers(3)]
    metric = ["loss", "discernibility"][random.integers(2)]
    quasi = {name: Hierarchy.mapping(ladder) for name, ladder in LADDERS.items()}
    options = {"k": k, "l": l, "t": t, "sensitive": "s", "max_suppression": share, "metric": metric}

    best = brute_force(frame, k, l, t, math.floor(Fraction(str(share)) * rows), metric)
    if best is None:
        with pytest.raises(ValueError, match="out of reach"):
            tirai.anonymize(frame, quasi, **options)
    else:
        result = tirai.anonymize(frame, quasi, **options)
        assert result.proven_best
        assert getattr(result, metric) == pytest.approx(best)


@pytest.mark.parametrize(
    ("k", "share", "least", "levels", "dropped"),
    [
        (2, 0, 19_399_310, "111132211", 0),
        (5, 0, 33_627_534, "111232211", 0),
        (5, 0.05, 7_220_555, "001232211", 105),
    ],
)
def test_the_reference_optima_of_arx_adult(real, k, share, least, levels, dropped):
    adult = pl.read_csv(real("arx-adult/adult.csv"), separator=";")
    quasi = {name: Hierarchy.read_csv(real(f"arx-adult/{name}.csv")) for name in adult.columns}
    result = tirai.anonymize(adult, quasi, k=k, max_suppression=share, metric="discernibility")
    sizes = result.frame.group_by(adult.columns).len()["len"].cast(pl.Int64)
    assert (sizes**2).sum() + dropped * len(adult) == result.discernibility == least
    assert ("".join(map(str, result.levels.values())), result.suppressed) == (levels, dropped)


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "row": range(3000),
            "age": pl.Series(random.integers(18, 90, 3000)).scatter([5, 50, 500], None),
            "zip": random.integers(40100, 40140, 3000).astype(str),
            "born": pl.Series(random.integers(0, 9000, 3000, np.int32)).cast(pl.Date),
            "job": random.choice(["cook", "nurse", "pilot", "vet"], 3000),
            "illness": random.choice(list("abcde"), 3000),
            "whose": random.integers(700, size=3000),
        }
    )


QUASI = ["age", "zip", "born", "job"]


def test_the_worked_example_reaches_k_3(worked_example):
    quasi = {
        "city": Hierarchy.mapping({"Bandung": "Java", "Surabaya": "Java"}),
        "age": Hierarchy.bands(10, [40]),
    }
    result = tirai.anonymize(worked_example, quasi, k=3, weights={"age": 9})
    assert result.frame["age"].to_list() == ["<40"] * 2 + [">=40"] * 2 + ["<40"] * 2 + [
        ">=40",
        "<40",
    ]
    assert (result.levels, result.risk.k) == ({"city": 1, "age": 2}, 3)
    assert "age, level 2: as it is -> bands of 10 -> [cut at 40] -> *" in str(result)


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
@pytest.mark.parametrize("diversity", ["distinct", "entropy", "recursive"])
def test_the_output_holds_by_an_independent_count_and_the_rest_is_untouched(
    people, method, diversity
):
    options = {
        "sensitive": "illness",
        "l": 3,
        "t": 0.3,
        "diversity": diversity,
        "person": "whose",
    }
    result = tirai.anonymize(people, QUASI, k=8, max_suppression=0.05, method=method, **options)
    out = result.frame
    assert out.columns == people.columns
    assert len(out) == 3000 - result.suppressed >= 2850
    assert out.drop(QUASI).equals(
        people.drop(QUASI).filter(pl.col("row").is_in(out["row"].to_list()))
    )
    classes = out.group_by(QUASI).agg(pl.col("whose", "illness").n_unique())
    assert classes["whose"].min() == result.risk.k >= 8
    assert classes["illness"].min() >= 3
    assert len(classes) > 20


def test_mondrian_labels_hold_the_values_that_they_replace(people):
    result = tirai.anonymize(people, QUASI, k=5, method="mondrian")
    for name, joint in {"age": "-", "zip": "-", "born": " to "}.items():
        for value, label in zip(people[name].cast(pl.String), result.frame[name], strict=True):
            if value is None:
                assert label is None or label.endswith(" or null")
            else:
                ends = label.removesuffix(" or null").split(joint)
                assert ends[0] <= value <= ends[-1]
    pairs = zip(people["job"], result.frame["job"], strict=True)
    assert all(label == "*" or job in label.split(" or ") for job, label in pairs)
    assert result.loss < tirai.anonymize(people, QUASI, k=5).loss


def test_mondrian_keeps_the_groups_of_a_hierarchy_together():
    kinds = Hierarchy.mapping({"ant": "small", "bear": "big", "cricket": "small", "deer": "big"})
    frame = pl.DataFrame({"x": ["ant", "bear", "cricket", "deer"]})
    result = tirai.anonymize(frame, {"x": kinds}, k=2, method="mondrian")
    assert result.frame["x"].to_list() == ["ant or cricket", "bear or deer"] * 2


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_every_flat_type_can_be_anonymized(four_values, method):
    frame = (
        four_values.extend_constant(None, 1).gather([0, 0, 0, 1, 1, 2, 3, 4]).alias("x").to_frame()
    )
    for k in (1, 2, 4):
        out = tirai.anonymize(frame, "x", k=k, method=method).frame
        assert min(Counter(map(repr, out["x"].to_physical())).values()) >= k


def test_weights_and_caps_spare_a_column(people):
    def level(**options):
        return tirai.anonymize(people, ["zip", "born"], k=10, **options).levels["born"]

    assert level(weights={"born": 1000}) < level(weights={"born": 0})
    assert level(weights={"born": 0}, max_levels={"born": 2}) == 2


def test_an_unreachable_k_says_what_would_reach_it(worked_example):
    with pytest.raises(ValueError, match="k=10 is out of reach: the table has 8 rows"):
        tirai.anonymize(worked_example, ["age"], k=10)
    with pytest.raises(ValueError, match=r"k=3 or less, or allow max_suppression=0.375 \(3 rows\)"):
        tirai.anonymize(worked_example, ["city"], k=4, max_levels={"city": 0})
    result = tirai.anonymize(
        worked_example, ["city"], k=4, max_levels={"city": 0}, max_suppression=0.375
    )
    assert result.frame["city"].to_list() == ["Bandung"] * 5


def test_a_lattice_too_large_gives_a_valid_result_that_is_not_called_best():
    frame = pl.DataFrame(np.random.default_rng(0).integers(40, size=(3000, 24)))
    result = tirai.anonymize(frame, frame.columns, k=4, max_suppression=0.02, time_limit=0.5)
    assert not result.proven_best
    assert "NOT proven best" in str(result)
    assert result.frame.group_by(frame.columns).len()["len"].min() >= 4
    assert result.loss < 0.99


def test_a_saved_generalization_is_applied_and_recounted(people, tmp_path):
    today = tirai.anonymize(people, QUASI, k=5, max_suppression=0.05)
    today.generalization.save(tmp_path / "g.json")
    saved = tirai.Generalization.load(tmp_path / "g.json")
    assert saved.apply(people).frame.equals(today.frame)

    tomorrow = saved.apply(
        pl.concat([people, people.head(1).with_columns(born=pl.date(1900, 1, 1))])
    )
    assert (tomorrow.levels, tomorrow.risk.k >= 5) == (today.levels, True)
    with pytest.raises(ValueError, match="does not allow that"):
        saved.apply(people.head(100))


def test_format_1_of_a_generalization_still_opens():
    saved = tirai.Generalization.load(Path(__file__).parent / "generalization-1.json")
    row = {
        "a": 34,
        "b": 34,
        "c": "40115",
        "d": "2001-02-03",
        "e": "x",
        "f": "y",
        "g": 1,
        "h": 2,
        "s": "u",
    }
    out = saved.apply(pl.DataFrame([row, row | {"s": "v"}])).frame
    assert out.row(0) == ("30-39", "<40", "401**", "2001", "X", "(other)", "*", 2, "u")


def test_the_recount_refuses_a_release_that_falls_short(worked_example, monkeypatch):
    # Labels that ignore the groups that the search counted.
    monkeypatch.setattr(
        pl.Series,
        "__getitem__",
        lambda self, at, real=pl.Series.__getitem__: (
            pl.Series(map(str, range(8)))
            if self.to_list() == ["*"] and np.size(at) == 8
            else real(self, at)
        ),
    )
    with pytest.raises(tirai.TiraiError, match="recount did not confirm"):
        tirai.anonymize(worked_example, {"age": Hierarchy.bands(1)}, k=8)


def test_the_tradeoff_is_a_table_and_a_chart(people, tmp_path):
    costs = tirai.tradeoff(people, QUASI, ks=[2, 20, 200, 5000])
    assert costs.table["loss"].head(3).is_sorted()
    assert costs.table["loss"][1] == tirai.anonymize(people, QUASI, k=20).loss
    assert costs.table["loss"][3] is None
    line = costs.chart(tmp_path / "k.png").axes[0].lines[0]
    assert list(line.get_xdata()) == [2, 20, 200]
    assert (tmp_path / "k.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be from 1"),
        ({"k": 2.5}, "k must be an integer"),
        ({"l": 2}, "Name those in sensitive="),
        ({"l": 9, "sensitive": "income"}, "the whole table has l=8"),
        ({"t": 2, "sensitive": "income"}, "t must be from 0 to 1"),
        ({"sensitive": "age"}, "cannot be in quasi and in sensitive"),
        ({"max_suppression": 5}, "from 0 to 1"),
        ({"method": "best"}, "'optimal', 'mondrian'"),
        ({"weights": {"agee": 1}}, "'agee', which is not in quasi: 'age'"),
        ({"weights": {"age": 0}}, "one must be above 0"),
        ({"method": "mondrian", "max_levels": {"age": 1}}, "no levels to cap"),
    ],
)
def test_bad_arguments_are_named(worked_example, options, message):
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.anonymize(worked_example, ["age"], **{"k": 2} | options)
