import copy
import pickle

import numpy as np
import pytest
import tirai

torch = pytest.importorskip("torch")
opacus = pytest.importorskip("opacus")
nn, data, functional = torch.nn, torch.utils.data, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook is firing")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


class Does(nn.Module):
    """A layer that is a function of itself and a batch, with some parts."""

    def __init__(self, function, saved=None, unsaved=None, **parts):
        super().__init__()
        self.function = function
        self.register_buffer("saved", saved)
        self.register_buffer("unsaved", unsaved, persistent=False)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def network(layer):
    """Rows are 5 steps of 4 numbers."""
    return nn.Sequential(nn.Linear(4, 4), layer, nn.Flatten(), nn.Linear(20, 2))


def frozen(layer, **attributes):
    vars(layer).update(attributes)
    return layer.requires_grad_(False)


def private(model, rows=None, budget=None, optimizer=None, epochs=1):
    rows = data.TensorDataset(torch.randn(12, 5, 4)) if rows is None else rows
    return tirai.learn.make_private(
        model,
        optimizer or torch.optim.SGD(model.parameters(), lr=1),
        data.DataLoader(rows, 16),
        **{"epsilon": 1, "delta": 1e-5, "epochs": epochs, "rows": 16, "loss_reduction": "sum"},
        budget=budget,
        seed=0,
    )


def train(model, optimizer, loader, call=lambda model, batch: model(batch[0])):
    """The last step's noisy gradient."""
    model.train()
    for batch in loader:
        (call(model, batch) - 1).square().sum().backward()
        optimizer.step()
    return torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad])


def refused_for_free(model, message, **options):
    budget, before = tirai.Budget(1, 1e-5), copy.deepcopy(model.state_dict())
    with pytest.raises(tirai.TiraiError, match=message):
        private(model, budget=budget, **options)
    assert budget.spent == 0
    assert all(before[name].equal(now) for name, now in model.state_dict().items())
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in model.modules())


class Renamed(nn.BatchNorm1d):
    pass


class AlwaysOfTheBatch(nn.BatchNorm1d):
    def forward(self, x):
        return functional.batch_norm(x, None, None, training=True)


def lazy_and_run():
    layer = nn.LazyBatchNorm1d()
    layer(torch.randn(2, 5, 4))
    return frozen(layer, track_running_stats=False)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: frozen(nn.BatchNorm1d(5)),
        lambda: frozen(nn.BatchNorm1d(5), track_running_stats=False),
        lambda: frozen(nn.BatchNorm1d(5).eval(), track_running_stats=False),
        lambda: frozen(nn.SyncBatchNorm(5), track_running_stats=False),
        lambda: frozen(Renamed(5), track_running_stats=False),
        lambda: nn.BatchNorm1d(5, affine=False),
        lambda: nn.InstanceNorm1d(5, track_running_stats=True),
        lazy_and_run,
    ],
)
def test_a_held_normalization_lets_one_row_move_a_step_by_at_most_the_clip(layer):
    model, rows = network(layer()), torch.randn(12, 5, 4)
    rows[0] = 1e4
    models = [copy.deepcopy(model) for _ in range(2)]
    steps = [train(*private(m, data.TensorDataset(rows[at:]))) for at, m in enumerate(models)]
    assert (steps[0] - steps[1]).norm() == pytest.approx(1, abs=1e-3)
    assert models[0][1].running_mean.equal(model[1].running_mean)


def attention(batch_first):
    return frozen(nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first))


def blend(_, x):
    return x + np.random.uniform(0.2, 0.8) * x[torch.randperm(len(x))]


def centre_by_the_past(layer, x):
    past, layer.past = layer.past, x.detach().mean(0)
    return x - past


MIXING = {
    "mean": lambda: Does(lambda _, x: x - x.mean(0)),
    "detached scale": lambda: Does(lambda _, x: x / x.detach().abs().max()),
    "softmax": lambda: nn.Softmax(0),
    "functional": lambda: Does(lambda _, x: functional.batch_norm(x, None, None, training=True)),
    "subclass": lambda: frozen(AlwaysOfTheBatch(5)),
    "past the hooks": lambda: Does(lambda f, x: f.n.forward(x), n=frozen(nn.BatchNorm1d(5))),
    "attention": lambda: attention(batch_first=False),
    "recurrence": lambda: Does(lambda f, x: f.rnn(x)[0], rnn=frozen(nn.GRU(4, 4))),
    "reshape": lambda: Does(lambda _, x: x.transpose(0, 1).reshape(x.shape)),
    "position": lambda: Does(lambda _, x: x + torch.arange(len(x))[:, None, None]),
    "size": lambda: Does(lambda _, x: x * len(x)),
    "random blend": lambda: Does(blend),
    "earlier batch": lambda: Does(centre_by_the_past, past=torch.zeros(5, 4)),
    "own weight": lambda: Does(lambda f, x: x * f.w - x.mean(0), w=nn.Parameter(torch.ones(4))),
}


