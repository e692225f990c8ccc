"""What one batch does to a monitor."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from pacbayes._claims.monitor.observations import Observations, Step, step_in_order
from pacbayes._errors import InputError
from pacbayes._read.names import listing
from pacbayes._remarks import Caution, Remark
from pacbayes._results.monitor.state import Alarm, Entry, History, State, Track
from pacbayes._workflows.monitoring.batches import Batch
from pacbayes._workflows.monitoring.reader import NOTHING, Reader, Scored

_NONE = Observations(np.empty(0), np.empty(0), mixed=True)
_GROUPS_KEPT = 16  # Of each batch, to notice them in a later one.
_DOUBTFUL = Remark(
    "doubtful-repeat",
    "Some files have the rows of earlier ones, and vary too little to tell a copy from new rows "
    "with the same outcomes. They add nothing to the evidence, the counts or the means. A column "
    "of ids or times would tell new rows apart.",
)
_RECURRING = Remark(
    "recurring-groups",
    "Some groups were in an earlier batch too, and now count again, so an alarm may be false: it "
    "is about these groups, and not about new ones. Keep each group's rows within one batch.",
)


def counted(history: History, batch: Batch, reader: Reader, *, in_order: bool) -> History:
    """The history after the batch.

    One that may repeat earlier rows is scored with and without those, and each gambler gets the
    worse of the two. Whichever is right, the test stays valid.
    """
    state, in_order = history.state, in_order and not batch.doubtful
    readings = [_scored(batch, reader, with_doubtful=True)]
    if batch.doubtful:
        rest = _scored(batch, reader, with_doubtful=False)
        readings.insert(0 if _likely_repeats(batch) else 1, rest)
    likely, tracks, means, weights, lacking = readings[0], [], [], [], []
    warnings = [*likely.warnings, *(one for one in likely.remarks if isinstance(one, Caution))]
    groups: set[str] = set()
    for track in state.tracks:
        found = [one.observe(track.watch) for one in readings]
        lacking += [track.watch.label] if found[0] is None and likely.n else []
        step = _step(state, track, [one or _NONE for one in found], likely.n, in_order)
        tracks.append(_after(track, step, len(history.log) + 1))
        means.append((found[0] or _NONE).mean)
        weights.append((found[0] or _NONE).weight)
        warnings += [] if track.alarm else step.warnings
        groups = groups or set(map(_hashed, (found[0] or _NONE).groups))
    if any(groups.intersection(one.groups) for one in history.log):
        warnings.append(_RECURRING)
    entry = Entry(
        name=batch.name,
        added=datetime.now(UTC).isoformat(timespec="seconds"),
        n=likely.n,
        in_order=in_order,
        doubtful=batch.doubtful,
        means=tuple(means),
        weights=tuple(weights),
        files=tuple(one.seen for one in batch.arrivals),
        groups=tuple(sorted(groups)[:_GROUPS_KEPT]),
    )
    return History(
        replace(state, tracks=tuple(tracks)),
        (*history.log, entry),
        (*history.notes, *(one for one in likely.remarks if one not in warnings)),
        (*history.warnings, *warnings, *_uncounted(batch, likely, lacking, state)),
    )


def _hashed(label: object) -> str:
    return hashlib.blake2b(str(label).encode(errors="replace"), digest_size=8).hexdigest()


def _scored(batch: Batch, reader: Reader, *, with_doubtful: bool) -> Scored:
    tables = batch.tables(with_doubtful=with_doubtful)
    return NOTHING if tables is None else reader.score(tables)


def _step(state: State, track: Track, found: list[Observations], n: int, in_order: bool) -> Step:
    ceiling = track.watch.ceiling
    if in_order and not found[0].mixed:
        return step_in_order(track.wealth, found[0], ceiling, state.level)
    gains = np.min([one.gains(ceiling, related=state.related) for one in found], axis=0)
    return Step.ending_at(track.wealth.at_once(gains, n, ceiling), state.level)


def _likely_repeats(batch: Batch) -> bool:
    """Whether doubtful rows are left out of the count. It enters no test."""
    return all(
        one.known == len(one.table) or one.earlier == one.seen.name
        for one in batch.arrivals
        if not one.sure
    )


def _after(track: Track, step: Step, batch: int) -> Track:
    alarm, crossing = track.alarm, step.crossing
    if alarm is None and crossing is not None:
        alarm = Alarm(batch=batch, seen=crossing.seen, change=crossing.change)
    return replace(track, wealth=step.wealth, alarm=alarm)


def _uncounted(batch: Batch, scored: Scored, lacking: list[str], state: State) -> list[Remark]:
    """Warnings of what did not count. A batch that lacks what every watch needs is refused."""
    classes = f"{batch.name} does not hold each of the result's classes or strata, and no others"
    if len(lacking) == len(state.tracks):
        raise InputError(f"{classes}. Join it with the next batch, as one file or one folder.")
    found = []
    if lacking:
        text = f"{classes}, so it does not count for {listing(lacking, 5)}."
        found.append(Remark("lacking-strata", text))
    if not (scored.n or batch.doubtful):
        found.append(Remark("empty-batch", f"{batch.name} has no row that the result is about."))
    if batch.doubtful and _likely_repeats(batch):
        found.append(_DOUBTFUL)
    return found
