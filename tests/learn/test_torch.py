import copy
import pickle
import re
import runpy
from pathlib import Path

import pytest
import tirai

torch = pytest.importorskip("torch")
opacus = pytest.importorskip("opacus")
nn, data = torch.nn, torch.utils.data

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook is firing")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def table(rows, width=4):
    features = torch.randn(rows, width)
    return data.TensorDataset(features, (features[:, 0] > 0).long())


def private(model=None, dataset=None, batch_size=8, optimizer=None, loader=None, **options):
    model = nn.Linear(4, 2) if model is None else model
    dataset = table(32) if dataset is None else dataset
    return tirai.learn.make_private(
        model,
        optimizer or torch.optim.SGD(model.parameters(), lr=0.5),
        data.DataLoader(dataset, batch_size) if loader is None else loader,
        **{"epsilon": 2, "delta": 1e-5, "epochs": 1, "rows": 32, "seed": 0} | options,
    )


def backward(model, batch, reduction="mean"):
    nn.functional.cross_entropy(model(batch[0]), batch[1], reduction=reduction).backward()


def epoch(model, optimizer, loader, reduction="mean"):
    """The gradient that the optimizer got at each step."""
    seen = []
    for batch in loader:
        optimizer.zero_grad()
        backward(model, batch, reduction)
        optimizer.step()
        seen.append(torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad]))
    return seen


def full_batch(model, dataset, reduction="mean", **options):
    """One step on all rows. Its noise is the same for every data set."""
    run = private(copy.deepcopy(model), dataset, 32, loss_reduction=reduction, **options)
    return epoch(*run, reduction)[0]


@pytest.mark.parametrize(("reduction", "divisor"), [("mean", 32), ("sum", 1)])
def test_a_step_gets_the_clipped_gradients_over_the_declared_count(reduction, divisor):
    model = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.Tanh(), nn.Linear(5, 2))
    dataset, clipped, norms = table(20), [], []
    for features, label in dataset:
        loss = nn.functional.cross_entropy(model(features), label)
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, model.parameters())])
        norms.append(gradient.norm())
        clipped.append(gradient / max(norms[-1] / 2, 1))
    assert min(norms) < 2 < max(norms)

    all_rows = full_batch(model, dataset, reduction, clip=2)
    first_row = full_batch(model, data.Subset(dataset, [0]), reduction, clip=2)
    assert torch.allclose((all_rows - first_row) * divisor, sum(clipped[1:]), atol=1e-4)


@pytest.mark.parametrize("extreme", [float("nan"), float("inf"), 3e38, 1e6])
def test_an_extreme_row_moves_a_step_by_at_most_the_clip(extreme):
    model, dataset = nn.Linear(4, 2), table(20)
    dataset.tensors[0][0] = extreme
    without = full_batch(model, data.Subset(dataset, range(1, 20)))
    for label in (0, 1):
        dataset.tensors[1][0] = label
        assert (full_batch(model, dataset) - without).norm() * 32 <= 1 + 1e-5


def test_the_noise_has_the_size_that_opacus_accounts_for():
    model = nn.Linear(4000, 2, bias=False)
    blank = data.TensorDataset(torch.zeros(32, 4000), torch.zeros(32).long())
    run = private(model, blank, epochs=5, clip=3)
    plan = run[2].plan
    assert (plan.steps, plan.sample_rate, plan.unit) == (20, 0.25, "row")
    assert torch.cat(epoch(*run)).std() == pytest.approx(plan.noise_multiplier * 3 / 8, rel=0.02)

    peer = opacus.accountants.PRVAccountant()
    peer.history = [(plan.noise_multiplier, plan.sample_rate, plan.steps)]
    assert peer.get_epsilon(1e-5) == pytest.approx(2, abs=0.03)


def test_batches_are_poisson_samples_that_ignore_the_seed_of_pytorch():
    def batches():
        torch.manual_seed(0)
        rows = data.TensorDataset(torch.arange(20_000))
        loader = private(dataset=rows, batch_size=100, rows=20_000, seed=None)[2]
        assert torch.initial_seed() != 0
        return [batch[0].tolist() for batch in loader]

    first = batches()
    assert first != batches()
    sizes = torch.tensor([len(batch) for batch in first], dtype=torch.float64)
    assert len(sizes) == 200
    assert 95 < sizes.mean() < 105
    assert 6.5 < sizes.std() < 14
    assert len(set().union(*first)) / 20_000 == pytest.approx(1 - 0.995**200, abs=0.025)


def test_an_undeclared_count_is_bought_within_the_same_epsilon():
    budget, dataset = tirai.Budget(100, 1e-3), table(4000)
    runs = [private(None, dataset, 2000, rows=None, seed=s, budget=budget) for s in range(4)]
    counts = {round(2000 / run[2].plan.sample_rate) for run in runs}
    assert len(counts) > 2
    assert all(abs(count - 4000) < 300 for count in counts)
    plan = runs[0][2].plan
    steps = {name: getattr(plan, name) for name in ("noise_multiplier", "sample_rate", "steps")}
    assert 1.95 < tirai.accounting.sgd_epsilon(**steps, delta=1e-5) <= 1.96
    assert (budget.spent, budget.unit, plan.epsilon) == (8, "row", 2)


