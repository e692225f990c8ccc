"""One value from several attempts at a question."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats, Ints, Side

_PLAIN = ("mean", "median", "mode", "majority", "max", "min")
_COUNTING = {  # Each with its name here, and all its spellings. Inspect's come last.
    "pass": ("pass@{}", r"pass(?:@|-?at-?)(\d{1,6})"),
    "all": ("all-of-{}", r"(?:all-?of-?|pass\^|pass-k-)(\d{1,6})"),
    "least": ("at-least-{}", r"at-?least-?(\d{1,6})"),
}
NAMES = "mean, pass@K, all-of-K, at-least-K, median, mode, majority, max or min"


@dataclass(frozen=True)
class Reducer:
    """A rule such as pass@2.

    pass@k, all-of-k and at-least-k count the attempts that succeed, and give a value in [0, 1].
    With a ``threshold``, as a log has, a value at or above it succeeds. Without one only the best
    end of the range does, and for a loss the result is a loss too: one minus the chance.
    """

    kind: str
    k: int = 1
    threshold: float | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        text = name.strip().lower().replace("_", "-")
        if text in _PLAIN:
            return cls(text)
        for kind, (_, spellings) in _COUNTING.items():
            if (match := re.fullmatch(spellings, text)) and int(match[1]):
                return cls(kind, int(match[1]))
        raise InputError(f"--attempts {name!r} is unknown. Give {NAMES}, where K is 1 or more.")

    @property
    def name(self) -> str:
        return _COUNTING[self.kind][0].format(self.k) if self.counts else self.kind

    @property
    def counts(self) -> bool:
        """Whether it counts successes."""
        return self.kind in _COUNTING

    @property
    def is_estimate(self) -> bool:
        """Whether its expected value is the same for any number of attempts from k."""
        return self.kind in ("mean", "pass", "all")

    def is_binary(self, attempts: int, binary: bool) -> bool:
        """Whether its value on so many attempts is 0 or 1 by definition, given whether each is."""
        if self.counts:
            return self.kind == "least" or attempts == self.k
        return binary and (attempts == 1 or self.kind not in ("mean", "median"))

    def reduce(
        self,
        values: Floats,
        questions: Ints,
        limits: tuple[float, float] = (0.0, 1.0),
        side: Side = "lower",
    ) -> Floats:
        """A value for each question, where ``questions`` numbers the attempts' questions from 0.

        NaN marks a missing attempt. An estimate is taken from the others if k are left. Any other
        rule would change its meaning with fewer attempts, and gives NaN, as does no majority.

        pass@k and all-of-k are the shares of all k of the n attempts in which any, or every one,
        succeeds. They are unbiased if n was fixed without regard to the outcomes.
        """
        planned, known = np.bincount(questions), ~np.isnan(values)
        values, questions = values[known], questions[known]
        made = np.bincount(questions, minlength=len(planned))
        usable = (made >= max(self.k, 1)) & (self.is_estimate | (made == planned))
        result = np.full(len(planned), np.nan)
        if usable.any():
            kept = usable[questions]
            renumbered = (np.cumsum(usable) - 1)[questions[kept]]
            result[usable] = self._complete(values[kept], renumbered, made[usable], limits, side)
        return result

    def _complete(
        self, values: Floats, questions: Ints, n: Ints, limits: tuple[float, float], side: Side
    ) -> Floats:
        if self.counts and self.threshold is not None:
            return self._chance(values >= self.threshold, questions, n)
        if self.counts:
            best = limits[1] if side == "lower" else limits[0]
            chance = self._chance(values == best, questions, n)
            return chance if side == "lower" else 1 - chance
        if len(values) == len(n):  # One attempt at each.
            return np.asarray(np.bincount(questions, values), dtype=np.float64)
        order, first = np.lexsort((values, questions)), np.cumsum(n) - n
        ordered = values[order]
        lowest, highest = ordered[first], ordered[first + n - 1]
        if self.kind == "mean":  # Rounding must not take it outside the range.
            return np.asarray(np.clip(np.bincount(questions, values) / n, lowest, highest))
        if self.kind == "median":
            return ordered[first + (n - 1) // 2] / 2 + ordered[first + n // 2] / 2
        if self.kind in ("mode", "majority"):
            commonest, votes = _commonest(ordered, questions[order], order)
            return np.where((2 * votes > n) | (self.kind == "mode"), commonest, np.nan)
        return np.asarray(highest if self.kind == "max" else lowest)

    def _chance(self, succeeded: Bools, questions: Ints, n: Ints) -> Floats:
        successes = np.bincount(questions[succeeded], minlength=len(n))
        if self.kind == "least":
            return (successes >= self.k).astype(float)
        wanted = successes if self.kind == "all" else n - successes
        share = np.ones(len(n))
        for drawn in range(self.k):
            share *= np.maximum(wanted - drawn, 0) / (n - drawn)
        return share if self.kind == "all" else 1 - share

    def words(self, fewest: int, most: int, side: Side = "lower") -> str:
        """Such as "all of 4 attempts", for questions with so many. Empty if nothing is reduced."""
        if most == 1 and not self.counts:
            return ""
        made = _attempts(fewest, most)
        if not self.counts:
            best, worst = ("max", "min") if side == "lower" else ("min", "max")
            rule = {best: "best", worst: "worst", "mode": "commonest"}.get(self.kind, self.kind)
            return f"{rule} of {made}"
        if self.kind == "pass":
            text = f"any of {_attempts(self.k, self.k)}"
        elif self.kind == "all" or fewest == most == self.k:
            text = f"all of {_attempts(self.k, self.k)}"
        else:
            text = f"at least {self.k:,} of {made}"
        if self.threshold not in (None, 1):
            text += " reaching the log's threshold"
        elif side == "upper":
            text = f"{text} reaching 1" if self.threshold else f"short of no loss in {text}"
        return f"{text} ({self.name})" if self.kind == "pass" else text


MEAN = Reducer("mean")


def _attempts(fewest: int, most: int) -> str:
    count = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    return f"{count} attempt{'' if most == 1 else 's'}"


def _commonest(ordered: Floats, questions: Ints, places: Ints) -> tuple[Floats, Ints]:
    """Each question's commonest value, the earliest among equals, and its count."""
    starts = np.flatnonzero(np.r_[True, (np.diff(ordered) != 0) | (np.diff(questions) != 0)])
    votes = np.diff(starts, append=len(ordered))
    ranked = np.lexsort((places[starts], -votes, questions[starts]))
    winners = ranked[np.unique(questions[starts][ranked], return_index=True)[1]]
    return ordered[starts[winners]], votes[winners]
