"""Certificates for trained networks: their figures, their predictor, and what is refused."""

import math

import numpy as np
import pytest
from scipy import stats

import pacbayes as pb
from pacbayes._results import disagreements

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, TensorDataset = torch.nn, torch.utils.data.TensorDataset


def weight(mean, scale):
    """x -> w x, with w ~ N(mean, scale^2)."""
    module = nn.Linear(1, 1, bias=False)
    nn.init.constant_(module.weight, mean)
    return pbt.GaussianNetwork(module, prior_scale=scale)


class Through(nn.Module):
    """A layer that applies ``function(self, x)``, and has a buffer and a list to misuse."""

    def __init__(self, function):
        super().__init__()
        self.function, self.memory = function, []
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        return self.function(self, x)


def test_the_bound_is_two_kl_inversions_with_their_shares(digits, mlp):
    certificate = pbt.certify(
        pbt.GaussianNetwork(mlp()), digits, delta=0.035, draws=3000, rng=0
    ).certificate
    risk = pb.kl_inverse_upper(certificate.empirical, math.log(1 / 0.01) / 3000)
    expected = pb.kl_inverse_upper(risk, math.log(pb.bounds.xi(1797) * 40 / 0.025) / 1797)
    assert certificate.bound == pytest.approx(expected, rel=1e-9)
    assert [share.delta for share in certificate.budget] == pytest.approx([0.025, 0.01])
    assert "random draw of the network" in certificate.claim
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


def test_batch_size_changes_nothing(digits, mlp):
    network = pbt.GaussianNetwork(mlp(nn.BatchNorm1d(16), nn.Dropout()), prior_scale=0.3)
    results = [
        pbt.certify(network, digits, draws=500, batch_size=size, rng=1) for size in (1, 7, 5000)
    ]
    assert results[0].certificate == results[1].certificate == results[2].certificate
    labels = [results[0].predict(digits[:99][0], batch_size=size, rng=2) for size in (1, 7, 500)]
    assert labels[0].tolist() == labels[1].tolist() == labels[2].tolist()


def test_every_row_gets_its_own_draw():
    rows = TensorDataset(torch.ones(50, 1), torch.ones(50))
    result = pbt.certify(weight(1.0, 1.0), rows, draws=5025, batch_size=10**6, rng=0)
    assert result.certificate.empirical == pytest.approx(stats.norm.cdf(-1), abs=0.02)
    first, second = (result.predict(torch.ones(5000, 1), rng=seed) for seed in (0, 1))
    assert first.double().mean() == pytest.approx(stats.norm.cdf(1), abs=0.02)
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.07
    assert not torch.equal(first, second)
    assert not torch.equal(result.predict(torch.ones(500, 1)), result.predict(torch.ones(500, 1)))


def test_weights_of_a_convolution_are_shared_across_positions():
    convolution = nn.Conv1d(1, 1, 1, bias=False)
    module = nn.Sequential(convolution, Through(lambda _, x: x[:, 0, 0] - x[:, 0, 1]))
    rows = TensorDataset(torch.ones(9, 1, 2), torch.zeros(9))
    network = pbt.GaussianNetwork(module, prior_scale=1.0)
    result = pbt.certify(network, rows, loss="absolute", y_range=(-1, 1), draws=99)
    assert result.certificate.empirical == 0


def test_modules_that_cannot_be_vectorised_get_the_same_draws(digits, mlp):
    plain, branching = mlp(nn.Identity()), mlp(Through(lambda _, x: x if x.sum() < 1e9 else -x))
    branching.load_state_dict(plain.state_dict(), strict=False)
    a, b = (
        pbt.certify(pbt.GaussianNetwork(x, prior_scale=0.3), digits, draws=300, rng=0).certificate
        for x in (plain, branching)
    )
    assert a.bound == b.bound


