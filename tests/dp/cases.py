"""A call of each DP entry point, with an input and the neighbours that it hides worst.

A new mechanism needs a case here. `test_entry_points.py` fails until it has one.
"""

import datetime as dt
import importlib.util
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import tirai
from sklearn.dummy import DummyClassifier
from tirai import learn, mechanisms
from tirai._dp.randomness import rng_seeds
from tirai.accounting import spend
from tirai.learn._noisy_sums import NoisySums, check_gaussian_privacy, clipped_sum, plan_for

# Not 1, where epsilon and its square are the same.
EPSILON, DELTA = 3, 1e-6


@dataclass(frozen=True)
class Case:
    """`run(data, epsilon=, budget=, seed=)` gives all that the call publishes.

    It also gets `delta=`, unless that is `None`. Each of the `neighbours` is `data` with one more
    row or person, or is as far from it as the sensitivity that the caller gives.
    """

    name: str
    run: Callable
    data: object
    neighbours: dict[str, object]
    delta: float | None = None
    composition: str = "sum"
    period: str | None = None
    # The error that noisy outcomes lead to. Its text is then all that is published.
    raises: type[Exception] | None = None
    # Whether its Gaussian draws are accounted together by their privacy-loss distributions.
    fixed_plan: bool = False
    # So many rows make up a person, where the draws protect a row and group privacy does the rest.
    group: int = 1
    # Whether the draws use nearly all of the charge, and the neighbours of each sensitivity.
    tight: bool = True
    # The share of its epsilon that a tight case uses at least.
    uses: float = 0.95


# Tables. Bounding is random, so all rows of a person in one city are alike: any sample of them
# gives the same totals.

CITIES, BOUNDS = ["Bandung", "Bogor", "Depok"], (0, 10)
MAX_ROWS, MAX_GROUPS = 3, 2
PERSON = {"person": "who", "max_rows": MAX_ROWS}

_who = np.arange(3000)
ROWS = pl.DataFrame(
    {
        "who": _who,
        "city": np.array(CITIES)[_who % 3],
        "pay": np.where(_who % 4 == 0, 2.5, _who % 997 / 250 + _who % 3),
        "insured": (_who % 3 == 0) ^ (_who % 20 == 0),
    }
)
PEOPLE = pl.concat([ROWS, ROWS.head(300)], rechunk=True)

_ADDED = {
    "a usual row": ("Bandung", 2.5, True),
    "a row that is unlike the others": ("Bogor", 2.5, True),
    "an extreme row": ("Bandung", 1e15, False),
    "a new category": ("Atlantis", -1e15, True),
    "a row of nulls": (None, float("nan"), None),
    "a missing number": ("Depok", None, False),
}


def _plus(table, rows):
    added = pl.DataFrame([(-1, *row) for row in rows], table.schema, orient="row")
    return pl.concat([table, added], rechunk=True)


ONE_MORE_ROW = {name: _plus(ROWS, [row]) for name, row in _ADDED.items()}
ONE_MORE_PERSON = {
    **{f"{name}, 40 times": _plus(PEOPLE, [row] * 40) for name, row in _ADDED.items()},
    "a person in every city": _plus(PEOPLE, [(city, 1e15, True) for city in CITIES] * 40),
    "a person in many new cities": _plus(PEOPLE, [(f"new {n}", n, True) for n in range(40)] * 5),
}
_INPUTS = {
    "by row": ({}, ROWS, ONE_MORE_ROW),
    "by person": (PERSON, PEOPLE, ONE_MORE_PERSON),
    "empty": ({}, ROWS.clear(), {name: table.tail(1) for name, table in ONE_MORE_ROW.items()}),
}
ROW_AND_PERSON, ALL_INPUTS = ("by row", "by person"), tuple(_INPUTS)


def _on_tables(name, run, inputs=ROW_AND_PERSON, deltas=(None,), **how):
    """`run` also gets `person=` and `max_rows=` where people are protected."""
    for kind in inputs:
        unit, data, neighbours = _INPUTS[kind]
        for delta in deltas:
            title = f"{name}, {kind}" + ("" if delta is None else f", delta {delta:g}")
            # With no rows, no key or range is found that a neighbour could move.
            tight = {"tight": kind != "empty"}
            yield Case(title, partial(run, **unit), data, neighbours, delta, **tight | how)


