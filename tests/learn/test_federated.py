import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tirai

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
app = pytest.importorskip("flwr.app")
identity = pytest.importorskip("flwr.supercore.task_identity")

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _inside_a_run(monkeypatch):
    for name in ("_run_id", "_node_id", "_task_id"):
        monkeypatch.setattr(identity.TaskIdentity, name, 1)


class Grid:
    """Clients in this process. Each turns the server's weights into its answer, or into None."""

    def __init__(self, *clients):
        self.clients, self.asked = dict(enumerate(clients, 10)), []

    def get_node_ids(self):
        return list(self.clients)

    def send_and_receive(self, messages, timeout=None):
        replies = []
        for message in messages:
            node = message.metadata.dst_node_id
            self.asked.append((message.content["config"]["server-round"], node))
            answer = self.clients[node](message.content["arrays"].to_numpy_ndarrays()[0])
            if isinstance(answer, np.ndarray):
                answer = app.RecordDict({"arrays": app.ArrayRecord([answer])})
            if answer is not None:
                replies.append(app.Message(answer, reply_to=message))
        return replies


def moves_by(*change):
    return lambda weights: weights + np.array(change)


def strategy(**options):
    usual = {"epsilon": 2, "delta": 1e-5, "rounds": 1, "clients": 5, "clip": 1, "wait": 0}
    return tirai.learn.federated_averaging(**usual | {"seed": 0} | options)


def model(size=2):
    return app.ArrayRecord([np.ones(size)])


def trained(*clients, size=2, **options):
    """The noise is the same whoever the clients are."""
    return strategy(**options).start(Grid(*clients), model(size)).arrays.to_numpy_ndarrays()[0]


def test_updates_are_clipped_and_divided_by_the_declared_number():
    found = trained(moves_by(30, 40), moves_by(0.1, -0.2)) - trained()
    assert found == pytest.approx(np.array([0.6 + 0.1, 0.8 - 0.2]) / 5, abs=1e-6)


def test_a_client_cannot_claim_more_weight_and_its_metrics_go_nowhere():
    def boasts(weights):
        metrics = app.MetricRecord({"num-examples": 10**9, "loss": 0.25})
        return app.RecordDict({"arrays": app.ArrayRecord([weights + 0.5]), "metrics": metrics})

    grid = Grid(boasts, moves_by(0.1, 0))
    result = strategy().start(grid, model())
    assert np.array_equal(result.arrays["0"].numpy(), trained(moves_by(0.5, 0.5), moves_by(0.1, 0)))
    assert result.train_metrics_clientapp == result.evaluate_metrics_clientapp == {}
    assert len(grid.asked) == 2


def named(**arrays):
    return app.RecordDict({"arrays": app.ArrayRecord(arrays)})


@pytest.mark.parametrize(
    "answer",
    [
        None,
        app.Error(1, "out of memory"),
        np.array([np.nan, 5]),
        np.array([np.inf, 5]),
        np.array([1e308, -1e308]),
        np.full(3, 5.0),
        np.full((2, 1), 5.0),
        np.array(["5", "5"]),
        np.array([5j, 5]),
        app.RecordDict(),
        app.RecordDict({name: app.ArrayRecord([np.full(2, 5.0)]) for name in "ab"}),
        named(other=app.Array(np.full(2, 5.0))),
        named(**{"0": app.Array("float64", (2,), "numpy.ndarray", b"cut short")}),
    ],
)
def test_a_reply_that_cannot_be_used_is_the_same_as_an_absent_client(answer):
    assert np.array_equal(trained(moves_by(1, 0), lambda _: answer), trained(moves_by(1, 0)))


def test_only_nodes_that_were_asked_count_and_each_once():
    run, grid = strategy(rounds=2), Grid(moves_by(1, 0))
    asked = run.configure_train(1, model(), app.ConfigRecord(), grid)
    grid.clients[99] = moves_by(0, 1)
    replies = grid.send_and_receive([*asked, *asked, app.Message(asked[0].content, 99, "train")])
    arrays, _ = run.aggregate_train(1, replies)
    alone = strategy(rounds=2).start(Grid(moves_by(1, 0)), model(), 1).arrays
    assert np.array_equal(arrays["0"].numpy(), alone["0"].numpy())
    with pytest.raises(tirai.TiraiError, match="configure_train"):
        run.aggregate_train(1, replies)


def test_every_round_adds_the_planned_noise_even_with_no_client():
    options = {"rounds": 4, "clip": 3, "sample_rate": 0.5}
    noise = strategy(**options).plan.noise_multiplier
    spent = tirai.accounting.sgd_epsilon(
        noise_multiplier=noise, sample_rate=0.5, steps=4, delta=1e-5
    )
    assert 1.99 < spent <= 2
    assert trained(size=40_000, **options).std() == pytest.approx(2 * noise * 3 / 2.5, rel=0.02)


def test_each_round_asks_a_fresh_poisson_sample():
    grid = Grid(*[lambda _: None] * 100)
    strategy(rounds=40, clients=100, sample_rate=0.2).start(grid, model())
    sizes = np.bincount([server_round for server_round, _ in grid.asked])[1:]
    assert sizes.mean() == pytest.approx(20, abs=2)
    assert sizes.std() == pytest.approx(4, abs=1.5)
    assert len({node for _, node in grid.asked}) == 100


