"""What a model and the random generators hold, kept so that a trial run leaves no trace."""

import pickle
import random
from typing import Any

import numpy as np

from tirai._base.optional import optional


class Snapshot:
    """Every layer's attributes, and a copy of each tensor among them."""

    def __init__(self, model: Any) -> None:
        self._model, self._torch = model, optional("torch", "torch")
        attributes = [vars(layer) for layer in model.modules()]
        inner = [each for held in attributes for each in held.values()]
        self._containers = [
            (each, each.copy()) for each in attributes + inner if isinstance(each, dict | list)
        ]
        self._tensors = {
            name: (tensor, tensor.data, tensor.detach().to("cpu", copy=True))
            for name, tensor in tensors_of(model).items()
        }
        self._generators = generators()
        kinds = self._torch.Generator, np.random.Generator
        self._own = [(each, _state(each)) for each in inner if isinstance(each, kinds)]

    def restore(self) -> None:
        for container, contents in self._containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(contents)
        for tensor, storage, values in self._tensors.values():
            if not same(tensor.data.cpu(), values):
                tensor.data = storage.resize_(values.shape).copy_(values)
        for generator, state in self._own:
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = pickle.loads(state)
            else:
                generator.set_state(self._torch.tensor(list(state), device="cpu").byte())
        python, numpy, cpu, cuda = self._generators
        random.setstate(python)
        np.random.set_state(numpy)
        self._torch.set_rng_state(cpu)
        if cuda:
            self._torch.cuda.set_rng_state_all(cuda)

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

        def spelled(state: tuple[Any, ...]) -> bytes:
            python, numpy, cpu, cuda = state
            return pickle.dumps((python, numpy, [each.tolist() for each in (cpu, *cuda)]))

        own = any(_state(generator) != state for generator, state in self._own)
        return own or spelled(generators()) != spelled(self._generators)


def _state(generator: Any) -> bytes:
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return bytes(generator.get_state().tolist())


def generators() -> tuple[Any, ...]:
    torch = optional("torch", "torch")
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return random.getstate(), np.random.get_state(), torch.get_rng_state(), cuda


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
