"""What `CertifiedRegressor` and `CertifiedClassifier` share as scikit-learn estimators."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacbayes._errors import InputError
from pacbayes._learn.draw import Origin, draw_rows
from pacbayes._learn.inputs import check_features
from pacbayes._learn.staged.training import Forecaster, Trained, Training
from pacbayes._numerics.checks import check_delta, check_inside_unit


class Wrapper(BaseEstimator):  # type: ignore[misc]
    """Subclasses set the parameters below in their constructors."""

    estimator: Any
    holdout: float | None
    delta: float
    n_jobs: int | None
    random_state: Any
    verbose: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags = replace(inner, pairwise=False)
        else:
            tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def _begin(self, X: Any, method: str) -> Any:
        """Forget any earlier fit, so that a failed one leaves no claim, and check the features."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if self.estimator is not None:
            check_estimator(self.estimator, method)
            known = isinstance(self.estimator, BaseEstimator)
            if known and is_classifier(self) and is_regressor(self.estimator):
                raise InputError(
                    f"{type(self.estimator).__name__} is a regressor. Use CertifiedRegressor, or "
                    "pass a classifier."
                )
        return check_features(self, X, reset=True)

    def _held_out(self) -> float | None:
        return None if self.holdout is None else float(check_inside_unit(self.holdout, "holdout"))

    def _training(
        self,
        forecaster: Forecaster,
        estimator: Any,
        X: Any,
        y: NDArray[Any],
        groups: Any,
        origin: Origin,
        delta: float | None = None,
    ) -> Training:
        return Training(
            forecaster=forecaster,
            estimator=estimator,
            X=X,
            y=y,
            delta=check_delta(delta or self.delta),
            draw=draw_rows(self.random_state, X, y, groups, origin),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _keep(self, trained: Trained) -> None:
        self.estimators_, self.weights_ = trained.models, trained.weights
        self.certificate_ = trained.certificate

    def _features(self, X: Any) -> Any:
        check_is_fitted(self)
        return check_features(self, X, reset=False)


def check_estimator(estimator: Any, method: str) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(
            f"estimator must be an instance of a scikit-learn estimator, got {estimator!r}."
        )
    # A stack, or a search over final steps, shows its methods only once it is fitted.
    later = hasattr(type(estimator), method) and (
        method == "predict" or getattr(estimator, "final_estimator", "") is None
    )
    if not (later or hasattr(estimator, method)):
        raise InputError(
            f"This needs the estimator's {method} method, and {type(estimator).__name__} has "
            "none. Choose another estimator, loss or metric."
        )
    if isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
        raise InputError(
            "An estimator on a precomputed kernel or distance matrix cannot be certified, as its "
            "columns are rows too. Let it compute them from the features."
        )
