import tracemalloc
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import rel_entr, softmax

import pacbayes as pb
from pacbayes._results.evidence.posterior import INEQUALITIES, METHODS, evaluate
from pacbayes.bounds._betting import regret_budget
from pacbayes.posteriors._moments import finite_kl

UNIT = {"loss_range": (0, 1)}
RNG = np.random.default_rng(0)
LOSSES = RNG.beta([2, 2.1, 30, 0.3, 2.5, 4], [18, 18, 250, 2.8, 18, 18], (800, 6))
POSTERIOR, PRIOR = RNG.dirichlet(np.ones(6), 2)


def statistics(weights, prior=PRIOR):
    return {
        "risk": LOSSES.mean(axis=0) @ weights,
        "sample_variance": LOSSES.var(axis=0, ddof=1) @ weights,
        "second_moment": (LOSSES**2).mean(axis=0) @ weights,
        "shortfall": np.maximum(0.5 - LOSSES, 0).mean(axis=0) @ weights,
        "kl_div": max(rel_entr(weights, prior).sum(), 0),
    }


@pytest.mark.parametrize("method", sorted(set(INEQUALITIES) - {"coin-betting"}))
@pytest.mark.parametrize("order", "CF")
def test_each_method_is_its_formula(method, order):
    rule, given = INEQUALITIES[method], statistics(POSTERIOR)
    names = filter(None, ["risk", "kl_div", rule.statistic])
    expected = 3 + 4 * rule.bound(**{name: given[name] for name in names}, n=800, delta=0.05)
    losses = np.asarray(3 + 4 * LOSSES, order=order)
    found = pb.certify_posterior(
        losses, loss_range=(3, 7), posterior=POSTERIOR, prior=PRIOR, method=method
    )
    assert expected <= found.bound <= expected * (1 + 1e-10)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"coin-betting"}))
def test_no_posterior_beats_the_one_found(method):
    found = pb.certify_posterior(LOSSES, prior=PRIOR, method=method, **UNIT)

    def bound(logits):
        return evaluate(method, statistics(softmax(logits)), 800, 0.05)

    for start in (np.zeros(6), np.log(found.posterior + 1e-12)):
        assert found.bound <= minimize(bound, start, options={"maxiter": 12}).fun + 2e-6
    again = pb.certify_posterior(
        LOSSES, posterior=found.posterior, prior=PRIOR, method=method, **UNIT
    )
    assert again.bound == pytest.approx(found.bound, rel=1e-12)


def test_coin_betting_solves_its_definition():
    """For one hypothesis, the bound is the mean at which the best wealth equals the budget."""
    losses = LOSSES[:, 0]
    mean = pb.certify_posterior(losses, method="coin-betting", **UNIT).bound
    wealth = -minimize_scalar(
        lambda bet: -np.log1p(bet * (mean - losses)).mean(),
        bounds=(0, 1 / (1 - mean)),
        options={"xatol": 1e-12},
    ).fun
    budget = regret_budget(0.0, np.asarray(800.0), np.asarray(0.05))
    assert budget * (1 - 1e-7) <= wealth <= budget * (1 + 1e-5)


def test_coin_betting_on_every_loss_beats_two_moments():
    given, options = statistics(POSTERIOR), {"prior": PRIOR, "method": "coin-betting", **UNIT}
    fixed = pb.certify_posterior(LOSSES, posterior=POSTERIOR, **options).bound
    assert given["risk"] < fixed < evaluate("coin-betting", given, 800, 0.05)
    assert pb.certify_posterior(LOSSES, **options).bound < fixed


@pytest.mark.parametrize("n", [2, 8, 9, 72, 800])
def test_the_default_pays_for_its_choice_and_never_loses_to_maurer(n):
    options = {"posterior": POSTERIOR, **UNIT}
    binary = 1.0 * (LOSSES[:n] > 0.1)
    default = pb.certify_posterior(binary, **options)
    assert default.bound <= pb.certify_posterior(binary, method="kl", **options).bound
    assert default.method == ("betting-or-bennett" if n >= 9 else "pac-bayes-kl-xi")
    assert sum(Fraction(share.delta) for share in default.budget) <= 0.05


def test_an_infinite_kl_is_vacuous():
    found = pb.certify_posterior(LOSSES[:, :2], posterior=[0.5, 0.5], prior=[1, 0], **UNIT)
    assert (found.bound, found.vacuous, found.evidence.kl_div) == (1, True, np.inf)
    assert pb.Certificate.from_json(found.to_json()) == found


