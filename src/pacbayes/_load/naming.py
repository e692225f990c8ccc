"""Holding a spec to a table: the exact names of its columns, and the words for its values."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.source import CROSS, Columns, Subject, class_named, condition_in
from pacbayes._metrics import canonical

OF_BASELINE = " (baseline)"  # After the names of the predictions in a baseline's own table.
LOSSES = ("absolute", "squared", "pinball", "zero-one", "brier", "log")
_VALUES = ("loss_columns", "score_columns", "predictions", "baseline_columns")
_ONE_RECORD = (
    "But there is a single record, which looks like a summary. Give a file with a record for each "
    "question, or name their list with --records KEY."
)
_TRUTH = re.compile(r"label|target|gold|(ground.?)?truth|y(.?true)?|actual|expected")
_SUMMARY = re.compile(r"(macro|micro|weighted)?.?(average|avg|mean|median|total|overall|sum|std)s?")
_OTHER = re.compile(
    r"best|worst|min|max|count|n|answer|difficulty|level|weight|(.*[\W_])?(tokens?|length|seconds)"
)


def with_exact_names(spec: Spec, table: Columns) -> Spec:
    """The spec with the table's own names for the columns that it names."""
    names: dict[str, Any] = {}
    for field in spec.given("target", "groups", "strata", "weights", "model_column"):
        names[field] = table.resolve(getattr(spec, field))
    for field in (*_VALUES, "judge", "on"):
        names[field] = tuple(map(table.resolve, getattr(spec, field)))
    by = tuple(dict.fromkeys(_subgroup_name(name, table) for name in spec.by))
    conditions = map(condition_in, spec.where)
    where = tuple(table.resolve(column) + sign + value for column, sign, value in conditions)
    positive = spec.positive and class_named(spec.positive)
    return replace(spec, by=by, where=where, positive=positive, **names)


def resolved(spec: Spec, table: Columns) -> Spec:
    """The spec with exact names, once it is clear that they say what to measure."""
    if not spec.value_columns or bool(spec.target) != bool(spec.predictions):
        loss = "" if spec.job == "audit" else " --loss NAME"
        hint = f"The columns are: {listing(table.names)}." if len(table) > 1 else _ONE_RECORD
        raise InputError(
            f"Say what to {spec.job}: --score-column COL (higher is better), --loss-column COL "
            f"(lower is better), or --target COL --prediction COL{loss}. {hint}"
        )
    spec = with_exact_names(spec, table)
    roles = [*spec.value_columns, spec.target, spec.model_column, *spec.design_columns]
    if repeated := [name for name in roles if name and roles.count(name) > 1]:
        raise InputError(f"Column {repeated[0]!r} is named twice. Give each column one role.")
    selecting = {condition_in(text)[0] for text in spec.where}
    if spec.policy and selecting & {spec.weights, *spec.value_columns}:
        raise InputError(
            "--where selects rows by their weight or their value, after which a policy's weights "
            "do not average 1. Keep those rows, even the ones with a weight of 0."
        )
    if spec.predictions and spec.job != "audit":
        spec = _with_loss(spec)
    may_be_binary = not spec.predictions and spec.range in (None, (0, 1))
    if may_be_binary and all(map(table.is_binary, spec.value_columns)):
        return replace(spec, range=(0.0, 1.0), binary=True)
    if spec.needs_range and (spec.kind == "numbers" if spec.loss else not spec.predictions):
        raise range_required(table, spec.target or spec.value_columns[0])
    return replace(spec, binary=False)


def subject_of(spec: Spec) -> Subject:
    """The words for a table's values."""
    names, predictor = spec.value_columns, Subject.predictor
    names = spec.predictions if spec.job == "audit" and spec.target else names
    quantity = "score" if spec.score_columns else "loss"
    if spec.target is not None:
        columns = listing(names, 3) if spec.job == "audit" else repr(names[0])
        predictor = f"{columns} against {spec.target!r}"
    if spec.loss is not None:
        quantity = spec.loss_metric.quantity
        if spec.clip and spec.range:
            quantity += " (target and prediction held to {:g} to {:g})".format(*spec.range)
    elif len(names) == 1 and names[0].lower() != quantity:
        quantity += f" {names[0]!r}"
    return Subject(
        models=names,
        is_named=True,
        baseline_names=tuple(name.removesuffix(OF_BASELINE) for name in spec.baseline_columns),
        of_files=True,
        predictor=predictor,
        baseline=f"the baseline {listing(spec.baseline_columns, 3)}",
        quantity=quantity,
        weights=repr(spec.weights),
        strata=f"values of {spec.strata!r}",
    )


def _subgroup_name(name: str, table: Columns) -> str:
    """ "sex&age" stands for the combinations of two columns."""
    with suppress(InputError):
        return table.resolve(name)
    return CROSS.join(table.resolve(part.strip()) for part in name.split("&"))


def _with_loss(spec: Spec) -> Spec:
    """The spec with its loss's usual name, and the kind and the range of what that loss takes."""
    if spec.loss is None:
        raise InputError(
            "--target, --prediction and --loss go together: give all three. "
            f"The losses are: {', '.join(LOSSES)}."
        )
    name = canonical(spec.loss)
    spec = replace(spec, loss=next((loss for loss in LOSSES if canonical(loss) == name), name))
    for option, loss in (("quantile", "pinball"), ("floor", "log")):
        if spec.given(option) and spec.loss != loss:
            raise InputError(f"--{option} goes with --loss {loss}. Leave it out.")
    metric = replace(spec, range=(0.0, 1.0)).loss_metric
    if not metric.is_plain_loss:
        raise InputError(
            f"--loss {spec.loss} is no mean loss over all rows. Use pacbayes audit --metric "
            f"{spec.loss}, or one of: {', '.join(LOSSES)}."
        )
    if metric.takes == "classes":
        return replace(spec, kind="classes", range=None)
    limits = spec.range if metric.takes == "numbers" else (0.0, 1.0)
    return replace(spec, kind="numbers", range=limits)


def range_required(table: Columns, column: str) -> InputError:
    """The refusal of a command that was given no range."""
    values = table.numbers(column)
    seen = values[~np.isnan(values)]
    observed = f"{seen.min():.6g} to {seen.max():.6g}" if seen.size else "nothing"
    return InputError(
        f"--range LO HI is required. In the {values.size:,} rows read, the observed range of "
        f"{column!r} is {observed}, but that cannot be used: a sample can miss a rare extreme "
        "value, and one such value moves the mean past a bound that ignores it. Declare the "
        "limits that every possible value keeps to, such as the ends of the scale."
    )


def names_the_truth(name: str) -> bool:
    return bool(_TRUTH.fullmatch(name.strip().lower()))


def is_summary(name: object) -> bool:
    return bool(_SUMMARY.fullmatch(re.sub(r"[\W_]+score$|\W+$", "", str(name).strip().lower())))


def is_no_model(name: str) -> bool:
    """Whether a name is that of the truth, of a summary of the models, or of a fact about a row."""
    return names_the_truth(name) or is_summary(name) or bool(_OTHER.fullmatch(name.strip().lower()))
