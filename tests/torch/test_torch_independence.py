"""No two rows share a random number, an earlier call, or a seed that the user did not give."""

import itertools
import os
import random

import numpy as np
import pytest

import pacbayes as pb

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, TensorDataset = torch.nn, torch.utils.data.TensorDataset
QUICK = {"prior_epochs": 1, "epochs": 1, "draws": 50}


class Flipping(nn.Module):
    """Right on every row, unless ``flips(self)`` says otherwise for the whole call."""

    def __init__(self, flips):
        super().__init__()
        self.flips, self.weight = flips, nn.Parameter(torch.ones(1))
        self.calls, self.private, self.counter = 0, random.Random(0), itertools.count(1)

    def forward(self, x):
        return -x * self.weight if self.flips(self) else x * self.weight


class Gate:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, _):
        return self.rng.random() < 0.01


def positives(n):
    return TensorDataset(1 + torch.rand(n, 1), torch.ones(n))


def count(module):
    module.calls += 1
    return module.calls


def codes(remarks):
    return [remark.code for remark in remarks]


GLOBAL = {
    "python": lambda _: random.random() < 0.03,
    "numpy": lambda _: np.random.rand() < 0.03,  # noqa: NPY002
    "torch": lambda _: torch.rand(()) < 0.03,
}


@pytest.mark.parametrize("source", GLOBAL)
def test_a_global_generator_is_drawn_for_each_row(source):
    """One draw for each batch would give a multiple of 1/3 here, and nearly always 0."""
    rows, states = positives(1500), (random.getstate(), torch.get_rng_state())
    result = pbt.certify(Flipping(GLOBAL[source]), rows, batch_size=500, rng=0)
    assert result.certificate.empirical == pytest.approx(0.03, abs=0.02)
    first, second = (result.predict(rows.tensors[0], batch_size=500, rng=1) for _ in range(2))
    assert torch.equal(first, second)
    assert first.double().mean() == pytest.approx(0.97, abs=0.02)
    assert random.getstate() == states[0]
    assert torch.equal(torch.get_rng_state(), states[1])


@pytest.mark.parametrize("predictor", ["gibbs", "draw"])
def test_so_it_is_under_a_posterior(predictor):
    network = pbt.GaussianNetwork(Flipping(GLOBAL["python"]), prior_scale=0.01)
    options = {"draws": 3000} if predictor == "gibbs" else {}
    result = pbt.certify(network, positives(1000), predictor=predictor, rng=0, **options)
    assert result.certificate.empirical == pytest.approx(0.03, abs=0.024)


@pytest.mark.parametrize("hook", [False, True])
def test_a_source_that_no_probe_sees_gets_a_call_for_each_row(hook):
    asked = []

    def rare(*_):
        asked.append(os.urandom(8) == bytes(8))

    module = nn.Sequential(nn.Linear(1, 1)) if hook else Flipping(rare)
    module.register_forward_hook(rare if hook else lambda *_: None)
    pbt.certify(module, positives(400))
    assert len(asked) >= 400


@pytest.mark.parametrize(
    "flips",
    [
        lambda module: module.private.random() < 0.01,
        lambda module: count(module) % 97 == 0,
        lambda module: count(module) > 400,
        Gate(),
        lambda module: next(module.counter) % 97 == 0,
    ],
)
def test_a_rare_effect_of_earlier_calls_is_refused(flips):
    with pytest.raises(pb.InputError, match="changes its behaviour"):
        pbt.certify(Flipping(flips), positives(40))


def test_a_counter_without_effect_is_let_be():
    module = Flipping(lambda module: count(module) < 0)
    assert pbt.certify(module, positives(50)).certificate.bound == pytest.approx(0.058155079117)


class Positional(nn.Module):
    def forward(self, x):
        return x - torch.arange(len(x))[:, None]


class ForwardFill(nn.Module):
    """Takes the row before in place of a 0, which no probed row holds."""

    def forward(self, x):
        return torch.where(x == 0, x.roll(1, 0), x)


def test_rows_cannot_help_each_other():
    with pytest.raises(pb.InputError, match="place in the batch"):
        pbt.certify(Positional(), positives(40))
    rows = positives(1000)
    rows.tensors[0][[5, 411, 903]] = 0
    result = pbt.certify(ForwardFill(), rows)
    assert result.certificate.empirical == 0.003
    assert result.predict(rows.tensors[0]).sum() == 997


@pytest.mark.parametrize(
    "run",
    [
        lambda module, rows, **rng: pbt.fit(module, rows, **QUICK, **rng),
        lambda module, rows, **rng: pbt.fit(module, rows, predictor="draw", **QUICK, **rng),
        lambda module, rows, **rng: pbt.fit_recursive(module, rows, epochs=1, draws=50, **rng),
        lambda module, rows, **rng: pbt.certify(pbt.GaussianNetwork(module), rows, draws=50, **rng),
    ],
)
def test_a_run_is_fresh_whatever_was_seeded_and_its_seed_repeats_it(digits, mlp, run):
    module, rows, runs = mlp(), TensorDataset(*digits[:300]), []
    for _ in range(2):
        torch.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        runs.append(run(module, rows).certificate)
    assert runs[0].provenance.seed != runs[1].provenance.seed
    assert "order-unrelated" not in codes(runs[0].assumptions.declared)
    again = run(module, rows, rng=runs[0].provenance.seed).certificate
    assert (again.evidence, again.provenance) == (runs[0].evidence, runs[0].provenance)


def test_a_given_seed_rests_on_the_order_unless_the_rows_are_sorted(digits, mlp):
    certificate = pbt.fit(mlp(), digits, rng=np.random.default_rng(0), **QUICK).certificate
    assert "order-unrelated" in codes(certificate.assumptions.declared)
    by_label = TensorDataset(*digits[digits.tensors[1].argsort()])
    hashed = pbt.fit(mlp(), by_label, rng=0, **QUICK).certificate
    assert "hashed-seed" in codes(hashed.assumptions.checked)
    assert not certificate.warnings and not hashed.warnings


def test_order_alone_is_no_sign_unless_a_given_seed_splits_rows_that_are_all_alike():
    rows = TensorDataset(torch.ones(200, 1), torch.arange(200) < 100)
    assert not pbt.certify(nn.Linear(1, 2), rows, rng=0).certificate.warnings
    assert not pbt.fit(nn.Linear(1, 2), rows, **QUICK).certificate.warnings
    with pytest.raises(pb.InputError, match="--assume sorted-rows"):
        pbt.fit(nn.Linear(1, 2), rows, rng=0, **QUICK)
