"""The losses on a random part of a finite benchmark, for a claim about all of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_count
from pacbayes._numerics.rounding import Counting, round_down, round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import Picked
from pacbayes._results.evidence.sample import SampleEvidence
from pacbayes._results.records import Profile
from pacbayes.bounds._finite import finite_betting, greatest_excess, most_errors


@dataclass(frozen=True, kw_only=True)
class FiniteEvidence(Picked):
    """A ``sample`` that was drawn without replacement from ``size`` losses, whose mean is bounded.

    With ``change`` a loss is the difference of two, so that 1/2 stands for no change. Losses of 0
    and 1, and their differences, have exact bounds, which hold whatever the unseen losses are.
    ``candidates``, ``winner`` and ``complexity`` are as in a sample.
    """

    METHODS = ("finite", "anytime")
    ANYTIME = ("anytime",)

    kind: Literal["finite"] = "finite"
    size: int
    change: bool = False
    sample: SampleEvidence

    @property
    def mean(self) -> float:
        return self.sample.mean

    @property
    def n(self) -> int:
        return self.sample.n

    @property
    def graded(self) -> int:
        """How many losses are neither 0 nor 1, or for a change no difference of such values."""
        sample, steps = self.sample, 1 + self.change
        pairs = zip(sample.levels, sample.counts, strict=True)
        return sum(count for level, count in pairs if level * steps % sample.grid)

    def account(self, method: str, delta: float) -> Finding:
        self.sample.check()
        if check_count(self.size, "population") < self.n:
            raise InputError(
                f"There are {self.n:,} questions, more than the population of {self.size:,} that "
                "they are a part of. Give the number of questions in the whole benchmark."
            )
        share = self.share(delta)
        bound = self._bound(self.searched(share.each), anytime=method == "anytime")
        mean = bound if self.n == self.size else self.mean  # Rounding must not pass for a margin.
        return Finding(method=method, bound=bound, empirical=mean, n=self.n, shares=(share,))

    def _bound(self, delta: float, *, anytime: bool) -> float:
        sample, n, size = self.sample, self.n, self.size
        if not self.graded:
            counts = dict(zip(sample.levels, sample.counts, strict=True))
            worst, best = counts.get(sample.grid, 0), counts.get(0, 0)
            if not self.change:
                return Counting.of(most_errors(worst, n, size, delta, anytime=anytime), size)
            if not anytime or n == size:
                return Counting.of(size + greatest_excess(worst, best, n, size, delta), 2 * size)
        if n == size:
            return min(round_up(self.mean), 1.0)
        if anytime and not self.change:
            raise InputError(
                "Stopping early on a population is proved for scores of 0 and 1, and for a change, "
                "but these scores lie in between. Leave out --population or --method anytime."
            )
        if not anytime:  # The exact bound might have been taken, had no graded loss been drawn.
            delta = round_down(delta - (1 + 1e-9) * (1 - n / size) ** self.graded)
        if delta <= 0:
            return 1.0
        return finite_betting(*sample.histogram(), size, delta, anytime=anytime)

    def refuse_if_wider(self, method: str, delta: float) -> None:
        """Refuse a bound on graded scores that says less than the bound for new questions."""
        if not self.graded:
            return
        usual = replace(self.sample, candidates=self.candidates, complexity=self.complexity)
        for_new = usual.prove(
            "anytime" if self.method_named(method) == "anytime" else "auto", delta
        )
        if self.prove(method, delta).bound > for_new.bound:
            raise InputError(
                f"{self.graded:,} of these values lie between the ends of their range, so no exact "
                f"bound applies. With {self.n:,} of {self.size:,} questions run, the bound that is "
                "proved for this benchmark is wider than that for new questions. Leave out "
                "--population, or run more of them."
            )

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        order = ", and run in a random order" if method == "anytime" else ""
        text = (
            f"The {counted} were drawn at random, without replacement, from all {self.size:,}"
            f"{order}. The claim is about the mean that finishing this run would give, and says "
            f"nothing of new {counted}."
        )
        return [Remark("random-part", text)]

    def facts(self) -> list[tuple[str, str]]:
        return [("Population", f"{self.size:,}, of which {self.n / self.size:.1%} were run")]

    def profile(self) -> Profile:
        return self.sample.profile()

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        yield "The part of the population that was not run", self.mean

    def enlarged(self, factor: int) -> Self:
        """A sample can grow only until it is the whole population."""
        size = max(self.size, self.n * factor)
        return replace(self, size=size, sample=self.sample.enlarged(factor))
