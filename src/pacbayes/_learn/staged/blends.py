"""The models that are used when none is given: blends of a forest and boosted trees.

Neither kind wins everywhere, so a trial fits both on four fifths of the rows and weighs them on the
rest. Rows come shuffled with each group together, so the trial respects groups. The regressor's
stages share their trials. A certificate does not depend on any of this being done well, as long as
no stage gets a trial that saw rows after its own.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import validate_data

from pacbayes._learn import pace
from pacbayes._learn.parts import mean_and_quantile, weighted_sum
from pacbayes._numerics import Floats
from pacbayes.solvers._l1 import one_thread

_LEAST_FOR_TRIAL = 200  # With fewer rows a trial is mostly noise, and the forest stands alone.
_ROUNDS = (25, 50, 100, 200)  # Boosting goes on to the next of these while the trial improves.
_CELLS_FOR_THREADS = 2_000_000
_BOOSTING = {"min_samples_leaf": 10, "max_features": 0.5, "early_stopping": False}
# The most memory that a forest takes. A regressor has one in each of up to ten stages.
_CLASSIFIER_BYTES, _REGRESSOR_BYTES = 200e6, 20e6
_MOST_BOOSTED_TREES = 3_000  # A round grows a tree for each class.
_POWERS = (1.0, 1.5, 2.0, 3.0)
# A row for each way to weigh 2 or 4 parts in fifths. Those that favour the first parts come first.
_PAIRS, _GRID = (
    np.array([row for row in product(range(5, -1, -1), repeat=parts) if sum(row) == 5]) / 5
    for parts in (2, 4)
)
_GROWTH = 1.4  # The second trial waits for this many times the rows of the first.
_HOPELESS = 1.1  # A booster that errs this much more than the best blend gets no second trial.
_TOLL = 0.003  # The share of the loss that a booster must save, to be worth its time.
_RESAMPLES, _LEAST_BOOST = 60, 0.12
_MOST_JUDGED = 20_000


@dataclass(eq=False, repr=False, kw_only=True)
class TreeBlend(BaseEstimator):  # type: ignore[misc]
    """``n_jobs`` threads grow the forest. The result does not depend on their number."""

    random_state: int | None = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _grown(self, model: Any, X: Floats, y: NDArray[Any]) -> Any:
        """A fitted forest or booster. It predicts on one thread, and so adds in a fixed order."""
        if not hasattr(model, "n_jobs"):
            return model.fit(_usable(X), y)
        return model.set_params(n_jobs=self.n_jobs).fit(X, y).set_params(n_jobs=None)

    def _matrix(self, X: ArrayLike, *, reset: bool) -> Floats:
        options = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        return np.asarray(validate_data(self, X, reset=reset, **options))


@dataclass(eq=False, repr=False)
class TreeBlendClassifier(ClassifierMixin, TreeBlend):  # type: ignore[misc]
    """Probabilities are a weighted mean of those of ``members_``: a forest, boosted trees, or both.

    Each member's are first raised to its entry of ``powers_`` and scaled to sum to 1, since a
    forest is less sure than it should be. ``budget`` scales the limits on size and on boosting.
    """

    budget: float = 1.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features = self._matrix(X, reset=True)
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        with _threads_for(features):
            with pace.part(0.5):
                members, powers, weights = self._trial(features, codes)
            used, self.members_ = np.flatnonzero(weights), []
            for place in used:
                with pace.part(0.5 / len(used)):
                    self.members_.append(self._grown(clone(members[place]), features, codes))
        self.powers_, self.weights_ = powers[used], weights[used]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        features = self._matrix(X, reset=False)
        with _threads_for(features):
            shares = [self._shares(member, features) for member in self.members_]
        return weighted_sum(self.weights_, map(_sharpened, shares, self.powers_))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def _trial(self, X: Floats, y: NDArray[np.intp]) -> tuple[list[Any], Floats, Floats]:
        classes, cut = len(self.classes_), len(y) * 4 // 5
        # Leaves of one class hold three rows or so.
        count, leaves = _forest_size(len(y), 3, classes, self.budget * _CLASSIFIER_BYTES, (32, 100))
        forest = ExtraTreesClassifier(count, max_leaf_nodes=leaves, random_state=self.random_state)
        most = self.budget * min(_ROUNDS[-1], _MOST_BOOSTED_TREES / classes)
        rounds = tuple(count for count in _ROUNDS if count <= most)
        if len(y) < _LEAST_FOR_TRIAL or not rounds or np.ptp(y[:cut]) == 0:
            return [forest], np.ones(1), np.ones(1)

        def brier(shares: Floats) -> float:
            return float(np.sum((shares - np.equal.outer(y[cut:], range(classes))) ** 2))

        step = 0.1 / self.budget**0.5  # Fewer rounds take longer steps.
        booster = HistGradientBoostingClassifier(learning_rate=step, l2_regularization=1)
        booster.set_params(random_state=self.random_state, **_BOOSTING)
        with pace.part(0.7):
            _boost(booster, X[:cut], y[:cut], lambda m: brier(self._shares(m, X[cut:])), rounds)
        votes = self._shares(self._grown(clone(forest), X[:cut], y[:cut]), X[cut:])
        power = min(_POWERS, key=lambda power: brier(_sharpened(votes, power)))
        parts = [_sharpened(votes, power), self._shares(booster, X[cut:])]
        weights = min(_PAIRS, key=lambda weights: brier(weighted_sum(weights, parts)))
        return [forest, booster], np.array([power, 1.0]), weights

    def _shares(self, member: Any, X: Floats) -> Floats:
        shares = np.zeros((len(X), len(self.classes_)))
        shares[:, member.classes_] = member.predict_proba(X)
        return shares


def _sharpened(shares: Floats, power: float) -> Floats:
    raised = shares**power
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Mixture:
    """The weights of a forest's mean and quantile and of two boosters, and the boosters' rounds."""

    weights: tuple[float, ...]
    rounds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class _Trial:
    """The loss of each row of ``_GRID`` on each row held back. An untried booster has 0 rounds."""

    losses: Floats
    rounds: tuple[int, ...]

    def hopeful(self) -> list[bool]:
        means = self.losses.mean(axis=1)
        alone = means[_GRID[:, 2:].argmax(axis=0)]
        return [bool(loss <= _HOPELESS * means.min()) for loss in alone]

    def mixture(self) -> Mixture:
        """The mean of the best weights over resamples of the rows, which is steadier than one."""
        boosted = _GRID[:, 2:] > 0
        counts = np.random.default_rng(0).exponential(size=(self.losses.shape[1], _RESAMPLES))
        totals = self.losses @ counts * (1 + _TOLL * boosted.sum(axis=1, keepdims=True))
        totals[(boosted & np.equal(self.rounds, 0)).any(axis=1)] = np.inf
        weights = _GRID[totals.argmin(axis=0)].mean(axis=0)
        weights[2:] *= weights[2:] >= _LEAST_BOOST
        return Mixture(tuple((weights / weights.sum()).tolist()), self.rounds)


@dataclass(eq=False, repr=False)
class TreeBlendRegressor(RegressorMixin, TreeBlend):  # type: ignore[misc]
    """Predicts the ``quantile`` of the target, or with None its mean.

    The prediction is ``offset_ + scale_ * weights_ @ parts``. The parts are the mean and then the
    quantile of the predictions of ``forest_``'s trees, followed by one for each of ``boosters_``.
    ``forest_`` is None if both its weights are 0. Without a ``mixture``, a trial finds one.
    """

    quantile: float | None = 0.5
    mixture: Mixture | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, targets = self._prepared(X, y)
        mixture = self.mixture or self._own_mixture(features, targets)
        weights = np.array(mixture.weights)
        used = np.flatnonzero(weights[2:])
        boosters = [self._boosters()[i].set_params(max_iter=mixture.rounds[i]) for i in used]
        with _threads_for(features):
            self.boosters_ = [self._grown(booster, features, targets) for booster in boosters]
        self.forest_ = self._forest(features, targets) if weights[:2].any() else None
        self.weights_ = np.concatenate([weights[:2], weights[2:][used]])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        features = self._matrix(X, reset=False)
        with _threads_for(features):
            boosted = [booster.predict(features) for booster in self.boosters_]
        parts = [*self._votes(self.forest_, features), *boosted]
        return self.offset_ + self.scale_ * weighted_sum(self.weights_, parts)

    def _prepared(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        features, targets = self._matrix(X, reset=True), np.asarray(y, dtype=np.float64)
        # Trees stop splitting at a fixed impurity, so the targets' units would matter.
        self.offset_, self.scale_ = float(targets.mean()), float(np.ptp(targets)) or 1.0
        return features, (targets - self.offset_) / self.scale_

    def _own_mixture(self, X: Floats, y: Floats) -> Mixture:
        if len(y) >= _LEAST_FOR_TRIAL:
            with pace.part(0.7):
                return self._trial(X, y).mixture()
        forest = (1.0, 0.0) if self.quantile in (None, 0.5) else (0.0, 1.0)
        return Mixture((*forest, 0.0, 0.0), (0, 0))

    def _trial(self, X: Floats, y: Floats, earlier: _Trial | None = None) -> _Trial:
        """With an ``earlier`` trial, the rows that it held back count too."""
        cut = max(len(y) * 4 // 5, len(y) - _MOST_JUDGED)

        def losses(predictions: Floats) -> Floats:
            excess = y[cut:] - predictions
            return excess**2 if self.quantile is None else excess * (self.quantile - (excess < 0))

        def loss(booster: Any) -> float:
            return float(losses(booster.predict(X[cut:])).mean())

        with pace.part(0.2):
            parts, rounds = self._votes(self._forest(X[:cut], y[:cut]), X[cut:]), []
        hopeful = [True, True] if earlier is None else earlier.hopeful()
        for booster, wanted in zip(self._boosters(), hopeful, strict=True):
            with pace.part(0.4), _threads_for(X):
                if wanted:
                    _boost(booster, X[:cut], y[:cut], loss, _ROUNDS)
                parts.append(booster.predict(X[cut:]) if wanted else np.zeros(len(y) - cut))
                rounds.append(booster.max_iter if wanted else 0)
        before = [] if earlier is None else [earlier.losses]
        return _Trial(np.hstack([*before, losses(_GRID @ parts)]), tuple(rounds))

    def _boosters(self) -> list[Any]:
        deep = HistGradientBoostingRegressor(random_state=self.random_state, **_BOOSTING)
        shallow = clone(deep).set_params(max_leaf_nodes=8)
        if self.quantile is not None:
            shallow.set_params(loss="quantile", quantile=self.quantile)
        return [deep, shallow]

    def _forest(self, X: Floats, y: Floats) -> Any:
        count, leaves = _forest_size(len(y), 1, 1, _REGRESSOR_BYTES, (16, 32))
        forest = ExtraTreesRegressor(count, max_features=0.7, max_leaf_nodes=leaves)
        return self._grown(forest.set_params(random_state=self.random_state), X, y)

    def _votes(self, forest: Any, X: Floats) -> list[Floats]:
        if forest is None:
            return [np.zeros(len(X)), np.zeros(len(X))]
        narrow = X.astype(np.float32)
        votes = np.array([tree.predict(narrow, check_input=False) for tree in forest.estimators_])
        return mean_and_quantile(votes, 0.5 if self.quantile is None else self.quantile)


def ends_in_blend(model: Any) -> bool:
    """Whether the model is the default regressor, or a Pipeline that ends in it."""
    return isinstance(_last_step(model), TreeBlendRegressor)


def share_trials(
    models: Sequence[Any], sizes: Sequence[int], rows_of: Callable[[int], tuple[Any, NDArray[Any]]]
) -> None:
    """Give each stage's blend the mixture of the latest trial that saw no rows after its own.

    ``sizes`` count the stages' training rows, and ``rows_of(stage)`` gives them.
    """
    trial, mixture, least, trials = None, None, float(_LEAST_FOR_TRIAL), 0
    for stage, model in enumerate(models):
        if sizes[stage] >= least and trials < 2:
            blend, (X, y) = clone(model), rows_of(stage)
            with pace.part(0.5):
                if isinstance(blend, Pipeline):
                    X, blend = blend[:-1].fit_transform(X, y), blend[-1]
                trial = blend._trial(*blend._prepared(X, y), trial)
            mixture, least, trials = trial.mixture(), _GROWTH * sizes[stage], trials + 1
        _last_step(model).set_params(mixture=mixture)


def _last_step(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def _boost(
    booster: Any, X: Floats, y: NDArray[Any], loss: Callable[[Any], float], rounds: tuple[int, ...]
) -> None:
    """Fit ``booster`` for more and more rounds, until that hardly lowers ``loss``."""
    last = np.inf
    for count, added in zip(rounds, np.diff(rounds, prepend=0), strict=True):
        with pace.part(added / rounds[-1]):
            now = loss(booster.set_params(max_iter=count, warm_start=True).fit(_usable(X), y))
        if now > last - 0.005 * now:
            break
        last = now


def _usable(X: Floats) -> Floats:
    """With zeros for any column that is all gaps, on which scikit-learn's boosting fails."""
    empty = np.isnan(X).all(axis=0)
    return np.where(empty, 0.0, X) if empty.any() else X


def _forest_size(
    rows: int, rows_a_leaf: int, outputs: int, size: float, trees: tuple[int, int]
) -> tuple[int, int | None]:
    """How many trees, within that range, and of how many leaves at most, fill ``size`` bytes."""
    leaves = int(size / (2 * (64 + 8 * outputs)))
    count = int(np.clip(leaves * rows_a_leaf // rows, *trees))
    return count, None if count * rows <= leaves else max(leaves // count, 2 * outputs)


def _threads_for(X: Floats) -> AbstractContextManager[Any]:
    """Boosting on a small table is slower on many threads than on one."""
    return one_thread("openmp", wanted=X.size < _CELLS_FOR_THREADS)
