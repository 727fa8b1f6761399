"""DP-SGD for PyTorch: Opacus's per-example gradients, with tirai's sampling, noise and budget."""

import math
from typing import Any, TypeVar

from tirai._base.optional import optional
from tirai._base.validate import Number, check_choice, check_int
from tirai._dp.randomness import rng_seeds
from tirai.accounting import MOST_STEPS, Budget, spend
from tirai.learn._noisy_sums import NoisySums, check_clip, check_gaussian_privacy, plan_for
from tirai.learn._task import count_rows
from tirai.learn._torch_model import Gradients, require_supported
from tirai.learn._torch_probe import Probe
from tirai.learn._torch_steps import (
    PrivateLoader,
    Steps,
    require_new_optimizer,
    require_plain_loader,
)

Model = TypeVar("Model")
Optimizer = TypeVar("Optimizer")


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
) -> tuple[Model, Optimizer, PrivateLoader]:
    """Makes `epochs` of training (epsilon, delta)-DP for each row, and charges them all at once.

    Returns the same model and optimizer, now hooked, and a loader to use in place of `loader`.
    Take one forward pass, one backward pass and one `optimizer.step()` on each of its batches.
    PyTorch's own generator is seeded anew. Before the charge the model is tried on made-up rows,
    and is refused if it mixes them, remembers them or gives no gradient for each.

    - `clip`: the L2 norm that each row's gradient is clipped to.
    - `rows`: a public estimate of the data set's length. Otherwise 2% of epsilon pays for one.
      Neither it nor the loader's `batch_size` may be worked out from `len(dataset)`.
    - `loss_reduction`: whether the loss is the plain "mean" or the "sum" of one term for each row.
      The guarantee rests on this, and on a model that treats each row apart from the others.
    """
    optional("opacus", "torch")
    privacy, bound = check_gaussian_privacy(epsilon, delta, budget), check_clip(clip)
    epochs = check_int("epochs", epochs, 1, 10**6)
    count = None if rows is None else check_int("rows", rows, 1)
    check_choice("loss_reduction", loss_reduction, ("mean", "sum"))
    require_supported(model)
    require_new_optimizer(optimizer, model)
    require_plain_loader(loader)
    seeds = rng_seeds(seed, budget)

    gradients = Gradients(model, loss_reduction)
    try:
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
    per_epoch = math.ceil(count / batch)
    plan = plan_for(privacy, left, "row", min(epochs * per_epoch, MOST_STEPS), batch / count, bound)
    divisor = batch if loss_reduction == "mean" else 1
    steps = Steps(gradients, optimizer, NoisySums(plan, seeds), divisor)
    return model, optimizer, PrivateLoader(loader, steps, per_epoch)
