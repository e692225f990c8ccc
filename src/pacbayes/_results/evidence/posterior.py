"""A posterior's statistics, with the shares of delta for a prior grid and for Monte Carlo error."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._numerics.rounding import round_up
from pacbayes._numerics.types import Broadcast
from pacbayes._results.budget import Finding, Share, take
from pacbayes._results.evidence.base import DRAWS, ENDLESS, FITTING, SAMPLING, Evidence
from pacbayes.bounds._betting import coin_betting_at
from pacbayes.bounds._variance import VARIANCE_SHARE

MONTE_CARLO_SHARE = Fraction(2, 7)


@dataclass(frozen=True)
class Inequality:
    """One bound, the statistic that it needs beside the risk, and how it divides its delta."""

    bound: Callable[..., Broadcast]
    statistic: str | None = None
    events: tuple[tuple[str, Fraction], ...] = (("the mean loss", Fraction(1)),)


def _with_variance(bound: Callable[..., Broadcast], share: Fraction) -> Inequality:
    return Inequality(
        bound, "sample_variance", (("the mean loss", 1 - share), ("the variance", share))
    )


INEQUALITIES = {
    "pac-bayes-kl": Inequality(bounds.pac_bayes_kl),
    "pac-bayes-kl-xi": Inequality(bounds.pac_bayes_kl_xi),
    "mcallester": Inequality(bounds.mcallester),
    "kl-relaxed": Inequality(bounds.kl_relaxed),
    "lambda": Inequality(bounds.pac_bayes_lambda),
    "catoni": Inequality(bounds.catoni),
    "anytime-kl": Inequality(bounds.anytime_kl),
    "empirical-bernstein": _with_variance(bounds.empirical_bernstein, Fraction(1, 2)),
    "empirical-bennett": _with_variance(bounds.empirical_bennett, Fraction(VARIANCE_SHARE)),
    "unexpected-bernstein": Inequality(bounds.unexpected_bernstein, "second_moment"),
    "coin-betting": Inequality(bounds.coin_betting, "second_moment"),
    "split-kl": Inequality(bounds.split_kl, "shortfall"),
}

# Each method is the least of some inequalities, which share delta. The first keeps enough of it
# to beat Maurer's bound, from 9 rows and from 72 rows respectively.
METHODS: dict[str, dict[str, Fraction]] = {
    "betting-or-bennett": {"coin-betting": Fraction(9, 10), "empirical-bennett": Fraction(1, 10)},
    "kl-or-bennett": {"pac-bayes-kl-xi": Fraction(2, 3), "empirical-bennett": Fraction(1, 3)},
    **{name: {name: Fraction(1)} for name in INEQUALITIES},
}


def resolve(method: str, n: int, *, estimated: bool = False) -> str:
    """The method's own name. ``estimated`` says that the statistics come from Monte Carlo."""
    name = PosteriorEvidence.method_named(method)
    if name != "auto":
        return name
    default, fewest_rows = ("kl-or-bennett", 72) if estimated else ("betting-or-bennett", 9)
    return default if n >= fewest_rows else "pac-bayes-kl-xi"


def extra_statistics(method: str) -> list[str]:
    """The statistics that a resolved method needs beside the risk."""
    return list(filter(None, (INEQUALITIES[name].statistic for name in METHODS[method])))


def evaluate(
    method: str, statistics: Mapping[str, ArrayLike | None], n: int, delta: float
) -> Broadcast:
    """A resolved method's bound. The statistics, named as in `pacbayes.bounds`, broadcast."""
    results = []
    for name, fraction in METHODS[method].items():
        inequality = INEQUALITIES[name]
        names = ["risk", "kl_div", *filter(None, [inequality.statistic])]
        if absent := [key for key in names if statistics.get(key) is None]:
            raise InputError(f"The method {method} needs {absent[0]}, which is not given.")
        share = take(name, delta, fraction)
        results.append(
            inequality.bound(**{key: statistics[key] for key in names}, n=n, delta=share.each)
        )
    return np.minimum.reduce(results)


@dataclass(frozen=True, kw_only=True)
class MonteCarlo:
    """Says that the empirical loss is a mean of ``draws`` independent terms in [0, 1].

    ``spread`` is the mean of (loss - pivot)^2 over the same draws, for the variance-aware bounds.
    The pivot may depend on the rows, but not on these draws.
    """

    draws: int
    pivot: float | None = None
    spread: float | None = None


@dataclass(frozen=True, kw_only=True)
class Wager:
    """The statistics of `bounds._betting.coin_betting_at`."""

    bet: float
    centre: float
    log_wealth: float


