"""What a metric is."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats, Side

Column: TypeAlias = NDArray[Any]
OfRanks: TypeAlias = Literal["auc", "recall-at-rate", "ks", "average-precision"]
OF_RANKS = get_args(OfRanks)
# The endings of a metric's name that compare it with a baseline's, or among subgroups.
ENDING = re.compile(r"[-_](change|wins|worst|gap|ratio)$", re.IGNORECASE)
Contrast: TypeAlias = Literal["", "change", "wins"]
Transform: TypeAlias = Literal["none", "root", "f1", "odds", "stretch"]
# What the true values weigh beside the errors in wape's share. It is so little that the largest
# weight is nearly that of the largest error, which is what the bound pays for.
ODDS = 1 / 8
TRANSFORMS: dict[str, Callable[[Any], Any]] = {
    "none": lambda mean: mean,
    "root": np.sqrt,
    "f1": lambda share: 2 * share / (1 + share),
    "odds": lambda share: ODDS * share / (1 - share) if share < 1 else math.inf,
    "stretch": lambda shrunk: shrunk / (1 - abs(shrunk)) if abs(shrunk) < 1 else shrunk * math.inf,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user declared. ``parameter`` is the text after the @ in a metric's name.

    ``positive`` is the class that counts as a hit, if there is one. ``columns`` is the number of
    probabilities for each row, where each class has its own.
    """

    parameter: str | None = None
    y_range: tuple[float, float] | None = None
    quantile: float | None = None
    floor: float | None = None
    positive: Any = None
    columns: int | None = None

    def number(self, example: str) -> float:
        """The parameter as a number that is not negative. A percentage is a fraction."""
        text = (self.parameter or "").strip()
        try:
            value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(f"This metric needs a number after an @, as in {example}.")
        return value


@dataclass(frozen=True)
class Condition:
    """The rows that a metric is about, in words that follow "rows", and the columns it looks at."""

    words: str
    holds: Callable[[Column, Column], Bools]
    reads: Literal["truth", "prediction", "both", "neither"]


def _as_given(_: Column, values: Column) -> Floats:
    return values


@dataclass(frozen=True, kw_only=True)
class Metric:
    """``values(truth, prediction)`` lies in ``range``, and the metric is a ``summary`` of those.

    Attributes
    ----------
    quantity : its name in a claim.
    takes : what the two columns hold. With "probabilities" the truth is 0 or 1, or else the
        position of the true class among the prediction's columns.
    better : which way is better, if either is.
    binary : whether every value is, by definition, at one end of the range.
    condition : the rows that it averages over, if not all.
    mass : each row's weight in [0, 1], if the metric is a ratio of two means.
    transform : a rising function of the mean that gives the metric.
    summary : "mean"; "class-mean", the mean of each true class's mean; "calibration"; "smooth";
        "quantile", at ``level``; or one of `OF_RANKS`, where ``level`` is a false positive rate.
    formula : its name among `FORMULAS`, if it is a function of several means ("smooth"), or if its
        change is.
    root : whether a certificate also shows the square root.
    floored : whether a value at the worst end of the range has been clipped to it.
    constant : the best constant prediction, given targets and their weights.
    """

    quantity: str
    takes: Literal["classes", "numbers", "probabilities", "scores", "intervals", "values", "own"]
    values: Callable[[Column, Column], Floats] = _as_given
    range: tuple[float, float] = (0.0, 1.0)
    better: Literal["lower", "higher"] | None = "lower"
    binary: bool = False
    condition: Condition | None = None
    mass: Callable[[Column, Column], Floats] | None = None
    transform: Transform = "none"
    summary: Literal["mean", "class-mean", "calibration", "quantile", "smooth"] | OfRanks = "mean"
    formula: str = ""
    level: float = 0.5
    root: bool = False
    floored: bool = False
    constant: Callable[[Column, Floats], Any] | None = None

    @property
    def side(self) -> Side:
        """The side on which a bound guards against the worst."""
        return "lower" if self.better == "higher" else "upper"

    @property
    def worst(self) -> float:
        return self.range[self.side == "upper"]

    @property
    def pairs_by_row(self) -> bool:
        """Whether two models' values differ by a mean of their rows' differences."""
        same_rows = self.mass is None and (
            self.condition is None or self.condition.reads == "truth"
        )
        return self.summary in ("mean", "class-mean") and self.transform == "none" and same_rows

    @property
    def is_plain_loss(self) -> bool:
        """Whether it is the mean of a loss over all rows, which one certificate can cover."""
        plain = self.summary == "mean" and self.transform == "none" and self.condition is None
        return plain and self.better == "lower"

    def baseline(self, targets: Column, weights: Floats | None = None) -> float | None:
        """The observed mean of the best constant prediction, in hindsight. It enters no bound."""
        if self.constant is None:
            return None
        weights = np.ones(len(targets)) if weights is None else weights
        constant = np.asarray(self.constant(targets, weights / weights.sum()))
        predictions = np.broadcast_to(constant, (len(targets), *constant.shape))
        return float(np.average(self.values(targets, predictions), weights=weights))