def _without_key(table, terms):
    return table if "person" in terms else table.drop("who")


# tirai.noise


def _noise(name, x, **terms):
    return getattr(tirai.noise, name)(x, sensitivity=5, **terms)


def _expression(name, x, *, seed, **terms):
    noisy = getattr(pl.col("x").tirai, name)(sensitivity=5, **terms)
    return pl.LazyFrame({"x": x}).select(noisy).collect()


def noise_cases():
    for name, spread, delta in (("laplace", [2, -3], None), ("gaussian", [3, -4], DELTA)):
        # Rounding to the grid pulls these floats apart.
        start = np.array([-0.3, 0.1])
        for kind, run, data, neighbour in (
            ("an integer", _noise, 0, 5),
            ("a float", _noise, -0.25, 4.75),
            ("integers", _noise, np.zeros(2, int), np.array(spread)),
            ("floats", _noise, start, start + spread),
            ("an expression", _expression, [0, 0], spread),
        ):
            title, moved = f"{name}, {kind}", {"the whole sensitivity": neighbour}
            yield Case(title, partial(run, name), data, moved, delta, fixed_plan=True)


# tirai.mechanisms


def _choose(choose, monotonic, scores, **terms):
    return choose(np.array(scores), sensitivity=2, monotonic=monotonic, **terms)


def _sparse_vector(monotonic, values, **terms):
    sparse = mechanisms.SparseVector(50, sensitivity=2, max_above=2, monotonic=monotonic, **terms)
    return [sparse.above(value) for value in values]


def _randomize(protocol, categories, answers, *, epsilon, **terms):
    return protocol(categories, epsilon=epsilon).randomize(pl.Series(answers), **terms)


def _running_total(values, **terms):
    return mechanisms.running_total(pl.Series(values), sensitivity=2, **terms)


def _vector_mean(norm, table, **terms):
    vectors = table.with_columns(debt=-pl.col("pay"))
    return mechanisms.vector_mean(vectors, ["pay", "debt"], radius=10, norm=norm, **terms)


def _smooth_median(table, **terms):
    return mechanisms.smooth_median(table, "pay", bounds=BOUNDS, **terms)


def _multiplicative_weights(table, **terms):
    """The uniform start is under the first count and over the second. A row moves them apart."""
    city = pl.col("city")
    queries = [city == CITIES[0], (city == CITIES[0]) | city.is_null(), city == CITIES[1]]
    schema = {"city": [*CITIES, None]}
    return mechanisms.multiplicative_weights(table, queries, schema=schema, rounds=1, **terms)


def _holdout(table, **terms):
    """Both queries overfit, since nobody in the training set is paid."""
    training = ROWS.head(10).with_columns(pay=0.0)
    holdout = mechanisms.ReusableHoldout(training, table, max_overfits=2, **terms)
    return [holdout.mean(pl.col("pay") + more, bounds=BOUNDS) for more in (0, 0.5)]


