"""Warnings that the rows to predict are unlike the training rows, which the claim is about."""

import math
from collections.abc import Iterator

import polars as pl

from pacbayes._learn.tabular.columns import Category, Date, Number
from pacbayes._learn.tabular.encoding import Reading
from pacbayes._learn.tabular.notation import shown_notation
from pacbayes._read.names import quoted
from pacbayes._remarks import Remark

_LEAST_SHARE = 0.001
_UNCOVERED = "The certificate covers only rows like the training rows."


def novelty_warnings(reading: Reading, cells: pl.Series) -> Iterator[Remark]:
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
    expected, found = usual * len(marks), int(marks.sum())
    margin = 1 if found == len(marks) else 3
    surprising = found > expected + margin * math.sqrt(expected * (1 - usual))
    return surprising and found >= _LEAST_SHARE * len(marks)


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
