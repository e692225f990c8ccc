"""`leaderboard`: its ranks, and its intervals, among models that tie or nearly do."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import pacbayes as pb
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results.board import issue_leaderboard
from validity.checks import Check, simulated
from validity.laws import SPIKES, UNIT, Law, bernoulli
from validity.limits import ROUNDING, Limit

_EASY, _HARD, _FAIR = bernoulli(0.75), bernoulli(0.25), bernoulli(0.5)
_GRADED = Law.of("graded", {0.125: 0.25, 0.5: 0.5, 0.875: 0.25})
_CROSSED = [[_EASY, _HARD, _GRADED, _FAIR], [_HARD, _EASY, _GRADED, _FAIR]]
# The keyword that names the tasks, their sizes, and for each task each model's law.
_FIELDS = {
    "equal models": (None, [80], [[_FAIR] * 4 + [_GRADED] * 2]),
    "near ties": (None, [200], [[bernoulli(0.3 + 0.003 * at) for at in range(5)]]),
    "rare spikes": (None, [60], [[SPIKES, SPIKES, Law.of("steady", {SPIKES.mean: 1})]]),
    "pooled tasks": ("by", [70, 70], _CROSSED),
    "strata": ("strata", [30, 120], _CROSSED),
}


def checks() -> Iterator[Check]:
    for name, field in _FIELDS.items():
        yield simulated("leaderboard", name, partial(_trial, *field), runs=4)


def _trial(
    design: str | None,
    sizes: list[int],
    laws: list[list[Law]],
    rng: np.random.Generator,
    delta: float,
) -> dict[str, Bools]:
    """Pooled tasks are of one size here, so the truth is the plain average in every design."""
    parts = [[law.draw(rng, n) for law in task] for n, task in zip(sizes, laws, strict=True)]
    tasks = {design: np.repeat(np.arange(len(sizes)), sizes)} if design else {}
    board = pb.leaderboard(np.hstack(parts).T, score_range=UNIT, delta=delta, **tasks)
    return all_together(board, np.array([[law.mean for law in task] for task in laws]))


def all_together(board: pb.Leaderboard, means: Floats) -> dict[str, Bools]:
    """``means`` is tasks by models, each named by its number."""
    names = [model.name for model in board.models]
    loose = issue_leaderboard(
        names, board.scorings, board.leads, board.scope, delta=4 * board.delta
    )
    truths = np.vstack([means.mean(axis=0), means])[:, list(map(int, names))].T
    observed = _figures(board, "observed")
    truths = truths[:, : observed.shape[1]]
    intervals = np.any(
        [
            Limit(observed, _figures(board, side), _figures(loose, side), side).misses(truths)
            for side in ("lower", "upper")
        ],
        axis=(0, 2, 3),
    )
    no_better = truths[:, :1] <= truths[:, 0] + ROUNDING
    ahead = observed[:, :1] > observed[:, 0]
    # A test has no margin to halve, so the third mutant takes a quarter of delta's nats.
    half = issue_leaderboard(
        names, board.scorings, board.leads, board.scope, delta=board.delta**0.25
    )
    orders = _order(board), ahead, _order(half), _order(loose)
    ranks = np.array([(order & no_better).any() for order in orders])
    return {"ranks": ranks, "ranks and intervals": ranks | intervals}


def _figures(board: pb.Leaderboard, name: str) -> Floats:
    return np.array([[getattr(one, name) for one in (m, *m.tasks)] for m in board.models])


def _order(board: pb.Leaderboard) -> Bools:
    return np.array([[other.name in one.beats for other in board.models] for one in board.models])
