"""What every result has in common, and the assumptions that follow from its scope and evidence."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

from pacbayes._remarks import Remark
from pacbayes._results import display, formats
from pacbayes._results.budget import Share
from pacbayes._results.evidence import Evidence
from pacbayes._results.evidence.base import Picked, independent
from pacbayes._results.gate import Requirement, judged
from pacbayes._results.measurement import Measurement
from pacbayes._results.records import Assumptions, Provenance
from pacbayes._results.scope import Population


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """Claims that hold with confidence 1 - ``delta``, with all that they rest on."""

    # The fields that `verify` compares with what the data give: figures, and words.
    _EVIDENCE: ClassVar[Sequence[str]]
    _WORDING: ClassVar[Sequence[str]]
    _FIGURES: ClassVar[Sequence[str]] = ("delta",)
    _as_read: ClassVar[dict[str, Any] | None] = None  # Its JSON, if that is in an earlier format.

    format_version: int = field(default=formats.FORMAT_VERSION, repr=False)
    kind: str = field(repr=False)
    delta: float
    passed: bool | None = field(default=None, repr=False)
    requirements: tuple[Requirement, ...] = field(default=(), repr=False)
    fail_if: tuple[Requirement, ...] = field(default=(), repr=False)
    tasks: tuple[Measurement, ...] = field(default=(), repr=False)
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
        summary = self._summary()
        return display.summary_markdown(summary) + display.record_markdown(self, summary)

    def to_dict(self) -> dict[str, float]:
        """The figures as a flat dict of floats, which ``mlflow.log_metrics`` takes as it is.

        Keys join names with dots, as in "recall.lower" and "recall.F.observed". A verdict is 1 or
        0, and a figure that is None has no key.
        """
        from pacbayes._results.exports import flat

        return flat(self)

    def __bool__(self) -> bool:
        """False if it has a gate that it did not pass, so that ``assert result`` holds the gate."""
        return self.passed is not False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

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

    @property
    def _is_finite(self) -> bool:
        """Whether its claims are about a finite population, and not about new data."""
        return any(premise.code == "random-part" for premise in self.assumptions.declared)

    @property
    @abstractmethod
    def _population(self) -> Population:
        """The new data that its claims are about."""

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
    return judged(
        result,
        warnings=warned,
        strict=strict,
        assumptions=replace(result.assumptions, checked=(*result.assumptions.checked, *checked)),
        provenance=replace(result.provenance, notes=noted, **provenance),
    )


_DRAWS_TASKS = ("gaffke", "clopper-pearson", "assisted")  # They take a row's task as drawn too.
_CHOSEN_BEFORE = Remark(
    "chosen-beforehand",
    "The method, delta, any selection of rows and any seed were chosen before the data were seen, "
    "and this is not the best of several runs.",
)
_CODE = Remark(
    "prefix-code",
    "The complexity is at least -ln of the predictor's probability under a prior or a prefix code "
    "that was fixed before these rows were seen.",
)
_COMPLETE = Remark(
    "complete-groups", "Every group so far was complete whenever a certificate was taken."
)


def premises(scope: Population, proofs: Sequence[tuple[Evidence, str]]) -> list[Remark]:
    """What the user vouches for, given each piece of evidence with its method."""
    noun = scope.noun
    found = [one for evidence, method in proofs for one in evidence.assumptions(method, noun)]
    found = found or [independent(noun)]
    if scope.pooled:
        tasks = (
            f"The {noun} are independent draws, and new {noun} will come from the same mix of "
            "tasks."
        )
        if not proofs or any(method in _DRAWS_TASKS for _, method in proofs):
            tasks += " Each one's task counts as part of its draw, as any other column does."
        found = [Remark("pooled-tasks", tasks), *(r for r in found if r.code != "independent")]
    limits = "The range was known before the data were seen, and no future value falls outside it"
    clipped = " except to be clipped." if scope.clipped is not None else "."
    found += [Remark("declared-range", limits + clipped), _CHOSEN_BEFORE]
    for code, name, limit in (
        ("declared-weight", "weight", scope.max_weight),
        ("declared-group-size", "group's size", scope.max_group_size),
    ):
        if limit is not None:
            text = f"No {name} can exceed {limit:.15g}, and that was known beforehand."
            found.append(Remark(code, text))
    if any(isinstance(evidence, Picked) and evidence.complexity for evidence, _ in proofs):
        found.append(_CODE)
    if not proofs or any(method not in evidence.ANYTIME for evidence, method in proofs):
        stopping = (
            f"The number of {noun} was fixed beforehand: nobody stopped collecting them when the "
            "result looked good."
        )
        found.append(Remark("fixed-n", stopping))
    elif scope.population == "groups":
        found.append(_COMPLETE)
    return list(dict.fromkeys(found))
