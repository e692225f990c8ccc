"""Unfitted, seeded copies of a user's estimator."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacbayes._errors import InputError


def fresh_clone(estimator: Any, rng: np.random.Generator | None = None) -> Any:
    """An unfitted copy. With ``rng``, every ``random_state`` in it that is None gets a seed.

    An estimator with a part that stays fitted is refused, since that part may have seen the rows
    on which the copy will be scored.
    """
    try:
        copy = clone(estimator)
    except TypeError as error:
        raise InputError(f"estimator must be a scikit-learn estimator. {error}") from error
    for part in _fitted_parts(copy, rebuilt=True, seen={}):
        raise InputError(
            f"The estimator holds a {type(part).__name__} that stays fitted after cloning, so it "
            "may have seen the rows that would certify it. Pass it unfitted; or, if it never saw "
            "these rows, score them and pass the losses to pacbayes.certify."
        )
    if rng is not None:
        unseeded = [
            name
            for name, value in sorted(copy.get_params().items())
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        copy.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
    return copy


def _fitted_parts(value: Any, *, rebuilt: bool, seen: dict[int, Any]) -> Iterator[Any]:
    """Fitted estimators in or under ``value``.

    ``rebuilt`` says that ``clone`` reached ``value``, and so made it anew unless it objects.
    """
    if id(value) in seen or inspect.isclass(value) or inspect.ismodule(value):
        return
    seen[id(value)] = value  # Held, so that no later object takes its id.
    if hasattr(value, "get_params"):
        cloner = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        rebuilt = rebuilt and cloner is BaseEstimator.__sklearn_clone__
        if not rebuilt and _keeps_state(value):
            yield value
        parts: Iterable[Any] = value.get_params(deep=False).values()
    elif isinstance(value, list | tuple | set | frozenset):
        parts = value
    elif isinstance(value, Mapping):
        parts, rebuilt = value.values(), rebuilt and type(value) is dict
    else:
        parts, rebuilt = _carried_by(value), False
    for part in parts:
        yield from _fitted_parts(part, rebuilt=rebuilt, seen=seen)


def _keeps_state(estimator: Any) -> bool:
    if not hasattr(estimator, "fit"):
        return False
    if clone(estimator) is estimator:
        return True
    if not (isinstance(estimator, BaseEstimator) and get_tags(estimator).requires_fit):
        return any(name.endswith("_") for name in vars(estimator))
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _carried_by(value: Any) -> list[Any]:
    """What an object that ``clone`` merely copies brings along, such as a lambda's model."""
    if inspect.ismethod(value):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value):
        try:
            names = inspect.getclosurevars(value)
        except ValueError:  # A variable of the enclosing function is not yet assigned.
            return [value.__defaults__]
        models = [item for item in names.globals.values() if isinstance(item, BaseEstimator)]
        return [value.__defaults__, *names.nonlocals.values(), *models]
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    return list(getattr(value, "__dict__", {}).values())