def test_many_clients_reach_their_common_optimum():
    goals = np.random.default_rng(0).normal([3, -1], 0.3, size=(200, 2))
    found = trained(*(lambda _, goal=goal: goal for goal in goals), clients=200, rounds=5)
    assert found == pytest.approx([3, -1], abs=0.1)


def test_the_plan_is_charged_before_the_first_message_and_cannot_be_passed():
    budget, spent = tirai.Budget(3, 1e-4), []
    run, grid = strategy(rounds=3, budget=budget), Grid(lambda _: spent.append(budget.spent))
    with pytest.raises(tirai.BudgetExceeded, match="3 are left"):
        run.start(grid, model(), num_rounds=4)
    assert budget.spent == 0
    run.start(grid, run.start(grid, model(), num_rounds=1).arrays)
    for more in (run, strategy(budget=budget)):
        with pytest.raises(tirai.BudgetExceeded):
            more.start(grid, model())
    with pytest.raises(tirai.BudgetExceeded):
        run.configure_train(4, model(), app.ConfigRecord(), grid)
    assert (spent, budget.unit) == ([2, 2, 2], "client")


def test_a_budget_protects_clients_or_people_but_not_both():
    budget = tirai.Budget(9, 1e-3)
    trained(budget=budget, unit="person")
    with pytest.raises(tirai.TiraiError, match="each person, and this release each client"):
        trained(budget=budget)
    assert budget.spent == 2


def test_the_first_round_waits_for_the_clients_but_not_for_ever():
    class Filling(Grid):
        def get_node_ids(self):
            self.clients[10 + len(self.clients)] = moves_by(1, 0)
            return list(self.clients)[:3]

    grid = Filling()
    strategy(clients=3, wait=60).start(grid, model())
    assert len(grid.asked) == 3
    assert np.array_equal(trained(wait=0.1), trained())


def test_arrays_keep_their_names_shapes_and_types_and_integers_their_values():
    start = {"kernel": np.zeros((2, 3), np.float16), "count": np.array(7), "bias": np.array(1.0)}
    sent = named(**{name: app.Array(np.asarray(array + 1)) for name, array in start.items()})
    record = app.ArrayRecord({name: app.Array(array) for name, array in start.items()})
    result = strategy().start(Grid(lambda _: sent), record).arrays
    found = {name: array.numpy() for name, array in result.items()}
    assert [(n, a.shape, a.dtype) for n, a in found.items()] == [
        (n, a.shape, a.dtype) for n, a in start.items()
    ]
    assert found["count"] == 7
    assert found["kernel"].all()
    assert not record["kernel"].numpy().any()


@pytest.mark.parametrize(
    ("options", "start", "message"),
    [
        ({"delta": 0}, model(), "delta above 0"),
        ({"rounds": 0}, model(), "rounds"),
        ({"clients": 2.5}, model(), "clients"),
        ({"clip": 0}, model(), "clip"),
        ({"sample_rate": 1.5}, model(), "sample_rate"),
        ({"unit": "row"}, model(), "unit"),
        ({}, [np.ones(2)], "ArrayRecord"),
        ({}, app.ArrayRecord([np.arange(2)]), "floats"),
        ({}, app.ArrayRecord([np.array([np.nan])]), "finite"),
    ],
)
def test_bad_arguments_are_refused_before_any_charge(options, start, message):
    budget = tirai.Budget(5, 1e-3)
    with pytest.raises(tirai.TiraiError, match=message):
        strategy(budget=budget, **options).start(Grid(), start)
    assert budget.spent == 0


def test_the_server_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/how-to/deep-learning.md").read_text("utf-8"), {}
    exec(re.findall("```py\n(.*?)```", page, re.DOTALL)[1], names)
    names["main"](Grid(*[lambda weights: np.ones_like(weights)] * 500), None)
    assert np.load("weights.npy") == pytest.approx(1, abs=0.3)


def test_the_example_trains_on_a_real_deployment_that_stays_on_this_machine(tmp_path):
    psutil = pytest.importorskip("psutil")
    options = ["--clients", "2", "--rounds", "1", "--epsilon", "2000"]
    users = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    listeners, hosts, reporting, started = set(), set(), set(), set()
    with (tmp_path / "shown").open("w") as shown:
        command = [sys.executable, ROOT / "examples/federated/run.py", *options]
        run = subprocess.Popen(command, stdout=shown, env=users)
    while run.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(run.pid).children(recursive=True):
                started.add(child)
                if "FLWR_HOME" in (settings := child.environ()):
                    reporting.add(settings.get("FLWR_TELEMETRY_ENABLED"))
                for link in child.net_connections():
                    hosts |= {end.ip for end in (link.laddr, link.raddr) if end}
                    if link.status == psutil.CONN_LISTEN:
                        listeners.add(link.laddr.port)
        time.sleep(0.5)

    assert run.returncode == 0
    assert (len(listeners), hosts, reporting) == (3, {"127.0.0.1"}, {"0"})
    result = json.loads((tmp_path / "shown").read_text())
    # Both updates are clipped to 0.5, and point nearly the way of the true weights.
    assert result["weights"] == pytest.approx(np.array([3, -2, 1]) / 14**0.5 / 2, abs=0.07)
    assert (result["spent"], result["plan"]["unit"]) == (2000, "client")
    for child in psutil.wait_procs(started, timeout=15)[1]:
        assert child.status() == psutil.STATUS_ZOMBIE
