"""Counting new batches into the monitor of a stored result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._files import CERTIFICATE_FILE, REPORT_FILE, is_own_page, write_files
from pacbayes._monitor import store
from pacbayes._monitor.intake import MARKS, Arrival, Intake, hashed
from pacbayes._monitor.observations import Observations, step
from pacbayes._monitor.reader import Batch, Reader, reader_for
from pacbayes._monitor.state import Alarm, Entry, History, State, Track
from pacbayes._monitor.watch import watches_of
from pacbayes._monitor.wording import not_watched
from pacbayes._remarks import Remark, Sign, overruled
from pacbayes._report import render
from pacbayes._results import Result, disagreements
from pacbayes._results.gate import check_confidence
from pacbayes._results.storage import load_result, result_file
from pacbayes.bounds._change import Wealth

_DOUBTFUL = Remark(
    "doubtful-repeat",
    "Some files have the rows of earlier ones, and vary too little to tell a copy from new rows "
    "with the same outcomes. They add nothing to the evidence, the counts or the means. A column "
    "of ids or times would tell new rows apart.",
)
_RECURRING = Sign(
    "recurring-groups",
    "Some groups were in an earlier batch too. To count them again would make an alarm one about "
    "these groups, and not about new ones. Keep each group's rows within one batch.",
    "a group's rows in different batches are unrelated",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command's.

    The first batch fixes ``delta``, the spec's groups and ``related`` for good.
    """

    spec: Spec
    delta: float | None = None
    related: bool = False
    in_order: bool = False


def monitor_files(place: Path, sources: Sequence[str], options: Options) -> History:
    """Count what is new in the files, all or nothing, and write the result's page again."""
    path = result_file(place)
    load_result(path)  # Before a lock is left in a folder that holds no result.
    if path.name != CERTIFICATE_FILE:
        raise InputError(f"A monitor needs a folder. Copy {path} into one, as {CERTIFICATE_FILE}.")
    if not sources:
        return _with_notes(*_opened(path, options), options)
    with store.locked(path.parent):
        result, before = _opened(path, options)
        after = _counted(before, sources, path, result, options)
        if added := after.log[len(before.log) :]:
            after = replace(
                after, state=store.commit(path.parent, before.state, after.state, added)
            )
        page = path.with_name(REPORT_FILE)
        if after.log and (is_own_page(page) or not page.exists()):
            write_files(path.parent, {REPORT_FILE: render(result, after)})
    return _with_notes(result, after, options)


def _with_notes(result: Result, history: History, options: Options) -> History:
    """Where the options do less, or more, than they seem to."""
    notes = list(history.notes)
    if not history.log and (options.delta or options.spec.groups or options.related):
        text = "No batch was counted, so the options are not remembered. Give them with the first."
        notes.append(Remark("unused-option", text))
    if history.state.groups and result._population.population != "groups":
        text = (
            "Each group weighs the same here, and each row did in the result, so an alarm is about "
            "a new group. To keep the rows' weights, issue it with --groups and --max-group-size."
        )
        notes.append(Remark("reweighed-groups", text))
    if unmet := [str(one) for one in result.requirements if one.status != "met"]:
        text = f"The result did not meet {' or '.join(unmet)}, so an alarm need not mean a change."
        notes.append(Remark("never-met", text))
    return replace(history, notes=tuple(dict.fromkeys(notes)))


def _opened(path: Path, options: Options) -> tuple[Result, History]:
    identity, result = store.identity_of(path.parent), load_result(path)
    history = store.load_history(path, result)
    if history is None or not history.log:
        return result, History.of(_begun(path, result, identity, options), (), result)
    state = history.state
    for flag, given, kept in (
        ("--delta", options.delta, state.delta),
        ("--groups", options.spec.groups, state.groups),
        ("--related", options.related or None, state.related),
    ):
        if given not in (None, kept):
            then = f"with {flag} {kept}" if kept else f"without {flag}"
            raise InputError(
                f"This monitor began {then}, and that cannot change now that batches were seen. "
                f"Leave {flag} out."
            )
    return result, history


def _begun(path: Path, result: Result, identity: str, options: Options) -> State:
    if problems := disagreements(result):
        raise InputError(f"{path} is damaged or was edited, so it gets no monitor: {problems[0]}")
    check_confidence(delta := result.delta if options.delta is None else options.delta)
    watches, unwatched = watches_of(result, regrouped=options.related or bool(options.spec.groups))
    if not watches:
        raise InputError(
            f"Nothing in {path} can be watched. {' '.join(not_watched(unwatched))} Issue a result "
            "with a limit on a mean, such as accuracy, recall-worst or within@X."
        )
    return State(
        result=identity,
        delta=float(delta),
        noun="groups" if options.spec.groups else result._population.noun,
        groups=options.spec.groups,
        related=options.related,
        unwatched=tuple(unwatched),
        tracks=tuple(Track(watch=watch, wealth=Wealth()) for watch in watches),
    )


