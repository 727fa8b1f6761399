"""Models that may be shared where their rows may not. Each name loads its extra when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tirai._base.optional import optional

if TYPE_CHECKING:
    from tirai.learn._estimator import Report
    from tirai.learn._federated import federated_averaging
    from tirai.learn._leakage import inversion, membership
    from tirai.learn._linear import HuberSVM, LinearRegression, LogisticRegression
    from tirai.learn._pate import PATE
    from tirai.learn._torch import make_private

__all__ = [
    "PATE",
    "HuberSVM",
    "LinearRegression",
    "LogisticRegression",
    "Report",
    "federated_averaging",
    "inversion",
    "make_private",
    "membership",
]

_MODULES = {
    "HuberSVM": "_linear",
    "LinearRegression": "_linear",
    "LogisticRegression": "_linear",
    "PATE": "_pate",
    "Report": "_estimator",
    "federated_averaging": "_federated",
    "inversion": "_leakage",
    "make_private": "_torch",
    "membership": "_leakage",
}
_ON_SCIKIT_LEARN = ("_estimator", "_linear", "_pate")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] in _ON_SCIKIT_LEARN:
        optional("sklearn", "learn")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
