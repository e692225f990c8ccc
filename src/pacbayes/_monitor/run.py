"""Counting new batches into the monitor of a stored result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._files import CERTIFICATE_FILE, REPORT_FILE, is_own_page, write_files
from pacbayes._monitor.intake import Arrival, Intake, hashes, recurring, sketch
from pacbayes._monitor.monitor import Observations, step
from pacbayes._monitor.reader import Batch, Reader, reader_for
from pacbayes._monitor.state import (
    Alarm,
    Entry,
    History,
    State,
    Track,
    commit,
    identity_of,
    load_history,
    locked,
)
from pacbayes._monitor.watch import not_watched, watches_of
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
    "Many groups of an earlier batch come again. To count them twice would make an alarm one about "
    "these groups, and not about new ones. Keep each group's rows within one batch.",
    "a group's rows in different batches are unrelated",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command's options. The first batch fixes ``delta``, ``related`` and the groups."""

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
        return _with_notes(_opened(path, options), options)
    with locked(path.parent):
        before = _opened(path, options)
        after = _counted(before, sources, path, options)
        if added := after.log[len(before.log) :]:
            commit(path.parent, before.state, after.state, added)
        page = path.with_name(REPORT_FILE)
        if after.log and (is_own_page(page) or not page.exists()):
            write_files(path.parent, {REPORT_FILE: render(after.result, after)})
    return _with_notes(after, options)


def _with_notes(history: History, options: Options) -> History:
    """The history, with notes on where an option or an alarm means less than it seems to."""
    notes, result = list(history.notes), history.result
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


def _opened(path: Path, options: Options) -> History:
    """The result's monitor, or a new one if it has counted no batch."""
    identity, result = identity_of(path), load_result(path)
    history = load_history(path, result)
    if history is None or not history.log:
        return History(result, _begun(path, result, identity, options))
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
    return history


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


def _counted(history: History, sources: Sequence[str], path: Path, options: Options) -> History:
    """The history after all the new batches. Nothing is stored yet."""
    state, result = history.state, history.result
    watches = [track.watch for track in state.tracks]
    reader = reader_for(path, result, replace(options.spec, groups=state.groups), watches)
    mixed = result._population.pooled or reader.spec.strata is not None
    if options.in_order and (mixed or state.related):
        whole = "its batches are related rows" if state.related else "it mixes fixed tasks"
        raise InputError(f"This monitor takes each batch whole, as {whole}. Leave --in-order out.")
    files = [file for entry in history.log for file in entry.files]
    intake = Intake(reader.spec, reader.outcomes, files, result.provenance.data, mixed)
    try:
        for name, sides in intake.batches(sources):
            history = _after(history, name, sides, reader, options)
    except InputError as error:
        raise InputError(
            f"{error}\nNothing was counted. Options that the stored result fixes, such as --range "
            "and --missing, cannot be given here."
        ) from error
    return replace(history, notes=(*intake.notes, *history.notes))


def _after(
    history: History, name: str, sides: list[list[Arrival]], reader: Reader, options: Options
) -> History:
    """The history after one batch.

    A batch that may repeat earlier rows is scored with and without those, and each gambler gets the
    worse of the two. Whichever is right, the test stays valid. The likelier reading is shown.
    """
    files, state = [file for side in sides for file in side], history.state
    doubts = [file for file in files if file.doubt]
    repeats = bool(doubts) and all(
        file.known == len(file.table) or file.earlier == file.seen.name for file in doubts
    )
    readings = []
    for with_doubtful in [not repeats, repeats][: 1 + bool(doubts)]:
        tables = [[file.rows(with_doubtful=with_doubtful) for file in side] for side in sides]
        tables = [list(filter(len, side)) for side in tables]
        readings.append(reader.read(tables) if all(tables) else Batch(history.result, reader.spec))
    batch, in_order = readings[0], options.in_order and not doubts
    groups = hashes(batch.whole.groups.names if batch.whole and batch.whole.groups else ())
    remarks = [*batch.remarks, *batch.unlike_the_result(), *[_DOUBTFUL] * repeats]
    remarks += [_RECURRING] * any(recurring(groups, entry.groups) for entry in history.log)
    # Drift is what a monitor is for, and related rows are allowed for if it was told of them.
    allowed = ("drift", *(("repeating-id", "copied-rows") if state.related else ()))
    signs = [sign for sign in remarks if isinstance(sign, Sign) and sign.code not in allowed]
    signs = [sign for sign in signs if sign.remedy != ("--groups", batch.spec.groups)]
    overlaps = [file.overlap for file in files if file.overlap]
    assumed = overruled(overlaps, options.spec.assume) + overruled(signs, reader.spec.assume)
    notes = [remark for remark in remarks if not isinstance(remark, Sign)]

    tracks, shown, lacking = [], [], []
    for track in state.tracks:
        observed = [reading.observe(track.watch) for reading in readings]
        limit = track.watch.ceiling
        lacking += [track.watch.label] if observed[0] is None else []
        each = [observations or Observations(mixed=True) for observations in observed]
        gains = np.min([reading.gains(limit, related=state.related) for reading in each], axis=0)
        ordered = each[0] if in_order and batch.n and not each[0].mixed else None
        wealth, crossing = step(track.wealth, gains, batch.n, limit, state.level, ordered)
        alarm = Alarm(batch=len(history.log) + 1, **vars(crossing)) if crossing else None
        tracks.append(replace(track, wealth=wealth, alarm=track.alarm or alarm))
        shown.append(each[0])
    if lacking:
        text = f"{name} does not hold each of the result's classes or strata, and no others"
        if len(lacking) == len(tracks):
            raise InputError(f"{text}. Join it with the next batch, as one file or one folder.")
        notes.append(Remark("lacking-strata", f"{text}. It is left out of {listing(lacking, 5)}."))
    entry = Entry(
        name=name,
        added=datetime.now(UTC).isoformat(timespec="seconds"),
        n=batch.n,
        in_order=in_order,
        doubtful=bool(doubts),
        means=tuple(observations.mean for observations in shown),
        weights=tuple(observations.weight for observations in shown),
        files=tuple(file.seen for file in files),
        groups=sketch(groups),
        assumed=tuple(sign.assumption for sign in assumed),
    )
    state, log = replace(state, tracks=tuple(tracks)), (*history.log, entry)
    warnings = tuple(dict.fromkeys([*history.warnings, *assumed]))
    return History(history.result, state, log, (*history.notes, *notes), warnings)
