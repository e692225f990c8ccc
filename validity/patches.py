"""The package with every bound replaced, to show that the checks look at the real ones."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any
from unittest import mock

import numpy as np

from pacbayes._results.audit import spreads, walks
from pacbayes._results.evidence import Evidence
from pacbayes._results.evidence.ranks import Leads, Scoring
from pacbayes._results.measurement import Ranks
from pacbayes.bounds import _contrast
from pacbayes.bounds import _walk as walk
from validity import formulas

# The share of the observed loss that a patched bound gives.
PATCHES = {"zero": 0.0, "observed": 1.0}


@contextmanager
def patched(name: str | None) -> Iterator[None]:
    """Within it every bound on a loss is 0, or the observed loss. None changes nothing."""
    with ExitStack() as stack:
        for patch in _patches(PATCHES[name]) if name else ():
            stack.enter_context(patch)
        yield


def _patches(share: float) -> Iterator[Any]:
    real = Evidence.prove

    def prove(evidence: Evidence, method: str, delta: float) -> Any:
        finding = real(evidence, method, delta)
        return replace(finding, bound=share * finding.empirical)

    def quantile(ranks: Ranks, side: str, _: float) -> float:
        return ranks.observed if share else 0.0 if side == "upper" else np.inf

    def two_proportions(
        errors: Any, sizes: Any, combine: Any, _: float, floor: float = 0, *__: Any
    ) -> float:
        return max(share * float(combine(*np.divide(errors, np.maximum(sizes, 1)))), floor)

    def limits(scoring: Scoring, models: int, _: float) -> Any:
        return np.array([scoring.observed(models), 1 - scoring.observed(models)])

    def log_p(leads: Leads, _: Scoring, models: int, *__: Any) -> Any:
        found = np.zeros((models, models))
        found[leads.firsts, leads.seconds] = -np.inf
        return found

    yield mock.patch.object(Scoring, "limits", limits)
    yield mock.patch.object(Leads, "log_p", log_p)

    def share_is_below(bad: int, good: int, limit: float, _: float) -> bool:
        return share * bad < limit * (bad + good)

    yield mock.patch.object(walk, "share_is_below", share_is_below)
    yield mock.patch.object(walks, "two_proportions", two_proportions)
    yield mock.patch.object(Evidence, "prove", prove)
    yield mock.patch.object(Ranks, "limit", quantile)
    yield mock.patch.object(spreads, "two_proportions", two_proportions)
    yield mock.patch.object(_contrast, "gamma_shortfall", lambda top, *_: 0 * top)
    functions = {name: _first_statistic(one, share) for name, one in formulas.BOUNDS.items()}
    yield mock.patch.dict(formulas.BOUNDS, functions)


def _first_statistic(bound: Callable[..., Any], share: float) -> Callable[..., Any]:
    @wraps(bound)
    def observed(*arguments: Any, **named: Any) -> Any:
        given = inspect.signature(bound).bind(*arguments, **named).arguments
        if "losses" in given:
            return share * np.average(given["losses"], weights=given.get("counts"))
        first = next(iter(given.values()))
        return share * (first / given["n"] if "errors" in given else first)

    return observed
