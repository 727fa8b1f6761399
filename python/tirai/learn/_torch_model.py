"""Each row's gradient from Opacus, for models in which rows reach the weights in no other way."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai.learn._noisy_sums import MOST_WEIGHTS
from tirai.learn._torch_trial import same


def trainable(model: Any) -> list[Any]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def require_supported(model: Any) -> None:
    torch, opacus = optional("torch", "torch"), optional("opacus", "torch")
    if not isinstance(model, torch.nn.Module):
        raise InvalidType(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if any(hasattr(layer, "autograd_grad_sample_hooks") for layer in model.modules()):
        raise InvalidValue("This model is in a private run already. Call its loader's close().")
    if not model.training:
        raise InvalidValue("The model is in evaluation mode. Call model.train() first.")
    if any(torch.nn.parameter.is_lazy(each) for each in (*model.parameters(), *model.buffers())):
        raise InvalidValue("The model has lazy layers. Run it once on a batch of zeros first.")
    if not 0 < sum(weight.numel() for weight in trainable(model)) <= MOST_WEIGHTS:
        raise InvalidValue(
            f"The model needs 1 to {MOST_WEIGHTS:,} weights that require a gradient."
        )
    if any(weight.dtype not in (torch.float32, torch.float64) for weight in trainable(model)):
        raise InvalidType("Weights that are trained must be float32 or float64. Call .float().")

    for name, layer in model.named_modules():
        where = layer_name(name, layer)
        trained = any(weight.requires_grad for weight in layer.parameters(recurse=False))
        validator = opacus.validators.ModuleValidator.VALIDATORS.get(type(layer))
        if trained and (list(layer.buffers()) or (validator and validator(layer))):
            raise InvalidValue(
                f"{where} has no per-example gradients in Opacus. Freeze it, or replace it with "
                "opacus.validators.ModuleValidator.fix(model)."
            )
        # Opacus looks only at layers that are trained. These leak even when they are frozen.
        _require_fixed_statistics(where, layer)
        if isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag) and layer.max_norm:
            raise InvalidValue(f"{where} rewrites the entries that are looked up. Drop max_norm.")


class Gradients:
    """Opacus's hooks on a model, and those that keep its rows apart, until `unhook`.

    `rows` is the size of the batch that the loop was given last. `traces` names the plain
    attributes in which the model keeps something of its last batch.
    """

    def __init__(self, model: Any, loss_reduction: str) -> None:
        self.model, self.weights, self.loss_reduction = model, trainable(model), loss_reduction
        self.rows = 0
        self.traces: set[str] = set()
        opacus = optional("opacus", "torch")
        self._opacus = opacus.GradSampleModule(model, loss_reduction=loss_reduction)
        self._layers = list(self._opacus.iterate_submodules(model))
        self.under_vmap = {
            name: layer
            for name, layer in model.named_modules()
            if hasattr(layer, "ft_compute_sample_grad")
        }
        self.hooks = list(self._holds())
        # Opacus's hooks do not allow a trained layer's output to be overwritten.
        self._in_place = [layer for layer in model.modules() if vars(layer).get("inplace") is True]
        for layer in self._in_place:
            layer.inplace = False
        self.saved_buffers = {name: each.clone() for name, each in _saved_buffers(model).items()}

    def _holds(self) -> Iterator[Any]:
        """Registers the hooks that keep each layer in a state that is safe to train in."""
        recurrent = optional("opacus.layers.dp_rnn", "torch").DPRNNBase

        def follow_mode(layer: Any, _: object) -> None:
            """Opacus fails on a trained layer in evaluation mode, which changes nothing else."""
            layer.training = layer.training or self.model.training

        uncompiled = optional("torch", "torch").compiler.disable(follow_mode)
        for name, layer in self.model.named_modules():
            if _has_statistics(layer):
                hold = partial(_hold_statistics, layer_name(name, layer))
                yield layer.register_forward_pre_hook(hold)
            elif isinstance(layer, recurrent) and trainable(layer):
                yield layer.register_forward_pre_hook(_require_same_order, with_kwargs=True)
            elif layer in self._layers and name not in self.under_vmap:
                yield layer.register_forward_pre_hook(uncompiled)

    @property
    def begun(self) -> bool:
        """Whether a pass over the batch has been recorded."""
        return self.ready or any(weight._forward_counter for weight in self.weights)

    @property
    def ready(self) -> bool:
        return any(weight.grad_sample is not None for weight in self.weights)

    def of_batch(self, rows: int) -> list[Any]:
        """A matrix for each weight, with a line for each row. An unused weight has zeros."""
        if not self.ready:
            raise InvalidValue(
                "There are no per-example gradients. Call loss.backward() before optimizer.step(), "
                "and run every other forward pass under torch.no_grad()."
            )
        # The sums are taken in doubles, which not every accelerator has.
        device = self.weights[0].device if self.weights[0].is_cuda else "cpu"
        parts = []
        for weight in self.weights:
            found = weight.grad_sample
            if found is None:
                found = weight.new_zeros(1, 1).expand(rows, weight.numel())
            if isinstance(found, list) or len(found) != rows:
                raise InvalidValue(
                    "The gradients are not one for each row of the batch. Take one backward pass "
                    "on each batch of the private loader, with its rows on each layer's first axis."
                )
            parts.append(found.detach().reshape(rows, weight.numel()).to(device))
        return parts

    def require_same_buffers(self) -> None:
        """A buffer that follows the batches would carry them, without noise, into a saved model."""
        for name, buffer in _saved_buffers(self.model).items():
            before = self.saved_buffers.get(name)
            if before is None or not same(before.to(buffer.device), buffer):
                raise InvalidValue(
                    f"Buffer {name!r} changed in training, and is not protected. Discard this "
                    "model, and keep that layer from updating it."
                )

    def forget(self) -> None:
        """Drops what Opacus keeps of a batch, which would otherwise be pickled with the model."""
        for weight in self.weights:
            weight.grad = weight.grad_sample = None
            weight._forward_counter = 0
            vars(weight).pop("_current_grad_sample", None)
        for layer in self._layers:
            vars(layer).pop("activations", None)
            vars(layer).pop("max_batch_len", None)

    def unhook(self) -> None:
        self.forget()
        self._opacus.to_standard_module()
        for hook in self.hooks:
            hook.remove()
        for path, _, name in (trace.rpartition(".") for trace in self.traces):
            setattr(self.model.get_submodule(path), name, None)
        for layer in self._in_place:
            layer.inplace = True


def layer_name(name: str, layer: Any) -> str:
    return f"Layer {name!r} ({type(layer).__name__})"


def _has_statistics(layer: Any) -> bool:
    """A compiled script takes no hook, so it is left to the probe."""
    torch = optional("torch", "torch")
    if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
        return True
    tracks = getattr(layer, "track_running_stats", False)
    return bool(tracks) and not isinstance(layer, torch.jit.ScriptModule)


def _require_fixed_statistics(where: str, layer: Any) -> None:
    """Refuses the normalizations that use or record a batch's statistics in evaluation mode too."""
    modules = optional("torch", "torch").nn.modules
    if isinstance(layer, modules.batchnorm._BatchNorm) and layer.running_mean is None:
        raise InvalidValue(f"{where} mixes the rows of a batch. Use a GroupNorm instead.")
    if isinstance(layer, modules.instancenorm._InstanceNorm) and not (
        layer.track_running_stats or layer.running_mean is None
    ):
        raise InvalidValue(
            f"{where} records the rows in running statistics that it does not use. Set its "
            "running_mean and running_var to None."
        )


def _hold_statistics(where: str, layer: Any, _: object) -> None:
    """In training mode a frozen BatchNorm would still mix a batch's rows, and remember them."""
    _require_fixed_statistics(where, layer)
    layer.training = False


def _require_same_order(_: Any, args: tuple[Any, ...], named: dict[str, Any]) -> None:
    """Opacus would give this layer's gradients by length, to be clipped with other rows' own."""
    if any(getattr(each, "sorted_indices", None) is not None for each in (*args, *named.values())):
        raise InvalidValue(
            "Packing with enforce_sorted=False reorders the rows for one layer. Pad them instead, "
            "or sort the whole batch by length in collate_fn."
        )


def _saved_buffers(model: Any) -> dict[str, Any]:
    buffers = dict(model.named_buffers())
    saved = model.state_dict() if buffers else ()
    return {name: buffers[name] for name in saved if name in buffers}
