"""No public mechanism lacks an exact audit."""

import contextlib
import dataclasses
import importlib
import inspect
import pkgutil
import sys

import polars as pl
import pytest
import tirai

from . import cases
from .exact_audit import run

# All that is public in these packages is a mechanism. Elsewhere, what takes an epsilon or a budget.
PRIVATE_PACKAGES = ("noise", "mechanisms", "queries", "synth", "learn")
READ_NO_PRIVATE_DATA = ("accounting", "audit")
NOT_MECHANISMS = {
    "Expressions.__init__",
    "Model.__init__",
    "PrivateGroups.accuracy",
    "PrivateLoader.__init__",
    "evaluate",
    "inversion",
    "load",
    "membership",
    "stored_metadata",
}
# The two halves of a query, which the cases reach through `agg` and through a release.
CALLED_BY_OTHERS = {"plan", "execute"}
# These need PyTorch or Flower. The docs say that only their noisy sums are audited.
AUDITED_IN_PART = {"federated_averaging", "make_private"}


def public_things():
    names = [each.name for each in pkgutil.iter_modules(tirai.__path__) if each.name[0] != "_"]
    for module in (tirai, *(importlib.import_module(f"tirai.{name}") for name in names)):
        yield from (getattr(module, name) for name in getattr(module, "__all__", ()))
    yield type(pl.col("x").tirai)


def entry_points():
    for thing in public_things():
        methods = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
        for name, function in [("", thing), *methods]:
            if not inspect.isfunction(function) or (name[:1] == "_" and name != "__init__"):
                continue
            function, package = inspect.unwrap(function), thing.__module__.split(".")[1]
            if package in READ_NO_PRIVATE_DATA or function.__qualname__ in NOT_MECHANISMS:
                continue
            if name == "__init__" and dataclasses.is_dataclass(thing):
                continue
            pays = {"epsilon", "budget"} & set(inspect.signature(function).parameters)
            if pays or (package in PRIVATE_PACKAGES and name in ("", "__init__")):
                yield function


@pytest.fixture(scope="module")
def called():
    """The code that the cases call themselves, found by watching one run of each."""
    seen = set()
    one_of_each = {name.split(", by ")[0]: case for name, case in cases.CASES.items()}

    def watch(frame, event, _):
        if event != "call":
            return
        # A context manager that is used as a decorator stands between the two.
        decorated = frame.f_back.f_code.co_filename == contextlib.__file__
        caller = frame.f_back.f_back if decorated else frame.f_back
        if caller.f_code.co_filename == cases.__file__:
            seen.add(frame.f_code)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        for case in one_of_each.values():
            run(case, case.data)
    finally:
        sys.setprofile(before)
    return seen


def unaudited(called):
    return {each.__qualname__ for each in entry_points() if each.__code__ not in called}


def test_every_public_mechanism_has_an_audit(called):
    missing = unaudited(called) - AUDITED_IN_PART - CALLED_BY_OTHERS
    assert not missing, "Add a case of each to cases.py."


def test_a_new_mechanism_without_an_audit_is_noticed(called, monkeypatch):
    def mode(frame, *, epsilon): ...

    mode.__module__, mode.__qualname__ = "tirai.identity._mode", "mode"
    monkeypatch.setattr(tirai, "mode", mode, raising=False)
    monkeypatch.setattr(tirai, "__all__", [*tirai.__all__, "mode"])
    assert "mode" in unaudited(called)
    assert {"synthesize", "Expressions.laplace", "PrivateGroups.agg", "mean"} < unaudited(set())
