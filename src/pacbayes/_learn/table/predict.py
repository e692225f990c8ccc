"""Predictions for a file from a saved model, and remarks on rows that are unlike its own."""

import hashlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._errors import InputError, listing, quoted
from pacbayes._files import MODEL_FILE
from pacbayes._learn.saved import Column, Model, raw_cells
from pacbayes._learn.table.encoding import Category, Date, Number, Reading, shown_notation
from pacbayes._numerics import Floats
from pacbayes._read import ReadOptions, Table, read_table
from pacbayes._read.names import fold
from pacbayes._remarks import Remark
from pacbayes._results import Result
from pacbayes._terminal import printable, progress

_MOST_ROWS, _MOST_CELLS = 32_768, 2_000_000  # In a block, which one thread predicts.
_UNREAD = ("target", "unused")
_MOST_THREADS = 4  # More only wait for Python's lock.
_FORMULA = re.compile(r"(?![+-]([0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?)?\Z)[=+\-@]")
_SUSPECT = r"^[=+\-@]|[\p{C}\p{Zl}\p{Zp}]"
_LEAST_SHARE = 0.001
_UNCOVERED = "The certificate covers only rows like the training rows."
_PROBABILITIES = Remark(
    "probabilities-not-covered",
    "The certificate covers the column 'prediction'. It says nothing of the probabilities, unless "
    "it names a metric of them, or of another threshold on them.",
)
_SHIFTED = Remark(
    "shifted-columns",
    "The file's first or last column is empty, and was left out. If it is a feature, the others "
    "were matched wrongly, and so are the predictions. Write NA in its cells.",
)


