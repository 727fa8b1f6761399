"""Safe noise, beside NumPy's unsafe noise and the safe libraries."""

import numpy as np
import pytest
import tables
import tirai

OURS = {
    "laplace": lambda x: tirai.noise.laplace(x, epsilon=1, sensitivity=1),
    "gaussian": lambda x: tirai.noise.gaussian(x, epsilon=1, delta=1e-6, sensitivity=1),
}
pytestmark = pytest.mark.parametrize("kind", OURS)


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_ten_million_values(race, kind, dtype):
    x, random = np.arange(tables.ROWS, dtype=dtype), np.random.default_rng()

    def unsafe():
        draw, scale = (random.laplace, 1) if kind == "laplace" else (random.normal, 4.2)
        noise = draw(0, scale, len(x))
        if dtype == "int64":
            noise = np.rint(noise, out=noise).astype(np.int64)
        return np.add(noise, x, out=noise)

    race(lambda: OURS[kind](x), {"NumPy": unsafe}, faster=2, beside={"copy": x.copy})


def test_ten_million_floats_against_a_copy(race, kind):
    x = np.arange(tables.ROWS, dtype=float)
    race(lambda: OURS[kind](x), {"copy": x.copy}, within=2)


@pytest.mark.parametrize("value", [1.5, 7])
def test_a_thousand_calls(race, peer, kind, value):
    peers = peer("noise", "run_noise.py", kind, value, 1000)
    race(lambda: [OURS[kind](value) for _ in range(1000)], peers, faster=2, rounds=15)
