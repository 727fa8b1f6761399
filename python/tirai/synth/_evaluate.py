"""Compares a synthetic table with the real one. It reads the real rows and is not private."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tirai import _core
from tirai._base import charts
from tirai._base.display import ShownAsText
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.optional import optional
from tirai._base.validate import require_column
from tirai._columns.codes import ranks
from tirai._columns.frames import is_ordered, require_flat
from tirai._columns.text import is_text, to_text
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.synth._column import Codes
from tirai.synth._findings import Compared, Finding, compare_pairs

NOT_PRIVATE = "This comparison reads the real data and is not itself private. Do not publish it."
# A column with more distinct real values than this is compared in `_GROUPS` groups.
_MOST_VALUES = 200
_GROUPS = 20
_MOST_MARGINALS = 1000
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Evaluation(ShownAsText):
    """How a copy differs from the real table. Printed, it leads with the worst of its findings.

    - `findings`: a frame, worst first, with a row for each column, correlation, difference of two
      columns, pair of columns with nulls, and rule of the real table that the copy breaks.
    - `distinguishability`: the area under the curve of a classifier that tells the rows apart, from
      0.5, where it cannot, to 1.
    - `one_way`, `two_way`, `three_way`: distances between shares of rows, from 0 (the same) to 1,
      averaged over sets of columns, or `None` if there are too few. `columns` has each one's.
    - `l2`: the mean Euclidean distance of the two-way marginals.
    - `misclassification`, `real_misclassification`: `None` unless a target was given.
    """

    one_way: float
    two_way: float | None
    three_way: float | None
    l2: float | None
    columns: dict[str, float] = field(repr=False)
    misclassification: float | None
    real_misclassification: float | None
    findings: pl.DataFrame = field(repr=False)
    distinguishability: float
    note: str = NOT_PRIVATE
    _shares: dict[str, tuple[list[str], list[Any]]] = field(default_factory=dict, repr=False)

    def chart(self, path: FilePath | None = None) -> Any:
        """A Matplotlib figure of real beside synthetic, for the 24 columns that differ most."""
        names = sorted(self.columns, key=lambda name: -self.columns[name])[:24]
        across = min(len(names), 4)
        figure = charts.figure(max(3.6 * across, 7.2), 2.8 * math.ceil(len(names) / across) + 0.4)
        for number, name in enumerate(names):
            axes = figure.add_subplot(math.ceil(len(names) / across), across, number + 1)
            charts.bars(axes, f"{name} (distance {self.columns[name]:.3f})", *self._shares[name])
        return charts.finish_bars(figure, NOT_PRIVATE, "% of rows", path)

    def __str__(self) -> str:
        worst = self.findings.filter(pl.col("gap") > 0).head(_SHOWN).select("gap", "summary").rows()
        figures = {
            "classifier's AUC": self.distinguishability,
            "one-way distance": self.one_way,
            "two-way distance": self.two_way,
            "three-way distance": self.three_way,
            "two-way L2 error": self.l2,
            "misclassification": self.misclassification,
            "  if trained on real": self.real_misclassification,
        }
        lines = [f"{label:<21}{value:.4f}" for label, value in figures.items() if value is not None]
        gaps = [f"  {gap:.2f}  {summary}" for gap, summary in worst]
        heading = "The worst gaps, from 0 to 1:" if gaps else "No gap was found."
        return "\n".join([heading, *gaps, *lines, self.note])


def evaluate_table(
    real: Frame, synthetic: Frame, *, target: str | None = None, test: Frame | None = None
) -> Evaluation:
    """`tirai.synth.evaluate` for one table."""
    tables = [collect(frame) for frame in (real, synthetic, test) if frame is not None]
    if any(table.is_empty() for table in tables):
        raise InvalidValue("Every table needs at least one row and one column to be compared.")
    if target is not None:
        require_column(target, tables[0].columns)
    columns = [compare_column(name, tables) for name in tables[0].columns]
    sizes = [len(column.labels) for column in columns]
    coded = [_core.Table([column.codes[side] for column in columns], sizes) for side in (0, 1)]

    def shares(marginal: tuple[int, ...]) -> list[Any]:
        return [coded[side].count([marginal]) / len(tables[side]) for side in (0, 1)]

    def distances(order: int) -> tuple[float, float] | tuple[None, None]:
        gaps = (np.subtract(*shares(marginal)) for marginal in _marginals(len(sizes), order))
        both = [(np.abs(gap).sum() / 2, math.sqrt(np.square(gap).sum())) for gap in gaps]
        return tuple(np.mean(both, axis=0).tolist()) if both else (None, None)

    one_way = {column.name: (column.labels, shares((at,))) for at, column in enumerate(columns)}
    each = {name: float(np.abs(a - b).sum() / 2) for name, (_, (a, b)) in one_way.items()}
    (two_way, l2), (three_way, _) = distances(2), distances(3)
    wrong, baseline = (None, None) if target is None else _misclassification(columns, target)
    mean = float(np.mean(list(each.values())))
    found, auc = compare_pairs(columns, coded)
    found += [_distribution(name, each[name], *one_way[name]) for name in each]
    findings = pl.DataFrame(sorted(found, key=lambda f: -f.gap), Finding._fields, orient="row")
    figures = mean, two_way, three_way, l2, each, wrong, baseline
    return Evaluation(*figures, findings, auc, _shares=one_way)


def _distribution(name: str, distance: float, labels: list[str], shares: list[Any]) -> Finding:
    at = np.abs(shares[0] - shares[1]).argmax()
    real, copy = (float(side[at]) for side in shares)
    summary = f"{name!r} is {labels[at]} in {copy:.1%} of the rows, and really in {real:.1%}."
    return Finding("distribution", [name], real, copy, distance, summary)


def _marginals(width: int, order: int) -> list[tuple[int, ...]]:
    """Every set of that many columns, or a fixed random sample of them."""
    if math.comb(width, order) <= 2 * _MOST_MARGINALS:
        return list(combinations(range(width), order))
    random = np.random.default_rng(0)
    return [
        tuple(random.choice(width, order, replace=False).tolist()) for _ in range(_MOST_MARGINALS)
    ]


def compare_column(name: str, tables: list[pl.DataFrame]) -> Compared:
    """Codes a column alike in every table: by value, or else by real quantiles or common values."""
    for table in tables:
        require_column(name, table.columns)
    parts = [require_flat(table.get_column(name)) for table in tables]
    if len({part.dtype for part in parts}) > 1:
        numeric = all(part.dtype.is_numeric() for part in parts)
        if not (numeric or all(is_text(part.dtype) for part in parts)):
            raise InvalidType(
                f"Column {name!r} has the types {parts[0].dtype} and {parts[1].dtype}. Cast one."
            )
        parts = [part.cast(pl.Float64 if numeric else pl.String) for part in parts]
    positions, values = ranks(pl.concat(parts))
    real = np.bincount(positions[: len(parts[0])], minlength=len(values))
    held = np.flatnonzero(real)
    if is_ordered(values.dtype) and len(held) > _MOST_VALUES:
        quantiles = np.searchsorted(np.cumsum(real), np.arange(1, _GROUPS) * real.sum() / _GROUPS)
        starts = np.unique([0, *(quantiles + 1), len(values) - values.null_count()])
        starts = starts[starts < len(values)]
        groups = np.searchsorted(starts, np.arange(len(values)), side="right") - 1
        labels = ("from " + to_text(values.gather(starts))).fill_null("null").to_list()
    else:
        few = len(held) <= _MOST_VALUES
        shown = held if few else np.sort(np.argsort(-real, kind="stable")[:_GROUPS])
        groups = np.full(len(values), len(shown))
        groups[shown] = np.arange(len(shown))
        labels = to_text(values.gather(shown)).fill_null("null").to_list()
        labels += ["(others)"] * (len(shown) < len(values))
    ends = np.cumsum([len(part) for part in parts])[:-1]
    return Compared(name, labels, np.split(groups.astype(np.uint16)[positions], ends), parts)


def _misclassification(columns: list[Compared], target: str) -> tuple[float, float]:
    """The test error of a linear SVM trained on the synthetic rows, and of one on the real rows."""
    svm = optional("sklearn.svm", "learn")
    preprocessing = optional("sklearn.preprocessing", "learn")
    features = [column for column in columns if column.name != target]
    [answers] = [column.codes for column in columns if column.name == target]
    if not features or (len(answers) == 2 and len(answers[0]) < 5):
        raise InvalidValue("To classify, the real table needs another column and at least 5 rows.")
    encoder = preprocessing.OneHotEncoder(
        categories=[np.arange(len(each.labels)) for each in features]
    )
    sides = [
        (encoder.fit_transform(np.column_stack([each.codes[side] for each in features])), answer)
        for side, answer in enumerate(answers)
    ]
    if len(sides) == 2:
        (x, y), order = sides[0], np.random.default_rng(0).permutation(len(answers[0]))
        held, rest = np.split(order, [len(order) // 5])
        sides = [(x[rest], y[rest]), sides[1], (x[held], y[held])]

    def error(x: Any, y: Codes) -> float:
        guesses = svm.LinearSVC(dual=False).fit(x, y).predict(sides[2][0]) if np.ptp(y) else y[0]
        return float(np.mean(guesses != sides[2][1]))

    return error(*sides[1]), error(*sides[0])
