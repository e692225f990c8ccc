"""What every source of data offers, and the step from its named columns to `Rows`."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pacbayes._data.labels import Labels, text_of
from pacbayes._data.prepare import most_likely
from pacbayes._data.rows import Asked, Column, Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._numerics import Bools, Floats
from pacbayes._remarks import Remark, Sign

if TYPE_CHECKING:
    from pacbayes._load.combined import Combined
    from pacbayes._read import Table

# Rows with named columns, which take their type when they are asked for.
Columns: TypeAlias = "Table | Combined"

CROSS = " & "  # Between the columns of a subgroup that is cut by several.
_CONDITION = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.+?)\s*", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a source knows of its values, for the words of the claims.

    ``models`` has a name for each model, which is the user's if it ``is_named``. In an audit of
    predictions those are its columns, and ``baseline_names`` the baseline's. ``questions`` says
    that the observations are a benchmark's, and ``pooled`` that they come from several tasks, whose
    column is ``tasks``. ``wanted`` has the columns that were sought, where the spec has only those
    that were taken. If a copy of a file would count again, ``folders`` has each file's folders that
    are columns, such as year=2024. A learner that kept the rows back itself says in ``declared``
    and ``checked`` how it did.
    """

    models: tuple[str, ...] = ("",)
    is_named: bool = False
    baseline_names: tuple[str, ...] = ()
    of_files: bool = False
    predictor: str = "this model"
    baseline: str = "the baseline"
    quantity: str = "loss"
    weights: str = "their weights"
    strata: str = "strata"
    questions: bool = False
    pooled: bool = False
    needed: str = ""
    tasks: str | None = None
    benchmark: int | None = None  # The number of all its questions, where logs record that.
    asides: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    declared: Sequence[Remark] | None = None
    checked: Sequence[Remark] = ()


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows, of which those that meet the conditions in ``where`` are ``selected``.

    ``asked`` goes with those. ``identify`` gives the record of the data that begin with this
    chunk, if any do: a list of files, or a fingerprint of values.
    """

    table: Columns
    where: Sequence[str] = ()
    asked: Asked | None = None
    identify: Callable[[], Any] = lambda: None
    remarks: list[Remark] = field(default_factory=list)

    @cached_property
    def selected(self) -> Columns:
        if not self.where:
            return self.table
        return self.table.take(meets(self.table, self.where, self.remarks))


@dataclass(frozen=True, kw_only=True)
class Source:
    """Data in chunks, with a ``spec`` whose names of columns are exact.

    ``reduce(spec, work)`` merges what ``work`` makes of each chunk. ``sample`` is a chunk with all
    the table's columns, in which to look for signs, and ``whole`` says that it has every row.
    ``class_order`` says how the true classes are spelled, if they may have an order of their own.
    """

    spec: Spec
    subject: Subject
    reduce: Callable[[Spec, Callable[[Chunk], Any]], Any]
    sample: Chunk | None = None
    whole: bool = True
    remarks: Sequence[Remark] = ()
    class_order: str = ""

    @classmethod
    def of(cls, chunk: Chunk, spec: Spec, subject: Subject, **more: Any) -> "Source":
        """The source of one chunk."""
        return cls(spec=spec, subject=subject, reduce=lambda _, work: work(chunk), **more)


def rows_of(chunk: Chunk, spec: Spec) -> Rows:
    """The chunk's selected rows, with each of the spec's columns in its role."""
    table, high = chunk.selected, spec.range[1] if spec.range else 1.0
    low = spec.range[0] if spec.range and not spec.clip else None

    def numbers(name: str) -> Floats:
        return table.numbers(name, high, low, is_loss=name in spec.loss_columns)

    def classes(name: str) -> Labels:
        return table.coded(name, classes=True)

    own = _own_values(table, spec) if spec.own_metrics else {}
    outputs: tuple[Column, ...]
    if spec.kind == "own":
        outputs = tuple(own.values())[: len(spec.each_model)]
    elif spec.job == "audit" and spec.target and (spec.kind != "numbers" or spec.are_intervals):
        outputs = tuple(_predictions(table, model) for model in spec.each_model)
    else:
        outputs = tuple(map(classes if spec.kind == "classes" else numbers, spec.value_columns))
    read = numbers if spec.kind == "numbers" else classes
    weights = table.numbers(spec.weights, spec.max_weight or 1.0, 0.0) if spec.weights else None
    of_losses = bool(spec.loss_columns)
    return Rows(
        outputs=outputs,
        target=read(spec.target) if spec.target and spec.kind != "own" else None,
        own=own,
        judges=tuple(table.numbers(name, high, is_loss=of_losses) for name in spec.judge),
        groups=table.coded(spec.groups) if spec.groups else None,
        strata=table.coded(spec.strata) if spec.strata else None,
        weights=weights,
        subgroups={name: subgroups_in(table, name, chunk.asked) for name in spec.by},
        asked=chunk.asked,
        binary=spec.binary or (bool(spec.by) and _are_zeros_and_ones(table, spec)),
        place=lambda row, name: table.cell(row, name if name in table.names else table.names[0]),
    )


def _own_values(table: Columns, spec: Spec) -> dict[tuple[str, int], Floats]:
    """The user's own metrics of each model. They see the complete rows, as those were given."""

    def column(names: Sequence[str]) -> Any:
        columns = [np.asarray(table.typed(name)) for name in names]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    truth, values = column([str(spec.target)]), {}
    for own, (at, model) in product(spec.own_metrics, enumerate(spec.each_model)):
        pair = truth, column(model.predictions)
        gaps = [((x != x) | np.equal(x, None)).reshape(len(x), -1).any(axis=1) for x in pair]  # type: ignore[call-overload]
        known, values[own.name, at] = ~np.any(gaps, axis=0), np.full(len(truth), np.nan)
        values[own.name, at][known] = own._values(pair[0][known], pair[1][known])
    return values


