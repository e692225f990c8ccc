"""From rows as they were loaded to rows that can be measured.

This is the only place that holds values to their range, treats missing ones, decides the predicted
classes and reduces attempts. A subgroup is prepared from its own rows alone, so its claim is the
claim on a file that holds only those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, repeat
from typing import Any, TypeAlias

import numpy as np

from pacbayes._data.labels import Labels
from pacbayes._data.questions import answered
from pacbayes._data.rows import Column, Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Sign, SignError

Subgroup: TypeAlias = tuple[str, str] | None  # A column and one of its labels. None is all rows.

NO_LABEL = "(missing)"  # The subgroup of the rows that have none.
MOST_SUBGROUPS = 200
HEAVIEST = 2.0**24  # A policy's weights are held to this, which can only loosen its bound.
_LARGEST = 1e300  # Of a quantity without a range, so that differences stay finite.


def prepared_parts(rows: Rows, spec: Spec) -> Iterator[tuple[Subgroup, Rows]]:
    """All the rows, prepared, and then those of each subgroup."""
    plain = replace(rows, subgroups={})
    yield None, prepare(rows if spec.choose_threshold else plain, spec)
    for subgroup, members in members_of(rows):
        yield subgroup, prepare(plain[members], spec)


def members_of(rows: Rows) -> Iterator[tuple[tuple[str, str], Ints]]:
    """Each subgroup, with the positions of its rows."""
    for column, labels in rows.subgroups.items():
        check_subgroups(len(labels.counts()))
        named = Labels.named(labels.codes + 1, [NO_LABEL, *labels.names])
        yield from (((column, label), members) for label, members in named.split())


def check_subgroups(count: int) -> None:
    if count > MOST_SUBGROUPS:
        raise InputError(
            f"There are more than {MOST_SUBGROUPS} subgroups, too many for one table. Bin a "
            "numeric column first. If its values are people or documents, name it with --groups."
        )


def prepare(rows: Rows, spec: Spec) -> Rows:
    """The rows that count, with every value in its range, and one row for each question.

    Weights become shares of the largest. A missing value is refused, or its row is dropped, or it
    is left open between the ends of the range, so that each bound can take it at its worst.
    """
    rows, gaps, clipped = _screened(rows, spec)
    if spec.loss is not None:
        rows, clipped = _as_losses(rows, spec, clipped)
    if rows.asked is not None:
        rows = answered(rows, spec, clipped)
    else:
        if spec.missing == "drop" and gaps.any():
            rows, clipped = rows[~gaps], clipped[~gaps]
        elif spec.missing == "worst" and not (spec.judge or rows.target is not None):
            lows, highs = (
                tuple(np.where(np.isnan(values), end, values) for values in rows.outputs)
                for end in spec.value_range
            )
            rows = replace(rows, outputs=lows, highs=highs)
        missing, clipped_rows = np.count_nonzero(gaps), np.count_nonzero(clipped)
        rows = replace(rows, missing=int(missing), clipped=int(clipped_rows))
    return _with_decisions(_with_design(rows, spec), spec)


def _screened(rows: Rows, spec: Spec) -> tuple[Rows, Bools, Bools]:
    """The rows inside their range, with those that have a gap and those that were clipped.

    Beside a judge, a row without a person's value is no gap: only the judge's scores are needed.
    """
    named: list[tuple[str, Any, Spec]] = []
    named += [] if rows.target is None else [(str(spec.target), rows.target, spec)]
    ranges = {own.name: replace(spec, kind="values", range=own.range) for own in spec.own_metrics}
    named += _outputs(rows, spec)
    named += zip(cycle(spec.judge), rows.judges, repeat(spec), strict=False)
    named += [(name, values, ranges[name]) for (name, _), values in rows.own.items()]
    gaps, clipped = np.zeros((2, len(rows)), dtype=bool)
    held, problems = [], dict[str, Sign]()
    for name, column, model in named:
        low, high = (-np.inf, np.inf) if name in spec.judge else _limits(model)
        numeric = not isinstance(column, Labels)
        if not (numeric and column.min(initial=low) >= low and column.max(initial=high) <= high):
            empty = gaps_of(column) & (name in spec.judge or not spec.judge)
            if empty.any() and spec.missing == "refuse":
                problems.setdefault("gap", _gap(rows.place(int(empty.argmax()), name)))
            gaps |= empty
            if numeric:
                outside = ((column < low) | (column > high)).reshape(len(rows), -1)
                if outside.any() and not spec.clip:
                    row, value = int(outside.any(axis=1).argmax()), column.flat[outside.argmax()]
                    problems.setdefault("range", _outside(rows.place(row, name), value, model))
                column, clipped = np.clip(column, low, high), clipped | outside.any(axis=1)
        held.append(column)
    if problems:
        raise SignError(tuple(problems.values()))
    target = None if rows.target is None else held.pop(0)
    outputs, own = held[: len(rows.outputs)], held[len(held) - len(rows.own) :]
    own_values = dict(zip(rows.own, own, strict=True))
    return replace(rows, target=target, outputs=tuple(outputs), own=own_values), gaps, clipped


def _outputs(rows: Rows, spec: Spec) -> list[tuple[str, Column, Spec]]:
    """Each model's column, with its name and the spec that says what it holds."""
    if len(spec.each_model) == 1:
        return list(zip(spec.value_columns, rows.outputs, repeat(spec), strict=False))
    models = zip(spec.each_model, rows.outputs, strict=True)
    return [(model.predictions[0], column, model) for model, column in models]


