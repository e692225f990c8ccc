"""Holding values to their declared range, and to the user's choice for missing ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_above, check_choice, check_count, check_range
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results import Side
from pacbayes._statistics.fingerprint import Fingerprint
from pacbayes._statistics.labels import gaps_in, joined

# Names a cell for a message, given its row and column.
Where: TypeAlias = Callable[[int, int], str]

MISSING_CHOICES = ("refuse", "worst", "drop")
HEAVIEST = 2.0**24  # A policy's weights are held to this, which can only loosen its bound.
_BLOCK_ROWS = 2**19


def by_position(row: int, column: int) -> str:
    """A cell of an array."""
    return f"losses, row {row}" + (f", column {column}" if column else "") + " (counting from 0)"


def beside_position(row: int, name: str) -> str:
    """A cell of a column that goes with an array."""
    return f"{name}, row {row} (counting from 0)"


def shifted(where: Where, rows: int, columns: int = 0) -> Where:
    """``where`` for a block that starts at the given row and column."""
    return lambda row, column: where(row + rows, column + columns)


@dataclass(frozen=True)
class Rules:
    """What the user declared: limits, the better end, and what to do with values that don't fit.

    ``policy`` says that the weights average 1, and have no limit.
    """

    range: tuple[float, float]
    side: Side = "upper"
    missing: str = "refuse"
    clip: bool = False
    max_weight: float | None = None
    max_group_size: int | None = None
    policy: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "range", check_range(self.range, "loss_range"))
        object.__setattr__(self, "side", check_choice(self.side, "side", ("upper", "lower")))
        object.__setattr__(self, "missing", check_choice(self.missing, "missing", MISSING_CHOICES))
        if self.max_weight is not None:
            object.__setattr__(
                self, "max_weight", float(check_above(self.max_weight, "max_weight", 0.0))
            )
        if self.max_group_size is not None:
            check_count(self.max_group_size, "max_group_size")
        if self.policy and (self.max_weight or self.max_group_size or self.missing == "drop"):
            raise InputError(
                "A policy's bound takes no largest weight or group size, and cannot drop rows, "
                "after which the weights would not average 1. Leave that option out."
            )


@dataclass(frozen=True, kw_only=True)
class Design:
    """How the rows were sampled: each row's group, stratum, weight and judge's score, or None."""

    groups: NDArray[Any] | None = None
    strata: NDArray[Any] | None = None
    weights: Floats | None = None
    judge: Floats | None = None

    def given(self) -> dict[str, NDArray[Any]]:
        named = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: column for name, column in named.items() if column is not None}

    def take(self, rows: slice | Bools | NDArray[np.intp]) -> "Design":
        return Design(**{name: column[rows] for name, column in self.given().items()})


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Rows by columns as the user gave them, with NaN where a value is missing.

    ``where`` names a value's cell, and ``beside`` the cell of a row in a column of the design.
    ``clipped`` marks the rows that were clipped on the way to these values.
    """

    values: NDArray[Any]
    design: Design = field(default_factory=Design)
    where: Where = by_position
    beside: Callable[[int, str], str] = beside_position
    clipped: Bools | None = None

    def take(self, rows: NDArray[Any]) -> "Batch":
        """The rows at these places."""
        return Batch(
            values=self.values[rows],
            design=self.design.take(rows),
            where=lambda row, column: self.where(int(rows[row]), column),
            beside=lambda row, name: self.beside(int(rows[row]), name),
            clipped=None if self.clipped is None else self.clipped[rows],
        )

    def blocks(self) -> Iterator["Batch"]:
        """The same rows in pieces that are small enough to copy."""
        for start in range(0, len(self.values), _BLOCK_ROWS):
            yield self._block(slice(start, start + _BLOCK_ROWS))

    def _block(self, rows: slice) -> "Batch":
        return Batch(
            values=self.values[rows].astype(np.float64, copy=False),
            design=self.design.take(rows),
            where=shifted(self.where, rows.start),
            beside=lambda row, name: self.beside(row + rows.start, name),
            clipped=None if self.clipped is None else self.clipped[rows],
        )


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Losses and weights scaled to [0, 1], with a loss of 0 the best, and how they were got.

    ``gaps`` marks the values that were missing and now are the worst. The weights of a ``policy``
    are shares of `HEAVIEST`.
    """

    losses: Floats
    design: Design = field(default_factory=Design)
    gaps: Bools | None = None
    missing: int = 0
    clipped: int = 0
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    policy: bool = False


def screen(batch: Batch, rules: Rules, *, identify: bool = False) -> Iterator[Rows]:
    """Apply the rules, block by block. ``identify`` also takes the values' fingerprint."""
    check_design(batch.design, rules)
    for block in batch.blocks():
        rows = _screen(block, rules)
        yield replace(rows, fingerprint=Fingerprint.of(block.values)) if identify else rows


def _screen(batch: Batch, rules: Rules) -> Rows:
    (low, high), values, clipped = rules.range, batch.values, batch.clipped
    gaps, kept, missing = None, None, 0
    if not (values.min(initial=low) >= low and values.max(initial=high) <= high):
        gaps = np.isnan(values)
        if rules.missing == "refuse":
            refuse_missing(gaps, batch.where)
        values, outside = hold_to_range(values, rules.range, rules.clip, batch.where)
        clipped = outside if clipped is None else clipped | outside
        incomplete = np.asarray(gaps.any(axis=1))
        missing = int(incomplete.sum())
        if rules.missing == "drop":
            kept, gaps = np.flatnonzero(~incomplete), None
            values, clipped = values[kept], clipped[kept]
        else:
            values = np.where(gaps, high if rules.side == "upper" else low, values)
    losses = values - low if rules.side == "upper" else high - values
    losses /= high - low
    return Rows(
        losses=losses,
        design=screen_design(batch.design, rules, batch.beside, kept),
        gaps=gaps,
        missing=missing,
        clipped=0 if clipped is None else int(clipped.sum()),
        policy=rules.policy,
    )


