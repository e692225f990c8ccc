"""One draw from the posterior, kept as a plain module."""

import math

import mpmath
import numpy as np
import pytest
from scipy import stats

import pacbayes as pb
from pacbayes._results import disagreements

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, TensorDataset = torch.nn, torch.utils.data.TensorDataset
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def posterior(module, shift, log_ratio=0.0, scale=0.25):
    network = pbt.GaussianNetwork(module, prior_scale=scale)
    with torch.no_grad():
        network._shift[:], network._log_ratio[:] = shift, log_ratio
    return network


def test_the_bound_is_the_exact_tail_at_the_price_of_the_draw(digits, mlp):
    network = posterior(mlp(), 0.2, scale=[0.1, 0.2, 0.3])
    result = pbt.certify(network, digits, predictor="draw", rng=0)
    certificate, (x, y) = result.certificate, digits.tensors
    errors, s = int((result.module(x).argmax(1) != y).sum()), certificate.evidence.log_ratio
    assert s == pytest.approx(network.kl().item(), abs=4 * 0.2 * math.sqrt(1210))
    level = 0.05 / 3 * math.exp(-s) / (2 * (1 + s) ** 2)
    assert stats.binom.cdf(errors, 1797, certificate.bound) == pytest.approx(level, rel=1e-6)
    assert (certificate.method, certificate.empirical) == ("clopper-pearson", errors / 1797)
    assert "random" not in certificate.claim
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


def test_a_ratio_beyond_the_range_of_floats_still_gives_a_bound():
    module = nn.Linear(1, 1, bias=False)
    rows = TensorDataset(1 + torch.rand(20_000, 1), torch.ones(20_000))
    certificate = pbt.certify(posterior(module, 60.0), rows, predictor="draw", rng=0).certificate
    s = certificate.evidence.log_ratio
    assert s > 1500
    nats = s + math.log(2 * (1 + s) ** 2 / 0.05)
    assert certificate.bound == pytest.approx(-math.expm1(-nats / 20_000), rel=1e-8)


@pytest.mark.parametrize("scale", [1e-5, 3e-3, 0.25])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_ratio_is_that_of_the_kept_weights_and_never_below_it(dtype, scale):
    from pacbayes.torch._gaussian import snapshot

    module = nn.Linear(10, 2, bias=False).to(dtype)
    network = posterior(module, 8 * torch.randn(20), torch.randn(20) / 2, scale)
    rows = TensorDataset(torch.randn(8, 10), torch.zeros(8))
    result = pbt.certify(network, rows, predictor="draw", rng=0)
    kept, state = result.module.weight.detach().flatten(), snapshot(network)
    assert kept.dtype == dtype
    ends = [torch.nextafter(kept, torch.full_like(kept, end)).tolist() for end in (-9, 9)]

    def log_chance(law):
        cells = zip(kept.tolist(), *ends, law.mean.tolist(), law.scale.tolist(), strict=True)
        return sum(
            mpmath.log(
                mpmath.ncdf((mpmath.mpf(w) + high) / 2, mean, deviation)
                - mpmath.ncdf((mpmath.mpf(w) + low) / 2, mean, deviation)
            )
            for w, low, high, mean, deviation in cells
        )

    with mpmath.workdps(400):
        exact = log_chance(state.posterior) - log_chance(state.prior)
    assert exact <= result.certificate.evidence.log_ratio <= exact + 1e-4


def test_a_draw_is_rounded_to_the_nearest_number():
    from pacbayes.torch._gaussian import _nearest

    halfway = 1 + 2.0**-8
    kept = _nearest(np.array([halfway + 1e-12, halfway - 1e-12]), torch.bfloat16)
    assert kept.tolist() == [1 + 2.0**-7, 1]


def test_the_price_keeps_delta_against_the_worst_posterior():
    """Under the prior a p-value u is uniform. The posterior goes where the bound would fail."""
    from pacbayes._results.evidence.posterior import complexity_of_a_draw

    with mpmath.workdps(40):
        for s in (-3.0, 0.0, 1e-9, 2.5, 1e4):
            exact = max(s, 0) + mpmath.log(2 * (1 + mpmath.mpf(max(s, 0))) ** 2)
            assert exact <= complexity_of_a_draw(s) <= exact * (1 + 1e-12)

    def miss_rate(price):
        s = np.append(np.arange(0, 600, 0.01), 600)
        levels = 0.05 * np.exp([-price(one) for one in s])
        return float(np.exp(s[:-1]) @ -np.diff(levels))  # The density is e^s where u <= level.

    assert 0.049 < miss_rate(complexity_of_a_draw) <= 0.05
    assert miss_rate(lambda s: s + math.log(2)) > 1