def mechanism_cases():
    for monotonic, moved in ((False, [2, -2, 2, -2]), (True, [2, 0, 2, 0])):
        how = ", monotonic" if monotonic else ""
        for name, run, start in (
            ("exponential", partial(_choose, mechanisms.exponential), [1, 2, 3, 4]),
            ("top k", partial(_choose, partial(mechanisms.top_k, k=3)), [0.5, 1.5, 2.5, 3.5]),
            ("sparse vector", _sparse_vector, [-1000, 1000, -1000, 1000]),
        ):
            scores = {"the whole sensitivity": np.add(start, moved).tolist()}
            yield Case(name + how, partial(run, monotonic), start, scores)
    # What the coins of local DP cost does not depend on the answers, so there are no neighbours.
    for name, protocol, categories in (
        ("randomized response, yes or no", mechanisms.RandomizedResponse, [False, True]),
        ("randomized response", mechanisms.RandomizedResponse, CITIES),
        ("unary encoding", mechanisms.UnaryEncoding, CITIES),
    ):
        yield Case(name, partial(_randomize, protocol, categories), categories, {})
    for kind, start in (("integers", 0), ("floats", 0.3)):
        values = [start] * 300
        steps = {f"step {at}": [*values[:at], start + 2, *values[at + 1 :]] for at in (0, 17, 299)}
        yield Case(f"running total, {kind}", _running_total, values, steps)
    yield from _on_tables("vector mean, L1", partial(_vector_mean, "l1"), deltas=[0])
    l2 = partial(_vector_mean, "l2")
    yield from _on_tables("vector mean, L2", l2, deltas=[0, DELTA], fixed_plan=True)
    yield from _on_tables("smooth median", _smooth_median, ["by person", "empty"], [DELTA])
    yield from _on_tables("multiplicative weights", _multiplicative_weights, deltas=[0, DELTA])
    yield from _on_tables("reusable holdout", _holdout)


# tirai.private

_ISLANDS = pl.DataFrame({"city": CITIES, "island": "Java"})


def _private(table, budget, person, max_rows, auto):
    limits = {"max_groups": MAX_GROUPS, "max_rows": max_rows} if person else {}
    limits |= dict.fromkeys(limits if auto else (), "auto")
    return tirai.private(table, budget, person=person, **limits)


def _published(answer):
    return pl.DataFrame(answer), str(answer.guarantee)


def _grouped(statistics, keys, table, *, budget, person=None, max_rows=None, auto=False, **terms):
    groups = _private(table, budget, person, max_rows, auto).group_by("city", keys=keys)
    return _published(groups.agg(statistics(), **terms))


def _whole_table(table, *, budget, person=None, max_rows=None, **terms):
    """All that can be estimated, after a filter and a join."""
    private = _private(table, budget, person, max_rows, True)
    joined = private.filter(pl.col("who") != 1).join(_ISLANDS, "city", "left")
    return _published(joined.agg(tirai.count(), tirai.mean("pay", bounds="auto"), **terms))


def _count():
    return [tirai.count()]


def _everything():
    return [
        tirai.count(),
        tirai.variance("pay", bounds=BOUNDS),
        tirai.mean("insured", bounds=(0, 1)),
        tirai.sum("pay", bounds=(-5, 8)),
        tirai.median("pay", bounds=BOUNDS),
        tirai.quantile("pay", 0.9, bounds=BOUNDS),
        tirai.histogram("pay", [0, 5, float("inf")]),
    ]


def query_cases():
    def people():
        return [tirai.count_people()]

    def lone_sum():
        return [tirai.sum("pay", bounds=(-5, 8))]

    everything = partial(_grouped, _everything, CITIES)
    yield from _on_tables("count", partial(_grouped, _count, CITIES), ALL_INPUTS)
    yield from _on_tables("count of people", partial(_grouped, people, CITIES), ["by person"])
    yield from _on_tables("sum", partial(_grouped, lone_sum, CITIES))
    yield from _on_tables("every statistic", everything, deltas=[0, DELTA])
    yield from _on_tables("every statistic, zCDP", everything, deltas=[DELTA], composition="zcdp")
    selected = partial(_grouped, _count, None)
    yield from _on_tables("selected groups", selected, ALL_INPUTS, [DELTA])
    yield from _on_tables("selected groups, zCDP", selected, deltas=[DELTA], composition="zcdp")
    yield from _on_tables("estimated bounds and limits", _whole_table, deltas=[0, DELTA])
    # Everyone is in two cities, so that a limit of one would cut many.
    elsewhere = PEOPLE.with_columns(pl.col("city").replace(CITIES, [*CITIES[1:], CITIES[0]]))
    travellers = pl.concat([elsewhere, PEOPLE])
    more = {name: pl.concat([elsewhere, table]) for name, table in ONE_MORE_PERSON.items()}
    for name, keys in (("listed", CITIES), ("selected", None)):
        limited = partial(_grouped, _count, keys, auto=True, **PERSON)
        yield Case(f"estimated limits, {name} groups", limited, travellers, more, DELTA)
    # Some people have so many more rows than the rest that only a second search finds them.
    huge = ROWS.head(90).select(pl.all().repeat_by(400).explode())
    farther = ROWS.head(1).select(pl.all().repeat_by(20_000).explode()).with_columns(who=-1)
    more = {"a huge person": pl.concat([ROWS, huge, farther.cast(ROWS.schema)])}
    limited = partial(_grouped, _count, CITIES, auto=True, **PERSON)
    # Under zCDP each tail is charged as one draw, which costs more than its three smaller ones.
    for composition, delta, uses in (("sum", 0, 0.95), ("zcdp", DELTA, 0.8)):
        name = f"estimated limits, huge people, {composition}"
        yield Case(name, limited, pl.concat([ROWS, huge]), more, delta, composition, uses=uses)


