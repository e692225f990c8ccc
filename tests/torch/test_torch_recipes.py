"""Training and certifying in one call."""

import copy
import math

import pytest

import pacbayes as pb
from pacbayes._results import disagreements

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, TensorDataset = torch.nn, torch.utils.data.TensorDataset


def test_learned_prior_on_digits(digits, mlp):
    order = torch.randperm(1797)
    train, (x, y) = TensorDataset(*digits[order[:1400]]), digits[order[1400:]]
    module = mlp(nn.BatchNorm1d(16), nn.Dropout(0.1))
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    result = pbt.fit(module, train, learning_rate=0.01, epochs=20, draws=10_000, rng=0)
    assert result.certificate.n == 420
    assert (result.predict(x, rng=0) != y).double().mean() < result.certificate.bound < 0.16
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_prior_that_saw_no_rows_counts_them_all(digits, mlp):
    certificate = pbt.fit(mlp(), digits, prior_share=0, draws=3000, rng=0).certificate
    assert certificate.n == 1797
    assert certificate.bound < 0.7


def test_prior_and_buffers_see_none_of_the_counted_rows(mlp, tmp_path):
    from safetensors.torch import load_file

    x, y = torch.rand(40, 64), torch.randint(10, (40,))
    x[:, 0] = torch.arange(40)
    module, seen = mlp(nn.BatchNorm1d(16)), set()
    module.register_forward_pre_hook(
        lambda layer, args: seen.update(args[0][:, 0].tolist()) if layer.training else None
    )

    def prior_after(inputs, labels):
        result = pbt.fit(
            module, TensorDataset(inputs, labels), prior_epochs=2, epochs=2, draws=10, rng=0
        )
        result.save(tmp_path)
        assert result.certificate.n == 40 - len(seen) == 12
        saved = load_file(tmp_path / "model.safetensors")
        return {name: value.clone() for name, value in saved.items() if name.startswith("module/")}

    first = prior_after(x, y)
    assert first["module/1.running_mean"].any()
    counted = [row for row in range(40) if row not in seen]
    x[counted], y[counted] = -5.0, 0
    torch.testing.assert_close(prior_after(x, y), first, rtol=0, atol=0)


def test_memorised_random_labels_are_not_certified_below_chance(digits):
    x, y = digits[:120][0], torch.randint(10, (120,))
    rows = TensorDataset(x, y)
    module = nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 10))
    network = pbt.GaussianNetwork(module, prior_scale=0.1)
    optimiser = torch.optim.Adam(network.parameters(), 0.2)
    for _ in range(500):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        optimiser.step()
    memoriser = pbt.certify(network, rows, draws=1000, rng=0).certificate
    assert memoriser.empirical < 0.1
    assert memoriser.bound >= 0.9

    learned = pbt.fit(module, rows, learning_rate=0.03, epochs=50, draws=1000, rng=0)
    assert (learned.predict(x, rng=0) == y).double().mean() > 0.6
    assert learned.certificate.bound >= 0.9
    assert (
        pbt.fit_recursive(module, rows, stages=3, epochs=40, draws=500, rng=0).certificate.bound
        >= 0.9
    )


def test_regression_recipe_beats_a_constant():
    x = torch.rand(3000, 3)
    rows = TensorDataset(x, (x.sum(1, keepdim=True) + 0.05 * torch.randn(3000, 1)).clamp(0, 3))
    options = {"learning_rate": 0.1, "prior_epochs": 15, "epochs": 10, "draws": 20_000, "rng": 0}
    result = pbt.fit(nn.Linear(3, 1), rows, loss="absolute", y_range=(0, 3), **options)
    assert 0.04 < result.certificate.bound < 0.4 * result.certificate.baseline


@pytest.mark.parametrize(
    "objective",
    ["lambda", "catoni", "bernstein", pbt.bounds.empirical_bernstein, "empirical-bennett"],
)
def test_any_bound_trains_a_regression_network(objective):
    x = 2 * torch.rand(2000, 2) - 1
    options = {"prior_share": 0, "prior_scale": 0.5, "epochs": 4, "draws": 4000, "rng": 0}
    rows, options = TensorDataset(x, x.sum(1)), options | {"loss": "absolute", "y_range": (-2, 2)}
    certificate = pbt.fit(nn.Linear(2, 1), rows, objective=objective, **options).certificate
    assert certificate.bound < certificate.baseline


