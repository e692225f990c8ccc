"""A monitor in words, and as JSON for scripts."""

from collections.abc import Sequence
from typing import Any

from pacbayes._errors import listing
from pacbayes._monitor.state import Alarm, History, Track
from pacbayes._monitor.watch import Unwatched, Watch
from pacbayes._numerics.rounding import digits_up
from pacbayes._results.display import Summary

_LATEST, _ALL = slice(-1, None), slice(None)


def summary(history: History) -> Summary:
    """What is shown of a monitor."""
    state, noun = history.state, history.state.noun
    count, raised = len(state.tracks), state.alarmed
    latest = history.log[-1] if history.log else None
    idle = [
        one.watch.label
        for at, one in enumerate(state.tracks)
        if not (latest and (latest.weights[at] or latest.doubtful))
    ]
    headline = "No alarm: there is no proof that a limit is broken."
    if missed := [*(one.label for one in state.unwatched), *idle]:
        others = " There is no proof that another limit is broken." if len(idle) < count else ""
        when = (" in the last batch" if latest else " yet") if not state.unwatched else ""
        headline = f"NOT WATCHED{when}: {listing(missed, 3)}.{others}"
    if raised:
        broken = f"{len(raised):,} watched limits no longer hold"
        broken = broken if raised[1:] else f"{raised[0][0].label} no longer holds"
        headline = f"ALARM: there is proof that {broken}."
    rows = [_row(history, index, track) for index, track in enumerate(state.tracks)]
    shared = f", over the {count:,} limits together" if count > 1 else ""
    either = digits_up(round(state.delta + history.bounds_delta, 12))
    doubled = f"; {either} with the chance that a certified bound was false" * bool(
        history.bounds_delta
    )
    return Summary(
        title="Monitor",
        headline=headline,
        table=[("watched", "last batch", "all batches", "status"), *rows],
        facts=[
            ("Batches", f"{len(history.log):,}"),
            (f"{noun.capitalize()} counted", f"{history.n:,}"),
            ("False alarm", f"a chance of at most {state.delta:g}, ever{shared}{doubled}"),
        ],
        findings=[
            *(_raised(history, watch, alarm) for watch, alarm in raised),
            *not_watched(state.unwatched),
        ],
        cautions=history.warnings,
    )


def not_watched(unwatched: Sequence[Unwatched]) -> list[str]:
    """A sentence for each reason."""
    labels: dict[str, list[str]] = {}
    for one in unwatched:
        labels.setdefault(one.reason, []).append(one.label)
    return [f"Not watched, as {reason}: {'; '.join(own)}." for reason, own in labels.items()]


def condition(history: History) -> str:
    """When an alarm counts as false."""
    state = history.state
    if state.related:
        return "each batch's expected mean, given the earlier batches, keeps to the limit"
    each = ", and each one does in the batches that were taken in order"
    return (
        f"the expected values of each batch's {state.noun}, each given all that came before it, "
        f"keep to the limit on average{each if any(one.in_order for one in history.log) else ''}"
    )


def status(history: History) -> dict[str, Any]:
    """For --json. An ``alarm`` is None or the observations seen by then, as in Python."""
    state = history.state
    first = state.alarmed[0][1] if state.alarmed else None
    watched = [
        {
            "label": track.watch.label,
            "metric": track.watch.metric or None,
            "subgroup": track.watch.subgroup,
            "quantity": track.watch.quantity,
            "side": track.watch.side,
            "limit": track.watch.limit,
            "latest": observed(history, index, _LATEST),
            "observed": observed(history, index, _ALL),
            **_when(history, track.alarm),
        }
        for index, track in enumerate(state.tracks)
    ]
    return {
        **_when(history, first),
        "n": history.n,
        "batches": len(history.log),
        "delta": state.delta,
        "watched": watched,
        "not_watched": [vars(one) for one in state.unwatched],
        "warnings": list(history.warnings),
        "codes": [one.code for one in (*history.warnings, *history.notes)],
    }


def observed(history: History, index: int, entries: slice) -> float | None:
    """One watch's quantity over some batches."""
    mean, _ = history.pooled(index, entries)
    return None if mean is None else history.state.tracks[index].watch.value(mean)


def _when(history: History, alarm: Alarm | None) -> dict[str, Any]:
    return {
        "alarm": alarm and alarm.seen,
        "alarm_batch": alarm and history.log[alarm.batch - 1].name,
        "change": alarm and alarm.change,
        "change_batch": alarm and history.log[history.place(alarm.change)[0]].name,
    }


def _row(history: History, index: int, track: Track) -> tuple[str, ...]:
    watch, values = track.watch, [observed(history, index, part) for part in (_LATEST, _ALL)]
    label = watch.label
    if watch.cut is not None:
        label += f" ({watch.quantity}, against {watch.limit:.4g})"
    progress = min(max(track.wealth.log_total / history.state.level, 0.0), 0.99)
    state = "ALARM" if track.alarm else f"{progress:.0%} towards an alarm" if progress else "quiet"
    state = "not watched yet" if values[1] is None else state
    return label, *("-" if one is None else f"{one:.4g}" for one in values), state


def _raised(history: History, watch: Watch, alarm: Alarm) -> str:
    index, inside = history.place(alarm.change)
    start = f"batch {index + 1:,} ({history.log[index].name})"
    start = f"in {start}, at number {inside + 1:,}" if inside else f"with {start}"
    return (
        f"For {watch.label}, the alarm came in batch {alarm.batch:,} "
        f"({history.log[alarm.batch - 1].name}), after {alarm.seen:,} {history.state.noun}. "
        f"The change probably began {start}."
    )
