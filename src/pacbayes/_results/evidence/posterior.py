"""Evidence about a posterior: its statistics, draws from it, stages, or one draw that is kept."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics import Broadcast
from pacbayes._numerics.checks import check_between, check_count, check_inside_unit
from pacbayes._numerics.rounding import digits_up, round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, Share, take
from pacbayes._results.evidence.base import DRAWS, ENDLESS, FITTING, GAFFKE, SAMPLING, Evidence
from pacbayes._results.evidence.sample import SampleEvidence
from pacbayes._results.records import Profile
from pacbayes.bounds._betting import coin_betting_at
from pacbayes.bounds._draws import share_of_draws
from pacbayes.bounds._kl import recursive_step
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
    "centred-betting": Inequality(bounds.centred_betting, "sample_variance"),
    "split-kl": Inequality(bounds.split_kl, "shortfall"),
}

# Each method is the least of some inequalities, which share delta. The first keeps enough of it
# to beat Maurer's bound: from 9 rows in the two defaults, and from 72 in "kl-or-bennett".
_TENTH = Fraction(1, 10)
METHODS: dict[str, dict[str, Fraction]] = {
    "betting-or-bennett": {"coin-betting": 1 - _TENTH, "empirical-bennett": _TENTH},
    "centred-or-bennett": {"centred-betting": 1 - _TENTH, "empirical-bennett": _TENTH},
    "kl-or-bennett": {"pac-bayes-kl-xi": Fraction(2, 3), "empirical-bennett": Fraction(1, 3)},
    **{name: {name: Fraction(1)} for name in INEQUALITIES},
}


def resolve(method: str, n: int, *, estimated: bool = False) -> str:
    """The method's own name. ``estimated`` says that the statistics come from Monte Carlo."""
    name = PosteriorEvidence.method_named(method)
    if name != "auto":
        return name
    default = "centred-or-bennett" if estimated else "betting-or-bennett"
    return default if n >= 9 else "pac-bayes-kl-xi"


def extra_statistics(method: str) -> list[str]:
    """The statistics that a resolved method needs beside the risk."""
    needed = dict.fromkeys(INEQUALITIES[name].statistic for name in METHODS[method])
    return list(filter(None, needed))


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


_USERS_WORD = (
    Remark(
        "given-kl",
        "KL(posterior || prior) is at most the value that was given. It was not computed here.",
    ),
    Remark(
        "unseen-prior",
        "The prior was fixed before these rows were seen. Only the posterior may depend on them.",
    ),
    Remark(
        "independent-draws",
        "Given the rows, the draws are independent and each has the posterior's law, which the "
        "steps of one Markov chain do not. Their number and the posterior were fixed before they "
        "were drawn, and none was left out.",
    ),
)


@dataclass(frozen=True, kw_only=True)
class SampledEvidence(Evidence):
    """Independent draws from a posterior, each scored on all ``n`` rows.

    ``means`` holds each draw's mean loss, and ``variances`` four times its mean squared
    deviation from that. ``kl_div`` is the issuer's word.
    """

    METHODS = ("centred-or-bennett",)
    ASSUMES = (*_USERS_WORD, GAFFKE)
    GROWS = ("n",)

    kind: Literal["sampled-posterior"] = "sampled-posterior"
    n: int
    kl_div: float
    means: SampleEvidence
    variances: SampleEvidence

    def account(self, method: str, delta: float) -> Finding:
        """Gaffke's bound over the draws caps the posterior's two statistics on these rows."""
        share = share_of_draws(int(check_count(self.n, least=2)), int(check_count(self.means.n)))
        if self.variances.n != self.means.n:
            raise InputError("The means and the variances are not those of the same draws.")
        mean = take("Monte Carlo error of the mean loss", delta, share * Fraction(7, 8))
        spread = take("Monte Carlo error of the variance", delta, share / 8)
        capped = self._posterior(
            self.means.account("gaffke", mean.each).bound,
            self.variances.account("gaffke", spread.each).bound,
        )
        finding = capped.account(method, take("the rows", delta, 1 - share).each)
        return replace(finding, empirical=self.means.mean, shares=(*finding.shares, mean, spread))

    def _posterior(self, risk: float, spread: float) -> PosteriorEvidence:
        variance = min(round_up(spread / 4 * self.n / (self.n - 1)), 0.5)
        return PosteriorEvidence(n=self.n, risk=risk, sample_variance=variance, kl_div=self.kl_div)

    def asides(self) -> list[str]:
        """No loss shows that its matrix was transposed, so the claim says how it was read."""
        return [
            f"provided that these were {self.means.n:,} independent draws on {self.n:,} rows, that "
            "the prior was fixed before the rows were seen, and that the posterior's KL from it is "
            f"at most {digits_up(self.kl_div, 6)}"
        ]

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        exact = self._posterior(self.means.mean, self.variances.mean)
        yield DRAWS, exact.account(finding.method, delta).bound
        yield from exact.causes(finding, delta)


@dataclass(frozen=True, kw_only=True)
class RecursiveStage:
    """One stage of Recursive PAC-Bayes, scored on ``n`` rows with ``draws`` independent draws.

    The first stage has no gamma and one rate, its error rate. Each later one has the three rates
    of `bounds._kl.recursive_step`.
    """

    n: int
    kl_div: float
    gamma: float | None
    rates: tuple[float, ...]
    draws: int


