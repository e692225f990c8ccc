"""What a certificate is about, and the sentence that says so.

`verify` builds the sentence again and compares it, so its wording is part of the stored format.
Before it changes after a release, it is frozen in `_legacy`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Literal, Self

from pacbayes._errors import InputError
from pacbayes._numerics import Side as Side
from pacbayes._numerics.checks import check_range
from pacbayes._numerics.rounding import (
    Counting,
    digits_down,
    digits_up,
    float_above,
    float_below,
    root_up,
)
from pacbayes._remarks import Sign


@dataclass(frozen=True, kw_only=True)
class Population:
    """The new data that claims are about, and how the counted rows stand for them.

    ``population`` is "groups" when groups are counted. ``clipped`` is the share of rows that were
    clipped, if clipping was asked for; ``charged`` and ``dropped`` count the rows without a value,
    if that was chosen for them. ``needed`` names that value, such as "a target", if rows with other
    gaps are kept. ``pooled`` says that the rows belong to several tasks.
    ``observation`` and ``counted`` put one new observation and the counted ones in the user's
    words, such as "a new question" and "questions". ``where`` holds the conditions that selected
    the rows. ``weights`` names what they are weighted by, and with ``max_group_size`` rows weigh
    equally although groups are counted. ``asides`` holds whatever else narrows the claims.
    """

    population: Literal["rows", "groups"] = "rows"
    clipped: float | None = None
    charged: int | None = None
    dropped: int | None = None
    needed: str = ""
    pooled: bool = False
    observation: str = ""
    counted: str = ""
    where: tuple[str, ...] = ()
    weights: str | None = None
    max_weight: float | None = None
    max_group_size: int | None = None
    asides: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    def assuming(self, signs: Iterable[object]) -> Self:
        """The same population, with the assumptions that overrule these signs."""
        stated = [sign.assumption for sign in signs if isinstance(sign, Sign)]
        return replace(self, assumed=tuple(dict.fromkeys([*self.assumed, *stated])))

    @property
    def noun(self) -> str:
        """What the bound counts, in the plural."""
        return self.counted or self.population

    def covers(self, condition: str = "") -> str:
        """The new data that the claim is about. ``condition`` follows the word "rows"."""
        kept = f"rows with {self.needed}" if self.needed else "complete rows"
        rows = "rows" if self.dropped is None else kept
        usual = f"a new group's {rows}" if self._groups_weigh_equally else f"new {rows}"
        parts = [
            f"{self.observation or usual} {condition}".strip(),
            *([f"where {' and '.join(self.where)}"] if self.where else []),
            *([f"weighted by {self.weights}"] if self.weights else []),
        ]
        return ", ".join(parts)

    @property
    def _groups_weigh_equally(self) -> bool:
        return self.population == "groups" and self.max_group_size is None

    def restrictions(self) -> list[str]:
        """How the rows were weighed, altered or left out."""
        found = []
        if self._groups_weigh_equally and not self.observation:
            found.append("groups weigh equally")
        if self.max_group_size is not None:
            found.append(f"rows weigh equally, in groups of at most {self.max_group_size:,}")
        if self.pooled:
            found.append(f"tasks are pooled: it weights {self.noun}, not tasks")
        if self.clipped is not None:
            found.append(f"{digits_up(round(100 * self.clipped, 12), 3)}% of the rows were clipped")
        if self.charged is not None:
            found.append(f"a missing value counts as the worst: {self.charged:,} found")
        if self.dropped is not None:
            gap = f"without {self.needed}" if self.needed else "with a gap in any column used"
            found.append(f"rows {gap} are dropped: {self.dropped:,} found")
        return [*found, *self.asides, *(f"assuming that {words}" for words in self.assumed)]


@dataclass(frozen=True, kw_only=True)
class Scope(Population):
    """The parts of "the expected {quantity} of {predictor} on {population} is at most X {units}".

    ``range`` is that of the quantity, in the user's units. The certifier works on [0, 1], where 0
    is the best end of the range: the low end of a loss, the high end of a score (side "lower").
    ``root`` adds the square root, for a squared error. ``difference`` says that the quantity is
    one predictor's minus another's. The other fields are those of a population.
    """

    predictor: str = "this model"
    quantity: str = "loss"
    range: tuple[float, float]
    side: Side = "upper"
    units: str = ""
    root: bool = False
    difference: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "range", check_range(self.range, "the range"))
        if self.root and self.range[0] < 0:
            raise InputError("A quantity that may be negative has no square root.")

    def under_policy(self, column: str | None = None) -> Self:
        """The scope of a policy whose own decisions were not seen, but those of another."""
        equally = ["groups weigh equally"] if self._groups_weigh_equally else []
        rows = "a new group's rows" if equally else "new rows"
        logged = "from logged decisions" + (f", weighted by {column}" if column else "")
        return replace(
            self,
            observation=f"{rows} that it decides",
            weights=None,
            asides=(logged, *equally, *self.asides),
        )

    def value(self, scaled: float) -> float:
        """A point of [0, 1] in the user's units."""
        return float(self._exact(scaled))

    def bound(self, scaled: float) -> float:
        """An upper bound on [0, 1] in the user's units, rounded outward."""
        if isinstance(scaled, Counting):
            return self.value(scaled)
        return (float_above if self.side == "upper" else float_below)(self._exact(scaled))

    def _exact(self, scaled: float) -> Fraction:
        best, worst = map(Fraction, self.range if self.side == "upper" else self.range[::-1])
        return best + Fraction(getattr(scaled, "exact", scaled)) * (worst - best)

    def digits(self, bound: float, empirical: float) -> str:
        """The bound, rounded outward to four digits, or to two digits of the margin if finer."""
        outward = digits_up if self.side == "upper" else digits_down
        return outward(bound, significant_digits(bound, empirical))

    def sentence(
        self, bound: float, empirical: float, delta: float, asides: Sequence[str] = ()
    ) -> str:
        """The claim. ``asides`` are those of the evidence."""
        quantity = ("clipped " if self.clipped is not None else "") + self.quantity
        limit = "at most" if self.side == "upper" else "at least"
        figure = f"{self.digits(bound, empirical)} {self.units}".strip()
        root = [f"RMSE at most {digits_up(root_up(bound))}"] if self.root else []
        added = "; ".join([*root, *self.restrictions(), *asides])
        covered = self.covers()
        return (
            f"With {confidence(delta)} confidence, the expected {quantity} of {self.predictor} on "
            f"{covered}{',' if ', ' in covered else ''} is {limit} {figure}"
            f"{f' ({added})' if added else ''}."
        )


def significant_digits(bound: float, empirical: float) -> int:
    """How many digits show both the size of the bound and its distance from the observed value."""
    size, margin = abs(bound), abs(bound - empirical)
    if not (size and margin):
        return 4
    return min(max(math.floor(math.log10(size)) - math.floor(math.log10(margin)) + 2, 4), 17)


def confidence(delta: float) -> str:
    """1 - delta as a percentage that is never rounded up."""
    if delta < 1e-8:
        return f"1 - {digits_up(delta, 3)}"
    percent = 100 - 100 * Decimal(digits_up(delta, 6))
    return f"{Context(prec=28).normalize(percent):f}%"
