"""What every format's reader gives, and the table that is made of it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import polars as pl

from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.archives import Archive
from pacbayes._read.logs.facts import EvalLog, Meaning, Run
from pacbayes._read.logs.values import is_single
from pacbayes._read.names import Names, listing
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table
from pacbayes._read.typed.records import series_of, valid_text
from pacbayes._remarks import Remark

_MOST_METADATA = 200
_COMPOUND = Meaning(
    problem="is not one number for each sample. The tool computes it over all samples at once, "
    "so it is no mean",
    has_mean=False,
)

Values: TypeAlias = Iterable[tuple[int, Any]]  # A JSON file's top-level values, with their lines.


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One row."""

    task: str
    id: str  # The sample's, in its task.
    place: str  # For messages, after the word "sample".
    scores: Mapping[str, Any] = field(default_factory=dict)  # Empty if it crashed.
    model: str | None = None
    question: str | None = None  # From `digest`.
    target: str | None = None
    attempt: str = "1"
    metadata: Mapping[str, Any] = field(default_factory=dict)
    ran: bool = True
    sample: str | None = None  # If it is not "task/id".


@dataclass(frozen=True)
class Log:
    """A log as its format's reader found it. A score without a meaning has the default one."""

    attempts: Sequence[Attempt]
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    notes: Sequence[Remark] = ()
    run: Run = field(default_factory=Run)


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """A tool's logs. Each reader gives None for a file that is none of them.

    In a folder, a log is a file whose name matches ``names``, or a JSON file whose first bytes
    match ``opening``. A reader of JSON takes the first value, and then all of them.
    """

    tool: str
    names: re.Pattern[str] | None = None
    opening: re.Pattern[bytes] | None = None
    json: Callable[[Source, Any, Values, ReadOptions], Log | None] | None = None
    archive: Callable[[Archive], Log | None] | None = None
    parquet: Callable[[Source], Log] | None = None
    columns: tuple[set[str], ...] = ()  # Its Parquet files have all of one of these sets.


def log_table(source: Source, tool: str, log: Log) -> Table:
    """The columns sample and task, then the scores, the other facts, and the metadata."""
    attempts, notes = log.attempts, list(log.notes)
    scores, meanings = _scores(log, source.name, notes)
    facts = {
        fact: [getattr(attempt, fact) for attempt in attempts]
        for fact in ("task", "model", "question", "id", "attempt", "ran", "target")
    }
    samples = [attempt.sample or f"{attempt.task}/{attempt.id}" for attempt in attempts]
    keys = _metadata_keys(attempts, {*scores, *facts, "sample"}, notes)
    limits.check_cells(len(keys) * len(attempts), limits.WHOLE_CELLS, source.name)
    leading = [("sample", samples), ("task", facts.pop("task")), *scores.items()]
    cells = [
        *leading,
        *((f"log.{fact}" if fact in scores else fact, values) for fact, values in facts.items()),
        *((key, [attempt.metadata.get(key) for attempt in attempts]) for key in keys),
    ]
    names = Names.of([valid_text(name) for name, _ in cells])
    renamed = dict(zip(scores, names.unique[2:], strict=False))
    own = (*names.unique[:2], *names.unique[len(leading) :])
    described = EvalLog(
        tool,
        {renamed.get(name, name): meaning for name, meaning in meanings.items()},
        dict(zip(["sample", "task", *facts], own, strict=False)),
        own[2 + len(facts) :],
        tuple(filter(None, dict.fromkeys(facts["model"]))),
        log.run,
    )
    series = [_series(values, source.name) for _, values in cells]
    places = Places("sample", [attempt.place for attempt in attempts])
    marks = (Mark.LIKELY_POINT,) * len(series)
    return Table(source, names, dict(enumerate(series)), places, marks, [*notes], described)


def facts_of(table: Table) -> EvalLog:
    """The table's log. A file that is none is refused."""
    if table.log is None:
        raise InputError(
            f"{table.source.name} is not an evaluation log and another file is. "
            "Give files of one kind."
        )
    return table.log


def cells_of(table: Table, name: str) -> pl.Series:
    """A column as text, exactly as the log has it."""
    return table.columns[table.names.index(name)].cast(pl.String).alias(name)


def frame_of(table: Table, *facts: str) -> pl.DataFrame:
    """Some of a log's facts, under their own names."""
    return pl.DataFrame({fact: cells_of(table, facts_of(table).columns[fact]) for fact in facts})


def _scores(
    log: Log, source: str, notes: list[Remark]
) -> tuple[dict[str, list[Any]], dict[str, Meaning]]:
    keys = list(dict.fromkeys(key for attempt in log.attempts for key in attempt.scores))
    limits.check_columns(len(keys), source)
    limits.check_cells(len(keys) * len(log.attempts), limits.WHOLE_CELLS, source)
    scores, meanings = {}, {}
    for key in keys:
        values = [attempt.scores.get(key) for attempt in log.attempts]
        if any(map(is_single, values)):
            meaning = log.meanings.get(key, Meaning())
            given = [value for value in values if value is not None and value == value]
            typed = all(isinstance(value, bool) for value in given)
            binary = typed or (meaning.binary and all(value in (0, 1) for value in given))
            scores[key], meanings[key] = values, replace(meaning, binary=binary)
        elif any(isinstance(value, list | dict) for value in values):
            meanings[key] = _COMPOUND
    if log.attempts and not keys:  # A run that failed early has only its plan.
        meanings = dict(log.meanings)
        scores = {key: [None] * len(log.attempts) for key in meanings}
    if others := [key for key, meaning in meanings.items() if not meaning.has_mean]:
        text = f"No bound on a mean applies to these metrics: {listing(others)}."
        notes.append(Remark("no-mean", text))
    if not scores and others:
        raise InputError(f"{source}: {others[0]!r} {_COMPOUND.problem}, and no bound applies.")
    if not scores:
        raise InputError(
            f"{source} holds no sample with a single-number score. Score the run, with logging "
            "of samples turned on, and give that log."
        )
    return scores, meanings


def _metadata_keys(attempts: Sequence[Attempt], taken: set[str], notes: list[Remark]) -> list[str]:
    counts = Counter(key for attempt in attempts for key in attempt.metadata if key not in taken)
    if len(counts) > _MOST_METADATA:
        text = f"Only the {_MOST_METADATA} commonest fields of the metadata became columns."
        notes.append(Remark("much-metadata", text))
    return [key for key, _ in counts.most_common(_MOST_METADATA)]


def _series(values: Sequence[Any], source: str) -> pl.Series:
    kinds = {type(value) for value in values} - {type(None)}
    return pl.Series(values, dtype=pl.Boolean) if kinds == {bool} else series_of(values, source)
