import datetime as dt
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai import _core
from tirai.synth._linked import model, private
from tirai.synth._linked.weights import PERSON, weigh

from . import shops

pytestmark = pytest.mark.filterwarnings("ignore:The tables have too few", "ignore:Too sparse")
slow = pytest.mark.slow
col = pl.col


@pytest.fixture(scope="module")
def shop():
    return shops.make_frames(3000)


@pytest.fixture(scope="module")
def fitted(shop):
    with warnings.catch_warnings(action="ignore"):
        return tirai.synth.fit(shops.link(shop), epsilon=8, seed=0)


@pytest.fixture(scope="module")
def copy(fitted):
    return fitted.sample(6000)


def assert_joins(tables):
    for link in tables.foreign_keys:
        child, parent = (tables[name].lazy().collect() for name in (link.child, link.parent))
        known = set(parent.select(link.keys).rows())
        assert set(child.select(link.columns).drop_nulls().rows()) <= known, link
    for name, keys in tables.unique.items():
        for key in keys:
            assert tables[name].lazy().select(key).drop_nulls().collect().is_unique().all(), key


@slow
def test_a_shop_keeps_its_types_keys_and_public_table(shop, copy):
    assert {n: t.schema for n, t in copy.items()} == {n: t.schema for n, t in shop.items()}
    assert_joins(copy)
    assert copy["users"].height == 6000
    assert_frame_equal(copy["products"], shops.PRODUCTS)
    own = copy["orders"].drop_nulls("user")
    assert own.select((col("number") == pl.int_range(1, pl.len() + 1).over("user")).all()).item()


@slow
def test_a_shop_keeps_its_groups_and_histories(shop, copy):
    def figures(tables):
        users, orders, items = (tables[name] for name in ("users", "orders", "items"))
        both = orders.join(users, left_on="user", right_on="id", maintain_order="left")
        gap = col("placed").diff().over("user").dt.total_minutes()
        broken = (gap < 0) | (col("placed") < col("joined")) | (col("placed") > col("left"))
        assert not both.select((broken | (col("shipped") < col("placed"))).any()).item()
        return both.select(
            orders=pl.len() / users.height,
            idle=1 - col("user").n_unique() / users.height,
            guests=orders["user"].null_count() / pl.len(),
            items=items["user"].count() / pl.len(),
            by_members=col("member").mean(),
            same_store=(col("store") == col("store").shift().over("user")).mean(),
            daytime=col("placed").dt.hour().is_between(9, 17).mean(),
            gap=gap.log1p().mean(),
            shipping=(col("shipped") - col("placed")).dt.total_hours().mean(),
        ).row(0, named=True)

    assert figures(copy) == pytest.approx(figures(shop), rel=0.12)


@slow
def test_a_saved_model_gives_the_same_people_and_keys_go_on_across_batches(
    fitted, tmp_path, monkeypatch, little_memory
):
    fitted.save(tmp_path / "model.json")
    loaded = tirai.synth.load(tmp_path / "model.json")
    assert repr(loaded) == repr(fitted)
    twins = [pickle.loads(pickle.dumps(fitted)), loaded]
    for each in twins:
        vars(each)["_seeded"] = np.random.default_rng(1)
    for ours, theirs in zip(*(each.sample(200).values() for each in twins), strict=True):
        assert_frame_equal(ours, theirs)
    monkeypatch.setattr(model, "_BATCH_CELLS", 8000)
    written = loaded.sample(700, output=tmp_path / "copy")
    assert sorted(each.stem for each in (tmp_path / "copy").iterdir()) == sorted(fitted.schema)
    assert written["users"].collect().height == 700
    assert_joins(written)
    assert [table.height for table in loaded.sample(0).values()] == [0, 0, 0, 12]
    with pytest.raises(tirai.InvalidValue, match="not an empty folder"):
        loaded.sample(1, output=tmp_path / "copy")


@slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["nodes"][1].update(parent=5),
        lambda d: d["nodes"][2]["regressions"][0]["factors"][0].update(weights="AAAA"),
        lambda d: d["nodes"][1]["timeline"].update(time="store"),
        lambda d: d["tables"].pop("products"),
        lambda d: d.update(epsilon=-1),
    ],
)
def test_a_damaged_model_is_refused(fitted, tmp_path, damage):
    fitted.save(path := tmp_path / "model.json")
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(tirai.InvalidValue, match="damaged"):
        tirai.synth.load(path)


