"""Synthesis, whole and by its steps. A fit is too slow for its audit to see small errors."""

import pickle
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl
import tirai
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._io.opening import open_table
from tirai._io.source import Origin

from audits.audit import DELTA, Audit
from audits.neighbours import BOUNDS, CITIES, MAX_ROWS, NEW_CITY, OUTLIER, Table

# Synthesis drops no row for its values, so one row can hold every fault without hiding any.
_ODD = pl.DataFrame({"who": -1, "city": NEW_CITY, "pay": OUTLIER, "insured": [None]}).cast(
    {"who": pl.Int64, "insured": pl.Boolean}
)
_WHO = np.arange(500)
_USUAL = pl.DataFrame(
    {"who": _WHO, "city": np.array(CITIES)[_WHO % 2], "pay": _WHO % 7 / 4, "insured": _WHO % 4 > 0}
)
_STRAYS = ("0.5", "4,569", "007", "refused")
_DECLARED = {"city": CITIES, "pay": tirai.Bounds(*BOUNDS)}


def _pair(shared, rows, **unit):
    both = shared, pl.concat([shared, *[_ODD] * rows], rechunk=True)
    return tuple(Table(frame if unit else frame.drop("who"), unit) for frame in both)


_ROW, _EMPTY = "an outlier, a new category and a null", "an empty table"
_PERSON = "a person with many such rows"
TABLES = {
    _ROW: _pair(_USUAL, 1),
    _EMPTY: _pair(_USUAL.clear(), 1),
    _PERSON: _pair(_USUAL, 300, person="who", max_rows=MAX_ROWS),
}


def _traces(copy):
    cities = dict(copy["city"].value_counts().sort("city").iter_rows())
    return cities, copy["pay"].max(), copy["insured"].null_count()


def _fit(table, *, delta, **terms):
    """So many rows are sampled that whatever the model has learned of one real row will show."""
    schema = None if delta else _DECLARED
    model = tirai.synth.fit(table.frame, delta=delta, schema=schema, **table.unit, **terms)
    return (
        model.rows,
        model.sparse,
        NEW_CITY.encode() in pickle.dumps(model),
        _traces(model.sample(5000)),
    )


def _synthesize(table, **terms):
    copy = tirai.synthesize(table.frame, delta=DELTA, **table.unit, **terms)
    return copy.height, _traces(copy)


def _text(rows):
    """Each column of the added person has another cell that a guess at its type would show."""
    usual = pl.DataFrame({"who": _WHO.astype(str)} | dict.fromkeys(_STRAYS, (_WHO % 7).astype(str)))
    added = pl.DataFrame({"who": ["new"] * rows} | {cell: [cell] * rows for cell in _STRAYS})
    return pl.concat([usual, added])


def _types(table, **terms):
    schema = {"0.5": tirai.Bounds(0, 6), "4,569": tirai.Bounds(0, 6)}
    terms |= {"person": "who", "max_rows": MAX_ROWS, "schema": schema, "method": "privbayes"}
    untyped = replace(open_table(table), origin=Origin(untyped=True))
    model = tirai.synth.fit(untyped, delta=DELTA, **terms)
    return str(model.schema), model.rows


def _allowance(epsilon, delta, seed):
    return BudgetShare.whole(Fraction(epsilon), Fraction(str(delta)), MAX_ROWS, rng_seeds(seed))[0]


def _marginals(count, n, *, epsilon, delta, seed):
    """The cell that a person is in, of each of two marginals."""
    noisy = _allowance(epsilon, delta, seed).measure(np.full(2 * n, count), 2)
    return noisy.counts.reshape(n, 2)


def _categories(count, n, *, epsilon, seed):
    """A value that no row holds is never offered to the threshold."""
    counts = np.full(n, count)
    return _allowance(epsilon, DELTA, seed).sieve()(counts) if count else counts


_COUNTS = {"a common value": (30, 30 + MAX_ROWS), "a new value": (0, MAX_ROWS)}
_MANY = {"neighbours": _COUNTS, "trials": (10_000, 200_000), "vectorized": True}


def _method(title, delta, *quick):
    """The methods share how they learn columns and limit people, so not all take every pair."""
    release = partial(_fit, method=title.lower(), delta=delta)
    name = f"{title}, {'nothing declared' if delta else 'declared, no delta'}"
    pairs = TABLES if quick else {_ROW: TABLES[_ROW]}
    return Audit(name, release, pairs, (32, 32), 10**6, delta, quick=list(quick))


AUDITS = [
    Audit("Synthesize", _synthesize, TABLES, (32, 32), 10**6, DELTA, quick=[_PERSON]),
    _method("AIM", 0),
    _method("PrivBC", DELTA, _ROW),
    _method("PrivBC", 0),
    _method("PrivBayes", DELTA),
    _method("PrivBayes", 0, _EMPTY),
    Audit("Types of a CSV", _types, {_PERSON: (_text(0), _text(300))}, (32, 32), 10**6, DELTA),
    Audit("Marginals, Laplace", partial(_marginals, delta=0), overspent=2, **_MANY),
    Audit(
        "Marginals, Gaussian", partial(_marginals, delta=DELTA), overspent=4, delta=DELTA, **_MANY
    ),
    Audit("Learned categories", _categories, overspent=4, delta=DELTA, **_MANY),
]