# tirai.private, on linked tables. Each person has one order and one visit, in January.

_USERS = ROWS.select("city", id="who")
_ORDERS = ROWS.select("pay", id="who", user="who", day=pl.lit(dt.date(2024, 1, 5)))
_SHOP = {"users": _USERS, "orders": _ORDERS, "visits": ROWS.select("insured", user="who")}
_SHOP["items"] = ROWS.select(order="who", kind=pl.col("who") % 50)
_LINKS = {"orders.user": "users.id", "visits.user": "users.id", "items.order": "orders.id"}


def _shopper(cities, rows, pay=1e15):
    """The shop with one more person, who has that many rows in each table but the first."""
    each = pl.int_range(rows)
    added = {
        "users": pl.DataFrame({"city": cities, "id": -1}),
        "orders": pl.select(pay=pay, id=-1 - each, user=-1, day=dt.date(2024, 1, 9)),
        "visits": pl.select(insured=each >= 0, user=-1),
        "items": pl.select(order=-1 - each % 2, kind=-1 - each),
    }
    return {n: pl.concat([rows, added[n].cast(rows.schema)]) for n, rows in _SHOP.items()}


_SHOPPERS = {
    "thousands of rows on both sides": _shopper(["Bandung"], 2000),
    "a key that repeats, in every city": _shopper(CITIES, 40, 2.5),
    "missing numbers in a new city": _shopper(["Atlantis", "Depok"], 40, float("nan")),
}
_JOINED = "FROM users u JOIN orders o ON o.user = u.id"
_QUERIES = {
    "a join of many rows to many": f"SELECT city, COUNT(*), STDDEV(pay) {_JOINED} "
    "JOIN visits v ON v.user = u.id GROUP BY city HAVING COUNT(*) > 5 ORDER BY 2 LIMIT 2",
    "a distinct count and quantiles": "SELECT city, COUNT(DISTINCT kind), MEDIAN(pay), "
    f'COUNT(DISTINCT u.id) {_JOINED} LEFT JOIN items i ON i."order" = o.id GROUP BY city',
    "each person's sum": "SELECT AVG(pay) FROM (SELECT user, SUM(pay) AS pay FROM orders WHERE "
    "user IN (SELECT user FROM visits WHERE insured) GROUP BY user) t",
}


def _linked(frames, budget, **terms):
    tables = tirai.Tables(frames, person="users.id", foreign_keys=_LINKS)
    return tirai.private(tables, budget, max_groups=MAX_GROUPS, max_rows=MAX_ROWS, **terms)


def _sql(query, keys, frames, *, budget, **terms):
    known = {"bounds": {"orders.pay": BOUNDS, "sum(pay)": BOUNDS}, "keys": keys}
    return _published(_linked(frames, budget).sql(query, **known, **terms))


def _top(frames, *, budget, **terms):
    tables = _linked(frames, budget)
    groups = tables["users"].join(tables["orders"]).group_by("city")
    return _published(groups.top_k(2, tirai.count(), tirai.count_distinct("day"), **terms))


def _without_orders(frames, *, budget, **terms):
    tables = _linked(frames, budget.on("2024-01-01"), time="orders.day")
    joined = tables["users"].join(tables["orders"], how="left")
    return _published(joined.group_by(pl.col("pay").is_null()).agg(tirai.count(), **terms))


