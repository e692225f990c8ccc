"""Bounds from a few statistics: every one that they allow, and the rows that a margin needs."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pacbayes import bounds
from pacbayes._claims.summaries import GRID
from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import (
    check_above,
    check_between,
    check_choice,
    check_count,
    check_delta,
    check_range,
)
from pacbayes._numerics.rounding import round_up
from pacbayes._results import Side
from pacbayes._results.budget import take
from pacbayes._results.evidence import posterior
from pacbayes.bounds._gaffke import gaffke_quantile
from pacbayes.bounds._holdout import binomial_limit
from pacbayes.bounds._strata import stratified

_FLAGS = {
    "sample_variance": "--variance",
    "second_moment": "--second-moment",
    "shortfall": "--shortfall",
}


@dataclass(frozen=True)
class Statistics:
    """What the user has. Without a KL they are those of one fixed predictor."""

    risk: float
    n: int
    kl_div: float | None
    sample_variance: float | None
    second_moment: float | None
    shortfall: float | None


@dataclass(frozen=True)
class Line:
    """A bound, or in its remark what it lacks."""

    method: str
    bound: float | None
    remark: str = ""


def side_by_side(given: Statistics, delta: float, method: str | None) -> list[Line]:
    """The bounds for one fixed predictor, if there is no KL, then the PAC-Bayes bounds."""
    delta = check_delta(delta)
    check_count(given.n, least=1 if given.sample_variance is None else 2)
    check_between(given.risk, "risk")
    lines = [] if given.kl_div is not None else _for_a_fixed_predictor(given, delta)
    kl_div = 0.0 if given.kl_div is None else given.kl_div
    statistics = vars(given) | {"kl_div": kl_div, "second_moment": _second_moment(given)}
    for name in posterior.METHODS:
        if absent := [key for key in posterior.extra_statistics(name) if statistics[key] is None]:
            lines.append(Line(name, None, f"needs {' and '.join(map(_FLAGS.__getitem__, absent))}"))
        else:
            value = float(posterior.evaluate(name, statistics, given.n, delta))
            lines.append(Line(name, value, "vacuous" if value >= 1 else ""))
    if method is None:
        return lines
    names = [line.method for line in lines]
    aliases = dict(posterior.PosteriorEvidence.ALIASES)
    aliases |= {"kl": "chernoff-kl"} if given.kl_div is None else {}
    name = check_choice(method, "method", [*names, *aliases])
    chosen = lines[names.index(aliases.get(name, name))]
    if chosen.bound is None:
        raise InputError(f"{chosen.method} {chosen.remark}.")
    return [chosen]


def _second_moment(given: Statistics) -> float | None:
    """For one fixed predictor it follows from the variance; for a posterior it does not."""
    if given.second_moment is None and given.kl_div is None and given.sample_variance is not None:
        spread = given.sample_variance * (given.n - 1) / given.n
        return min(round_up(given.risk**2 + spread), 1.0)
    return given.second_moment


def _for_a_fixed_predictor(given: Statistics, delta: float) -> list[Line]:
    risk, n, variance = given.risk, given.n, given.sample_variance
    errors = min(math.ceil(risk * n * (1 - 2.0**-50)), n)
    binary = f"only if every loss is 0 or 1 ({errors:,} errors)"
    return [
        Line("clopper-pearson", bounds.clopper_pearson(errors, n, delta), binary),
        Line("chernoff-kl", bounds.chernoff_kl(risk, n, delta)),
        Line("hoeffding", bounds.hoeffding(risk, n, delta)),
        Line("maurer-pontil", None, f"needs {_FLAGS['sample_variance']}")
        if variance is None
        else Line("maurer-pontil", bounds.maurer_pontil(risk, variance, n, delta)),
    ]


_MOST_ROWS = 10**15


def plan(
    margin: float = 0.0,
    *,
    loss_range: tuple[float, float],
    mean: float | None = None,
    std: float | None = None,
    delta: float = 0.05,
    candidates: int = 1,
    side: Side = "upper",
    power: float | None = None,
    disagreement: float | None = None,
    one_sided: bool = False,
    no_worse_than: float | None = None,
    pooled: bool = False,
) -> int:
    """The rows (or groups) that `certify` needs for a margin, or with ``power``, `compare`.

    Either answer is a forecast: a sample that turns out more spread needs more rows.

    Parameters
    ----------
    margin : float
        The wanted gap between the observed mean and the bound. With ``power`` it is the true
        gap between two models.
    mean, std : float, optional
        What you expect of the losses, in their units; whichever is left out is taken at its worst.
        The answer is for a sample that shows those figures and is otherwise least favourable, with
        all its spread in a few worst-case rows.
    power : float, optional
        The wanted chance that `compare` gives the verdict "better", such as 0.8.
    disagreement : float, optional
        With ``power``, for right-or-wrong results: the share of the rows that exactly one of
        the two gets right. For other values give ``std``, the deviation of the rows' differences.
    one_sided : bool
        With ``power``: plan for the one-sided bound to pass zero, and not for the verdict.
    no_worse_than : float, optional
        Plan for the gate that shows any fall to be smaller than this. ``margin`` is then the true
        gain, which may be 0 or a smaller fall, and ``power`` is 0.8 unless given.
    pooled : bool
        With ``power``: plan for the method "stratified", which is proved for tasks of fixed sizes.

    Examples
    --------
    >>> plan(0.01, loss_range=(0, 1), mean=0.1)
    2704
    >>> plan(0.02, loss_range=(0, 1), power=0.8, disagreement=0.15)
    3078
    >>> plan(no_worse_than=0.02, loss_range=(0, 1), disagreement=0.1)
    1698
    """
    (low, high), delta = check_range(loss_range, "loss_range"), check_delta(delta)
    upper = check_choice(side, "side", ("upper", "lower")) == "upper"
    best, worst = (low, high) if upper else (high, low)
    if power is None and no_worse_than is None:
        flags = {"one_sided": one_sided or None, "pooled": pooled or None}
        _refuse("a comparison (--difference D, power=)", disagreement=disagreement, **flags)
        level = take("plan", delta, parts=candidates).each
        suffices = _for_margin(margin, best, worst, mean, std, level)
    else:
        _refuse("one model's margin", mean=mean, candidates=None if candidates == 1 else candidates)
        fall = float(check_between(no_worse_than or 0.0, "no-worse-than", 0, high - low))
        check_above(margin, "difference", 0.0 - fall)
        law = _differences(margin, high - low, std, disagreement)
        level = delta if one_sided or no_worse_than is not None else delta / 2
        limit = (1 + fall / (high - low)) / 2
        suffices = _for_power(*law, limit, level, 0.8 if power is None else power, pooled)
    enough = 1
    while not suffices(enough):
        enough *= 2
        if enough > _MOST_ROWS:
            wanted = f"{'margin' if power is None else 'difference'} of {margin:g}"
            raise InputError(
                f"A {wanted} is out of reach in a range of {high - low:g}. "
                "Ask for a wider one, or declare a narrower range."
            )
    return bisect_left(range(enough), True, lo=enough // 2 + 1, key=suffices)


def _refuse(other: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{name.replace('_', '-')} goes with {other}. Leave it out.")


def _for_margin(
    margin: float, best: float, worst: float, mean: float | None, std: float | None, delta: float
) -> Callable[[int], bool]:
    low, high = sorted((best, worst))
    wanted = float(check_above(margin, "margin", 0.0)) / (high - low)
    if std is not None:  # Losses between the ends of the range are rounded up to the grid.
        wanted -= 1 / GRID
    if mean is None:
        means = np.linspace(0, 0.5, 26)
    else:
        value = check_between(mean, "mean", low, high)
        means = np.atleast_1d((value - best) / (worst - best))
    spread = 0.5 if std is None else float(check_between(std, "std", 0, high - low)) / (high - low)
    # Losses at two points, of which one is the worst: `gap` below the mean, and 1.
    gap = np.minimum(spread**2 / np.maximum(1 - means, 1e-300), means)
    width = np.maximum(1 - means + gap, 1e-300)

    def suffices(n: int) -> bool:
        top = binomial_limit(n * gap / width, np.asarray(float(n)), np.asarray(delta))
        return bool(np.max(width * top - gap) <= wanted)

    return suffices


def _differences(
    difference: float, width: float, std: float | None, disagreement: float | None
) -> tuple[Floats, Floats]:
    """The law of a row's difference as `compare` scales it, where 1/2 is a tie and 1 the worst."""
    lead = float(check_between(difference, "difference", -width, width)) / width
    if std is None:
        share = 1.0 if disagreement is None else disagreement
        if check_between(share, "disagreement") < abs(lead) * (1 - 1e-12):
            raise InputError(
                f"Models that differ by {difference:g} disagree on a share of at least "
                f"{abs(lead):g}."
            )
        return np.array([0, 0.5, 1]), np.abs([share + lead, 2 - 2 * share, share - lead]) / 2
    if disagreement is not None:
        raise InputError("Give the disagreement or std, and not both.")
    mean, spread = (1 - lead) / 2, float(check_between(std, "std", 0, width)) / (2 * width)
    gap = min(spread**2 / (1 - mean), mean)
    return np.array([mean - gap + 1 / GRID, 1]), np.array([1 - mean, gap]) / (1 - mean + gap)


def _for_power(
    losses: Floats, chances: Floats, limit: float, delta: float, power: float, pooled: bool
) -> Callable[[int], bool]:
    """Whether the bound passes the ``limit`` on the sample whose luck is the (1 -
    power)-quantile."""
    if not 0.5 <= power < 1:
        raise InputError(f"power must be at least 0.5 and below 1, such as 0.8; got {power:g}.")
    gaps, z = losses - chances @ losses, float(ndtri(power))
    variance, third = float(chances @ gaps**2), float(chances @ gaps**3)
    slope = chances * gaps / variance if variance else 0 * gaps
    # Cornish and Fisher's term for the skew, and half the step between two sums.
    extra = max(third / (variance or 1) * (z**2 - 1) / 6, 0) + np.diff(losses).min() / 2

    def suffices(n: int) -> bool:
        counts = np.maximum(n * chances + slope * (z * math.sqrt(n * variance) + extra), 0)
        seen = counts > 0
        sample = losses[seen], counts[seen] * n / counts.sum()
        if pooled:
            return stratified([sample], np.ones(1), delta) < limit
        return gaffke_quantile(*sample, delta) < limit

    return suffices
