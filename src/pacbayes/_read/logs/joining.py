"""A set of evaluation logs as one table, in which each attempt counts once."""

import difflib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pacbayes._cells.numerals import Mark
from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._data.labels import Labels
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools, Ints
from pacbayes._read.logs import runs
from pacbayes._read.logs.facts import Meaning
from pacbayes._read.logs.questions import same_questions
from pacbayes._read.logs.tables import facts_of
from pacbayes._read.names import Names, fold, listing
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table
from pacbayes._remarks import Remark

_KNOWN_OF_PLANNED = ("sample", "task", "model", "id", "attempt", "ran")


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
    planned: Bools  # True for a sample that was planned and never ran.


def join_logs(
    sides: Sequence[Sequence[Table]],
    keep: Callable[[Table], Bools],
    wanted: Sequence[str],
    attempts: str | None,
    *,
    candidates: bool,
) -> Attempts:
    """Join logs. Retries and copies are sought within each side, and questions across all.

    ``keep`` selects rows before any score is chosen. Each log then gives the first of the
    ``wanted`` columns that it has, or its only score if none is wanted. With ``candidates``, all
    the wanted columns are taken if every log has them. ``attempts`` names a reducer that replaces
    those of the logs.
    """
    logs, side_of, remarks = list[Table](), list[int](), list[Remark]()
    for number, given in enumerate(sides):
        current, notes = runs.without_retried(given)
        logs, side_of, remarks = logs + current, side_of + [number] * len(current), remarks + notes
    frame = pl.concat([_frame(table) for table in logs], how="diagonal_relaxed")
    log = np.repeat(np.arange(len(logs)), [len(table) for table in logs])
    unnamed = frame["model"].is_null().to_numpy()
    stand_ins = pl.Series(runs.stand_in_names(logs)).gather(log)
    frame = frame.with_columns(pl.col("model").cast(pl.String).fill_null(stand_ins))
    run = pl.Series([facts_of(t).run.id or t.sha256 for t in logs]).gather(log)
    side = pl.Series(side_of).gather(log)
    copies = frame.select("model", "sample", "question", "attempt", run=run, side=side)
    rows = np.flatnonzero(copies.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    places = [
        f"{place} of {table.source.name}" if len(logs) > 1 else str(place)
        for table in logs
        for place in table.places.values
    ]
    whole = _table(frame, logs, Places("sample", places), remarks)
    rows = rows[_selected(whole.take(rows), keep)]
    used, log = np.unique(log[rows], return_inverse=True)
    logs, frame = [logs[at] for at in used], frame[rows]
    remarks += [remark for table in logs for remark in table.remarks]
    if not logs:
        nothing, labels = np.zeros(0, np.int64), whole.take(rows).coded("task")
        return Attempts(
            whole.take(rows), (), (), None, False, None, None, nothing, labels, False, nothing,
            labels, nothing, nothing, (), nothing > 0,
        )  # fmt: skip

    chosen = _chosen(logs, wanted, candidates)
    names = tuple(dict.fromkeys(name for columns in chosen for name in columns))
    scores = chosen[0]
    if len(set(chosen)) > 1:
        scores = tuple(f"score {at + 1}" for at in range(len(scores)))
        for at, score in enumerate(scores):
            source = pl.Series([columns[at] for columns in chosen]).gather(log)
            parts = [pl.when(source == name).then(name) for name in {c[at] for c in chosen}]
            frame = frame.with_columns(pl.coalesce(parts).alias(score))
        text = f"Each log gave the first of these scores that it has: {listing(names)}."
        remarks.append(Remark("several-scores", text))
    meanings = [
        (name, _meaning(table, name))
        for table, columns in zip(logs, chosen, strict=True)
        for name in columns
    ]
    reducers = [_reducer(t, columns, attempts) for t, columns in zip(logs, chosen, strict=True)]
    rules = tuple(sorted({reducer for reducer, _ in reducers}, key=repr))
    rule = np.array([rules.index(reducer) for reducer, _ in reducers])[log]
    question, signs = same_questions(
        [_rows_of(t, whole, rows, log == at) for at, t in enumerate(logs)]
    )
    remarks += signs
    table = _table(frame, logs, whole.places.take(rows), remarks)
    model, task, side = _labels(frame["model"]), _labels(frame["task"]), side.to_numpy()[rows]
    own = np.array([is_own for _, is_own in reducers])[log]
    sample = _labels(frame["sample"]).codes
    unit = _numbered(side, model.codes, task.codes, rule, question, own * (log + 1), own * sample)
    return Attempts(
        table=table,
        scores=scores,
        names=names,
        lower_is_better=_lower_is_better(meanings),
        binary=all(meaning.binary for _, meaning in meanings),
        groups=_declared([meaning.groups for _, meaning in meanings]),
        strata=_declared([meaning.strata for _, meaning in meanings]),
        side=side,
        model=model,
        unnamed=bool(unnamed[rows].any()),
        question=question,
        task=task,
        unit=unit,
        rule=rule,
        rules=rules,
        planned=~frame["ran"].to_numpy(),
    )


def _rows_of(table: Table, whole: Table, rows: Ints, mine: Bools) -> Table:
    return replace(whole.take(rows[mine]), log=table.log)


def _frame(table: Table) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(table.names, table.columns.values(), strict=True)))


