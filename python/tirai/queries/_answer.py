"""A query's result: a frame that can say what it guarantees."""

import datetime as dt
import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai.accounting import Budget, count_periods, stored
from tirai.queries._plan import Plan

_VERSION = 1
# No answer has this column, as a name with a null character is refused.
_NOTES = "\0notes"
# A delta is far enough below 1 / n up to this share of it.
_SAFE_DELTA = 1 / 20


@dataclass(frozen=True)
class QueryGuarantee:
    """What an answer cost, whom it protects, and the choices behind it. All of it is safe to show.

    Attributes:
        unit: "row" or "person".
        epsilon: What it cost, in each period that it read.
        delta: Likewise.
        period: The first day of the budget's first period, if it has periods.
        noise: "laplace" or "gaussian".
        confidence: That of each interval.
        max_groups: The most groups that one person counts in.
        max_rows: The most rows of one person that count in a group.
        bounds: The bounds of each column for which they were estimated.
        threshold: The noisy count of units that a group needed, or `None` for public groups.
        max_total: The most rows of one person that count in all, if that is a further bound.
        covered: Where a bound was estimated, the higher `max_groups`, `max_rows`, `max_total` and
            `bounds`. The intervals are those of the statistics as cut to these, and cover nothing
            beyond. A count of people has `groups_of_people` in the place of `max_groups`.
        periods: How many periods it read and charged.
        undated: The tables that it read whose rows bear on every period.
    """

    unit: str
    epsilon: float
    delta: float
    period: dt.date | None
    noise: str
    confidence: float
    max_groups: int
    max_rows: int
    bounds: dict[str, tuple[float, float] | None]
    threshold: int | None
    max_total: int | None = None
    covered: dict[str, Any] | None = None
    periods: int = 1
    undated: tuple[str, ...] = ()

    def __str__(self) -> str:
        periods = "the period" if self.periods == 1 else f"each of the {self.periods} periods"
        when = f" in {periods} from {self.period}" if self.period else ""
        lines = [f"epsilon {self.epsilon:g}, delta {self.delta:g} for each {self.unit}{when}."]
        if self.undated:
            lines.append(
                f"The rows of {listing(self.undated)} have no date and bear on every period, so "
                "only the budget's lifetime epsilon protects them."
            )
        if self.unit == "person":
            lines.append(f"Sampled to {_limits(vars(self))}.")
        lines += [f"Estimated for {name!r}: bounds={ends}." for name, ends in self.bounds.items()]
        if self.threshold is not None:
            units = "people" if self.unit == "person" else "rows"
            lines.append(f"Groups of fewer than about {self.threshold:,} {units} are left out.")
        lines.append(f"The {100 * self.confidence:g}% intervals cover {self._coverage()}.")
        return "\n".join(lines)

    def _coverage(self) -> str:
        if not (covered := self.covered):
            return "the noise, and not what bounding and clamping cut"
        limits = [_limits(covered)] * (self.unit == "person")
        groups, total = covered.get("groups_of_people"), covered["max_total"]
        if groups and (groups != covered["max_groups"] or (total and total < groups)):
            limits.append(f"max_groups={groups} for counts of people")
        limits += [f"{name!r} in {ends}" for name, ends in covered["bounds"].items() if ends]
        return (
            f"the statistics as cut to {'; '.join(limits)}, and to any declared bounds.\n"
            "They do not cover what lies beyond: a few extreme people or values do not show "
            "through the noise"
        )


def _limits(stated: dict[str, Any]) -> str:
    total = f" and {stated['max_total']} rows in all" if stated["max_total"] else ""
    return f"max_groups={stated['max_groups']}, max_rows={stated['max_rows']}{total}"


def _keeping(method: Callable[..., Any]) -> Any:
    """A method of a frame that only picks or orders cells, so that the guarantee holds of them."""

    @wraps(method, assigned=("__name__",))
    def keeping(answer: "QueryAnswer", *arguments: Any, **options: Any) -> Any:
        result = method(answer, *arguments, **options)
        return like(answer, result) if isinstance(result, pl.DataFrame) else result

    return keeping


class QueryAnswer(pl.DataFrame):
    """A query's answer, as a Polars DataFrame that also carries its guarantee.

    Its columns are the keys, the statistics, and then each statistic's interval as `NAME_low` and
    `NAME_high`. A copy or a pickle keeps the attributes, and so does sorting or cutting it: `sort`,
    `reverse`, `top_k`, `bottom_k`, `head`, `tail`, `limit`, `slice`, `filter`, `drop` and indexing.

    Attributes:
        guarantee: What it cost, and whom it protects.
        computed: When its rows were read and its noise was drawn, in UTC.
        repeated: Whether it is the answer that an earlier query of the same name stored.
    """

    guarantee: QueryGuarantee
    computed: dt.datetime
    repeated: bool

    sort, reverse = _keeping(pl.DataFrame.sort), _keeping(pl.DataFrame.reverse)
    top_k, bottom_k = _keeping(pl.DataFrame.top_k), _keeping(pl.DataFrame.bottom_k)
    head, tail = _keeping(pl.DataFrame.head), _keeping(pl.DataFrame.tail)
    limit, slice = _keeping(pl.DataFrame.limit), _keeping(pl.DataFrame.slice)
    filter, drop = _keeping(pl.DataFrame.filter), _keeping(pl.DataFrame.drop)
    __getitem__ = _keeping(pl.DataFrame.__getitem__)

    def __str__(self) -> str:
        return super().__str__() + "".join(f"\n{note}" for note in self._notes())

    def _repr_html_(self, **options: Any) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return super()._repr_html_(**options) + notes

    def _notes(self) -> list[str]:
        if not hasattr(self, "guarantee"):
            return []
        notes = [str(self.guarantee)]
        if self.repeated:
            notes.append(
                f"This repeats the answer of {self.computed:%Y-%m-%d %H:%M} UTC. Rows that were "
                "added, changed or removed since then do not change it."
            )
        return notes

    def __reduce__(self) -> tuple[object, ...]:
        return _with_attributes, (pl.DataFrame(self), _attributes(self))

    # Polars' own copies would keep the cells alone. Without them, `copy` uses `__reduce__`.
    __copy__ = __deepcopy__ = None  # type: ignore[assignment]


