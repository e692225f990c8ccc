"""The answers within each task, or within each value of another column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pacbayes._claims.leaderboard import rows_by_subgroup
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._read.names import fold
from pacbayes._remarks import Caution, Remark
from pacbayes._statistics.labels import factorise
from pacbayes._workflows.questions.answers import Answers, answers_of
from pacbayes._workflows.questions.lots import Lot

CROSS = " & "  # Between the columns of a subgroup that is cut by several.
_PARTS = re.compile(r"task|subject|dataset|benchmark|category|subset|suite|split|version|variant")
_MEASURES = ("metric", "scorer", "measure")


@dataclass(frozen=True)
class Subgroups:
    """Each subgroup's ``rows`` in ``answers``.

    A question of several subgroups has a row in each, from the attempts that belong there.
    """

    answers: Answers
    rows: Mapping[str, Ints]


def subgroups_by(answers: Answers, columns: Sequence[str]) -> Subgroups:
    """The subgroups of one column, or of the combinations of several."""
    lots, size = answers.lots, 1 + max(int(lot.questions.max()) for lot in answers.lots)
    for column in columns:
        if not any(fold(column) in map(fold, lot.table.names) for lot in lots):
            lots[0].table.resolve(column)  # It says which columns there are.
    tables = {id(lot.table): lot for lot in lots}  # A wide table serves many lots.
    texts = pl.concat(texts_of(lot.table, columns) for lot in tables.values())
    asked = pl.Series(np.concatenate([lot.questions for lot in tables.values()]))
    # A sample that never ran has no metadata, and another model's log may have it.
    frame = pl.DataFrame({"text": texts, "asked": asked})
    filled = pl.col("text").fill_null(pl.col("text").drop_nulls().first().over("asked"))
    codes, labels = factorise(frame.select(filled).to_series().to_numpy())
    pairs, numbers = np.unique(asked.to_numpy() * len(labels) + codes, return_inverse=True)
    if len(pairs) == asked.n_unique():
        of_question = np.zeros(size, dtype=np.int64)
        of_question[pairs // len(labels)] = pairs % len(labels)
        return Subgroups(answers, rows_by_subgroup(labels[of_question[answers.numbers]]))
    ends = np.cumsum([len(lot.table) for lot in tables.values()])[:-1]
    split = dict(zip(tables, np.split(numbers, ends), strict=True))
    apart = _answered(
        [replace(lot, questions=split[id(lot.table)]) for lot in lots], answers, columns
    )
    return Subgroups(apart, rows_by_subgroup(labels[pairs[apart.numbers] % len(labels)]))


def texts_of(table: Table, columns: Sequence[str]) -> pl.Series:
    """Each row's subgroup. A table that lacks one of the columns has none."""
    known = set(map(fold, table.names))
    cells = [table.labels(c).tolist() if fold(c) in known else [None] * len(table) for c in columns]
    parts = [pl.Series(one, dtype=pl.String) for one in cells]
    return pl.select(pl.concat_str(parts, separator=CROSS)).to_series()


def unlike_attempts(lots: Sequence[Lot], key: Sequence[str]) -> Iterator[Remark]:
    """For plain tables: the columns which show that a question's rows may be no attempts at it.

    If every question has as many of a column's values, taking them together changes no mean.
    """
    recipe, head = lots[0].scorer.recipe, lots[0].table
    lots = list({id(lot.table): lot for lot in lots}.values())
    size = 1 + max(int(lot.questions.max()) for lot in lots)
    asked = pl.Series("asked", np.concatenate([lot.model * size + lot.questions for lot in lots]))
    for name in head.names if asked.n_unique() < len(asked) else ():
        telling = _PARTS.fullmatch(fold(name)) or fold(name) in _MEASURES or name in recipe.by
        if not telling or head.columns[head.names.index(name)].dtype.is_nested():
            continue
        texts = pl.concat(texts_of(lot.table, [name]) for lot in lots).alias("text")
        counts = pl.DataFrame([asked, texts]).unique()["asked"].unique_counts()
        if (counts > 1).any():
            harmless = counts.n_unique() == 1 and fold(name) not in _MEASURES
            yield (Remark if harmless else Caution)(
                "same-questions",
                f"Rows with different values of {name!r} count as one question. If they measure "
                "different things, select one with --where. If the ids start again in each, pass "
                f"--on {name} --on {key[-1]}.",
            )


def _answered(lots: Sequence[Lot], whole: Answers, columns: Sequence[str]) -> Answers:
    name = CROSS.join(columns)
    for lot in lots:
        if lot.samples is not None:
            parts = np.unique(np.column_stack([lot.samples, lot.questions]), axis=0)
            if len(parts) > len(np.unique(lot.samples)):
                raise InputError(
                    f"{lot.table.source.name}: {name!r} differs between the attempts at a sample, "
                    "so it is no subgroup of the questions. Select attempts with --where."
                )
    try:
        return answers_of(lots, whole.models)
    except InputError as error:
        raise InputError(
            f"Some questions have several values of {name!r}, and within each value: {error}"
        ) from error
