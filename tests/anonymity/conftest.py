import random
from types import SimpleNamespace

import pytest
from tirai.anonymity._methods import local, microaggregation


@pytest.fixture(autouse=True)
def seeded_methods(monkeypatch):
    """Each run of a randomized method gets another key, but a test always gets the same ones."""
    keys = SimpleNamespace(token_bytes=random.Random(0).randbytes)
    for module in (local, microaggregation):
        monkeypatch.setattr(module, "secrets", keys)
