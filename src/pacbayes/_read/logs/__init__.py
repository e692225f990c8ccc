"""The logs of tools that evaluate language models.

Each tool's reader turns a file into `Attempt` records and a `Log`, which says what they mean.
`log_table` makes a table of those, and `joining` one table of many logs. This module holds what
the readers share.
"""

import functools
import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pacbayes._cells.numerals import Mark
from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._errors import InputError, listing
from pacbayes._read.names import Names
from pacbayes._read.records import columns_of, series_of, valid_text
from pacbayes._read.source import Source, open_source, refusing
from pacbayes._read.table import Places, Table
from pacbayes._remarks import Remark, Sign

# The columns of every log, in this order, with the scores after the first two.
FACTS = ("sample", "task", "model", "question", "id", "attempt", "ran", "target")
_MOST_METADATA = 200
# Settings that say where, how fast or on which samples a model ran, and not how it answers.
_INCIDENTAL = re.compile(
    r"(?i).*(seed|batch|shard|shuffl|device|concurren|parallel_size|timeout|connections|cache|retr"
    r"|api_?key|auth|base_?url|headers|memory).*|limit|token|trust_remote_code|parallelize|epochs"
    r"|max_(samples|eval_instances)|num_(train_)?trials|eval_splits|num_blocks|block_size"
)
HASHED = re.compile(r"=[0-9a-f]{8}[,)]")  # A long setting, in a model's name.
_LETTERED = re.compile(r"(?m)^\(?[A-J][).:] *(.*)$")


@dataclass(frozen=True)
class Meaning:
    """How the tool reads one score. None is what the log does not say."""

    higher_is_better: bool | None = None
    binary: bool = False  # 0 or 1 by definition.
    reducers: tuple[Reducer, ...] = (MEAN,)
    groups: str | None = None  # The column by which the tool clusters the samples,
    strata: str | None = None  # and that whose values it weighs equally.
    # Why the tool's figure is no mean of this column, as words that follow the score's name. With
    # ``has_mean`` the values are still each sample's score, and a user may ask for their mean.
    problem: str | None = None
    has_mean: bool = True
    sign: Sign | None = None  # It stops a claim about this score.


LOG_LIKELIHOOD = Meaning(
    False,
    problem="holds a log-likelihood for each sample. A perplexity is the exponential of their "
    "mean, and a log-likelihood has no lower limit, so no sample can bound it",
    has_mean=False,
)
_COMPOUND = Meaning(
    problem="is not one number for each sample. The tool computes it over all samples at once, "
    "so it is no mean",
    has_mean=False,
)


class Setup(NamedTuple):
    """How a model was run on a task. Two runs can be compared if they are of one ``family``.

    Each setting has a rank and a name. Rank 0 holds for a whole run, 1 is an argument of the task,
    which may choose its questions, and 2 is whatever else the task ran with.
    """

    model: str | None
    family: str
    settings: Mapping[tuple[int, str], str]

    @classmethod
    def of(cls, model: str | None, family: str, *ranks: Any) -> "Setup":
        pairs = (((rank, k), v) for rank, given in enumerate(ranks) for k, v in _settings(given))
        return cls(model, family, dict(pairs))


