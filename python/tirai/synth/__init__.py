"""Differentially private synthetic tables."""

from tirai.synth._compare import evaluate
from tirai.synth._evaluate import Evaluation
from tirai.synth._execute import execute as execute
from tirai.synth._fit import fit, load
from tirai.synth._fit import fit_for_copy as fit_for_copy
from tirai.synth._fit import ledger_files as ledger_files
from tirai.synth._fit import synthesize as synthesize
from tirai.synth._linked.evaluation import LinkedEvaluation
from tirai.synth._linked.execute import execute_linked as execute_linked
from tirai.synth._linked.fitting import fit_linked as fit_linked
from tirai.synth._linked.model import LinkedModel
from tirai.synth._linked.model import sample_tables as sample_tables
from tirai.synth._linked.model import voted_types as voted_types
from tirai.synth._linked.model import write_sample as write_sample
from tirai.synth._linked.output import open_destination as open_destination
from tirai.synth._linked.plan import LinkedPlan as LinkedPlan
from tirai.synth._linked.plan import plan_linked as plan_linked
from tirai.synth._model import Model
from tirai.synth._model import sample_partitioned as sample_partitioned
from tirai.synth._plan import METHODS as METHODS
from tirai.synth._plan import Plan as Plan
from tirai.synth._plan import plan as plan
from tirai.synth._schema import KINDS as KINDS
from tirai.synth._schema import MOST_ROWS as MOST_ROWS

__all__ = ["Evaluation", "LinkedEvaluation", "LinkedModel", "Model", "evaluate", "fit", "load"]
