"""Differentially private synthetic tables."""

from tirai.synth._evaluate import Evaluation, evaluate
from tirai.synth._execute import execute as execute
from tirai.synth._fit import fit
from tirai.synth._fit import fit_for_copy as fit_for_copy
from tirai.synth._fit import ledger_files as ledger_files
from tirai.synth._fit import synthesize as synthesize
from tirai.synth._model import Model, load
from tirai.synth._model import sample_partitioned as sample_partitioned
from tirai.synth._plan import METHODS as METHODS
from tirai.synth._plan import Plan as Plan
from tirai.synth._plan import plan as plan
from tirai.synth._schema import KINDS as KINDS
from tirai.synth._schema import MOST_ROWS as MOST_ROWS

__all__ = ["Evaluation", "Model", "evaluate", "fit", "load"]
