import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
import tirai
from scipy.stats import entropy, wasserstein_distance


def test_sizes_and_attacker_models(worked_example):
    found = tirai.risk(worked_example, ["city", pl.col("age") // 10], threshold=3, riskiest=3)
    assert (found.k, found.classes, found.uniques, found.rows) == (1, 4, 2, 8)
    assert (found.sizes, found.rows_at_risk) == ({1: 2, 2: 1, 4: 1}, 4)
    assert (found.prosecutor, found.marketer, found.journalist) == (1, 0.5, None)
    assert found.riskiest == (2, 4, 3)
    assert "4 (50.0%) in classes of under 3 rows" in str(found)


def test_journalist_risk_counts_the_population():
    sample = pl.DataFrame({"job": ["a", "b", "b", None]})
    population = pl.DataFrame({"job": ["c"] + ["a"] * 10 + ["b"] * 4 + [None] * 5})
    found = tirai.risk(sample, "job", population=population)
    assert found.journalist == 1 / 4
    assert found.marketer == pytest.approx((1 / 10 + 2 / 4 + 1 / 5) / 4)
    assert tirai.risk(sample, "job", population=population.head(11)).journalist == 1
    with pytest.raises(TypeError, match="Cast one"):
        tirai.risk(pl.DataFrame({"n": [1.0]}), "n", population=pl.DataFrame({"n": [1]}))
    from_csv = pl.DataFrame({"n": ["1"]})
    assert tirai.risk(from_csv, "n", population=pl.DataFrame({"n": [1, 1]})).journalist == 1 / 2


def test_a_null_quasi_identifier_is_a_class_of_its_own():
    frame = pl.DataFrame({"zip": [1, 1, 2, 2, 2, None, None], "illness": list("abaabac")})
    found = tirai.risk(frame, "zip", sensitive="illness")
    assert (found.classes, found.l) == (3, 2)


def test_a_null_sensitive_value_adds_no_diversity():
    frame = pl.DataFrame({"zip": [1, 1, 1], "illness": ["flu", None, None]})
    found = tirai.risk(frame, "zip", sensitive="illness")
    assert (found.l, found.entropy_l, found.recursive_l) == (1, 1, 1)
    assert tirai.risk(frame.tail(2), "zip", sensitive="illness").l == 0


def test_classes_count_people_and_one_person_is_not_diverse():
    visits = pl.DataFrame({"zip": [1] * 40, "patient": ["p"] * 40, "illness": list("abcde") * 8})
    assert tirai.risk(visits, "zip", sensitive="illness").l == 5
    found = tirai.risk(visits, "zip", sensitive="illness", person="patient")
    assert (found.k, found.uniques, found.rows_at_risk, found.unit) == (1, 1, 40, "person")
    assert (found.l, found.entropy_l, found.recursive_l) == (1, 1, 1)

    others = pl.DataFrame({"zip": [1] * 4, "patient": list("qrst"), "illness": ["a"] * 4})
    found = tirai.risk(pl.concat([visits, others]), "zip", sensitive="illness", person="patient")
    assert (found.k, found.l) == (5, 2)


@pytest.mark.parametrize("seed", range(20))
def test_l_and_t_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "group": random.integers(4, size=60),
            "word": random.choice(list("abcd"), 60, p=[0.4, 0.3, 0.2, 0.1]),
            "pay": random.integers(7, size=60) ** 2,
        }
    )
    found = tirai.risk(frame, "group", sensitive=["word", "pay"], c=2, ordered="pay")
    for name, worst in found.sensitive.items():
        values = frame[name].unique().sort().to_list()
        whole = np.array([Counter(frame[name])[value] for value in values]) / 60
        classes = [Counter(part[name]) for part in frame.partition_by("group")]
        counts = [sorted(each.values(), reverse=True) for each in classes]
        shares = [np.array([each[value] for value in values]) / each.total() for each in classes]
        line = np.linspace(0, 1, len(values))
        distances = [
            wasserstein_distance(line, line, p, whole)
            if name == "pay"
            else abs(p - whole).sum() / 2
            for p in shares
        ]
        recursive = [
            max(l for l in range(1, len(r) + 1) if r[0] < 2 * sum(r[l - 1 :])) for r in counts
        ]
        assert (worst.l, worst.recursive_l) == (min(map(len, counts)), min(recursive))
        assert worst.entropy_l == pytest.approx(math.exp(min(map(entropy, counts))))
        assert worst.t == pytest.approx(max(distances))
    assert found.l == min(worst.l for worst in found.sensitive.values())
    assert found.t == max(worst.t for worst in found.sensitive.values())


def test_ordered_chooses_the_distance():
    frame = pl.DataFrame({"group": [0, 0, 1, 1, 2, 2], "pay": [1, 2, 30, 40, 500, 600]})
    t = [tirai.risk(frame, "group", sensitive="pay", ordered=names).t for names in (["pay"], [])]
    assert t == pytest.approx([0.4, 2 / 3])
    as_text = frame.cast({"pay": pl.String})
    assert tirai.risk(as_text, "group", sensitive="pay", ordered=["pay"]).t == t[0]


def test_singling_out_lists_only_the_smallest_sets():
    frame = pl.DataFrame(
        {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "same": [0, 0, 0, 0], "rare": [0, 0, 0, 1]}
    )
    found = tirai.risk(frame, frame.columns, singling_out=4)
    assert found.singling_out == ((("rare",), 1), (("a", "b"), 4))
    assert tirai.risk(frame, frame.columns, singling_out=1).singling_out == ((("rare",), 1),)


def test_clinic_visits_by_patient_agree_with_polars(real):
    visits = pl.read_csv(real("clinic/encounters.csv"))
    people = visits.group_by("ENCOUNTERCLASS").agg(pl.col("PATIENT").n_unique())["PATIENT"]
    assert tirai.risk(visits, "ENCOUNTERCLASS", person="PATIENT").sizes == Counter(people)