def test_an_empty_batch_is_a_step_of_noise_alone():
    model = nn.Linear(4, 2)
    one, other = (private(copy.deepcopy(model), table(1), 1, rows=10**6) for _ in range(2))
    for network, optimizer, loader in (one, other):
        batch = next(iter(loader))
        backward(network, batch)
        optimizer.step()
    assert torch.equal(one[0].weight, other[0].weight)
    assert not torch.equal(one[0].weight, model.weight)


def test_an_empty_data_set_still_gives_a_noisy_model():
    model, optimizer, loader = private(dataset=table(0))
    before = model.weight.clone()
    assert list(loader) == []
    assert not torch.equal(model.weight, before)
    with pytest.raises(tirai.BudgetExceeded):
        optimizer.step()


def test_the_plan_is_charged_first_and_cannot_be_passed():
    budget = tirai.Budget(3, 1e-4)
    model, optimizer, loader = private(epochs=2, budget=budget)
    assert budget.spent == 2
    assert len(epoch(model, optimizer, loader) + epoch(model, optimizer, loader)) == 8
    before = model.weight.clone()
    with pytest.raises(tirai.BudgetExceeded, match="sized for 8 steps"):
        epoch(model, optimizer, loader)
    backward(model, table(8)[:])
    with pytest.raises(tirai.BudgetExceeded, match="sized for 8 steps"):
        optimizer.step()
    assert torch.equal(model.weight, before)


def test_a_refused_charge_leaves_the_model_and_optimizer_usable():
    model, budget = nn.Linear(4, 2), tirai.Budget(1, 1e-4)
    optimizer = torch.optim.Adam(model.parameters())
    with pytest.raises(tirai.BudgetExceeded):
        private(model, optimizer=optimizer, budget=budget)
    assert budget.spent == 0
    assert len(epoch(*private(model, optimizer=optimizer, epsilon=1, budget=budget))) == 4


def test_a_model_can_start_another_run_once_closed_but_its_optimizer_cannot():
    model, optimizer, loader = private()
    with pytest.raises(tirai.TiraiError, match="close"):
        private(model)
    loader.close()
    with pytest.raises(tirai.TiraiError, match="Make a new one"):
        private(model, optimizer=optimizer)
    assert len(epoch(*private(model))) == 4


def reuse_the_batch(model, optimizer, loader, batch):
    backward(model, batch)
    optimizer.step()
    backward(model, batch)
    optimizer.step()


def use_other_rows(model, optimizer, loader, batch):
    backward(model, table(33)[:])
    optimizer.step()


def accumulate(model, optimizer, loader, batch):
    backward(model, batch)
    next(iter(loader))


def go_back_twice(model, optimizer, loader, batch):
    backward(model, batch)
    backward(model, batch)
    optimizer.step()


def pass_a_closure(model, optimizer, loader, batch):
    optimizer.step(lambda: backward(model, batch))


def forget_backward(model, optimizer, loader, batch):
    optimizer.step()


def add_a_weight(model, optimizer, loader, batch):
    optimizer.add_param_group({"params": [nn.Parameter(torch.zeros(1))]})
    backward(model, batch)
    optimizer.step()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (reuse_the_batch, "fresh batch"),
        (use_other_rows, "one for each row"),
        (accumulate, "accumulated"),
        (go_back_twice, "one backward pass"),
        (pass_a_closure, "closure"),
        (forget_backward, "no per-example gradients"),
        (add_a_weight, "same ones throughout"),
    ],
)
def test_a_loop_that_would_break_the_accounting_is_stopped(mistake, message):
    model, optimizer, loader = private()
    with pytest.raises(tirai.TiraiError, match=message):
        mistake(model, optimizer, loader, next(iter(loader)))
    assert model.weight.grad is None


@pytest.mark.parametrize("skipped", [0, 1, 3])
def test_a_loop_that_picks_among_the_batches_is_stopped(skipped):
    model, optimizer, loader = private()
    with pytest.raises(tirai.TiraiError, match="skipped"):
        epoch(model, optimizer, (batch for at, batch in enumerate(loader) if at != skipped))
    with pytest.raises(tirai.BudgetExceeded):
        epoch(model, optimizer, loader)


def test_looking_at_batches_uses_up_no_step():
    run = private()
    next(iter(run[2]))
    assert len(list(run[2])) == len(epoch(*run)) == 4


class Reads(nn.Module):
    """A row's first number is its length."""

    def __init__(self, in_order):
        super().__init__()
        self.in_order, self.head = in_order, nn.Linear(3, 2)
        self.recurrent = opacus.layers.DPGRU(1, 3, batch_first=True)

    def forward(self, batch):
        rows, lengths = batch[:, 1:, None], batch[:, 0].long()
        packed = nn.utils.rnn.pack_padded_sequence(rows, lengths, True, self.in_order)
        return self.head(self.recurrent(packed)[1][0])


