"""Federated averaging that protects whole clients, as a strategy for Flower's ServerApp."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai._base.validate import Number, check_choice, check_int
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai.accounting import Budget, check_between, spend
from tirai.learn._noisy_sums import (
    MOST_WEIGHTS,
    NoisySums,
    TrainingPlan,
    check_clip,
    check_gaussian_privacy,
    clipped_sum,
    plan_for,
)


def federated_averaging(
    *,
    epsilon: Number,
    rounds: int,
    clients: int,
    clip: Number,
    delta: Number | None = None,
    sample_rate: Number = 1.0,
    wait: Number = 60,
    unit: str = "client",
    budget: Budget | None = None,
    seed: int | None = None,
) -> Any:
    """A Flower `Strategy` whose models, of all `rounds`, are (epsilon, delta)-DP for each client.

    A round adds the clients' clipped updates and noise, and divides by `clients * sample_rate`.
    All rounds are charged before the first message is sent. The server sees every update.

    Args:
        epsilon: The privacy loss of all rounds together.
        rounds: How many rounds are paid for.
        clients: The public number of nodes that may connect.
        clip: The L2 norm that each client's update is clipped to.
        delta: Roughly, the chance that the guarantee fails. By default 1e-9, or 0 on a budget that
            has none.
        sample_rate: The chance that a round asks a node. Who was asked must stay secret.
        wait: The most seconds that the first round waits for them.
        unit: "person" where each client is one person and no person has two. The run can then share
            a budget with other releases by person.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        A strategy to `start` in a `ServerApp`. Its `plan` has the guarantee.

    Raises:
        InvalidValue: An argument is out of range.
    """
    base = optional("flwr.serverapp.strategy", "flower").Strategy
    privacy = check_gaussian_privacy(epsilon, delta, budget)
    clients, patience = check_int("clients", clients, 1), check_between("wait", wait, 0, 1e9)
    plan = plan_for(
        privacy,
        privacy,
        check_choice("unit", unit, ("client", "person")),
        check_int("rounds", rounds, 1, 10**6),
        check_between("sample_rate", sample_rate, 1e-9, 1),
        check_clip(clip),
    )
    sums = NoisySums(plan, rng_seeds(seed, budget))
    return type("PrivateFedAvg", (_Rounds, base), {})(sums, privacy, budget, clients, patience)


@dataclass(repr=False, eq=False)
class _Rounds:
    """The methods of a `Strategy`, which can be a base class only once Flower is loaded."""

    _sums: NoisySums
    _privacy: PrivacyParameters
    _budget: Budget | None
    _clients: int
    _wait: float
    _paid: bool = False
    _round: "tuple[Weights, set[int]] | None" = None

    @property
    def plan(self) -> TrainingPlan:
        return self._sums.plan

    def start(
        self,
        grid: Any,
        initial_arrays: Any,
        num_rounds: int | None = None,
        *rest: Any,
        **named: Any,
    ) -> Any:
        """As Flower's. By default it runs all the rounds that are left."""
        rounds = max(self._sums.steps_left, 1) if num_rounds is None else num_rounds
        self._sums.require(check_int("num_rounds", rounds, 1))
        Weights(initial_arrays)
        base = optional("flwr.serverapp.strategy", "flower").Strategy
        return base.start(self, grid, initial_arrays, rounds, *rest, **named)

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> Private: %s", self.plan)

    def configure_train(self, server_round: int, arrays: Any, config: Any, grid: Any) -> list[Any]:
        app, weights = optional("flwr.app", "flower"), Weights(arrays)
        settings = app.ConfigRecord({**config, "server-round": server_round})
        content = app.RecordDict({"arrays": arrays, "config": settings})
        if not self._paid:
            # A grid that cannot be reached fails here, while that is free.
            grid.get_node_ids()
            spend(self._budget, self._privacy.charge, self.plan.unit)
            self._paid = True
            # Too few clients are no error: whether one of them is there is private.
            deadline = time.monotonic() + self._wait
            while len(set(grid.get_node_ids())) < self._clients and time.monotonic() < deadline:
                time.sleep(0.25)
        nodes = sorted(set(grid.get_node_ids()))
        asked = [nodes[at] for at in self._sums.sample(len(nodes))]
        self._round = weights, set(asked)
        return [app.Message(content, node, app.MessageType.TRAIN) for node in asked]

    def aggregate_train(self, server_round: int, replies: Iterable[Any]) -> tuple[Any, None]:
        """A node counts once, and only if it was asked. No metric of a client is passed on."""
        if self._round is None:
            raise InvalidValue("Each aggregate_train needs a configure_train of its own before it.")
        (weights, asked), self._round = self._round, None
        total = np.zeros(weights.size, np.int64)
        for reply in replies:
            if (node := reply.metadata.src_node_id) in asked:
                asked.remove(node)
                total += clipped_sum([weights.update(reply)[None, :]], self.plan.clip)
        expected = self._clients * self.plan.sample_rate
        return weights.moved(self._sums.release(total) / expected), None

    def configure_evaluate(
        self, server_round: int, arrays: Any, config: Any, grid: Any
    ) -> list[Any]:
        """Scores from the clients would have no noise, so none are asked for."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Any]) -> None:
        return None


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