@dataclass(frozen=True, kw_only=True)
class RecursiveEvidence(Evidence):
    """The stages in order. ``risk``, the last posterior's observed error, enters no bound."""

    METHODS = ("recursive",)

    kind: Literal["recursive"] = "recursive"
    risk: float
    stages: tuple[RecursiveStage, ...]

    def account(self, method: str, delta: float) -> Finding:
        """The bound on the last posterior's error rate."""
        count = len(self.stages)
        if not count or [len(stage.rates) for stage in self.stages] != [1] + [3] * (count - 1):
            raise InputError("The first stage needs one rate, and each later stage three.")
        rows = take("sampling of the rows, for each stage", delta, 1 - MONTE_CARLO_SHARE, count)
        draws = take("Monte Carlo error, for each rate", delta, MONTE_CARLO_SHARE, 3 * count - 2)

        first, *later = self.stages
        risk = bounds.chernoff_kl(first.rates[0], first.draws, draws.each)
        bound = bounds.pac_bayes_kl_xi(risk, first.kl_div, first.n, rows.each)
        for stage in later:
            gamma = float(check_inside_unit(stage.gamma or 0.0, "gamma"))
            rates = bounds.chernoff_kl(stage.rates, stage.draws, draws.each)
            bound = recursive_step(bound, gamma, rates, stage.kl_div, stage.n, rows.each)
        risk = float(check_between(self.risk, "risk"))
        return Finding(method=method, bound=bound, empirical=risk, n=first.n, shares=(rows, draws))

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        exact = tuple(replace(stage, draws=ENDLESS) for stage in self.stages)
        yield DRAWS, replace(self, stages=exact).account(finding.method, delta).bound
        fixed = tuple(replace(stage, kl_div=0.0) for stage in exact)
        yield FITTING, replace(self, stages=fixed).account(finding.method, delta).bound
        yield f"{SAMPLING}, over all stages", finding.empirical

    def enlarged(self, factor: int) -> Self:
        return replace(self, stages=tuple(replace(one, n=one.n * factor) for one in self.stages))


_NOT_CHOSEN = Remark(
    "one-draw",
    "The weights were drawn once, from random numbers that played no part in training, and were "
    "kept whatever came out. The confidence is over the rows and that draw.",
)


def complexity_of_a_draw(log_ratio: float) -> float:
    """The nats that one draw costs: s + ln 2 + 2 ln(1 + s), with s = max(0, ln r), rounded up.

    Let the prior P be fixed before the rows are seen, let h be drawn once from any posterior Q,
    and let r = dQ/dP at h. Let U(h, delta) be a bound for a fixed predictor that never rises with
    delta. Then U(h, delta / exp(nats)) holds with probability at least 1 - delta over the rows and
    the draw. Source: Blanchard and Fleuret, "Occam's Hammer" (2007), and docs/proofs.md.
    """
    excess = max(log_ratio, 0.0)
    return round_up(excess + math.log(2) + 2 * math.log1p(excess))


@dataclass(frozen=True, kw_only=True)
class DrawEvidence(Evidence):
    """The ``sample`` of the kept predictor's losses, and ln(posterior / prior) at that predictor.

    ``priors`` is the size of the grid from which the prior was picked on the same rows. With
    ``prior_scored``, the prior's mean was scored too, each of the two has half of delta, and the
    better was kept. Where that was the prior's mean, there is no ``log_ratio``.
    """

    METHODS = ("gaffke", "clopper-pearson")
    GROWS = ("sample",)

    kind: Literal["draw"] = "draw"
    log_ratio: float | None
    priors: int = 1
    prior_scored: bool = False
    sample: SampleEvidence

    def account(self, method: str, delta: float) -> Finding:
        picked = self.sample.candidates > 1 or self.sample.complexity
        if picked or (self.log_ratio is None and not self.prior_scored):
            raise InputError("The evidence is not that of one draw.")
        half = Fraction(1, 2) if self.prior_scored else 1
        grid = ", for each prior of the grid" if self.priors > 1 else ""
        draw = take(f"sampling of the rows and of one draw{grid}", delta, half, self.priors)
        mean = take("sampling of the rows, for the prior's mean", delta, half)
        if self.log_ratio is None:
            finding = self.sample.account(method, mean.each)
        else:
            paid = replace(self.sample, complexity=complexity_of_a_draw(self.log_ratio))
            finding = paid.account(method, draw.each)
        return replace(finding, shares=(draw, mean) if self.prior_scored else (draw,))

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        return [*self.sample.assumptions(method, counted), _NOT_CHOSEN]

    def facts(self) -> list[tuple[str, str]]:
        if self.log_ratio is None:
            return [("Kept", "the prior's mean, which had a lower bound than the draw")]
        return [("Kept", f"one draw, with ln(posterior / prior) = {self.log_ratio:,.1f}")]

    def profile(self) -> Profile:
        return self.sample.profile()

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        fixed = self.sample.account(finding.method, delta)
        yield "Training a posterior on the same rows", fixed.bound
        yield from self.sample.causes(fixed, delta)
