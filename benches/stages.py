"""The first and last stage of a synthesis, for trying methods that tirai does not offer."""

import tables
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai.synth._constraints import Constraints
from tirai.synth._discretize.table import code_table
from tirai.synth._model import Model
from tirai.synth._schema import column_domains


def prepared(real, domain, epsilon, delta):
    """The coded table, and the share that is left."""
    charge = PrivacyParameters(epsilon, delta).divisible_charge
    share = BudgetShare.of(charge, 1, rng_seeds(None))
    known = column_domains(real.schema, tables.schema(domain), pure=delta == 0)
    return code_table(from_frame(real), real.schema, known, share, {}), share


def sampled(table, fitted):
    constraints, rows = Constraints.checked({}, (), ()), int(table.private.count([()])[0])
    return Model("trial", 0, 0, "row", rows, (), table.columns, fitted, constraints).sample()
