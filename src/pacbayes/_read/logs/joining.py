"""A set of evaluation logs as one table, in which each attempt counts once."""

import difflib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import commonpath
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells.numerals import Mark
from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._data.labels import Labels, combinations
from pacbayes._errors import InputError, listing
from pacbayes._numerics import Bools, Ints
from pacbayes._read.logs import HASHED, Log, Meaning, sampling
from pacbayes._read.logs.identity import LOG, names_of, same_questions
from pacbayes._read.names import Names, fold
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table
from pacbayes._remarks import Remark, Sign

_KNOWN_OF_PLANNED = ("sample", "task", "model", "id", "attempt", "ran")
_VERSIONS = Sign(
    "versions-of-a-run",
    "Two logs hold the same attempts of one run with different scores, as when a log was scored "
    "again. Give only one of them.",
    "they are different attempts",
)
_UNKNOWN_MODELS = Sign(
    "unknown-models",
    "The logs in one folder are of different runs, and name no model. Keep each log beside its "
    "summary, or each model's logs in a folder of its own.",
    "the logs in each folder are of one model",
)
_UNNAMED = Remark(
    "unnamed-model",
    "A log does not name its model, and no summary beside it does. A summary also says which way "
    "a score is better, and whether it is a mean.",
)


@dataclass(frozen=True)
class Attempts:
    """The attempts of a set of logs. Every array has an entry for each row of ``table``.

    The table has every column of every log, and the notes and signs of the whole set.
    """

    table: Table
    scores: tuple[str, ...]  # The columns that hold the chosen scores,
    names: tuple[str, ...]  # and what the logs call them.
    lower_is_better: bool | None
    binary: bool  # Whether the scores are 0 or 1 by definition.
    groups: str | None  # The column by which the logs cluster their samples,
    strata: str | None  # and that whose values they weigh equally.
    side: Ints
    model: Labels  # With the settings that tell it from another of its name.
    unnamed: bool  # Whether a log names no model, and so goes by its folder or its run.
    question: Ints  # From 0, by content, whatever the order of the files and rows.
    task: Labels  # With the arguments that make it another way of asking.
    unit: Ints  # The attempts that a reducer takes together share a number.
    rule: Ints  # The place in ``rules`` of the row's reducer.
    rules: tuple[Reducer, ...]
    benchmark: int | None = None  # How many questions their data sets have, if every log says.
    configurations: str = ""  # A sentence that tells apart the models whose names have a hash.


