"""Re-identification risk and its cure. The public names are exported by `tirai`."""

from tirai.anonymity._anonymize import anonymize
from tirai.anonymity._criteria import DIVERSITIES, PrivacyCriteria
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
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._mic import mic
from tirai.anonymity._risk.measures import class_sizes, k_anonymity, risk
from tirai.anonymity._risk.report import Disclosure, Risk
from tirai.anonymity._risk.sensitive import ordered_columns, values_of
from tirai.anonymity._solve import METHODS, METRICS, solve
from tirai.anonymity._tradeoff import KS, Tradeoff, tradeoff

Requirement = PrivacyCriteria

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
    "Disclosure",
    "Everything",
    "Generalization",
    "Hierarchy",
    "Lookup",
    "NotInHierarchy",
    "Prefix",
    "PrivacyCriteria",
    "Requirement",
    "Risk",
    "Solution",
    "Tradeoff",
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
    "solve",
    "tradeoff",
    "values_of",
]
