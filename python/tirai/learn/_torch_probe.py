"""Trains a model on made-up rows, to find what would break the guarantee or the first step.

A row's gradient must be the same whatever other rows its batch holds, and no row may leave a trace
in the model. A probe can show that a model breaks these rules, and cannot prove that it keeps them.
"""

import inspect
import random
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.optional import optional
from tirai.learn._torch_model import Gradients, layer_name
from tirai.learn._torch_trial import Call, Snapshot, likely_calls, same, tensors_in

# Few layers have 7 channels, which would let one take a batch for a single row.
_ROWS, _OUTLIERS = 7, 3
# Some layers mix only a batch that is large enough, and some only by the toss of a coin.
_MOST_ROWS, _TOSSES = 32, 16
# The least value of the made-up rows, and the outliers' factor. Some models take no 0.
_VALUES = ((0, 30), (0, 1), (1, 1))
# The share by which a gradient may move. A batch of another size is rounded in another way.
_AMONG_OTHERS, _AMONG_FEWER = 1e-3, 5e-2

_MIXES = (
    "The model mixes the rows of a batch: on made-up rows, {} moved the gradients of the others, "
    "so clipping would not bound a row's effect. Look for statistics of the batch (use a GroupNorm "
    "or a LayerNorm), for attention or a recurrence without batch_first=True, and for a reshape or "
    "a sum that crosses the first axis."
)
_NO_GRADIENTS = (
    "Opacus cannot give this model's per-example gradients. {} Every trained layer needs the rows "
    "on its first axis, and its output may not be changed in place. A module with a Parameter of "
    "its own must take one tensor, be in training mode, and use no dropout: move the Parameter "
    "into a small module of its own."
)


class _NoGradients(InvalidValue):
    """The forward pass ran, and the backward pass gave no gradient for each row."""


@dataclass(frozen=True)
class _Outcome:
    """`repeatable` says that the same gradients are due in a batch of any size."""

    gradients: list[Any]
    changed: dict[str, Any]
    repeatable: bool


