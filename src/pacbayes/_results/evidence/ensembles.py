"""Evidence about models that predict together: trained in stages, or voting."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, Self

import numpy as np

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import ENDLESS, FITTING, SAMPLING, SPREAD, Evidence
from pacbayes.bounds._betting import staged

# The largest part of the wealth that one row may lose. Nearer to 1, the logarithm would magnify
# rounding errors past the allowance in `bounds._betting`.
MAX_EXPOSURE = 0.999


@dataclass(frozen=True, kw_only=True)
class StagedBlock:
    """Rows scored by one model, with a centre and a bet chosen from earlier rows only.

    ``ceiling`` is the largest loss that the model can have on any row. ``log_wealth`` is the sum
    of ln(1 + bet (centre - loss)); the certifier allows for its rounding.
    """

    rows: int
    centre: float
    bet: float
    ceiling: float = 1.0
    mean: float
    log_wealth: float

    @classmethod
    def from_losses(cls, losses: Floats, centre: float, bet: float, ceiling: float = 1.0) -> Self:
        """The block for these losses, one for each row or group."""
        if not (losses.size and losses.min() >= 0 and losses.max() <= ceiling):
            raise InputError(f"A block needs one loss or more, each between 0 and {ceiling}.")
        return cls(
            rows=losses.size,
            centre=float(centre),
            bet=float(bet),
            ceiling=float(ceiling),
            mean=float(losses.mean()),
            log_wealth=float(np.log1p(bet * (centre - losses)).sum()),
        )


@dataclass(frozen=True, kw_only=True)
class StagedEvidence(Evidence):
    """Blocks in the order scored. The claim covers their models' mean, weighted by rows * bet."""

    METHODS = ("staged",)

    kind: Literal["staged"] = "staged"
    blocks: tuple[StagedBlock, ...]

    def account(self, method: str, delta: float) -> Finding:
        """The bound on the weighted mean of the blocks' risks."""
        if not self.blocks:
            raise InputError("Staged evidence needs one block or more.")
        for block in self.blocks:
            _check(block)
        rows, centres, bets, means, log_wealths = np.array(
            [(b.rows, b.centre, b.bet, b.mean, b.log_wealth) for b in self.blocks]
        ).T
        share = take("sampling of the rows, over all stages", delta)
        return Finding(
            method="staged",
            bound=staged(rows, centres, bets, log_wealths, share.each),
            empirical=float(np.average(means, weights=rows * bets if bets.any() else rows)),
            n=int(rows.sum()),
            shares=(share,),
        )

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        stake = sum(block.rows * block.bet for block in self.blocks)
        yield SPREAD, finding.empirical + (-math.log(delta) / stake if stake else math.inf)
        yield "The confidence that was asked for", finding.empirical


def _check(block: StagedBlock) -> None:
    check_count(block.rows, "a block's rows")
    check_between([block.centre, block.ceiling, block.mean], "a block's centre, ceiling and mean")
    check_between(block.bet, "a block's bet", 0.0, 1e6)
    if block.bet * (block.ceiling - block.centre) > MAX_EXPOSURE * (1 + 1e-12):
        raise InputError(f"A block's bet must be at most {MAX_EXPOSURE} / (ceiling - centre).")
    gain = block.bet * (block.centre - min(block.mean, block.ceiling))
    most = block.rows * (math.log1p(gain) + 1e-9)  # By Jensen's inequality.
    if not -math.inf < block.log_wealth <= most:
        raise InputError("A block's log-wealth does not agree with its mean loss.")


_SINGLE, _PAIRS = "errors of single voters", "joint errors of pairs of voters"


# The events that each method pays for. All three bounds follow from the two that cantelli has, so
# best-vote takes the least at no further cost.
_EVENTS = {
    "first-order": (_SINGLE,),
    "tandem": (_PAIRS,),
    "cantelli": (_SINGLE, _PAIRS),
    "best-vote": (_SINGLE, _PAIRS),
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

    METHODS = tuple(_EVENTS)
    GROWS = ("n", "overlap")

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
        events = _EVENTS[method]
        return Finding(
            method=method,
            bound=self._bound(method, delta),
            empirical=float(check_between(self.vote_error, "vote_error")),
            n=int(check_count(self.n)),
            shares=tuple(take(event, delta, Fraction(1, len(events))) for event in events),
        )

    def _bound(self, method: str, delta: float) -> float:
        risk, kl_div, n, tandem, overlap = self.risk, self.kl_div, self.n, self.tandem, self.overlap
        if method == "first-order":
            return float(bounds.vote_first_order(risk, kl_div, n, delta))
        if tandem is None or not overlap:
            raise InputError(
                "This method needs rows that are out of bag for both trees of every pair. "
                "Use first-order, or more rows."
            )
        if method == "tandem":
            return float(bounds.vote_tandem(tandem, kl_div, overlap, delta))
        cantelli = float(bounds.vote_cantelli(risk, tandem, kl_div, n, overlap, delta))
        if method == "cantelli":
            return cantelli
        return min(cantelli, self._bound("first-order", take("", delta, parts=2).each))

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        fixed = replace(self, kl_div=0.0)
        yield FITTING, fixed.account(finding.method, delta).bound
        yield SAMPLING, fixed.forecast(finding.method, delta, ENDLESS // self.n)
        yield "The step from the voters' errors to the vote's", finding.empirical
