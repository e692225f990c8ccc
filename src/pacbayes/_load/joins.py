"""Predictions in one table, joined with a baseline's predictions or the true values in others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from pacbayes._data.labels import combinations
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load import layout
from pacbayes._load.combined import Combined, Piece
from pacbayes._load.naming import OF_BASELINE, resolved, subject_of
from pacbayes._load.source import Chunk, Columns, Subject, columns_in, condition_in, meets
from pacbayes._numerics import Ints
from pacbayes._read import fold
from pacbayes._remarks import Remark, Sign, SignError

_TRUE = " (true)"  # After the name of a target that is called as a prediction is.


def joined(
    sides: Sequence[Sequence[Columns]], spec: Spec, remarks: list[Remark]
) -> tuple[Spec, Subject, Chunk]:
    """A row for each id in any table: the model's, then any baseline's, then any of true values.

    Each table gives the columns of its role, whatever they are called. Other columns are those of
    the first table that has them.
    """
    if (typed := spec.target) is None or not spec.predictions:
        raise InputError("--truth goes with --target and --prediction. Leave it out.")
    tables = dict(zip(_roles(spec, len(sides)), map(Combined.stacked, sides), strict=True))
    names = [name for name, _ in spec.sides]
    if spec.baseline and "baseline" not in tables and not spec.baseline_in_columns:
        spec, models = layout.with_models(tables["predictions"], spec)
        parts = [tables["predictions"].take(models.codes == model) for model in (0, 1)]
        tables = {"predictions": parts[0], "baseline": parts[1], **dict([*tables.items()][1:])}
        names = models.names.tolist()
    first, holder = tables["predictions"], tables.get("true values", tables["predictions"])
    target = holder.resolve(typed.removesuffix("" if typed in holder.names else _TRUE))
    predictions = tuple(map(first.resolve, spec.predictions))
    alias = target + _TRUE * (fold(target) in map(fold, predictions))
    taken = {fold(name) for name in (target, *predictions)}
    columns = {role: {n: n for n in t.names if fold(n) not in taken} for role, t in tables.items()}
    columns["predictions"] |= {name: name for name in predictions}
    columns["true values" if spec.truth else "predictions"][alias] = target
    spec = replace(spec, target=target, predictions=predictions)
    key, ids = _matched(list(tables.values()), spec, remarks)
    if "baseline" in tables:
        if lacking := {*map(fold, predictions)} - {*map(fold, tables["baseline"].names)}:
            raise InputError(
                f"The baseline's file has no column {min(lacking)!r}. Give its predictions the "
                f"same name as the model's. Its columns are: {listing(tables['baseline'].names)}."
            )
        aliases = {name + OF_BASELINE: tables["baseline"].resolve(name) for name in predictions}
        columns["baseline"] |= aliases
        spec = replace(spec, baseline_columns=tuple(aliases))
    places = dict(zip(tables, ids, strict=True))
    pieces = {role: Piece(tables[role], places[role], columns[role]) for role in tables}
    table = Combined(list(pieces.values()), max(int(at.max()) for at in ids) + 1)
    spec = resolved(replace(spec, target=alias, on=key), table)
    for (role, short), (_, other) in permutations(pieces.items(), 2):
        remarks += _unmatched(table, short, other, role, spec)
    remarks.append(Remark("paired", f"Rows go by {' and '.join(map(repr, key)) or 'position'}."))
    subject = replace(subject_of(spec), folders=() if key else layout.by_side(sides))
    if "baseline" in tables:
        predictor = f"{subject.predictor} in {names[0]!r}"
        subject = replace(subject, predictor=predictor, baseline=f"the baseline {names[1]!r}")
    return spec, subject, Chunk(table, spec.where)


def _roles(spec: Spec, sides: int) -> list[str]:
    truth = ["true values"] if spec.truth else []
    return ["predictions", "baseline"][: sides - len(truth)] + truth


def _matched(
    tables: Sequence[Columns], spec: Spec, remarks: list[Remark]
) -> tuple[tuple[str, ...], list[Ints]]:
    """The columns that join the tables, and the row that each of their rows becomes."""
    rows = Combined.stacked(tables)
    owners = layout.labelled([*map(str, range(len(tables)))], tables)
    used = {spec.target, spec.model_column, *spec.value_columns}
    key = tuple(map(rows.resolve, spec.on)) or layout.question_key(rows, owners, used)
    if spec.truth and not key:
        shared = listing([name for name in tables[0].names if name in tables[-1].names])
        raise InputError(
            f"Say which column joins the files, with --on COL. They share: {shared or 'no column'}."
        )
    # Where each table has the target, it shows whether the rows are the same.
    target = None if spec.truth else spec.target
    known = replace(spec, on=key, target=target, groups=None, strata=None)
    ids = layout.questions_in(rows, known, owners, remarks)
    answers = combinations([owners.codes, ids])[0]
    if (repeats := np.flatnonzero(np.bincount(answers)[answers] > 1)).size:
        raise InputError(
            f"{rows.cell(int(repeats[-1]), key[-1])}: the id repeats. To be joined, every row of "
            "each file needs an id of its own. If that takes two columns, give --on for each."
        )
    return key, np.split(ids, np.cumsum([len(table) for table in tables])[:-1])


def _unmatched(table: Combined, short: Piece, other: Piece, role: str, spec: Spec) -> list[Remark]:
    """A note on the ids that only the ``other`` file has, unless --where rules them out."""
    testable = [text for text in spec.where if condition_in(text)[0] in other.names]
    lacked = other.rows[~np.isin(other.rows, short.rows, kind="table")]
    if not lacked.size or not (count := meets(table.take(lacked), testable, []).sum()):
        return []
    text = f"The file of the {role} lacks {count:,} of the ids."
    if spec.missing == "refuse":
        text += (
            " Rows without a result are often the hard ones, so none is skipped unasked. Add them, "
            "charge them the worst value (--missing worst), or drop them (--missing drop)."
        )
        raise SignError((Sign("unmatched-ids", text, remedy=("--missing", "worst")),))
    selecting = [condition_in(condition)[0] for condition in spec.where]
    selecting += columns_in(spec.by, table.names) if "[" in "".join(spec.require) else []
    if spec.missing == "worst" and (unknown := [c for c in selecting if c not in other.names]):
        raise InputError(
            f"{text} They have no {unknown[0]!r}, so --where or a required subgroup would skip "
            "them uncharged. Give that column to both files, or use --missing drop."
        )
    return [Remark("unmatched-ids", text)]
