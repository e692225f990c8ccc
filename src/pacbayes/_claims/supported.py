"""Which claims can be made under which design: the method of each, or why there is none.

`SUPPORTED` drives the refusals, the manual's table and the validity suite, so no combination is
offered without a proof and a check of its coverage.
"""

from collections.abc import Mapping

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._metrics.formulas import FORMULAS
from pacbayes._numerics.checks import (
    check_above,
    check_choice,
    check_count,
    check_inside_unit,
    check_non_negative,
    check_range,
)
from pacbayes._results.gate import check_confidence


class Unsupported(str):
    """Why a claim has no bound under a design, and what to do instead."""


DESIGNS = {
    "rows": "independent rows",
    "groups": "groups",
    "weights": "weights or a largest group size",
    "strata": "strata",
    "prevalence": "a prevalence",
    "weighted prevalence": "a prevalence with groups or weights",
    "policy": "a policy's logged decisions",
    "judge": "a judge",
    "population": "a finite population",
}
KINDS = {
    "mean": "a mean over all rows",
    "share": "a mean over some rows, such as recall",
    "class-mean": "a mean over classes, such as balanced accuracy",
    "auc": "AUC",
    "calibration": "a calibration error",
    "quantile": "a quantile of the error",
    "wins": "the share of wins over a baseline",
    "calibration-change": "the change in a calibration error",
    "quantile-change": "the change in a quantile",
    "smooth": "a function of several means, such as MCC or the change in F1",
    "auc-change": "the change in AUC",
    "roc": "recall at a false positive rate, and KS",
    "roc-change": "the change in those",
    "average-precision": "average precision",
    "average-precision-change": "the change in average precision",
    "threshold": "the choice of a threshold",
    "ranks": "a leaderboard",
}

_ONE_MEAN = Unsupported("It takes one column of losses or scores.")
_BY_STRATUM = Unsupported("Give each stratum its own claims, with --by.")
_ONE_ROW_EACH = Unsupported("Leave it out, or keep one row of each group.")
_WITHIN = Unsupported(f"{_ONE_ROW_EACH} within@X has such a bound.")
_OTHER_ROWS = Unsupported(
    "Choose it on other rows, and audit it on these with --threshold T (threshold= in Python)."
)
_AS_SAMPLED = Unsupported("Audit it on rows that have the real share of each class.")
_NO_CLASSES = Unsupported("There are no classes here.")
_UNWEIGHTED = Unsupported("Compare two models at a time.")

_RANKED = Unsupported(
    "Its proof needs independent rows that weigh alike. auc has such a bound, and so have recall, "
    "fpr and precision at a threshold."
)
_OWN_BALANCE = Unsupported(
    "Its proof needs the classes in their own balance. Ask for precision and recall at a threshold."
)
_NO_WINS = Unsupported("Wins count rows or groups alike. Ask for NAME-change.")
_BY_BRIER = Unsupported("Ask for brier-change, or audit each model on its own.")
_BY_CLASS = Unsupported("Leave it out, or ask for recall and specificity, which need none.")
_BY_ROW = Unsupported("Ask for mae-wins, or for the change in within@X.")

# The last column of the table, for any other kind and for a mean.
_FINITE = Unsupported("Only a mean over all rows has one. Leave out --population."), "finite"

# fmt: off
_TABLE = {
    #              rows, groups, weights, strata, prevalence, weighted prevalence; then policy and
    #              judge, which are `_ONE_MEAN` unless they are given
    "mean":       ("gaffke", "gaffke", "gaffke", "stratified", "stratified", "union", "gaffke",
                   "assisted"),
    "share":      ("gaffke", "gaffke", "gaffke", _BY_STRATUM, "buehler", "union"),
    "class-mean": ("stratified", "union", "union", _BY_STRATUM, "stratified", "union"),
    "calibration": ("sign-patterns", "sign-patterns", "sign-patterns", _BY_STRATUM, _AS_SAMPLED,
                    _AS_SAMPLED),
    "auc":        ("reweighting", "blocks", "blocks", _BY_STRATUM, "reweighting", "blocks"),
    "quantile":   ("order-statistic", _WITHIN, _WITHIN, _BY_STRATUM, _NO_CLASSES, _NO_CLASSES),
    "wins":       ("clopper-pearson", "clopper-pearson", _NO_WINS, _NO_WINS, _NO_WINS, _NO_WINS,
                   _ONE_MEAN, _NO_WINS),
    "calibration-change": (_BY_BRIER,) * 8,
    "quantile-change": (_BY_ROW,) * 8,
    "smooth":     ("expansion", "expansion", "expansion", _BY_STRATUM, _BY_CLASS, _BY_CLASS),
    "auc-change": ("paired-reweighting", "blocks", "blocks", _BY_STRATUM, "paired-reweighting",
                   "blocks"),
    "roc":        ("ranks", _RANKED, _RANKED, _BY_STRATUM, "ranks", _RANKED),
    "roc-change": ("equal-shares", _RANKED, _RANKED, _BY_STRATUM, "equal-shares", _RANKED),
    "average-precision": ("ranks", _RANKED, _RANKED, _BY_STRATUM, _OWN_BALANCE, _OWN_BALANCE),
    "average-precision-change": ("equal-shares", _RANKED, _RANKED, _BY_STRATUM, _OWN_BALANCE,
                   _OWN_BALANCE),
    "threshold":  ("walk", "walk", "walk", _OTHER_ROWS, "walk", _OTHER_ROWS),
    "ranks":      ("holm", "holm", _UNWEIGHTED, "holm", _NO_CLASSES, _NO_CLASSES),
}
# fmt: on
_ROWS = {kind: row if row[6:] else (*row, _ONE_MEAN, _ONE_MEAN) for kind, row in _TABLE.items()}
SUPPORTED: Mapping[tuple[str, str], str] = {
    (kind, design): method
    for kind, methods in _ROWS.items()
    for design, method in zip(DESIGNS, (*methods, _FINITE[kind == "mean"]), strict=True)
}

