"""Every bound that a few statistics allow."""

import math
from dataclasses import dataclass

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_choice, check_count, check_delta
from pacbayes._numerics.rounding import round_up
from pacbayes._results.evidence import posterior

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
    statistics = {
        **vars(given),
        "kl_div": given.kl_div if given.kl_div is not None else 0.0,
        "second_moment": _second_moment(given),
    }
    for name in posterior.METHODS:
        if absent := [key for key in posterior.extra_statistics(name) if statistics[key] is None]:
            lines.append(Line(name, None, f"needs {' and '.join(map(_FLAGS.__getitem__, absent))}"))
        else:
            value = float(posterior.evaluate(name, statistics, given.n, delta))
            lines.append(Line(name, value, "vacuous" if value >= 1 else ""))
    if method is None:
        return lines
    names = [line.method for line in lines]
    aliases = {
        **posterior.PosteriorEvidence.ALIASES,
        **({"kl": "chernoff-kl"} if given.kl_div is None else {}),
    }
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