@slow
def test_the_evaluation_tells_a_copy_from_rows_that_are_linked_at_random(shop, copy, tmp_path):
    real = shops.link(shop)
    same = tirai.synth.evaluate(real, shop)
    assert same.findings.filter(col("kind") != "orphans")["gap"].max() == 0
    mixed = shop["orders"].with_columns(col("user").shuffle(0))
    wrong, ours = (tirai.synth.evaluate(real, t) for t in (shop | {"orders": mixed}, copy))
    assert ours.links["orphans"].sum() == 0 < wrong.links["orphans"].sum()
    for figure in ("parent_child", "transitions"):
        assert ours.links[figure][0] < 0.8 * wrong.links[figure][0]
    [(stays, by_chance)] = (
        wrong.findings.filter(kind="repeats", columns=["orders.store"])
        .select("real", "synthetic")
        .rows()
    )
    assert (stays, by_chance) == pytest.approx((0.82, 0.05), abs=0.03)
    pytest.importorskip("matplotlib")
    assert len(ours.chart(tmp_path / "links.png").axes) >= 4


@slow
def test_one_table_gives_people_with_long_histories(little_memory, monkeypatch):
    """It is too large to hold, and the model is fitted on a sample of its people."""
    monkeypatch.setattr(private, "_MOST_CELLS", 100_000)
    monkeypatch.setattr(private, "_CELLS", 100_000)
    rng, people, events = np.random.default_rng(0), 400, 100
    rows = pl.DataFrame(
        {
            "who": np.arange(people).repeat(events),
            "day": np.cumsum(rng.choice([7, 14], (people, events)), axis=1).ravel(),
            "ill": (np.cumsum(rng.random((people, events)) < 0.05, axis=1) % 2 == 1).ravel(),
            "sex": rng.choice(["f", "m"], people).repeat(events),
        }
    )
    lazy = rows.sample(fraction=1, shuffle=True, seed=0).lazy()
    made = tirai.synthesize(lazy, person="who", order="day", epsilon=30, seed=0)
    assert made.schema == rows.schema
    figures = made.select(
        people=col("who").n_unique(),
        events=pl.len() / col("who").n_unique(),
        weekly=col("day").diff().over("who").is_in([7, 14]).mean(),
        stays=(col("ill") == col("ill").shift().over("who")).mean(),
        sexes=col("sex").n_unique().over("who").max(),
    ).row(0)
    assert figures == pytest.approx((people, events, 1, 0.95, 1), rel=0.15)
    assert figures[3] == pytest.approx(0.95, abs=0.02)


def clinic(people):
    """A diagnosis is of a patient, and mostly of a visit. A visit is paid by one of their cards."""
    rng = np.random.default_rng(0)
    ids, owner = np.arange(people), np.arange(people).repeat(3)
    visits = pl.DataFrame({"id": np.arange(3 * people), "patient": owner, "card": 2 * owner})
    visits = visits.with_columns(
        year=pl.Series(rng.integers(2000, 2006, len(owner))),
        ward=pl.Series(rng.integers(0, 3, len(owner))),
    ).with_columns(ward=col("ward") + col("year") % 2)
    diagnoses = visits.select(
        "patient", visit=pl.when(col("id") % 3 > 0).then("id"), code=col("id") % 4
    )
    frames = {
        "patients": pl.DataFrame({"id": ids}),
        "cards": pl.DataFrame({"id": np.arange(2 * people), "patient": ids.repeat(2)}),
        "visits": visits,
        "rooms": pl.DataFrame({"id": ids, "patient": ids}),
        "diagnoses": diagnoses.with_columns(room="patient"),
        "wards": visits.select("year", "ward").unique(maintain_order=True),
    }
    keys = {f"{name}.patient": "patients.id" for name in ("cards", "visits", "diagnoses", "rooms")}
    keys |= {
        "diagnoses.visit": "visits.id",
        "diagnoses.room": "rooms.id",
        "visits.card": "cards.id",
    }
    keys[("visits.year", "visits.ward")] = ("wards.year", "wards.ward")
    unique = ["rooms.patient", ("diagnoses.patient", "diagnoses.code", "diagnoses.room")]
    declared = {"order": {"visits": "year"}, "public": ["wards"], "unique": unique}
    return tirai.Tables(frames, person="patients.id", foreign_keys=keys, **declared)


