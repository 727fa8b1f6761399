"""A package's public names, each imported when it is first used."""

import ast
import gc
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def import_without_collecting(name: str) -> None:
    """Importing Polars makes no garbage, and looking for some would add a tenth to its time."""
    if not gc.isenabled() or gc.get_freeze_count():
        import_module(name)
        return
    gc.disable()
    try:
        import_module(name)
    finally:
        # Together these move the new objects to the generation that is seldom looked at.
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def exports_of(name: str) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the imports in its `__init__.pyi`.

    Type checkers read the same file, so each name is listed once.
    """
    package = sys.modules[name]
    stub = ast.parse(Path(package.__path__[0], "__init__.pyi").read_bytes())
    imports = (line for line in stub.body if isinstance(line, ast.ImportFrom))
    homes = {each.name: str(line.module) for line in imports for each in line.names}

    def load(export: str) -> object:
        if (home := homes.get(export)) is None:
            raise AttributeError(f"module {name!r} has no attribute {export!r}")
        if home == name:
            return import_module(f"{name}.{export}")
        return vars(package).setdefault(export, getattr(import_module(home), export))

    return sorted(homes), load, lambda: sorted({*vars(package), *homes})