class Probe:
    """Probes before the charge, and again for each new way in which the loop calls the model."""

    def __init__(self, gradients: Gradients) -> None:
        self._gradients, self._model = gradients, gradients.model
        self._torch = optional("torch", "torch")
        self._passed: set[object] = set()
        self._running, self._most_rows = False, _ROWS
        in_loop = self._torch.compiler.disable(self._in_loop)
        gradients.hooks.append(
            self._model.register_forward_pre_hook(in_loop, prepend=True, with_kwargs=True)
        )

    def before_charge(self, loader: Any) -> None:
        self._most_rows = min(loader.batch_size, _MOST_ROWS)
        with warnings.catch_warnings(action="ignore"):
            calls = likely_calls(self._model, loader, self._gradients.weights[0])
        if self._probe(calls):
            return
        for name, layer in self._gradients.under_vmap.items():
            if cause := _sure_to_fail_under_vmap(layer):
                raise _NoGradients(_NO_GRADIENTS.format(f"{layer_name(name, layer)} {cause}."))

    def _in_loop(self, model: Any, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        rows, learning = self._gradients.rows, model.training and self._torch.is_grad_enabled()
        if self._running or not learning or self._gradients.begun:
            return
        call = Call(args, named, rows)
        has_rows = any(each.shape[:1] == (rows,) for each in tensors_in((args, named)))
        if has_rows and (usage := self._usage(call)) not in self._passed:
            # The real backward pass shows whether there are gradients.
            with suppress(_NoGradients):
                self._probe([call])
            self._passed.add(usage)

    def _usage(self, call: Call) -> object:
        return len(call.args), *call.named, *(layer.training for layer in self._model.modules())

    def _probe(self, calls: Iterable[Call]) -> bool:
        """Judges the first of the calls that the model takes, and says whether there was one."""
        self._start, self._running = Snapshot(self._model), True
        try:
            with warnings.catch_warnings(action="ignore"), self._torch.enable_grad():
                tries = product(calls, _VALUES)
                taken = next((call for call, at in tries if self._judge(call, *at)), None)
        finally:
            self._start.restore()
            self._gradients.forget()
            self._running = False
        if taken is not None:
            self._passed.add(self._usage(taken))
        return taken is not None

    def _prepare(self, seed: int | None) -> None:
        """A weight of zero would hide what it multiplies, and so would dropout."""
        torch = self._torch
        self._start.restore()
        self._gradients.forget()
        generator = torch.Generator().manual_seed(1)
        for weight in self._gradients.weights:
            if not weight.any():
                values = torch.randn(weight.shape, generator=generator, device="cpu") / 10
                weight.data.copy_(values)
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.modules.dropout._DropoutNd):
                layer.training = False
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)

    def _judge(self, call: Call, low: int, far: int) -> bool:
        """Raises if the model breaks a rule. False if it does not take such rows."""
        plain, altered = (call.made_up(_ROWS, low, count, far) for count in (0, _OUTLIERS))
        fewer = plain.map_rows(lambda rows: rows[_OUTLIERS:], _ROWS - _OUTLIERS)
        first = self._run(plain)
        second = first and self._run(altered)
        third = second and self._run(fewer)
        if first is None or second is None or third is None:
            return False

        moved = _moved(first, second)
        traces = _differing(first.changed, second.changed)
        if moved or traces:
            if not (again := self._rerun(plain, first)):
                return True
            self._refuse_traces(traces - _differing(first.changed, again.changed))
        if moved:
            raise InvalidValue(_MIXES.format("a change of some rows"))
        if first.repeatable and _moved(first, third, _AMONG_FEWER) and self._rerun(plain, first):
            raise InvalidValue(_MIXES.format("leaving some rows out"))
        if counters := sorted(first.changed.keys() & self._gradients.saved_buffers):
            raise InvalidValue(
                f"Buffer {counters[0]!r} changes in training, and is not protected. Keep that "
                "layer from updating it."
            )
        if self._most_rows > _ROWS:
            self._refuse_mixing(call, self._most_rows, low, far, 0)
        for seed in range(0 if first.repeatable else _TOSSES):
            self._refuse_mixing(call, _ROWS, low, far, seed)
        return True

    def _refuse_mixing(self, call: Call, rows: int, low: int, far: int, seed: int) -> None:
        plain, altered = (call.made_up(rows, low, count, far) for count in (0, _OUTLIERS))
        with suppress(_NoGradients):
            first, second = (self._run(each, seed) for each in (plain, altered))
            if first and second and _moved(first, second) and self._rerun(plain, first, seed):
                raise InvalidValue(_MIXES.format("a change of some rows"))

    def _rerun(self, call: Call, first: _Outcome, seed: int | None = None) -> _Outcome | None:
        """`None` where any two runs differ, through a generator that the snapshot cannot reach."""
        again = self._run(call, seed)
        return again if again and not _moved(first, again) else None

    def _refuse_traces(self, names: set[str]) -> None:
        """A plain attribute, such as the last attention map, is cleared after the run instead."""
        registered = dict(self._model.named_parameters()) | dict(self._model.named_buffers())
        if learned := sorted(names & registered.keys()):
            raise InvalidValue(
                f"The forward pass writes what it sees of the rows into {learned[0]!r}, which "
                "gets no noise. Keep that layer from updating it."
            )
        self._gradients.traces |= names

    def _run(self, call: Call, seed: int | None = None) -> _Outcome | None:
        """Two passes, so that the second shows what the model remembers of the first."""
        self._prepare(seed)
        try:
            with self._torch.no_grad():
                self._forward(call)
        except TiraiError:
            raise
        except Exception:
            return None
        try:
            outputs = [each for each in tensors_in(self._forward(call)) if each.requires_grad]
            if not outputs:
                return None
            by_row = [each for each in outputs if each.numel() > 1]
            loss: Any = sum(map(self._squared_error, by_row)) if by_row else outputs[0].sum()
            mean = by_row and self._gradients.loss_reduction == "mean"
            (loss / call.rows if mean else loss).backward()
            gradients = self._gradients.of_batch(call.rows)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise _NoGradients(_NO_GRADIENTS.format(f"On made-up rows: {cause}")) from error
        kept = [part[:_ROWS][_OUTLIERS - _ROWS :].nan_to_num(0, 0, 0) for part in gradients]
        return _Outcome(kept, self._start.changed(), bool(by_row) and not self._start.drew)

    def _forward(self, call: Call) -> Any:
        # A model may work on its input in place.
        own = call.map_rows(lambda rows: rows.clone(), call.rows)
        return self._model(*own.args, **own.named)

    def _squared_error(self, output: Any) -> Any:
        """Its gradient shows each output, and does not depend on where a row stands."""
        places = self._torch.arange(output.shape[-1] if output.ndim > 1 else 1)
        return (output.nan_to_num(0, 0, 0) - places.cos().to(output)).square().sum()


def _moved(one: _Outcome, other: _Outcome, share: float = _AMONG_OTHERS) -> bool:
    pairs = list(zip(one.gradients, other.gradients, strict=True))
    gap = sum(float((a - b).norm()) ** 2 for a, b in pairs)
    return gap > share**2 * sum(float(a.norm()) ** 2 for a, _ in pairs)


def _differing(one: dict[str, Any], other: dict[str, Any]) -> set[str]:
    both = one.keys() & other.keys()
    return (one.keys() ^ other.keys()) | {name for name in both if not same(one[name], other[name])}


def _sure_to_fail_under_vmap(layer: Any) -> str | None:
    """What can be seen without a call. Opacus repeats the layer's forward pass on one input."""
    dropout = optional("torch", "torch").nn.modules.dropout._DropoutNd
    if any(isinstance(each, dropout) and each.training and each.p for each in layer.modules()):
        return "has both a Parameter of its own and dropout"
    try:
        inspect.signature(layer.forward).bind(None)
    except TypeError:
        return "has a Parameter of its own, and does not take one input"
    return None
