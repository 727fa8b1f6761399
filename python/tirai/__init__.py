"""Share a large Polars frame without exposing the people in it.

The public names are those in `__all__` here and in the modules that it lists.
"""

from tirai._base.lazy import exports_of, import_without_collecting
from tirai._core import VERSION as _VERSION

import_without_collecting("tirai._namespace")  # It registers `pl.Expr.tirai`.
__version__ = _VERSION
__all__, __getattr__, __dir__ = exports_of(__name__)
