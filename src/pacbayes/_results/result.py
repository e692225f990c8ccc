"""What every result has in common: a certificate, an audit or a leaderboard."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

from pacbayes._remarks import Remark
from pacbayes._results import display, formats
from pacbayes._results.budget import Share
from pacbayes._results.gate import Requirement, verdict
from pacbayes._results.records import Assumptions, Provenance


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """Claims that hold with confidence 1 - ``delta``, with all that they rest on."""

    # The fields that `verify` compares with what the data give: figures, and words.
    _EVIDENCE: ClassVar[Sequence[str]]
    _WORDING: ClassVar[Sequence[str]]

    format_version: int = field(default=formats.FORMAT_VERSION, repr=False)
    kind: str = field(repr=False)
    delta: float
    passed: bool | None = field(default=None, repr=False)
    requirements: tuple[Requirement, ...] = field(default=(), repr=False)
    strict: bool = field(default=False, repr=False)
    warnings: tuple[Remark, ...] = field(repr=False)
    budget: tuple[Share, ...] = field(repr=False)
    assumptions: Assumptions = field(repr=False)
    provenance: Provenance = field(repr=False)

    def to_json(self) -> str:
        """The result as JSON text, which `pacbayes verify` can check."""
        return formats.encode(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read the text that `to_json` gave. It checks the form; `verify` checks the figures."""
        result: Self = formats.decode(text, [cls])
        return result

    def to_markdown(self) -> str:
        """The result as a section for a model card."""
        return display.markdown(self)

    def __str__(self) -> str:
        return display.text(self)

    def _repr_html_(self) -> str:
        return display.html(self)

    def _remarks(self) -> dict[str, tuple[Remark, ...]]:
        """Every list of sentences that it holds."""
        return {
            "warnings": self.warnings,
            "checked": self.assumptions.checked,
            "declared": self.assumptions.declared,
            "notes": self.provenance.notes,
        }

    @abstractmethod
    def _summary(self) -> display.Summary:
        """What is shown of it."""

    @abstractmethod
    def _disagreements(self) -> list[str]:
        """How its figures and sentences differ from what its own evidence proves."""

    @abstractmethod
    def _premises(self) -> Sequence[str]:
        """The declared assumptions that follow from its evidence and scope."""


_Result = TypeVar("_Result", bound=Result)


def annotate(
    result: _Result,
    *,
    checked: Iterable[Remark] = (),
    warnings: Iterable[Remark] = (),
    notes: Iterable[Remark] = (),
    strict: bool = False,
    **provenance: Any,
) -> _Result:
    """The same claims, with further remarks and with fields of `Provenance` filled in."""
    warned = tuple(dict.fromkeys([*result.warnings, *warnings]))
    noted = tuple(dict.fromkeys([*result.provenance.notes, *notes]))
    strict = strict or result.strict
    if "data" in provenance:
        provenance["data"] = (*result.provenance.data, *provenance["data"])
    return replace(
        result,
        warnings=warned,
        strict=strict,
        passed=verdict(result.requirements, bool(warned), strict),
        assumptions=replace(result.assumptions, checked=(*result.assumptions.checked, *checked)),
        provenance=replace(result.provenance, notes=noted, **provenance),
    )
