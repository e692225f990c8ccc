"""From outcomes to a verdict on each method."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from pacbayes._numerics import Bools
from validity.checks import Check, Outcome
from validity.limits import VARIANTS

SIGNIFICANCE = 1e-5  # A true method fails one simulated check by chance this rarely.
HEADINGS = ("method", "worst law", "miss rate", "delta", "runs", "verdict", *VARIANTS[1:])


def failing(outcomes: Sequence[Outcome]) -> Bools:
    """For each of `VARIANTS`, whether it misses too often: on a law, or on all with one delta."""
    found = [_too_often([one]) for one in outcomes]
    simulated = [one for one in outcomes if one.runs]
    for key in {(one.delta, one.part) for one in simulated}:
        found.append(_too_often([one for one in simulated if (one.delta, one.part) == key]))
    return np.any(found, axis=0)


def _too_often(outcomes: Sequence[Outcome]) -> Bools:
    runs, delta = sum(one.runs for one in outcomes), outcomes[0].delta
    if not runs:
        return outcomes[0].rates > delta * (1 + 1e-9)  # Chances are summed in floats.
    misses = np.round(sum(one.rates * one.runs for one in outcomes))
    return binom.sf(misses - 1, runs, delta) < SIGNIFICANCE


@dataclass(frozen=True)
class Verdict:
    """One method's outcomes, by law."""

    method: str
    laws: dict[str, list[Outcome]]

    @property
    def failing(self) -> Bools:
        return failing([one for own in self.laws.values() for one in own])

    @property
    def holds(self) -> bool:
        return not self.failing[0]

    @property
    def has_power(self) -> bool:
        """Whether the checks would have caught it with no margin."""
        return bool(self.failing[1])

    def row(self) -> list[str]:
        """The cells under `HEADINGS`."""
        law, worst = max(
            ((law, one) for law, own in self.laws.items() for one in own),
            key=lambda pair: (failing([pair[1]])[0], pair[1].rates[0] / pair[1].delta),
        )
        alone = np.sum([failing(own) for own in self.laws.values()], axis=0)
        mutants = [
            f"caught ({count} of {len(self.laws)})" if caught else "no"
            for caught, count in zip(self.failing[1:], alone[1:], strict=True)
        ]
        figures = f"{worst.rates[0]:.4f}", f"{worst.delta:g}", str(worst.runs or "exact")
        return [self.method, law, *figures, "holds" if self.holds else "FAILS", *mutants]


def verdicts(results: Iterable[tuple[Check, Iterable[Outcome]]]) -> list[Verdict]:
    """A verdict for each subject, or if its trials name several claims, for each of those."""
    methods: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for check, outcomes in results:
        for one in outcomes:
            methods[", ".join(filter(None, [check.subject, one.claim]))][check.law].append(one)
    return [Verdict(method, dict(laws)) for method, laws in methods.items()]
