"""For each design of the package's table, ways to sample a finite population under it.

Samples are drawn with replacement, so every truth is a weighted sum over the population. A group's
size, a weight and a stratum all depend on the rows' losses. So a method that weighs rows wrongly is
biased, and one that counts them wrongly is too sure.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pacbayes._numerics import Bools, Floats, Ints
from validity.populations import Population

_LARGEST_GROUP = 20
_PREVALENCE = 0.1
# Signs that an honest sample shows now and then. A refusal would only spare the bound its check.
POLICY_SIGNS = ("weights-above-one",)


@dataclass(frozen=True, eq=False)
class Design:
    """``draw(rng, n)`` gives the rows of n observations, and the keywords that say how they came.

    ``weigh(inside)`` gives each row's weight in the truth that is claimed of the rows inside a
    subgroup. Only the share ``labelled`` of a sample has its values, and only the ``jobs`` take it.
    """

    name: str
    weigh: Callable[[Bools], Floats]
    draw: Callable[[np.random.Generator, int], tuple[Ints, dict[str, Any]]]
    labelled: float = 1.0
    jobs: tuple[str, ...] = ("audit", "certify", "compare")

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weigh(np.ones(len(values), dtype=bool))))

    def shown(self, values: Any) -> Any:
        """A sample's values, with NaN where nobody labelled the row."""
        known = np.arange(len(values)) < self.labelled * len(values)
        return values if known.all() else np.where(known, values, np.nan)


def _rows(population: Population) -> Iterator[Design]:
    yield Design("rows", lambda inside: 1.0 * inside, partial(_at_random, len(population)))


def _at_random(size: int, rng: np.random.Generator, n: int) -> tuple[Ints, dict[str, Any]]:
    return rng.integers(size, size=n), {}


def _groups(population: Population) -> Iterator[Design]:
    """Rows of like rank form groups, which are larger where the losses are small."""
    places = population.ranks // np.array([_LARGEST_GROUP, 10, 4])[population.tiers]
    groups = np.unique(population.tiers * len(population) + places, return_inverse=True)[1]
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]

    def draw(rng: np.random.Generator, n: int) -> Any:
        drawn = [members[group] for group in rng.integers(len(members), size=n)]
        return np.concatenate(drawn), {"groups": np.repeat(np.arange(n), list(map(len, drawn)))}

    yield Design("groups", lambda inside: _even(groups, inside), draw)


def _weights(population: Population) -> Iterator[Design]:
    (rows,), (groups,) = _rows(population), _groups(population)
    weights = _weights_of(population)
    for name, design in (("weights", rows), ("weights in groups", groups)):
        weighted = _with(design, name, weights=weights, max_weight=weights.max())
        yield replace(weighted, weigh=lambda inside, design=design: weights * design.weigh(inside))
    sized = _with(groups, "groups of a declared size", max_group_size=_LARGEST_GROUP)
    yield replace(sized, weigh=rows.weigh)


def _strata(population: Population) -> Iterator[Design]:
    tiers = population.tiers

    def draw(rng: np.random.Generator, n: int) -> Any:
        rows = _so_many_of_each(tiers, [n // 2, n // 3, n // 6], rng)
        return rows, {"strata": tiers[rows]}

    yield Design("strata", partial(_even, tiers), draw)


def _prevalence(population: Population) -> Iterator[Design]:
    """Half of the sample is positive, on purpose."""

    def draw(rng: np.random.Generator, n: int) -> Any:
        return _so_many_of_each(population.y, [n // 2] * 2, rng), {}

    for rows in _rows(population):
        yield from _restated(population, replace(rows, draw=draw))


def _weighted_prevalence(population: Population) -> Iterator[Design]:
    for design in (*_groups(population), next(_weights(population))):
        yield from _restated(population, design)


def _restated(population: Population, design: Design) -> Iterator[Design]:
    def weigh(inside: Bools) -> Floats:
        weights, shares = design.weigh(inside), np.array([1 - _PREVALENCE, _PREVALENCE])
        return weights * (shares / np.bincount(population.y, weights))[population.y]

    if population.y is not None and set(population.y) == {0, 1}:
        yield replace(_with(design, design.name, prevalence=_PREVALENCE), weigh=weigh)


def _policy(population: Population) -> Iterator[Design]:
    weights = _weights_of(population)
    for rows in _rows(population) if population.y is None else ():
        options = {"weights": weights / weights.mean(), "policy": True, "assume": POLICY_SIGNS}
        logged = _with(rows, "a policy", **options)
        yield replace(logged, weigh=lambda inside: weights * inside, jobs=("certify",))


def _judge(population: Population) -> Iterator[Design]:
    """People label a random sixth of the rows."""
    if population.y is not None:
        return
    scores, chance = population.X, np.random.default_rng(1).random(len(population))

    def draw(rng: np.random.Generator, n: int) -> Any:
        return _at_random(len(population), rng, 6 * n)

    for name, verdicts in {
        "a lenient judge": np.where(chance < 0.2, 1, scores),
        "a judge on another scale": np.round(10 * scores + 3 * chance),
        "a judge that is never wrong": scores,
        "a useless judge": np.round(4 * chance),
    }.items():
        design = Design(name, lambda inside: 1.0 * inside, draw, 1 / 6, ("audit", "certify"))
        yield _with(design, name, judge=verdicts, assume="labels-not-random")


def _with(design: Design, name: str, **more: Any) -> Design:
    """The design with more keywords. An array holds a value for each row of the population."""

    def draw(rng: np.random.Generator, n: int) -> Any:
        rows, options = design.draw(rng, n)
        return rows, options | {
            key: x[rows] if isinstance(x, np.ndarray) else x for key, x in more.items()
        }

    return replace(design, name=name, draw=draw)


def _even(labels: Ints, inside: Bools) -> Floats:
    """Weights under which each label weighs the same, spread over its rows that are inside."""
    return np.asarray(inside / np.maximum(np.bincount(labels, inside), 1)[labels])


def _so_many_of_each(labels: Ints, sizes: list[int], rng: np.random.Generator) -> Ints:
    return np.concatenate([rng.choice(np.flatnonzero(labels == k), n) for k, n in enumerate(sizes)])


def _weights_of(population: Population) -> Floats:
    unweighted = np.random.default_rng(2).random(len(population)) < 0.1
    return np.where(unweighted, 0, np.array([1, 2.5, 4])[population.tiers])


# By the design's name in the package. Each gives nothing for a population that it does not suit.
DESIGNS: dict[str, Callable[[Population], Iterator[Design]]] = {
    "rows": _rows,
    "groups": _groups,
    "weights": _weights,
    "strata": _strata,
    "prevalence": _prevalence,
    "weighted prevalence": _weighted_prevalence,
    "policy": _policy,
    "judge": _judge,
}


def design_named(population: Population, name: str) -> Design:
    """The first of that name."""
    designs = (design for build in DESIGNS.values() for design in build(population))
    return next(design for design in designs if design.name == name)
