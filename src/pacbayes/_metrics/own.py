"""A metric that the user defines. Only its name, its range and its evidence are ever stored."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pacbayes._errors import InputError
from pacbayes._metrics import is_known
from pacbayes._metrics import metric as built_in
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import as_floats, check_range


@dataclass(frozen=True)
class Metric:
    """A metric of your own for `audit`: the mean of ``function(y_true, y_pred)`` over new rows.

    The function gets NumPy arrays of some rows, and gives each a value in ``range`` that depends
    on that row alone. It takes subgroups, groups, weights, a baseline and requirements as any mean
    does. The result verifies from its evidence, and holds no code.

    >>> from pacbayes import audit
    >>> late = Metric("late", lambda y, p: p < y - 1, range=(0, 1))
    >>> audit([5, 7, 9, 11] * 25, [5, 7, 9, 8] * 25, metrics=[late])["late"].observed
    0.25
    """

    __module__ = "pacbayes"

    name: str
    function: Callable[[Any, Any], Any]
    _: KW_ONLY
    range: tuple[float, float]
    higher_is_better: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "range", check_range(self.range, "range"))
        plain = re.fullmatch(r"[^\s@\[<>=]([^@\[<>=]*[^\s@\[<>=])?", self.name)
        if not plain or is_known(self.name) or built_in.ENDING.search(self.name):
            raise InputError(
                f"A metric of your own cannot be called {self.name!r}. Choose a name that no "
                "built-in metric has, without @, [, <, > or =, or an ending such as -gap."
            )

    def __str__(self) -> str:
        return self.name

    def _described(self) -> built_in.Metric:
        better: Any = "higher" if self.higher_is_better else "lower"
        return built_in.Metric(quantity=self.name, takes="own", range=self.range, better=better)

    def _values(self, truth: Any, predictions: Any) -> Floats:
        """The rows' values. Each half is computed again alone, which must change nothing."""
        values = as_floats(self.function(truth, predictions), f"The metric {self.name!r}")
        halves = filter(len, np.array_split(np.arange(len(truth)), 2))
        apart = np.hstack([[], *(self.function(truth[rows], predictions[rows]) for rows in halves)])
        one_each = values.shape == apart.shape == truth.shape
        if not (one_each and np.allclose(values, apart, atol=0, equal_nan=True)):
            raise InputError(
                f"The metric {self.name!r} must give one value for each row, from that row alone "
                "and without chance. The bound is on the mean of those values."
            )
        return values
