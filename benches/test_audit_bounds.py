"""The long audit, for the bounds in docs/assurance/mechanism-audits.md, and the auditor's speed."""

import time

import numpy as np
import pytest
import tirai
from audits import AUDITS
from audits.audit import EPSILON


@pytest.mark.parametrize("audit", AUDITS, ids=lambda audit: audit.name)
def test_bound(audit, figure):
    found = {pair: audit.run(pair, audit.trials[1]) for pair in audit.neighbours}
    worst = max(found, key=lambda pair: found[pair].epsilon)
    note = f"{audit.trials[1]:,} trials; {worst}: {found[worst].event}"
    figure("audited epsilon", found[worst].epsilon, at_most=EPSILON, note=note)
    assert audit.control().epsilon > EPSILON


def test_ten_million_trials_take_seconds(figure):
    def release(x, n):
        return tirai.noise.laplace(np.full(n, x), epsilon=1, sensitivity=1)

    start = time.perf_counter()
    bound = tirai.audit.lower_bound(
        release, 0.0, 1.0, trials=10**7, confidence=1 - 1e-7, vectorized=True
    )
    figure("seconds", time.perf_counter() - start, at_most=5)
    figure("audited epsilon", bound, at_least=0.99, at_most=1)
