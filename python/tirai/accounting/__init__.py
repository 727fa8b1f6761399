"""The privacy of a plan that is fixed in advance. Every result is an upper bound.

For releases that are chosen as the answers come in, use `tirai.Budget`.
"""

from tirai.accounting._accountant import (
    basic,
    calibrate,
    delta,
    epsilon,
    group,
    renyi,
    renyi_epsilon,
    sgd_epsilon,
    sgd_noise_multiplier,
    zcdp_epsilon,
    zcdp_rho,
)
from tirai.accounting._budget import PERIODS as PERIODS
from tirai.accounting._budget import Budget as Budget
from tirai.accounting._budget import check_budget as check_budget
from tirai.accounting._budget import count_periods as count_periods
from tirai.accounting._budget import for_day as for_day
from tirai.accounting._budget import ledger_path as ledger_path
from tirai.accounting._budget import period_ends as period_ends
from tirai.accounting._charge import NOTHING as NOTHING
from tirai.accounting._charge import Charge as Charge
from tirai.accounting._charge import Lifetime
from tirai.accounting._renyi import THRESHOLD_SHARE as THRESHOLD_SHARE
from tirai.accounting._renyi import rho_for as rho_for
from tirai.accounting._spending import PlannedCharge as PlannedCharge
from tirai.accounting._spending import answer as answer
from tirai.accounting._spending import extend as extend
from tirai.accounting._spending import require_affordable as require_affordable
from tirai.accounting._spending import spend as spend
from tirai.accounting._spending import stored as stored
from tirai.accounting._steps import MOST_STEPS as MOST_STEPS
from tirai.accounting._steps import UP as UP
from tirai.accounting._steps import Gaussian, Guarantee, Laplace
from tirai.accounting._steps import check_between as check_between

__all__ = [
    "Gaussian",
    "Guarantee",
    "Laplace",
    "Lifetime",
    "basic",
    "calibrate",
    "delta",
    "epsilon",
    "group",
    "renyi",
    "renyi_epsilon",
    "sgd_epsilon",
    "sgd_noise_multiplier",
    "zcdp_epsilon",
    "zcdp_rho",
]
