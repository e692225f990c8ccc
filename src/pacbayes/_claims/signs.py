"""The signs that only the tally of all the rows can show, and those in a judge's labels.

A judge's bound needs people to have labelled a random sample. It sees one loss and one judge's
score for each observation, and labels can also be picked by what those hide: each model's own
scores in a comparison, and the rows of a group or a question.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.special import chdtri

from pacbayes._claims.observe import Measure
from pacbayes._claims.tally import WEIGHTS, Tally
from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import combinations
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._load.source import Subject, spelling_signs
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Remark, Sign
from pacbayes._results import DataFile
from pacbayes._results.evidence.judge import labels_not_random, with_labels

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


def signs_in_tally(
    tally: Tally, spec: Spec, subject: Subject, files: Sequence[DataFile]
) -> Iterator[Remark]:
    """The signs in the design, in the subgroups' spelling and in the files."""
    whole = tally[None]
    yield from whole.signs
    if spec.judge and whole.rows:
        yield from _of_a_judge(tally, spec)
    if spec.policy and whole.rows:
        yield from whole.summaries[WEIGHTS][None].signs()
    for column in () if subject.tasks else spec.by:
        yield from spelling_signs(column, [key[1] for key in tally if key and key[0] == column])
    contents = [(file.sha256, place) for file, place in zip(files, subject.folders, strict=False)]
    if len(set(contents)) < len(contents):
        text = (
            "Two of the files are identical. If one is a copy, its rows count twice: leave it out."
        )
        yield Sign("identical-files", text, "identical files hold different rows")


def balance_signs(tally: Tally, spec: Spec, measures: Sequence[Measure]) -> Iterator[Sign]:
    """The sign that the subgroups do not all have the declared prevalence."""
    restated = [m.parts for m in measures if m.parts and m.metric.summary == "mean"]
    for column, parts in product(spec.by, restated[:1]):
        own = (part for key, part in tally.items() if key and key[0] == column)
        counts = np.array([[part.observations(mean.name) for mean, *_ in parts] for part in own])
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
        distance = np.sum((counts - expected) ** 2 / expected.clip(1))
        if distance > max(chdtri(len(counts), 1e-4), 0.002 * counts.sum()):
            text = (
                f"The share of positives differs between the subgroups of {column!r}, and "
                "--prevalence would give each the same. Weigh the classes instead (--weight), or "
                "audit each subgroup with --where and its own prevalence."
            )
            yield Sign("uneven-prevalence", text, "every subgroup has that prevalence")


def _of_a_judge(tally: Tally, spec: Spec) -> Iterator[Remark]:
    """The signs that people labelled no random sample."""
    whole = tally[None]
    scores, losses, counts = whole.judged
    gaps, labelled = scores == np.inf, with_labels(losses)
    yield from filter(None, [labels_not_random(scores, losses, counts)])
    if whole.missing and spec.missing == "worst" and not (gaps & labelled).any():
        chance = (1 - counts[gaps].sum() / counts.sum()) ** counts[labelled].sum()
        yield from [_UNJUDGED] if chance < _UNLIKELY else ()
    # Single rows must not be drawn from groups of unequal sizes, as a subgroup's may be.
    for rows in (Rows.joined(part.kept) for part in tally.values() if part.groups and part.kept):
        units = _units(rows)
        partly = any(_is_partly(np.isnan(labels), units).any() for labels in rows.outputs)
        yield from [_PARTLY] if partly and np.ptp(np.bincount(units)) else ()
    yield from _in_labels(Rows.joined(whole.kept)) if whole.kept else ()


def _in_labels(rows: Rows) -> Iterator[Remark]:
    """What all the prepared rows show of how their observations were drawn for labels."""
    units, models = _units(rows), list(zip(rows.outputs, rows.judges, strict=True))
    for labels, scores in models:
        yield from _within(units, labels, scores)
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


def in_attempts(rows: Rows) -> Iterator[Sign]:
    """The sign that the judge's scores decided which attempts at a question people labelled."""
    if rows.asked is not None and rows.judges:
        units = combinations([rows.asked.model.codes, rows.asked.question])[0]
        for labels, scores in zip(rows.outputs, rows.judges, strict=True):
            yield from _within(units, labels, scores)


def _within(units: Ints, labels: Floats, scores: Floats) -> Iterator[Sign]:
    """The sign that the labelled rows of partly labelled units stand out from the others there."""
    if (partly := _is_partly(np.isnan(labels), units)).any():
        with np.errstate(invalid="ignore"):
            apart = scores - MEAN.reduce(scores, units)[units]
        yield from _picked(apart[partly].astype(np.float32), ~np.isnan(labels[partly]), tests=2)


def _units(rows: Rows) -> Ints:
    return np.arange(len(rows)) if rows.groups is None else combinations([rows.groups.codes])[0]


def _is_partly(gaps: Bools, units: Ints) -> Bools:
    """The rows of the units that have a label in some rows, and not in all."""
    return np.asarray(np.bincount(units, gaps) % np.bincount(units) > 0)[units]


def _picked(values: Floats, labelled: Bools, tests: int) -> Iterator[Sign]:
    values = np.nan_to_num(values.astype(float), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    marks, ones = np.where(labelled, 0.0, np.nan), np.ones(len(values), dtype=np.int64)
    yield from filter(None, [labels_not_random(values, marks, ones, tests)])
