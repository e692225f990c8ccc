"""A leaderboard in words. `verify` builds the claim again: it is part of the format."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING

from pacbayes._results.display import Summary
from pacbayes._results.gate import strictness
from pacbayes._results.scope import Scope, confidence

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pacbayes._results.leaderboard.board import Leaderboard, Standing, TaskScore

RANKS = (
    "A model's true rank lies in its range. Models are compared question by question, so one can "
    "be certified better although the two intervals overlap."
)
GAPS = (
    "The intervals and ranks hold whatever the missing values would have been: each counts as the "
    "worst for its model, and as the best where another model is said to beat it."
)
_TASKS_SHOWN = 8


def claim(scope: Scope, models: int, delta: float) -> str:
    quantity = ("clipped " if scope.clipped is not None else "") + scope.quantity
    added = [*(["lower is better"] if scope.side == "upper" else []), *scope.restrictions()]
    return (
        f"With {confidence(delta)} confidence, all intervals and ranks of these {models:,} models "
        f"hold together, for the expected {quantity} on {scope.covers()}"
        + (f" ({'; '.join(added)})." if added else ".")
    )


def summary(board: "Leaderboard") -> Summary:
    """What is shown of a leaderboard."""
    tasks = [task.name for task in board.models[0].tasks] if board.models else []
    shown = tasks if len(tasks) <= _TASKS_SHOWN else []
    places, coarse = places_for(board.models), places_for(task_scores(board), 2)
    rows = [
        [ranks(one), one.name, *figures(one, places)]
        + [figures(task, coarse)[0] for task in one.tasks[: len(shown)]]
        for one in board.models
    ]
    by_task = (
        f"{'By task, this shows the observed values. ' if shown else ''}The intervals on the "
        f"{len(tasks):,} tasks are in the report (--out DIR) and in the JSON."
    )
    pairs = math.comb(len(board.models), 2)
    return Summary(
        title="Leaderboard",
        headline=board.claim,
        table=[["rank", "model", "observed", "at least", "at most", *shown], *rows],
        facts=[
            (f"{board.scope.noun.capitalize()} counted", f"{board.n:,}"),
            ("Pairs ordered", f"{board.ordered_pairs:,} of {pairs:,}"),
        ],
        findings=[RANKS, *([GAPS] if board.scope.charged else []), *([by_task] if tasks else [])],
        gate=strictness(board.strict, board.warnings),
        cautions=board.warnings,
    )


def task_scores(board: "Leaderboard") -> list["TaskScore"]:
    return [task for model in board.models for task in model.tasks]


def ranks(model: "Standing") -> str:
    best, worst = model.best_rank, model.worst_rank
    return str(best) if best == worst else f"{best} to {worst}"


def places_for(scores: "Sequence[Standing | TaskScore]", digits: int = 3) -> int:
    """The decimal places that show so many digits of the figures, and one of a usual margin."""
    widths = sorted(one.upper - one.lower for one in scores) or [1.0]
    size = max((max(abs(one.lower), abs(one.upper)) for one in scores), default=1.0)
    finest = min(size * 10.0**-digits, widths[len(widths) // 2] / 2)
    return max(-math.floor(math.log10(min(max(finest * 10, 1e-300), 1e300)) - 1e-9), 0)


def figures(score: "Standing | TaskScore", places: int) -> tuple[str, str, str]:
    """The observed value, and the ends rounded outward."""

    def rounded(value: float, way: str) -> str:
        step = Decimal(1).scaleb(-places)
        return f"{Decimal(repr(value)).quantize(step, way, Context(prec=700)) + 0:f}"

    return (
        rounded(score.observed, ROUND_HALF_EVEN),
        rounded(score.lower, ROUND_FLOOR),
        rounded(score.upper, ROUND_CEILING),
    )
