"""Certificates for a fitted forest or bagging ensemble, from its out-of-bag rows."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from pacbayes._errors import InputError
from pacbayes._learn import pace
from pacbayes._learn.forest.bags import check_ensemble, out_of_bag
from pacbayes._learn.forest.claims import certify_average, certify_vote
from pacbayes._learn.forest.predictors import (
    CertifiedAverage,
    CertifiedForest,
    CertifiedVote,
    check_rows,
)
from pacbayes._learn.inputs import check_labels, check_targets
from pacbayes._learn.sorting import order_warning, sorted_by, spaced
from pacbayes._learn.tabular.frames import columns_of, copy_warnings
from pacbayes._numerics.checks import check_choice, check_delta, check_range
from pacbayes._remarks import Remark
from pacbayes._results import (
    VoteEvidence,
)


def certify_forest(
    forest: Any,
    X: Any,
    y: Any,
    *,
    y_range: tuple[float, float] | None = None,
    method: str = "auto",
    delta: float = 0.05,
    verbose: bool = False,
) -> CertifiedForest:
    """Certify a forest that was fitted on all the rows, by scoring each tree on those it missed.

    With probability at least 1 - ``delta``, the error rate (for regression, the expected absolute
    error) of the returned ``predict`` is at most ``certificate.bound``. That predictor is a
    vote or an average of the trees, and not the forest's own ``predict``. A hold-out bound, as
    `CertifiedClassifier` gives, is far tighter.

    It holds if the rows are independent draws from one source, and if neither the forest's
    settings nor any preprocessing were learned from them. The bounds are PAC-Bayes bounds under a
    uniform prior over trees; docs/forests.md gives them, with the argument. To vouch for the
    out-of-bag rows, each tree is fitted again without them, which takes as long as the first fit.

    Parameters
    ----------
    forest : fitted estimator
        scikit-learn's random forest, extra trees with ``bootstrap=True``, or bagging ensemble.
    X, y : array-like
        The rows that it was fitted on, in the same order.
    y_range : (float, float)
        The lowest and the highest value that a target can ever take. Required for regression.
    method : str, default="auto"
        "auto" weighs the members equally, which keeps the forest's accuracy. The others choose
        the weights that lower their bound, and may lose accuracy: "first-order", "tandem",
        "cantelli" or "best-vote" for a vote, and "empirical-bennett" for regression.
    delta : float, default=0.05
        The chance that the certificate is false.
    verbose : bool, default=False
        Draw a progress bar, if standard error is a terminal.

    Returns
    -------
    An object with ``certificate``, ``predict(X)`` and the trees' ``weights``.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> certify_forest(forest, X, y).certificate.bound < 0.4
    True
    """
    check_ensemble(forest)
    delta, rows = check_delta(delta), check_rows(forest, X)
    columns = copy(forest)
    del columns.estimators_
    if is_classifier(forest):
        if y_range is not None:
            raise InputError("y_range is for a regression forest. Leave it out for a classifier.")
        method = VoteEvidence.method_named(method)
        codes = _class_positions(forest, check_labels(X, y))
        with pace.shown("Refitting", verbose):
            bags = out_of_bag(forest, rows, codes)
        certificate, weights = certify_vote(
            bags, codes, method, delta, _warnings(forest, rows, codes)
        )
        return CertifiedVote(certificate, weights, bags.members, columns, forest.classes_)
    method = check_choice(method, "method for a regression forest", ["auto", "empirical-bennett"])
    limits = check_range(y_range, "y_range")
    targets = check_targets(X, y, limits)
    with pace.shown("Refitting", verbose):
        bags = out_of_bag(forest, rows, targets)
    warnings = _warnings(forest, rows, targets)
    certificate, weights = certify_average(bags, targets, limits, method, delta, warnings)
    return CertifiedAverage(certificate, weights, bags.members, columns, limits)


def _class_positions(forest: Any, labels: NDArray[Any]) -> NDArray[np.intp]:
    classes, codes = np.unique(labels, return_inverse=True)
    if classes.tolist() != forest.classes_.tolist():
        raise InputError(
            "y does not hold the classes that the forest was fitted on. Pass the very rows that "
            "it was fitted on, in the same order."
        )
    return codes


def _warnings(forest: Any, X: Any, y: NDArray[Any]) -> list[Remark]:
    rows, warnings = spaced(np.arange(len(y))), copy_warnings(X, y)
    if forest.random_state is not None and (column := sorted_by(columns_of(X, y, rows), rows)):
        warnings.append(order_warning(column, "Fit the forest with random_state=None."))
    return warnings
