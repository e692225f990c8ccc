"""The charts of a monitor's batches against their limits."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pacbayes._monitor import wording
from pacbayes._monitor.state import History
from pacbayes._report.intervals import Axis

_MOST_CHARTS = 24
_MOST_POINTS = 300
_LISTED_BATCHES = 20


@dataclass(frozen=True)
class _Point:
    """Places are percentages of the chart, from its left and from its foot."""

    x: float
    y: float
    beyond: bool
    title: str


@dataclass(frozen=True)
class _Chart:
    title: str
    quantity: str
    axis: Axis
    limit: float
    upper: bool
    points: list[_Point]
    change: float | None
    alarm: float | None


def contents(history: History) -> dict[str, Any]:
    """What the template needs."""
    tracks, log = history.state.tracks, history.log
    across = Axis.over([0, max(history.n, 4)], (0, 1))
    order = sorted(range(len(tracks)), key=lambda at: _urgency(history, at))
    return {
        "summary": wording.summary(history),
        "alarmed": bool(history.state.alarmed),
        "condition": wording.condition(history),
        "delta": history.state.delta,
        "noun": history.state.noun,
        "across": across,
        "charts": [_chart(history, index, across) for index in order[:_MOST_CHARTS]] if log else [],
        "uncharted": max(len(tracks) - _MOST_CHARTS, 0),
        "pooling": _pooling(history),
        "batches": list(enumerate(log, 1))[: -_LISTED_BATCHES - 1 : -1],
        "unlisted": max(len(log) - _LISTED_BATCHES, 0),
    }


def _urgency(history: History, index: int) -> tuple[bool, float]:
    track = history.state.tracks[index]
    return track.alarm is None, track.alarm.seen if track.alarm else -max(track.wealth.log_total, 0)


def _pooling(history: History) -> int:
    """How many batches each point stands for."""
    return max(-(-len(history.log) // _MOST_POINTS), 1)


def _chart(history: History, index: int, across: Axis) -> _Chart:
    track, log, step = history.state.tracks[index], history.log, _pooling(history)
    watch, ends = track.watch, list(accumulate(entry.n for entry in log))
    spans = [(first, min(first + step, len(log)) - 1) for first in range(0, len(log), step)]
    seen = {span: wording.observed(history, index, slice(span[0], span[1] + 1)) for span in spans}
    values = {span: value for span, value in seen.items() if value is not None}
    axis = Axis.over([watch.limit, *values.values()], watch.range)
    points = [
        _Point(
            across.place((ends[first] - log[first].n + ends[last]) / 2),
            axis.place(value),
            value > watch.limit if watch.side == "upper" else value < watch.limit,
            f"{log[first].name}{f' to {log[last].name}' if last > first else ''}: {value:.4g}",
        )
        for (first, last), value in values.items()
    ]
    return _Chart(
        title=watch.label,
        quantity=watch.quantity,
        axis=axis,
        limit=axis.place(watch.limit),
        upper=watch.side == "upper",
        points=points,
        change=across.place(track.alarm.change) if track.alarm else None,
        alarm=across.place(track.alarm.seen) if track.alarm else None,
    )
