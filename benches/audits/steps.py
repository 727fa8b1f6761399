"""The steps that synthesis and training are made of. A whole fit is too slow to run so often."""

from functools import partial

import numpy as np
import polars as pl
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.partition_selection import select_partitions
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS
from tirai.learn._noisy_sums import NoisySums, check_gaussian_privacy, clipped_sum, plan_for

from audits.audit import DELTA, Audit
from audits.neighbours import MAX_ROWS, OUTLIER


def _share(epsilon, delta, seed):
    charge = PrivacyParameters.checked(epsilon, delta, None).divisible_charge
    return BudgetShare.of(charge, MAX_ROWS, rng_seeds(seed))


def _marginals(count, n, *, epsilon, delta, seed):
    """The cell that a person is in, of each of two marginals."""
    return _share(epsilon, delta, seed).measure(np.full(2 * n, count), 2).counts.reshape(n, 2)


def _categories(count, n, *, epsilon, seed):
    """Each run has a value of its own. One that no row holds is never offered to the threshold."""
    held = pl.DataFrame({"run": np.arange(n), ROWS: np.full(n, count)}).head(n if count else 0)
    keys, counts = select_partitions(from_frame(held), _share(epsilon, DELTA, seed), of_units=False)
    shown = np.zeros(n)
    shown[keys["run"].to_numpy()] = counts
    return shown


def _clipped_sums(vector, n, *, epsilon, seed):
    """A step of `make_private`, or a round of `federated_averaging`, without its framework."""
    privacy = check_gaussian_privacy(epsilon, DELTA, None)
    sums = NoisySums(plan_for(privacy, privacy, "row", 1, 1.0, 1.0), rng_seeds(seed))
    return sums.release(np.tile(clipped_sum([np.array([vector])], 1.0), n)).reshape(n, -1)


_COUNTS = {"a common value": (30, 30 + MAX_ROWS), "a new value": (0, MAX_ROWS)}
_VECTORS = {"an outlier": ([0.0, 0.0], [OUTLIER, -OUTLIER]), "a NaN": ([0.0, 0.0], [1.0, np.nan])}
_audit = partial(Audit, trials=(10_000, 200_000), vectorized=True)

AUDITS = [
    _audit("Marginals, Laplace", partial(_marginals, delta=0), _COUNTS, overspent=2),
    _audit(
        "Marginals, Gaussian", partial(_marginals, delta=DELTA), _COUNTS, overspent=4, delta=DELTA
    ),
    _audit("Learned categories", _categories, _COUNTS, overspent=4, delta=DELTA),
    _audit("Clipped sums", _clipped_sums, _VECTORS, overspent=2.5, delta=DELTA),
]
