"""DP-SGD for PyTorch: Opacus's per-example gradients, with tirai's sampling, noise and budget."""

import copy
import math
import warnings
from collections.abc import Iterator, Sized
from itertools import tee
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai._base.progress import progress
from tirai._base.validate import Number, check_choice, check_int
from tirai._dp.randomness import rng_seeds
from tirai.accounting import MOST_STEPS, Budget, spend
from tirai.learn._noisy_sums import (
    NoisySums,
    TrainingPlan,
    check_clip,
    check_gaussian_privacy,
    clipped_sum,
    plan_for,
)
from tirai.learn._task import count_rows
from tirai.learn._torch_model import Gradients, require_supported, trainable
from tirai.learn._torch_probe import Probe

Model = TypeVar("Model")
Optimizer = TypeVar("Optimizer")
_HOOKED: WeakSet[Any] = WeakSet()
_SETTINGS = (
    "collate_fn",
    "multiprocessing_context",
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)


def make_private(
    model: Model,
    optimizer: Optimizer,
    loader: Any,
    *,
    epsilon: Number,
    epochs: int,
    delta: Number | None = None,
    clip: Number = 1.0,
    rows: int | None = None,
    loss_reduction: str = "mean",
    budget: Budget | None = None,
    seed: int | None = None,
) -> tuple[Model, Optimizer, "PrivateLoader"]:
    """Makes `epochs` of training (epsilon, delta)-DP for each row, and charges them all at once.

    Take one forward pass, one backward pass and one `optimizer.step()` on each batch of the
    returned loader. PyTorch's own generator is seeded anew.

    Args:
        model: A PyTorch module.
        optimizer: The optimizer of its weights.
        loader: A `DataLoader` of the private rows.
        epsilon: The privacy loss of the whole run.
        epochs: How many passes are paid for.
        delta: Roughly, the chance that the guarantee fails. By default 1e-9, or 0 on a budget that
            has none.
        clip: The L2 norm that each row's gradient is clipped to.
        rows: A public estimate of the data set's length. Otherwise 2% of epsilon pays for one.
            Neither it nor the loader's `batch_size` may be worked out from `len(dataset)`.
        loss_reduction: Whether the loss is the plain "mean" or the "sum" of one term for each row.
            The guarantee rests on this, and on a model that treats each row apart from the others.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        The same model and optimizer, now hooked, and a loader to use in the place of `loader`.

    Raises:
        InvalidValue: On made-up rows, the model mixes them, remembers them or gives no gradient for
            each. Nothing was spent.
        BudgetExceeded: The budget cannot pay. Nothing was spent.
    """
    optional("opacus", "torch")
    privacy, bound = check_gaussian_privacy(epsilon, delta, budget), check_clip(clip)
    epochs = check_int("epochs", epochs, 1, 10**6)
    count = None if rows is None else check_int("rows", rows, 1)
    check_choice("loss_reduction", loss_reduction, ("mean", "sum"))
    require_supported(model)
    _require_new_optimizer(optimizer, model)
    _require_plain_loader(loader)
    seeds = rng_seeds(seed, budget)

    gradients = Gradients(model, loss_reduction)
    try:
        with progress("Trying the model on made-up rows"):
            Probe(gradients).before_charge(loader)
        spend(budget, privacy.charge, "row")
    except BaseException:
        gradients.unhook()
        raise

    if seed is None:
        # Under a known seed, one row would decide which dropout masks the other rows get.
        optional("torch", "torch").seed()
    left = privacy
    if count is None:
        noisy, left = count_rows(len(loader.dataset), privacy, seeds)
        count = int(min(max(noisy.counts[0], 1), 2**32))
    batch = min(loader.batch_size, count)
    steps = min(epochs * math.ceil(count / batch), MOST_STEPS)
    sums = NoisySums(plan_for(privacy, left, "row", steps, batch / count, bound), seeds)
    return model, optimizer, PrivateLoader(loader, optimizer, gradients, sums, count)


