"""Metrics that weigh the true classes otherwise than the sample does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbayes._claims.audit.classes import Classes, on_classes
from pacbayes._claims.audit.entries import Entries
from pacbayes._claims.audit.outcomes import NEGATIVE
from pacbayes._claims.audit.request import Request
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._numerics.types import Bools
from pacbayes._results.evidence import BlendEvidence, StrataEvidence
from pacbayes._results.evidence.blend import Ingredient


@dataclass(frozen=True)
class _Stratum:
    """The rows of one true class, and what its mean adds to a blend at 0 and at 1."""

    marked: Bools
    bad: tuple[float, float]
    good: tuple[float, float]


def strata_of(
    metric: Metric, truth: Any, classes: Classes | None, request: Request
) -> list[_Stratum]:
    """The true classes of a balanced metric, or of one at a declared prevalence. Otherwise none."""
    by_truth = metric.condition is not None and metric.condition.reads == "truth"
    prevalence = request.prevalence
    if prevalence is not None and classes is not None and classes.negative is None:
        raise InputError("A prevalence needs two classes. Leave it out, or merge the others.")
    if classes is None or by_truth or (metric.summary == "mean" and prevalence is None):
        return []
    names = classes.names if classes.names[1:] else [*classes.names, NEGATIVE]  # One is unseen.
    shares = [1 / len(names)] * len(names)
    if metric.summary == "mean" and prevalence is not None:
        if request.kind != "scores" and classes.guesses.keys() - set(classes.names):
            raise InputError(
                "A prevalence needs two classes, spelled alike in truth and predictions."
            )
        shares = [prevalence, 1 - prevalence]
    strata, unknown = [], np.equal(truth, None)  # type: ignore[call-overload]
    for index, (label, share) in enumerate(zip(names, shares, strict=True)):
        values, marked = np.array([0.0, 1.0]), np.ones(2, dtype=bool)
        if metric.takes == "classes":  # Its value when this class is got right, and wrong.
            pairs = np.array([[label, label], [label, names[index - 1]]], dtype=object)
            values, marked = on_classes(metric, *pairs)
        bad, good = (tuple((share * marked * x).tolist()) for x in (values, 1 - values))
        strata.append(_Stratum((truth == label) | unknown, bad, good))
    return strata


def blend(entries: Entries, strata: Sequence[_Stratum], method: str, apart: bool) -> dict[str, Any]:
    """The figures of a blend of the classes' means. ``apart`` says that those are independent."""
    parts = [entries.among(stratum.marked) for stratum in strata]
    sides: dict[str, Any] = {}
    for side in ("above", "below"):
        ingredients = []
        for part, stratum in zip(parts, strata, strict=True):
            bad, good = (stratum.bad, stratum.good)[:: 1 if side == "above" else -1]
            flipped = bad[0] > bad[1] or good[0] < good[1]
            bad, good = (ends[::-1] if flipped else ends for ends in (bad, good))
            evidence = part.evidence(flipped=flipped, fixed_grid=apart)
            ingredients.append(Ingredient(bad=bad, good=good, method=method, evidence=evidence))
        sides[side] = BlendEvidence(ingredients=tuple(ingredients))
    means = [part.mean for part in parts]
    pairs = list(zip(strata, (mean or 0.0 for mean in means), strict=True))
    bad_mass = sum(one.bad[0] * (1 - q) + one.bad[1] * q for one, q in pairs)
    good_mass = sum(one.good[0] * (1 - q) + one.good[1] * q for one, q in pairs)
    known = None not in means and bad_mass + good_mass > 0
    figures = {"n": entries.n, "observed": bad_mass / (bad_mass + good_mass) if known else None}
    if apart and method == "clopper-pearson" and len(parts) == 2:
        return figures | sides | {"method": "buehler"}
    if apart and None not in means:
        weights = tuple(max(one.bad) for one in strata)
        samples = {side: tuple(one.evidence for one in sides[side].ingredients) for side in sides}
        sides = {side: StrataEvidence(weights=weights, samples=samples[side]) for side in sides}
        return figures | sides | {"method": "stratified"}
    return figures | sides | {"method": "union"}
