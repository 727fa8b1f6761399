"""Re-identification risk and its cure. The public names are exported by `tirai`."""

from tirai.anonymity._anonymize import anonymize
from tirai.anonymity._criteria import DIVERSITIES, PrivacyCriteria
from tirai.anonymity._generalization import Anonymized, Generalization
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import (
    DATE_PARTS,
    OTHER,
    DatePart,
    Lookup,
    NotInHierarchy,
    Prefix,
)
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._mic import mic
from tirai.anonymity._risk.measures import class_sizes, k_anonymity, risk
from tirai.anonymity._risk.report import Disclosure, Risk, size_bands
from tirai.anonymity._risk.sensitive import ordered_columns
from tirai.anonymity._solve import METHODS, METRICS, solve
from tirai.anonymity._tradeoff import KS, Tradeoff, tradeoff
from tirai.anonymity._utility import Utility

__all__ = [
    "DATE_PARTS",
    "DIVERSITIES",
    "KS",
    "METHODS",
    "METRICS",
    "OTHER",
    "Anonymized",
    "DatePart",
    "Disclosure",
    "Generalization",
    "Hierarchy",
    "Lookup",
    "NotInHierarchy",
    "Prefix",
    "PrivacyCriteria",
    "Risk",
    "Solution",
    "Tradeoff",
    "Utility",
    "anonymize",
    "class_sizes",
    "k_anonymity",
    "levels_of",
    "mic",
    "ordered_columns",
    "risk",
    "size_bands",
    "solve",
    "tradeoff",
]