@slow
def test_a_row_with_several_parents_has_them_all_in_one_person():
    made = tirai.synthesize(clinic(400), epsilon=50, max_rows={"visits": 2}, seed=0)
    assert_joins(made)
    for child, key, parent in [
        ("diagnoses", "visit", "visits"),
        ("diagnoses", "room", "rooms"),
        ("visits", "card", "cards"),
    ]:
        both = made[child].join(made[parent], left_on=key, right_on="id")
        assert both.height > 200
        assert both["patient"].equals(both["patient_right"])
    assert made["visits"].group_by("patient").len()["len"].max() == 2
    assert 0.2 < made["diagnoses"]["visit"].is_null().mean() < 0.6


def with_tests(tests):
    """Each of 1,000 patients has visit 1, to which a composite key of `tests` refers."""
    visits = pl.DataFrame({"patient": range(1000), "number": 1})
    keys = {
        "visits.patient": "patients.id",
        ("tests.patient", "tests.number"): ("visits.patient", "visits.number"),
    }
    frames = {"patients": visits.select(id="patient"), "visits": visits}
    frames["tests"] = pl.concat([visits, tests.cast(visits.schema)])
    return tirai.Tables(frames, person="patients.id", foreign_keys=keys)


def test_one_persons_rows_with_a_partly_null_key_do_not_show():
    tests = pl.DataFrame({"patient": [7] * 5000, "number": None})
    made = tirai.synthesize(with_tests(tests), epsilon=1, seed=0)
    assert made["tests"].height < 2000


def test_rows_with_a_partly_null_key_keep_their_person():
    tests = pl.DataFrame({"patient": range(500), "number": None})
    made = tirai.synthesize(with_tests(tests), epsilon=10, seed=0)
    assert_joins(made)
    assert made["tests"]["patient"].is_in(made["patients"]["id"].implode()).sum() == len(
        made["tests"]
    )
    assert made["tests"]["number"].is_null().mean() == pytest.approx(1 / 3, abs=0.05)


