"""The members of a bagged ensemble, each with rows that it provably never saw.

A fitted ensemble does not keep its rows, and its record of the bags can be wrong in many ways:
bags drawn by weight, other or reordered rows, a warm start, a member that reads the rows of
weight zero. So nothing is taken on trust. Each bag is drawn again from its seed alone, and each
member is fitted again with the other rows withheld. These members are the ones certified, and the
ensemble is refused unless they predict what its own members do.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.parallel import delayed
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import has_fit_parameter

from pacbayes._errors import InputError
from pacbayes._learn import pace
from pacbayes._learn.probe import SMALL_BATCHES, fresh_clone, require_row_by_row

Indices = NDArray[np.integer[Any]]

_BAGGING = (BaggingClassifier, BaggingRegressor)
_FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)
_OTHERWISE = "or use CertifiedClassifier or CertifiedRegressor, which take any model"


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted member of an ensemble, and the columns that it reads (None for all)."""

    estimator: Any
    columns: Indices | None

    def view(self, X: Any) -> Any:
        return X if self.columns is None else X[:, self.columns]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Its predictions: for a classifier, positions in the ensemble's ``classes_``."""
        return np.asarray(self.estimator.predict(self.view(X)), dtype=float)


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Members, and two matrices of members by rows: predictions, and which rows are unseen."""

    members: tuple[Member, ...]
    predictions: NDArray[np.float64]
    unseen: NDArray[np.bool_]


def check_ensemble(forest: Any) -> None:
    """Refuse, from its settings alone, an ensemble that has no usable out-of-bag rows."""
    kinds = (*_FORESTS, *_BAGGING)
    if type(forest) not in kinds:  # Not a subclass either: it may resample or tune on all rows.
        raise InputError(
            f"Cannot vouch for the out-of-bag rows of a {type(forest).__name__}. Pass one of "
            f"scikit-learn's own {', '.join(kind.__name__ for kind in kinds)}, {_OTHERWISE}."
        )
    if not hasattr(forest, "estimators_"):
        raise InputError("The forest is not fitted. Call forest.fit(X, y) first.")
    if len(forest.estimators_) != forest.n_estimators:
        raise InputError(
            f"The forest has {len(forest.estimators_)} members, but n_estimators is "
            f"{forest.n_estimators}, so they may have been picked by their scores. Pass it as it "
            "was fitted: certify_forest weighs the members itself."
        )
    if getattr(forest, "n_outputs_", 1) != 1:
        raise InputError("The forest predicts several targets. Fit and certify one for each.")
    if isinstance(forest, _FORESTS) and not forest.bootstrap:
        raise InputError(
            "The forest has bootstrap=False, so every tree saw every row and none is out of bag. "
            f"Fit it with bootstrap=True, {_OTHERWISE}."
        )
    if getattr(forest, "is_categorical_", None) is not None:
        raise InputError(
            "The forest has categorical_features. It lists their categories from all the rows, so "
            "every tree has learned something from its out-of-bag rows. Encode those columns by "
            f"a fixed list of categories and fit it without that setting, {_OTHERWISE}."
        )
    if getattr(forest, "class_weight", None) not in (None, "balanced_subsample"):
        raise InputError(
            f"With class_weight={forest.class_weight!r}, which rows are out of bag can depend on "
            f"their labels. Fit with class_weight=None or 'balanced_subsample', {_OTHERWISE}."
        )


def out_of_bag(forest: Any, X: Any, y: NDArray[Any]) -> OutOfBag:
    """Rebuild the members from their bags alone. For a classifier, ``y`` holds class positions."""
    bags = _bags(forest, len(y))
    unseen = np.array([np.bincount(bag, minlength=len(y)) == 0 for bag in bags])
    if (fewest := unseen.sum(axis=1).min()) < 2:
        raise InputError(
            f"Too few rows are out of bag: a member has {fewest}, and each needs at least 2. "
            "Fit with bootstrap=True, with a smaller max_samples, or on more rows."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Whatever fitting has to say, it said the first time.
        jobs = (
            delayed(_rebuild)(forest, member, bag, X, y)
            for member, bag in zip(_members(forest), bags, strict=True)
        )
        rebuilt = pace.in_parallel(jobs, [1] * len(bags), forest.n_jobs, prefer="threads")
    members, predictions = zip(*rebuilt, strict=True)
    return OutOfBag(members, np.array(predictions), unseen)


def _members(forest: Any) -> list[Member]:
    if isinstance(forest, _FORESTS):
        return [Member(tree, None) for tree in forest.estimators_]
    return list(map(Member, forest.estimators_, forest.estimators_features_))


def _bags(forest: Any, rows: int) -> list[Indices]:
    """The ensemble's bags, once shown to be uniform draws that its seeds alone decide."""
    recorded = forest.estimators_samples_
    if len(recorded) != len(forest.estimators_):
        raise InputError(
            "The ensemble was grown with warm_start, and has lost the bags of its earlier "
            "members. Fit it in one call."
        )
    if getattr(forest, "_n_samples", rows) != rows:
        raise InputError(
            f"The forest was fitted on {forest._n_samples} rows, but X has {rows}. Pass the very "
            "rows that it was fitted on, in the same order."
        )
    if not all(
        np.array_equal(bag, _draw(forest, i, rows, len(bag))) for i, bag in enumerate(recorded)
    ):
        raise InputError(
            "The forest's bags are not uniform draws, so its out-of-bag rows are not a fair "
            f"sample. Fit it without sample_weight, {_OTHERWISE}."
        )
    return list(recorded)