def stacked(parts: Sequence[Rows]) -> Rows:
    """A copy of several lots of rows, as one."""
    columns = [part.design.given() for part in parts]
    return Rows(
        losses=np.vstack([part.losses for part in parts]),
        design=Design(**{name: joined([one[name] for one in columns]) for name in columns[0]}),
        missing=sum(part.missing for part in parts),
        clipped=sum(part.clipped for part in parts),
        fingerprint=reduce(Fingerprint.merge, (part.fingerprint for part in parts)),
        policy=parts[0].policy,
    )


def check_design(design: Design, rules: Rules) -> None:
    """Refuse a column without its declared limit, or a limit without its column."""
    if rules.policy and (design.weights is None or design.strata is not None):
        raise InputError(
            "A policy needs each row's weight (--weight COL, weights=), and takes no strata. The "
            "weight is its probability of the logged decision, over the logging policy's."
        )
    if design.weights is not None and rules.max_weight is None and not rules.policy:
        raise InputError(
            "Weights need the largest that any row could have (--max-weight W, max_weight=). Like "
            "a range it cannot be read off the sample, which may have missed a heavy row. Only a "
            "policy's weights, which average 1, need none (certify --policy, policy=True)."
        )
    if design.weights is None and rules.max_weight is not None:
        raise InputError("A largest weight goes with weights (--weight COL, weights=).")
    if design.groups is None and rules.max_group_size is not None:
        raise InputError("A largest group size goes with groups (--groups COL, groups=).")
    if design.strata is not None and (rules.max_weight or rules.max_group_size):
        raise InputError(
            "Strata cannot be combined with weights or with a largest group size. Leave one out."
        )


def screen_design(
    design: Design, rules: Rules, beside: Callable[[int, str], str], kept: NDArray[np.intp] | None
) -> Design:
    """The design of the kept rows, with weights as shares of the largest. Gaps are refused."""
    design = design if kept is None else design.take(kept)

    def refuse(bad: Bools, name: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{beside(row if kept is None else int(kept[row]), name)}: {problem}")

    if design.groups is not None:
        problem = "Give every row one; a row that stands alone takes a label of its own."
        refuse(gaps_in(design.groups), "groups", f"the row has no group. {problem}")
    if design.strata is not None:
        refuse(gaps_in(design.strata), "strata", "the row has no stratum. Give every row one.")
    if design.weights is None or not (rules.max_weight or rules.policy):
        return design
    refuse(np.isnan(design.weights), "weights", "the weight is missing. Give every row one.")
    refuse(design.weights < 0, "weights", "the weight is negative. Correct it.")
    if rules.max_weight is None:
        refuse(np.isinf(design.weights), "weights", "the weight is infinite. Correct it.")
        return replace(design, weights=np.minimum(design.weights / HEAVIEST, 1.0))
    problem = f"the weight is above the declared largest, {rules.max_weight:.15g}. Correct either."
    refuse(design.weights > rules.max_weight, "weights", problem)
    return replace(design, weights=design.weights / rules.max_weight)


def hold_to_range(
    values: Floats, limits: tuple[float, float], clip: bool, where: Where
) -> tuple[Floats, Bools]:
    """The values inside the limits, and the rows that had to be clipped. NaN stays."""
    outside = (values < limits[0]) | (values > limits[1])
    if not clip:
        refuse_outside(values, outside, limits, where, " Or ask for clipping: --clip, clip=True.")
    return np.clip(values, *limits), np.asarray(outside.any(axis=1))


def refuse_outside(
    values: Floats, outside: Bools, limits: tuple[float, float], where: Where, remedy: str = ""
) -> None:
    """Refuse the first value that is marked as outside the limits."""
    if outside.any():
        row, column = first_cell(outside)
        raise InputError(
            f"{where(row, column)}: {float(values[row, column])!r} is outside the declared range "
            f"{limits[0]:.15g} to {limits[1]:.15g}. Correct the value, or declare a range that "
            f"holds every possible one.{remedy}"
        )


def refuse_missing(gaps: Bools, where: Where) -> None:
    """Refuse the first value that is marked as missing."""
    if gaps.any():
        raise InputError(
            f"{where(*first_cell(gaps))}: the value is missing (empty or NaN). Rows without a "
            "value are often the hard ones, so none is skipped unasked. Fill it in, charge such "
            "rows the worst value (--missing worst, missing='worst'), or drop them and narrow "
            "the claim (--missing drop, missing='drop')."
        )


def first_cell(marked: Bools) -> tuple[int, int]:
    """The row and column of the first marked cell."""
    return divmod(int(np.argmax(marked)), int(marked.shape[1]))


def range_required(column: str, values: Floats) -> InputError:
    """The refusal of a command that was given no range."""
    seen = values[~np.isnan(values)]
    observed = f"{seen.min():.6g} to {seen.max():.6g}" if seen.size else "nothing"
    return InputError(
        f"--range LO HI is required. In the {values.size:,} rows read, the observed range of "
        f"{column!r} is {observed}, but that cannot be used: a sample can miss a rare extreme "
        "value, and one such value moves the mean past a bound that ignores it. Declare the "
        "limits that every possible value keeps to, such as the ends of the scale."
    )
