"""An audit's claims and verdicts beside their mutants, for any check that issues one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools
from validity.designs import Design
from validity.limits import SMALL_DELTA, Limit
from validity.populations import Population
from validity.truths import BOTTOMS, LOWER_IS_BETTER, TOPS

# A public function with one sample filled in. It takes ``delta``, and what to measure.
Auditor = Callable[..., pb.Audit]
# By a claim's metric and subgroup.
Truths = Mapping[tuple[str, str | None], float]

SIDES = ("lower", "upper")
_ROWS, _INSIDE = 120, 1e-9


@dataclass(frozen=True, eq=False)
class Audited:
    """Some metrics of a population under a design, perhaps ``by`` some columns of subgroups."""

    population: Population
    design: Design
    metrics: Sequence[str]
    by: Sequence[str] = ()

    def sample(self, rng: np.random.Generator) -> Auditor:
        population = self.population
        rows, options = self.design.draw(rng, 2 * _ROWS if self.by else _ROWS)
        if self.by:
            options["by"] = {column: population.subgroups[column][rows] for column in self.by}
        if any(name.endswith(("-change", "-wins")) for name in self.metrics):
            options["baseline"] = self.design.shown(population.baseline[rows])
            if "judge" in options:
                options["judge"] = np.c_[options["judge"], population.baseline[rows]]
        return partial(population.audit, rows, self.design.shown(population.X[rows]), **options)

    @cached_property
    def truths(self) -> Truths:
        """On all rows and, with subgroups, on each, on the worst, and of the largest gap."""
        population, truths = self.population, {}
        for name in self.metrics:

            def on(inside: Bools, name: str = name) -> float:
                return population.truth(name, self.design.weigh(inside))

            truths[name, None], columns = on(np.ones(len(population), dtype=bool)), []
            for column in self.by:
                labels, prefix = population.subgroups[column], f"{column}=" * (len(self.by) > 1)
                columns.append({(name, f"{prefix}{k}"): on(labels == k) for k in np.unique(labels)})
                truths |= columns[-1]
            if values := [list(column.values()) for column in columns]:
                worst = np.max if guarded_side(name) == "upper" else np.min
                truths[f"{name}-worst", None] = worst(np.concatenate(values))
                truths[f"{name}-gap", None] = max(map(np.ptp, values))
        return truths


def guarded_side(name: str) -> str:
    return (
        "upper"
        if _stem(name).removesuffix("-change").partition("@")[0] in LOWER_IS_BETTER
        else "lower"
    )


def each_side(audit: Auditor, truths: Mapping[str, float], delta: float) -> dict[Any, Bools]:
    """Each side of each metric, as a gate bounds it: on its own, at the whole of delta.

    The limits are all but surely met, which saves the forecast of the rows that would settle them.
    """
    misses = {}
    for side in SIDES:
        names = [name for name in truths if side in _gated_sides(name)]
        require = [f"{n}>={_bottom(n)}" if side == "lower" else f"{n}<={_top(n)}" for n in names]
        results = with_looser(audit, delta, require=require) if names else ()
        for name in names:
            limit = limit_of(*(result[name] for result in results), side)
            misses[name, side] = limit.misses(truths[name])
    return misses


def all_together(audit: Auditor, truths: Truths, delta: float, **asked: Any) -> Bools:
    """Whether any side of any claim is false."""
    result, loose = with_looser(audit, delta, **asked)
    misses = [
        limit_of(claim, looser, side).misses(truths[claim.metric, claim.subgroup])
        for claim, looser in zip(result.claims, loose.claims, strict=True)
        for side in SIDES
    ]
    return np.any(misses, axis=0)


def statuses(audit: Auditor, require: Iterable[str], delta: float) -> np.ndarray:
    """Variants by requirements: "met", "refuted" or "undecided".

    Half a margin clears a limit exactly if the whole margin clears one that is twice as far away.
    """
    result, loose = with_looser(audit, delta, require=require)
    pairs = [(one, result[one.metric, one.subgroup].observed) for one in result.requirements]
    farther = [
        str(
            replace(
                one, limit=np.clip(2 * one.limit - observed, _bottom(one.metric), _top(one.metric))
            )
        )
        for one, observed in pairs
    ]
    return np.array(
        [
            [one.status for one in result.requirements],
            ["met" if one.admits(observed) else "refuted" for one, observed in pairs],
            [one.status for one in audit(require=farther, delta=delta).requirements],
            [one.status for one in loose.requirements],
        ]
    )


def with_looser(issue: Callable[..., Any], delta: float, **asked: Any) -> tuple[Any, Any]:
    """The result, and that at four times delta."""
    result = issue(delta=delta, **asked)
    return result, result if delta <= SMALL_DELTA else issue(delta=4 * delta, **asked)


def limit_of(claim: Any, loose: Any, side: str) -> Limit:
    """One side of a claim. Where nothing was observed, the bound stands for that too."""
    bound = getattr(claim, side)
    observed = bound if claim.observed is None else claim.observed
    return Limit(observed, bound, getattr(loose, side), side)


def _gated_sides(name: str) -> Sequence[str]:
    """The other side of the worst or of a gap is left to the table's checks."""
    if name.endswith("-worst"):
        return [guarded_side(name)]
    return ["upper"] if name.endswith("-gap") else SIDES


def _stem(name: str) -> str:
    return name.removesuffix("-worst").removesuffix("-gap")


def _top(name: str) -> float:
    """Just under the greatest value that the metric can have."""
    return TOPS.get(_stem(name).removesuffix("-change"), 1.0) * (1 - _INSIDE)


def _bottom(name: str) -> float:
    """Just over the least."""
    least = -_top(name) if _stem(name).endswith("-change") else BOTTOMS.get(_stem(name), 0.0)
    return least + _INSIDE