def join_logs(
    sides: Sequence[Sequence[Table]],
    keep: Callable[[Table], Bools],
    wanted: Sequence[str],
    attempts: str | None,
    *,
    candidates: bool,
    population: int | None = None,
) -> Attempts:
    """Join logs. Retries and copies are sought within each side, and questions across all.

    ``keep`` selects rows before any score is chosen. Each log then gives the first of the
    ``wanted`` columns that it has, or its only score if none is wanted. With ``candidates``, all
    the wanted columns are taken if every log has them. ``attempts`` names a reducer that replaces
    those of the logs. With a ``population`` the samples must be a random part of so many.
    """
    current = [_without_retried(given) for given in sides]
    logs, remarks = [table for given in current for table in given], list[Remark]()
    if retried := sum(map(len, sides)) - len(logs):
        remarks.append(Remark("replaced-log", f"Logs left out for their retries: {retried:,}."))
    if all(unmet := [_log(table).lacks_filter for table in logs]):
        raise InputError(f"No log has the filter {unmet[0]!r}, and none has several. Leave it out.")
    frame = pl.concat([_frame(table) for table in logs], how="diagonal_relaxed")
    log = np.repeat(np.arange(len(logs)), list(map(len, logs)))
    side = np.repeat(np.arange(len(sides)), list(map(len, current)))[log]
    unnamed = frame["model"].is_null().to_numpy()
    models, tasks = _names(logs, frame.select("model", "task", "question", log=log))
    frame = frame.with_columns(model=models)
    places = np.concatenate([table.places.values for table in logs])
    if len(logs) > 1:
        places = places + np.array([f" of {table.source.name}" for table in logs], object)[log]
    rows, versions = _first_copies(logs, frame, log, side)
    if len(rows) < len(frame):
        text = f"{len(frame) - len(rows):,} attempts stand in more than one log, and count once."
        remarks.append(Remark("replaced-log", text))
    whole = _table(frame, logs, places, remarks)
    rows = rows[_selected(whole, rows, keep)]
    if population is not None:
        undrawn = np.array([sampling.lists_undrawn(_log(table)) for table in logs])[log]
        rows = rows[(frame["ran"].to_numpy() | ~undrawn)[rows]]
    remarks += [_VERSIONS] if versions[rows].any() else []
    used, log = np.unique(log[rows], return_inverse=True)
    remarks += [*_unknown_models(logs, used), *(note for at in used for note in logs[at].remarks)]
    if population is not None and all(map(sampling.lists_undrawn, (_log(logs[at]) for at in used))):
        remarks = [remark for remark in remarks if remark.code != "never-ran"]
    if len(rows) < len(frame):
        frame, tasks, side, places = frame[rows], tasks[rows], side[rows], places[rows]
    model, task, logs = _labels(frame["model"]), _labels(tasks), [logs[at] for at in used]
    if not logs:
        empty = (whole.take(rows), (), (), None, False, None, None, side, model, False)
        return Attempts(*empty, side, task, side, side, ())

    chosen = _chosen(logs, wanted, candidates)
    names = tuple(dict.fromkeys(name for columns in chosen for name in columns))
    frame, scores = _with_scores(frame, chosen, log)
    if len(names) > len(scores):
        text = f"Each log gave the first of these scores that it has: {listing(names)}."
        remarks.append(Remark("several-scores", text))
    pairs = list(zip(logs, chosen, strict=True))
    meanings = [(name, _meaning(table, name)) for table, columns in pairs for name in columns]
    reducers, own = zip(*(_reducer(*pair, attempts) for pair in pairs), strict=True)
    rules = tuple(sorted(set(reducers), key=repr))
    rule, is_own = np.array([rules.index(reducer) for reducer in reducers])[log], np.array(own)[log]
    question, signs = same_questions(frame.with_columns(pl.Series(LOG, log)))
    groups, strata = _declared([meaning for _, meaning in meanings], remarks, population)
    if population is not None:  # Related questions are then as good as any others.
        question, signs = sampling.items(frame["sample"], task.codes, log, question), []
    remarks += [sign for sign in signs if sign.remedy != ("--groups", strata)]
    remarks += [meaning.sign for _, meaning in meanings if meaning.sign]
    # A log's own reducer takes one sample's epochs; any other, all the attempts at a question.
    sample = is_own * (1 + combinations([log, _labels(frame["sample"]).codes])[0])
    of_tasks = frame.select(shown=tasks, log=log, task="task")
    extents = sampling.extents_of([*map(_log, logs)], of_tasks)
    remarks += sampling.remarks_on(extents, population, question.max() + 1)
    if configurations := _configurations(logs, model, log):
        remarks.append(Remark("configurations", configurations))
    return Attempts(
        table=_table(frame, logs, places, remarks),
        scores=scores,
        names=names,
        lower_is_better=_lower_is_better(meanings),
        binary=all(meaning.binary for _, meaning in meanings),
        groups=groups,
        strata=strata,
        side=side,
        model=model,
        unnamed=bool(unnamed[rows].any()),
        question=question,
        task=task,
        unit=combinations([side, model.codes, task.codes, rule, question, sample])[0],
        rule=rule,
        rules=rules,
        benchmark=sampling.size_of(extents),
        configurations=configurations,
    )


def _configurations(logs: Sequence[Table], model: Labels, log: Ints) -> str:
    """When each model ran whose name has a hash, which alone would not tell a user who is who."""
    firsts = zip(model.names, log[np.unique(model.codes, return_index=True)[1]], strict=True)
    started = {name: _log(logs[at]).started for name, at in firsts if HASHED.search(name)}
    known = [f"{name!r} ran at {time[:19]}" for name, time in started.items() if time[:4].isdigit()]
    return f"A hash stands for a long setting: {'; '.join(known)}." if known else ""


def _log(table: Table) -> Log:
    if table.log is None:
        raise InputError(
            f"{table.source.name} is not an evaluation log and another file is. "
            "Give files of one kind."
        )
    return table.log


def _run(table: Table) -> str:
    return _log(table).run or table.sha256


def _frame(table: Table) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(table.names, table.columns.values(), strict=True)))


def _table(
    frame: pl.DataFrame, logs: Sequence[Table], places: NDArray[Any], remarks: list[Remark]
) -> Table:
    return replace(
        logs[0],
        source=logs[0].source if len(logs) == 1 else Source("the logs", b"", 0),
        header=Names.of(frame.columns),
        columns=dict(enumerate(frame)),
        places=Places("sample", places),
        marks=(Mark.LIKELY_POINT,) * frame.width,
        remarks=remarks,
        log=None,
        joined=tuple(table.source for table in logs),
    )


