import random

import polars as pl
import pytest
import tirai
from tirai._relational.ownership import person_column, person_links, rows_by_person

KEYS = {
    "orders.user": "users.id",
    "items.order": "orders.id",
    "notes.user": "users.id",
    "notes.order": "orders.id",
}


def messy(seed):
    """Keys repeat, dangle and are null."""
    rng = random.Random(seed)

    def keys(count, most):
        return pl.Series([rng.choice([None, *range(most)]) for _ in range(count)], dtype=pl.Int64)

    frames = {
        "users": pl.DataFrame({"id": keys(8, 6)}),
        "orders": pl.DataFrame({"id": keys(14, 20), "user": keys(14, 7).cast(pl.Float64)}),
        "items": pl.DataFrame({"order": keys(40, 22).cast(pl.String)}),
        "notes": pl.DataFrame({"order": keys(60, 12), "user": keys(60, 4)}),
    }
    return {name: frame.with_row_index("row") for name, frame in frames.items()}


def people(frames):
    tables = tirai.Tables(frames, person="users.id", foreign_keys=KEYS)
    found = rows_by_person(tables, {name: ["row"] for name in frames})
    return {
        n: dict(t.collect().select("row", person_column(tables)).rows()) for n, t in found.items()
    }


@pytest.mark.parametrize("seed", range(8))
def test_each_row_is_of_the_person_that_a_walk_along_its_keys_finds(seed):
    frames = messy(seed)
    found = people(frames)

    def buyers(order):
        return {user for _, key, user in frames["orders"].rows() if key == int(order)}

    def only(users):
        return next(iter(users)) if len(users) == 1 else None

    def of_note(order, user):
        if order is None or user is None:
            return user if order is None else only(buyers(order))
        return user if user in buyers(order) else None

    items = {row: order and only(buyers(order)) for row, order in frames["items"].rows()}
    notes = {row: of_note(order, user) for row, order, user in frames["notes"].rows()}
    for name, expected in {"items": items, "notes": notes}.items():
        assert found[name] == {row: user for row, user in expected.items() if user is not None}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "declare it public"),
        ({"b.x": "a.x", "b.y": "a.x"}, "two people"),
        ({"b.x": "a.x", "a.y": "a.x"}, "two people"),
        ({"b.x": "a.x", "a.y": "b.y"}, "circle"),
    ],
)
def test_a_shape_without_one_person_a_row_is_refused(keys, words):
    frame = pl.DataFrame({"x": [1], "y": [1]})
    with pytest.raises(tirai.InvalidValue, match=words):
        person_links(tirai.Tables({"a": frame, "b": frame}, person="a.x", foreign_keys=keys))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"person": "x"}, "names no table"),
        ({"person": "a.z"}, "In the table 'a': No column 'z'"),
        ({"order": {"c": "x"}}, "No table 'c'"),
        ({"foreign_keys": {("b.x", "b.y"): "a.x"}}, "as many columns"),
        ({"foreign_keys": {("b.x", "a.y"): ("a.x", "a.y")}}, "one table"),
        ({"foreign_keys": {"b.x": "a.x"}, "public": ["b"]}, "cannot be public"),
        ({"person": "a.x", "public": ["a"]}, "cannot be public"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(given, words):
    frame = pl.LazyFrame({"x": [1], "y": [1]})
    with pytest.raises(tirai.InvalidValue, match=words):
        tirai.Tables({"a": frame, "b": frame}, **given)
