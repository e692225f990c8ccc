"""Any scikit-learn classifier, trained with a certificate."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from pacbayes._claims.audit.columns import named_columns, text_of
from pacbayes._claims.audit.held_out import Auditor
from pacbayes._claims.audit.request import Request
from pacbayes._claims.audit.requirements import listed
from pacbayes._errors import InputError
from pacbayes._learn.draw import Origin
from pacbayes._learn.inputs import check_groups, check_labels, own_copy, take_rows
from pacbayes._learn.probe import require_row_by_row
from pacbayes._learn.saved.parts import Cutoff
from pacbayes._learn.staged.default_classifier import default_classifier
from pacbayes._learn.staged.labelling import (
    Brier,
    Errors,
    Labels,
    Threshold,
    labels_of,
    probabilities_of,
)
from pacbayes._learn.staged.training import Trained
from pacbayes._learn.staged.wrapper import Wrapper, check_estimator
from pacbayes._learn.sums import weighted_sum
from pacbayes._learn.tabular.frames import with_encoder
from pacbayes._metrics import metric_named
from pacbayes._numerics.checks import check_choice
from pacbayes._numerics.types import Floats
from pacbayes._results import Audit


def _has_probabilities(wrapper: "CertifiedClassifier") -> bool:
    models = [wrapper.estimator, *getattr(wrapper, "estimators_", [])[-1:]]
    return any(model is None or hasattr(model, "predict_proba") for model in models)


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
        a fresh seed, which ``certificate_.provenance.seed`` records. With a given one, the rows
        must not be sorted.
    verbose : bool, default=False
        Draw a progress bar, if standard error is a terminal.
    metrics, require, positive : default=None
        As in `audit`, for the held-out rows. Each of these, a threshold, or ``by`` in `fit` asks
        for ``audit_``. It and the certificate then get half of ``delta`` each.
    threshold : float, default=None
        For two classes: `predict` gives the positive one where its probability is at least this.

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

    # For those that were pickled before they had these.
    metrics: Any = None
    require: Any = None
    positive: Any = None
    threshold: float | None = None
    _cutoff: Cutoff | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: str = "zero-one",
        holdout: float | None = None,
        delta: float = 0.05,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        metrics: Any = None,
        require: Any = None,
        positive: Any = None,
        threshold: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.holdout = holdout
        self.delta = delta
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.metrics = metrics
        self.require = require
        self.positive = positive
        self.threshold = threshold

    def fit(self, X: Any, y: Any, groups: Any = None, by: Any = None) -> Self:
        """Fit and certify. Rows with the same value in ``groups`` stay together, and count once.

        ``by`` holds each row's subgroup for the audit, as in `audit`. The model does not see it.
        """
        self._fit(X, y, groups, Origin(), by)
        return self

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin, by: Any = None) -> Trained:
        self.__dict__.pop("certificate_", None)
        name, share = check_choice(self.loss, "loss", ("zero-one", "brier")), self._held_out()
        brier = name == "brier"
        table = self._begin(X, "predict_proba" if brier else "predict")
        labels = check_labels(X, y)
        classes, numbers = np.unique(labels), check_groups(X, groups)
        auditor = self._auditor(X, labels, by, numbers)
        if auditor is not None and brier and share is None:
            raise InputError(
                "An audit needs held-out rows. With the Brier score, pass holdout=0.3."
            )
        cut = None if auditor is None else Threshold.of(auditor.request, classes)
        default, metric = default_classifier(name), metric_named(name, columns=len(classes))
        training = self._training(
            Brier(metric, classes) if brier else Errors(metric, classes, cut),
            with_encoder(default, X, classify=True) if self.estimator is None else self.estimator,
            table,
            labels,
            numbers,
            origin,
            None if auditor is None else auditor.request.delta,
        )
        if brier:
            trained = training.in_stages() if share is None else training.hold_out(share)
        else:
            trained = training.hold_out(share or _usual_share(len(training.shuffle)))
        self.classes_, self._by_probability = classes, brier
        self._cutoff = None if cut is None else cut.cutoff(trained.models[0])
        self.estimators_, self.weights_ = trained.models, trained.weights
        self.audit_ = None if auditor is None else self._audit(auditor, trained, table)
        self._keep(trained)
        return trained

    def _auditor(self, X: Any, labels: Labels, by: Any, groups: Any) -> Auditor | None:
        metrics, require = listed(self.metrics), listed(self.require)
        if not (metrics or require) and by is self.positive is self.threshold is None:
            return None
        asked = Request(
            metrics=metrics,
            require=require,
            by=list(named_columns(by)),
            positive=None if self.positive is None else text_of(self.positive),
            threshold=None if self.threshold is None else float(self.threshold),
            delta=self.delta,
        )
        auditor = Auditor.of(asked, X, labels, by, groups)
        if auditor.needs_probabilities and self.estimator is not None:
            check_estimator(self.estimator, "predict_proba")
        return auditor

    def _audit(self, auditor: Auditor, trained: Trained, table: Any) -> Audit:
        """Of the very methods that users call, on the held-out rows."""
        assert trained.held_out is not None
        rows = trained.held_out[0]
        later, chances = take_rows(table, rows), None
        if auditor.needs_probabilities:
            if not self._by_probability:
                require_row_by_row(trained.models[0], "predict_proba", later)
            chances = self._average(later)
        return auditor.audit(trained.certificate, rows, self._decided(own_copy(later)), chances)

    def predict(self, X: Any) -> Labels:
        """The labels that an error rate covers; with the Brier score, the likeliest class."""
        return self._decided(self._features(X))

    def _decided(self, X: Any) -> Labels:
        if self._by_probability and self._cutoff is None:
            return np.asarray(self.classes_[self._average(X).argmax(axis=1)])
        return labels_of(self.estimators_[0], X, self._cutoff)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of ``classes_``. Only a certificate of the Brier score covers these."""
        return self._average(self._features(X))

    def _average(self, X: Any) -> Floats:
        parts = (probabilities_of(model, own_copy(X), self.classes_) for model in self.estimators_)
        return np.minimum(weighted_sum(self.weights_, parts), 1.0)


def _usual_share(n: int) -> float:
    """Balances the bound's margin against the error that more training rows would save."""
    return float(min(0.25 * (5000 / n) ** 0.25, 0.5))