def _require_new_optimizer(optimizer: Any, model: Any) -> None:
    optim = optional("torch", "torch").optim
    if not isinstance(optimizer, optim.Optimizer):
        raise InvalidType(
            f"optimizer must be a torch.optim.Optimizer, not {type(optimizer).__name__}."
        )
    if isinstance(optimizer, optim.LBFGS | optim.SparseAdam):
        raise InvalidType(
            f"{type(optimizer).__name__} cannot work from one noisy gradient a step. Use another "
            "optimizer, such as SGD or Adam."
        )
    if optimizer in _HOOKED:
        raise InvalidValue("This optimizer belongs to an earlier private run. Make a new one.")
    _require_trains(optimizer, model, trainable(model))
    _smoke_test_step(optimizer)


def _smoke_test_step(optimizer: Any) -> None:
    """Takes a step with a copy. The noise is added by a hook, which each step must call once."""
    kind = type(optimizer)
    calls: list[None] = []
    # A scheduler's wrapper of `step`, and the user's hooks, would reach the real optimizer.
    state = {
        name: type(value)() if name.endswith("_hooks") else value
        for name, value in vars(optimizer).items()
        if name != "step"
    }
    twin = object.__new__(kind)
    try:
        vars(twin).update(copy.deepcopy(state))
    except (TypeError, RuntimeError):
        # What cannot be copied may still train.
        return
    try:
        twin.register_step_pre_hook(lambda *_: calls.append(None))
        for weight in (weight for group in twin.param_groups for weight in group["params"]):
            weight.grad = weight.new_ones(weight.shape) if weight.requires_grad else None
        with warnings.catch_warnings(action="ignore"):
            # Optimizers that average their weights have a training mode of their own.
            if hasattr(twin, "train"):
                twin.train()
            twin.step()
    except Exception as error:
        raise InvalidValue(
            f"{kind.__name__} cannot take a plain step from one gradient. Use other settings, or "
            f"another optimizer. It says: {error}"
        ) from error
    if len(calls) != 1:
        raise InvalidType(
            f"{kind.__name__} does not call PyTorch's step hooks once a step, and they add the "
            "noise. Use the optimizer that it wraps or extends."
        )


def _require_trains(optimizer: Any, model: Any, weights: list[Any]) -> None:
    held = (weight for group in optimizer.param_groups for weight in group["params"])
    moved = {weight for weight in held if weight.requires_grad or weight.grad is not None}
    if not moved == set(weights) == set(trainable(model)):
        raise InvalidValue(
            "The optimizer must train exactly the model's weights that require a gradient, and "
            "the same ones throughout. Before make_private, freeze the rest with "
            "requires_grad_(False) and call optimizer.zero_grad()."
        )


def _require_plain_loader(loader: Any) -> None:
    data = optional("torch", "torch").utils.data
    if not isinstance(loader, data.DataLoader):
        raise InvalidType(
            f"loader must be a torch.utils.data.DataLoader, not {type(loader).__name__}."
        )
    if isinstance(loader.dataset, data.IterableDataset) or not isinstance(loader.dataset, Sized):
        raise InvalidType("Rows are sampled by position, so the data set needs an index and a len.")
    plain = type(loader.sampler) in (data.SequentialSampler, data.RandomSampler)
    if loader.batch_size is None or not plain:
        raise InvalidValue(
            "The private loader samples from the whole data set. Give the loader a batch_size "
            "and no sampler. For some of the rows, use torch.utils.data.Subset."
        )


