"""From rows to the histograms that bounds are taken from.

This is the only place that knows how groups, strata and subgroups are counted. A group is one
observation, whose weight is spread over its rows in the subgroup at hand.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from pacbayes._claims.examine import baseline_signs
from pacbayes._claims.observe import Measure, Observed, means_of
from pacbayes._claims.smooth import GroupTerms, term_sums
from pacbayes._claims.summaries import GRID, GroupSums, Histogram, Masses, WeightSums, policy_terms
from pacbayes._data.labels import Labels, factorise, joined
from pacbayes._data.prepare import HEAVIEST, Subgroup, members_of, prepared_parts
from pacbayes._data.rows import Rows, by_position
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics.metric import OF_RANKS
from pacbayes._numerics import Floats, Ints
from pacbayes._remarks import Sign
from pacbayes._results import Side

MOST_STRATA = 10_000
MOST_KEPT_ROWS = 50_000_000
_LEVEL_BITS = 18  # They hold a level of the grid, or the lack of one.
_SCORE_BITS = 14  # Of a judge's score, whose scale is not known beforehand.

# For each measure's name and side, a summary of each stratum. Without strata the one key is None.
Summaries: TypeAlias = dict[tuple[str, str], dict[Any, Any]]
WEIGHTS = "weights", "sums"  # The key of the weights' own sums.
MOMENTS = "moments"  # In place of a side: the key of the sums from which a gap gets one test.


@dataclass(frozen=True, kw_only=True)
class Part:
    """The tally of all rows, or of one subgroup's. Tallies of different rows are `merged`.

    With groups, the ``groups`` of each stratum stand in for the ``summaries`` until all rows are
    in. A function of several means has the sums of its ``terms``. Some jobs need the rows
    themselves, which are then ``kept``. ``graded`` counts the pieces whose values need not be 0 or
    1, and ``picture`` and the ``turns`` of each change are for display only. A subgroup's sums for
    its ``questions`` pair it with the other subgroups.
    """

    rows: int = 0
    missing: int = 0
    clipped: int = 0
    graded: int = 0
    attempts: str = ""
    strata: dict[Any, int] = field(default_factory=dict)
    summaries: Summaries = field(default_factory=dict)
    groups: dict[Any, GroupSums] = field(default_factory=dict)
    terms: dict[Any, Any] = field(default_factory=dict)
    questions: GroupSums | None = None
    kept: list[Rows] = field(default_factory=list)
    picture: dict[str, Any] = field(default_factory=dict)
    turns: dict[str, Any] = field(default_factory=dict)
    signs: dict[Sign, None] = field(default_factory=dict)

    @property
    def n(self) -> int:
        """The number of observations: rows, questions or groups."""
        return sum(len(sums.labels) for sums in self.groups.values()) if self.groups else self.rows

    def observations(self, name: str) -> int:
        """How many rows or groups count for a mean."""
        return sum(summary.n for summary in self.summaries.get((name, "upper"), {}).values())

    @property
    def judged(self) -> tuple[Floats, Floats, Ints]:
        """The `judged_pairs` of its first mean, where there is a judge."""
        return judged_pairs(next(iter(self.summaries.values()))[None])


Tally: TypeAlias = dict[Subgroup, Part]


def tally_of(rows: Rows, spec: Spec, measures: Sequence[Measure]) -> Tally:
    """Prepare some rows, and tally them and each of their subgroups."""
    tally, questions = {}, _questions_of(rows, spec)
    for subgroup, prepared in prepared_parts(rows, spec):
        wanted = [one for one in measures if subgroup is None or one.in_subgroups]
        tally[subgroup] = part = part_of(prepared, spec, wanted, whole=subgroup is None)
        if subgroup is None and len(prepared):
            part.signs.update(dict.fromkeys(baseline_signs(prepared, spec)))
            part.picture.update(_picture(rows if spec.loss else prepared, spec))
        if subgroup in questions:
            groups = Labels(np.arange(len(prepared)), questions[subgroup])
            sums = group_sums(replace(prepared, groups=groups), spec, means_of(wanted))
            tally[subgroup] = replace(part, questions=sums)
    return tally


def _questions_of(rows: Rows, spec: Spec) -> dict[Subgroup, Ints]:
    """Each subgroup's questions in the order of its prepared rows, if they are the observations."""
    apart = spec.groups or spec.strata or spec.judge or spec.missing != "refuse"
    if rows.asked is None or spec.job != "audit" or apart:
        return {}
    return {key: np.unique(rows.asked.question[members]) for key, members in members_of(rows)}


