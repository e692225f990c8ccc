"""Any scikit-learn classifier, trained with a certificate."""

from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from pacbayes._claims.held_out import Auditor
from pacbayes._data.labels import text_of
from pacbayes._errors import InputError
from pacbayes._learn.draw import Draw, Origin
from pacbayes._learn.inputs import check_groups, check_labels, count_rows, own_copy, take_rows
from pacbayes._learn.parts import Cutoff, weighted_sum
from pacbayes._learn.staged.blends import TreeBlendClassifier
from pacbayes._learn.staged.stages import Forecasts
from pacbayes._learn.staged.wrapper import Task, Wrapper, check_outputs
from pacbayes._learn.table.encoder import with_encoder
from pacbayes._metrics import metric_named
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_choice

Labels = NDArray[Any]

_AUDIT_OPTIONS = ("metrics", "require", "positive", "threshold", "delta", "assume")


def _has_probabilities(wrapper: "CertifiedClassifier") -> bool:
    models = [wrapper.estimator, *getattr(wrapper, "estimators_", [])[-1:]]
    return any(model is None or hasattr(model, "predict_proba") for model in models)


@dataclass(eq=False, repr=False)
class CertifiedClassifier(ClassifierMixin, Wrapper):  # type: ignore[misc]
    """Train a classifier, and bound its error rate or its Brier score on new rows.

    With probability at least 1 - ``delta``, the expected loss is at most ``certificate_.bound``.
    For the error rate of `predict`, one copy of ``estimator`` is scored on random held-out rows,
    which gives the Clopper-Pearson bound (Gaffke's, with groups). For the Brier score of
    `predict_proba`, several copies are scored in stages and averaged, as in `CertifiedRegressor`.

    That holds if the rows (or groups) are independent draws from one source, and if nothing was
    learned from them outside ``estimator``: put preprocessing and searches inside it.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        Cloned and fitted afresh. None is a blend of tree models that needs no tuning.
    loss : {"zero-one", "brier"}, default="zero-one"
        The Brier score is half the sum of the squared errors over the classes, in [0, 1].
    holdout : float, default=None
        The share to certify on. None is a share that falls with the size of the sample, or for
        the Brier score, stages.
    delta : float, default=0.05
        The chance that the certificate is false.
    n_jobs : int, default=None
        How many stages train at once, through joblib. The result does not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the shuffle, and every ``random_state`` in ``estimator`` that is None. None draws
        a fresh seed, which ``certificate_.provenance.seed`` records.
    verbose : bool, default=False
        Draw a progress bar, if standard error is a terminal.
    metrics, require, positive : default=None
        As in `audit`, for the held-out rows. Each of these, a threshold, or ``by`` in `fit` asks
        for ``audit_``. It and the certificate then get half of ``delta`` each.
    threshold : float, default=None
        For two classes: `predict` gives the positive one where its probability is at least this.
    assume : str or list of str, default=()
        The codes of signs in the rows to overrule, as a refusal names them. The claim then states
        each assumption.

    Attributes
    ----------
    certificate_ : Certificate
    audit_ : Audit or None
        Its claims hold together with the certificate, which it includes.
    classes_ : ndarray
        Every label in ``y``. One that no training row has gets probability 0.
    estimators_ : list
        The fitted copies.
    weights_ : ndarray of shape (copies,)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.svm import SVC
    >>> model = CertifiedClassifier(SVC(), random_state=0).fit(*load_digits(return_X_y=True))
    >>> model.certificate_.bound < 0.05
    True
    """

    _: KW_ONLY
    loss: str = "zero-one"
    metrics: Any = None
    require: Any = None
    positive: Any = None
    threshold: float | None = None
    _cutoff: Cutoff | None = field(default=None, init=False)

    def fit(self, X: Any, y: Any, groups: Any = None, by: Any = None) -> Self:
        """Fit and certify. Rows with the same value in ``groups`` stay together, and count once.

        ``by`` holds each row's subgroup for the audit, as in `audit`. The model does not see it.
        """
        return self._fit(X, y, groups, None, by)

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin | None, by: Any = None) -> Self:
        table = self._begin(X, "predict")
        loss = check_choice(self.loss, "loss", ("zero-one", "brier"))
        brier, labels, numbers = loss == "brier", check_labels(X, y), check_groups(X, groups)
        classes, positions = np.unique(labels, return_inverse=True)
        asked = {name: getattr(self, name) for name in _AUDIT_OPTIONS}
        given = any(option is not None for option in (by, self.positive, self.threshold))
        wanted = given or self.metrics or self.require
        audit = Auditor.of(labels, X, by, numbers, **asked) if wanted else None
        scored = audit is not None and audit.spec.kind != "classes"  # It needs probabilities.
        if audit and brier and self.holdout is None:
            raise InputError(
                "An audit needs held-out rows. With the Brier score, pass holdout=0.3."
            )
        methods = ["predict_proba" if brier else "predict"]
        if scored and not brier:
            methods.append("predict_proba")
        self._require_method(methods[-1])

        draw = Draw(self, table, labels, numbers, origin)
        estimator = self.estimator
        if estimator is None:  # The Brier score takes ten stages, so each gets a smaller model.
            estimator = with_encoder(TreeBlendClassifier(0.25 if brier else 1.0), X, classify=True)
        cutoff_of = partial(_cutoff, audit.spec.positive if audit else None, self.threshold)
        forecast = partial(_forecast, classes if brier else None, cutoff_of)
        task = Task(metric_named(loss, columns=len(classes)), methods, forecast)
        holdout = self.holdout or (None if brier else _usual_share(len(draw.shuffle)))
        truth, delta = positions if brier else labels, audit.spec.delta if audit else self.delta
        certificate, cuts = self._train_and_certify(estimator, task, draw, truth, holdout, delta)
        self.classes_, self._by_probability = classes, brier
        self._cutoff, self.audit_ = cutoff_of(self.estimators_[0]), None
        if audit:  # Of the very methods that users call.
            later = take_rows(table, rows := draw.shuffle.rows(cuts[0]))
            chances = self._average(later) if scored else None
            self.audit_ = audit.audit(certificate, rows, self._decided(later), chances)
        self.certificate_ = certificate
        return self

    def predict(self, X: Any) -> Labels:
        """The labels that an error rate covers; with the Brier score, the likeliest class."""
        return self._decided(self._features(X))

    def _decided(self, X: Any) -> Labels:
        if self._by_probability and self._cutoff is None:
            return np.asarray(self.classes_[self._average(X).argmax(axis=1)])
        return _labels(self.estimators_[0], X, self._cutoff)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of ``classes_``. Only a certificate of the Brier score covers these."""
        return self._average(self._features(X))

    def _average(self, X: Any) -> Floats:
        parts = (_probabilities(model, own_copy(X), self.classes_) for model in self.estimators_)
        return np.minimum(weighted_sum(self.weights_, parts), 1.0)


def _usual_share(n: int) -> float:
    """Balances the bound's margin against the error that more training rows would save."""
    return float(min(0.25 * (5000 / n) ** 0.25, 0.5))


