"""The functions that certify a model's results. Each builds a source, and hands it to `run`."""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, TypeVar, cast

from pacbayes._data.labels import text_of
from pacbayes._data.spec import Spec, files_of, option_of, options_of
from pacbayes._errors import InputError, listing
from pacbayes._load.arrays import array_source
from pacbayes._load.naming import is_no_model, is_summary
from pacbayes._numerics.checks import check_choice
from pacbayes._record import issued
from pacbayes._results import Audit, Certificate, Leaderboard, Side

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Options of an audit that some of its functions have no use for.
_THRESHOLDS = ("threshold", "baseline_threshold", "choose_threshold")
_NOT_WITH_A_CHOICE = ("judge", "baseline", "fail_if", "strata", "max_weight", "max_group_size")


def _with_options(job: str, *hidden: str) -> Callable[[_Function], _Function]:
    """Show the job's options, as `Spec` declares them, in a function's signature and docstring."""

    def decorated(function: _Function) -> _Function:
        *named, rest = inspect.signature(function).parameters.values()
        taken = {"range", *hidden, *(parameter.name for parameter in named)}
        options = [one for one in options_of(job) if one.name not in taken]
        options = [one for one in options if option_of(one).python != "files"]
        keywords, lines = [], ["", "Other Parameters", "----------------"]
        for declared in options:
            option = option_of(declared)
            is_column = option.python == "column"
            default = None if is_column else declared.default
            keywords.append(Parameter(declared.name, Parameter.KEYWORD_ONLY, default=default))
            lines.append(declared.name + (" : a value for each row" if is_column else ""))
            lines += textwrap.wrap(option.text, 92, initial_indent="    ", subsequent_indent="    ")
        lines += ["**options", "    With a path in place of the data, the command's other flags."]
        plain = [one.replace(annotation=one.empty) for one in (*named, *keywords, rest)]
        function.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines, ""])
        return function

    return decorated


def _result(job: str, data: Mapping[str, Any], limits: Any, options: dict[str, Any]) -> Any:
    """The job's result, for arrays or for the files at some paths."""
    options = {"range": limits, **options}
    if options.get("positive") is not None:
        options["positive"] = text_of(options["positive"])
    given = list(data.values())
    if len(given) == 1 and isinstance(given[0], list) and given[0] and _is_path(given[0][0]):
        given = given[0]
    given = [item for item in given if item is not None]
    if (given or options.get("config")) and all(map(_is_path, given)):
        from pacbayes._load.files import file_source

        options.pop("side", None)
        spec = Spec.of(job, **options)
        paths = list(map(os.fspath, given))
        return issued(spec, lambda: file_source(files_of(paths, spec), spec))
    source = array_source(job, data, options)
    return issued(source.spec, lambda: source)


def _is_path(value: object) -> bool:
    if isinstance(value, str):
        return not value.replace(".", "", 1).isdigit()
    return isinstance(value, os.PathLike)


def _side(side: str) -> str:
    return check_choice(side, "side", ("upper", "lower"))


@_with_options("certify")
def certify(
    losses: Any,
    *,
    loss_range: tuple[float, float] | None = None,
    side: Side = "upper",
    **options: Any,
) -> Certificate:
    """Bound the expected loss of a predictor, from its losses on rows that it has never seen.

    >>> certify([0] * 50, loss_range=(0, 1)).claim
    'With 95% confidence, the expected loss of this model on new rows is at most 0.05816.'

    Parameters
    ----------
    losses : list, or NumPy, pandas, Polars or Dask data; or a path
        One loss for each row. With rows by candidates, the certificate is for the candidate with
        the best bound (``.winner``), and pays for the choice.
    loss_range : (low, high)
        Limits that every possible loss keeps to. Never take them from the sample.
    side : "upper" or "lower"
        "lower" takes the values as scores, and bounds their expectation from below.
    """
    options["side"] = _side(side)
    return cast(Certificate, _result("certify", {"losses": losses}, loss_range, options))


@_with_options("compare", "baseline")
def compare(
    first: Any,
    second: Any = None,
    *,
    loss_range: tuple[float, float] | None = None,
    score_range: tuple[float, float] | None = None,
    side: Side | None = None,
    **options: Any,
) -> Certificate:
    """Bound the expected loss or score of one predictor minus that of another, on the same rows.

    A bound below zero, or for scores above zero, shows that the first is better. It is one-sided,
    so decide which predictor comes first before you look. ``.comparison.verdict`` needs no such
    decision: the first is "better", "worse", "within tolerance" of the second, or "undecided".

    >>> result = compare([0] * 100, [0, 0, 0, 1] * 25, loss_range=(0, 1))
    >>> result.bound < 0, result.comparison.verdict
    (True, 'better')

    Parameters
    ----------
    first, second : lists, or NumPy, pandas, Polars or Dask data; or paths
        Each model's loss or score on each row.
    loss_range, score_range : (low, high)
        Limits that every possible value keeps to. Give one: it says which way is better.
    side : "upper" or "lower"
        "lower" also takes the values as scores.
    """
    if score_range is not None and (loss_range is not None or side == "upper"):
        raise InputError("Give loss_range for losses, or score_range for scores, and not both.")
    options["side"] = _side(side or ("upper" if score_range is None else "lower"))
    limits = loss_range if score_range is None else score_range
    data = {"first": first, "second": second}
    return cast(Certificate, _result("compare", data, limits, options))