def part_of(rows: Rows, spec: Spec, measures: Sequence[Measure], *, whole: bool = False) -> Part:
    """The tally of prepared rows."""
    part = Part(
        rows=len(rows) if rows.counts is None else int(rows.counts.sum()),
        missing=rows.missing,
        clipped=rows.clipped,
        graded=int(not rows.binary and len(rows) > 0),
        attempts=rows.attempts,
        strata=dict(rows.strata.as_text().counts()) if rows.strata else {},
    )
    means = means_of(measures)
    by_rank = any(one.metric.summary in (*OF_RANKS, "calibration", "quantile") for one in measures)
    by_rank |= any(mean.takes_whole_groups(spec) for mean in means)
    by_rank |= whole and len(rows.judges) > 1  # For the signs in each model's own labels.
    if len(rows) and (by_rank or spec.job == "leaderboard" or (whole and spec.choose_threshold)):
        part.kept.append(replace(rows, place=by_position))
    if not len(rows) or spec.job == "leaderboard":
        return part
    for change in (m for m in measures if m.twin and m.metric.better and not spec.judge):
        if change.metric.binary or change.metric.takes == "values":
            part.turns[change.name] = change.turns(rows, spec)
    if rows.groups is None and rows.weights is not None:
        part.summaries[WEIGHTS] = _weight_sums(rows.weights, spec)
    part.terms.update(term_sums(rows, spec, measures))
    for stratum, members in strata_of(rows):
        if members.groups is not None:
            summed = [mean for mean in means if not mean.takes_whole_groups(spec)]
            part.groups[stratum] = group_sums(members, spec, summed)
            continue
        for mean in means:
            observed = mean.observe(members, spec, compact=members.weights is None)
            _add(part.summaries, stratum, observed, mean, spec)
            if spec.by and not (whole or spec.judge or spec.strata):
                part.summaries[mean.name, MOMENTS] = {None: _moments(observed)}
    return part


def settled(tally: Tally, spec: Spec, measures: Sequence[Measure]) -> Tally:
    """The tally once all its rows are in, with each group counted as one observation."""
    return {key: _settled(part, spec, measures) for key, part in tally.items()}


def _settled(part: Part, spec: Spec, measures: Sequence[Measure]) -> Part:
    if part.kept and part.rows > MOST_KEPT_ROWS:
        raise InputError(
            "Metrics of ranks and quantiles, and the choice of a threshold, keep every row, and "
            f"take at most {MOST_KEPT_ROWS:,}. Leave those out, or audit a random sample."
        )
    if not part.groups:
        return part
    refuse_shared_groups(list(part.groups.values()))
    summaries: Summaries = {}
    for mean in means_of(measures):
        if mean.takes_whole_groups(spec) and part.kept:
            _add(summaries, None, mean.observe(Rows.joined(part.kept), spec), mean, spec)
        for stratum, sums in part.groups.items():
            if (mean.name, mean.sides[0]) in sums.limbs:
                _add(summaries, stratum, by_group(sums, mean, spec), mean, spec)
    if spec.weights or spec.max_group_size:
        (sums,) = part.groups.values()
        masses = sums[WEIGHTS] if spec.weights else sums.sizes
        summaries[WEIGHTS] = _weight_sums(masses / _divisors(sums, spec), spec)
    terms = {key: sums.summed(_divisors(sums, spec)) for key, sums in part.terms.items()}
    return replace(part, summaries=summaries, terms=terms)