def test_recursive_on_digits_follows_the_published_recursion(digits, mlp):
    result = pbt.fit_recursive(mlp(), digits, stages=3, delta=0.035, draws=5000, rng=0)
    certificate, stages = result.certificate, result.certificate.evidence.stages
    assert [stage.n for stage in stages] == [1797, 1797 - 449, 1797 - 898]
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))

    def upper(stage, parts):
        rates = pb.kl_inverse_upper(stage.rates, math.log(7 / 0.01) / stage.draws)
        price = math.log(2 * parts * 3 * math.sqrt(stage.n) / 0.025)
        return pb.kl_inverse_upper(rates, (stage.kl_div + price) / stage.n)

    published = upper(stages[0], 1)[0]
    for stage in stages[1:]:
        published = (published - 1 + upper(stage, 3).sum()) / 2
    assert published - 0.01 < certificate.bound <= published < 0.75
    # The rates give back the mean excess loss, which ties their order to the theorem's.
    x, y = digits.tensors
    error = (result.predict(x, rng=0) != y).double().mean().item()
    assert stages[2].rates[1] == pytest.approx(error, abs=0.04)
    excess = (sum(stages[2].rates) - 1) / 2
    assert excess == pytest.approx(stages[2].rates[1] - stages[1].rates[1] / 2, abs=0.03)


def test_each_stage_is_scored_on_rows_that_its_prior_never_saw(mlp, monkeypatch):
    from pacbayes.torch._job import Job
    from pacbayes.torch._trainer import Trainer

    trained, scored, losses = [], [], Job.losses
    monkeypatch.setattr(Trainer, "run", lambda _, model, phase: trained.append({*phase.groups}))
    monkeypatch.setattr(Job, "losses", lambda *args: scored.append({*args[2][0]}) or losses(*args))
    rows = TensorDataset(torch.rand(32, 64), torch.randint(10, (32,)))
    pbt.fit_recursive(mlp(), rows, stages=3, draws=200, rng=0)
    assert [len(seen) for seen in trained] == [8, 16, 32]
    every = trained[2]
    assert scored == [every, *[every - trained[0]] * 2, *[every - trained[1]] * 2]


def test_a_diverged_run_gives_an_error_and_no_certificate():
    rows = TensorDataset(torch.rand(50, 2), torch.rand(50))
    module = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 1))
    with pytest.raises(pb.InputError, match=r"diverged.*training the prior"):
        pbt.fit(module, rows, loss="squared", y_range=(0, 1), learning_rate=1e30)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        (pbt.fit, {"prior_share": 1}, "Too few rows"),
        (pbt.fit, {"prior_share": -0.1}, "prior_share"),
        (pbt.fit, {"epochs": 0}, "epochs"),
        (pbt.fit, {"learning_rate": 0}, "learning_rate"),
        (pbt.fit_recursive, {"stages": 12}, "Too few rows"),
        (pbt.fit_recursive, {"gamma": 1.5}, "gamma"),
        (pbt.fit_recursive, {"prior_scale": [0.1, 0.2]}, "one number"),
    ],
)
def test_bad_settings_are_refused_by_name(digits, mlp, recipe, options, message):
    with pytest.raises(pb.InputError, match=message):
        recipe(mlp(), digits, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("recipe", [pbt.fit, pbt.fit_recursive])
def test_runs_on_the_modules_device(digits, mlp, recipe, tmp_path):
    options = {"epochs": 5, "draws": 2000, "rng": 0, "checkpoint": tmp_path / "run"}
    result, resumed = (recipe(mlp(nn.Dropout(0.1)).cuda(), digits, **options) for _ in range(2))
    assert resumed.certificate == result.certificate
    assert result.predict(digits[:5][0]).is_cuda
    result.save(tmp_path)
    on_cpu = pbt.CertifiedNetwork.load(tmp_path, mlp(nn.Dropout(0.1)))
    x, y = digits.tensors
    assert (on_cpu.predict(x, rng=0) != y).double().mean() < result.certificate.bound


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(32, 16, batch_first=True), nn.Linear(16, 10)

    def forward(self, x):
        self.states = self.lstm(x.reshape(-1, 2, 32))[0]
        return self.head(self.states[:, -1]).squeeze()


def attention():
    layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
    return nn.Sequential(nn.Unflatten(1, (4, 16)), layer, nn.Flatten(), nn.Linear(64, 10))


def convolution():
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten()
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *layers, nn.Linear(144, 10))


def one_layer_twice():
    twice = nn.Linear(16, 16)
    return nn.Sequential(nn.Linear(64, 16), twice, nn.Tanh(), twice, nn.Linear(16, 10))


def spectral_norm():
    return nn.Sequential(nn.utils.spectral_norm(nn.Linear(64, 16)), nn.Linear(16, 10))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make", [Recurrent, attention, convolution, one_layer_twice, spectral_norm]
)
def test_any_architecture_learns_and_is_certified(digits, make):
    module = make().to("cuda" if torch.cuda.is_available() else "cpu")
    options = {"learning_rate": 0.02, "prior_epochs": 10, "epochs": 3, "draws": 600, "rng": 0}
    certificate = pbt.fit(module, digits, **options).certificate
    assert 0 < certificate.evidence.kl_div < 100
    assert certificate.bound < 0.4
    assert pbt.certify(module, TensorDataset(*digits[:100])).certificate.bound > 0.7
