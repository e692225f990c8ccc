"""The charts on a leaderboard's page."""

from itertools import groupby
from typing import Any

from pacbayes._report.intervals import Axis
from pacbayes._results import Leaderboard
from pacbayes._results import board as wording
from pacbayes._results.scope import confidence

_TASKS_A_TABLE = 7
_NAMED_ROWS = 60


def contents(board: Leaderboard) -> dict[str, Any]:
    """What the template needs."""
    models, places = board.models, wording.places_for(board.models)
    axis = Axis.over([end for one in models for end in (one.lower, one.upper)], board.scope.range)
    intervals = [
        axis.interval(
            f"{number}. {one.name}",
            (wording.ranks(one), *wording.figures(one, places)),
            (one.lower, one.observed, one.upper),
            strong=one.best_rank == 1,
        )
        for number, one in enumerate(models, 1)
    ]
    return {
        "axis": axis,
        "intervals": intervals,
        "tables": _tables(board),
        "runs": _runs(board),
        "named": len(models) <= _NAMED_ROWS,
        "ranks": wording.RANKS,
        "gaps": wording.GAPS if board.scope.charged else "",
    }


def plot_contents(board: Leaderboard) -> dict[str, Any]:
    """What the plot needs as a file of its own. Its left margin fits the longest name."""
    names = [model.name.translate({0xFFFE: "?", 0xFFFF: "?"}) for model in board.models]  # No XML.
    how = "one at a time" if board.each else "together"
    return contents(board) | {
        "names": names,
        "left": 20 + 7 * max(map(len, names)),
        "claim": board.claim,
        "label": f"{board.scope.quantity}: {confidence(board.delta)} intervals, which hold {how}",
    }


def _tables(board: Leaderboard) -> list[dict[str, Any]]:
    """The table by task, in parts that fit a page. A cell's shade is its share of the range."""
    places, count = wording.places_for(wording.task_scores(board), 2), len(board.models[0].tasks)
    low, high = board.scope.range
    worst = low if board.scope.side == "lower" else high
    width = -(-count // -(-count // _TASKS_A_TABLE)) if count else 1

    def shade(observed: float | None) -> float:
        return 0.0 if observed is None else abs(observed - worst) / (high - low)

    return [
        {
            "tasks": board.models[0].tasks[start : start + width],
            "rows": [
                [
                    (*wording.figures(task, places), shade(task.observed))
                    for task in model.tasks[start : start + width]
                ]
                for model in board.models
            ],
        }
        for start in range(0, count, width)
    ]


def _runs(board: Leaderboard) -> list[tuple[int, int, int]]:
    """For each unbroken run of models that one beats: its row, the first column, and how many."""
    found = []
    for row, model in enumerate(board.models):
        beaten, start = set(model.beats), 0
        for beats, run in groupby(one.name in beaten for one in board.models):
            length = len(list(run))
            if beats:
                found.append((row, start, length))
            start += length
    return found
