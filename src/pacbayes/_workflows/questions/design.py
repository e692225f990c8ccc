"""The groups, strata and weights of questions, from those of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pacbayes._data.attempts import MEAN
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read.names import fold
from pacbayes._remarks import Remark
from pacbayes._statistics.labels import factorise
from pacbayes._statistics.screening import Design, screen_design
from pacbayes._workflows.questions.lots import Lot, place_of


def first_labels(lots: Sequence[Lot], column: str) -> NDArray[Any]:
    """For each question's number, its first value in a column, or None."""
    found = np.full(1 + max(int(lot.questions.max()) for lot in lots), None, dtype=object)
    open_ = np.ones(len(found), dtype=bool)
    for lot in lots:
        if open_[lot.questions].any() and fold(column) in map(fold, lot.table.names):
            labels = lot.table.labels(column)
            rows = np.flatnonzero(open_[lot.questions] & _known(labels))[::-1]
            found[lot.questions[rows]], open_[lot.questions[rows]] = labels[rows], False
    return found


def task_sets(lots: Sequence[Lot], size: int) -> Ints:
    """For each question, a number from 0 for the set of tasks that have it."""
    pairs = np.unique(np.concatenate([lot.tasks * size + lot.questions for lot in lots]))
    tasks, questions = np.divmod(pairs, size)
    sets, count = np.zeros(size, dtype=np.int64), 1
    for own in np.split(questions, np.flatnonzero(np.diff(tasks)) + 1):
        earlier, which = np.unique(sets[own], return_inverse=True)
        sets[own], count = count + which, count + len(earlier)
    return np.unique(sets, return_inverse=True)[1]


def tasks_asked(lots: Sequence[Lot], size: int) -> Ints:
    """Questions by models: under how many tasks, such as prompts, each was asked."""
    found = np.zeros((size, 1 + max(lot.model for lot in lots)), dtype=np.int64)
    for model in {lot.model for lot in lots}:
        pairs = [lot.tasks * size + lot.questions for lot in lots if lot.model == model]
        found[:, model] = np.bincount(np.unique(np.concatenate(pairs)) % size, minlength=size)
    return found


def design_of(lots: Sequence[Lot], kept: Ints) -> tuple[Design, list[Remark]]:
    """That of the questions with these numbers. Weights are as given."""
    recipe, notes = lots[0].scorer.recipe, list[Remark]()
    questions = np.concatenate([lot.questions for lot in lots])
    rows = np.isin(questions, kept)
    questions, parts = np.searchsorted(kept, questions[rows]), {}
    for part in lots[0].batch.design.given():
        cells = np.concatenate([lot.batch.design.given()[part] for lot in lots])[rows]
        if part == "weights":
            parts[part] = MEAN.reduce(cells, questions)
            continue
        known, name = _known(cells), str(getattr(recipe, part))
        codes, labels = factorise(cells[known])
        held, asked = np.divmod(np.unique(codes * len(kept) + questions[known]), len(kept))
        if len(asked) > len(np.unique(asked)):
            settle = _joined_groups if part == "groups" else _separate_strata
            held, asked, note = settle(held, asked, labels, name)
            notes.append(note)
        parts[part] = np.full(len(kept), None, dtype=object)
        parts[part][asked] = labels[held]
    design = Design(**parts)

    def beside(question: int, part: str) -> str:
        column = getattr(recipe, "weight" if part == "weights" else part)
        return f"{place_of(lots, kept[question])}, column {column!r}"

    screen_design(design, lots[0].scorer.rules, beside, None)
    return design, notes


def _known(labels: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.not_equal(labels, np.array(None)))


def _joined_groups(
    groups: Ints, questions: Ints, labels: NDArray[Any], name: str
) -> tuple[Ints, Ints, Remark]:
    """Groups that share a question are not independent, and become one."""
    size = len(labels) + int(questions.max()) + 1
    links = coo_array((np.ones(len(groups)), (groups, len(labels) + questions)), (size, size))
    joined = connected_components(links, directed=False)[1][: len(labels)]
    _, first, joined = np.unique(joined, return_index=True, return_inverse=True)
    text = (
        f"Values of {name!r} that share a question count as one group: {len(labels):,} values "
        f"make {len(first):,}."
    )
    return first[joined][groups], questions, Remark("joined-groups", text)


def _separate_strata(
    strata: Ints, questions: Ints, labels: NDArray[Any], name: str
) -> tuple[Ints, Ints, Remark]:
    """Strata with the same questions become one. Other shared questions go to their first."""
    families: dict[bytes, int] = {}
    own = np.split(questions, np.flatnonzero(np.diff(strata)) + 1)
    family = np.array([families.setdefault(one.tobytes(), at) for at, one in enumerate(own)])
    questions, strata = questions[family[strata] == strata], strata[family[strata] == strata]
    first = np.unique(questions, return_index=True)[1]
    before, after = (np.bincount(one, minlength=len(labels)) for one in (strata, strata[first]))
    if (thin := 2 * after < before).any():
        raise InputError(
            f"Most questions of {labels[thin.argmax()]!r} also have another value of {name!r}, so "
            "the strata are not independent. Leave --strata out, or select strata with --where. "
            "If a table's ids start again in each, name both columns with --on."
        )
    text = (
        f"Values of {name!r} with the same questions count as one stratum, which leaves "
        f"{len(families):,} of {len(labels):,}. A question in several counts in the first, which "
        f"moves {len(questions) - len(first):,}."
    )
    return strata[first], questions[first], Remark("shared-strata", text)