@dataclass(frozen=True, kw_only=True)
class PosteriorEvidence(Evidence):
    """A posterior's statistics, named as in `pacbayes.bounds`. Each method needs only some.

    ``priors`` is the size of the grid from which the prior was picked on the same rows.
    ``weights`` is the posterior itself, where it is finite; it enters no bound.
    """

    METHODS = tuple(METHODS)
    ALIASES: ClassVar[Mapping[str, str]] = {
        "kl": "pac-bayes-kl",
        "pac-bayes-empirical-bernstein": "empirical-bernstein",
    }
    ANYTIME = ("anytime-kl", "coin-betting")

    kind: Literal["posterior"] = "posterior"
    n: int
    risk: float
    kl_div: float
    sample_variance: float | None = None
    second_moment: float | None = None
    shortfall: float | None = None
    wager: Wager | None = None
    priors: int = 1
    monte_carlo: MonteCarlo | None = None
    weights: tuple[float, ...] | None = field(default=None, repr=False)

    def default_method(self) -> str:
        return resolve("auto", self.n, estimated=self.monte_carlo is not None)

    def account(self, method: str, delta: float) -> Finding:
        """The bound at delta / priors, after Monte Carlo error has had its share."""
        check_count(self.n)
        exact, estimates, fraction = self, tuple[Share, ...](), Fraction(1)
        if self.monte_carlo is not None:
            exact, estimates = _without_monte_carlo(self, self.monte_carlo, method, delta)
            fraction -= MONTE_CARLO_SHARE
        rows = take("the rows", delta, fraction, self.priors)
        if method == "coin-betting" and (wager := exact.wager) is not None:
            check_between(wager.bet, "bet", 1e-300, 1e300)
            bound = coin_betting_at(
                wager.bet, wager.centre, wager.log_wealth, exact.kl_div, exact.n, rows.each
            )
            if not bound >= check_between(exact.risk, "risk") - 1e-9:
                raise InputError("The wager does not agree with the empirical loss.")
        else:
            bound = float(evaluate(method, vars(exact), exact.n, rows.each))
        shares = (*_shares(method, rows), *estimates)
        return Finding(method=method, bound=bound, empirical=self.risk, n=exact.n, shares=shares)

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        exact = self
        if self.monte_carlo is not None:
            exact = replace(self, monte_carlo=replace(self.monte_carlo, draws=ENDLESS))
            yield DRAWS, exact.account(finding.method, delta).bound
        fixed = replace(exact, priors=1)
        yield f"Picking one of {self.priors:,} priors", fixed.account(finding.method, delta).bound
        yield FITTING, replace(fixed, kl_div=0.0).account(finding.method, delta).bound
        yield SAMPLING, finding.empirical

    def enlarged(self, factor: int) -> Self:
        """A wager is tuned to n, so the two moments stand in for it."""
        return replace(self, n=self.n * factor, wager=None)


def _shares(method: str, rows: Share) -> list[Share]:
    grid = ", for each prior of the grid" if rows.parts > 1 else ""
    return [
        take(f"{name}: {event}{grid}", rows.delta, fraction * part, rows.parts)
        for name, fraction in METHODS[method].items()
        for event, part in INEQUALITIES[name].events
    ]


def _without_monte_carlo(
    evidence: PosteriorEvidence, estimate: MonteCarlo, method: str, delta: float
) -> tuple[PosteriorEvidence, tuple[Share, ...]]:
    """Upper bounds on the exact statistics. Every method offered here rises with them."""
    extras = extra_statistics(method)
    if extras not in ([], ["sample_variance"]):
        raise InputError(
            f"The method {method} cannot use Monte Carlo estimates. Use empirical-bennett."
        )
    fraction = MONTE_CARLO_SHARE / (2 if extras else 1)
    mean = take("Monte Carlo error of the mean loss", delta, fraction)
    risk = bounds.chernoff_kl(evidence.risk, estimate.draws, mean.each)
    if not extras:
        return replace(evidence, risk=risk), (mean,)
    if estimate.pivot is None or estimate.spread is None:
        raise InputError(f"The method {method} needs a Monte Carlo estimate of the variance.")
    # Around any pivot, the mean squared deviation is at least the (biased) sample variance.
    spread = take("Monte Carlo error of the variance", delta, fraction)
    pivot = float(check_between(estimate.pivot, "pivot"))
    reach = round_up(max(pivot, 1 - pivot) ** 2)
    square = bounds.chernoff_kl(
        min(round_up(estimate.spread / reach), 1.0), estimate.draws, spread.each
    )
    n = float(check_count(evidence.n, least=2))
    variance = min(round_up(n / (n - 1) * reach * square), 0.5)
    return replace(evidence, risk=risk, sample_variance=variance), (mean, spread)
