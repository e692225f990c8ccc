"""`leaderboard`: its ranks, and its intervals, among models that tie or nearly do."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from validity.audits import SIDES, limit_of, with_looser
from validity.checks import Check, simulated
from validity.designs import DESIGNS, Design
from validity.laws import UNIT
from validity.limits import ROUNDING
from validity.populations import COINS

_ROWS = 150
_EASE = np.array([0.75, 0.5, 0.25])[COINS.tiers]
# Each model's expected score on each row of the population. A sample's scores are drawn afresh.
_FIELDS = {
    "equal models": np.tile(_EASE, (5, 1)),
    "near ties": _EASE + 0.003 * np.arange(4)[:, None],
    "rare failures": np.full((3, len(COINS)), 0.98),
}


def under_design(name: str) -> Iterator[Check]:
    for design in DESIGNS[name](COINS):
        for law, field, by, gaps in (
            *((law, field, (), False) for law, field in _FIELDS.items()),
            ("equal models, by two columns", _FIELDS["equal models"], COINS.subgroups, False),
            ("equal models, one with gaps", _FIELDS["equal models"], (), True),
        ):
            trial = partial(_trial, design, field, dict(by), gaps)
            yield simulated(f"leaderboard: {name}", law, trial, runs=2)


def _trial(
    design: Design, field: Floats, by: Any, gaps: bool, rng: np.random.Generator, delta: float
) -> dict[str, Bools]:
    """The last model's scores are graded. With ``gaps`` the first lacks half of its failures."""
    rows, options = design.draw(rng, _ROWS)
    scores = 1.0 * (rng.random((len(field), len(rows))) < field[:, rows])
    scores[-1] = (scores[-1] + 3 * field[-1, rows]) / 4
    if gaps:
        scores[0, (scores[0] == 0) & (rng.random(len(rows)) < 0.5)] = np.nan
        options["missing"] = "worst"
    insides = {"": np.ones(len(COINS), dtype=bool)}
    if "strata" in options:  # Each stratum has its intervals too.
        insides |= {str(tier): tier == COINS.tiers for tier in range(3)}
    for column, labels in by.items():
        options.setdefault("by", {})[column] = labels[rows]
        insides |= {f"{column}={label}": labels == label for label in np.unique(labels)}
    truths = {task: np.average(field, 1, design.weigh(inside)) for task, inside in insides.items()}
    rank = partial(pb.leaderboard, scores.T, score_range=UNIT, **options)
    board, loose = with_looser(rank, delta)
    intervals = [
        limit_of(ours, looser, side).misses(truths[task][int(model.name)])
        for model, other in zip(board.models, loose.models, strict=True)
        for task, ours, looser in [
            ("", model, other),
            *((a.name, a, b) for a, b in zip(model.tasks, other.tasks, strict=True)),
        ]
        for side in SIDES
    ]
    means = truths[""][[int(model.name) for model in board.models]]
    observed = np.array([model.observed for model in board.models])
    # A test has no margin to halve, so the third mutant takes a quarter of delta's nats.
    half = rank(delta=min(delta**0.25, 0.5))
    orders = _order(board), observed[:, None] > observed, _order(half), _order(loose)
    ranks = np.array([(order & (means[:, None] <= means + ROUNDING)).any() for order in orders])
    return {"ranks": ranks, "ranks and intervals": ranks | np.any(intervals, axis=0)}


def _order(board: pb.Leaderboard) -> Bools:
    return np.array([[other.name in one.beats for other in board.models] for one in board.models])