@slow
@pytest.mark.parametrize("own", ["course", "start", "year"])
def test_a_composite_key_keeps_its_children_and_its_modelled_values(own, tmp_path):
    values = {
        "course": ["art", "law"],
        "start": ["2024-01-05 09:30:00", "2024-03-05 09:30:00"],
        "year": [2020, 2021],
    }[own]
    terms = pl.DataFrame({"user": np.arange(1000) // 2, own: values * 500})
    frames = {"users": terms.select(id="user").unique(), "terms": terms, "marks": terms}
    for name, frame in frames.items():
        frames[name] = tmp_path / f"{name}.csv"
        frame.write_csv(frames[name])
    keys = {
        "terms.user": "users.id",
        ("marks.user", f"marks.{own}"): ("terms.user", f"terms.{own}"),
    }
    keys |= {"terms.course": "courses.name"} if own == "course" else {}
    tables = tirai.Tables(
        frames | {"courses": pl.DataFrame({"name": ["art", "law"]})},
        person="users.id",
        foreign_keys=keys,
        order={"terms": own} if own == "start" else {},
        public=["courses"],
    )
    made = tirai.synthesize(tables, epsilon=100, seed=0)
    assert_joins(made)
    assert made["marks"].height == pytest.approx(1000, rel=0.1)
    assert own == "start" or set(
        made["marks"][own].value_counts().top_k(2, by="count")[own]
    ) == set(values)


@slow
def test_siblings_in_groups_of_one_size_depend_on_each_other():
    couples = pl.DataFrame({"home": np.arange(1000) // 2, "sex": ["F", "M"] * 500})
    tables = tirai.Tables({"adults": couples}, person="adults.home")
    made = tirai.synthesize(tables, epsilon=100, seed=0)["adults"]
    assert made.group_by("home").n_unique()["sex"].mean() > 1.95


def test_rows_of_two_people_by_different_tables_are_left_out_with_a_warning():
    users = pl.DataFrame({"id": range(2000)})
    frames = {"users": users, "goods": users.with_columns(seller="id")}
    frames["reviews"] = users.select(author="id", good=1999 - col("id"))
    keys = {"goods.seller": "users.id", "reviews.author": "users.id", "reviews.good": "goods.id"}
    tables = tirai.Tables(frames, person="users.id", foreign_keys=keys)
    with pytest.warns(UserWarning, match="hardly anyone has rows of 'reviews'"):
        tirai.synthesize(tables, epsilon=5, seed=0)


def test_a_person_may_be_named_by_a_made_up_address():
    rows = pl.DataFrame({"who": [str(n // 2) for n in range(400)], "day": [1, 2] * 200})
    given = {"person": "who", "order": "day", "schema": {"who": "email"}}
    made = tirai.synthesize(rows, epsilon=50, rows=30, seed=0, **given)
    assert made["who"].str.contains("@").all()
    assert made["who"].n_unique() == 30


def test_a_foreign_key_that_cannot_hold_made_up_values_spends_nothing():
    users, budget = pl.DataFrame({"id": ["ann"]}), tirai.Budget(5, 1e-6)
    frames = {"users": users, "orders": users.cast(pl.Enum(["ann"]))}
    tables = tirai.Tables(frames, person="users.id", foreign_keys={"orders.id": "users.id"})
    with pytest.raises(tirai.InvalidType, match=r"type Enum of orders\.id"):
        tirai.synthesize(tables, epsilon=1, budget=budget)
    assert budget.spent == 0


@slow
@pytest.mark.parametrize("people", [0, 20])
def test_few_or_no_people_give_tables_that_join(people):
    with pytest.warns(UserWarning, match="too few people"):
        made = tirai.synthesize(shops.link(shops.make_frames(people)), epsilon=1, rows=30)
    assert made["orders"].height > 0
    assert_joins(made)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"schema": {"joined": "key"}}, "goes by table"),
        ({"schema": {"orders": {"user": [1, 2]}}}, "is a key"),
        ({"schema": {"orders": {"plcaed": [1]}}}, "Did you mean"),
        ({"max_rows": {"orders": 0}}, "max_rows for 'orders'"),
        ({"person": "id"}, "their own person"),
        ({"target": "member"}, "take no target"),
        ({"orderings": [("users.member", "orders.placed")]}, "two dates"),
        ({"delta": 0}, "In the table 'orders': With delta=0"),
        ({"output": "copy.csv"}, "new folder"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_charge(given, words):
    budget = tirai.Budget(5, 1e-6)
    with pytest.raises(tirai.InvalidValue, match=words):
        tirai.synthesize(shops.link(shops.make_frames(5)), epsilon=1, budget=budget, **given)
    assert budget.spent == 0


SMALL = pl.Categorical(pl.Categories("keys", physical=pl.UInt8))


@pytest.mark.parametrize(
    ("given", "people", "expected"),
    [
        ((pl.Int8, pl.Int8, pl.Int16), 100, (pl.Int8, pl.Int8, pl.Int16)),
        ((pl.Int8, pl.Int8, pl.Int16), 3000, (pl.Int64, pl.Int64, pl.Int16)),
        ((pl.Int16, pl.Int16, pl.Int8), 3000, (pl.Int16, pl.Int16, pl.Int64)),
        ((pl.Int32, pl.UInt8, pl.Float16), 3000, (pl.Int32, pl.Int64, pl.Int64)),
        ((pl.String, pl.Int8, pl.Decimal(3, 0)), 3000, (pl.String, pl.String, pl.Int64)),
        ((pl.Categorical(),) * 2 + (SMALL,), 3000, (pl.Categorical, pl.Categorical, pl.String)),
    ],
)
def test_a_key_is_widened_only_where_its_type_cannot_number_the_copy(given, people, expected):
    person, reference, own = (pl.Series(range(100)).cast(str).cast(each) for each in given)
    frames = {"users": pl.DataFrame({"id": person})}
    frames["visits"] = pl.DataFrame({"user": reference, "id": own})
    keys = {"foreign_keys": {"visits.user": "users.id"}, "primary_keys": {"visits": "id"}}
    tables = tirai.Tables(frames, person="users.id", **keys)
    made = tirai.synthesize(tables, epsilon=1000, rows=people, seed=0)
    assert (*made["users"].dtypes, *made["visits"].dtypes) == expected
    assert made["users"].height == people == pytest.approx(made["visits"]["id"].n_unique(), rel=0.1)
    users = made["users"]["id"].cast(str)
    assert made["visits"]["user"].cast(str).is_in(users.implode()).all()


@pytest.mark.parametrize("output", ["copy", "copy.parquet"])
def test_a_key_that_a_later_batch_outgrows_is_wide_in_the_whole_file(tmp_path, monkeypatch, output):
    monkeypatch.setattr(model, "_BATCH_CELLS", 500)
    rows = pl.select(who=pl.int_range(-100, 100, dtype=pl.Int8), day=dt.date(2024, 1, 1))
    terms = {"epsilon": 1000, "seed": 0, "output": tmp_path / output}
    if output == "copy":
        tables = tirai.Tables({"rows": rows}, person="rows.who")
        made = tirai.synthesize(tables, **terms)["rows"].collect()
    else:
        made = tirai.synthesize(rows, person="who", order="day", **terms).collect()
    assert (made["who"].dtype, set(made["who"])) == (pl.Int64, set(range(1, 201)))


def test_a_history_needs_a_person_and_a_time():
    rows = pl.DataFrame({"who": [1], "day": [dt.date(2024, 1, 1)], "text": ["2024"]})
    with pytest.raises(tirai.InvalidValue, match="needs person="):
        tirai.synthesize(rows, order="day", epsilon=1)
    with pytest.raises(tirai.InvalidType, match="Cast it to a date"):
        tirai.synthesize(rows, person="who", order="text", epsilon=1)


@pytest.mark.parametrize(("typical", "most"), [(1, PERSON), (4, PERSON), (3, 2), (1, 1)])
def test_a_persons_weights_are_bounded_and_depend_on_no_one_else(typical, most):
    rng = np.random.default_rng(0)
    people, luck = np.arange(40).repeat(rng.integers(0, 12, 40)), rng.random(40)
    counted = rng.random(len(people)) < 0.8
    found = weigh(people, luck, counted, typical=typical, most=most)
    for who in range(40):
        own, ours = people == who, people[found.rows] == who
        alone = weigh(people[own] - who, luck[[who]], counted[own], typical=typical, most=most)
        assert (alone.rows + own.argmax()).tolist() == found.rows[ours].tolist()
        assert len(set(alone.rows)) == min(counted[own].sum(), most)
        assert counted[found.rows].all()
        assert (
            -12
            < int(found.weights[ours].sum()) - PERSON * min(counted[own].sum() / typical, 1)
            <= 0
        )


def test_the_core_draws_a_chain_by_its_transitions_and_recalls_it():
    steps = np.array([[0.1, 0.9, 0], [0, 0.5, 0.5], [0.7, 0, 0.3], [1, 0, 0]], np.float32)
    sizes = np.random.default_rng(0).integers(0, 30, 3000).astype(np.uint32)
    chain = (
        3,
        3,
        False,
        None,
        [False] * 3,
        [([(1, np.arange(4, dtype=np.uint16))], steps.ravel())],
    )
    [codes] = _core.draw_runs([chain], [], sizes, bytes(32))
    rows = pl.DataFrame({"run": np.arange(3000).repeat(sizes), "x": codes})
    x = col("x").cast(pl.Int64)
    mean = (x.cum_sum() / x.cum_count() + 0.5).floor()
    for kind, expected in enumerate(
        [x, x.shift(), x.first() + 0 * x, mean, x.cum_max(), x.cum_min()]
    ):
        recalled = rows.select(expected.shift().over("run").fill_null(3)).to_series()
        assert _core.recall(codes, sizes, 3, 3, kind).tolist() == recalled.to_list()
    columns = [(_core.recall(codes, sizes, 3, 3, 0), 4), (codes, 3)]
    counts = _core.weighted_counts(columns, np.full(len(codes), 5, np.uint32), [[0, 1]]).reshape(
        4, 3
    )
    assert counts.sum() == 5 * len(codes)
    assert counts / counts.sum(axis=1, keepdims=True) == pytest.approx(steps, abs=0.02)


def test_a_model_of_the_first_version_opens():
    made = tirai.synth.load(Path(__file__).with_name("linked-model-1.json")).sample(100)
    assert_joins(made)
    assert made["items"].height > made["orders"].height > made["users"].height == 100
