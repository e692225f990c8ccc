"""Joining a file of predictions to a file of true values, on an id."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._read.names import Names, fold, listing
from pacbayes._read.table import Places
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._workflows.auditing.questions import with_subgroups
from pacbayes._workflows.questions.subgroups import CROSS
from pacbayes._workflows.selection import columns_of


def joined(predictions: Table, truth: Table, recipe: Recipe) -> Table:
    """A row for each id in either file. The target is the second file's alone, and the predictions
    the first's. Other columns are the first's where both have them."""
    keys = recipe.on or (_key(predictions, truth),)
    target = fold(truth.resolve(recipe.target)) if recipe.target else None
    predicted = {fold(predictions.resolve(name)) for name in recipe.predictions}
    tables, missing = (predictions, truth), recipe.missing.strip().lower()
    first, second = (_numbered(one, keys, name) for one, name in zip(tables, "ab", strict=True))
    rows = first.join(second, on="id", how="full", coalesce=True, maintain_order="left_right")
    remarks: list[Any] = [*predictions.notes, *truth.notes]
    for table, side in zip(tables, "ab", strict=True):
        if len(absent := rows.filter(pl.col(side).is_null())["id"]):
            lack = f"{len(absent):,} of the ids, such as {listing(absent[:3].to_list())}"
            if missing == "refuse":
                raise InputError(
                    f"{table.source.name} lacks {lack}. Rows without a result are often the hard "
                    "ones, so none is skipped unasked. Add them, charge them the worst value "
                    "(--missing worst), or drop them and narrow the claim (--missing drop)."
                )
            name = "the predictions" if side == "a" else "the true values"
            remarks.append(Remark("unmatched-ids", f"The file of {name} lacks {lack}."))
    columns: dict[str, pl.Series] = {}
    marks = {}
    for table, side, foreign in ((truth, "b", predicted - {target}), (predictions, "a", {target})):
        for index, name in enumerate(table.names):
            if fold(name) in foreign:
                continue
            column = table.columns[index].gather(rows[side])
            if name in columns and columns[name].dtype == column.dtype:
                column = column.zip_with(rows[side].is_not_null(), columns[name])
            columns[name], marks[name] = column, table.marks[index]
    table = replace(
        predictions,
        header=Names.of(list(columns)),
        columns=dict(enumerate(columns.values())),
        places=Places("id", [repr(label) for label in rows["id"]]),
        marks=tuple(marks.values()),
        remarks=remarks,
    )
    if missing == "worst":
        _refuse_uncharged(table, recipe, [rows[side].is_null() for side in "ab"])
    return table


def _refuse_uncharged(table: Table, recipe: Recipe, unmatched: Sequence[pl.Series]) -> None:
    """Refuse to select rows by a column that the unmatched ones lack."""
    by = with_subgroups(recipe, [table]).by if any("[" in one for one in recipe.require) else ()
    for name in (*columns_of(recipe.where), *(part for one in by for part in one.split(CROSS))):
        column = table.columns[table.names.index(table.resolve(name))]
        if any(rows.any() and column.filter(rows).is_null().all() for rows in unmatched):
            raise InputError(
                f"The ids that one file lacks have no {name!r}, so --where or a required subgroup "
                "would skip them uncharged. Give that column to both files, with one name and "
                "type, or use --missing drop."
            )


def _key(predictions: Table, truth: Table) -> str:
    shared = [name for name in predictions.names if name in truth.names]
    if len(ids := [name for name in shared if is_id_like(name)]) != 1:
        raise InputError(
            "Say which column joins the two files, with --on COL. "
            f"They share: {listing(shared) or 'no column'}."
        )
    return ids[0]


def _numbered(table: Table, keys: Sequence[str], name: str) -> pl.DataFrame:
    parts = [pl.Series(table.labels(key).tolist(), dtype=pl.String) for key in keys]
    ids = pl.select(id=pl.concat_str(parts, separator="\x1f")).to_series()
    for bad, problem in ((ids.is_null(), "is missing"), (~ids.is_first_distinct(), "repeats")):
        if bad.any():
            raise InputError(
                f"{table.cell(bad.arg_true()[0], table.resolve(keys[-1]))}: the id {problem}. "
                "To be joined, every row of both files needs an id of its own."
            )
    return ids.to_frame().with_row_index(name)
