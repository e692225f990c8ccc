"""A rising function of several means, such as precision at a declared prevalence."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_between
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import Evidence
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.evidence.sample import SampleEvidence
from pacbayes.bounds._proportions import two_proportions


@dataclass(frozen=True, kw_only=True)
class Ingredient:
    """One mean q in [0, 1], with its method; without evidence it is taken as 1.

    As q goes from 0 to 1, what it adds to B rises from ``bad[0]`` to ``bad[1]``, and what it adds
    to G falls from ``good[0]`` to ``good[1]``.
    """

    bad: tuple[float, float]
    good: tuple[float, float]
    method: str = "auto"
    evidence: Evidence | None
    listing: Listing | None = None

    def bound(self, delta: float, together: int) -> float:
        """One of so many upper bounds on their means, which hold together at ``delta``."""
        if self.evidence is None:
            return 1.0
        if self.listing is not None:
            return self.listing.bound(self.evidence, self.method, delta, together)
        return self.evidence.prove(self.method, take("", delta, parts=together).each).bound


@dataclass(frozen=True, kw_only=True)
class BlendEvidence(Evidence):
    """Evidence about B / (B + G), where B and G are sums over the ingredients.

    "union" bounds each ingredient at an equal share of delta. "buehler" is far tighter, and needs
    two proportions from different rows.
    """

    METHODS = ("union", "buehler")

    kind: Literal["blend"] = "blend"
    ingredients: tuple[Ingredient, ...]

    def value(self, *means: Floats | float) -> Floats:
        """The blend of these means. Where it is 0/0 it is 1, the worst."""
        pairs = list(zip(self.ingredients, means, strict=True))
        bad = sum(one.bad[0] * (1 - q) + one.bad[1] * q for one, q in pairs)
        good = sum(one.good[0] * (1 - q) + one.good[1] * q for one, q in pairs)
        total = np.asarray(bad + good)
        return np.asarray(np.divide(bad, total, out=np.ones(total.shape), where=total > 0))

    @property
    def mean(self) -> float:
        return float(self.value(*(getattr(one.evidence, "mean", 1.0) for one in self.ingredients)))

    def account(self, method: str, delta: float) -> Finding:
        share = take("each of several means", delta, parts=len(self.ingredients))
        for one in self.ingredients:
            check_between([*one.bad, *one.good], "an ingredient")
            if one.bad[0] > one.bad[1] or one.good[0] < one.good[1]:
                raise InputError("A blend must rise with each of its ingredients.")
        if method == "buehler":
            if len(self.ingredients) != 2:
                raise InputError("The method buehler needs two ingredients.")
            errors, sizes = zip(
                *(proportion(one.evidence) for one in self.ingredients), strict=True
            )
            share = take("two proportions", delta)
            bound = two_proportions(errors, sizes, self.value, delta)
        else:
            limits = [one.bound(delta, share.parts) for one in self.ingredients]
            bound = min(round_up(round_up(float(self.value(*limits)))), 1.0)
        n = sum(getattr(one.evidence, "n", 0) for one in self.ingredients)
        return Finding(method=method, bound=bound, empirical=self.mean, n=n, shares=(share,))

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        known = [(one.evidence, one.method) for one in self.ingredients if one.evidence]
        return [remark for evidence, own in known for remark in evidence.assumptions(own, counted)]

    def enlarged(self, factor: int) -> Self:
        larger = [
            replace(one, evidence=one.evidence.enlarged(factor)) if one.evidence else one
            for one in self.ingredients
        ]
        return replace(self, ingredients=tuple(larger))


def proportion(evidence: Evidence | None) -> tuple[int, int]:
    """The errors and the rows of a sample whose losses are 0 or 1."""
    if evidence is None:
        return 0, 0
    if not isinstance(evidence, SampleEvidence) or evidence.candidates > 1 or evidence.complexity:
        raise InputError("This method needs the plain counts of a fixed predictor.")
    evidence.check()
    return evidence.errors(), evidence.n
