"""From a fitted forest's out-of-bag predictions to a vote or an average, and its certificate."""

import math
from collections.abc import Callable, Collection, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from pacbayes._errors import InputError
from pacbayes._learn import pace
from pacbayes._learn.draw import signs_of
from pacbayes._learn.forest.bags import Member, OutOfBag, check_ensemble, out_of_bag
from pacbayes._learn.forest.weights import (
    VoteStatistics,
    bennett_weights,
    equal_weights,
    well_overlapping,
)
from pacbayes._learn.inputs import check_labels, check_targets, targets_inside
from pacbayes._metrics import metric_named
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_choice, check_range
from pacbayes._numerics.rounding import SLACK, round_up
from pacbayes._remarks import Remark, overruled
from pacbayes._results import Certificate, PosteriorEvidence, Scope, VoteEvidence, issue
from pacbayes._results.evidence import ensembles
from pacbayes._results.gate import check_confidence
from pacbayes.posteriors._moments import finite_kl

Range = tuple[float, float]
_Certify = Callable[..., Certificate]

_WEIGHINGS: dict[str, tuple[Callable[[VoteStatistics, float], Floats], ...]] = {
    "first-order": (VoteStatistics.first_order,),
    "tandem": (VoteStatistics.tandem,),
    "cantelli": (VoteStatistics.cantelli,),
    "auto": (lambda statistics, _: equal_weights(len(statistics.risks)),),
    "best-vote": (VoteStatistics.cantelli, VoteStatistics.first_order),
}
_CHECKED = (
    Remark("uniform-bags", "Each member's bag is a uniform draw that its seed alone decides."),
    Remark(
        "members-refitted",
        "Each member was fitted again on its bag alone, and was scored only on rows outside it.",
    ),
)
_DECLARED = (
    Remark(
        "nothing-learned-outside",
        "Nothing was learned from these rows before the forest was fitted: no scaling, encoding, "
        "resampling or choice of features. Its settings and its number of members were not tuned "
        "on them, by the out-of-bag score or otherwise.",
    ),
    Remark("order-unrelated", "The forest's seed has nothing to do with the rows or their order."),
)
_AVERAGE = Remark(
    "convex-average",
    "The observed error is that of a single member. The predictions are the members' average, "
    "whose error is no larger.",
)


