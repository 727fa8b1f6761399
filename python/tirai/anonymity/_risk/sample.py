"""The risk of a sample, each of whose rows stands for several people of a population."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import Array, Codes, Floats, np
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.wording import how_many
from tirai._columns.codes import Factorized, factorize, physical
from tirai._columns.text import is_text
from tirai.anonymity._risk.report import Risk


class Sample(NamedTuple):
    """The codes of each quasi-identifier, the classes, and the rows' weights and households."""

    codes: list[Codes]
    classes: Factorized
    weights: pl.Series | None
    households: pl.Series | None

    @classmethod
    def of(cls, roles: list[list[pl.Series]]) -> "Sample":
        """Takes the columns of the roles of `risk`, of which those two are the last."""
        codes = _core.codes_by_column(physical(roles[0]))
        weights, households = (next(iter(each), None) for each in roles[-2:])
        return cls(codes, factorize(map(pl.Series, codes)), weights, households)


def with_sample_risk(found: Risk, sample: Sample, population: int | None) -> Risk:
    """Without weights, all rows weigh the same. Without a `population`, it is what they weigh."""
    codes, classes, weights, households = sample
    if population is not None and population < found.rows:
        raise InvalidValue(
            f"population is {population:,}, and the table has {how_many(found.rows, 'row')}. "
            "Give the number "
            "of people that those rows were drawn from."
        )
    stood_for: Array
    if weights is None:
        stood_for = classes.sizes * ((population or found.rows) / found.rows)
    else:
        stood_for = np.bincount(classes.group_ids, read_weights(weights)).astype(np.float64)
    people = population or (found.rows if weights is None else stood_for.sum())
    rows = pl.DataFrame({"risk": _individual_risk(classes.sizes, stood_for)[classes.group_ids]})
    if households is not None:
        nobody_found = (-pl.col("risk")).log1p().sum().over(_numbered(households)).exp()
        rows = rows.with_columns(household_risk=1 - nobody_found)
    uniques = float(found.uniques)
    if people > found.rows:
        uniques = _core.population_uniques(list(found.sizes.items()), float(people))
    found = replace(
        found,
        highest_risk=float(rows["risk"].to_numpy().max()),
        expected_matches=float(rows["risk"].sum()),
        household_matches=None if households is None else float(rows["household_risk"].sum()),
        population_uniques=uniques,
    )
    distinct = [each[classes.first_rows] for each in codes]
    vars(found)["_score"] = partial(_with_suda, rows, distinct, classes)
    return found


def _individual_risk(rows: Codes, people: Array) -> Floats:
    """The expected 1/F, for a class of F people in the population (Benedetti and Franconi 1998).

    It is exact in their negative binomial model for one or two rows, and approximate for more.
    """
    # No class is smaller in the population than in the sample.
    is_whole = people < rows * (1 + 1e-7)
    unseen = np.where(is_whole, 1, people / rows - 1)
    one = np.log1p(unseen) / unseen
    two, more = (1 - one) / unseen, 1 / (rows + (rows - 1) * unseen)
    return np.select([is_whole, rows == 1, rows == 2], [1 / rows, one, two], more)


def read_weights(weights: pl.Series) -> Floats:
    if is_text(weights.dtype):
        weights = weights.cast(pl.String).str.strip_chars()
    elif not weights.dtype.is_numeric():
        raise InvalidType(
            f"The weights {weights.name!r} have the type {weights.dtype}. Name a column of numbers."
        )
    numbers = weights.cast(pl.Float64, strict=False)
    if unfit := len(numbers) - int(numbers.is_between(0, 1e15).sum()):
        raise InvalidValue(
            f"A sample weight is the number of people that a row stands for, and {weights.name!r} "
            f"is missing, negative or no number in {how_many(unfit, 'row')}. Correct or drop "
            "such rows."
        )
    return numbers.to_numpy()


def _numbered(households: pl.Series) -> pl.Expr:
    if households.has_nulls():
        raise InvalidValue(
            f"Column {households.name!r} has nulls. Those rows may belong to any household. "
            "Fill them in or drop them."
        )
    return pl.lit(pl.Series(factorize([households]).group_ids))


def _with_suda(rows: pl.DataFrame, codes: list[Codes], classes: Factorized) -> pl.DataFrame:
    scores = _core.suda_scores(codes, classes.sizes)
    return rows.hstack([pl.Series("suda", scores[classes.group_ids])])
