"""The differentially private products of a release: synthetic tables and statistics."""

from tirai.release._private._products import noised, open_budget
from tirai.release._private._typed import declared_types

__all__ = ["declared_types", "noised", "open_budget"]