class Net(nn.Module):
    seen = 0

    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(64, 32).requires_grad_(False), nn.Linear(32, 10)

    def forward(self, x):
        Net.seen += len(x)
        return self.head(self.body(x).relu())


def test_the_result_is_a_plain_module_that_the_certificate_names(digits, tmp_path):
    module, x = Net(), digits.tensors[0][:50]
    network, Net.seen = posterior(module, 0.1), 0
    result = pbt.certify(network, digits, predictor="draw")
    assert 1797 < Net.seen < 1797 + 200
    kept, provenance = result.module, result.certificate.provenance
    assert type(kept) is Net
    assert not kept.training
    assert [x.requires_grad for x in kept.parameters()] == [False, False, True, True]
    assert torch.equal(kept.body.weight, module.body.weight)
    assert torch.equal(kept(x).argmax(1), result.predict(x))

    torch.save(kept.state_dict(), tmp_path / "weights.pt")
    assert pbt.weights_sha256(module) != provenance.weights_sha256
    module.load_state_dict(torch.load(tmp_path / "weights.pt"))
    assert pbt.weights_sha256(module) == provenance.weights_sha256

    nn.init.zeros_(kept.head.weight)
    result.save(tmp_path)
    loaded = pbt.CertifiedNetwork.load(tmp_path, Net())
    assert loaded.certificate == result.certificate
    assert pbt.weights_sha256(loaded.module) == provenance.weights_sha256


class Caching(nn.Linear):
    """Keeps a function of its weights until it trains again, as some vision transformers do."""

    cache = None

    def train(self, mode=True):
        self.cache = None if mode else self.cache
        return super().train(mode)

    def forward(self, x):
        self.cache = self.weight.tanh() if self.cache is None else self.cache
        return x @ self.cache.T


def test_a_draw_is_not_scored_with_what_the_old_weights_left(digits):
    module, deployed, (x, y) = Caching(64, 10), Caching(64, 10), digits[:40]
    module(x)
    network = pbt.GaussianNetwork(module, prior_scale=1.0)
    result = pbt.certify(network, TensorDataset(x, y), predictor="draw", rng=0)
    deployed.load_state_dict(result.module.state_dict())
    assert torch.equal(deployed(x).argmax(1), result.predict(x))


def test_a_result_that_is_passed_again_with_its_rows_is_refused(digits, mlp):
    old, new = TensorDataset(*digits[:60]), TensorDataset(*digits[60:120])
    first = mlp()
    module = pbt.fit(first, old, predictor="draw", prior_epochs=1, epochs=1).module
    for unseen in (pbt.certify(module, new), pbt.certify(first, old)):
        assert not unseen.certificate.warnings
    for again in (module, pbt.GaussianNetwork(nn.Sequential(module))):
        with pytest.raises(pb.InputError, match="trained on 60 of these rows"):
            pbt.certify(again, old + new, draws=50)


def test_a_module_and_a_draw_are_only_given_where_they_are_covered(digits, mlp):
    with pytest.raises(AttributeError, match='predictor="draw"'):
        _ = pbt.certify(pbt.GaussianNetwork(mlp()), digits, draws=10).module
    with pytest.raises(pb.InputError, match="no posterior"):
        pbt.certify(mlp(), digits, predictor="draw")
    with pytest.raises(pb.InputError, match="Unknown predictor"):
        pbt.fit(mlp(), digits, predictor="mean")


@pytest.mark.parametrize(("learning_rate", "drawn"), [(0.05, False), (1e-9, True)])
def test_fit_keeps_the_better_of_the_draw_and_the_priors_mean(digits, learning_rate, drawn):
    options = {"prior_share": 0.5, "prior_epochs": 20, "epochs": 20, "rng": 0}
    options["prior_scale"] = 1.0
    module = nn.Linear(64, 10)
    result = pbt.fit(module, digits, predictor="draw", learning_rate=learning_rate, **options)
    certificate = result.certificate
    assert (certificate.evidence.log_ratio is not None) == drawn
    assert [share.delta for share in certificate.budget] == [0.025, 0.025]
    half = pb.bounds.clopper_pearson(round(certificate.empirical * 898), 898, 0.025)
    if drawn:  # The prior's mean is at chance.
        assert half < certificate.bound < 0.88
    else:
        assert certificate.bound == half < 0.1


def test_memorised_noise_is_not_certified_below_chance():
    x, y = torch.eye(100), torch.randint(2, (100,))
    network = posterior(nn.Linear(100, 1, bias=False), 1.5 * (2 * y - 1), scale=100.0)
    certificate = pbt.certify(network, TensorDataset(x, y), predictor="draw", rng=0).certificate
    assert certificate.empirical < 0.15
    assert certificate.bound > 0.5