def _table(
    frame: pl.DataFrame, logs: Sequence[Table], places: Places, remarks: list[Remark]
) -> Table:
    source = logs[0].source if len(logs) == 1 else Source("the logs", b"", 0)
    marks = (Mark.LIKELY_POINT,) * frame.width
    return Table(
        source,
        Names.of(frame.columns),
        dict(enumerate(frame)),
        places,
        marks,
        remarks,
        na_is_label=logs[0].na_is_label,
        joined=tuple(table.source for table in logs),
    )


def _selected(table: Table, keep: Callable[[Table], Bools]) -> Bools:
    """A sample that never ran has no metadata, so it stays if the selection asks for any."""
    ran, kept = table.series("ran").to_numpy(), np.ones(len(table), bool)
    if ran.any():
        kept[ran] = keep(table.take(ran))
    if not ran.all():
        columns = dict(enumerate(map(table.take(~ran).series, _KNOWN_OF_PLANNED)))
        planned = replace(table.take(~ran), header=Names.of(_KNOWN_OF_PLANNED), columns=columns)
        with suppress(InputError):
            kept[~ran] = keep(planned)
    return kept


def _labels(column: pl.Series) -> Labels:
    names = column.unique().sort().to_numpy().astype(object)
    return Labels(column.rank("dense").to_numpy().astype(np.int64) - 1, names)


def _numbered(*keys: Ints) -> Ints:
    """A number from 0 for each combination of the keys."""
    ranks = pl.DataFrame(list(keys)).select(pl.struct(pl.all()).rank("dense")).to_series()
    return ranks.to_numpy().astype(np.int64) - 1


def _meaning(table: Table, name: str) -> Meaning:
    return facts_of(table).meanings.get(name, Meaning())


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
    log, source = facts_of(table), table.source.name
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
    meanings = facts_of(table).meanings
    try:
        return wanted if wanted in meanings else table.resolve(wanted)
    except InputError:
        alike = [name for name in meanings if fold(name.rpartition(".")[2]) == fold(wanted)]
        return alike[0] if len(alike) == 1 else None


def _reducer(table: Table, names: Sequence[str], wanted: str | None) -> tuple[Reducer, bool]:
    """The reducer of a log's chosen columns, and whether it is the log's own."""
    meanings = {name: _meaning(table, name) for name in names if name in facts_of(table).meanings}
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


def _declared(columns: Sequence[str | None]) -> str | None:
    return columns[0] if len(set(columns)) == 1 else None