def _are_zeros_and_ones(table: Columns, spec: Spec) -> bool:
    """Whether the scores are whole numbers by their type, in a range that holds only two."""
    kinds = (str(table.series(name).dtype).lower() for name in spec.value_columns)
    whole = (kind.startswith(("int", "uint")) for kind in kinds)
    return not spec.target and spec.range == (0, 1) and all(whole)


def columns_in(by: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns behind some subgroups."""
    return [part for name in by for part in ([name] if name in names else name.split(CROSS))]


def _predictions(table: Columns, spec: Spec) -> Column:
    """One model's classes, its scores of the positive class, or its columns for all the classes."""
    names = spec.predictions
    if spec.kind == "classes" and not spec.class_columns:
        return table.coded(names[0], classes=True)
    matrix = np.column_stack([table.numbers(name) for name in names])
    if spec.kind == "classes":
        return most_likely(matrix, spec.class_columns)
    if spec.kind in ("distributions", "numbers"):
        return matrix
    scores = matrix[:, spec.class_columns.index(str(spec.positive)) if spec.class_columns else 0]
    if spec.threshold is None or (precision := table.precision(names[0])) is np.float64:
        return scores
    # A score that is the threshold in the column's own precision is at the threshold.
    return np.where(scores == float(precision(spec.threshold)), spec.threshold, scores)


def subgroups_in(table: Columns, name: str, asked: Asked | None = None) -> Labels:
    """Each row's subgroup by a column, or by several that are crossed."""
    parts = [table.coded(part).as_text() for part in columns_in([name], table.names)]
    labels = Labels.crossed(parts, CROSS)
    if asked is None or not labels.gaps.any():
        return labels
    known = np.full(asked.question.max() + 1, -1)  # A sample that never ran has no metadata.
    known[asked.question[~labels.gaps]] = labels.codes[~labels.gaps]
    return Labels(np.where(labels.gaps, known[asked.question], labels.codes), labels.names)


def condition_in(text: str) -> tuple[str, str, str]:
    """The column, the comparison and the value of a condition such as "age>=65"."""
    if (match := _CONDITION.fullmatch(text)) is None:
        raise InputError(
            f"--where {text!r} is no condition. Write it as 'sex==F' or 'age>=65', in quotes."
        )
    column, sign, value = match.groups()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return column, "==" if sign == "=" else sign, value


def meets(table: Columns, conditions: Sequence[str], remarks: list[Remark]) -> Bools:
    """Which rows meet every condition. One that lacks a condition's value does not."""
    rows = np.arange(len(table))
    for text in conditions:
        column, sign, value = condition_in(text)
        left = table if len(rows) == len(table) else table.take(rows)
        if sign in _ORDERINGS:
            values, limit = _comparable(left, column, value, text)
            known, met = values == values, _ORDERINGS[sign](values, limit)
        else:
            labels, label = left.coded(column), class_named(value)
            spellings = [label, {"1": "true", "0": "false"}.get(label, label)]
            known, met = ~labels.gaps, labels.among(spellings) == (sign == "==")
            remarks += spelling_signs(column, [label, *labels.names], only=label)
        if not known.all():
            text = f"Rows with no value in column {column!r} do not meet --where {text}."
            remarks.append(Remark("unselected-gaps", text))
        rows = rows[known & met]
    return np.isin(np.arange(len(table)), rows, kind="table")


def nothing_selected(conditions: Sequence[str], table: Columns) -> InputError:
    """The refusal of conditions that no row meets."""
    column = condition_in(conditions[0])[0]
    values = listing(sorted(table.coded(column).counts()), 10)
    hint = " If NA is a label, pass --na-is-label." * conditions[0].endswith("=NA")
    return InputError(
        f"No row meets --where {' and '.join(conditions)}. Column {column!r} holds {values}.{hint}"
    )


def class_named(text: str) -> str:
    """A label that the user typed, spelled as a table's classes are."""
    if re.fullmatch(r"[+-]?(0|[1-9]\d{0,14})?\.\d+", text := text.strip()):
        return str(text_of(float(text)))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def spelling_signs(column: str, labels: Sequence[str], only: str | None = None) -> list[Sign]:
    """The sign that one label, or ``only`` this one, is spelled in two ways. Letters may be."""
    spellings: dict[str, set[str]] = {}
    for label in labels:
        spellings.setdefault(label.strip().casefold(), set()).add(label)
    twins = [sorted(same) for same in spellings.values() if len(same) > 1 and only in (None, *same)]
    if not twins or (len(twins) > 4 and all(len(same[0]) == 1 for same in twins)):
        return []
    text = (
        f"{column} holds both {' and '.join(map(repr, twins[0]))}. If those are one label, a claim "
        "about it would leave out some of its rows. Spell it in one way."
    )
    return [Sign("two-spellings", text, "labels that differ only in letter case are different")]


def _comparable(table: Columns, column: str, value: str, condition: str) -> tuple[Any, Any]:
    """A column and a value, as numbers or else as times."""
    try:
        if re.match(r"\d{4}-\d\d-\d\d", value):
            return table.typed(column).to_numpy().astype("datetime64[us]"), np.datetime64(value)
        if np.isfinite(limit := float(value)):
            return table.numbers(column), limit
    except InputError:
        raise
    except ValueError:
        pass
    raise InputError(
        f"--where {condition} needs a number, or a date such as 2024-01-31 and a column of dates."
    )
