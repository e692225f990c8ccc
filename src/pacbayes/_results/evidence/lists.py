"""Bounds for the members of a list that the rows decide, such as the subgroups that were seen.

If each row belongs to one member, conditioning on the rows' labels fixes the list, and ordinary
bounds hold. A group can have rows in several subgroups, though, and then which ones are listed says
something about the others' values. So a member that few observations support is bounded without any
one of them, at a small share of delta, and the others keep most of it. docs/proofs.md has the
proof.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import pdtrc

from pacbayes._numerics.checks import check_count
from pacbayes._results.evidence.base import Evidence
from pacbayes._results.evidence.sample import SampleEvidence, WeightedEvidence

_MOST_VARIANTS = 64


@dataclass(frozen=True, kw_only=True)
class Listing:
    """That ``support`` of all the ``observations`` put a member on a list of so many ``members``.

    ``inside`` says that the member's own mean is over those observations only. If it ``shifts``,
    the rows also decide what that mean is over, and so which member is the worst.
    """

    support: int
    observations: int
    members: int
    inside: bool = True
    shifts: bool = False

    def is_common(self, delta: float) -> bool:
        """Whether a member that a sample could easily lack would hardly have so much support."""
        rare_mean = math.log(40 / delta)  # The Poisson tail is above the binomial one, out there.
        tail = float(pdtrc(max(self.support - 2, 0), rare_mean)) * (1 + 1e-8)
        return self.support > rare_mean + 3 and tail <= self._by_pair(delta) / 50

    def level(self, delta: float, together: int = 0) -> float:
        """The level of the member's bound, which leaves out an observation unless `is_common`.

        The bound of the member that truly is the worst then holds, but for a chance of delta. If
        they are to hold for so many ``together``, each member's does.
        """
        if not self.is_common(delta):
            return self._by_pair(delta) / 10 * (max(self.support, 1) if self.inside else 1)
        together = together or (self.members if self.shifts else 0)
        return 0.58 * delta / together if together else 0.85 * delta

    def bound(self, evidence: Evidence, method: str, delta: float, together: int = 0) -> float:
        """An upper bound on a member's mean, with the guarantee of `level`."""
        if not self.support:
            return 1.0
        level = self.level(delta, together)
        samples = [evidence] if self.is_common(delta) else _without_one(evidence)
        return max(sample.prove(method, level).bound if sample else 1.0 for sample in samples)

    def _by_pair(self, delta: float) -> float:
        """Delta, split over the pairs of an observation and a member."""
        check_count([self.observations, self.members], "the size of a list")
        return delta / (self.observations * self.members)


def _without_one(evidence: Evidence) -> Iterator[Evidence | None]:
    """The evidence without any one observation, or at least as bad. None stands for no bound."""
    if not isinstance(evidence, SampleEvidence | WeightedEvidence) or evidence.n < 2:
        yield None
    elif isinstance(evidence, SampleEvidence):
        yield evidence
        losses, counts = evidence.histogram()
        counts[0] -= 1
        mean = float(np.average(losses, weights=counts))
        yield replace(
            evidence,
            n=evidence.n - 1,
            mean=mean,
            sample_variance=min(float((losses - mean) ** 2 @ counts) / max(evidence.n - 2, 1), 0.5),
            levels=evidence.levels[int(not counts[0]) :],
            counts=tuple(int(count) for count in counts if count),
        )
    elif len(evidence.counts) > _MOST_VARIANTS:
        yield None
    else:
        yield evidence
        for counts in np.array(evidence.counts) - np.eye(len(evidence.counts), dtype=int):
            bad, good = (np.array(masses)[counts > 0] for masses in (evidence.bad, evidence.good))
            counts = counts[counts > 0]
            yield replace(
                evidence,
                n=evidence.n - 1,
                mean=float(bad @ counts) / max(float((bad + good) @ counts), 1.0),
                bad=tuple(bad.tolist()),
                good=tuple(good.tolist()),
                counts=tuple(counts.tolist()),
            )
