"""Signs that people did not label a random sample of the rows that a judge has scored.

The bound sees one loss and one judge's score for each observation. Labels can also be picked by
what those hide: each model's own scores in a comparison, and the rows of a group or a question.
"""

from collections.abc import Iterator

import numpy as np

from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import combinations
from pacbayes._data.rows import Rows
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Remark, Sign
from pacbayes._results.evidence.judge import labels_not_random

_PARTLY = Sign(
    "partly-labelled",
    "People labelled only some rows of a group. If rows were drawn, large groups are labelled too "
    "often. Draw groups at random, and have all their rows labelled.",
    "groups were drawn at random, and then their labelled rows",
)
_BY_THE_OTHER = Sign(
    "labelled-by-result",
    "Whether people scored one model's answer goes with their score for the other's. Draw the rows "
    "at random, and have both answers scored in each.",
    "the rows with both labels were drawn at random",
)
_UNJUDGED = Sign(
    "gaps-unlabelled",
    "No row without a judge's score has a person's, so the labels say nothing of such rows, and "
    "--missing worst does not charge them. Draw from those too, and give a failed answer the worst "
    "score by hand. Or narrow the claim with --missing drop.",
    "rows without a judge's score could be drawn for a label as any other",
)
_UNLIKELY = 0.01


def remarks_on(rows: Rows) -> Iterator[Remark]:
    """What all the prepared rows show of how their observations were drawn for labels."""
    units, models = _units(rows), list(zip(rows.outputs, rows.judges, strict=True))
    for labels, scores in models:
        yield from within(units, labels, scores)
    if len(models) < 2:
        return
    means = [[MEAN.reduce(column, units) for column in model] for model in models]
    counted = ~np.isnan(means[0][0] - means[1][0])
    for labels, scores in means:
        yield from _picked(scores, counted, tests=4)
        known = ~np.isnan(labels)
        yield from (_BY_THE_OTHER for _ in _picked(labels[known], counted[known], tests=4))
    if lone := sum(np.count_nonzero(~np.isnan(labels[~counted])) for labels, _ in means):
        text = f"{lone:,} labels have none for the other model, and are not in the change."
        yield Remark("lone-labels", text)


def by_size(rows: Rows) -> Iterator[Sign]:
    """The sign that single rows were drawn from groups of unequal sizes, as a subgroup's may be."""
    units = _units(rows)
    partly = any(_is_partly(np.isnan(labels), units).any() for labels in rows.outputs)
    if partly and np.ptp(np.bincount(units)):
        yield _PARTLY


def in_attempts(rows: Rows) -> Iterator[Sign]:
    """The sign that the judge's scores decided which attempts at a question people labelled."""
    if rows.asked is not None and rows.judges:
        units = combinations([rows.asked.model.codes, rows.asked.question])[0]
        for labels, scores in zip(rows.outputs, rows.judges, strict=True):
            yield from within(units, labels, scores)


def within(units: Ints, labels: Floats, scores: Floats) -> Iterator[Sign]:
    """The sign that the labelled rows of partly labelled units stand out from the others there."""
    if (partly := _is_partly(np.isnan(labels), units)).any():
        with np.errstate(invalid="ignore"):
            apart = scores - MEAN.reduce(scores, units)[units]
        yield from _picked(apart[partly].astype(np.float32), ~np.isnan(labels[partly]), tests=2)


def in_gaps(scores: Floats, losses: Floats, counts: Ints) -> Iterator[Sign]:
    """The sign that rows without a judge's score, which have infinity, were never drawn."""
    gaps, labelled = scores == np.inf, ~np.isnan(losses)
    chance = (1 - counts[gaps].sum() / counts.sum()) ** counts[labelled].sum()
    if chance < _UNLIKELY and not (gaps & labelled).any():
        yield _UNJUDGED


def _units(rows: Rows) -> Ints:
    return np.arange(len(rows)) if rows.groups is None else combinations([rows.groups.codes])[0]


def _is_partly(gaps: Bools, units: Ints) -> Bools:
    """The rows of the units that have a label in some rows, and not in all."""
    return np.asarray(np.bincount(units, gaps) % np.bincount(units) > 0)[units]


def _picked(values: Floats, labelled: Bools, tests: int) -> Iterator[Sign]:
    values = np.nan_to_num(values.astype(float), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    marks, ones = np.where(labelled, 0.0, np.nan), np.ones(len(values), dtype=np.int64)
    yield from filter(None, [labels_not_random(values, marks, ones, tests)])
