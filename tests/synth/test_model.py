import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai

FORMAT_1 = Path(__file__).parent / "model-1.json"


@pytest.fixture(scope="module")
def model(people):
    return tirai.synth.fit(people, epsilon=1, seed=0)


@pytest.mark.parametrize("rows", [0, 1, 70_001])
def test_any_number_of_rows(model, people, rows):
    copy = model.sample(rows)
    assert (len(copy), copy.schema) == (rows, people.schema)


def test_a_condition_gives_the_conditional_distribution(model, people):
    vets = model.sample(5000, where={"job": "vet", "long_hours": [True, False]})
    assert (len(vets), set(vets["job"])) == (5000, {"vet"})
    assert vets["pay"].mean() == pytest.approx(4000, abs=150)
    assert model.sample(99, where=pl.col("age") > 60)["age"].min() > 60
    with pytest.raises(ValueError, match="Loosen where="):
        model.sample(5, where=pl.col("age") < -1)
    with pytest.raises(ValueError, match="No column 'height'"):
        model.sample(5, where=pl.col("height") > 1)
    with pytest.raises(ValueError, match="where= cannot be used") as caught:
        model.sample(5, where=pl.col("job").cast(int) > 1)
    assert "cook" not in str(caught.value)


def test_declared_rules_hold_in_every_row_and_after_loading(people, tmp_path):
    random = np.random.default_rng(0)
    start = random.integers(18_000, 19_000, len(people))
    real = people.with_columns(
        start=start, stop=start + random.integers(90, size=len(people))
    ).cast({"start": pl.Date, "stop": pl.Date})
    rules = {
        "orderings": [("start", "stop")],
        "impossible": [{"job": ["pilot", "vet"], "long_hours": False}],
    }
    tirai.synth.fit(real, epsilon=1, seed=0, **rules).save(tmp_path / "m.json")
    copy = tirai.synth.load(tmp_path / "m.json").sample(20_000)
    assert (len(copy), (copy["start"] <= copy["stop"]).all()) == (20_000, True)
    assert set(copy.filter(~pl.col("long_hours"))["job"]) == {"cook", "nurse"}


def test_a_file_holds_the_whole_model(model, tmp_path):
    model.save(tmp_path / "a.json")
    loaded = tirai.synth.load(tmp_path / "a.json")
    twins = [
        replace(each, _seeded=np.random.default_rng(0)).sample(999) for each in (model, loaded)
    ]
    assert twins[0].equals(twins[1])
    assert repr(loaded) == repr(model)
    assert not loaded.sample(99).equals(tirai.synth.load(tmp_path / "a.json").sample(99))


def test_format_1_still_opens():
    copy = tirai.synth.load(FORMAT_1).sample()
    assert copy.schema == {"id": pl.Int64, "job": pl.String, "pay": pl.Float64}
    assert copy["id"].to_list() == list(range(1, 101))
    assert 60 < (copy["job"] == "cook").sum() < 90
    assert copy.filter(job="cook")["pay"].is_between(10, 20).all()
    assert copy.filter(job="vet")["pay"].is_null().all()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tirai model", "other"),
        ('"parents": [0]', '"parents": [1]'),
        ('"parents": [0]', '"parents": [-1]'),
        ("[0.75, 0.25]", "[0.75]"),
        ("[0.75, 0.25]", "[NaN, 1]"),
        ('"cells": [2]', '"cells": [99]'),
        ('"String"', '"Object"'),
        ('"highs": [20]', '"highs": [5]'),
        ('"impossible"', '"cut off'),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new):
    assert old in FORMAT_1.read_text()
    (tmp_path / "m.json").write_text(FORMAT_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match="not a tirai model, or it is damaged"):
        tirai.synth.load(tmp_path / "m.json")


def test_a_later_format_and_a_missing_folder_are_named(model, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps({"format": "tirai model", "version": 99}))
    with pytest.raises(ValueError, match="Upgrade tirai"):
        tirai.synth.load(tmp_path / "m.json")
    with pytest.raises(tirai.TiraiError, match="Cannot write"):
        model.save(tmp_path / "nowhere" / "m.json")
