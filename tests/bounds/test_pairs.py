"""The bounds on a change in AUC and on the AUC of groups, against the steps of their proofs."""

import itertools

import numpy as np
import pytest
from scipy import special

from pacbayes.bounds._auc import region
from pacbayes.bounds._pairs import grouped_bound, pair_moments, paired_bound, paired_placements
from tests.bounds import oracle
from tests.bounds.oracle import F
from tests.bounds.test_auc import best_weights, inversions


def two_models(m, n, seed):
    rng = np.random.default_rng(seed)
    positive, shared = np.arange(m + n) < m, rng.normal(size=m + n)
    new, old = ((shared + positive + rng.normal(0, 0.5, m + n)).round(1) for _ in range(2))
    return positive, [new, -old]


@pytest.mark.parametrize(("m", "n"), [(4, 6), (7, 7), (3, 15)])
def test_no_weights_on_any_moved_rows_pass_the_paired_bound(m, n):
    positive, models = two_models(m, n, m)
    losses = np.mean([inversions(s[positive], s[~positive]) for s in models], axis=0)
    first, second, deviation = paired_placements(
        [s[positive] for s in models], [s[~positive] for s in models]
    )
    assert np.repeat(first.values, first.counts.astype(int)) == pytest.approx(
        np.sort(losses.mean(axis=1))
    )
    assert np.repeat(second.values, second.counts.astype(int)) == pytest.approx(
        np.sort(losses.mean(axis=0))
    )
    assert deviation >= losses.std()
    bound = paired_bound(first, second, deviation, 0.3)
    for i, j in itertools.product(range(m), range(n)):
        moved = losses.copy()
        moved[i], moved[:, j] = 1, 1
        for z1, z2 in np.transpose(region(m, n, 0.3))[::12]:
            v = np.full(n, 1 / n)
            for _ in range(3):
                w = best_weights(moved @ v, z1)
                v = best_weights(w @ moved, z2)
            assert w @ moved @ v <= bound


def grouped(n, models, seed, scale=1.0):
    """Rows in n groups, and the losses and masses of each two groups."""
    rng = np.random.default_rng(seed)
    groups = np.append(np.arange(n), rng.integers(n, size=2 * n))
    positive, weights = rng.random(3 * n) < 0.5, scale * rng.uniform(0.9, 1, 3 * n)
    weights /= np.bincount(groups)[groups]
    scores = [(3 * positive + rng.normal(size=n)[groups]).round() * sign for sign in (1, -1)]
    scores = [s + rng.integers(3, size=3 * n) for s in scores[:models]]
    inside = (groups[:, None] == np.arange(n)) * weights[:, None]
    hits, others = inside * positive[:, None], inside * ~positive[:, None]
    loss = hits.T @ np.mean([inversions(s, s) for s in scores], axis=0) @ others
    mass = np.outer(hits.sum(axis=0), others.sum(axis=0))
    tables = [(table + table.T) * (1 - np.eye(n)) for table in (loss, mass)]
    return pair_moments(scores, positive, weights, groups, weigh=True), *tables


@pytest.mark.parametrize("models", [1, 2])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_moments_are_those_of_the_pairs_of_groups(models, mirrored):
    n = 30
    moments, loss, mass = grouped(n, models, 0)
    if mirrored:
        moments, loss = moments.mirrored(), mass - loss
    assert [moments.loss, moments.mass] == pytest.approx(np.sum([loss, mass], (1, 2)) / (n * n - n))
    for t in np.linspace(0, 1, 11):
        table, powers = loss - t * mass, [1, -2 * t, t * t]
        assert np.dot(moments.of_pairs, powers) >= np.sum(table**2) / (n * n - n)
        own = table.sum(axis=1) / (n - 1)
        assert np.dot(moments.of_groups, powers) == pytest.approx(np.mean(own**2))


@pytest.mark.parametrize(
    ("n", "models", "delta", "scale"),
    [(40, 1, 0.2, 1), (60, 2, 0.05, 1), (50, 1, 0.001, 1), (150, 1, 0.05, 0.3)],
)
def test_gaffkes_test_on_blocks_rejects_the_grouped_bound_on_average(n, models, delta, scale):
    moments, loss, mass = grouped(n, models, n, scale)
    cap = min(2 * scale + scale**2, 2) / 3  # Of the mass of a block with one heavier group.
    bound = grouped_bound(moments, delta)
    assert moments.loss / moments.mass < bound < 1
    table, rng, nats = loss - bound * mass, np.random.default_rng(0), []
    for _ in range(8):
        blocks = rng.permutation(n)[: n // 3 * 3].reshape(-1, 3)
        means = table[blocks[:, :, None], blocks[:, None, :]].sum(axis=(1, 2)) / 6
        values = np.sort(means / cap + bound)
        mean = bound - (1 - bound) * 2 * (np.log(0.02 * delta) / n) ** 2 / cap
        tail = oracle.gaffke_tail(values.tolist(), [1] * len(values), F(mean))
        nats.append(max(-special.ndtri(float(tail)), 0) ** 2 / 2)
    z = -special.ndtri(0.98 * delta)
    assert np.mean(nats) >= (1 + z * float(oracle.mp.npdf(z)) / (0.98 * delta)) / 2


def test_one_mixed_group_or_one_class_has_no_pairs():
    scores, weights = [np.arange(4.0)], np.full(4, 0.25)
    assert pair_moments(scores, np.arange(4) < 2, weights, np.zeros(4, int), weigh=False) is None
    assert pair_moments(scores, np.ones(4, bool), weights, np.arange(4), weigh=True) is None