def _two_months(frames, *, budget, **terms):
    orders = _linked(frames, budget.on("2023-12-01", "2024-01-31"), time="orders.day")["orders"]
    most = orders.per_person(pl.col("pay").max())
    return _published(most.agg(tirai.mean("pay", bounds=BOUNDS), **terms))


def linked_cases():
    for name, query in _QUERIES.items() if importlib.util.find_spec("sqlglot") else ():
        yield Case(f"SQL, {name}", partial(_sql, query, {"city": CITIES}), _SHOP, _SHOPPERS)
        if "GROUP BY city" in query:
            selected = partial(_sql, query, None)
            yield Case(f"SQL, {name}, selected", selected, _SHOP, _SHOPPERS, DELTA, tight=False)
    yield Case("the top k of a join", _top, _SHOP, _SHOPPERS, DELTA, tight=False)
    # The unit is a person's rows of one period, so the person's other rows are in both neighbours.
    ordering = _shopper(["Bandung"] * 5, 40)
    idle = ordering | {"orders": _ORDERS}
    more = {"a period's rows": ordering}
    yield Case("an undated table", _without_orders, idle, more, period="month", tight=False)
    december = ordering["orders"].tail(1).with_columns(pay=0.0, id=-99, day=dt.date(2023, 12, 1))
    before, after = (
        pl.concat([each, december.cast(each.schema)]) for each in (_ORDERS, ordering["orders"])
    )
    more = {"a period's rows": ordering | {"orders": after}}
    yield Case("two periods", _two_months, ordering | {"orders": before}, more, period="month")


# tirai.synth

_DECLARED = {"city": CITIES, "pay": tirai.Bounds(*BOUNDS)}


def _fit(method, table, *, delta, **terms):
    """With a delta, the categories and bounds are learned."""
    schema = None if delta else _DECLARED
    table = _without_key(table, terms)
    return tirai.synth.fit(table, method=method, schema=schema, delta=delta, **terms)


def _synthesize(table, **terms):
    """With a target, which weighs AIM's scores, and times, which have a histogram more."""
    hours = pl.duration(hours=pl.col("who") % 100)
    dated = table.with_columns(seen=pl.lit(dt.datetime(2024, 1, 1)) + hours)
    return tirai.synthesize(_without_key(dated, terms), rows=100, target="insured", **terms)


def _as_text(table):
    """A missing number cannot be read, and "mixed" needs a search for its common values."""
    who, pay = pl.col("who"), pl.col("pay")
    mixed = pl.when(who % 5 == 0).then(pl.lit("4+")).otherwise((who % 3).cast(pl.String))
    return table.with_columns(
        pay=pay.cast(pl.String).fill_null("4,569"),
        mixed=pl.when(pay.abs() > 1e9).then(pl.lit("007")).otherwise(mixed),
        # Only a value that is neither common nor clipped counts for the round units.
        bounded=pay.replace(1e15, 7.25).cast(pl.String).fill_null("refused"),
    )


def _half_unreadable(table):
    return table.with_columns(pl.when((pl.col("who") < 0) | (pl.col("who") % 2 == 0)).then("pay"))


def _fit_csv(table, **terms):
    with tempfile.TemporaryDirectory() as folder:
        _without_key(_as_text(table), terms).write_csv(file := Path(folder, "table.csv"))
        schema = {"bounded": tirai.Bounds(*BOUNDS)}
        return tirai.synth.fit(file, method="privbayes", schema=schema, **terms)


def _trips(rows):
    """A table with a link of each kind, nulls behind a gate, and a limit inside a bin."""
    row = np.arange(rows)
    start = pl.Series(19_000 + row * 7919 % 900).cast(pl.Int32).cast(pl.Date)
    load, city = row * 31 % 250, pl.Series(CITIES).gather(row % 3)
    stop = (start.to_physical() + pl.Series(row % 7, dtype=pl.Int32)).cast(pl.Date)
    return pl.DataFrame(
        {
            "start": start,
            "stop": stop.set(city == "Depok", None),
            "month": start.dt.month(),
            "city": city,
            "miles": np.array([120, 4500, 77_777])[row % 3],
            "load": load,
            "heavy": load >= 101,
        }
    )


