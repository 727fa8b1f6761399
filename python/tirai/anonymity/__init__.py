"""Re-identification risk and its cure. The public names are exported by `tirai`."""

from tirai.anonymity._anonymize import METHODS, METRICS, anonymize
from tirai.anonymity._criteria import DIVERSITIES, Requirement
from tirai.anonymity._generalization import Anonymized, Generalization
from tirai.anonymity._hierarchy.automatic import holds_quantities
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of, reads_numbers_or_dates
from tirai.anonymity._hierarchy.levels import (
    DATE_PARTS,
    OTHER,
    Common,
    DatePart,
    Everything,
    Lookup,
    NotInHierarchy,
    Prefix,
    says_nothing,
)
from tirai.anonymity._mic import mic
from tirai.anonymity._risk.measures import Risk, class_sizes, k_anonymity, risk
from tirai.anonymity._risk.sensitive import ordered_columns, values_of
from tirai.anonymity._tradeoff import KS, tradeoff

__all__ = [
    "DATE_PARTS",
    "DIVERSITIES",
    "KS",
    "METHODS",
    "METRICS",
    "OTHER",
    "Anonymized",
    "Common",
    "DatePart",
    "Everything",
    "Generalization",
    "Hierarchy",
    "Lookup",
    "NotInHierarchy",
    "Prefix",
    "Requirement",
    "Risk",
    "anonymize",
    "class_sizes",
    "holds_quantities",
    "k_anonymity",
    "levels_of",
    "mic",
    "ordered_columns",
    "reads_numbers_or_dates",
    "risk",
    "says_nothing",
    "tradeoff",
    "values_of",
]