def strata_of(rows: Rows) -> Iterator[tuple[Any, Rows]]:
    """Each stratum's name and rows. Without strata, all the rows under the name None."""
    if rows.strata is None:
        yield None, rows
        return
    if len(rows.strata.counts()) > MOST_STRATA:
        raise InputError(
            f"There are more than {MOST_STRATA:,} strata. Strata are a fixed list, such as a "
            "benchmark's tasks; for rows that belong together, use groups."
        )
    yield from ((str(name), rows[members]) for name, members in rows.strata.split())


def group_sums(rows: Rows, spec: Spec, means: Iterable[Measure]) -> GroupSums:
    """Each group's sums of the weighted losses for each side's bound, and of the weights."""
    columns = {} if rows.weights is None else {WEIGHTS: rows.weights}
    for mean in means:
        observed = mean.observe(rows, spec)
        weights: Any = observed.weights
        if observed.counted is not None:
            weights = observed.counted * (1.0 if weights is None else weights)
        for side in mean.sides:
            losses = observed.losses(side)
            columns[mean.name, str(side)] = losses if weights is None else losses * weights
        columns |= {} if weights is None else {(mean.name, "weight"): weights}
    assert rows.groups is not None
    return GroupSums.of(rows.groups, columns)


def _divisors(sums: GroupSums | GroupTerms, spec: Spec) -> Any:
    """What each group's sums are divided by: its size, or else the declared largest size."""
    sizes, most = sums.sizes, spec.max_group_size
    if most is not None and sizes.max() > most:
        raise InputError(
            f"The group {str(sums.labels[sizes.argmax()])!r} has {sizes.max():,} rows, more than "
            f"the declared largest size, {most:,}. Declare a size that no group could exceed."
        )
    return most or sizes


def by_group(sums: GroupSums, mean: Measure, spec: Spec) -> Observed:
    """Each group as one observation. With a largest size, a group weighs as much as its rows."""
    sizes, divisors = sums.sizes, _divisors(sums, spec)
    weighed = (mean.name, "weight") in sums.limbs
    masses = sums[mean.name, "weight"] if weighed else sizes
    values = {
        side: np.minimum(sums[mean.name, side] / np.maximum(masses, 1e-300), 1.0)
        for side in mean.sides
    }
    low = 1 - values["lower"] if "lower" in values else values["upper"]
    return Observed(
        low=low,
        high=values.get("upper", low),
        counted=None if mean.metric.condition is None else masses > 0,
        weights=masses / divisors if weighed or spec.max_group_size else None,
    )


def masses_of(rows: Rows, spec: Spec) -> tuple[Ints, Floats]:
    """Each row's observation, numbered from 0, and its mass. An observation has 1 at most.

    A row without a group is its own. Its mass is its weight, over its group's size or the largest.
    """
    masses = np.ones(len(rows)) if rows.weights is None else rows.weights
    if rows.groups is None:
        return np.arange(len(rows)), masses
    _, groups, sizes = np.unique(rows.groups.codes, return_inverse=True, return_counts=True)
    return groups, masses / (spec.max_group_size or sizes[groups])


def refuse_shared_groups(strata: Sequence[GroupSums]) -> None:
    if len(strata) < 2:
        return
    codes, labels = factorise(joined([sums.labels for sums in strata]))
    if len(labels) < len(codes):
        raise InputError(
            f"The group {labels.item(np.bincount(codes).argmax())!r} has rows in several strata, "
            "which are then not independent. Leave the strata out."
        )


