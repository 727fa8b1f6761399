"""Calls of a model on made-up rows, which have the shapes and types of real ones and no more."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tirai._base.optional import optional


@dataclass(frozen=True)
class Call:
    """A model's arguments. A tensor whose first axis has the length `rows` holds the rows."""

    args: tuple[Any, ...]
    named: dict[str, Any]
    rows: int

    def map_rows(self, change: Callable[[Any], Any], rows: int) -> "Call":
        def each(tensor: Any) -> Any:
            return change(tensor) if tensor.shape[:1] == (self.rows,) else tensor

        return Call(_mapped(self.args, each), _mapped(self.named, each), rows)

    def made_up(self, rows: int, low: int, outliers: int, far: int) -> "Call":
        """Floats from `low` to `low + 1`, and integers that are one of the two.

        The first `outliers` rows have other values, and their floats are `far` times as large.
        The remaining rows are the same for any number of outliers.
        """
        torch = optional("torch", "torch")
        generator = torch.Generator().manual_seed(0)

        def like(tensor: Any) -> Any:
            shares = torch.rand(rows, *tensor.shape[1:], generator=generator, device="cpu")
            shares[:outliers] = 1 - shares[:outliers]
            if tensor.is_floating_point():
                values = low + shares
                values[:outliers] *= far
            else:
                values = low + shares.round()
            return values.to(tensor.device, tensor.dtype)

        return self.map_rows(like, rows)


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, optional("torch", "torch").Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)


def likely_calls(model: Any, loader: Any, weight: Any) -> list[Call]:
    """The usual ways to hand a batch to a model, with zeros on the device of `weight`."""

    def blank(tensor: Any) -> Any:
        dtype = weight.dtype if tensor.is_floating_point() else tensor.dtype
        return weight.new_zeros(tensor.shape, dtype=dtype)

    try:
        batch = _mapped(loader.collate_fn([_item(loader.dataset)]), blank)
    except Exception:
        # No row may decide whether a call raises, and the error could quote one.
        return []
    parts = list(batch) if isinstance(batch, list | tuple) else [batch]
    calls = [Call(tuple(parts[:count]), {}, 1) for count in range(1, len(parts) + 1)]
    if parts and isinstance(fields := parts[0], dict):
        taken = inspect.signature(model.forward).parameters
        calls += [
            Call((), fields, 1),
            Call((), {name: each for name, each in fields.items() if name in taken}, 1),
            Call(tuple(fields.values())[:1], {}, 1),
        ]
    return [*calls, Call((batch,), {}, 1)] if len(parts) > 1 else calls


def _item(dataset: Any) -> Any:
    """A `TensorDataset` states the shapes of an item. Of any other, the first item shows them."""
    if type(dataset) is optional("torch", "torch").utils.data.TensorDataset:
        return tuple(tensor.new_zeros(tensor.shape[1:]) for tensor in dataset.tensors)
    return dataset[0]


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, optional("torch", "torch").Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {name: _mapped(part, change) for name, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_mapped(part, change) for part in value]
        if hasattr(value, "_make"):
            return value._make(parts)
        return parts if isinstance(value, list) else tuple(parts)
    return value
