"""The differentially private products of a release: synthetic tables and statistics.

Consent, retention and foreign keys have already run. Each decides on a person's rows from that
person's rows alone, so neighbouring exports are still neighbours here.
"""

from tirai.release._private._products import make_products, open_budget
from tirai.release._private._typed import declared_types

__all__ = ["declared_types", "make_products", "open_budget"]
