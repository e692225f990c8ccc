"""The predictors that a forest's certificate covers: a weighted vote and a weighted average."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from pacbayes._errors import InputError
from pacbayes._learn.forest.bags import Member
from pacbayes._numerics.types import Floats
from pacbayes._results import Certificate


@dataclass(frozen=True, eq=False)
class CertifiedForest(ABC):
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

    def __post_init__(self) -> None:
        self.weights.setflags(write=False)

    @abstractmethod
    def predict(self, X: Any) -> NDArray[Any]:
        """The predictions that the certificate covers."""

    def _weighted(self, rows: Any) -> Iterator[tuple[float, Floats]]:
        for weight, member in zip(self.weights, self._members, strict=True):
            if weight:
                yield weight, member.predict(rows)


@dataclass(frozen=True, eq=False)
class CertifiedVote(CertifiedForest):
    _classes: NDArray[Any] = field(repr=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most weight behind it. A tie goes to the first such class."""
        rows = check_rows(self._columns, X)
        votes = tally(self._weighted(rows), rows.shape[0], len(self._classes))
        return np.asarray(self._classes[votes.argmax(axis=1)])


@dataclass(frozen=True, eq=False)
class CertifiedAverage(CertifiedForest):
    _range: tuple[float, float] = field(repr=False)

    def predict(self, X: Any) -> Floats:
        """The weighted average of the members' predictions, each clipped to the range."""
        weighted = self._weighted(check_rows(self._columns, X))
        average = sum(weight * np.clip(values, *self._range) for weight, values in weighted)
        return np.asarray(np.clip(average, *self._range))  # Only rounding can pass it.


def tally(ballots: Iterable[tuple[float | Floats, Floats]], rows: int, classes: int) -> Floats:
    """The weight behind each class, from each member's weight and its classes' positions."""
    votes = np.zeros((rows, classes))
    for weight, choices in ballots:
        votes[np.arange(rows), choices.astype(np.intp)] += weight
    return votes


def check_rows(forest: Any, X: Any) -> Any:
    """``X`` as an array or a CSR matrix, if it has the columns that the forest was fitted on."""
    try:
        return validate_data(
            forest, X, reset=False, dtype=None, accept_sparse="csr", ensure_all_finite=False
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"X does not suit this forest. {error}") from error