TRIPS = _trips(12_000)
_ODD_TRIPS = {
    "a usual trip": {},
    "a trip that breaks every link": {
        "stop": dt.date(2030, 1, 1),
        "month": 7,
        "city": "Depok",
        "miles": 4500,
        "heavy": True,
    },
    "a trip to a far place": {"city": "Bogor", "miles": 120, "load": 100, "stop": dt.date.min},
    "a trip of odd amounts": {"stop": dt.date(2022, 3, 3), "miles": 121, "load": 101},
    "a trip at the end of time": {"start": dt.date.max, "miles": 2**63 - 1},
    "a trip of nulls": dict.fromkeys(TRIPS.columns),
}
_ONE_MORE_TRIP = {
    name: pl.concat([TRIPS, pl.DataFrame([TRIPS.row(0, named=True) | cells], TRIPS.schema)])
    for name, cells in _ODD_TRIPS.items()
}


def _clinic(people):
    """Patients, their visits in order of time, and the tests of a visit or of the patient alone."""
    who = np.arange(people)
    owner = who.repeat(1 + who % 4)
    row = np.arange(len(owner))
    joined = pl.Series(19_000 + who * 7 % 300).cast(pl.Int32).cast(pl.Date)
    days = pl.Series(row * 13 % 200) * dt.timedelta(hours=25)
    visits = {"id": row, "who": owner, "at": joined.gather(owner).cast(pl.Datetime) + days}
    return {
        "patients": pl.DataFrame({"who": who, "joined": joined}),
        "visits": pl.DataFrame(visits | {"city": np.array(CITIES)[owner % 3]}),
        "tests": pl.DataFrame(
            {"who": owner, "visit": row, "high": owner % 3 == row % 2}
        ).with_columns(visit=pl.when(pl.col("visit") % 3 > 0).then("visit")),
    }


def _with_patient(frames, visits, city, at, first_id=10**6, patients=1, visit=None):
    """One more person, each of whose visits has a test, and who has as many tests without one."""
    ids = range(first_id, first_id + visits)
    added = {
        "patients": [(-1, dt.date(2022, 6, 1))] * patients,
        "visits": [(each, -1, at, city) for each in ids],
        "tests": [(-1, key, True) for each in ids for key in (visit or each, None)],
    }
    rows = {name: pl.DataFrame(added[name], frames[name].schema, orient="row") for name in frames}
    return {name: pl.concat([rows[name], frames[name]]) for name in frames}


def _fit_clinic(frames, *, delta, **terms):
    keys = {"visits.who": "patients.who", "tests.who": "patients.who", "tests.visit": "visits.id"}
    tables = tirai.Tables(frames, person="patients.who", foreign_keys=keys, order={"visits": "at"})
    schema = {} if delta else {"visits": {"city": CITIES}}
    return tirai.synth.fit(tables, schema=schema, delta=delta, **terms)


def _histories(frames, **terms):
    return tirai.synthesize(frames["visits"], person="who", order="at", rows=20, **terms)


def linked_synthesis_cases():
    clinic, at = _clinic(1200), dt.datetime(2022, 7, 1, 12)
    more = {
        "a person with 500 visits": _with_patient(clinic, 500, "Bogor", at),
        "keys that repeat others'": _with_patient(clinic, 9, "Atlantis", dt.datetime.min, 1, 2),
        "tests of another's visit": _with_patient(clinic, 5, None, None, visit=1),
    }
    yield Case("linked tables, by person", _fit_clinic, clinic, more, DELTA, tight=False)
    first = dict([next(iter(more.items()))])
    yield Case("linked tables, by person, delta 0", _fit_clinic, clinic, first, 0, tight=False)
    yield Case("histories", _histories, clinic, first, DELTA, tight=False)
    nobody = _clinic(0)
    alone = {"the only person": _with_patient(nobody, 50, "Bogor", at)}
    yield Case("linked tables, empty", _fit_clinic, nobody, alone, DELTA, tight=False)