# Options that need one of some others, and options that rule others out.
_NEEDS: dict[str, tuple[str, ...]] = {
    "max_weight": ("weights",),
    "max_group_size": ("groups",),
    "policy": ("weights",),
    "loss": ("predictions",),
    "min_rows": ("by",),
    "choose_threshold": ("require",),
}
_RULES_OUT = {
    "policy": ("max_weight", "max_group_size", "strata", "judge", "attempts"),
    "judge": ("weights", "max_group_size", "strata", "target"),
    "choose_threshold": ("baseline", "fail_if", "min_rows"),
    "population": ("groups", "weights", "strata", "judge", "prevalence", "by"),
    "strata": ("weights", "max_group_size", "prevalence"),
}


def design_of(spec: Spec) -> str:
    """The name of the spec's design among `DESIGNS`."""
    weighted = spec.weights is not None or spec.max_group_size is not None
    tests = {
        "population": spec.population,
        "judge": spec.judge,
        "policy": spec.policy,
        "strata": spec.strata,
        "weighted prevalence": spec.prevalence and (weighted or spec.groups),
        "prevalence": spec.prevalence,
        "weights": weighted,
        "groups": spec.groups,
    }
    return next((name for name, holds in tests.items() if holds), "rows")


def kind_of(metric: Metric, contrast: str = "") -> str:
    """The name among `KINDS` of a metric's kind, or that of its change or its wins."""
    if contrast == "wins":
        return contrast
    kind = "roc" if metric.summary in ("recall-at-rate", "ks") else metric.summary
    if contrast and not metric.pairs_by_row:
        return "smooth" if metric.formula else f"{kind}-change"
    some_rows = metric.condition is not None or metric.mass is not None
    return "share" if kind == "mean" and some_rows else kind


def is_supported(metric: Metric, contrast: str, spec: Spec) -> bool:
    method = SUPPORTED.get((kind_of(metric, contrast), design_of(spec)))
    usable = method is not None and not isinstance(method, Unsupported)
    return usable and has_worst(metric, contrast, spec)


def has_worst(metric: Metric, contrast: str, spec: Spec) -> bool:
    """Whether a missing value can be taken at its worst, if that was asked for."""
    if spec.missing != "worst" or kind_of(metric, contrast) != "smooth":
        return True
    return FORMULAS[metric.formula].terms == "share"


def method_for(kind: str, name: str, spec: Spec) -> str:
    """The method for a kind of claim under the spec's design. If there is none, it is refused."""
    method = SUPPORTED[kind, design := design_of(spec)]
    if isinstance(method, Unsupported):
        where = "" if design == "rows" else f" for {DESIGNS[design]}"
        raise InputError(f"{name} has no bound{where}. {method}")
    return method


def check_options(spec: Spec) -> None:
    """Refuse values that are unusable, and options that do not go together."""
    check_confidence(spec.delta)
    check_choice(spec.missing, "missing", ("refuse", "worst", "drop"))
    check_non_negative([spec.complexity, spec.tolerance or 0.0], "complexity and tolerance")
    if len({own.name for own in spec.own_metrics}) < len(spec.own_metrics):
        raise InputError("Two of your own metrics have one name. Give each its own.")
    if spec.range is not None:
        check_range(spec.range, "the range")
    if spec.max_weight is not None:
        check_above(spec.max_weight, "max_weight", 0.0)
    for name in ("max_group_size", "population", "min_rows"):
        if (count := getattr(spec, name)) is not None:
            check_count(count, name)
    if spec.prevalence is not None:
        check_inside_unit(spec.prevalence, "prevalence", " (0.05 is 5%)")
    if any(cut != cut for cut in (spec.threshold, spec.baseline_threshold)):
        raise InputError("threshold must be a number, got NaN.")
    for name, others in _NEEDS.items():
        if spec.given(name) and not spec.given(*others):
            raise InputError(f"{spec.usage(name)} goes with {spec.usage(others[0])}. Give both.")
    for name, others in _RULES_OUT.items():
        for other in others if spec.given(name) else ():
            if spec.given(other):
                raise InputError(
                    f"{spec.usage(name)} cannot be combined with {spec.usage(other)}: no bound is "
                    "proved for both. Leave one out."
                )
    if spec.weights is not None and spec.max_weight is None and not spec.policy:
        raise InputError(
            "Weights need the largest that any row could have (--max-weight W, max_weight=). Like "
            "a range it cannot be read off the sample, which may have missed a heavy row. Only a "
            "policy's weights, which average 1, need none (certify --policy, policy=True)."
        )
    if spec.policy and spec.missing == "drop":
        raise InputError(
            "A policy's bound cannot drop rows, after which the weights would not average 1. Use "
            "--missing worst (missing='worst')."
        )
