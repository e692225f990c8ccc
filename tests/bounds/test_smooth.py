"""The pieces of the bound on a smooth function of means, against values found in other ways."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest

from pacbayes._metrics.formulas import FORMULAS
from pacbayes.bounds._gaffke import log_tail
from pacbayes.bounds._ratios import ratio_change
from pacbayes.bounds._smooth import Box, Sums, _reach


def p_value(gaps, counts):
    """P(sum of each gap times a gamma variable > 0), by inverting its characteristic function."""

    def wave(u):
        return (
            mp.fprod((1 - 1j * u * gap) ** -k for gap, k in zip(gaps, counts, strict=True)).imag / u
        )

    return 0.5 + mp.quad(wave, [0, 0.03, 0.1, 0.3, 1, 10, mp.inf]) / mp.pi


@pytest.mark.parametrize("counts", [(3, 40, 3), (60, 900, 2), (2, 900, 60), (200, 0, 200)])
def test_the_closed_form_is_never_sharper_than_gaffkes_test(counts):
    values, counts = np.array([-1.0, 0.0, 1.0]), np.array(counts)
    n = counts.sum()
    values -= values @ counts / n
    shift = float(_reach(n, (counts @ values**2, 0.0, n), values[2], -values[0], 0.05))
    assert (
        0.0005 < p_value((values - shift).tolist(), (counts + np.array([0, 0, 1])).tolist()) < 0.05
    )


@pytest.mark.parametrize("size", [1e-4, 0.02, 0.1])
def test_it_is_nearly_sharp_where_one_unseen_value_would_dwarf_the_rest(size):
    shift = float(_reach(60.0, (60 * size**2, 0.0, 60.0), 1.0, size, 0.05))
    assert 0.025 < p_value([-size - shift, size - shift, 1.0], [30, 30, 1]) < 0.05


def test_no_shift_beyond_the_reach_passes_with_uneven_weights():
    rng = np.random.default_rng(0)
    for _ in range(200):
        counts, weights = np.ceil(10 ** rng.uniform(0, 3, 4)), rng.uniform(0.1, 1, 4)
        values = weights * rng.normal(size=4) * 10 ** rng.uniform(-3, 0, 4)
        values -= weights * (counts @ values) / (counts @ weights)
        top, level = values.max() * rng.choice([1, 3, 100]), 10 ** rng.uniform(-6, -0.4)
        sums = counts @ values**2, -counts @ (values * weights), counts @ weights**2
        with np.errstate(all="ignore"):
            shift = _reach(counts @ weights, sums, top, -values.min(), level)
        if np.isfinite(shift):
            gaps = np.append(values - shift * weights, top)
            assert log_tail(gaps, np.append(counts, 1.0)) <= np.log(level) + 1e-3


@pytest.mark.parametrize("miss", [1.0, 0.5])
def test_a_change_in_a_ratio_is_refuted_all_around_the_observed_rates(miss):
    counts = np.array([[150.0, 0, 0], [0, 30, 6], [0, 14, 0]])
    other = 2 if miss == 1 else 1
    counts[0, other], counts[other, 0] = 12, 8
    change = 2 * ratio_change(counts, counts > 0, miss, 0.05) - 1
    over, under, (new, old) = np.array([1, 0, 0]), np.array([1, miss, 0]), np.nonzero(counts)
    k = counts[new, old]
    rate, scale = k @ over[old] / (k @ under[old]), k @ under[new] / (k @ under[old])
    values = []
    for r, w in product(rate + np.array([-0.06, 0.06]), scale * np.array([0.95, 1.05])):
        gaps = over[new] - (r + change) * under[new] - w * (over[old] - r * under[old])
        values.append(p_value([*gaps.tolist(), float(gaps.max())], [*k.tolist(), 1]))
    assert 0.01 < max(values) < 0.045


def expansion(formula, models, terms, counts):
    width = (terms.shape[1] - 1) // models
    sums = Sums(
        counts.sum(), counts @ terms, terms.T * counts @ terms, formula.layouts(models, width)
    )
    box = Box(sums, formula.families[models - 1], 0.05)
    return box, formula.quotient(box, np.split(sums.terms[1:], models))


def kinds_of_row(terms, models, values=3):
    """The terms of each row with a target and predictions of 0, 1 or 2, or of more classes."""
    rows, one = [], np.eye(values + 1)
    for y, *said in product(range(values), repeat=1 + models):
        blocks = [
            {
                "classes": [*one[y] * (y == p), *one[y] * (y != p), *one[p] * (y != p)],
                "share": [(p > 0) * y / 2, (p > 0) * (1 - y / 2)] if y != 1 else [0, p > 0],
                "sizes": [abs(y - p) / 2, y / 2],
                "squares": [(y - p) ** 2 / 4, (1 - y / 2) ** 2, y * (1 - y / 2), y**2 / 4],
            }[terms]
            for p in said
        ]
        rows.append(np.concatenate([[1.0], *blocks]))
    return np.array(rows)


@pytest.mark.parametrize(
    ("name", "models"),
    [(n, m) for n, f in FORMULAS.items() for m in (1, 2) if m == 2 or f.terms != "share"],
)
def test_the_test_encloses_the_true_gradient_and_what_it_leaves(name, models):
    """The gradient at the true law comes from finite differences, and knows nothing of jets."""
    formula, rng = FORMULAS[name], np.random.default_rng(0)
    terms = kinds_of_row(formula.terms, models)
    for _ in range(2):
        law = rng.dirichlet(np.full(len(terms), 2.0))
        counts = rng.multinomial(4000, law)

        def parts(weights):
            metric = expansion(formula, models, terms, 1e9 * weights)[1]
            return np.array([metric.excess(0.0).observed, metric.under.observed])

        with np.errstate(all="ignore"):
            over, under = true = parts(law)
            slopes = np.array([parts(law + 1e-7 * step) - true for step in np.eye(len(law))]) / 1e-7
            box, metric = expansion(formula, models, terms, counts)
            excess = metric.excess(over / under)
            squares, cross, top, depth, left = box.test(excess)
        wholes = terms @ box.whole[0]
        values = slopes @ [1, -over / under] * (law @ wholes)
        shift = -(counts @ values) / box.total
        centred = values + shift * wholes
        assert excess.observed == pytest.approx(
            metric.under.observed * (metric.observed - over / under)
        )
        assert metric.truth.low < over / under < metric.truth.high
        assert -excess.observed <= shift + left + 1e-6
        assert counts @ centred**2 <= squares
        assert -counts @ (centred * wholes) <= cross + 1e-3
        assert -depth - 1e-5 <= centred.min() < centred.max() <= top + 1e-5


def test_the_classes_drifts_may_be_as_large_as_the_test_of_their_signs_allows():
    """Every other class is more common than it looks, and each F1 is at the far end of its box."""
    terms, counts = kinds_of_row("classes", 1, 10), (10 + 9900 * np.eye(10)).ravel()
    with np.errstate(all="ignore"):
        box, _ = expansion(FORMULAS["macro-f1"], 1, terms, counts)
    (family,), signs = box.families, np.resize([1, -1], 10)
    shares = terms[:, 1:11] + (terms[:, 12:22] + terms[:, 23:33]) / 2

    def stands(drift):
        true = (1 + signs * drift) / 10
        values = (shares - true) @ (signs / np.sqrt(true))
        chance = log_tail(np.append(values, values.max()), np.append(counts, 1.0))
        return chance > np.log(0.05 * 0.15 / 8 / 2**10)

    drift = max(filter(stands, np.linspace(0.01, 0.02, 101)))
    reached = family.error.size @ (drift / (1 + signs * drift))
    assert reached < family.most < 1.1 * reached < 0.6 * family.error.size @ family.drift.size
