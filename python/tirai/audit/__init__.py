"""Checks of privacy claims: exactly, by experiment, and by attacking a release."""

from tirai.audit._bound import Evidence, distinguish, lower_bound
from tirai.audit._exact import Verdict, Witness, exact_delta, exact_epsilon
from tirai.audit._exact_table import compose, post_process
from tirai.audit.attacks import Attack, Attacker, Exposure, exposure, membership_from_scores
from tirai.audit.attacks._attack import checked_confidence as checked_confidence
from tirai.audit.attacks._attack import compare as compare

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