def _without_retried(logs: Sequence[Table]) -> list[Table]:
    """Leave out the unfinished logs that a later log of the same run took over."""
    runs = [(_run(table), *_log(table).setups) for table in logs]
    latest: dict[object, str] = {}
    for table, run in zip(logs, runs, strict=True):
        latest[run] = max(latest.get(run, ""), _log(table).started)
    return [
        table
        for table, run in zip(logs, runs, strict=True)
        if _log(table).started == latest[run]
        or not any(table.series(name).has_nulls() for name in _log(table).scores)
    ]


def _stand_ins(logs: Sequence[Table]) -> list[str]:
    """What each log's model is called if it names none: its folder, or else its run."""
    folders = [Path(table.source.path).absolute().parent for table in logs]
    if len(set(folders)) == 1:
        return [_log(table).run or Path(table.source.name).name for table in logs]
    if len({folder.name for folder in folders}) == len(set(folders)):
        return [folder.name for folder in folders]
    root = commonpath(folders)
    return [folder.relative_to(root).as_posix() for folder in folders]


def _unknown_models(logs: Sequence[Table], used: Ints) -> list[Remark]:
    unnamed = [at for at in used if any(model is None for model, _ in _log(logs[at]).setups)]
    if not unnamed:
        return []
    names = _stand_ins(logs)
    runs = {(names[at], _run(logs[at])) for at in unnamed}
    return [_UNNAMED, _UNKNOWN_MODELS] if len(dict(runs)) < len(runs) else [_UNNAMED]