def load_model(folder: Path, certificate: Result, options: ReadOptions) -> Model:
    """The model in the folder. Its hash is checked against the certificate before it is parsed."""
    path, expected = folder / MODEL_FILE, certificate.provenance.model_sha256
    if expected is None:
        raise InputError(
            f"The certificate in {folder} names no model. Use a folder from `pacbayes fit --out`."
        )
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore it.") from error
    if hashlib.sha256(content).hexdigest() != expected:
        raise InputError(
            f"{path} does not belong to the certificate beside it: its SHA-256 hash differs from "
            "the recorded one. Restore both files from the same run, or fit again."
        )
    try:
        return Model.from_bytes(content).assuming(options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_rows(model: Model, file: str, options: ReadOptions) -> Table:
    """The file's rows. Unless the user says, the model settles whether the first holds names."""
    options = model.options_for(options)
    if options.header is not None or (model.has_header and not Path(file).is_file()):
        return read_table(file, options)  # A pipe, for one, cannot be read twice.
    if not model.has_header:
        return read_table(file, replace(options, header=False))
    table = read_table(file, replace(options, header=True))
    known = {fold(column.name) for column in model.columns}
    return table if known & set(map(fold, table.names)) else read_table(file, options)


def predict_table(
    model: Model, table: Table, *, keep: Sequence[str] = (), probabilities: bool = False
) -> tuple[pl.DataFrame, list[Remark]]:
    """The kept columns and a prediction for each row, in the table's order; and any warnings."""
    if probabilities and not model.classes:
        raise InputError("This model predicts a number, so it has no --probabilities to give.")
    added = [f"probability_{label}" for label in model.classes] if probabilities else []
    kept = [_kept(table, name, ["prediction", *added]) for name in map(table.resolve, keep)]
    rows = _features(model, table)
    outputs = _outputs(model, rows)
    columns = {column.name: column for column in kept}
    columns["prediction"] = pl.Series(model.decided(outputs).tolist())
    columns |= {name: pl.Series(outputs[:, place]) for place, name in enumerate(added)}
    if probabilities:
        table.remarks.append(_PROBABILITIES)
    warnings = [text for way in model.readings() for text in _novelties(way, rows[way.name])]
    if not table.has_header and "empty-columns" in {note.code for note in table.notes}:
        warnings.append(_SHIFTED)
    return pl.DataFrame(columns), warnings


def _kept(table: Table, name: str, added: Sequence[str]) -> pl.Series:
    if name in added:
        raise InputError(f"--keep {name}: the output has a column of that name. Rename the file's.")
    column = table.series(name)
    return column if column.dtype in (pl.Date, pl.Boolean) else raw_cells(table, name)


def _features(model: Model, table: Table) -> pl.DataFrame:
    features = [column for column in model.columns if column.role not in _UNREAD]
    by_name = model.has_header and table.has_header
    names = _by_name(features, table) if by_name else _by_position(model.columns, table)
    pairs = zip(names, features, strict=True)
    return pl.DataFrame(
        {feature.name: model.cells(table, name, feature) for name, feature in pairs}
    )


def _outputs(model: Model, rows: pl.DataFrame) -> Floats:
    """Equal rows have equal outputs, so each is predicted once."""
    numbered = rows.select(pl.struct(pl.all()).alias("row")).with_row_index()
    twins = numbered.select(pl.col("index").first().over("row")).to_series().to_numpy()
    firsts, places = np.unique(twins, return_inverse=True)
    rows = model.parsed(rows[firsts])
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    size = min(_MOST_ROWS, max(_MOST_CELLS // rows.width, 1))
    if len(rows) > size:  # Equal blocks, so that the threads end together.
        size = math.ceil(len(rows) / (threads * math.ceil(len(rows) / (threads * size))))
    pool, outputs = ThreadPoolExecutor(threads), []
    try:
        with progress("Predicting", len(rows)) as advance:
            for block in pool.map(model.predictor.predict, rows.iter_slices(size)):
                outputs.append(block)
                advance(len(block))
    finally:
        pool.shutdown(cancel_futures=True)
    return np.concatenate(outputs)[places]


def _by_name(features: Sequence[Column], table: Table) -> list[str]:
    """Exact names first, then among the remaining columns regardless of case and spaces."""
    wanted = [column.name for column in features]
    spare = {fold(name) for name in table.names if name not in wanted}
    absent = [name for name in wanted if name not in table.names and fold(name) not in spare]
    if absent:
        raise InputError(
            f"{table.source.name} lacks columns that the model needs: {listing(absent)}. "
            f"It has {listing(table.names)}. Add or rename them."
        )
    return [table.resolve(name) for name in wanted]


def _by_position(columns: Sequence[Column], table: Table) -> list[str]:
    """The training file's columns, those without the target, or the features alone."""
    layouts = (
        columns,
        [column for column in columns if column.role != "target"],
        [column for column in columns if column.role not in _UNREAD],
    )
    for layout in layouts:
        if len(layout) == len(table.names):
            text = "For want of names, columns were matched by position."
            table.remarks.append(Remark("matched-by-position", text))
            pairs = zip(table.names, layout, strict=True)
            return [name for name, column in pairs if column.role not in _UNREAD]
    raise InputError(
        f"{table.source.name} has {len(table.names)} columns, which for want of names are matched "
        f"by position. Give the training file's {len(columns)} in their order, with or without "
        "the target; or if the first row holds names, pass --header."
    )


def as_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return pl.DataFrame({_inert(column.name): _inert_cells(column) for column in table}).write_csv()


def _inert_cells(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    suspects = column.filter(column.str.contains(_SUSPECT)).unique()
    return column.replace({text: _inert(text) for text in suspects})


def _inert(text: str) -> str:
    text = printable(text, keep="\n\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}")
    return f"'{text}" if _FORMULA.match(text) else text


def _novelties(reading: Reading, cells: pl.Series) -> Iterator[Remark]:
    """For one column: more gaps or unseen values than in training, or another notation."""
    gaps, strangers = reading.unknowns(cells)
    if _exceeds(gaps, reading.gaps):
        yield Remark(
            "more-gaps",
            f"Column {reading.name!r} is empty in {_share(gaps)}, where training saw few or no "
            f"gaps. {_UNCOVERED} Check that the column was filled in.",
        )
    if _exceeds(strangers, reading.strangers):
        example = str(cells.filter(strangers)[0])
        yield Remark(
            "unseen-values",
            f"Column {reading.name!r} has unseen values in {_share(strangers)}, such as "
            f"{quoted(example)}. {_treatment(reading, example)} {_UNCOVERED}",
        )
    yield from _other_notation(reading, cells)


def _exceeds(marks: pl.Series, usual: float) -> bool:
    """By three standard deviations. A column that is wholly so needs less."""
    expected, count = usual * len(marks), int(marks.sum())
    margin = 1 if count == len(marks) else 3
    surprising = count > expected + margin * math.sqrt(expected * (1 - usual))
    return surprising and count >= _LEAST_SHARE * len(marks)


def _share(marks: pl.Series) -> str:
    count = int(marks.sum())
    return f"{count:,} of {len(marks):,} rows ({100 * count / len(marks):.3g}%)"


def _treatment(reading: Reading, example: str) -> str:
    if not isinstance(reading.rule, Category):
        kind = "numbers" if isinstance(reading.rule, Number) else "dates"
        return f"Training saw {kind} there, so they count as gaps."
    for level in reading.rule.levels.tolist():
        if level.casefold() == example.strip().casefold():
            return f"Training saw {quoted(level)}, and letter case matters."
    return "The model cannot tell them apart."


def _other_notation(reading: Reading, cells: pl.Series) -> Iterator[Remark]:
    known = reading.notation
    (shown,) = shown_notation(cells.to_frame(), known)
    if shown == known or isinstance(reading.rule, Category):
        return
    differs = reading.values(cells).ne_missing(Reading(reading.rule, shown).values(cells))
    if differs.any():
        order = "--day-first" if shown.day_first else "--month-first"
        flag = order if isinstance(reading.rule, Date) else f"--decimal {shown.decimal}"
        yield Remark(
            "other-notation",
            f"Column {reading.name!r} seems to be written in another way than in training. Values "
            f"such as {quoted(cells.filter(differs)[0])} were read as in training, in "
            f"{_share(differs)}. If that is wrong, pass {flag}",
        )
