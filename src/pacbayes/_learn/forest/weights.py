"""Out-of-bag statistics of an ensemble's members, and the weights that minimise a bound.

The prior is uniform over the members. A bound holds for all weights at once, so this search needs
no share of delta, and a poor result only loosens the certificate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from pacbayes import bounds
from pacbayes._numerics import Bools, Floats
from pacbayes.bounds._variance import empirical_bennett_slopes

# A bound as a function of the risk, a second statistic and the KL, which broadcast.
Objective = Callable[[Floats, Floats, Floats], Floats | float]

_GRAIN = 2.0**40
_STEP = 1e-7
_BLOCK = 8192
_FEWEST_TO_THIN = 40


@dataclass(frozen=True, eq=False)
class VoteStatistics:
    """Each member's error rate, each pair's rate of erring together, and the fewest rows behind."""

    risks: Floats
    tandems: Floats
    n: int
    overlap: int

    @classmethod
    def of(cls, wrong: Bools, unseen: Bools) -> Self:
        """From matrices of members by rows."""
        errors, shared = _pair_counts(wrong & unseen), _pair_counts(unseen)
        tandems = errors / np.maximum(shared, 1)
        return cls(tandems.diagonal(), tandems, int(shared.diagonal().min()), int(shared.min()))

    def first_order(self, delta: float) -> Floats:
        """Weights for `bounds.vote_first_order`. Half of it is minimised, which has no cap."""
        return _minimise(
            lambda risk, _, kl: bounds.pac_bayes_kl_xi(risk, kl, self.n, delta),
            self.risks,
            self.risks,
        )

    def tandem(self, delta: float) -> Floats:
        """Weights for `bounds.vote_tandem`. A quarter of it is minimised, which has no cap."""
        return _minimise(
            lambda _, tandem, kl: bounds.pac_bayes_kl_xi(tandem, 2 * kl, self.overlap, delta),
            self.risks,
            self.tandems,
        )

    def cantelli(self, delta: float) -> Floats:
        """Weights for `bounds.vote_cantelli`, starting from those of its special case."""
        return _minimise(
            partial(bounds.vote_cantelli, n=self.n, overlap=self.overlap, delta=delta),
            self.risks,
            self.tandems,
            start=self.tandem(delta / 2),
        )


def well_overlapping(unseen: Bools) -> NDArray[np.intp]:
    """The members to put the prior on, for a bound on pairs. Only the bags decide, not the rows.

    Such a bound counts the rows of the pair that shares the fewest. Leaving out the fifth of the
    members that are in the poorest pairs is worth it if that count grows by a twentieth.
    """
    shared = _pair_counts(unseen)
    strain = np.exp((shared.min() - shared) / max(math.sqrt(shared.min()) / 4, 1.0))
    totals, kept = strain.sum(axis=1), np.ones(len(shared), dtype=bool)
    for _ in range(len(shared) // 5 if len(shared) >= _FEWEST_TO_THIN else 0):
        worst = np.argmax(np.where(kept, totals, -np.inf))
        kept[worst], totals = False, totals - strain[worst]
    pays = shared[np.ix_(kept, kept)].min() > 1.05 * shared.min()
    return np.flatnonzero(kept) if pays else np.arange(len(shared))


def equal_weights(members: int) -> Floats:
    """The prior itself: the forest's own weights."""
    return _on_grain(np.full(members, 1 / members))


def bennett_weights(risks: Floats, variances: Floats, n: int, delta: float) -> Floats:
    """Weights for `bounds.empirical_bennett`."""
    return _minimise(
        lambda risk, variance, kl: (
            empirical_bennett_slopes(risk, np.minimum(variance, 0.5), kl, n, delta).value
        ),
        risks,
        variances,
    )


def _pair_counts(marks: Bools) -> Floats:
    """For each pair of members, the number of rows that are marked for both."""
    blocks = (marks[:, i : i + _BLOCK].astype(float) for i in range(0, marks.shape[1], _BLOCK))
    return np.asarray(sum(block @ block.T for block in blocks))


def _minimise(
    objective: Objective, risks: Floats, seconds: Floats, start: Floats | None = None
) -> Floats:
    """``seconds`` has a value for each member, or for each pair of members."""

    def value_and_gradient(logits: Floats) -> tuple[float, Floats]:
        logs = log_softmax(logits)
        weights, surprise = np.exp(logs), logs + math.log(len(risks))
        second = seconds @ weights if seconds.ndim == 2 else seconds
        point = np.array([risks, second, surprise]) @ weights
        point = np.clip(point, 0, [1, 1, np.inf])
        steps = np.where(point < 0.25, _STEP, -_STEP)
        values = np.log(objective(*(point[:, None] + np.c_[np.zeros(3), np.diag(steps)])))
        slopes = (values[1:] - values[0]) / steps
        pull = slopes @ np.array([risks, seconds.ndim * second, surprise])
        return values[0], weights * (pull - weights @ pull)

    logits = np.zeros(len(risks)) if start is None else np.log(start + 1 / _GRAIN)
    options = {"maxiter": 200, "gtol": 1e-8, "ftol": 1e-9}
    result = minimize(value_and_gradient, logits, jac=True, method="L-BFGS-B", options=options)
    return _on_grain(np.exp(log_softmax(result.x)))


def _on_grain(weights: Floats) -> Floats:
    """Multiples of 2^-40 that sum to exactly 1, so that counting a vote involves no rounding."""
    grains = np.floor(weights * _GRAIN)
    grains[grains.argmax()] += _GRAIN - grains.sum()
    return grains / _GRAIN
