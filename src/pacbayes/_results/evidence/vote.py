"""A weighted majority vote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, Self

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import ENDLESS, FITTING, SAMPLING, Evidence

_SINGLE, _PAIRS = "errors of single voters", "joint errors of pairs of voters"


def _pairs(evidence: "VoteEvidence") -> tuple[float, int]:
    if evidence.tandem is None or not evidence.overlap:
        raise InputError(
            "This method needs rows that are out of bag for both trees of every pair. "
            "Use first-order, or more rows."
        )
    return evidence.tandem, evidence.overlap


def _tandem(evidence: "VoteEvidence", delta: float) -> float:
    tandem, overlap = _pairs(evidence)
    return float(bounds.vote_tandem(tandem, evidence.kl_div, overlap, delta))


def _cantelli(evidence: "VoteEvidence", delta: float) -> float:
    tandem, overlap = _pairs(evidence)
    risk, kl_div, n = evidence.risk, evidence.kl_div, evidence.n
    return float(bounds.vote_cantelli(risk, tandem, kl_div, n, overlap, delta))


METHODS: dict[str, tuple[Callable[["VoteEvidence", float], float], tuple[str, ...]]] = {
    "first-order": (lambda e, d: bounds.vote_first_order(e.risk, e.kl_div, e.n, d), (_SINGLE,)),
    "tandem": (_tandem, (_PAIRS,)),
    "cantelli": (_cantelli, (_SINGLE, _PAIRS)),
    # All three follow from the two events that cantelli pays for, at delta/2 each.
    "best-vote": (
        lambda e, d: min(
            _cantelli(e, d), bounds.vote_first_order(e.risk, e.kl_div, e.n, take("", d, 1, 2).each)
        ),
        (_SINGLE, _PAIRS),
    ),
}


def resolve(method: str) -> str:
    """The method's own name."""
    name = VoteEvidence.method_named(method)
    return "best-vote" if name == "auto" else name


@dataclass(frozen=True, kw_only=True)
class VoteEvidence(Evidence):
    """A weighted vote's statistics, named as in `bounds._kl`.

    ``vote_error`` is the vote's own out-of-bag error rate. It is shown, and enters no bound.
    """

    METHODS = tuple(METHODS)

    kind: Literal["vote"] = "vote"
    n: int
    risk: float
    kl_div: float
    vote_error: float
    tandem: float | None = None
    overlap: int | None = None

    def default_method(self) -> str:
        return resolve("auto")

    def account(self, method: str, delta: float) -> Finding:
        bound, events = METHODS[method]
        return Finding(
            method=method,
            bound=bound(self, delta),
            empirical=float(check_between(self.vote_error, "vote_error")),
            n=int(check_count(self.n)),
            shares=tuple(take(event, delta, Fraction(1, len(events))) for event in events),
        )

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        fixed = replace(self, kl_div=0.0)
        yield FITTING, fixed.account(finding.method, delta).bound
        yield SAMPLING, fixed.forecast(finding.method, delta, ENDLESS // self.n)
        yield "The step from the voters' errors to the vote's", finding.empirical

    def enlarged(self, factor: int) -> Self:
        return replace(self, n=self.n * factor, overlap=self.overlap and self.overlap * factor)
