"""Heavy packages, imported only by the features that need them."""

from importlib import import_module
from typing import Any

from tirai._base.errors import MissingExtra


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f'This needs {module.split(".")[0]}. In tirai\'s folder, run: pip install ".[{extra}]"'
        ) from error
