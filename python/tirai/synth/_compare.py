"""`evaluate`, for one table or for linked ones."""

from collections.abc import Mapping
from typing import cast, overload

from tirai._base.errors import InvalidValue
from tirai._io.frames import Frame
from tirai._relational.tables import Tables
from tirai.synth._evaluate import Evaluation, evaluate_table
from tirai.synth._linked.evaluation import LinkedEvaluation, evaluate_linked


@overload
def evaluate(real: Tables, synthetic: Mapping[str, Frame]) -> LinkedEvaluation: ...
@overload
def evaluate(
    real: Frame, synthetic: Frame, *, target: str | None = None, test: Frame | None = None
) -> Evaluation: ...
def evaluate(
    real: Frame | Tables,
    synthetic: Frame | Mapping[str, Frame],
    *,
    target: str | None = None,
    test: Frame | None = None,
) -> Evaluation | LinkedEvaluation:
    """Measures how far `synthetic` is from `real`. This reads the real data and is not private.

    Args:
        real: The table that was copied, or the `tirai.Tables`.
        synthetic: The copy. For linked tables, it may be a dict of frames.
        target: A column to predict. A linear SVM is then trained on each table, and tested on real
            rows.
        test: The real rows to test on. By default a fifth of `real` is held out from the training,
            though the synthesizer has seen it.

    Returns:
        The distances between the tables, and their worst gaps. For linked tables, that includes the
        sizes of groups, the links across tables, and the transitions of histories.

    Raises:
        InvalidValue: A table is empty, or lacks a column of `real`.
        InvalidType: A column's types cannot be compared.
        MissingExtra: There is a `target`, and the `learn` extra is not installed.
    """
    if not isinstance(real, Tables):
        return evaluate_table(real, cast(Frame, synthetic), target=target, test=test)
    if target is not None or test is not None:
        raise InvalidValue("target= and test= are for one table. Evaluate that table by itself.")
    return evaluate_linked(real, cast(Mapping[str, Frame], synthetic))
