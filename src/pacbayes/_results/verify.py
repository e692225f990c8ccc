"""Checking a result's figures against its own evidence."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from pacbayes._errors import InputError
from pacbayes._results.formats import FORMAT_VERSION
from pacbayes._results.gate import verdict
from pacbayes._results.records import Provenance

if TYPE_CHECKING:
    from pacbayes._results.result import Result

# Libraries differ in the last digits of exp and log, and Gaffke's quadrature in a few more.
_TOLERANCE = 1e-9
_SHOWN = 5


@dataclass
class Findings:
    """What a verification has found so far."""

    problems: list[str]
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def without_data(self, hint: str = "") -> None:
        """Say what stays open when the result is not computed again."""
        self.unchecked.append(
            "That the evidence was computed from the data and the model; nor the names in the "
            "claim, the baseline, the warnings, the notes, the tests that it reports, or any "
            f"assumption beyond the common ones.{hint}"
        )


def disagreements(stored: "Result") -> list[str]:
    """Every way in which the result differs from what its evidence proves."""
    try:
        for task in stored.tasks:
            task.check()
        if stored.format_version == FORMAT_VERSION:
            problems, wanted = stored._disagreements(), stored._premises()
        else:
            from pacbayes._legacy.results import disagreements_and_premises

            problems, wanted = disagreements_and_premises(stored)
    except InputError as error:
        return [f"The evidence supports no bound. {error}"]
    if stored.passed != verdict(stored):
        problems.append("The verdict does not follow from the requirements and the warnings.")
    if stored._population.assumed and not stored.warnings:
        problems.append("It rests on --assume, and lacks the warning.")
    declared = stored.assumptions.declared
    absent = [one for one in wanted if one not in declared]
    if not is_current(stored):  # Its words may differ.
        codes = {one.code for one in declared}
        absent = [one for one in absent if getattr(one, "code", None) not in codes]
    return problems + [f"It lacks an assumption: {assumption}" for assumption in absent]


def is_current(stored: "Result") -> bool:
    """Whether the result says that this release issued it, so that every word must agree."""
    software, version = stored.provenance.software, stored.format_version
    return (software, version) == (Provenance.software, FORMAT_VERSION)


def differences(
    stored: Any,
    fresh: Any,
    names: Iterable[str],
    *,
    origin: float = 0.0,
    floor: float = 0.0,
    source: str = "evidence",
) -> list[str]:
    """The first few places where the named fields differ.

    Floats agree if they differ by at most ``floor``, or by very little of their distance from
    ``origin``.
    """
    found = (
        f"{path} is {ours!r:.200}, but by the {source} it is {theirs!r:.200}."
        for name in names
        for path, ours, theirs in _unequal(name, getattr(stored, name), getattr(fresh, name))
        if not _close(ours, theirs, origin, floor)
    )
    return list(islice(found, _SHOWN))


def _unequal(path: str, ours: Any, theirs: Any) -> Iterator[tuple[str, Any, Any]]:
    if ours is theirs or ours == theirs:
        return
    if is_dataclass(ours) and type(ours) is type(theirs):
        for name in (one.name for one in fields(ours) if one.compare):
            yield from _unequal(f"{path}.{name}", getattr(ours, name), getattr(theirs, name))
    elif isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs):
        for index, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            yield from _unequal(f"{path}[{index}]", own, other)
    else:
        yield path, ours, theirs


def _close(ours: object, theirs: object, origin: float, floor: float) -> bool:
    if not (isinstance(ours, float) and isinstance(theirs, float) and math.isfinite(theirs)):
        return False
    allowed = _TOLERANCE * abs(theirs - origin) + 2 * math.ulp(theirs)
    return abs(ours - theirs) <= max(allowed, floor)
