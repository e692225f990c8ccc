"""A bound beside its three mutants."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats

VARIANTS = ("the method", "no margin", "half the margin", "four times delta")
ROUNDING = 1e-12  # A truth is a sum of floats.
# For a few runs. They could not catch four times this delta, so that bound is not computed.
SMALL_DELTA = 0.001


@dataclass(frozen=True)
class Limit:
    """A ``bound``, the ``observed`` value, and the ``loose`` bound at four times delta.

    The three may be arrays of one shape.
    """

    observed: Any
    bound: Any
    loose: Any
    side: str = "upper"

    @classmethod
    def of(cls, certificate: pb.Certificate) -> Self:
        """The loose bound comes from the stored evidence."""
        loose = certificate.bound
        if certificate.delta > SMALL_DELTA:
            finding = certificate.evidence.prove(certificate.method, 4 * certificate.delta)
            loose = certificate.scope.bound(finding.bound)
        return cls(certificate.empirical, certificate.bound, loose, certificate.side)

    @property
    def variants(self) -> Floats:
        """What each of `VARIANTS` gives as its bound."""
        return np.array([self.bound, self.observed, (self.observed + self.bound) / 2, self.loose])

    def misses(self, truth: Any) -> Bools:
        """For each of `VARIANTS`, whether the truth lies beyond it."""
        if self.side == "upper":
            return ~(self.variants >= truth - ROUNDING)  # So NaN misses.
        return ~(self.variants <= truth + ROUNDING)