def synthesis_cases():
    linked = partial(tirai.synth.fit, method="privbayes")
    yield Case("columns that go together", linked, TRIPS, _ONE_MORE_TRIP, DELTA, tight=False)
    for name in ("AIM", "PrivBC", "PrivBayes"):
        inputs = ALL_INPUTS if name == "PrivBayes" else ROW_AND_PERSON
        yield from _on_tables(name, partial(_fit, name.lower()), inputs, [0, DELTA])
    yield from _on_tables("synthesize", _synthesize, ["by row"], [DELTA])
    yield from _on_tables("the types of a CSV", _fit_csv, deltas=[DELTA])
    yield from _on_tables(
        "unreadable cells of a CSV",
        lambda table, **terms: _fit_csv(_half_unreadable(table), **terms),
        ["by row"],
        [DELTA],
        raises=tirai.TiraiError,
        tight=False,
    )


# tirai.learn

_KNOWN = {"bounds": {"pay": BOUNDS}, "categories": {"city": CITIES}}
_SGD = {"epochs": 1, "batch_size": 300, "clip": 0.1}


def _linear(kind, table, **terms):
    rows = _without_key(table, terms)
    target = rows["insured"].cast(pl.Float64) if kind == "LinearRegression" else rows["insured"]
    model = getattr(learn, kind)(**terms).fit(rows.drop("insured"), target)
    return model.coef_, model.intercept_, model.coef_names_


def _output_perturbation(table, **terms):
    """With a strong ridge and few features, one row moves the minimum nearly as far as it can."""
    terms |= {"method": "output", "regularization": 1e6, "target_bounds": (0, 1)}
    return _linear("LinearRegression", table.drop("city"), bounds={"pay": BOUNDS}, **terms)


def _three_classes(table, **terms):
    model = learn.LogisticRegression(classes=CITIES, bounds={"pay": BOUNDS}, **terms)
    model.fit(_without_key(table, terms).drop("city", "insured"), table["city"])
    return model.coef_, model.intercept_


class _Impressionable(DummyClassifier):
    """A teacher whom one extreme or missing number makes change every vote."""

    def fit(self, X, y):
        self.vote_ = not np.abs(np.asarray(X, float)).max() < 1e9
        return super().fit(X, y)

    def predict(self, X):
        return np.full(len(X), self.vote_)


def _pate(table, *, max_rows=None, **terms):
    model = learn.PATE(_Impressionable(), teachers=8, queries=2, threshold=0.01, **terms)
    features = _without_key(table, terms).drop("city", "insured")
    return model.fit(features, table["insured"], public=ROWS.head(2).select("pay")).labels_


def _noisy_sums(vectors, *, epsilon, delta, budget, seed):
    """The steps of `make_private`, or the rounds of `federated_averaging`, with no framework."""
    privacy = check_gaussian_privacy(epsilon, delta, budget)
    sums = NoisySums(plan_for(privacy, privacy, "row", 5, 0.25, 1.0), rng_seeds(seed))
    spend(budget, privacy.charge)
    return [sums.release(clipped_sum([np.array(vectors)], 1.0)) for _ in range(sums.steps_left)]


def learning_cases():
    def cases(name, run, deltas):
        yield from _on_tables(name, run, ["by row"], deltas, fixed_plan=True)
        yield from _on_tables(name, run, ["by person"], deltas, fixed_plan=True, group=MAX_ROWS)

    logistic = partial(_linear, "LogisticRegression")
    objective = partial(_linear, "HuberSVM", method="objective")
    yield from cases("DP-SGD", partial(logistic, rows=3000, **_KNOWN, **_SGD), [DELTA])
    yield from cases("DP-SGD, nothing declared", partial(logistic, **_SGD), [DELTA])
    yield from cases("output perturbation", _output_perturbation, [0, DELTA])
    yield from cases("objective perturbation", partial(objective, **_KNOWN), [0, DELTA])
    yield from cases("three classes", _three_classes, [0])
    yield from _on_tables("PATE", _pate, deltas=[0, DELTA])
    vectors = [[0.3, -0.1], [5.0, 5.0]]
    more = {str(added): [*vectors, added] for added in ([1e15, -1e15], [1.0, np.nan])}
    yield Case("clipped sums", _noisy_sums, vectors, more, DELTA, fixed_plan=True)