@dataclass(frozen=True, eq=False)
class CertifiedForest:
    """What `certify_forest` returns.

    Attributes
    ----------
    certificate : Certificate
        The claim about `predict`. It does not cover the forest's own ``predict``.
    weights : ndarray of shape (members,)
        The weight of each member, in the order of the forest's ``estimators_``.
    """

    certificate: Certificate
    weights: Floats = field(repr=False)
    _members: tuple[Member, ...] = field(repr=False)
    _columns: Any = field(repr=False)  # An estimator that knows the columns, and holds no trees.
    _range: tuple[float, float] | None = field(repr=False, default=None)

    def __post_init__(self) -> None:
        self.weights.setflags(write=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """The predictions that the certificate covers.

        A vote gives the class with the most weight behind it, and of tied ones the first. An
        average weighs the members' predictions, each clipped to the range.
        """
        rows, pairs = _check_rows(self._columns, X), zip(self.weights, self._members, strict=True)
        weighted = ((weight, member.predict(rows)) for weight, member in pairs if weight)
        if self._range is None:
            classes = self._columns.classes_
            return np.asarray(classes[_tally(weighted, rows.shape[0], len(classes)).argmax(axis=1)])
        average = sum(weight * np.clip(values, *self._range) for weight, values in weighted)
        return np.asarray(np.clip(average, *self._range))  # Only rounding can pass it.


def certify_forest(
    forest: Any,
    X: Any,
    y: Any,
    *,
    y_range: tuple[float, float] | None = None,
    method: str = "auto",
    delta: float = 0.05,
    verbose: bool = False,
    assume: Collection[str] = (),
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
    assume : str or list of str, default=()
        The codes of signs in the rows to overrule. The claim then states each assumption.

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
    check_confidence(delta)
    delta, rows, limits = float(delta), _check_rows(forest, X), None
    if is_classifier(forest):
        if y_range is not None:
            raise InputError("y_range is for a regression forest. Leave it out for a classifier.")
        method, targets = VoteEvidence.method_named(method), _class_positions(forest, X, y)
    else:
        choices = ["auto", "empirical-bennett"]
        method = check_choice(method, "method for a regression forest", choices)
        targets = check_targets(X, y, limits := check_range(y_range, "y_range"))
    warnings = overruled(signs_of(X if hasattr(X, "columns") else rows, targets)(None), assume)
    with pace.shown("Refitting", verbose):
        bags = out_of_bag(forest, rows, targets)
    certify = partial(issue, delta=delta, declared=_DECLARED, warnings=warnings)
    if limits is None:
        certificate, weights = _vote(bags, targets, method, delta, certify)
    else:
        certificate, weights = _average(bags, targets, limits, method, delta, certify)
    columns = copy(forest)
    del columns.estimators_
    return CertifiedForest(certificate, weights, bags.members, columns, limits)


def _check_rows(forest: Any, X: Any) -> Any:
    """``X`` as an array or a CSR matrix, if it has the columns that the forest was fitted on."""
    options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
    try:
        return validate_data(forest, X, reset=False, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"X does not suit this forest. {error}") from error


def _class_positions(forest: Any, X: Any, y: Any) -> NDArray[Any]:
    classes, codes = np.unique(check_labels(X, y), return_inverse=True)
    if classes.tolist() != forest.classes_.tolist():
        raise InputError(
            "y does not hold the classes that the forest was fitted on. Pass the very rows that "
            "it was fitted on, in the same order."
        )
    return codes


def _vote(
    bags: OutOfBag, codes: NDArray[np.intp], method: str, delta: float, certify: _Certify
) -> tuple[Certificate, Floats]:
    metric, voters = metric_named("error-rate"), np.arange(len(bags.unseen))
    if method in ("tandem", "cantelli"):
        voters = well_overlapping(bags.unseen)
    statistics = VoteStatistics.of(bags.predictions[voters] != codes, bags.unseen[voters])
    weighings, method = _WEIGHINGS[method], ensembles.resolve(method)
    if not statistics.overlap and method == "best-vote":  # The bags decide this, and not the rows.
        weighings, method = weighings[-1:], "first-order"
    if not statistics.overlap and method != "first-order":
        raise InputError(
            f"The method {method} needs, for each pair of trees, a row that is out of bag for "
            "both. Use method='first-order', or fit the forest with a smaller max_samples."
        )
    scope = Scope(predictor="this weighted vote", quantity=metric.quantity, range=metric.range)

    def certified(weights: Floats) -> tuple[Certificate, Floats]:
        everyone = np.bincount(voters, weights, len(bags.unseen)).astype(np.float64)
        tandem = weights @ statistics.tandems @ weights * (1 + len(weights) * SLACK)
        evidence = VoteEvidence(
            n=statistics.n,
            risk=min(math.fsum(weights * statistics.risks), 1.0),
            kl_div=_kl(weights),
            vote_error=_vote_error(bags, codes, everyone),
            tandem=min(float(tandem), 1.0) if statistics.overlap else None,
            overlap=statistics.overlap or None,
        )
        record = {"method": method, "checked": _CHECKED, "baseline": metric.baseline(codes)}
        return certify(evidence, scope, **record), everyone

    # One method at one delta covers all weights at once, so this choice among them is free.
    candidates = [certified(weigh(statistics, delta)) for weigh in weighings]
    return min(candidates, key=lambda candidate: candidate[0].bound)


def _vote_error(bags: OutOfBag, codes: NDArray[np.intp], weights: Floats) -> float:
    """The error rate when each row is put to the members that have not seen it."""
    voices = (weight * unseen for weight, unseen in zip(weights, bags.unseen, strict=True))
    votes = _tally(zip(voices, bags.predictions, strict=True), len(codes), codes.max() + 1)
    return float(np.mean(votes.argmax(axis=1) != codes, where=votes.any(axis=1)))


def _tally(ballots: Iterable[tuple[float | Floats, Floats]], rows: int, classes: int) -> Floats:
    """The weight behind each class, from each member's weight and its classes' positions."""
    votes = np.zeros((rows, classes))
    for weight, choices in ballots:
        votes[np.arange(rows), choices.astype(np.intp)] += weight
    return votes


def _average(
    bags: OutOfBag, y: Floats, limits: Range, method: str, delta: float, certify: _Certify
) -> tuple[Certificate, Floats]:
    """Each member is scored on all its out-of-bag rows, and n is the fewest that any has.

    A mean or a sample variance is the average of its values over all subsets of n rows, so by
    Jensen's inequality every exponential moment behind the bound is at most that of n rows.
    """
    loss = metric_named("mae", y_range=limits)
    losses = [
        loss.values(y[unseen], np.clip(predictions[unseen], *limits)) / loss.worst
        for predictions, unseen in zip(bags.predictions, bags.unseen, strict=True)
    ]
    n = min(map(len, losses))
    risks = np.array([values.mean() for values in losses])
    variances = np.array([values.var(ddof=1) for values in losses])
    equal = method == "auto"
    weights = equal_weights(len(risks)) if equal else bennett_weights(risks, variances, n, delta)
    rounding = len(weights) * SLACK * max(map(abs, limits)) / loss.worst  # Of the average too.
    evidence = PosteriorEvidence(
        n=n,
        risk=min(round_up(math.fsum(weights * risks) + rounding), 1.0),
        sample_variance=min(round_up(math.fsum(weights * variances) + SLACK), 0.5),
        kl_div=_kl(weights),
        weights=tuple(weights.tolist()),
    )
    scope = Scope(predictor="this weighted average", quantity=loss.quantity, range=loss.range)
    record = {"method": "empirical-bennett", "baseline": loss.baseline(y)}
    checked = (*_CHECKED, targets_inside(*limits), _AVERAGE)
    return certify(evidence, scope, checked=checked, **record), weights


def _kl(weights: Floats) -> float:
    return finite_kl(weights, np.full(len(weights), 1 / len(weights)))
