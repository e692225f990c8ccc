"""What is shown of a monitor: its words, its JSON for scripts, and the charts of its page."""

from itertools import accumulate
from typing import Any

from pacbayes._errors import listing
from pacbayes._monitor.state import Alarm, History
from pacbayes._monitor.watch import Watch, not_watched
from pacbayes._numerics.rounding import digits_up
from pacbayes._report.intervals import Axis
from pacbayes._results.display import Summary

_LATEST = slice(-1, None)
_MOST_CHARTS = 24
_MOST_POINTS = 300
_LISTED_BATCHES = 20


def summary(history: History) -> Summary:
    """The monitor in words, for a terminal, Markdown or a page."""
    state, count = history.state, len(history.state.tracks)
    chance = f"a chance of at most {digits_up(history.false_alarm)}, ever"
    chance += f", over the {count:,} limits together" if count > 1 else ""
    if not history.result.requirements:
        chance += (
            f": {history.result.delta:g} that a certified bound never held, and {state.delta:g} "
            "that the batches mislead"
        )
    assumed = dict.fromkeys(text for entry in history.log for text in entry.assumed)
    return Summary(
        title="Monitor",
        headline=_headline(history),
        table=[
            ("watched", "last batch", "all batches", "status"),
            *(_row(history, index) for index in range(count)),
        ],
        facts=[
            ("Batches", f"{len(history.log):,}"),
            (f"{state.noun.capitalize()} counted", f"{history.n:,}"),
            ("False alarm", chance),
        ],
        findings=[
            *(_raised(history, watch, alarm) for watch, alarm in state.alarmed),
            *not_watched(state.unwatched),
            *(f"The monitor assumes that {text}." for text in assumed),
        ],
        cautions=history.warnings,
    )


def status(history: History) -> dict[str, Any]:
    """The monitor for --json. An ``alarm`` is None or the observations seen by then."""
    state = history.state
    watched = [
        {
            "label": track.watch.label,
            "metric": track.watch.metric or None,
            "subgroup": track.watch.subgroup,
            "quantity": track.watch.quantity,
            "side": track.watch.side,
            "limit": track.watch.limit,
            "latest": history.observed(index, _LATEST),
            "observed": history.observed(index),
            **_when(history, track.alarm),
        }
        for index, track in enumerate(state.tracks)
    ]
    return {
        "headline": _headline(history),
        **_when(history, state.alarmed[0][1] if state.alarmed else None),
        "n": history.n,
        "batches": len(history.log),
        "delta": state.delta,
        "false_alarm": history.false_alarm,
        "watched": watched,
        "not_watched": [vars(unwatched) for unwatched in state.unwatched],
        "warnings": list(history.warnings),
        "codes": [remark.code for remark in (*history.warnings, *history.notes)],
    }


def contents(history: History) -> dict[str, Any]:
    """What the page's template needs. The limits with most evidence against them come first."""
    tracks, log = history.state.tracks, history.log
    across = Axis.over([0, max(history.n, 4)], (0, 1))
    pooling = max(-(-len(log) // _MOST_POINTS), 1)
    urgency = [(0, t.alarm.seen) if t.alarm else (1, -max(t.wealth.log_total, 0)) for t in tracks]
    order = sorted(range(len(tracks)), key=urgency.__getitem__)[:_MOST_CHARTS] if log else []
    return {
        "summary": summary(history),
        "failed": bool(history.state.alarmed) or history.is_blind,
        "related": history.state.related,
        "in_order": any(entry.in_order for entry in log),
        "noun": history.state.noun,
        "across": across,
        "charts": [_chart(history, index, pooling) for index in order],
        "uncharted": max(len(tracks) - _MOST_CHARTS, 0),
        "pooling": pooling,
        "batches": list(enumerate(log, 1))[: -_LISTED_BATCHES - 1 : -1],
        "unlisted": max(len(log) - _LISTED_BATCHES, 0),
    }


def _headline(history: History) -> str:
    """The words "No alarm" stand only where every limit was watched in the last batch."""
    state, idle = history.state, history.idle()
    if len(raised := state.alarmed) > 1:
        return f"ALARM: there is proof that {len(raised):,} watched limits no longer hold."
    if raised:
        return f"ALARM: there is proof that {raised[0][0].label} no longer holds."
    if not (missed := [limit.label for limit in state.unwatched] + [w.label for w in idle]):
        return "No alarm: there is no proof that a limit is broken."
    when = "" if state.unwatched else " in the last batch" if history.log else " yet"
    quiet = "There is no proof that a watched limit is broken. " * (not history.is_blind)
    return f"{quiet if history.log else ''}NOT WATCHED{when}: {listing(missed, 3)}."


def _when(history: History, alarm: Alarm | None) -> dict[str, Any]:
    return {
        "alarm": alarm and alarm.seen,
        "alarm_batch": alarm and history.log[alarm.batch - 1].name,
        "change": alarm and alarm.change,
        "change_batch": alarm and history.log[history.place(alarm.change)[0]].name,
    }


def _row(history: History, index: int) -> tuple[str, ...]:
    track = history.state.tracks[index]
    watch, values = track.watch, [history.observed(index, _LATEST), history.observed(index)]
    label = watch.label
    if watch.cut is not None:
        label += f" ({watch.quantity}, against {watch.limit:.4g})"
    progress = min(max(track.wealth.log_total / history.state.level, 0.0), 0.99)
    state = "ALARM" if track.alarm else f"{progress:.0%} towards an alarm" if progress else "quiet"
    state = "not watched yet" if values[1] is None else state
    return label, *("-" if value is None else f"{value:.4g}" for value in values), state


def _raised(history: History, watch: Watch, alarm: Alarm) -> str:
    index, inside = history.place(alarm.change)
    start = f"batch {index + 1:,} ({history.log[index].name})"
    start = f"in {start}, at number {inside + 1:,}" if inside else f"with {start}"
    return (
        f"For {watch.label}, the alarm came in batch {alarm.batch:,} "
        f"({history.log[alarm.batch - 1].name}), after {alarm.seen:,} {history.state.noun}. "
        f"The change probably began {start}."
    )


def _chart(history: History, index: int, pooling: int) -> dict[str, Any]:
    """One limit's chart. A point has the middle, the value and the name of ``pooling`` batches."""
    track, log, points = history.state.tracks[index], history.log, []
    ends = [0, *accumulate(entry.n for entry in log)]
    for start in range(0, len(log), pooling):
        stop = min(start + pooling, len(log))
        if (value := history.observed(index, slice(start, stop))) is not None:
            name = " to ".join(dict.fromkeys([log[start].name, log[stop - 1].name]))
            points.append(((ends[start] + ends[stop]) / 2, value, name))
    axis = Axis.over([track.watch.limit, *(value for _, value, _ in points)], track.watch.range)
    return {"watch": track.watch, "alarm": track.alarm, "axis": axis, "points": points}