@pytest.mark.parametrize("layer", MIXING.values(), ids=MIXING)
def test_a_model_that_mixes_rows_is_refused_before_the_charge(layer):
    refused_for_free(network(layer()), "mixes the rows|writes what it sees")


def test_weights_of_zero_and_an_empty_data_set_hide_no_mixing():
    model = nn.Sequential(nn.Linear(4, 4), MIXING["mean"]())
    nn.init.zeros_(model[0].weight)
    refused_for_free(model, "mixes the rows", rows=data.TensorDataset(torch.zeros(0, 5, 4)))


def keeps_in(name):
    def keep(layer, x):
        getattr(layer, name).data.copy_(x[:, 0].mean(0))
        return x

    return keep


def count_batches(layer, x):
    layer.saved += 1
    return x


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Does(keeps_in("saved"), saved=torch.zeros(4)), "'1.saved'"),
        (Does(keeps_in("unsaved"), unsaved=torch.zeros(4)), "'1.unsaved'"),
        (Does(keeps_in("w"), w=nn.Parameter(torch.ones(4), requires_grad=False)), "'1.w'"),
        (Does(count_batches, saved=torch.zeros(())), "'1.saved' changes"),
        (
            frozen(nn.InstanceNorm1d(5, track_running_stats=True), track_running_stats=False),
            "records the rows",
        ),
    ],
)
def test_a_model_that_learns_outside_the_optimizer_is_refused_before_the_charge(layer, message):
    refused_for_free(network(layer), message)


def test_a_buffer_that_the_loop_writes_to_stops_the_training():
    def call(model, batch):
        model[1].saved.copy_(batch[0][0, 0])
        return model(batch[0])

    with pytest.raises(tirai.TiraiError, match=r"Buffer '1\.saved' changed"):
        train(*private(network(Does(lambda _, x: x, saved=torch.zeros(4)))), call)


def show_last(layer, x):
    layer.last = x.detach()
    return x


def test_what_a_layer_keeps_of_its_last_batch_is_cleared():
    model = network(Does(show_last))
    train(*private(model))
    assert pickle.loads(pickle.dumps(model))[1].last is None


def add_in_place(layer, x):
    out = layer.inner(x)
    out += x
    return out


def with_own_weight(**parts):
    return Does(lambda f, x: f.drop(x + f.w), w=nn.Parameter(torch.zeros(4)), **parts)


FAILING = {
    "dropout": lambda: with_own_weight(drop=nn.Dropout()),
    "other randomness": lambda: with_own_weight(drop=Does(lambda _, x: x + torch.randn_like(x))),
    "branch on a value": lambda: with_own_weight(drop=Does(lambda _, x: x if x.any() else -x)),
    "in place": lambda: Does(add_in_place, inner=nn.Linear(4, 4)),
    "no rows": lambda: Does(lambda f, x: x + f.at(torch.arange(5)), at=nn.Embedding(5, 4)),
    "rows merged": lambda: Does(lambda f, x: f.a(x.flatten(0, 1)).view_as(x), a=nn.Linear(4, 4)),
}


@pytest.mark.parametrize("layer", FAILING.values(), ids=FAILING)
def test_a_model_whose_first_step_would_fail_is_refused_before_the_charge(layer):
    refused_for_free(network(layer()), "cannot give this model's per-example gradients")


FLAT = data.TensorDataset(torch.randn(12, 20))


def reshaping(model, batch):
    return model(batch[0].view(-1, 5, 4))


def test_a_model_that_the_loop_calls_in_its_own_way_is_still_checked():
    refused_for_free(network(FAILING["dropout"]()), "of its own and dropout", rows=FLAT)
    assert train(*private(network(nn.Tanh()), FLAT), reshaping).isfinite().all()
    model = network(MIXING["mean"]())
    run, before = private(model, FLAT), model[0].weight.clone()
    with pytest.raises(tirai.TiraiError, match="mixes the rows"):
        train(*run, reshaping)
    assert model[0].weight.equal(before)


def test_a_layer_that_mixes_once_it_is_put_in_training_mode_is_stopped():
    layer = Does(lambda f, x: x - x.mean(0) if f.training else x)
    with pytest.raises(tirai.TiraiError, match="mixes the rows"):
        train(*private(network(layer.eval())))


