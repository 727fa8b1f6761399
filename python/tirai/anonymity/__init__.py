"""Re-identification risk and its cure. The public names are exported by `tirai`."""

from tirai._base.lazy import exports_of

__all__, __getattr__, __dir__ = exports_of(__name__)