def _counted(
    history: History, sources: Sequence[str], path: Path, result: Result, options: Options
) -> History:
    state = history.state
    watches = [track.watch for track in state.tracks]
    reader = reader_for(path, result, replace(options.spec, groups=state.groups), watches)
    mixed = result._population.pooled or reader.spec.strata is not None
    if options.in_order and (mixed or state.related):
        whole = "its batches are related rows" if state.related else "it mixes fixed tasks"
        raise InputError(f"This monitor takes each batch whole, as {whole}. Leave --in-order out.")
    files = [file for entry in history.log for file in entry.files]
    intake = Intake(reader, files, result.provenance.data, mixed)
    try:
        for name, sides in intake.batches(sources):
            history = _after(history, name, sides, reader, in_order=options.in_order)
        remarks = [*intake.remarks, *history.notes]
        # Drift is what a monitor is for, and related rows are allowed for if it was told of them.
        allowed = ("drift", *(("repeating-id", "copied-rows") if state.related else ()))
        signs = [one for one in remarks if isinstance(one, Sign) and one.code not in allowed]
        warnings = overruled(
            [s for s in signs if s.remedy != ("--groups", reader.spec.groups)], reader.spec.assume
        )
    except InputError as error:
        raise InputError(
            f"{error}\nNothing was counted. Options that the stored result fixes, such as --range "
            "and --missing, cannot be given here."
        ) from error
    return replace(
        history, notes=tuple(one for one in remarks if not isinstance(one, Sign)), warnings=warnings
    )


def _after(
    history: History, name: str, sides: list[list[Arrival]], reader: Reader, *, in_order: bool
) -> History:
    """The history after a batch.

    One that may repeat earlier rows is scored with and without those, and each gambler gets the
    worse of the two. Whichever is right, the test stays valid.
    """
    arrivals, state = [one for side in sides for one in side], history.state
    doubts = [one for one in arrivals if not one.sure]
    repeats = bool(doubts) and all(
        one.known == len(one.table) or one.earlier == one.seen.name for one in doubts
    )
    readings: list[Batch | None] = []  # The likelier first. It enters no test.
    for with_doubtful in [not repeats, repeats][: 1 + bool(doubts)]:
        tables = [
            [t for one in side if len(t := one.rows(with_doubtful=with_doubtful))] for side in sides
        ]
        readings.append(reader.read(tables) if all(tables) else None)
    likely, tracks, seen, lacking = readings[0], [], [], []
    n, remarks = (
        likely.n if likely else 0,
        [*(likely.remarks if likely else ()), *[_DOUBTFUL] * repeats],
    )
    for track in state.tracks:
        found = [one.observe(track.watch) if one else Observations() for one in readings]
        lacking += [track.watch.label] if found[0] is None else []
        each, limit = [one or Observations(mixed=True) for one in found], track.watch.ceiling
        gains = np.min([one.gains(limit, related=state.related) for one in each], axis=0)
        ordered = each[0] if in_order and n and not (doubts or each[0].mixed) else None
        wealth, crossing = step(track.wealth, gains, n, limit, state.level, ordered)
        alarm = track.alarm
        if crossing and not alarm:
            alarm = Alarm(batch=len(history.log) + 1, seen=crossing.seen, change=crossing.change)
        tracks.append(replace(track, wealth=wealth, alarm=alarm))
        seen.append(each[0])
    classes = f"{name} does not hold each of the result's classes or strata, and no others"
    if len(lacking) == len(tracks):
        raise InputError(f"{classes}. Join it with the next batch, as one file or one folder.")
    if lacking:
        remarks.append(
            Remark("lacking-strata", f"{classes}, so it does not count for {listing(lacking, 5)}.")
        )
    labels = likely.whole.groups.names if likely and likely.whole and likely.whole.groups else ()
    groups = set(map(hashed, labels))
    remarks += [_RECURRING] if any(groups.intersection(one.groups) for one in history.log) else []
    entry = Entry(
        name=name,
        added=datetime.now(UTC).isoformat(timespec="seconds"),
        n=n,
        in_order=in_order and not doubts,
        doubtful=bool(doubts),
        means=tuple(one.mean for one in seen),
        weights=tuple(one.weight for one in seen),
        files=tuple(one.seen for one in arrivals),
        groups=tuple(sorted(groups)[:MARKS]),
    )
    return replace(
        history,
        state=replace(state, tracks=tuple(tracks)),
        log=(*history.log, entry),
        notes=(*history.notes, *remarks),
    )
