"""Weights: their effective number, and for a policy's, their terms and their signs of trouble."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from pacbayes._claims.summaries import Histogram
from pacbayes._numerics.types import Bools, Floats
from pacbayes._remarks import Remark, Sign
from pacbayes._results.evidence.policy import PolicyEvidence, Weighing

_GRID = 2**24
_BITS = 15  # Of a term that are kept, so that each doubling fills at most 16,384 levels.
_HELD = 32.0  # The weights are also tested when held to this, as one huge weight hides an excess.
_BETS = 0.8 / 2.0 ** np.arange(16)[:, None]
_FALSE_REFUSALS = 2e-4
_TRUE_RATIOS = "the weights are the true ratios of the two policies' probabilities"


def policy_terms(losses: Floats, weights: Floats) -> Histogram:
    """The terms w (1 - x), rounded down, and their sum. The weights are at most 2^38."""
    terms = weights * (1 - losses)
    fraction, exponent = np.frexp(terms * _GRID)
    levels = np.ldexp(np.floor(fraction * 2**_BITS), exponent - _BITS).astype(np.int64)
    return Histogram.of(levels, sums=[float(terms.sum())])


def policy_evidence(terms: Histogram, weights: "WeightSums") -> PolicyEvidence:
    return PolicyEvidence(
        n=terms.n,
        mean=max(1 - float(terms.sums[0] / terms.n), 0.0),
        weighing=weights.weighing(np.ones(1)),
        grid=_GRID,
        levels=tuple(terms.cells.tolist()),
        counts=tuple(terms.counts.tolist()),
    )


@dataclass(frozen=True)
class WeightSums:
    """For each column: the sums of w and w^2, the same for w held to a limit, and a fifth sum.

    That is 0 if the weights are round numbers, whose mean may be exactly 1 by chance.
    """

    n: int
    sums: Floats

    @classmethod
    def of(cls, weights: Floats) -> Self:
        held = np.minimum(weights, _HELD)
        parts = weights, weights**2, held, held**2, np.abs(weights - weights.round(3)) > 1e-9
        return cls(len(weights), np.array([part.sum(axis=0) for part in parts]))

    def weighing(self, posterior: Floats) -> Weighing:
        """Of a policy that is drawn from the posterior over the columns."""
        total, squares = (float(sums @ posterior) for sums in self.sums[:2])
        return Weighing(mean=total / self.n, effective_n=total**2 / squares if squares else 0.0)

    def signs(self) -> list[Sign]:
        """The signs that a policy's weights average more than 1, or were made to average 1."""
        means, errors = self._means()
        if (excess := self._log_evidence() > math.log(len(means) / _FALSE_REFUSALS)).any():
            text = (
                f"{_mean(means, excess)}, which refutes that they average 1. Each must be the "
                "target policy's probability of the logged decision, over the logging policy's."
            )
            return [Sign("weights-above-one", text, _TRUE_RATIOS)]
        if ((np.abs(means - 1) < 1e-5 * errors) & (self.sums[4] > 0)).all():
            text = (
                "The weights' mean is 1 to the last digits, as if they had been divided by it. "
                "That hides the weight which the sample missed. Give them as they were."
            )
            return [Sign("rescaled-weights", text, _TRUE_RATIOS)]
        return []

    def notes(self) -> list[Remark]:
        """A note if a policy's weights are so light that its bound is loose."""
        means, errors = self._means()
        short = 1 - means > 5 * errors + 20 / self.n
        text = (
            f"{_mean(means, short)}, well below 1. The bound holds, but charges the missing "
            "weight the worst value. Perhaps the target policy makes decisions that were "
            "seldom or never logged, or these are probabilities and not their ratios."
        )
        return [Remark("weights-below-one", text)] if short.any() else []

    def _means(self) -> tuple[Floats, Floats]:
        """Each column's mean, and its standard error."""
        means, squares = self.sums[:2] / self.n
        return means, np.sqrt(np.maximum(squares - means**2, 0.0) / self.n)

    def _log_evidence(self) -> Floats:
        """Against a mean of at most 1, by ln(1 + b y) >= b y + y^2 (b + ln(1 - b)) for y >= -1."""
        totals, squares = self.sums[[0, 2], None], self.sums[[1, 3], None]
        spread = squares - 2 * totals + self.n
        logs = _BETS * (totals - self.n) + (_BETS + np.log1p(-_BETS)) * spread
        return np.asarray(logsumexp(logs, axis=(0, 1)) - math.log(2 * len(_BETS)))


def _mean(means: Floats, marked: Bools) -> str:
    column = int(marked.argmax())
    place = f" in column {column} (from 0)" if len(means) > 1 else ""
    return f"The weights' mean{place} is {means[column]:.4g}"
