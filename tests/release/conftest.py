import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai

KEY = bytes(range(32))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIRAI_KEY", KEY.hex())
    return tmp_path


@pytest.fixture
def policy():
    """A policy as a dict, of some tables and other keys."""
    key = {"env": "TIRAI_KEY", "fingerprint": tirai.fingerprint(KEY)}
    return lambda tables, **keys: (
        {"version": 1, "purpose": "research", "key": key, "tables": tables} | keys
    )


@pytest.fixture
def release(policy):
    """Releases one frame as the table `people`. `top` holds keys of the whole policy."""

    def run(frame, columns, *, top=(), options=(), **table):
        whole = policy({"people": {"columns": columns} | table}, **dict(top))
        return tirai.release.run(whole, {"people": frame}, **dict(options))

    return run


@pytest.fixture
def people():
    random, rows = np.random.default_rng(0), 300
    born = np.datetime64(dt.date(1950, 1, 1)) + random.integers(0, 18_000, rows).astype("m8[D]")
    return pl.DataFrame(
        {
            "id": [f"MRN{number:06}" for number in range(rows)],
            "name": [f"Maria Quux{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(rows)],
            "birth_date": born,
            "sex": random.choice(["F", "M"], rows),
            "zip": random.choice(["02180", "02181", "02139", "60614"], rows),
            "diagnosis": random.choice(["influenza", "gout", "asthma"], rows),
            "score": random.integers(0, 50, rows),
        }
    )


@pytest.fixture
def files(folder):
    """Every file under the working folder, with its bytes."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