@pytest.mark.parametrize("method", ["auto", "coin-betting"])
def test_the_search_keeps_to_the_priors_support(method):
    found = pb.certify_posterior(LOSSES[:, [0, 5]], prior=[0, 1], method=method, **UNIT)
    assert found.posterior.tolist() == [0, 1]


def test_kl_of_nearly_equal_float32_weights():
    prior = RNG.dirichlet(np.ones(1000)).astype(np.float32)
    posterior = np.where(np.arange(1000) % 2, np.nextafter(prior, np.float32(1)), prior)
    found = pb.certify_posterior(np.zeros((9, 1000)), posterior=posterior, prior=prior, **UNIT)
    assert 0 < found.evidence.kl_div < 1e-12
    assert finite_kl(PRIOR, PRIOR) == 0


def test_groups_are_averaged():
    grouped = pb.certify_posterior(LOSSES, groups=np.arange(800) // 8, **UNIT)
    averaged = pb.certify_posterior(LOSSES.reshape(100, 8, 6).mean(axis=1), **UNIT)
    assert (grouped.n, grouped.bound) == (100, pytest.approx(averaged.bound))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, bool])
def test_the_matrix_is_not_copied(dtype, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)  # Each thread holds a few megabytes.
    losses = np.zeros((20_000, 1000), dtype=dtype)
    tracemalloc.start()
    pb.certify_posterior(losses, posterior=np.full(1000, 1e-3), loss_range=(-1, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


@pytest.mark.parametrize("order", "CF")
def test_a_large_matrix_gets_the_same_answer_from_any_number_of_threads(order, monkeypatch):
    losses = np.random.default_rng(0).random((70_000, 100)).copy(order)
    certify = partial(pb.certify_posterior, losses, posterior=np.full(100, 0.01), **UNIT)
    certificates = []
    for count in (1, 4):
        monkeypatch.setattr("os.cpu_count", lambda count=count: count)
        certificates.append(certify())
    assert certificates[0].evidence == certificates[1].evidence
    assert certificates[0].empirical == pytest.approx(losses.mean(), rel=1e-9)
    assert pb.verify(certificates[0], losses).ok
    losses[69_000, 7], losses[69_999, 7] = np.inf, -np.inf
    with pytest.raises(pb.InputError, match=r"column 7, row 69,?000 .* inf is outside"):
        certify()


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([[0, 1], [0, np.nan]], {}, r"column 1, row 1 .* missing"),
        ([[0, 1], [0, 2]], {}, r"column 1, row 1 .* outside"),
        ([[0, 1], [0, 2]], {"groups": [1, 2]}, r"column 1, row 1 .* outside"),
        (np.empty((0, 2)), {}, "no rows"),
        ([[0, 1]], {"method": "empirical-bernstein"}, "at least 2 rows"),
        ([[0, 1]], {"posterior": [0.5, 0.6]}, "posterior must sum to 1, got 1.1"),
        ([[0, 1]], {"prior": [1.5, -0.5]}, "prior must be at least 0"),
        ([[0, 1]], {"prior": [1]}, "one weight for each"),
        ([[0, 1]], {"method": "gaffke"}, "Unknown method"),
    ],
)
def test_bad_input_is_refused_by_name(losses, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.certify_posterior(losses, **options, **UNIT)


def test_weights_with_labels_go_by_them():
    losses = pd.DataFrame({"good": [0] * 99, "bad": [1] * 99})
    by_name = pd.Series({"bad": 1.0, "good": 0.0})
    assert pb.certify_posterior(losses, posterior=by_name, **UNIT).vacuous
    assert pb.certify_posterior(losses, prior=by_name, **UNIT).vacuous
    reordered = pd.Series([1.0, 0.0], index=[1, 0])
    assert pb.certify_posterior(losses.to_numpy(), posterior=reordered, **UNIT).vacuous
    with pytest.raises(pb.InputError, match="labels of posterior"):
        pb.certify_posterior(losses, posterior=by_name.add_prefix("x"), **UNIT)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_hash_covers_every_column_of_a_wide_matrix(order):
    losses = np.asarray(np.random.default_rng(0).random((5000, 100)), order=order)
    certificate = pb.certify_posterior(losses, loss_range=(-1, 1))
    assert pb.verify(certificate, losses).ok
    losses[-1, -1] = 0
    assert not pb.verify(certificate, losses).ok