def cache_positions(layer, x):
    layer.unsaved = torch.arange(x.shape[1])[:, None].sin()
    return x + layer.unsaved


def drop_path(_, x):
    return x * (torch.rand(len(x), 1, 1) > 0.1)


ORDINARY = {
    "dropout": lambda: nn.Sequential(with_own_weight(drop=nn.Identity()), nn.Dropout()),
    "drop path": lambda: Does(drop_path),
    "own generator": lambda: Does(lambda _, x: x + np.random.default_rng().normal()),
    "attention": lambda: attention(batch_first=True),
    "norms": lambda: nn.Sequential(nn.GroupNorm(1, 5), nn.LayerNorm(4), nn.InstanceNorm1d(5)),
    "stable softmax": lambda: Does(lambda _, x: (x - x.detach().max()).softmax(-1)),
    "cache": lambda: Does(cache_positions, unsaved=torch.zeros(0)),
    "recurrence": lambda: Does(
        lambda f, x: f.rnn(x)[0], rnn=opacus.layers.DPLSTM(4, 4, batch_first=True)
    ),
    "evaluation mode": lambda: nn.Linear(4, 4).eval(),
}


@pytest.mark.parametrize("layer", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_model_is_left_as_it_was_and_trains(layer):
    model, rows = network(layer()), data.TensorDataset(torch.randn(12, 5, 4))
    nn.init.zeros_(model[3].weight)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    _, optimizer, loader = private(model, rows)
    assert all(before[name].equal(now) for name, now in model.state_dict().items())
    assert torch.get_rng_state().equal(generator)
    for (batch,) in loader:
        model(batch).sum().backward()
        optimizer.step()
    assert model[3].weight.all()


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_trains():
    model = torch.compile(network(nn.Tanh()), backend="eager")
    assert train(*private(model)).isfinite().all()


class Tagger(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.axis, self.words, self.head = axis, nn.Embedding(9, 4), nn.Linear(4, 2)

    def forward(self, words, mask):
        vectors = self.words(words) * mask[..., None]
        return {"scores": self.head(vectors + vectors.sum(self.axis, keepdim=True))}


def test_batches_of_named_integers_are_probed_without_their_values():
    rows = [{"words": torch.full((3,), 8), "mask": torch.ones(3, dtype=bool), "label": 1}] * 12
    refused_for_free(Tagger(axis=0), "mixes the rows", rows=rows)
    model, seen = Tagger(axis=1), []
    model.words.register_forward_pre_hook(lambda _, args: seen.append(int(args[0].max())))
    private(model, rows)
    assert max(seen) == 1


class Wrapper(torch.optim.Optimizer):
    """Built as some libraries build theirs: its steps call no hook."""

    def __init__(self, inner):
        self.inner, self.param_groups = inner, inner.param_groups
        self._optimizer_step_pre_hooks = type(inner._optimizer_step_pre_hooks)()

    def step(self):
        self.inner.step()


class NeedsClosure(torch.optim.SGD):
    def step(self, closure):
        closure()


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (lambda weights: Wrapper(torch.optim.SGD(weights)), "step hooks"),
        (NeedsClosure, "closure"),
        (lambda weights: torch.optim.Adam(weights, capturable=True), "plain step"),
    ],
)
def test_an_optimizer_that_cannot_take_a_noisy_step_is_refused_before_the_charge(
    optimizer, message
):
    model = network(nn.Tanh())
    refused_for_free(model, message, optimizer=optimizer(model.parameters()))


def centred(x):
    return x - x.mean(0)


def jitter(layer, x):
    if isinstance(layer.source, torch.Generator):
        return x + torch.rand(x.shape, generator=layer.source)
    return x + torch.from_numpy(layer.source.random(x.shape)).float()


@pytest.mark.parametrize(
    "function",
    [
        lambda _, x: centred(x) if len(x) > 8 else x,
        lambda _, x: centred(x) if torch.rand(()) < 0.25 else x,
        lambda _, x: centred(x) if np.random.random() < 0.25 else x,
    ],
)
def test_mixing_in_large_batches_only_or_now_and_then_is_refused(function):
    refused_for_free(network(Does(function)), "mixes the rows")


@pytest.mark.parametrize("source", [torch.Generator, np.random.default_rng])
def test_a_generator_of_the_models_own_does_not_hide_mixing(source):
    mixing = Does(lambda layer, x: centred(jitter(layer, x)), source=source())
    refused_for_free(network(mixing), "mixes the rows")
    assert train(*private(network(Does(jitter, source=source())))).isfinite().all()
