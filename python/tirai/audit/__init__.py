"""Checks of privacy claims: exactly, by experiment, and by attacking a release."""

from tirai.audit._attacks.attack import Attack, membership_from_scores
from tirai.audit._attacks.attack import compare as compare
from tirai.audit._attacks.attacker import Attacker, Exposure, exposure
from tirai.audit._exact import Verdict, Witness, compose, exact_delta, exact_epsilon, post_process
from tirai.audit._lower_bound import Evidence, distinguish, lower_bound

__all__ = [
    "Attack",
    "Attacker",
    "Evidence",
    "Exposure",
    "Verdict",
    "Witness",
    "compose",
    "distinguish",
    "exact_delta",
    "exact_epsilon",
    "exposure",
    "lower_bound",
    "membership_from_scores",
    "post_process",
]