def _cutoff(positive: str | None, threshold: float | None, model: Any) -> Cutoff | None:
    """None without a threshold, and for a model that has seen one class and so is sure of it."""
    if threshold is None or len(known := list(map(text_of, model.classes_))) != 2:
        return None
    return Cutoff(known.index(positive), float(threshold))


def _forecast(classes: Labels | None, cutoff_of: Any, model: Any, _: Labels, X: Any) -> Forecasts:
    """The probabilities of the ``classes``, or without those the labels.

    The classes come from all the rows, so they only name columns: no model or loss uses them.
    """
    if classes is None:
        return Forecasts(_labels(model, X, cutoff_of(model)))
    return Forecasts(_probabilities(model, X, classes))


def _labels(model: Any, X: Any, cutoff: Cutoff | None) -> Labels:
    if cutoff is not None:
        shares = check_outputs(model.predict_proba(X), X, 2)
        return np.asarray(np.asarray(model.classes_)[cutoff.columns(shares)])
    labels, rows = np.asarray(model.predict(X)), count_rows(X)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"The estimator predicted shape {labels.shape} for {rows} rows.")
    return labels.reshape(rows)


def _probabilities(model: Any, X: Any, classes: Labels) -> Floats:
    """The model's probabilities, with a column of zeros for each class that it has not seen."""
    known = np.asarray(model.classes_)
    if not set(known.tolist()) <= set(classes.tolist()):
        raise InputError("The estimator's classes_ are not the labels that it was given.")
    given = check_outputs(model.predict_proba(X), X, len(known))
    totals = given.sum(axis=1, keepdims=True)
    if given.min(initial=0) < 0 or not np.allclose(totals, 1, atol=1e-3):
        raise InputError("The estimator's predict_proba must give probabilities that sum to 1.")
    probabilities = np.zeros((len(given), len(classes)))
    probabilities[:, np.searchsorted(classes, known)] = given / totals
    return probabilities