def test_a_recurrent_module_with_two_inputs_and_a_list_as_dataset():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.lstm = nn.Embedding(9, 4), nn.LSTM(4, 3, batch_first=True)

        def forward(self, tokens, offset):
            return self.lstm(self.embed(tokens))[0][:, -1] + offset

    rows = [(torch.randint(9, (5,)), np.eye(3)[i % 3] * 9, i % 3) for i in range(30)]
    result = pbt.fit(Reader(), rows, prior_epochs=1, epochs=1, draws=50, rng=0)
    assert result.certificate.empirical == 0
    assert result.predict(torch.randint(9, (3, 5)), 9 * np.eye(3)).tolist() == [0, 1, 2]


def test_a_plain_network_gets_the_exact_hold_out_bound(digits, mlp):
    module, (x, y) = mlp(nn.Dropout()), digits.tensors
    result = pbt.certify(module, digits)
    assert module.training
    labels = module.eval()(x).argmax(1)
    errors = int((labels != y).sum())
    assert result.certificate.bound == pytest.approx(
        stats.beta.ppf(0.95, errors + 1, 1797 - errors)
    )
    assert "random" not in result.certificate.claim
    assert result.certificate.method == "clopper-pearson"
    assert result.certificate == pbt.certify(module.train(), digits).certificate
    nn.init.zeros_(module[0].weight)
    assert torch.equal(result.predict(x), labels)


@pytest.mark.parametrize(("loss", "power"), [("absolute", 1), ("squared", 2)])
def test_regression_pays_for_its_variance_and_beats_the_kl_bound(loss, power):
    rows = TensorDataset(torch.ones(4000, 1), torch.full((4000,), 15.0))
    result = pbt.certify(weight(20.0, 0.1), rows, loss=loss, y_range=(10, 30), draws=40_000, rng=0)
    certificate, evidence = result.certificate, result.certificate.evidence
    truth = 5 if power == 1 else 25.01
    assert certificate.empirical == pytest.approx(truth, rel=1e-3)
    assert evidence.monte_carlo.spread == pytest.approx(
        (0.005 * power / 4 ** (power - 1)) ** 2, 0.05
    )
    kl_bound = pb.bounds.pac_bayes_kl(evidence.risk, 0, 4000, 0.05) * 20**power
    assert truth < certificate.bound < kl_bound
    assert sum("Monte Carlo" in share.purpose for share in certificate.budget) == 2
    assert result.predict(torch.tensor([[-1.0], [9.0]])).tolist() == [10, 30]


def test_coverage_when_monte_carlo_error_dominates():
    """The risk is known, and the rows are so many that only the draws can make a bound miss."""
    rows, truth = TensorDataset(torch.ones(2000, 1), torch.ones(2000)), stats.norm.cdf(-0.5)
    network = weight(0.5, 1.0)
    runs = [pbt.certify(network, rows, delta=0.1, draws=10, rng=i).certificate for i in range(60)]
    assert sum(run.bound < truth for run in runs) <= 6
    assert sum(pb.bounds.pac_bayes_kl(run.empirical, 0, 2000, 0.1) < truth for run in runs) > 12


def remember(layer, x):
    layer.memory.append(len(x))
    return x * len(layer.memory)


@pytest.mark.parametrize("wrap", [lambda module: module, pbt.GaussianNetwork])
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.BatchNorm1d(16, track_running_stats=False), "other rows"),
        (Through(lambda _, x: x - x.mean(0)), "other rows"),
        (Through(lambda layer, x: x + 0 * layer.total.add_(1)), "changes '1.total'"),
        (Through(remember), "changes its behaviour"),
        (Through(lambda _, x: x / 0), "diverged"),
        (Through(lambda _, x: x[:, :3]), "fails on a batch"),
    ],
)
def test_modules_that_would_void_the_claim_are_refused(digits, mlp, wrap, layer, message):
    with pytest.raises(pb.InputError, match=message):
        pbt.certify(wrap(mlp(layer)), digits, draws=50)


