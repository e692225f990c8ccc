"""The shape that every kind of evidence has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_choice, check_delta, check_non_negative
from pacbayes._numerics.rounding import SLACK
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, Share, take
from pacbayes._results.records import Profile

# For the report's explanation of a margin.
ENDLESS = 2**50
SAMPLING = "Chance in the sample of rows"
UNSEEN = "Rare bad outcomes that the sample may have missed"
SPREAD = "The spread of the observed values"
FITTING = "Fitting the model to the same rows (KL)"
DRAWS = "Monte Carlo error"

GAFFKE = Remark(
    "gaffke",
    "Gaffke's bound is valid. Vlassis and Thomas proved that in 2026, and the proof has been "
    "formalised in Lean. For values at the two ends of the range it is classical.",
)


def independent(counted: str) -> Remark:
    return Remark(
        "independent",
        f"The {counted} are independent draws from one source, and new {counted} will come from "
        "the same source. Copies, related rows and drift over time break this.",
    )


DERIVED = Remark(
    "derived-bound",
    "The method's proof, in pacbayes's manual, is right. It builds on a theorem that Vlassis and "
    "Thomas proved in 2026, and that has been formalised in Lean.",
)


class Evidence(ABC):
    """A frozen dataclass whose fields are the stored format, and whose ``kind`` names it there.

    A producer rounds each statistic outward by more than its own arithmetic may have lost, except
    where a field says otherwise.
    """

    METHODS: ClassVar[Collection[str]]  # As they are stored. The first is the default.
    ALIASES: ClassVar[Mapping[str, str]] = {}
    ANYTIME: ClassVar[Collection[str]] = ()  # The methods that allow looking again.
    ASSUMES: ClassVar[Sequence[Remark]] = ()  # Beside independent observations.
    GROWS: ClassVar[Sequence[str]] = ()  # The fields that grow in step with the rows.

    kind: str

    @classmethod
    def method_named(cls, name: str) -> str:
        """The stored name of a method, or "auto"."""
        known = check_choice(name, "method", ["auto", *cls.METHODS, *cls.ALIASES])
        return cls.ALIASES.get(known, known)

    def default_method(self) -> str:
        """What "auto" stands for. It never depends on the losses."""
        return next(iter(self.METHODS))

    def prove(self, method: str, delta: float) -> Finding:
        """What the evidence proves by the named method."""
        name = self.method_named(method)
        return self.account(self.default_method() if name == "auto" else name, check_delta(delta))

    @abstractmethod
    def account(self, method: str, delta: float) -> Finding:
        """`prove` for a method's stored name. It refuses fields that cannot belong together."""

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        """What the bound rests on. ``counted`` names the observations, such as "rows"."""
        return [independent(counted), *self.ASSUMES]

    def asides(self) -> list[str]:
        """What the claim's sentence must add."""
        return []

    def facts(self) -> list[tuple[str, str]]:
        """Labelled figures to show beside the claim."""
        return []

    def profile(self) -> Profile | None:
        """The observed losses, where the evidence holds them."""
        return None

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        """Each cause of the margin, with the bound that is left without it and those before it."""
        yield SAMPLING, finding.empirical

    def enlarged(self, factor: int) -> Self | None:
        """The evidence if ``factor`` times the rows showed the same statistics, if known."""
        fields: Any = self
        grown = {name: times(getattr(self, name), factor) for name in self.GROWS}
        return replace(fields, **grown) if grown else None

    def forecast(self, method: str, delta: float, factor: int) -> float:
        """The bound with ``factor`` times the rows. It explains, and certifies nothing."""
        if (larger := self.enlarged(factor)) is not None:
            return larger.account(method, delta).bound
        finding = self.account(method, delta)
        return finding.empirical + (finding.bound - finding.empirical) / math.sqrt(factor)


def times(value: Any, factor: int) -> Any:
    """A count, a sum or some evidence, or a tuple of those, for ``factor`` times the rows."""
    if isinstance(value, tuple):
        return tuple(times(item, factor) for item in value)
    return value.enlarged(factor) if hasattr(value, "enlarged") else value and value * factor


@dataclass(frozen=True, kw_only=True)
class Picked(Evidence):
    """Evidence about a predictor that may have been picked on the rows that score it.

    It is number ``winner``, from 0, of ``candidates``; and the search that found those has been
    charged ``complexity`` nats. The bound is taken at delta / (candidates exp(complexity)).
    """

    kind: str
    candidates: int = 1
    winner: int = 0
    complexity: float = 0.0

    def share(self, delta: float) -> Share:
        """All of delta, split over the candidates."""
        purpose = "sampling of the rows" + (", for each candidate" if self.candidates > 1 else "")
        if check_non_negative(self.complexity, "complexity"):
            purpose += f", over a search of {self.complexity:g} nats"
        share = take(purpose, delta, parts=self.candidates)
        check_between(self.winner, "winner", 0, self.candidates - 1)
        return share

    def searched(self, delta: float) -> float:
        """delta / exp(complexity) rounded down, for the methods that do not work in logarithms."""
        if not self.complexity:
            return delta
        smaller = delta * math.exp(-self.complexity) * (1 - SLACK)
        if smaller < 1e-300:
            raise InputError(
                f"A complexity of {self.complexity:g} nats is too large for this method. Only "
                "gaffke and clopper-pearson take more than about 680."
            )
        return smaller

    def picking(self, method: str, delta: float) -> Iterator[tuple[str, float]]:
        """The `causes` that come from the search and from the choice."""
        fixed = self
        if self.complexity:
            fixed = replace(fixed, complexity=0.0)
            yield "The search on the same rows", fixed.account(method, delta).bound
        if self.candidates > 1:
            alone = replace(fixed, candidates=1, winner=0).account(method, delta).bound
            yield f"Picking one of {self.candidates:,} candidates", alone

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        yield from super().causes(finding, delta)

    def asides(self) -> list[str]:
        asides = []
        if self.candidates > 1:
            asides.append("this is no ranking of the candidates")
        if self.complexity:
            asides.append(f"it pays {self.complexity:g} nats for a search on these rows")
        return asides
