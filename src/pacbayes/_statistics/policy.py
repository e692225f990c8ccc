"""Summaries of logged decisions, whose weights average 1 and have no declared limit. All merge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pacbayes._diagnostics.weights import WeightSums
from pacbayes._numerics.types import Floats, Ints
from pacbayes._results.evidence.policy import PolicyEvidence, Weighing
from pacbayes.bounds._gaffke import SLOPES

_GRID = 2**24
_BITS = 15  # Of a term that are kept, so that each doubling fills at most 16,384 levels.
_SUMMED = 1 - 1e-9  # Lowers a sum of positive numbers past its rounding errors.


@dataclass(frozen=True)
class Terms:
    """A sparse histogram of the terms w (1 - x), rounded down, with their sum and the weights'."""

    levels: Ints
    counts: Ints
    total: float
    weights: WeightSums

    @classmethod
    def of(cls, losses: Floats, weights: Floats) -> Self:
        """The summary of losses in [0, 1], and of weights of at most 2^38."""
        terms = weights * (1 - losses)
        fraction, exponent = np.frexp(terms * _GRID)
        levels = np.ldexp(np.floor(fraction * 2**_BITS), exponent - _BITS).astype(np.int64)
        distinct, counts = np.unique(levels, return_counts=True)
        return cls(distinct, counts, float(terms.sum()), WeightSums.of(weights[:, None]))

    def merge(self, other: "Terms") -> "Terms":
        levels, index = np.unique(np.concatenate([self.levels, other.levels]), return_inverse=True)
        counts = np.bincount(index, np.concatenate([self.counts, other.counts])).astype(np.int64)
        return Terms(levels, counts, self.total + other.total, self.weights.merge(other.weights))

    def evidence(self) -> PolicyEvidence:
        n = int(self.counts.sum())
        return PolicyEvidence(
            n=n,
            mean=max(1 - self.total / n, 0.0),
            weighing=weighing_of(self.weights, np.ones(1)),
            grid=_GRID,
            levels=tuple(self.levels.tolist()),
            counts=tuple(self.counts.tolist()),
        )


@dataclass(frozen=True)
class LogSums:
    """For each column of terms t: their sum, and for each of `SLOPES` that of ln(1 + slope t)."""

    n: int
    totals: Floats
    logs: Floats

    @classmethod
    def of(cls, terms: Floats) -> Self:
        rows, columns = np.nonzero(terms)
        values, width = terms[rows, columns], terms.shape[1]
        logs = [np.bincount(columns, np.log1p(slope * values), width) for slope in SLOPES]
        return cls(len(terms), terms.sum(axis=0), np.array(logs, dtype=np.float64))

    def merge(self, other: "LogSums") -> "LogSums":
        return LogSums(self.n + other.n, self.totals + other.totals, self.logs + other.logs)

    def log_means(self) -> Floats:
        """Slopes by columns, rounded down."""
        return self.logs * (_SUMMED / self.n)


def weighing_of(weights: WeightSums, posterior: Floats) -> Weighing:
    """Of a policy that is drawn from the posterior over the columns."""
    total, squares = (float(one @ posterior) for one in weights.sums[:2])
    return Weighing(mean=total / weights.n, effective_n=total**2 / squares if squares else 0.0)