def test_state_that_changes_only_after_many_rows_is_refused(digits, mlp):
    def late(layer, x):
        layer.memory.append(0)
        return x if len(layer.memory) < 5 else -x

    with pytest.raises(pb.InputError, match="changes its behaviour"):
        pbt.certify(pbt.GaussianNetwork(mlp(Through(late))), digits, draws=100, batch_size=10)


def test_a_posterior_inside_a_plain_module_is_refused(digits, mlp):
    hidden = nn.Sequential(pbt.GaussianNetwork(mlp()))
    for call in (pbt.certify, pbt.fit, lambda module, _: pbt.GaussianNetwork(module)):
        with pytest.raises(pb.InputError, match="KL would go uncounted"):
            call(hidden, digits)


@pytest.mark.parametrize("value", [math.nan, math.inf, 200.0])
def test_a_diverged_posterior_gets_no_certificate(digits, mlp, value):
    network = pbt.GaussianNetwork(mlp())
    with torch.no_grad():
        network._log_ratio[3] = value
    with pytest.raises(pb.InputError, match="diverged"):
        pbt.certify(network, digits)


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, row):
        return torch.rand(64), 0


X, Y = torch.zeros(5, 64), torch.arange(5)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (Augmented(), {}, "read again"),
        (iter([(X[0], 0)]), {}, "a length and indexed rows"),
        (TensorDataset(X), {}, r"\(input, target\)"),
        (TensorDataset(X[:0], Y[:0]), {}, "no rows"),
        (TensorDataset(X, X), {}, "one-hot"),
        (TensorDataset(X.index_fill(0, Y[3], math.nan), Y), {}, "index 3 holds NaN"),
        (TensorDataset(X, Y + 7), {}, "from 0 to 9.* at index 3"),
        (TensorDataset(X, Y / 2), {}, "class index.* at index 1"),
        (TensorDataset(X, Y), {"loss": "absolute"}, "y_range is required"),
        (TensorDataset(X, Y), {"loss": "absolute", "y_range": (0, 9)}, "one value for each row"),
        (TensorDataset(X, Y), {"y_range": (0, 9)}, "for regression"),
        (TensorDataset(X, Y), {"loss": "hinge"}, "Unknown loss"),
        (TensorDataset(X, Y), {"delta": 1}, "delta"),
        (TensorDataset(X, Y), {"draws": 0}, "draws"),
    ],
)
def test_bad_input_is_refused_by_name(mlp, rows, options, message):
    with pytest.raises(pb.InputError, match=message):
        pbt.certify(mlp(), rows, **options)


def test_a_target_outside_its_range_is_refused_by_row():
    with pytest.raises(pb.InputError, match="at index 4"):
        pbt.certify(nn.Linear(64, 1), TensorDataset(X, Y), loss="squared", y_range=(0, 3))


def test_copied_rows_are_refused(digits, mlp):
    assert not pbt.certify(mlp(), digits).certificate.warnings
    order = torch.arange(200).repeat(3)
    copies = TensorDataset(*digits[order])
    with pytest.raises(pb.InputError, match="--assume copied-rows"):
        pbt.certify(mlp(), copies)
    assert pbt.certify(mlp(), copies, groups=order).certificate.n == 200
    assert "assuming that" in pbt.certify(mlp(), copies, assume="copied-rows").certificate.claim


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("convert", [torch.jit.script, nn.DataParallel])
def test_a_converted_module_gets_a_hold_out_certificate_and_a_hash_of_its_own(digits, mlp, convert):
    rows = TensorDataset(*digits[:40])
    first, second = (pbt.certify(convert(mlp()), rows).certificate for _ in range(2))
    assert first.method == "clopper-pearson"
    assert first.provenance.weights_sha256 != second.provenance.weights_sha256


@pytest.mark.filterwarnings("ignore")
def test_the_hash_covers_quantised_weights(mlp):
    first, second = (torch.ao.quantization.quantize_dynamic(mlp()) for _ in range(2))
    assert pbt.weights_sha256(first) != pbt.weights_sha256(second)
