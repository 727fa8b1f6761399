"""Models that may be shared where their rows may not. Each name loads its extra when first used."""

from tirai._base.lazy import exports_of
from tirai._base.optional import optional

__all__, _load, __dir__ = exports_of(__name__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ImportError:
        optional("sklearn", "learn")
        raise
