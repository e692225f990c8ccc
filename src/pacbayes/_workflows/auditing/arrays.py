"""`audit` and `audit_scores`, for data in memory or on a Dask cluster."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pacbayes._claims.accumulator import announced
from pacbayes._claims.audit.columns import (
    as_numbers,
    as_text,
    column_classes,
    named_columns,
    text_of,
)
from pacbayes._claims.audit.kinds import for_predictions
from pacbayes._claims.audit.outcomes import Outcomes
from pacbayes._claims.audit.predictions import audit_predictions
from pacbayes._claims.audit.records import Records, records_of
from pacbayes._claims.audit.request import Request
from pacbayes._claims.audit.requirements import listed
from pacbayes._claims.audit.scores import ScoreRecords, audit_score_records
from pacbayes._claims.mean import Subject
from pacbayes._errors import InputError
from pacbayes._results import Audit
from pacbayes._statistics import arrays
from pacbayes._statistics.screening import Batch, Rules


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    metrics: str | Iterable[str] | None = None,
    require: str | Iterable[str] = (),
    by: Any = None,
    groups: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    y_range: tuple[float, float] | None = None,
    weights: Any = None,
    max_weight: float | None = None,
    prevalence: float | None = None,
    delta: float = 0.05,
    max_group_size: int | None = None,
    missing: str = "refuse",
    clip: bool = False,
) -> Audit:
    """Bound named metrics of a predictor, from its predictions on rows that it has never seen.

    Parameters
    ----------
    y_true, y_pred : lists, or NumPy, pandas, Polars or Dask data
        The predictions are classes, numbers, scores of the positive class, or a column of
        probabilities for each class.
    metrics : names, optional
        Such as "recall", "auc", "error@0.95" or "recall-gap". The intervals are two-sided, and
        hold together. Without metrics or requirements, the usual ones are taken.
    require : texts such as "recall>=0.8" or "recall-worst>=0.7"
        ``.passed`` says whether all are met. With requirements alone, only the sides that they need
        are bounded, each at the whole of delta: that is the tightest gate.
    by : labels, or a frame or dict of several columns of them, optional
        Adds each subgroup, the worst one, and the largest gap.
    positive : label, optional
        The class that recall and the like are about. It is 1 or True unless named.
    threshold : float, optional
        A row is predicted positive when its score is at least this. For probabilities it is 0.5.
    y_range : (low, high), optional
        The limits of every possible target and prediction, which "mae" and "rmse" need.
    prevalence : float, optional
        The real share of the positive class, if the classes were sampled on purpose.
    groups, weights, max_weight, max_group_size, delta, missing, clip
        As in `certify`.

    Examples
    --------
    >>> truth, guesses = [1, 0, 0, 0, 1] * 50, [1, 0, 0, 1, 1] * 50
    >>> result = audit(truth, guesses, require=["recall>=0.9", "precision>=0.55"])
    >>> result.passed, round(result["recall"].lower, 4)
    (True, 0.9705)
    """
    columns = named_columns(by)
    request = Request(
        metrics=listed(metrics),
        require=listed(require),
        by=list(columns),
        positive=None if positive is None else text_of(positive),
        threshold=None if threshold is None else float(threshold),
        y_range=y_range,
        prevalence=prevalence,
        delta=delta,
        grouped=groups is not None,
        rules=Rules((0, 1), "upper", missing, clip, max_weight, max_group_size),
    )
    records, request = read_arrays(request, y_true, y_pred, groups, weights, *columns.values())
    return announced(audit_predictions(records, request, Subject()))


def read_arrays(
    request: Request, y_true: Any, y_pred: Any, *others: Any
) -> tuple[Records, Request]:
    """The records, and the request for such predictions. ``others`` are as in `records_from`."""
    request = request_for(request, _leading(y_true), _leading(y_pred))
    return _summarised(partial(records_from, request), y_true, [y_pred, *others]), request


def audit_scores(
    scores: Any,
    *,
    score_range: tuple[float, float],
    require: str | Iterable[str] = (),
    by: Any = None,
    groups: Any = None,
    strata: Any = None,
    judge: Any = None,
    delta: float = 0.05,
    weights: Any = None,
    max_weight: float | None = None,
    max_group_size: int | None = None,
    missing: str = "refuse",
    clip: bool = False,
    seed: int | None = None,
) -> Audit:
    """Two-sided intervals on a mean score, where higher is better: on all rows, and by subgroup.

    The metric is called "score", so a requirement reads "score>=0.8" or "score-worst>=0.7".
    ``require`` and ``by`` are as in `audit`, and the other arguments as in `certify`.

    >>> claim = audit_scores([1, 1, 1, 1, 0] * 20, score_range=(0, 1))["score"]
    >>> round(claim.lower, 4), round(claim.upper, 4)
    (0.7082, 0.8733)
    """
    if seed is not None and judge is None:
        raise InputError("seed goes with judge. Leave it out.")
    rules, columns = (
        Rules(score_range, "lower", missing, clip, max_weight, max_group_size),
        named_columns(by),
    )
    others = [groups, strata, weights, judge, *columns.values()]
    records = _summarised(partial(_score_records, rules, list(columns)), scores, others)
    subject = Subject(binary=arrays.is_boolean(scores, rules.range))
    wanted: dict[str, Any] = {"by": list(columns), "metrics": [], "require": listed(require)}
    return announced(audit_score_records(records, rules, subject, **wanted, delta=delta, seed=seed))


def _score_records(rules: Rules, by: Sequence[str], scores: Any, *columns: Any) -> ScoreRecords:
    batch = Batch(
        values=arrays.as_matrix(scores, "scores"),
        design=arrays.as_design(scores, *columns[:4]),
        where=lambda row, _: f"scores, row {row} (counting from 0)",
    )
    labels = {name: as_text(one, scores, "by") for name, one in zip(by, columns[4:], strict=True)}
    return ScoreRecords.of(batch, labels, rules)


def request_for(request: Request, y_true: Any, y_pred: Any) -> Request:
    """The request, for predictions of this kind."""
    for name, column in (("y_true", y_true), ("y_pred", y_pred)):
        if isinstance(column, str) or not hasattr(column, "__len__") or not len(column):
            raise InputError(f"{name} must have a value for each row, and one row or more.")
    truth, predictions = as_numbers(y_true), as_numbers(y_pred)
    if truth is not None and truth.shape[1] > 1:
        raise InputError(
            f"y_true must be one column, got shape {truth.shape}. Give each row's class."
        )
    labels = (
        None
        if truth is not None and request.measures_quantities
        else as_text(y_true, y_true, "y_true", classes=True)
    )
    if labels is not None and predictions is not None and predictions.shape[1] > 1:
        seen = labels.drop_nulls().unique().sort().to_list()
        names = (
            [str(text_of(name)) for name in y_pred.columns] if hasattr(y_pred, "columns") else None
        )
        text = any(isinstance(one, str) for one in np.asarray(y_true).flat[:1000])
        request = replace(request, classes=column_classes(names, predictions.shape[1], seen, text))
    return for_predictions(request, labels, truth, predictions)


def records_from(
    request: Request, y_true: Any, y_pred: Any, groups: Any = None, weights: Any = None, *by: Any
) -> Records:
    """The records of one lot of rows."""
    arrays.require_aligned(y_true, y_pred, "y_true and y_pred")
    if len(y_true) != len(y_pred):
        raise InputError(
            f"y_true has {len(y_true):,} rows and y_pred {len(y_pred):,}. They must match."
        )
    beside = y_true if hasattr(y_true, "iloc") else y_pred
    truth: Any = (
        _numbers(y_true, "y_true", 1)[:, 0]
        if request.kind == "numbers"
        else as_text(y_true, y_true, "y_true", classes=True)
    )
    if request.kind == "classes":
        predictions: Any = as_text(y_pred, y_pred, "y_pred", classes=True)
    else:
        predictions = _numbers(y_pred, "y_pred", len(request.classes) or 1)
    design = arrays.as_design(beside, None, None, weights)
    if groups is not None:
        design = replace(design, groups=as_text(groups, beside, "groups").to_numpy())
    outcomes = Outcomes(
        truth=truth,
        predictions=predictions,
        by=[as_text(column, beside, "by") for column in by],
        design=design,
        where=lambda row, column: (
            f"{'y_pred' if column else 'y_true'}, row {row} (counting from 0)"
        ),
        fingerprint=arrays.fingerprint_of((y_true, y_pred)),
    )
    return records_of(outcomes, request)


def _numbers(column: Any, name: str, width: int) -> Any:
    matrix = arrays.as_matrix(column, name).astype(np.float64, copy=False)
    if matrix.shape[1] != width:
        raise InputError(f"{name} must have one value for each row, got shape {matrix.shape}.")
    return matrix


def _leading(column: Any) -> Any:
    """The column, or if it is on a cluster, its first rows."""
    if not hasattr(column, "__dask_graph__"):
        return column
    from pacbayes._distributed.collections import leading_rows

    return leading_rows(column)


def _summarised(work: Callable[..., Any], values: Any, columns: Sequence[Any]) -> Any:
    if hasattr(values, "__dask_graph__"):
        from pacbayes._distributed.collections import summarise

        return summarise(work, values, columns)
    if any(hasattr(column, "__dask_graph__") for column in columns):
        raise InputError("Only some columns are Dask collections. Call .compute() on them.")
    return work(values, *columns)