def _limits(spec: Spec) -> tuple[float, float]:
    if spec.kind in ("values", "numbers") and not spec.are_intervals:
        return spec.range or (-_LARGEST, _LARGEST)
    return (0.0, 1.0) if spec.probabilities else (-np.inf, np.inf)


def _gap(place: str) -> Sign:
    text = (
        f"{place}: the value is missing (empty or NaN). Rows without a value are often the hard "
        "ones, so none is skipped unasked. Fill it in, charge such rows the worst value "
        "(--missing worst, missing='worst'), or drop them and narrow the claim (--missing drop, "
        "missing='drop')."
    )
    return Sign("missing-value", text, remedy=("--missing", "worst"))


def _outside(place: str, value: float, spec: Spec) -> Sign:
    low, high = _limits(spec)
    remedy = "Correct the value, or declare a range that holds every possible one."
    if spec.kind not in ("values", "numbers"):
        remedy = "These predictions were taken as probabilities; other scores need a threshold."
    text = (
        f"{place}: {float(value)!r} is outside the declared range {low:.15g} to {high:.15g}. "
        f"{remedy} Or ask for clipping: --clip, clip=True."
    )
    return Sign("out-of-range", text)


def _as_losses(rows: Rows, spec: Spec, clipped: Bools) -> tuple[Rows, Bools]:
    """With each model's losses in place of its predictions. A floored one counts as clipped."""
    loss, target = spec.loss_metric, rows.target
    assert target is not None
    if loss.takes == "probabilities" and (wrong := (target > 0) & (target < 1)).any():
        raise InputError(
            f"{rows.place(int(wrong.argmax()), str(spec.target))}: the target is "
            f"{target[wrong.argmax()]:g}. This loss needs a target of 0 or 1 (or true and false), "
            "and the predicted probability of a 1."
        )
    losses = []
    for predictions in rows.outputs:
        pair = [one.array() if isinstance(one, Labels) else one for one in (target, predictions)]
        losses.append(np.where(gaps_of(target) | gaps_of(predictions), np.nan, loss.values(*pair)))
        clipped = clipped | (losses[-1] >= loss.worst) if loss.floored else clipped
    return replace(rows, outputs=tuple(losses), target=None, binary=loss.binary), clipped


def _with_design(rows: Rows, spec: Spec) -> Rows:
    """Refuse a gap in the design, and give the weights as shares of the largest."""

    def refuse(bad: Bools, column: str | None, problem: str) -> None:
        if bad.any():
            raise InputError(f"{rows.place(int(bad.argmax()), str(column))}: {problem}")

    if rows.groups is not None:
        remedy = "Give every row one; a row that stands alone takes a label of its own."
        refuse(rows.groups.gaps, spec.groups, f"the row has no group. {remedy}")
    if rows.strata is not None:
        refuse(rows.strata.gaps, spec.strata, "the row has no stratum. Give every row one.")
    if (weights := rows.weights) is None:
        return rows
    refuse(np.isnan(weights), spec.weights, "the weight is missing. Give every row one.")
    refuse(weights < 0, spec.weights, "the weight is negative. Correct it.")
    refuse(np.isinf(weights), spec.weights, "the weight is infinite. Correct it.")
    if spec.max_weight is None:
        return replace(rows, weights=np.minimum(weights / HEAVIEST, 1.0))
    problem = f"the weight is above the declared largest, {spec.max_weight:.15g}. Correct either."
    refuse(weights > spec.max_weight, spec.weights, problem)
    return replace(rows, weights=weights / spec.max_weight)


def _with_decisions(rows: Rows, spec: Spec) -> Rows:
    """With the class that each model predicts. Beside scores, all negative classes are one."""
    if rows.target is None or spec.kind == "numbers":
        return rows
    if spec.kind == "scores":
        rows = replace(rows, target=_as_two_classes(rows.target, spec))
    if rows.decided:
        return rows
    decided: Iterator[Labels] = map(_decisions, rows.outputs, spec.each_model)
    if spec.kind == "scores":
        decided = (_as_two_classes(classes, spec) for classes in decided)
    return replace(rows, decided=tuple(decided))


def _decisions(predictions: Column, model: Spec) -> Labels:
    if isinstance(predictions, Labels):
        return predictions
    if model.kind == "distributions":
        return most_likely(predictions, model.class_columns)
    cut = np.inf if model.threshold is None else model.threshold
    return _chosen(predictions < cut, predictions, model)


def _as_two_classes(labels: Labels, spec: Spec) -> Labels:
    if tuple(labels.names) == spec.classes:
        return labels
    return _chosen(~labels.among(spec.classes[:1]), labels, spec)


def most_likely(matrix: Floats, classes: Sequence[str]) -> Labels:
    """The class of each row's largest probability or logit."""
    return Labels(np.where(gaps_of(matrix), -1, matrix.argmax(axis=1)), np.array(classes, object))


def _chosen(negative: Bools, source: Column, spec: Spec) -> Labels:
    return Labels(np.where(gaps_of(source), -1, negative), np.array(spec.classes, dtype=object))
