"""The tally of metrics that are functions of several means: sums of terms and of their products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pacbayes._claims.observe import SIDES, Measure, columns_for
from pacbayes._data.labels import factorise, joined
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._metrics.formulas import FORMULAS
from pacbayes._numerics import Floats, Ints, Side
from pacbayes._results.evidence import SmoothEvidence
from pacbayes.bounds._smooth import Forms

Key: TypeAlias = tuple[str, int, str]  # Measures with the same key have the same terms.


@dataclass(frozen=True)
class TermSums:
    """Over n observations: each term's sum, and that of each pair's product."""

    n: int
    totals: Floats
    products: Forms

    @classmethod
    def of(cls, terms: Forms, counts: Any, weights: Any, squares: Any) -> "TermSums":
        """Each row stands for some observations, with these sums of weights and of squares."""
        products = terms.T @ sparse.diags_array(squares * 1.0) @ terms
        return cls(int(np.sum(counts)), weights @ terms, products)


@dataclass(frozen=True)
class GroupTerms:
    """For each group: its label, its number of rows, and the sums of their weighted terms."""

    labels: NDArray[Any]
    sizes: Ints
    terms: Forms

    def merge(self, *others: "GroupTerms") -> "GroupTerms":
        parts = (self, *others)
        codes, labels = factorise(joined([part.labels for part in parts]))
        adding = _adding(codes, np.arange(len(codes)), np.ones(len(codes), dtype=np.int64))
        sizes, terms = zip(*((part.sizes, part.terms) for part in parts), strict=True)
        return GroupTerms(labels, adding @ np.concatenate(sizes), adding @ sparse.vstack(terms))

    def summed(self, divisors: Any) -> TermSums:
        """With each group as one observation, whose terms are its sums over its divisor."""
        weights = np.ones(len(self.sizes)) / divisors
        return TermSums.of(self.terms, len(self.sizes), weights, weights**2)


def term_sums(rows: Rows, spec: Spec, measures: Sequence[Measure]) -> dict[Key, Any]:
    """The sums that the measures need of these rows, or with groups those of each group."""
    wanted = {
        _key(measure, side, spec): (measure, side)
        for asked in measures
        for measure in (asked, asked.twin)
        if measure is not None and measure.formula
        for side in SIDES
    }
    return {key: _sums(rows, spec, *pair) for key, pair in wanted.items()}


def smooth_figures(measure: Measure, sums: dict[Key, TermSums], spec: Spec) -> dict[str, Any]:
    """The count, the observed value scaled to [0, 1], and the evidence for each side."""
    if not sums:
        return {}
    listed = max(len(spec.classes), 2) if measure.formula == "macro-f1" else 0
    above, below = (
        _evidence(measure, sums[_key(measure, side, spec)], side, listed) for side in SIDES
    )
    guard = above if measure.better == "lower" else below  # What is missing counts as the worst.
    figures = {"n": above.n, "above": above, "below": below}
    if guard.observed is not None:
        figures["observed"] = 1 - guard.mean if guard.falling else guard.mean
    if FORMULAS[measure.formula].miss and spec.is_plain and spec.missing != "worst":
        figures["method"] = "nine-cells"
    return figures


def _key(measure: Measure, side: Side, spec: Spec) -> Key:
    terms = FORMULAS[measure.formula].terms
    name = measure.name if terms == "share" else terms
    return name, measure.models, side if spec.missing == "worst" else ""


def _evidence(measure: Measure, sums: TermSums, side: Side, listed: int) -> SmoothEvidence:
    kept = np.ones(len(sums.totals), dtype=bool)
    if FORMULAS[measure.formula].terms == "classes":  # Leave out those that these rows lack.
        seen = sums.totals[1:].reshape(3 * measure.models, -1).sum(axis=0) > 0
        seen[:listed] = seen[-1] = True
        kept[1:] = np.tile(seen, 3 * measure.models)
    pairs = sparse.triu(sums.products.tocsr()[kept][:, kept], format="csr").sorted_indices()
    pairs.eliminate_zeros()
    firsts, seconds = pairs.tocoo().coords
    return SmoothEvidence(
        formula=measure.formula,
        models=measure.models,
        falling=side == "lower",
        n=sums.n,
        listed=listed,
        totals=tuple(sums.totals[kept].tolist()),
        firsts=tuple(firsts.tolist()),
        seconds=tuple(seconds.tolist()),
        products=tuple(pairs.data.tolist()),
    )


def _sums(rows: Rows, spec: Spec, measure: Measure, side: Side) -> TermSums | GroupTerms:
    """A metric of classes has terms for each kind of row, and any other for each row."""
    blocks = [sparse.csr_array(block) for block in _terms(rows, spec, measure, side)]
    terms = sparse.hstack([np.ones((blocks[0].shape[0], 1)), *blocks], format="csr")
    by_kind = measure.metric.takes == "classes"
    if by_kind and spec.is_plain:
        return TermSums.of(terms, *[rows.confusion[2]] * 3)
    kinds = rows.confusion[1] if by_kind else np.arange(len(rows))
    counts = np.ones(len(rows)) if rows.counts is None else rows.counts
    weights = 1.0 if rows.weights is None else rows.weights
    if rows.groups is None:
        sums = (np.bincount(kinds, counts * weights**power) for power in range(3))
        return TermSums.of(terms, *sums)
    sizes = np.bincount(rows.groups.codes, counts).astype(np.int64)
    each = _adding(rows.groups.codes, kinds, counts * weights) @ terms
    present = np.flatnonzero(sizes)
    return GroupTerms(rows.groups.names[present], sizes[present], each[present])


def _terms(rows: Rows, spec: Spec, measure: Measure, side: Side) -> Iterator[Any]:
    """Each model's terms, as `Formula` lays them out."""
    kind = FORMULAS[measure.formula].terms
    for model in range(measure.models):
        if kind == "share":  # For an upper bound, a gap favours the model over the baseline.
            observed = measure.of_model(rows, spec, model, compact=True)
            values = observed.high if (side == "upper") != model else observed.low
            counted = 1.0 if observed.counted is None else observed.counted
            yield np.column_stack([values * counted, (1 - values) * counted])
            continue
        truth, said = columns_for(measure.metric, rows, spec, model)
        if kind == "classes":
            others = set(spec.only_predicted) - set(spec.classes)
            yield _class_terms(truth, said, [*sorted(spec.classes), *sorted(others)])
            continue
        low, high = spec.value_range
        errors, y = np.abs(truth - said), (truth - low) / (high - low)
        if kind == "sizes":
            yield np.column_stack([errors, np.abs(truth)]) / max(high - low, -low, high)
        else:
            yield np.column_stack([errors / (high - low), 1 - y, np.sqrt(2 * y * (1 - y)), y]) ** 2


def _class_terms(truth: Any, said: Any, classes: Sequence[str]) -> Forms:
    places, count = {name: at for at, name in enumerate(classes)}, len(classes) + 1
    true, called = (np.array([places.get(x, count - 1) for x in xs]) for xs in (truth, said))
    kinds, wrong = np.arange(len(true)), true != called
    at = np.r_[kinds, kinds[wrong]], np.r_[true + count * wrong, called[wrong] + 2 * count]
    return sparse.csr_array((np.ones(len(at[0])), at), shape=(len(true), 3 * count))


def _adding(targets: Ints, sources: Ints, weights: Any) -> Forms:
    """The matrix that adds each source's row, times its weight, to its target's."""
    return sparse.csr_array((weights, (targets, sources)))
