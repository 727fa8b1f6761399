"""NumPy, which is imported at its first use, and the types of its arrays.

`tirai risk` mostly needs no NumPy, and importing it would add a fifth to the time for ten million
rows. So the modules which that command loads take these names from here. A test checks that.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Amounts", "Array", "Codes", "Floats", "Indices", "Integers", "Mask", "np"]


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(import_module("numpy"), name))

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask pickles a local function with the globals that it uses."""
        return import_module, ("numpy",)


if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
    Floats = NDArray[np.float64]
    Integers = NDArray[np.int64]
    Amounts = NDArray[np.uint64]
    Codes = NDArray[np.uint32]
    Indices = NDArray[np.integer[Any]]
    Mask = NDArray[np.bool_]
else:
    np = _NumPy()
    Array = Floats = Integers = Amounts = Codes = Indices = Mask = Any
