"""Share a large Polars frame without exposing the people in it.

The public names are those in `__all__` here and in the modules that it lists.
"""

from tirai import _namespace as _namespace  # It registers `pl.Expr.tirai`.
from tirai import accounting, audit, learn, mechanisms, noise, release, synth
from tirai._base.errors import (
    BudgetExceeded,
    FileError,
    InputChanged,
    InvalidType,
    InvalidValue,
    MissingExtra,
    OtherSpelling,
    OutOfReach,
    TiraiError,
    UnreadableCells,
)
from tirai._core import VERSION as _VERSION
from tirai._dp.domain import Bounds
from tirai._io.options import Input
from tirai._io.sink import Output
from tirai.accounting import Budget
from tirai.anonymity import (
    Anonymized,
    Disclosure,
    Generalization,
    Hierarchy,
    Risk,
    Tradeoff,
    anonymize,
    class_sizes,
    k_anonymity,
    mic,
    risk,
    tradeoff,
)
from tirai.identity import (
    Vault,
    find_identifiers,
    fingerprint,
    mask,
    pseudonymize,
    read_key,
    scan,
    shift_dates,
)
from tirai.queries import (
    PrivateGroups,
    PrivateTable,
    QueryAnswer,
    QueryGuarantee,
    Statistic,
    count,
    count_people,
    histogram,
    mean,
    median,
    private,
    quantile,
    sum,
    variance,
)
from tirai.synth import synthesize

__version__ = _VERSION

__all__ = [
    "Anonymized",
    "Bounds",
    "Budget",
    "BudgetExceeded",
    "Disclosure",
    "FileError",
    "Generalization",
    "Hierarchy",
    "Input",
    "InputChanged",
    "InvalidType",
    "InvalidValue",
    "MissingExtra",
    "OtherSpelling",
    "OutOfReach",
    "Output",
    "PrivateGroups",
    "PrivateTable",
    "QueryAnswer",
    "QueryGuarantee",
    "Risk",
    "Statistic",
    "TiraiError",
    "Tradeoff",
    "UnreadableCells",
    "Vault",
    "accounting",
    "anonymize",
    "audit",
    "class_sizes",
    "count",
    "count_people",
    "find_identifiers",
    "fingerprint",
    "histogram",
    "k_anonymity",
    "learn",
    "mask",
    "mean",
    "mechanisms",
    "median",
    "mic",
    "noise",
    "private",
    "pseudonymize",
    "quantile",
    "read_key",
    "release",
    "risk",
    "scan",
    "shift_dates",
    "sum",
    "synth",
    "synthesize",
    "tradeoff",
    "variance",
]