def _add(summaries: Summaries, stratum: Any, observed: Observed, mean: Measure, spec: Spec) -> None:
    """Summarise independent observations of one stratum, for each side's bound."""
    observed = observed if observed.counted is None else observed[observed.counted]
    for side in mean.sides if len(observed.low) else ():
        losses, weights = observed.losses(side), observed.weights
        summary: Any
        if observed.judge is not None:
            summary = Histogram.of(_judged_cells(observed.judge, losses, side))
        elif weights is not None and spec.policy:
            summary = policy_terms(losses, weights * HEAVIEST)
        elif weights is not None:
            summary = Masses.of(losses, weights)
        else:
            summary = Histogram.of_losses(losses, observed.counts)
        summaries.setdefault((mean.name, side), {})[stratum] = summary


def _moments(observed: Observed) -> Floats:
    """The sums of the two masses, and of their four products."""
    observed = observed if observed.counted is None else observed[observed.counted]
    masses = observed.masses
    repeated = masses if observed.counts is None else masses * observed.counts
    return np.append(repeated.sum(axis=1), (repeated[:, None] * masses).sum(axis=2))


def _weight_sums(weights: Floats, spec: Spec) -> dict[Any, WeightSums]:
    return {None: WeightSums.of(weights[:, None] * (HEAVIEST if spec.policy else 1.0))}


def _judged_cells(scores: Floats, losses: Floats, side: Side) -> Ints:
    """A judge's rounded score and a person's level of loss, or its lack, as one whole number."""
    scores = np.nan_to_num(scores if side == "upper" else -scores, nan=np.inf, posinf=np.inf)
    tamed = np.where(abs(scores) > 1e100, np.copysign(np.inf, scores), scores)
    fraction, exponent = np.frexp(tamed)
    rounded = np.ldexp(np.round(fraction * 2**_SCORE_BITS), exponent - _SCORE_BITS) + 0.0
    levels = np.nan_to_num(np.ceil(losses * GRID) + 1).astype(np.int64)
    return np.asarray(rounded.view(np.int64) + levels)  # The rounding left the low bits free.


def judged_pairs(histogram: Histogram) -> tuple[Floats, Floats, Ints]:
    """The distinct pairs of a judge's score and a person's loss or NaN, with their counts."""
    levels = histogram.cells & (2**_LEVEL_BITS - 1)
    losses = np.where(levels > 0, (levels - 1) / GRID, np.nan)
    return (histogram.cells - levels).view(np.float64), losses, histogram.counts


def _picture(rows: Rows, spec: Spec) -> dict[str, Any]:
    """The counts behind a page's confusion matrix and curve, and behind a constant predictor."""
    if spec.loss is not None:
        if spec.job != "certify" or not spec.is_plain or spec.missing != "refuse" or rows.asked:
            return {}
        if isinstance(rows.target, Labels):
            return {"targets": dict(rows.target.counts())}
        low, high = spec.range or (0.0, 1.0)
        targets = np.clip(np.asarray(rows.target), low, high)
        bins = np.rint((targets - low) / (high - low) * GRID).astype(np.int64)
        return {"bins": np.array([np.bincount(bins, one, GRID + 1) for one in (None, targets)])}
    if not rows.decided:
        return {}
    (truth, guess, *_), _, sizes = rows.confusion
    confusion = Counter[Any]()
    for pair, size in zip(zip(truth, guess, strict=True), sizes.tolist(), strict=True):
        confusion[pair] += size
    if spec.kind != "scores" or spec.weights is not None:
        return {"confusion": dict(confusion)}
    assert isinstance(rows.target, Labels)
    known = ~(rows.target.gaps | np.isnan(rows.outputs[0]))
    with np.errstate(over="ignore"):  # The scores' order to 12 bits, so that there are few.
        bits = np.abs(rows.outputs[0][known]).astype(np.float32).view(np.int32) >> 12
    ranks = np.where(rows.outputs[0][known] < 0, -bits, bits).astype(np.int64)
    scores = Histogram.of(2 * ranks + (rows.target.codes[known] == 0))
    return {"confusion": dict(confusion), "scores": scores}