def like(answer: QueryAnswer, cells: pl.DataFrame) -> QueryAnswer:
    """`cells`, which were made from `answer` and public values alone, with its guarantee."""
    return _with_attributes(cells, _attributes(answer))


def _attributes(answer: QueryAnswer) -> dict[str, Any]:
    return {name: value for name, value in vars(answer).items() if name != "_df"}


def _with_attributes(cells: pl.DataFrame, attributes: dict[str, Any]) -> QueryAnswer:
    answer = QueryAnswer(cells)
    vars(answer).update(attributes)
    return answer


class AnswerMetadata(NamedTuple):
    """When an answer was computed, what the plan's `check` gave, and the plan's `context`."""

    computed: dt.datetime
    checked: dict[str, Any]
    context: dict[str, Any]


def pack(table: pl.DataFrame, **notes: object) -> pl.DataFrame:
    """What a ledger stores: the table, then a row that holds the other noisy outcomes as JSON."""
    last = pl.DataFrame({_NOTES: [json.dumps({"version": _VERSION, **notes})]})
    return pl.concat([table, last], how="diagonal", rechunk=True)


def _notes_of(packed: pl.DataFrame) -> dict[str, Any]:
    """Only `version`, and what `QueryGuarantee` needs, are sure to be there."""
    if _NOTES not in packed.columns:
        raise InvalidValue("The name is taken by a release that is no query. Choose a new name.")
    notes: dict[str, Any] = json.loads(packed[_NOTES][-1])
    if notes["version"] != _VERSION:
        raise InvalidValue("This answer was stored by a newer tirai. Upgrade to read it.")
    return notes


def stored_metadata(budget: Budget, name: str) -> AnswerMetadata | None:
    """Of the answer that `budget` holds under `name`, if any. It is released, so this is free."""
    first = stored(budget, name)
    return first and _metadata(_notes_of(first.answer), first.charged)


def _metadata(notes: dict[str, Any], charged: dt.datetime) -> AnswerMetadata:
    """An answer that does not say when it was computed gets the time at which it was `charged`."""
    computed = dt.datetime.fromisoformat(notes["computed"]) if "computed" in notes else charged
    return AnswerMetadata(computed, notes.get("unreadable", {}), notes.get("context") or {})


def _ranges(bounds: dict[str, Any]) -> dict[str, Any]:
    return {name: ends and tuple(ends) for name, ends in bounds.items()}


def unpack(
    packed: pl.DataFrame, plan: Plan, now: dt.datetime
) -> tuple[QueryAnswer, AnswerMetadata]:
    """Also warns, from noisy values alone, so that a retry warns as the first try did."""
    source, notes, answer = plan.source, _notes_of(packed), QueryAnswer(packed.drop(_NOTES)[:-1])
    # Whoever loses a race for the name has computed too, and gets the winner's answer.
    answer.repeated = notes.get("computed") != now.isoformat()
    first = stored_metadata(source.budget, plan.name) if plan.name and answer.repeated else None
    metadata = first or _metadata(notes, now)
    answer.computed = metadata.computed
    inputs, covered = source.inputs, notes.get("covered")
    answer.guarantee = QueryGuarantee(
        source.unit.name,
        float(plan.epsilon),
        float(plan.delta),
        inputs.days[0] if inputs.days else None,
        notes["noise"],
        float(1 - plan.alpha),
        notes["max_groups"],
        notes["max_rows"],
        _ranges(notes["bounds"]),
        notes["threshold"],
        notes.get("max_total"),
        covered and covered | {"bounds": _ranges(covered["bounds"])},
        max(count_periods(source.budget), 1),
        tuple(inputs.undated(source.relation.needs([]))),
    )
    if plan.delta * max(notes["size"], 1) > _SAFE_DELTA:
        warn(
            f"delta={float(plan.delta):g} is not far below 1/n, where a noisy count puts n at "
            f"{max(notes['size'], 1):,} or more. Such a guarantee would allow a release to expose "
            "someone outright. Use a smaller delta."
        )
    if unknown := [name for name, ends in notes["bounds"].items() if ends is None]:
        warn(
            f"Too few values to estimate bounds for {listing(unknown)} at this epsilon, so "
            "their statistics are null. Declare bounds=(low, high)."
        )
    return answer, metadata
