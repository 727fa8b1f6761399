"""Two attacks on any fitted classifier, each against a control group. Neither result is private."""

from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import tracked
from tirai._base.validate import Number, check_confidence
from tirai._dp.rowwise import column_type
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.audit import Attack, compare, membership_from_scores

_MOST_VALUES = 256


def membership(
    model: Any, members: Frame, control: Frame, *, target: str, confidence: Number = 0.95
) -> Attack:
    """Guesses who was in the training rows from how sure `model` is of each one's `target`.

    Args:
        model: Any fitted classifier.
        members: Rows that it was trained on, with their labels.
        control: Other rows from the same population.
        target: The column of the labels.
        confidence: The confidence of the intervals.

    Returns:
        The attack's success on both groups. Its `epsilon` is the least that this allows.

    Raises:
        InvalidValue: A column is missing.
    """
    sureness = [_sureness(model, rows, target) for rows in _groups(members, control, target)]
    return membership_from_scores(
        *sureness, delta=getattr(model, "delta_", 0), confidence=confidence
    )


def inversion(
    model: Any,
    members: Frame,
    control: Frame,
    *,
    target: str,
    secret: str,
    confidence: Number = 0.95,
) -> Attack:
    """Guesses each row's `secret` from its other cells: the value that best explains its `target`.

    What succeeds as well on `control` is knowledge of the population, and is not counted as a leak.

    Args:
        model: Any fitted classifier.
        members: Rows that it was trained on, with their labels.
        control: Other rows from the same population.
        target: The column of the labels.
        secret: The feature to guess.
        confidence: The confidence of the intervals.

    Returns:
        The attack's success on both groups.

    Raises:
        InvalidValue: A column is missing.
    """
    sure, groups = float(check_confidence(confidence)), _groups(members, control, target, secret)
    cells = pl.concat([rows.get_column(secret).alias("value") for rows in groups])
    # The commonest value comes first, and so wins a tie.
    values = cells.value_counts().sort("count", "value", descending=True)["value"]
    if secret == target or len(values) > _MOST_VALUES:
        raise InvalidValue(f"secret must be a feature with at most {_MOST_VALUES} values. Band it.")
    hits = []
    for rows in groups:
        sureness = []
        for at in tracked("Trying each value", range(len(values))):
            tried = rows.with_columns(values.new_from_index(at, len(rows)).alias(secret))
            sureness.append(_sureness(model, tried, target))
        best = np.argmax(sureness, axis=0)
        hits.append(values.gather(best).eq_missing(rows.get_column(secret)).to_numpy())
    return compare("inversion", [secret], hits[0], hits[1], sure)


def _groups(members: Frame, control: Frame, *names: str) -> list[pl.DataFrame]:
    groups = [collect(members), collect(control)]
    if groups[0].schema != groups[1].schema or min(map(len, groups)) < 2:
        raise InvalidValue("members and control need the same columns, and two rows or more each.")
    for name in names:
        column_type(name, groups[0].schema)
    return groups


def _sureness(model: Any, rows: pl.DataFrame, target: str) -> Floats:
    """The chance, or failing that the score, that the model gives each row's own label."""
    ask = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    if ask is None or not hasattr(model, "classes_"):
        raise InvalidType("model must be a fitted classifier with probabilities or scores.")
    scores = ask(rows.drop(target))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    own = rows.get_column(target).to_numpy()[:, None] == np.asarray(model.classes_)
    if not own.any():
        raise InvalidValue(f"No value of {target!r} is one of the model's classes.")
    return np.asarray((scores * own).sum(axis=1))