def _draw(forest: Any, position: int, rows: int, size: int) -> Indices:
    """The bag that scikit-learn draws for a member when the rows have no weights."""
    if isinstance(forest, _FORESTS):
        state = np.random.RandomState(forest.estimators_[position].random_state)
    else:
        state = np.random.RandomState(forest._seeds[position])
        columns = len(forest.estimators_features_[position])
        _sample(state, forest.n_features_in_, columns, forest.bootstrap_features)
    return _sample(state, rows, size, forest.bootstrap)


def _sample(state: np.random.RandomState, population: int, size: int, replace: bool) -> Indices:
    if replace:
        return state.randint(0, population, size)
    return np.asarray(sample_without_replacement(population, size, random_state=state))


def _rebuild(
    forest: Any, original: Member, bag: Indices, X: Any, y: NDArray[Any]
) -> tuple[Member, NDArray[np.float64]]:
    balance = getattr(forest, "class_weight", None) == "balanced_subsample"
    member = Member(_unfitted(original.estimator), original.columns)
    view, probes = member.view(X), SMALL_BATCHES // forest.n_estimators + 1
    try:
        _fit_on_bag(member.estimator, view, y, bag, balance)
        require_row_by_row(member.estimator, "predict", view[bag], view, probes)
        predictions, expected = member.predict(X), original.predict(X)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"A member cannot be fitted again on its bag of these rows ({error}). Pass the very "
            f"rows that the forest was fitted on, {_OTHERWISE}."
        ) from error
    if not np.isfinite(predictions).all():
        raise InputError("A member predicts NaN or infinity. Mend its settings and fit again.")
    checked = predictions
    if not _agree(predictions, expected) and isinstance(forest, _FORESTS) and _hides_gaps(X, bag):
        # Some releases draw other splits for a column with a gap, even in a row of weight zero.
        # The tree fitted above is free of that. This twin only shows that the rows are right.
        twin = _unfitted(original.estimator)
        checked = twin.fit(X, y, sample_weight=_weights(y, bag, balance)).predict(X)
    if not _agree(checked, expected):
        raise InputError(
            "Fitted again on its bag alone, a member of the forest predicts something else. Either "
            "X and y are not the rows that it was fitted on, in the same order; or it was fitted "
            "with sample_weight, or warm-started on other rows; or its members read their "
            "out-of-bag rows, as they do with class_weight='balanced' or gamma='scale'. "
            f"Remove the cause, {_OTHERWISE}."
        )
    return member, predictions


def _agree(predictions: NDArray[Any], expected: NDArray[Any]) -> bool:
    return bool(np.allclose(predictions, expected, rtol=0, atol=1e-9 * np.abs(expected).max()))


def _hides_gaps(X: Any, bag: Indices) -> bool:
    """Whether some column has gaps, but none in the bag."""
    if not isinstance(X, np.ndarray):
        return False
    gaps = np.isnan(X.astype(float))
    return bool((gaps.any(axis=0) & ~gaps[bag].any(axis=0)).any())


def _unfitted(estimator: Any) -> Any:
    try:
        return fresh_clone(estimator)
    except InputError as error:
        raise InputError(f"Cannot vouch for the out-of-bag rows. {error}") from error


def _fit_on_bag(estimator: Any, X: Any, y: NDArray[Any], bag: Indices, balance: bool) -> None:
    if not has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(X[bag], y[bag])
        return
    # scikit-learn passes every row, with its count in the bag as its weight. So do we, but with
    # copies of rows from the bag in the places of weight zero.
    counts = np.bincount(bag, minlength=len(y))
    rows = np.arange(len(y))
    rows[counts == 0] = np.resize(bag, np.count_nonzero(counts == 0))
    estimator.fit(X[rows], y[rows], sample_weight=_weights(y[rows], bag, balance))


def _weights(y: NDArray[Any], bag: Indices, balance: bool) -> NDArray[Any]:
    counts = np.bincount(bag, minlength=len(y))
    return counts * compute_sample_weight("balanced", y, indices=bag) if balance else counts
