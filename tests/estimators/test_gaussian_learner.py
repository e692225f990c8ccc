import numpy as np
import pytest
from scipy import optimize

import pacbayes as pb
from pacbayes._experiments import load_dataset
from pacbayes._learn.linear.gaussian import BoundProblem
from pacbayes._learn.linear.predictors import Sample, design

PRIOR = 0.2, 0.25  # Its scale, and its weight in the mixture.


def problem(sizes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(sizes.sum(), 3))
    y = np.clip(X[:, 0] + rng.normal(size=len(X)), -4, 4)
    return BoundProblem(Sample(design(X, np.eye(3)), y, sizes), (-2, 1.5), 6, np.zeros(4), 0.05)


@pytest.mark.parametrize("sizes", [np.ones(300, int), np.arange(200) % 5 + 1])
def test_the_gradient_is_that_of_the_certified_bound(sizes, monkeypatch):
    monkeypatch.setattr("pacbayes._learn.linear.gaussian._BLOCK", 128)
    task, point = problem(sizes), np.random.default_rng(1).normal(size=8)
    numeric = optimize.approx_fprime(point, lambda p: task.objective(p, *PRIOR)[0], 1e-7)
    assert task.objective(point, *PRIOR)[1] == pytest.approx(numeric, abs=1e-7)

    least, posterior = task.minimise(*PRIOR)
    found = task.statistics(posterior)
    bound = pb.bounds.empirical_bennett(
        found.risk, found.sample_variance, found.kl_div, len(sizes), 0.05
    )
    assert bound == pytest.approx(least, abs=1e-9)
    assert least < 0.95 * task.objective(np.zeros(8), *PRIOR)[0]


def test_the_divergence_pays_for_the_priors_weight():
    _, posterior = problem(np.ones(300, int)).minimise(*PRIOR)
    ratio, shift = posterior.deviation / 0.2, posterior.mean / 0.2
    plain = np.sum(ratio**2 + shift**2 - 1 - 2 * np.log(ratio)) / 2
    assert 0 <= posterior.kl_div - (plain + np.log(4)) < 1e-9


def test_clipping_leaves_an_exact_line_alone():
    X = np.random.default_rng(2).normal(size=(300, 2))
    model = pb.GaussianLinearRegressor((-20, 20), random_state=0).fit(X, X @ [2, -1] + 3)
    assert model.predict(1.2 * X) == pytest.approx(1.2 * X @ [2, -1] + 3, abs=1e-2)


@pytest.mark.parametrize(
    ("name", "target"), [("winequality", 0.101), ("parkinsons", 0.197), ("concrete", 0.132)]
)
def test_certificates_on_the_papers_data(data_dir, name, target):
    X, y = load_dataset(name, data_dir)
    bounds = []
    for seed in range(10):
        part = np.random.default_rng(seed).permutation(len(y))[: int(0.8 * len(y))]
        model = pb.GaussianLinearRegressor((-0.5, 0.5), random_state=seed).fit(X[part], y[part])
        bounds.append(model.certificate_.bound)
    assert np.mean(bounds) <= target
