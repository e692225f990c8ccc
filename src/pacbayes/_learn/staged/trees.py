"""What the default regressor and classifier share: their forests' sizes and their boosting."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from pacbayes._learn import pace
from pacbayes._numerics.types import Floats
from pacbayes.solvers._l1 import one_thread

LEAST_FOR_TRIAL = 200  # With fewer rows a trial is mostly noise, and the forest stands alone.
ROUNDS = (25, 50, 100, 200)  # Boosting goes on to the next of these while the trial improves.
_WEIGHT_STEPS = 5
_CELLS_FOR_THREADS = 2_000_000


class TreeBlend(BaseEstimator):  # type: ignore[misc]
    """``n_jobs`` threads grow the forest. The result does not depend on their number."""

    n_jobs: int | None = None  # Pickles of release 0.1 lack it.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _grown(self, model: Any, X: Floats, y: NDArray[Any]) -> Any:
        """A fitted forest or booster. It predicts on one thread, and so adds in a fixed order."""
        if not hasattr(model, "n_jobs"):
            return model.fit(usable(X), y)
        return model.set_params(n_jobs=self.n_jobs).fit(X, y).set_params(n_jobs=None)

    def _matrix(self, X: ArrayLike, *, reset: bool) -> Floats:
        options = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        return np.asarray(validate_data(self, X, reset=reset, **options))


def configured(booster: Any, random_state: int | None) -> Any:
    return booster.set_params(
        min_samples_leaf=10, max_features=0.5, early_stopping=False, random_state=random_state
    )


def boost(
    booster: Any, X: Floats, y: NDArray[Any], loss: Callable[[Any], float], rounds: tuple[int, ...]
) -> Any:
    """Fit ``booster`` for more and more rounds, until that hardly lowers ``loss``."""
    last = np.inf
    for count, added in zip(rounds, np.diff(rounds, prepend=0), strict=True):
        with pace.part(added / rounds[-1]):
            now = loss(booster.set_params(max_iter=count, warm_start=True).fit(usable(X), y))
        if now > last - 0.005 * now:
            break
        last = now
    return booster


def usable(X: Floats) -> Floats:
    """With zeros for any column that is all gaps, on which scikit-learn's boosting fails."""
    empty = np.isnan(X).all(axis=0)
    return np.where(empty, 0.0, X) if empty.any() else X


def weight_grid(parts: int) -> Floats:
    """A row for each way to weigh that many parts. Those that favour the first parts come first."""
    steps = product(range(_WEIGHT_STEPS, -1, -1), repeat=parts)
    return np.array(
        [np.divide(step, _WEIGHT_STEPS) for step in steps if sum(step) == _WEIGHT_STEPS]
    )


def forest_size(
    rows: int, rows_a_leaf: int, outputs: int, size: float, trees: tuple[int, int]
) -> tuple[int, int | None]:
    """How many trees, within that range, and of how many leaves at most, fill ``size`` bytes."""
    leaves = int(size / (2 * (64 + 8 * outputs)))
    count = int(np.clip(leaves * rows_a_leaf // rows, *trees))
    return count, None if count * rows <= leaves else max(leaves // count, 2 * outputs)


def threads_for(X: Floats) -> AbstractContextManager[Any]:
    """Boosting on a small table is slower on many threads than on one."""
    return one_thread("openmp", wanted=X.size < _CELLS_FOR_THREADS)
