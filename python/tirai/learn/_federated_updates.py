"""Flower's named arrays as one vector, and a client's reply as a change to it."""

from typing import Any

import numpy as np

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai.learn._noisy_sums import MOST_WEIGHTS


class Weights:
    """The server's model. Only its arrays of floats are trained: the others stay as they are."""

    def __init__(self, record: Any) -> None:
        self._app, self._record = optional("flwr.app", "flower"), record
        if not isinstance(record, self._app.ArrayRecord):
            raise InvalidType(
                f"The model must be a flwr.app.ArrayRecord, not {type(record).__name__}."
            )
        arrays = {name: array.numpy() for name, array in record.items()}
        self._floats = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
        self.size = sum(array.size for array in self._floats.values())
        if not 0 < self.size <= MOST_WEIGHTS:
            raise InvalidValue(f"The model needs 1 to {MOST_WEIGHTS:,} weights that are floats.")
        self._flat = _flat(list(self._floats.values()))
        if not np.isfinite(self._flat).all():
            raise InvalidValue("The model has a NaN or an infinite weight. Start from finite ones.")

    def update(self, reply: Any) -> Floats:
        """Zeros unless the reply has one `ArrayRecord`, with the model's names and shapes.

        No client decides whether a round raises, warns or is skipped.
        """
        try:
            (record,) = reply.content.array_records.values()
            sent = [record[name].numpy() for name in self._floats]
            if [array.shape for array in sent] == [array.shape for array in self._floats.values()]:
                with np.errstate(all="ignore"):
                    return _flat(sent) - self._flat
        except Exception:
            # The bytes are the client's, and their reader has no fixed list of errors.
            pass
        return np.zeros(self.size)

    def moved(self, change: Floats) -> Any:
        """A new record, with the same names, shapes and types."""
        record, start = self._app.ArrayRecord(dict(self._record)), 0
        for name, array in self._floats.items():
            part = change[start : start + array.size].reshape(array.shape)
            limits = np.finfo(array.dtype)
            moved = np.clip(array + part, limits.min, limits.max)
            record[name] = self._app.Array(np.asarray(moved, array.dtype))
            start += array.size
        return record


def _flat(arrays: list[Any]) -> Floats:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)
