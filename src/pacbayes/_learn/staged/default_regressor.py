"""The regressor that is used when none is given: a blend of a forest and boosted trees.

Neither kind wins everywhere, so a trial fits both on four fifths of the rows and weighs them on the
rest. Rows come shuffled with each group together, so the trial respects groups. Stages share their
trials. A certificate does not depend on any of this being done well, as long as no stage gets a
trial that saw rows after its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin, clone
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline

from pacbayes._learn import pace
from pacbayes._learn.staged import trees
from pacbayes._learn.sums import mean_and_quantile, weighted_sum
from pacbayes._numerics.types import Floats

_BYTES = 20e6  # The most memory that a forest takes, in each of up to ten stages.
_GRID = trees.weight_grid(4)
_GROWTH = 1.4  # The second trial waits for this many times the rows of the first.
_HOPELESS = 1.1  # A booster that errs this much more than the best blend gets no second trial.
_TOLL = 0.003  # The share of the loss that a booster must save, to be worth its time.
_RESAMPLES, _LEAST_BOOST = 60, 0.12
_MOST_JUDGED = 20_000


def default_regressor(loss: str = "absolute", quantile: float = 0.5) -> "TreeBlendRegressor":
    """The default model for one of ``CertifiedRegressor``'s losses. It accepts NaN features."""
    return TreeBlendRegressor({"absolute": 0.5, "squared": None, "pinball": quantile}[loss])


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


class TreeBlendRegressor(RegressorMixin, trees.TreeBlend):  # type: ignore[misc]
    """Predicts the ``quantile`` of the target, or with None its mean.

    The prediction is ``offset_ + scale_ * weights_ @ parts``. The parts are the mean and then the
    quantile of the predictions of ``forest_``'s trees, followed by one for each of ``boosters_``.
    ``forest_`` is None if both its weights are 0. Without a ``mixture``, a trial finds one.
    """

    mixture: Mixture | None = None  # Pickles of release 0.1 lack it.

    def __init__(
        self,
        quantile: float | None = 0.5,
        random_state: int | None = None,
        mixture: Mixture | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.random_state = random_state
        self.mixture = mixture
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, targets = self._prepared(X, y)
        mixture = self.mixture or self._own_mixture(features, targets)
        weights = np.array(mixture.weights)
        used = np.flatnonzero(weights[2:])
        boosters = [self._boosters()[i].set_params(max_iter=mixture.rounds[i]) for i in used]
        with trees.threads_for(features):
            self.boosters_ = [self._grown(booster, features, targets) for booster in boosters]
        self.forest_ = self._forest(features, targets) if weights[:2].any() else None
        self.weights_ = np.concatenate([weights[:2], weights[2:][used]])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        features = self._matrix(X, reset=False)
        with trees.threads_for(features):
            boosted = [booster.predict(features) for booster in self.boosters_]
        parts = [*self._votes(self.forest_, features), *boosted]
        return self.offset_ + self.scale_ * weighted_sum(self.weights_, parts)

    def _prepared(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        features, targets = self._matrix(X, reset=True), np.asarray(y, dtype=np.float64)
        # Trees stop splitting at a fixed impurity, so the targets' units would matter.
        self.offset_, self.scale_ = float(targets.mean()), float(np.ptp(targets)) or 1.0
        return features, (targets - self.offset_) / self.scale_

    def _own_mixture(self, X: Floats, y: Floats) -> Mixture:
        if len(y) >= trees.LEAST_FOR_TRIAL:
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
            with pace.part(0.4), trees.threads_for(X):
                if wanted:
                    trees.boost(booster, X[:cut], y[:cut], loss, trees.ROUNDS)
                parts.append(booster.predict(X[cut:]) if wanted else np.zeros(len(y) - cut))
                rounds.append(booster.max_iter if wanted else 0)
        found = losses(_GRID @ parts)
        return _Trial(found if earlier is None else np.hstack([earlier.losses, found]), (*rounds,))

    def _boosters(self) -> list[Any]:
        booster = HistGradientBoostingRegressor
        deep = trees.configured(booster(max_leaf_nodes=31), self.random_state)
        shallow = trees.configured(booster(max_leaf_nodes=8), self.random_state)
        if self.quantile is not None:
            shallow.set_params(loss="quantile", quantile=self.quantile)
        return [deep, shallow]

    def _forest(self, X: Floats, y: Floats) -> Any:
        count, leaves = trees.forest_size(len(y), 1, 1, _BYTES, (16, 32))
        forest = ExtraTreesRegressor(count, max_features=0.7, max_leaf_nodes=leaves)
        return self._grown(forest.set_params(random_state=self.random_state), X, y)

    def _votes(self, forest: Any, X: Floats) -> list[Floats]:
        if forest is None:
            return [np.zeros(len(X)), np.zeros(len(X))]
        narrow = X.astype(np.float32)
        votes = np.array([tree.predict(narrow) for tree in forest.estimators_])
        return mean_and_quantile(votes, 0.5 if self.quantile is None else self.quantile)


def blend_of(model: Any) -> TreeBlendRegressor | None:
    """The default regressor, if the model is one or ends in one."""
    last = model[-1] if isinstance(model, Pipeline) else model
    return last if isinstance(last, TreeBlendRegressor) else None


def share_trials(
    models: Sequence[Any],
    sizes: Sequence[int],
    rows_of: Callable[[int], tuple[Any, NDArray[Any]]],
) -> None:
    """Give each stage's blend the mixture of the latest trial that saw no rows after its own.

    ``sizes`` count the stages' training rows, and ``rows_of(stage)`` gives them.
    """
    trial, mixture, chosen = None, None, list(_trial_stages(sizes))
    for stage, model in enumerate(models):
        if stage in chosen:
            with pace.part(1 / len(chosen)):
                trial = _tried(clone(model), *rows_of(stage), trial)
            mixture = trial.mixture()
        if (blend := blend_of(model)) is not None:
            blend.set_params(mixture=mixture)


def _trial_stages(sizes: Sequence[int]) -> Iterator[int]:
    least = float(trees.LEAST_FOR_TRIAL)
    for _ in range(2):
        if (stage := int(np.searchsorted(sizes, least))) < len(sizes):
            yield stage
            least = _GROWTH * sizes[stage]


def _tried(model: Any, X: Any, y: NDArray[Any], earlier: _Trial | None) -> _Trial:
    if isinstance(model, Pipeline):
        X, model = model[:-1].fit_transform(X, y), model[-1]
    return model._trial(*model._prepared(X, y), earlier)  # type: ignore[no-any-return]
