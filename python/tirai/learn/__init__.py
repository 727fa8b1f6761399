"""Models that may be shared where their rows may not. Each name loads its extra when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tirai._base.optional import optional

if TYPE_CHECKING:
    from tirai.learn._estimator import NotFitted as NotFitted
    from tirai.learn._estimator import Report as Report
    from tirai.learn._federated import federated_averaging as federated_averaging
    from tirai.learn._leakage import inversion as inversion
    from tirai.learn._leakage import membership as membership
    from tirai.learn._linear import HuberSVM as HuberSVM
    from tirai.learn._linear import LinearRegression as LinearRegression
    from tirai.learn._linear import LogisticRegression as LogisticRegression
    from tirai.learn._noisy_sums import TrainingPlan as TrainingPlan
    from tirai.learn._pate import PATE as PATE
    from tirai.learn._torch import PrivateLoader as PrivateLoader
    from tirai.learn._torch import make_private as make_private

_MODULES = {
    "HuberSVM": "_linear",
    "LinearRegression": "_linear",
    "LogisticRegression": "_linear",
    "NotFitted": "_estimator",
    "PATE": "_pate",
    "PrivateLoader": "_torch",
    "Report": "_estimator",
    "TrainingPlan": "_noisy_sums",
    "federated_averaging": "_federated",
    "inversion": "_leakage",
    "make_private": "_torch",
    "membership": "_leakage",
}
__all__ = list(_MODULES)
_ON_SCIKIT_LEARN = ("_estimator", "_linear", "_pate")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] in _ON_SCIKIT_LEARN:
        optional("sklearn", "learn")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