def _settings(given: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Those that are set and may change the answers, with values that are fit for a name."""
    for key, value in section(given).items():
        if value in (None, "", [], {}) or _INCIDENTAL.fullmatch(key):
            continue
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
            continue
        text = re.sub(r"^(\d+)\.0$", r"\1", str(value))
        text = text.lower() if text in ("True", "False") else text
        short = re.fullmatch(r"[\w.+-]{1,24}", text)
        yield prefix + key, text if short else digest(json.dumps(value, sort_keys=True))[1:9]


class Extent(NamedTuple):
    """How many samples of a task a run scored, of the ``size`` that its data set has, if known.

    ``in_order`` says that the run took them as they stand in the data set, without a shuffle.
    With ``lists_rest`` the log has a row for each sample that was not drawn, too.
    """

    scored: int
    size: int | None
    in_order: bool
    lists_rest: bool = False


def lie_together(places: Iterable[Any], size: int | None) -> bool:
    """Whether numbered samples follow each other, or span less than chance allows.

    Some stretch as long as theirs holds all of a random draw at most once in 10,000 times.
    """
    numbers = {int(place) for place in places if str(place).isdecimal()} or {0}
    n, span = len(numbers), max(numbers) - min(numbers) + 1
    if span == n or not size or span >= size:
        return span == n
    inside = float(np.log((span - np.arange(n)) / (size - np.arange(n))).sum())
    return math.log(size - span + 1) + inside < math.log(1e-4)


@dataclass(frozen=True)
class Log:
    """What an evaluation log says of its table, in which a row is one attempt."""

    tool: str
    meanings: Mapping[str, Meaning]  # For each metric or scorer. A compound one has no column.
    setups: Mapping[tuple[Any, str], Setup]  # By the values of the columns model and task.
    run: str = ""  # The same in a retry, and in a copy in another format.
    started: str = ""
    lacks_filter: str | None = None  # The filter that was asked for, if no task has it.
    extents: Mapping[str, Extent] = field(default_factory=dict)  # By task, where the log tells.

    @property
    def scores(self) -> tuple[str, ...]:
        """The columns whose mean can be certified."""
        return tuple(name for name, meaning in self.meanings.items() if meaning.has_mean)


class Attempt(NamedTuple):
    """One row of a log."""

    sample: str  # The same for the attempts that a run made at one question.
    task: str
    model: str | None
    question: str | None  # A `digest` of what was asked, if the log shows that.
    id: str  # The sample's, in its task.
    attempt: str  # A number within the run, or an id that no other run has.
    ran: bool  # False for a sample that was only planned.
    target: str | None
    place: str  # For messages, after the word "sample".
    scores: dict[str, Any]  # Empty if it crashed.
    metadata: dict[str, Any]  # Its single values become columns, nested ones too.


def log_table(
    source: Source,
    log: Log,
    attempts: Sequence[Attempt],
    notes: Iterable[Remark] = (),
    metadata: dict[str, list[Any]] | None = None,
) -> Table:
    """The table of a log.

    A score that has no meaning in ``log`` gets the default one. A reader that has the columns of
    the ``metadata`` at hand may pass them.
    """
    fields = dict(zip(Attempt._fields, zip(*attempts, strict=True), strict=False))
    keys = dict.fromkeys(chain.from_iterable(fields.get("scores", ())))
    scores, meanings, notes = {}, {}, list(notes)
    for key in keys or (log.meanings if attempts else ()):  # A run may fail before any score.
        values = [given.get(key) for given in fields["scores"]]
        name, kinds = f"score.{key}" if key in FACTS else valid_text(key), set(map(type, values))
        if not keys or any(isinstance(v, (int, float, str)) and v == v for v in values):
            meaning = log.meanings.get(key, Meaning())
            binary = meaning.binary and all(v in (0, 1, None) or v != v for v in values)
            scores[name] = values
            meanings[name] = replace(meaning, binary=binary or kinds - {type(None)} == {bool})
        elif kinds & {list, dict}:
            meanings[name] = _COMPOUND
    if others := [name for name, meaning in meanings.items() if not meaning.has_mean]:
        text = f"No bound on a mean applies to these metrics: {listing(others)}."
        notes.append(Remark("no-mean", text))
    if not scores:
        raise InputError(
            f"{source.name}: {others[0]!r} {_COMPOUND.problem}, and no bound applies."
            if others
            else f"{source.name} holds no sample with a single-number score. Score the run, with "
            "logging of samples turned on, and give that log."
        )
    columns = {fact: fields[fact] for fact in FACTS[:2]} | scores
    columns |= {fact: fields[fact] for fact in FACTS[2:]}
    metadata = metadata or columns_of(fields["metadata"], source.name, _MOST_METADATA)
    for name, values in metadata.items():
        if name.startswith("metadata.") or not all(v is None or type(v) is list for v in values):
            columns.setdefault(valid_text(name), values)
    series = [series_of(values) for values in columns.values()]
    return Table(
        source,
        Names.of(list(columns)),
        dict(enumerate(series)),
        Places("sample", np.array(fields["place"], dtype=object)),
        (Mark.LIKELY_POINT,) * len(series),
        notes,
        replace(log, meanings=meanings),
    )


def understanding(source: Source) -> AbstractContextManager[None]:
    """A context in which a log of an unexpected shape is refused."""
    errors = AttributeError, LookupError, TypeError, ValueError, OverflowError, SyntaxError
    problem = f"{source.name} looks like an evaluation log, but is damaged or of an unknown version"
    return refusing((*errors, pl.exceptions.PolarsError), problem, "Export its scores as CSV.")


def digest(text: str) -> str:
    """A short name for a text. The letter keeps it from being read as a number."""
    return "q" + hashlib.blake2b(text.encode(errors="replace"), digest_size=10).hexdigest()


def digest_of(*content: Any) -> str:
    """The `digest` of JSON values, whatever the order of their keys."""
    return digest(json.dumps(content, sort_keys=True, default=str))


def unlettered(text: str) -> tuple[str, list[str]]:
    """A prompt without its lines such as "A) Paris", and the choices that those give, sorted."""
    choices = _LETTERED.findall(text) if "\nB" in text or "\n(B" in text else []
    return (_LETTERED.sub("", text), sorted(choices)) if len(choices) > 1 else (text, [])


def section(document: Any, *keys: str) -> dict[str, Any]:
    """The object under the keys, or an empty one."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def location(source: Source) -> Path | None:
    """Where the file lies, unless it came through a pipe."""
    on_disk = source.path != "-" and isinstance(source.content, Path)
    return Path(source.path).expanduser().absolute() if on_disk else None


def side_file(path: Path | None) -> Any:
    """The JSON that a tool wrote beside a log, or None if there is no such file."""
    if path is None or not path.is_file():
        return None
    problem = f"{path} says what the scores beside it mean, but cannot be read"
    with refusing((ValueError, RecursionError), problem, "Copy it again, or move it away."):
        return _parsed(open_source(str(path)).whole())


_parsed = functools.lru_cache(maxsize=1)(json.loads)  # One summary may serve many logs.


def mean_of(values: Iterable[Any]) -> float:
    """The mean of those that are numbers. NaN if none is."""
    numbers = [v for v in values if isinstance(v, (int, float)) and math.isfinite(v)]
    return sum(numbers) / len(numbers) if numbers else math.nan


def agrees(reported: Any, mean: float) -> bool:
    """Whether a tool's figure is this mean, perhaps rounded or as a percentage."""
    return isinstance(reported, int | float) and any(
        math.isclose(reported / scale, mean, rel_tol=1e-6, abs_tol=6e-5) for scale in (1, 100)
    )


def checked(meaning: Meaning, name: str, reported: Any, mean: float) -> Meaning:
    """With a sign, if the figure that the tool calls the mean is not that of its samples."""
    known = isinstance(reported, int | float) and math.isfinite(reported + mean)
    if meaning.problem or not known or agrees(reported, mean):
        return meaning
    text = (
        f"A log's summary gives {name!r} as {reported:.4g}, but its samples give {mean:.4g}. They "
        "were cut off or edited, or the tool reads them another way. Give the original log."
    )
    sign = Sign("summary-differs", text, "the samples, not the summary, are right")
    return replace(meaning, sign=sign)


def aggregated(how: Any, direction: bool | None) -> Meaning:
    """The meaning of a score whose samples the tool combines by something other than the mean."""
    function = repr(how) if str(how).isidentifier() else "a function of its own"
    return Meaning(direction, problem=f"is combined by {function}, not by the mean")
