"""A table of the translations of SQL's operators and functions."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from tirai.queries._sql._values import Value

# Gives the value of a part of the expression.
Translate = Callable[[exp.Expr], Value]
Translation = Callable[[Any, Translate], Value]


class Translations(dict[Any, tuple[Translation, list[str]]]):
    """By the class of a node, or by the name of a function that sqlglot has no class for."""

    def of(self, *kinds: Any, parts: str = "") -> Callable[[Translation], Translation]:
        """`parts` are all that such a node may have beside `this`."""

        def register(translation: Translation) -> Translation:
            self.update(dict.fromkeys(kinds, (translation, parts.split())))
            return translation

        return register
