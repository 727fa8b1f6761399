"""Batches that take each row independently, by cryptographic coins."""

from collections.abc import Iterator, Sized
from itertools import tee
from typing import Any

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai.learn._noisy_sums import TrainingPlan
from tirai.learn._torch_steps import Steps

_SETTINGS = (
    "collate_fn",
    "multiprocessing_context",
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)


def require_plain_loader(loader: Any) -> None:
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

    def __init__(self, loader: Any, steps: Steps, length: int) -> None:
        self.dataset = loader.dataset
        self._settings = {name: getattr(loader, name) for name in _SETTINGS}
        self._steps, self._length = steps, length

    @property
    def plan(self) -> TrainingPlan:
        return self._steps.sums.plan

    def close(self) -> None:
        """Gives up the steps that are left, and unhooks the model. The last step does this too."""
        self._steps.close()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        sums, rows = self._steps.sums, len(self.dataset)
        sums.require(1)
        length = min(self._length, sums.steps_left)
        if rows == 0:
            # There is no batch to show, and the model must come out as noisy as any other.
            for _ in range(length):
                self._steps.expect(0)
                self._steps.optimizer.step()
            return
        # Workers read ahead of the steps, so the samples are gone through twice.
        samples, ahead = tee(sums.sample(rows) for _ in range(length))
        # Many models fail on an empty batch. The first row stands in, and its gradient is ignored.
        batches = optional("torch", "torch").utils.data.DataLoader(
            self.dataset, batch_sampler=(taken or [0] for taken in ahead), **self._settings
        )
        before = sums.steps_left
        for shown, (batch, taken) in enumerate(zip(batches, samples, strict=True), 1):
            self._steps.expect(len(taken))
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
