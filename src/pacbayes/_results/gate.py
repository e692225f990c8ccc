"""Requirements, and whether a result passes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_delta
from pacbayes._results.scope import Side

if TYPE_CHECKING:
    from pacbayes._results.result import Result

_Result = TypeVar("_Result", bound="Result")
_NO_PROOF = (
    "To pass --fail-if proves nothing: these rows may be too few to show the fault. Only --require "
    "shows that a model is good enough."
)
Status: TypeAlias = Literal["met", "refuted", "undecided", "not met"]


@dataclass(frozen=True, kw_only=True)
class Requirement:
    """That a metric is at most ``limit`` (side "upper") or at least that, and how it came out.

    An ``exclusive`` limit is not met by a bound that equals it.
    A certificate has one side only, and so says "not met" where an audit says "refuted" or
    "undecided". In an audit, ``bound`` is what decided it, whatever the table shows.
    ``rows_needed`` is a forecast of the rows that would settle an undecided one.
    """

    metric: str
    subgroup: str | None = None
    side: Side
    limit: float
    exclusive: bool = False
    status: Status = "undecided"
    bound: float | None = None
    rows_needed: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        subgroup = "" if self.subgroup is None else f"[{self.subgroup}]"
        sign = ("<" if self.side == "upper" else ">") + ("" if self.exclusive else "=")
        return f"{self.metric}{subgroup}{sign}{self.limit:.15g}"

    def admits(self, value: float) -> bool:
        if value == self.limit:
            return not self.exclusive
        return value < self.limit if self.side == "upper" else value > self.limit


def verdict(result: "Result") -> bool | None:
    """Whether the gate is passed, or None if there is no gate. A strict one fails on a warning."""
    if not (result.requirements or result.fail_if or result.strict):
        return None
    failed = any(test.status == "met" for test in result.fail_if)
    failed |= result.strict and bool(result.warnings)
    return all(one.status == "met" for one in result.requirements) and not failed


def judged(result: _Result, **changes: Any) -> _Result:
    """The result with these changes to its fields, and the verdict that then follows."""
    result = replace(result, **changes)
    return replace(result, passed=verdict(result))


def tested(test: Requirement, bound: float) -> Requirement:
    """A test of --fail-if with the bound on its side. It is "met" if that certifies it."""
    return replace(test, bound=bound, status="met" if test.admits(bound) else "undecided")


def failures(tests: Sequence[Requirement], figures: Sequence[str]) -> list[str]:
    """How the tests of --fail-if came out. ``figures`` has each one's observed value and bound."""
    lines = [
        f"FAILED: {test} is certified: {said}."
        if test.status == "met"
        else f"Not failed: {test} is not certified: {said}."
        for test, said in zip(tests, figures, strict=True)
    ]
    return [*lines, _NO_PROOF] if any(test.status != "met" for test in tests) else lines


def strictness(strict: bool, warnings: Sequence[str]) -> list[str]:
    """The line that says why a strict gate fails, if it does."""
    return ["NOT passed: the gate is strict, and rests on --assume."] if strict and warnings else []


def check_confidence(delta: float) -> None:
    """Refuse a delta that is unusable, or that was surely meant as a confidence."""
    if check_delta(delta) > 0.5:
        raise InputError(
            f"A delta of {delta:g} lets the claim be false more often than true. "
            "For 95% confidence, pass --delta 0.05."
        )


def check_limit(wanted: Requirement, ends: tuple[float, float], words: str) -> None:
    """Refuse a limit on which all models get the same verdict. ``ends`` are the metric's."""
    if wanted.admits(ends[0]) == wanted.admits(ends[1]):
        raise InputError(
            f"The requirement {words} is not inside the range {ends[0]:g} to {ends[1]:g}, so no "
            "model could change its verdict. Give the limit in those units, or a share with a %."
        )
