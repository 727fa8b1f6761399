"""From a raw export to a release that can be signed off, by one policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tirai.release._errors import GateFailed

if TYPE_CHECKING:
    from tirai.release._policy.loading import load as load
    from tirai.release._private._queried import open_for_queries as open_for_queries
    from tirai.release._report.render import Report
    from tirai.release._result import Release
    from tirai.release._run import run
    from tirai.release._signoff import approve as approve
    from tirai.release._signoff import verify as verify
    from tirai.release._starter import Starter as Starter
    from tirai.release._starter import pin_key as pin_key
    from tirai.release._starter import scan_tables as scan_tables
    from tirai.release._starter._staging import StagingStarter as StagingStarter

__all__ = ["GateFailed", "Release", "Report", "run"]

# These are imported at their first use, so that `import tirai` does not load pydantic.
# Those from `load` on are for the commands, and are not public.
_MODULES = {
    "Release": "_result",
    "Report": "_report.render",
    "run": "_run",
    "load": "_policy.loading",
    "open_for_queries": "_private._queried",
    "scan_tables": "_starter",
    "Starter": "_starter",
    "StagingStarter": "_starter._staging",
    "pin_key": "_starter",
    "approve": "_signoff",
    "verify": "_signoff",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
