"""The predictor that is handed back or loaded must be the one that was certified."""

import json
from pathlib import Path

import pytest

import pacbayes as pb

torch = pytest.importorskip("torch")
pbt, nn = pytest.importorskip("pacbayes.torch"), torch.nn
QUICK = {"draws": 200, "prior_epochs": 1, "epochs": 1, "rng": 0}
SAMPLE = Path(__file__).parents[1] / "formats" / "network-v1"


class RandomFeatures(nn.Module):
    def __init__(self, wave="cos"):
        super().__init__()
        self.wave, self.mixing, self.head = wave, torch.randn(64, 20), nn.Linear(20, 10)

    def forward(self, x):
        return self.head(getattr(torch, self.wave)(x @ self.mixing))


class Indirect(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.layer = nn.Linear(64, 10)
        self.call = lambda x: call(self.layer, x)

    def forward(self, x):
        return self.call(x)


class Idiosyncratic(nn.Linear):
    def train(self, mode=True):
        super().train(mode)

    def forward(self, x):
        return super().forward(x + nn.Parameter(torch.zeros(64)))


class Squeezed(nn.Linear):
    def forward(self, x):
        return super().forward(x).squeeze().log_softmax(dim=1)


def test_load_refuses_a_module_that_computes_something_else(digits, tmp_path):
    module = RandomFeatures()
    pbt.fit(module, digits, **QUICK).save(tmp_path)
    loaded = pbt.CertifiedNetwork.load(tmp_path, module)
    loaded.save(tmp_path / "again")
    assert pbt.CertifiedNetwork.load(tmp_path / "again", module).certificate == loaded.certificate
    module.wave = "sin"
    for other in (module, RandomFeatures()):
        with pytest.raises(pb.InputError, match="does not compute what the certified one did"):
            pbt.CertifiedNetwork.load(tmp_path, other)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Indirect(lambda layer, x: layer(x)), "through a lambda"),
        (lambda: Indirect(lambda layer, x: x @ layer.weight.T), "through a lambda"),
        (lambda: Squeezed(64, 10), "keep the batch's axis"),
        (lambda: nn.Sequential(nn.Linear(64, 1), nn.Sigmoid()), "Leave the last Sigmoid out"),
    ],
)
def test_modules_that_would_mislead_are_refused(digits, make, message):
    rows = torch.utils.data.TensorDataset(digits[:][0], digits[:][1] % 2)
    with pytest.raises(pb.InputError, match=message):
        pbt.certify(make(), rows)


def test_probabilities_are_not_scored_as_logits(digits, mlp):
    with pytest.raises(pb.InputError, match="last softmax"):
        pbt.certify(mlp().append(nn.Softmax(1)), digits, loss="log")


@pytest.mark.parametrize("make", [lambda: Idiosyncratic(64, 10), lambda: nn.Linear(64, 10).half()])
def test_unusual_modules_learn(digits, make):
    options = QUICK | {"predictor": "draw", "prior_epochs": 10, "learning_rate": 0.05}
    assert pbt.fit(make(), digits, **options).certificate.bound < 0.15


def test_the_hash_covers_a_buffer_that_is_not_saved_and_a_layer_of_any_name():
    module = nn.Sequential(nn.ModuleDict({"original_module": nn.Linear(2, 2)}))
    module.register_buffer("mixing", torch.ones(2), persistent=False)
    hashes = {pbt.weights_sha256(module)}
    for tensor in (module.mixing, module[0].original_module.bias):
        nn.init.zeros_(tensor)
        hashes.add(pbt.weights_sha256(module))
    assert len(hashes) == 3


def test_sparse_embeddings_train(digits):
    module = nn.Sequential(nn.Embedding(17, 2, sparse=True), nn.Flatten(), nn.Linear(128, 10))
    rows = torch.utils.data.TensorDataset((digits[:][0] * 16).long(), digits[:][1])
    assert pbt.fit(module, rows, **QUICK).certificate.n == 539


def test_a_stored_network_still_loads():
    """The sample was fitted to tell the sign of the first of two inputs."""
    network = pbt.CertifiedNetwork.load(SAMPLE, nn.Sequential(nn.Linear(2, 2)))
    stored = json.loads((SAMPLE / "certificate.json").read_text())
    assert json.loads(network.certificate.to_json()) == stored
    assert network.predict(torch.tensor([[3.0, 0.0], [-3.0, 0.0]]), rng=0).tolist() == [1, 0]


def test_a_stored_network_makes_the_draws_that_its_release_made():
    module = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    network = pbt.CertifiedNetwork.load(SAMPLE / "regression", module)
    found = network.predict(torch.tensor([[0.1, 0.2], [0.5, 0.5], [0.9, 0.7]]), rng=1)
    assert found.tolist() == pytest.approx([0.28966683, 1.05802393, 1.655792], rel=1e-5)
    assert pb.verify(SAMPLE / "regression").ok


def test_what_the_release_pickled_whole_still_works(tmp_path):
    """A posterior, and three results with their predictions under the seed 1."""
    network, results = torch.load(SAMPLE / "whole.pt", weights_only=False)
    x = torch.tensor([[0.1, 0.2], [0.5, 0.5], [0.9, 0.7]])
    for (result, expected), width in zip(results, (2, 1, 1), strict=True):
        result.save(tmp_path)
        for one in (result, pbt.CertifiedNetwork.load(tmp_path, nn.Linear(2, width))):
            assert one.predict(x, rng=1).tolist() == pytest.approx(expected, rel=1e-5)
        assert pb.verify(tmp_path).ok
    assert network(x).shape == (3, 2)
    certificate = pbt.certify(network, [(row, 0) for row in x], draws=9).certificate
    assert certificate.evidence.kl_div == pytest.approx(3, rel=1e-4)


class Tied(nn.Linear):
    def __init__(self):
        super().__init__(64, 10)
        self.back = self.weight.T

    def forward(self, x):
        return super().forward(x) + x @ self.back


def test_a_draw_refuses_a_stored_view_of_a_weight(digits):
    with pytest.raises(pb.InputError, match="view of a trainable weight"):
        pbt.fit(Tied(), digits, **QUICK | {"predictor": "draw"})
    with pytest.raises(pb.InputError, match="view of a trainable weight"):
        pbt.certify(pbt.GaussianNetwork(Tied()), digits, predictor="draw")
    normed = nn.utils.spectral_norm(nn.Linear(64, 10))
    fine = pbt.certify(pbt.GaussianNetwork(normed), digits, predictor="draw").certificate
    assert not fine.warnings
    assert not pbt.certify(Tied(), digits).certificate.warnings