@_with_options("audit", "judge")
def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    y_range: tuple[float, float] | None = None,
    **options: Any,
) -> Audit:
    """Bound named metrics of a predictor, from its predictions on rows that it has never seen.

    The intervals of the ``metrics`` are two-sided, and hold together. Without metrics or
    requirements, the usual ones are taken. ``.passed`` says whether every requirement is met.

    >>> truth, guesses = [1, 0, 0, 0, 1] * 50, [1, 0, 0, 1, 1] * 50
    >>> result = audit(truth, guesses, require=["recall>=0.9", "precision>=0.55"])
    >>> result.passed, round(result["recall"].lower, 4)
    (True, 0.9705)

    Parameters
    ----------
    y_true, y_pred : lists, or NumPy, pandas, Polars or Dask data; or one path
        The predictions are classes, numbers, scores of the positive class, a column of
        probabilities for each class, or for "coverage" a lower and an upper column.
    y_range : (low, high), optional
        The limits of every possible target and prediction, which "mae" and "rmse" need.
    """
    return cast(Audit, _result("audit", {"y_true": y_true, "y_pred": y_pred}, y_range, options))


@_with_options("audit", *_THRESHOLDS, "positive", "prevalence")
def audit_scores(
    scores: Any, *, score_range: tuple[float, float] | None = None, **options: Any
) -> Audit:
    """Two-sided intervals on a mean score, where higher is better: on all rows, and by subgroup.

    The metric is called "score", so a requirement reads "score>=0.8" or "score-worst>=0.7".

    >>> claim = audit_scores([1, 1, 1, 1, 0] * 20, score_range=(0, 1))["score"]
    >>> round(claim.lower, 4), round(claim.upper, 4)
    (0.7082, 0.8733)

    Parameters
    ----------
    scores : list, or NumPy, pandas, Polars or Dask data; or a path
    score_range : (low, high)
        Limits that every possible score keeps to.
    """
    options["side"] = "lower"
    return cast(Audit, _result("audit", {"scores": scores}, score_range, options))


@dataclass(frozen=True)
class ChosenThreshold:
    """One of the scores, or None if no threshold was certified; and the record of that."""

    __module__ = "pacbayes"

    threshold: float | None
    audit: Audit

    def __bool__(self) -> bool:
        return bool(self.audit)

    def __str__(self) -> str:
        return str(self.audit)

    def _repr_html_(self) -> str:
        return self.audit._repr_html_()


@_with_options("audit", *_THRESHOLDS, *_NOT_WITH_A_CHOICE)
def choose_threshold(y_true: Any, scores: Any = None, **options: Any) -> ChosenThreshold:
    """Choose a threshold, and certify on the same rows that it meets every requirement.

    A row is predicted positive when its score is at least ``.threshold``. The chance that a
    threshold is returned which breaks a requirement on new rows is at most ``delta``.

    The first requirement says which certified threshold is taken: the lowest, with the most recall,
    for precision or specificity; the highest for recall or npv; and for accuracy, f1 or cost, that
    with the best observed value. To abstain, pass whether each answer was right, the model's
    confidence, and "answered-error<=0.05".

    >>> truth = [i % 5 == 0 or i % 97 > 50 for i in range(1000)]
    >>> chosen = choose_threshold(truth, [i % 97 for i in range(1000)], require="precision>=0.9")
    >>> chosen.threshold, chosen.audit["precision"].lower
    (47.0, 0.9)

    Parameters
    ----------
    y_true, scores : lists, or NumPy, pandas, Polars or Dask data; or one path
        From rows that the model has never seen. Only the order of the scores matters.
    """
    result = audit(y_true, scores, choose_threshold=True, **options)
    return ChosenThreshold(result.choice.threshold if result.choice else None, result)


@_with_options("leaderboard")
def leaderboard(
    scores: Any, *, score_range: tuple[float, float] | None = None, **options: Any
) -> Leaderboard:
    """Intervals and ranks for several models that were scored on the same questions.

    They all hold together: with confidence 1 - ``delta``, none is wrong.

    >>> scores = {"old": [1, 0, 0, 0] * 25, "new": [1, 1, 1, 0] * 25, "rival": [1, 1, 0, 1] * 25}
    >>> for model in leaderboard(scores, score_range=(0, 1)).models:
    ...     print(model.name, model.best_rank, model.worst_rank)
    new 1 2
    rival 1 2
    old 3 3

    Parameters
    ----------
    scores : rows by models, as a list, a dict of columns, or NumPy, pandas or Polars data; or a
        path
        Each question has one row. Columns without names are called "0", "1" and so on.
    score_range : (low, high)
        Limits that every possible score keeps to.
    """
    if hasattr(scores, "__dask_graph__"):
        raise InputError("leaderboard needs the scores in memory. Call .compute() on them.")
    if isinstance(scores, Mapping):
        names = options["names"] = list(map(str, scores))
        data = {f"scores[{name!r}]": column for name, column in scores.items()}
    else:
        names, data = list(map(str, getattr(scores, "columns", ()))), {"scores": scores}
    odd = list(filter(is_no_model, names))
    if hasattr(scores, "iloc") and scores.index.dtype.kind == "O":
        odd += filter(is_summary, scores.index)
    if odd:
        raise InputError(
            f"scores has {listing(odd)}, which is no model and no question. Leave it out."
        )
    options["side"] = "upper" if options.get("lower_is_better") else "lower"
    return cast(Leaderboard, _result("leaderboard", data, score_range, options))