def test_packed_rows_must_keep_their_order_in_every_layer():
    model, dataset = Reads(in_order=True), table(24)
    dataset.tensors[0][:, 0] = 3 - torch.arange(24) // 8
    without = full_batch(model, data.Subset(dataset, range(1, 24)), clip=0.01)
    assert (full_batch(model, dataset, clip=0.01) - without).norm() * 32 == pytest.approx(
        0.01, rel=1e-3
    )
    with pytest.raises(tirai.TiraiError, match="enforce_sorted=False"):
        full_batch(Reads(in_order=False), dataset)


def test_a_frozen_batch_norm_neither_mixes_rows_nor_remembers_them():
    model = nn.Sequential(nn.BatchNorm1d(4).requires_grad_(False), nn.Linear(4, 2))
    dataset = table(20)
    dataset.tensors[0][0] = 1e3
    without = full_batch(model, data.Subset(dataset, range(1, 20)))
    assert (full_batch(model, dataset) - without).norm() * 32 <= 1 + 1e-5

    run = private(model, dataset)
    model.train()
    epoch(*run)
    assert not model[0].running_mean.any()


def test_a_finished_model_is_a_plain_one_with_nothing_of_its_batches():
    model = nn.Sequential(nn.Linear(4, 2), nn.ReLU(inplace=True))
    epoch(*private(model))
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert model[1].inplace
    assert not re.search(b"opacus|tirai|grad_sample|activations", pickle.dumps(model))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.convolution = nn.Embedding(6, 4), nn.Conv1d(3, 2, 4)
        self.unused = nn.Linear(2, 2)

    def forward(self, batch):
        return self.convolution(self.embedding(batch["words"])).flatten(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will")
def test_a_network_learns_with_workers_a_schedule_and_batches_of_dicts():
    words = torch.randint(6, (600, 3))
    labels = (words[:, 0] > 2).long()
    dataset, model = data.StackDataset(data.StackDataset(words=words), labels), Words()
    unused, optimizer = model.unused.weight.clone(), torch.optim.Adam(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)
    source = data.DataLoader(dataset, 50, shuffle=True, num_workers=1)
    run = private(model, optimizer=optimizer, loader=source, rows=600, epochs=3, epsilon=8)
    for _ in range(3):
        epoch(*run)
        schedule.step()
    assert (model({"words": words}).argmax(1) == labels).float().mean() > 0.9
    assert not torch.equal(model.unused.weight, unused)


def before_a_head(layer):
    return {"model": nn.Sequential(layer, nn.Linear(4, 2))}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (before_a_head(nn.BatchNorm1d(4)), "Freeze it"),
        (before_a_head(nn.LSTM(4, 4)), "ModuleValidator.fix"),
        (before_a_head(nn.BatchNorm1d(4, affine=False, track_running_stats=False)), "mixes"),
        (before_a_head(nn.Embedding(3, 4, max_norm=1)), "max_norm"),
        ({"model": nn.LazyLinear(2)}, "lazy"),
        ({"model": nn.Linear(4, 2).eval()}, "model.train"),
        ({"model": nn.Linear(4, 2).half()}, "float32"),
        ({"model": nn.Linear(4, 2).requires_grad_(False)}, "require a gradient"),
        ({"optimizer": torch.optim.SGD(nn.Linear(4, 2).parameters())}, "exactly"),
        ({"optimizer": torch.optim.LBFGS(nn.Linear(4, 2).parameters())}, "LBFGS"),
        ({"optimizer": "sgd"}, "not str"),
        ({"loader": [1]}, "not list"),
        ({"loader": data.DataLoader(data.ChainDataset([]))}, "by position"),
        ({"loader": data.DataLoader(table(9), sampler=[0, 1])}, "no sampler"),
        ({"loader": data.DataLoader(table(9), batch_size=None)}, "batch_size"),
        ({"delta": 0}, "delta above 0"),
        ({"epochs": 0}, "epochs"),
        ({"clip": float("inf")}, "clip"),
        ({"rows": 0}, "rows"),
        ({"loss_reduction": "none"}, "loss_reduction"),
    ],
)
def test_what_cannot_be_made_private_is_refused_before_any_charge(arguments, message):
    budget = tirai.Budget(5, 1e-3)
    with pytest.raises(tirai.TiraiError, match=message):
        private(budget=budget, **arguments)
    assert budget.spent == 0


def test_the_training_loop_in_the_docs_runs(capsys):
    page = (ROOT / "docs/how-to/deep-learning.md").read_text("utf-8")
    code = re.findall("```py\n(.*?)```", page, re.DOTALL)[0]
    exec(code, {})
    assert capsys.readouterr().out == "1.0\n"


def test_the_example_fine_tunes_a_pretrained_network(capsys):
    pytest.importorskip("timm")
    hub = pytest.importorskip("huggingface_hub")
    example = runpy.run_path(str(ROOT / "examples/fine_tune.py"))
    try:
        hub.hf_hub_download(f"timm/{example['NETWORK']}", "model.safetensors")
    except OSError:
        pytest.skip("the model hub cannot be reached")
    assert example["main"]() > 0.6
    assert "spent 8" in capsys.readouterr().out
