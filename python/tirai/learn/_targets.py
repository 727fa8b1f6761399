"""What a linear model predicts: one of some classes, or a number."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InvalidType, InvalidValue
from tirai._dp.inputs import require_numeric
from tirai._dp.share import BudgetShare
from tirai.learn._features import STEPS, Declared, Mask, estimate_values, known_values
from tirai.learn._scaling import moments
from tirai.learn._table import Table, codes
from tirai.learn._task import Task

_MOST_CLASSES = 1000


class Labels:
    """Classes are sorted, as scikit-learn's metrics expect. A row of no class is dropped."""

    centre, unit = 0.0, 1.0

    def __init__(self, y: pl.Series, declared: object, pure: bool) -> None:
        if y.dtype in (pl.Int128, pl.UInt128):
            raise InvalidType(f"NumPy cannot hold labels of the type {y.dtype}. Cast y first.")
        listed = known_values("y", declared, y.dtype, pure)
        if listed is not None and (listed.has_nulls() or not 2 <= len(listed) <= _MOST_CLASSES):
            raise InvalidValue(f"classes must list 2 to {_MOST_CLASSES:,} labels, and not None.")
        self._y, self.unknown = y, int(listed is None)
        self.classes = y.clear() if listed is None else listed.gather(np.argsort(listed.to_numpy()))

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def keep(self, kept: Mask, shares: list[BudgetShare], outputs: int = _MOST_CLASSES) -> Mask:
        """Classes that are estimated need no more than so many `outputs`."""
        if self.unknown:
            most = min(max(outputs, 2), _MOST_CLASSES)
            self.classes = estimate_values(self._y.filter(kept), shares.pop(), most)
        self.codes = codes(self._y, self.classes)
        return np.asarray(kept & (self.codes < len(self.classes)))

    def values(self, kept: Mask, task: Task, share: BudgetShare) -> NDArray[np.float32]:
        return np.asarray(self.codes[kept], np.float32)


class Amounts:
    """Numbers are clipped to their bounds. A row with a null or NaN is dropped."""

    outputs = 1

    def __init__(self, y: pl.Series, bounds: object) -> None:
        require_numeric("y", y.dtype)
        self._table = Table(y.cast(pl.Float64).fill_nan(None).to_frame("y"))
        ends = None if bounds is None else {"y": bounds}
        self._declared = Declared.of(self._table.schema, ends, None, True)
        self.unknown = self._declared.unknown

    def keep(self, kept: Mask, shares: list[BudgetShare], outputs: int) -> Mask:
        self._features = self._declared.estimate(self._table, kept, shares, room=0)
        return np.asarray(kept & self._table.column("y").is_not_null().to_numpy())

    def values(self, kept: Mask, task: Task, share: BudgetShare) -> NDArray[np.float32]:
        """In units of the error beyond which the loss is linear. Less noise affords more."""
        places = self._features.encode(self._table, kept)[:, :1]
        (centre,), (variance,), _ = moments(places, share.take(0.3))
        unit = min(variance**0.5 * max(1.5, float(task.rows * task.privacy.epsilon) ** 0.25 / 5), 1)
        low, high = self._features.bounds["y"]
        self.centre, self.unit = low + centre * (high - low), unit * (high - low)
        return np.asarray((places[:, 0] / np.float32(STEPS) - centre) / unit, np.float32)
