"""`tirai.learn`: what a fitted model holds."""

from functools import partial

import numpy as np
import polars as pl
from sklearn.dummy import DummyClassifier
from tirai import learn
from tirai._dp.randomness import rng_seeds
from tirai.learn._noisy_sums import NoisySums, clipped_sum, gaussian_terms, plan_for

from audits.audit import DELTA, Audit
from audits.neighbours import BOUNDS, CITIES, HEAVY, HEAVY_AND_NEW, LARGE, OUTLIER

_EMPTY = "an empty table"
_VECTORS = {"an outlier": ([0.0, 0.0], [OUTLIER, -OUTLIER]), "a NaN": ([0.0, 0.0], [1.0, np.nan])}
_DECLARED = {"bounds": {"pay": BOUNDS}, "categories": {"city": CITIES}}


def _split(table):
    """Everyone who is in both neighbours has one label, and the one who is not has the other."""
    features = table.frame if table.unit else table.frame.drop("who")
    return features, table.frame["who"] < 0


def _linear(kind, table, **terms):
    features, labels = _split(table)
    target = labels.cast(pl.Float64) if "target_bounds" in terms else labels
    model = getattr(learn, kind)(**table.unit, **terms).fit(features, target)
    return model.coef_, model.intercept_, set(model.coef_names_)


def _pate(table, **terms):
    features, labels = _split(table)
    person = table.unit.get("person")
    public = LARGE["an outlier"][0].frame.head(2).select("pay")
    model = learn.PATE(
        DummyClassifier(), teachers=2, queries=1, threshold=0.4, person=person, **terms
    )
    model.fit(features.drop("city"), labels, public=public)
    return model.labels_.rows(), np.asarray(model.predict(public))


def _clipped_sums(vector, n, *, epsilon, seed):
    """A step of `make_private`, or a round of `federated_averaging`, without its framework."""
    terms = gaussian_terms(epsilon, DELTA, None)
    sums = NoisySums(plan_for(terms, terms, "row", 1, 1.0, 1.0), rng_seeds(seed))
    return sums.release(np.tile(clipped_sum([np.array([vector])], 1.0), n)).reshape(n, -1)


def _audit(name, release, delta, pairs, quick):
    chosen = {pair: LARGE[pair] for pair in pairs}
    return Audit(name, partial(release, delta=delta), chosen, (32, 32), 10**5, delta, quick=quick)


# Its bounds and categories are bought. A fixed plan has its noise calibrated only once.
_SGD = partial(_linear, "LogisticRegression", rows=1000, epochs=1, batch_size=250)
_OBJECTIVE = partial(_linear, "HuberSVM", method="objective", **_DECLARED)
_OUTPUT = partial(_linear, "LinearRegression", method="output", target_bounds=(0, 1), **_DECLARED)

AUDITS = [
    _audit("DP-SGD", _SGD, DELTA, [_EMPTY, "an outlier", HEAVY_AND_NEW], [HEAVY_AND_NEW]),
    _audit("Objective perturbation", _OBJECTIVE, 0, [_EMPTY, HEAVY], [HEAVY]),
    _audit("Output perturbation", _OUTPUT, 0, ["an outlier", _EMPTY], ["an outlier"]),
    _audit("PATE", _pate, DELTA, [_EMPTY, HEAVY], [HEAVY]),
    Audit("Clipped sums", _clipped_sums, _VECTORS, (10_000, 200_000), 2.5, DELTA, vectorized=True),
]
