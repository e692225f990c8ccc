"""The verdict on two models, either of which might have come out ahead."""

from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

from pacbayes._numerics.checks import check_non_negative
from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._results.budget import take
from pacbayes._results.evidence import Evidence
from pacbayes._results.scope import Scope, confidence, significant_digits

Verdict: TypeAlias = Literal["better", "worse", "within tolerance", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A two-sided interval on the first model minus the second, at half of delta a side.

    The verdict is about the first model. It and the certificate's one-sided bound each hold on
    their own. ``reverse`` is the evidence about the second minus the first.
    """

    verdict: Verdict
    lower: float
    upper: float
    tolerance: float | None
    reverse: Evidence = field(repr=False)

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        reverse: Evidence,
        scope: Scope,
        method: str,
        delta: float,
        tolerance: float | None,
    ) -> Self:
        half = take("each side", delta, parts=2).each
        ours, theirs = (scope.bound(each.prove(method, half).bound) for each in (evidence, reverse))
        lower, upper = sorted([ours, 0.0 - theirs])
        worst, best = (ours, -theirs) if scope.side == "upper" else (-ours, theirs)
        verdict: Verdict = "better" if worst < 0 else "worse" if best > 0 else "undecided"
        if tolerance is not None and max(-lower, upper) <= check_non_negative(
            tolerance, "tolerance"
        ):
            verdict = "within tolerance"
        return cls(verdict=verdict, lower=lower, upper=upper, tolerance=tolerance, reverse=reverse)

    def sentence(self, scope: Scope, delta: float) -> str:
        """The verdict, with whatever restricts it."""
        digits = significant_digits(max(-self.lower, self.upper), (self.lower + self.upper) / 2)
        said: str = self.verdict
        if self.verdict == "within tolerance":
            said = f"within the tolerance of {self.tolerance:g}"
        return (
            f"Verdict on the first model{restriction(scope)}: {said}. Taken two-sided, with "
            f"{confidence(delta)} confidence, the difference lies between "
            f"{digits_down(self.lower, digits)} and {digits_up(self.upper, digits)}."
        )


def restriction(scope: Scope) -> str:
    """The words that keep a verdict from saying more than the claim."""
    parts = [
        *(["on rows without a gap"] if scope.dropped is not None else []),
        *(["after clipping"] if scope.clipped is not None else []),
        *([f"where {' and '.join(scope.where)}"] if scope.where else []),
    ]
    return f" ({'; '.join(parts)})" if parts else ""
