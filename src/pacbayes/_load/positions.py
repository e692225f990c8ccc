"""Pairing the rows of two models by their position, and the signs that this would be wrong.

A wrong pairing makes a baseline's predictions look like guesses, and so lets any model pass.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pacbayes._data.labels import Labels
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import Columns
from pacbayes._numerics import Floats, Ints
from pacbayes._remarks import Remark, Sign

PAIR_THEM = (
    "Give each model the same rows in the same order, or pair them with --on COL: a column's name "
    "or number, alike in each file. Repeat it if a row takes two columns to name."
)
_MOST_COLUMNS = 100
_FEW_ROWS, _FEW_VALUES = 20, 5  # With fewer, two columns may hold the same values by chance.


def positions(table: Columns, spec: Spec, models: Labels, remarks: list[Remark]) -> Ints:
    """Each row's place among those of its model."""
    members = [rows for _, rows in models.split()]
    if len(sizes := dict.fromkeys(f"{len(rows):,}" for rows in members)) > 1:
        raise InputError(f"The models have {' and '.join(sizes)} rows. {PAIR_THEM}")
    places = np.array(members)
    causes = chain(_shuffled(table, places), _by_values(table, spec, places))
    if len(places) > 1 and (cause := next(causes, None)):
        text = f"{cause}, and no id pairs them. {PAIR_THEM}"
        remarks.append(Sign("sorted-apart", text, "rows at one position are one question"))
    questions = np.empty(len(table), dtype=np.int64)
    questions[places] = np.arange(places.shape[1])
    return questions


def _by_values(table: Columns, spec: Spec, places: Ints) -> Iterator[str]:
    """Whether the models' rows were sorted by their own values, within each true class.

    If the baseline's file lacks the target, which would show another order, one sorted model is a
    sign. So are predictions that do not go together.
    """
    from scipy.stats import rankdata

    column = spec.value_columns[0]
    try:
        values = table.numbers(column)[places]
    except InputError:  # They are classes.
        labels = table.coded(column)
        ranks = np.argsort(np.argsort(labels.names.astype(str)))
        values = ranks[labels.codes[places]].astype(float)
    truths = table.coded(spec.target).codes[places] if spec.target else 0 * places
    order, enough = np.argsort(truths[0], kind="stable"), 1 if (truths[1] < 0).all() else 2
    if sum(_looks_sorted(own[order], truths[0][order]) for own in values) >= enough:
        yield f"The models' rows are {'each ' * (enough - 1)}sorted by {column!r}"
    ranks = rankdata(np.nan_to_num(values[:2]), axis=1)
    unchecked = enough == 1 and len(order) >= _FEW_ROWS and np.ptp(ranks, axis=1).all()
    if unchecked and abs(np.corrcoef(ranks)[0, 1]) < min(3 / np.sqrt(len(order)), 0.5):
        yield "The two models' predictions do not go together, as if one file was shuffled"


def _looks_sorted(values: Floats, classes: Ints) -> bool:
    """Whether in a class they rise, or fall, far less often than they would in a random order."""
    steps, sizes = np.diff(values)[np.diff(classes) == 0], np.bincount(classes + 1)
    cells, counts = np.unique(np.column_stack([classes, values]), axis=0, return_counts=True)
    expected = (len(values) - float(counts @ (counts / sizes[cells[:, 0].astype(int) + 1]))) / 2
    fewest = min(int((steps > 0).sum()), int((steps < 0).sum()))
    return fewest < expected / 2 and expected - fewest > 2.5 * np.sqrt(expected)


def _shuffled(table: Columns, places: Ints) -> Iterator[str]:
    """Whether a column of the second model has the values of one of the first, in another order."""
    contents: list[dict[bytes, dict[bytes, str]]] = [{}, {}]
    for name in table.names[:_MOST_COLUMNS] if places.shape[1] >= _FEW_ROWS else ():
        if "rank" not in name.lower() and not (cells := table.series(name)).dtype.is_nested():
            for own, keys in zip(contents, cells.hash().to_numpy()[places], strict=False):
                if len(np.unique(keys)) >= _FEW_VALUES:
                    own.setdefault(np.sort(keys).tobytes(), {})[keys.tobytes()] = name
    for values, orders in contents[0].items():
        if values in contents[1] and not orders.keys() & contents[1][values].keys():
            yield f"The models have the values of {min(orders.values())!r} in different orders"
