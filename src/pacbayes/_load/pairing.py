"""Pairing two models' rows by their position, and the signs that any pairing is wrong.

A wrong pairing makes a baseline's predictions look like guesses, and so lets any model pass.
"""

import math
from collections.abc import Iterator

import numpy as np

from pacbayes._data.columns import plain_columns
from pacbayes._data.labels import Labels
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.source import Columns
from pacbayes._numerics import Floats, Ints
from pacbayes._remarks import Sign

PAIR_THEM = (
    "Give each model the same rows in the same order, or pair them with --on COL: a column's name "
    "or number, alike in each file. Repeat it if a row takes two columns to name."
)
_FEW_ROWS = 8


def positions(models: Labels) -> Ints:
    """Each row's place among those of its model."""
    members = [rows for _, rows in models.split()]
    if len(sizes := dict.fromkeys(f"{len(rows):,}" for rows in members)) > 1:
        raise InputError(f"The models have {' and '.join(sizes)} rows. {PAIR_THEM}")
    questions = np.empty(len(models), dtype=np.int64)
    questions[np.array(members)] = np.arange(len(members[0]))
    return questions


def pairing_signs(table: Columns, spec: Spec, models: Labels, questions: Ints) -> list[Sign]:
    """The sign that the rows which are taken as one question are different ones."""
    places = np.full((len(models.names), questions.max() + 1), -1)
    places[models.codes, questions] = np.arange(len(table))
    places = places[:, (places >= 0).all(axis=0)]
    if spec.truth or len(places) < 2 or places.shape[1] < _FEW_ROWS:
        return []
    if not (causes := list(_causes(table, spec, places))):
        return []
    text = f"{causes[0]}. They are paired by {listing(spec.on) or 'position'}. {PAIR_THEM}"
    return [Sign("sorted-apart", text, "the rows that are paired belong together")]


def _causes(table: Columns, spec: Spec, places: Ints) -> Iterator[str]:
    """``places`` has each model's rows, by question. Sorting is sought within each true class."""
    column = spec.value_columns[0]
    try:
        values = table.numbers(column)[places]
    except InputError:  # They are classes.
        labels = table.coded(column)
        ranks = np.argsort(np.argsort(labels.names.astype(str)))
        values = ranks[labels.codes[places]].astype(float)
    truths = table.coded(spec.target).codes[places] if spec.target else 0 * places
    order, unchecked = np.argsort(truths[0], kind="stable"), bool((truths[1] < 0).all())
    ordered = sum(_looks_sorted(own[order], truths[0][order], bool(spec.on)) for own in values)
    if ordered > 1 or (ordered and unchecked and not spec.on):
        yield f"The models' rows are {'each ' * (ordered > 1)}sorted by {column!r}"
    if spec.on or not unchecked:  # The target agrees, or each row has its own score.
        return
    ranks = np.array([np.searchsorted(np.sort(own), own) for own in values[:2]])
    least = min(3 / math.sqrt(len(order)), 0.5)
    if np.ptp(ranks, axis=1).all() and np.min(np.corrcoef(ranks)) < least:
        yield "The two models' predictions do not go together, as if one file was shuffled"
    for name in table.names:
        each = (plain_columns({name: table.series(name).gather(rows)}) for rows in places[:2])
        times = [own.times for columns in each for own in columns if own.count >= _FEW_ROWS]
        known = [own for own in times if own is not None]
        if len(known) == 2 and np.any(abs(known[0] - known[1]) > 0):
            yield f"The files differ in {name!r}"


def _looks_sorted(values: Floats, classes: Ints, strictly: bool) -> bool:
    """Whether in a class they rise, or fall, far less often than they would in a random order.

    Ids may well follow the difficulty, so in their order only a perfect one is a sign.
    """
    steps, sizes = np.diff(values)[np.diff(classes) == 0], np.bincount(classes + 1)
    fewest = min(int((steps > 0).sum()), int((steps < 0).sum()))
    if strictly and (fewest or np.count_nonzero(steps) < _FEW_ROWS):
        return False
    cells, counts = np.unique(np.column_stack([classes, values]), axis=0, return_counts=True)
    expected = (len(values) - float(counts @ (counts / sizes[cells[:, 0].astype(int) + 1]))) / 2
    return fewest < expected / 2 and expected - fewest > 2.5 * math.sqrt(expected)