def _names(logs: Sequence[Table], rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Each row's model and task, with the settings that tell them from others of their name."""
    codes = (_labels(rows[name].cast(pl.String).fill_null("")).codes for name in ("model", "task"))
    setup, examples = combinations([rows["log"].to_numpy(), *codes])
    firsts, stand_ins, setups = rows[examples], _stand_ins(logs), []
    for model, task, _, at in firsts.iter_rows():
        given = _log(logs[at]).setups[model, task]
        setups.append(given._replace(model=given.model or stand_ins[at]))
    models, tasks = names_of(setups, firsts["task"].to_list(), rows.select("question", setup=setup))
    return pl.Series(models).gather(setup), pl.Series(tasks).gather(setup)


def _first_copies(
    logs: Sequence[Table], frame: pl.DataFrame, log: Ints, side: Ints
) -> tuple[Ints, Bools]:
    """The rows that count, and which of all rows are in logs that contradict another.

    An attempt may stand in a retry, in a log of merged shards, or in a copy in another format.
    The copy with the most scores counts.
    """
    scores = list(dict.fromkeys(name for table in logs for name in _log(table).scores))
    numbered = pl.col("attempt").str.contains(r"^\d+$")  # Otherwise no other run has that id.
    run = pl.when(numbered).then(pl.Series([_run(table) for table in logs]).gather(log))
    key = pl.struct("model", "sample", "question", "attempt", run=run, side=pl.Series(side))
    if not frame.select(key.is_duplicated().any()).item():
        return np.arange(len(frame)), np.zeros(len(frame), bool)
    attempt, columns = frame.select(key.rank("dense")).to_series(), frame.select(scores)
    gaps = columns.select(pl.sum_horizontal(pl.all().is_null())).to_series()
    order = np.argsort(gaps, kind="stable")
    attempt, columns = attempt[order], columns[order]
    differs = pl.all().is_not_null() & pl.all().ne_missing(pl.all().first().over(attempt))
    contradicts = columns.select(pl.any_horizontal(differs)).to_series().to_numpy()
    versions = np.isin(log, log[order[contradicts]])
    return np.union1d(order[attempt.is_first_distinct()], np.flatnonzero(versions)), versions


def _selected(table: Table, rows: Ints, keep: Callable[[Table], Bools]) -> Bools:
    """Which of the rows to keep.

    A sample that never ran has no metadata, so it stays if the selection asks for any.
    """
    ran, kept = table.series("ran").to_numpy()[rows], np.ones(len(rows), bool)
    if ran.any():
        kept[ran] = keep(table if ran.sum() == len(table) else table.take(rows[ran]))
    if not ran.all():
        planned = table.take(rows[~ran])
        columns = dict(enumerate(map(planned.series, _KNOWN_OF_PLANNED)))
        with suppress(InputError):
            kept[~ran] = keep(replace(planned, header=Names.of(_KNOWN_OF_PLANNED), columns=columns))
    return kept


def _with_scores(
    frame: pl.DataFrame, chosen: Sequence[tuple[str, ...]], log: Ints
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The columns that hold the scores. Where the logs' names differ, they get a new one."""
    scores = []
    for names in zip(*chosen, strict=True):
        scores.append(" or ".join(distinct := sorted(set(names))))
        if len(distinct) > 1:
            of_row = pl.Series(names).gather(log)
            parts = [pl.when(of_row == name).then(name) for name in distinct]
            frame = frame.with_columns(pl.coalesce(parts).alias(scores[-1]))
    return frame, tuple(scores)


def _declared(
    meanings: Sequence[Meaning], remarks: list[Remark], population: int | None
) -> tuple[str | None, str | None]:
    """The groups and the strata that all the logs declare."""
    groups, strata = {m.groups for m in meanings}, {m.strata for m in meanings}
    groups = groups if population is None else {None}  # Clusters matter only for new questions.
    if len(groups) > 1:
        column = min(filter(None, groups))
        text = (
            f"A log clusters its samples by {column!r}, and another does not. Certify their tasks "
            "apart, with --where 'task==NAME', or name a column that all have with --groups."
        )
        assumption = f"samples with the same {column!r} are independent"
        remarks.append(Sign("unused-groups", text, assumption, ("--groups", column)))
    return groups.pop() if len(groups) == 1 else None, strata.pop() if len(strata) == 1 else None


def _labels(column: pl.Series) -> Labels:
    names = column.unique().sort().to_numpy().astype(object)
    return Labels(column.rank("dense").to_numpy().astype(np.int64) - 1, names)


def _meaning(table: Table, name: str) -> Meaning:
    return _log(table).meanings.get(name, Meaning())


def _chosen(
    logs: Sequence[Table], wanted: Sequence[str], candidates: bool
) -> list[tuple[str, ...]]:
    """Each log's columns."""
    offered = [_offered(table, wanted) for table in logs]
    for at in set(range(len(wanted))).difference(*offered):
        _offered(logs[0], [wanted[at]])  # It says why no log has that one.
    every = candidates and all(len(columns) == len(wanted) for columns in offered)
    return [tuple(columns.values())[: None if every else 1] for columns in offered]


def _offered(table: Table, wanted: Sequence[str]) -> dict[int, str]:
    """A log's columns by their places among those wanted. If none is wanted, its only score."""
    log, source = _log(table), table.source.name
    if not wanted and len(log.scores) > 1:
        raise InputError(
            f"{source} has several scores: {listing(log.scores)}. Name one with --score-column. "
            "If the logs differ, repeat the option: each gives the first that it has."
        )
    names = [_resolved(table, name) for name in wanted] or [*(log.scores or log.meanings)]
    if usable := {at: n for at, n in enumerate(names) if n and _meaning(table, n).has_mean}:
        return usable
    if refused := next(filter(None, names), None):
        others = f" Its other scores are {listing(log.scores)}." if log.scores else ""
        raise InputError(f"{source}: {refused!r} {log.meanings[refused].problem}.{others}")
    close = difflib.get_close_matches(wanted[0], table.names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"{source} has no column {wanted[0]!r}.{guess} Its scores are {listing(log.scores)}. "
        "If the logs differ, repeat the option, or leave tasks out with --where 'task!=NAME'."
    )


def _resolved(table: Table, wanted: str) -> str | None:
    """A score may also be named by its last part: "acc" for "metric.acc"."""
    meanings = _log(table).meanings
    try:
        return wanted if wanted in meanings else table.resolve(wanted)
    except InputError:
        alike = [name for name in meanings if fold(name.rpartition(".")[2]) == fold(wanted)]
        return alike[0] if len(alike) == 1 else None


def _reducer(table: Table, names: Sequence[str], wanted: str | None) -> tuple[Reducer, bool]:
    """The reducer of a log's chosen columns, and whether it is the log's own."""
    meanings = {name: _meaning(table, name) for name in names if name in _log(table).meanings}
    own = [*dict.fromkeys(r for meaning in meanings.values() for r in meaning.reducers)] or [MEAN]
    if wanted is not None:
        reducer = Reducer.named(wanted)
        return next(((r, True) for r in own if r.name == reducer.name), (reducer, False))
    for name, meaning in meanings.items():
        if meaning.problem:
            raise InputError(
                f"{table.source.name}: {name!r} {meaning.problem}. To certify the plain mean of "
                "its values all the same, pass --attempts mean."
            )
    if len(own) > 1:
        raise InputError(
            f"{table.source.name} reduces the epochs in several ways: "
            f"{listing([reducer.name for reducer in own])}. Choose one with --attempts."
        )
    return own[0], True


def _lower_is_better(meanings: Sequence[tuple[str, Meaning]]) -> bool | None:
    by_direction = {meaning.higher_is_better: name for name, meaning in meanings}
    if False in by_direction and len(by_direction) > 1:
        low = by_direction.pop(False)
        raise InputError(
            f"The logs say that lower is better for {low!r}, but not for "
            f"{by_direction.popitem()[1]!r} in all of them. Certify them separately."
        )
    return None if set(by_direction) == {None} else False in by_direction
