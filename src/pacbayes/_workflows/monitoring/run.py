"""Counting new batches into the monitor of a stored result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pacbayes._errors import InputError
from pacbayes._files import CERTIFICATE_FILE, REPORT_FILE, write_files
from pacbayes._read import ReadOptions
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Certificate, Result, disagreements
from pacbayes._results.gate import check_gate
from pacbayes._results.monitor.state import History, State, Track
from pacbayes._results.monitor.watch import watches_of
from pacbayes._results.monitor.wording import not_watched
from pacbayes._results.storage import load_result, result_file
from pacbayes._workflows.monitoring import store
from pacbayes._workflows.monitoring.batches import Intake
from pacbayes._workflows.monitoring.means import mean_reader
from pacbayes._workflows.monitoring.predictions import prediction_reader
from pacbayes._workflows.monitoring.reader import Reader, for_batches
from pacbayes._workflows.monitoring.step import counted
from pacbayes.bounds._change import Wealth


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command's. The first batch fixes ``delta``, ``groups`` and ``related`` for good."""

    delta: float | None = None
    groups: str | None = None
    related: bool = False
    in_order: bool = False
    reading: ReadOptions = field(default_factory=ReadOptions)


def monitor_files(
    place: Path, sources: Sequence[str], options: Options, page: Callable[[Result, History], str]
) -> History:
    """Count what is new in the files, all or nothing, and write the result's page again."""
    path = result_file(place)
    load_result(path)  # Before a lock is left in a folder that holds no result.
    if path.name != CERTIFICATE_FILE:
        raise InputError(f"A monitor needs a folder. Copy {path} into one, as {CERTIFICATE_FILE}.")
    if not sources:
        return _with_cautions(*_opened(path, options), options)
    with store.locked(path.parent):
        result, before = _opened(path, options)
        reader = _reader(path, result, before.state, options)
        after = _counted(before, sources, reader, result, options)
        if added := after.log[len(before.log) :]:
            stored = store.commit(path.parent, before.state, after.state, added)
            after = replace(after, state=stored)
        if after.log:
            write_files(path.parent, {REPORT_FILE: page(result, after)})
    return _with_cautions(result, after, options)


def _with_cautions(result: Result, history: History, options: Options) -> History:
    """Where the options do less, or more, than they seem to."""
    assert isinstance(result, Certificate | Audit)
    found, population = [], result.scope if isinstance(result, Certificate) else result.population
    if not history.log and (options.delta or options.groups or options.related):
        text = "No batch was counted, so the options are not remembered. Give them with the first."
        found.append(Remark("unused-option", text))
    if history.state.groups and population.population != "groups":
        text = (
            "Each group weighs the same here, and each row did in the result. If small groups do "
            "worse, an alarm does not refute it. To keep the rows' weights, issue it with --groups "
            "and --max-group-size."
        )
        found.append(Remark("reweighed-groups", text))
    if unmet := [str(one) for one in result.requirements if one.status != "met"]:
        text = f"The result did not meet {' or '.join(unmet)}, so an alarm need not mean a change."
        found.append(Remark("never-met", text))
    return replace(history, warnings=(*history.warnings, *found))


def _opened(path: Path, options: Options) -> tuple[Result, History]:
    identity, result = store.identity_of(path.parent), load_result(path)
    history = store.load_history(path, result)
    if history is None or not history.log:
        return result, History(_begun(path, result, identity, options), ())
    state = history.state
    for flag, given, kept in (
        ("--delta", options.delta, state.delta),
        ("--groups", options.groups, state.groups),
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
    delta = result.delta if options.delta is None else options.delta
    check_gate(delta, gated=True)
    watches, unwatched = watches_of(result)
    if not watches:
        raise InputError(
            f"Nothing in {path} can be watched. {' '.join(not_watched(unwatched))} Issue a result "
            "with a limit on a mean, such as accuracy, recall-worst or within@X."
        )
    assert isinstance(result, Certificate | Audit)
    population = result.scope if isinstance(result, Certificate) else result.population
    return State(
        result=identity,
        delta=float(delta),
        noun="groups" if options.groups else population.noun,
        groups=options.groups,
        related=options.related,
        unwatched=tuple(unwatched),
        tracks=tuple(Track(watch=one, wealth=Wealth()) for one in watches),
    )


def _reader(path: Path, result: Result, state: State, options: Options) -> Reader:
    assert isinstance(result, Certificate | Audit)
    if result.provenance.recipe is not None:
        recipe = for_batches(result.provenance.recipe, options.reading, state.groups)
        if isinstance(result, Audit) and recipe.predictions:
            return prediction_reader(result, recipe)
        return mean_reader(result, recipe)
    if result.provenance.data and result.provenance.model_sha256:
        from pacbayes._workflows.monitoring.models import model_reader

        return model_reader(path.parent, result, options.reading, state.groups)
    raise InputError(
        f"{path} was made in Python, and does not say how to read a file. Watch its losses with "
        "pacbayes.Monitor, or issue it with the command certify, audit or fit."
    )


def _counted(
    history: History, sources: Sequence[str], reader: Reader, result: Result, options: Options
) -> History:
    if options.in_order and (reader.mixed or history.state.related):
        whole = "its batches are related rows" if history.state.related else "it mixes fixed tasks"
        raise InputError(f"This monitor takes each batch whole, as {whole}. Leave --in-order out.")
    files = [file for entry in history.log for file in entry.files]
    intake = Intake(reader, files, result.provenance.data)
    try:
        for batch in intake.batches(sources):
            history = counted(history, batch, reader, in_order=options.in_order)
    except InputError as error:
        raise InputError(
            f"{error}\nNothing was counted. Options that the stored result fixes, such as --range "
            "and --missing, cannot be given here."
        ) from error
    notes = dict.fromkeys([*intake.notes, *history.notes])
    return replace(history, notes=tuple(notes), warnings=tuple(dict.fromkeys(history.warnings)))
