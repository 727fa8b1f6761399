"""Differentially private synthetic tables."""

from tirai._dp.domain import MOST_CATEGORIES as MOST_CATEGORIES
from tirai._dp.domain import Bounds as Bounds
from tirai._dp.domain import stored_dtype as stored  # noqa: F401
from tirai._dp.domain import typed_values as typed  # noqa: F401
from tirai.synth._categories import common_categories as common_categories
from tirai.synth._destination import ledger_files as ledger_files
from tirai.synth._evaluate import Evaluation, evaluate
from tirai.synth._execute import execute as execute
from tirai.synth._fit import fit
from tirai.synth._fit import fit_for_copy as fit_for_copy
from tirai.synth._fit import synthesize as synthesize
from tirai.synth._invented import KINDS as KINDS
from tirai.synth._invented import MOST_ROWS as MOST_ROWS
from tirai.synth._model import Model, load
from tirai.synth._model import sample_partitioned as sample_partitioned
from tirai.synth._people import limit_rows as limit_rows
from tirai.synth._plan import METHODS as METHODS
from tirai.synth._plan import Plan as Plan
from tirai.synth._plan import plan as plan
from tirai.synth._schema import Schema as Schema
from tirai.synth._schema import with_person as with_person
from tirai.synth._untyped import Untyped as Untyped
from tirai.synth._untyped import opened as opened
from tirai.synth._values import Values as Values

__all__ = ["Evaluation", "Model", "evaluate", "fit", "load"]