class PrivateLoader:
    """Each pass is an epoch. Its length comes from the declared or noisy count, and is public.

    The batches themselves, and their sizes, are as private as the data set.
    """

    def __init__(
        self, loader: Any, optimizer: Any, gradients: Gradients, sums: NoisySums, count: int
    ) -> None:
        """`count` is declared or noisy. The divisor is never the rows that a batch took."""
        self.dataset = loader.dataset
        self._settings = {name: getattr(loader, name) for name in _SETTINGS}
        self._optimizer, self._gradients, self._sums = optimizer, gradients, sums
        batch = min(loader.batch_size, count)
        self._divisor = batch if gradients.loss_reduction == "mean" else 1
        self._length, self._open = math.ceil(count / batch), True
        self._rows: int | None = None
        optimizer.register_step_pre_hook(self._before_step)
        _HOOKED.add(optimizer)

    @property
    def plan(self) -> TrainingPlan:
        return self._sums.plan

    def close(self) -> None:
        """Gives up the steps that are left, and unhooks the model. The last step does this too."""
        self._sums.steps_left = 0
        if self._open:
            self._open = False
            self._gradients.unhook()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        sums, rows = self._sums, len(self.dataset)
        sums.require(1)
        length = min(self._length, sums.steps_left)
        if rows == 0:
            # There is no batch to show, and the model must come out as noisy as any other.
            for _ in range(length):
                self._expect(0)
                self._optimizer.step()
            return
        # Workers read ahead of the steps, so the samples are gone through twice.
        samples, ahead = tee(sums.sample(rows) for _ in range(length))
        # Many models fail on an empty batch. The first row stands in, and its gradient is ignored.
        batches = optional("torch", "torch").utils.data.DataLoader(
            self.dataset, batch_sampler=(taken or [0] for taken in ahead), **self._settings
        )
        before = sums.steps_left
        for shown, (batch, taken) in enumerate(zip(batches, samples, strict=True), 1):
            self._expect(len(taken))
            yield batch
            # Batches that a loop picks among are no Poisson samples. It may take all, or none.
            if sums.steps_left and before - sums.steps_left not in (0, shown):
                self.close()
                raise InvalidValue(
                    "A batch was skipped, which the guarantee does not cover. Discard this model, "
                    "and step on every batch, whatever its size or loss."
                )
        if length < self._length:
            sums.require(1)

    def __repr__(self) -> str:
        return f"PrivateLoader({self.plan})"

    def _expect(self, rows: int) -> None:
        """Allows one step, on a fresh sample of that many rows."""
        self._sums.require(1)
        unused = self._gradients.ready
        self._gradients.forget()
        if unused:
            raise InvalidValue(
                "A backward pass was not followed by optimizer.step(). Gradients cannot be skipped "
                "or accumulated: step on every batch, and raise batch_size for larger ones."
            )
        self._rows = rows
        # One row stands in for an empty batch.
        self._gradients.rows = max(rows, 1)

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        """The optimizer sees only noisy gradients: once for each batch, within the plan."""
        self._sums.require(1)
        torch, weights = optional("torch", "torch"), self._gradients.weights
        sizes = [weight.numel() for weight in weights]
        rows, self._rows = self._rows, None
        try:
            if any(closure is not None for closure in (*args[1:], named.get("closure"))):
                raise InvalidValue(
                    "A closure would give the optimizer gradients without noise. Call "
                    "loss.backward(), then optimizer.step() with no argument."
                )
            if rows is None:
                raise InvalidValue(
                    "Each step needs a fresh batch from the loader that make_private returned."
                )
            _require_trains(optimizer, self._gradients.model, weights)
            self._gradients.require_same_buffers()
            total = np.zeros(sum(sizes), np.int64)
            if rows:
                parts = self._gradients.of_batch(rows)
                total = clipped_sum(parts, self.plan.clip, torch).cpu().numpy()
        finally:
            self._gradients.forget()

        noisy = self._sums.release(total) / self._divisor
        if self._sums.steps_left == 0:
            self.close()
        for weight, part in zip(weights, torch.from_numpy(noisy).split(sizes), strict=True):
            weight.grad = weight.detach().clone().copy_(part.view(weight.shape))
