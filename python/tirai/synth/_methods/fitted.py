"""What every method is given beside the table, and what it gives."""

from typing import NamedTuple

from tirai.synth._column import Codes
from tirai.synth._discretize.marginals import Marginal
from tirai.synth._discretize.table import Conditional

# The caps on a network's size, unless the user gives one. The larger is for a network that is
# counted once from edited rows, and is all that the model keeps of them.
USUAL_CELLS, MOST_CELLS = 300_000, 1_000_000

# Structural zeros: for the cells of some marginals, 0 where no row may be and 1 elsewhere.
Zeros = list[tuple[Marginal, list[float]]]


class Fitted(NamedTuple):
    """A Bayesian network and, where they fit the measurements better, the codes of edited rows."""

    network: list[Conditional]
    rows: list[Codes] | None = None