# tirai.release


_DAY = dt.date(2024, 6, 1)
_PAY = {"as": "private", "low": float(BOUNDS[0]), "high": float(BOUNDS[1])}


def _release(table, section, budget, **top):
    """The table is text, so its unreadable cells are counted. A release takes no seed."""
    section = {"columns": {"city": "private", "pay": _PAY}, **section}
    policy = {"version": 1, "purpose": "audit", "tables": {"people": section}}
    policy |= {name: {} for name in top}
    done = tirai.release.run(policy, {"people": _as_text(table)}, budget=budget, as_of=_DAY, **top)
    # Synthetic rows are sampled from the model without a seed, so only their number can be equal.
    tables = {name: len(rows) if name == "people" else rows for name, rows in done.tables.items()}
    return tables, str(done), done.recipient.data


def _two_jobs(second, table, *, epsilon, delta, budget, seed, **unit):
    cost = {"epsilon": epsilon / 2, "delta": delta / 2}
    limit = {"max_groups": MAX_GROUPS} if unit else {}
    section = {"statistics": {"by_city": {"group_by": ["city"], "mean": ["pay"], **cost, **limit}}}
    if second == "statistics":
        section["statistics"]["overall"] = {"count": True, "median": ["pay"], **cost}
    else:
        section["synthesize"] = {"method": "privbayes", **cost}
    return _release(table, section | unit, budget)


def _one_mean(table, *, epsilon, budget, seed, section=(), consent=False, **unit):
    section = {"statistics": {"overall": {"mean": ["pay"], "epsilon": epsilon}}, **dict(section)}
    records = table.unique("who", maintain_order=True).select(
        person="who",
        purpose=pl.lit("audit"),
        status=pl.when(pl.col("who") % 10 == 0).then(pl.lit("no")).otherwise(pl.lit("granted")),
        time=pl.lit(_DAY),
    )
    dated = table if "day" in table else table.with_columns(day=pl.lit(str(_DAY)))
    return _release(dated, section | unit, budget, **({"consent": records} if consent else {}))


def release_cases():
    # With no seed, chance decides how far the scores of a synthesis move.
    for second, tight in (("statistics", True), ("synthesis", False)):
        run = partial(_two_jobs, second)
        yield from _on_tables(f"a release of {second}", run, deltas=[DELTA], tight=tight)
    kept = {"retention": {"column": "day", "years": 1}}
    consented = partial(_one_mean, section=kept, consent=True)
    yield from _on_tables(
        "a release after consent and retention", consented, ["by person"], tight=False
    )
    yield from _on_tables(
        "unreadable cells of a release",
        lambda table, **terms: _one_mean(_half_unreadable(table), **terms),
        raises=tirai.release.GateFailed,
    )
    # The unit is a person's rows of one day. Their row of no day is in both neighbours, and adding
    # the others is all but sure to move the person from the unreadable count to the readable one.
    daily = partial(_one_mean, section={"period_column": "day"}, **PERSON)
    day = pl.when(pl.col("who") % 2 == 0).then(pl.lit(str(_DAY))).otherwise(pl.lit("soon"))
    undated = _plus(PEOPLE, [_ADDED["a usual row"]]).with_columns(day=day)
    added = _plus(PEOPLE.clear(), [_ADDED["a missing number"]] * 1000)
    more = {"a day's rows": pl.concat([undated, added.with_columns(day=pl.lit(str(_DAY)))])}
    failed = {"raises": tirai.release.GateFailed, "tight": False}
    yield Case("unreadable dates of a daily release", daily, undated, more, period="day", **failed)


CASES = {
    case.name: case
    for cases in (
        noise_cases,
        mechanism_cases,
        query_cases,
        linked_cases,
        synthesis_cases,
        linked_synthesis_cases,
        learning_cases,
        release_cases,
    )
    for case in cases()
}
