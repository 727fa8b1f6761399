"""`tirai.mechanisms`."""

from functools import partial

import numpy as np
import polars as pl
from tirai import mechanisms

from audits.audit import Audit
from audits.neighbours import CITIES, NEW_CITY

# The scores, and whether they all move one way.
SCORES = {
    "one up and the rest down": (([0, 1, 1], False), ([1, 0, 0], False)),
    "counts": (([0, 0, 0], True), ([1, 0, 0], True)),
    "floats beside a NaN": (([0.1, 1.1, 1.1, np.nan], False), ([1.1, 0.1, 0.1, np.nan], False)),
}
STREAMS = {
    "down, then up": (([1, 1, 1, 0], False), ([0, 0, 0, 1], False)),
    "counts": (([0, 0, 0, 0], True), ([1, 1, 1, 0], True)),
}
ANSWERS = {
    "another category": ("Bandung", "Bogor"),
    "a new category": ("Bandung", NEW_CITY),
    "a null": ("Bandung", None),
}
STEPS = {
    "integers": ([0, 0, 0], [1, 0, 0]),
    "floats": ([0.3, 0.0, 0.0], [1.3, 0.0, 0.0]),
    "a null": ([0, None, 0], [0, 1, 0]),
    "a tree of two levels": ([0] * 100, [1] + [0] * 99),
}


def _choose(choose, given, **terms):
    scores, monotonic = given
    return choose(np.array(scores), sensitivity=1, monotonic=monotonic, **terms)


def _sparse_vector(given, **terms):
    values, monotonic = given
    sparse = mechanisms.SparseVector(0.5, sensitivity=1, monotonic=monotonic, **terms)
    return [sparse.above(value) for value in values if sparse.remaining]


def _local(protocol, answer, n, *, epsilon, seed):
    answers = pl.repeat(answer, n, dtype=pl.String, eager=True)
    reports = protocol([*CITIES, "Depok"], epsilon=epsilon).randomize(answers, seed=seed)
    return reports.to_numpy() if reports.dtype.is_nested() else reports


def _yes_or_no(answer, n, *, epsilon, seed):
    return mechanisms.RandomizedResponse(epsilon=epsilon).randomize(np.full(n, answer), seed=seed)


def _running_total(values, **terms):
    totals = mechanisms.running_total(pl.Series(values), sensitivity=1, **terms)["total"]
    return totals.head(12).diff().fill_null(totals[0]).to_list(), totals[-1]


_MANY = {"trials": (10_000, 200_000), "overspent": 1.5, "vectorized": True}

AUDITS = [
    Audit("Exponential", partial(_choose, mechanisms.exponential), SCORES, (100, 700), 16),
    Audit("Top k", partial(_choose, partial(mechanisms.top_k, k=2)), SCORES, (100, 300), 32),
    Audit("Sparse vector", _sparse_vector, STREAMS, (100, 300), 64),
    Audit("Randomized response, yes or no", _yes_or_no, {"no and yes": (False, True)}, **_MANY),
    Audit("Randomized response", partial(_local, mechanisms.RandomizedResponse), ANSWERS, **_MANY),
    Audit("Unary encoding", partial(_local, mechanisms.UnaryEncoding), ANSWERS, **_MANY),
    Audit("Running total", _running_total, STEPS, (36, 100), 1000),
]
