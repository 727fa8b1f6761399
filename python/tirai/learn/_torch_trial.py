"""A trial run of a model: its calls on made-up rows, and a snapshot so that it leaves no trace."""

import inspect
import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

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


def tensors_in(value: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(value, found.append)
    return found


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


class Snapshot:
    """Every layer's attributes, and a copy of each tensor among them."""

    def __init__(self, model: Any) -> None:
        self._model = model
        attributes = [vars(layer) for layer in model.modules()]
        inner = [each for held in attributes for each in held.values()]
        containers = (each for each in attributes + inner if isinstance(each, dict | list))
        self._containers = [(each, each.copy()) for each in containers]
        self._tensors = {
            name: (tensor, tensor.data, tensor.detach().to("cpu", copy=True))
            for name, tensor in tensors_of(model).items()
        }
        self._generators = [(read, write, read()) for read, write in _generators(inner)]

    def restore(self) -> None:
        for container, contents in self._containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(contents)
        for tensor, storage, values in self._tensors.values():
            if not same(tensor.data.cpu(), values):
                tensor.data = storage.resize_(values.shape).copy_(values)
        for _, write, state in self._generators:
            write(state)

    def changed(self) -> dict[str, Any]:
        """A copy of each tensor of the model that is new, or has other values."""
        now = {name: each.detach().cpu() for name, each in tensors_of(self._model).items()}
        return {
            name: values.clone()
            for name, values in now.items()
            if name not in self._tensors or not same(values, self._tensors[name][2])
        }

    @property
    def drew(self) -> bool:
        """Whether a random number was drawn since."""
        return any(_spelled(read()) != _spelled(state) for read, _, state in self._generators)


def _generators(attributes: list[Any]) -> Iterator[tuple[Callable[..., Any], Callable[..., Any]]]:
    """How to read and write the state of the shared random generators, and of a model's own."""
    torch = optional("torch", "torch")
    yield random.getstate, random.setstate
    yield np.random.get_state, np.random.set_state
    for each in (torch.default_generator, *torch.cuda.default_generators, *attributes):
        if isinstance(each, torch.Generator):
            yield each.get_state, each.set_state
        elif isinstance(each, np.random.Generator):
            bits = each.bit_generator
            yield partial(getattr, bits, "state"), partial(setattr, bits, "state")


def _spelled(state: Any) -> bytes:
    return pickle.dumps(_mapped(state, lambda tensor: tensor.tolist()))


def tensors_of(model: Any) -> dict[str, Any]:
    """Weights, buffers and the tensors that are plain attributes, by their dotted names."""
    torch = optional("torch", "torch")
    plain = {
        f"{path}.{name}".lstrip("."): each
        for path, layer in model.named_modules()
        for name, each in vars(layer).items()
        if isinstance(each, torch.Tensor)
    }
    found = dict(model.named_parameters()) | dict(model.named_buffers()) | plain
    return {name: each for name, each in found.items() if not each.is_meta}


def same(a: Any, b: Any) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.layout != optional("torch", "torch").strided:
        a, b = a.to_dense(), b.to_dense()
    return bool(a.equal(b) or a.allclose(b, 0, 0, equal_nan=True))
