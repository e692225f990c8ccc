"""A leaderboard's evidence, on scores scaled to [0, 1] with 1 the best.

It holds sums and no histograms, so that its size does not grow with the questions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_above, check_count
from pacbayes._numerics.kl import kl_inverse_lower
from pacbayes._results.budget import take
from pacbayes._results.evidence.lists import Listing
from pacbayes.bounds._ranks import (
    ROUNDOFF,
    Samples,
    average_at_least,
    mean_at_least,
    paired_log_p,
    row_shares,
    unequal_log_p,
)
from pacbayes.bounds._strata import stratified_binomial

_TOLERANCE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Sums:
    """For each model, and within it each stratum: the values' sum, squares' sum, and largest."""

    totals: tuple[float, ...] = field(repr=False)
    squares: tuple[float, ...] = field(repr=False)
    tops: tuple[float, ...] = field(repr=False)

    def checked(self, models: int, sizes: Floats) -> Floats:
        """The three, each as models by strata."""
        columns = self.totals, self.squares, self.tops
        if any(len(one) != models * len(sizes) for one in columns):
            raise InputError("It lacks the sums of a model or a stratum.")
        found = np.reshape(columns, (3, models, len(sizes)))
        totals, squares, tops = found
        _require(
            _possible(sizes, totals, squares),
            (tops >= 0) & (tops <= 1) & (tops <= totals),
            squares <= tops * totals + _TOLERANCE * sizes,
        )
        return found


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """Every model's scores on all questions, or on the ``task`` of that name.

    ``sizes`` are those of the strata, which weigh equally. ``pooled`` says that the questions of a
    stratum may differ in their means, and ``binary`` that each score is 0 or 1 by definition.
    ``scores`` takes what is missing as the worst. ``shortfalls`` sums 1 minus the score, and takes
    what is missing as the best. The sums of a task with a handful of questions are ``withheld``: 0.
    A task has a ``listing`` if a group could have rows in others too. If there are several columns
    of tasks, ``parts`` is their number times that of the tasks in this one's.
    """

    task: str | None
    sizes: tuple[int, ...]
    pooled: bool = False
    binary: bool = False
    withheld: bool = False
    listing: Listing | None = None
    parts: int | None = None
    scores: Sums = field(repr=False)
    shortfalls: Sums = field(repr=False)

    @property
    def n(self) -> int:
        return sum(self.sizes)

    @property
    def has_one_mean(self) -> bool:
        return len(self.sizes) == 1 and not self.pooled

    def strata(self) -> Floats:
        check_count(len(self.sizes), "the number of strata")
        return check_count(self.sizes, "sizes")

    def observed(self, models: int) -> Floats:
        sizes = self.strata()
        return np.asarray((self.scores.checked(models, sizes)[0] / sizes).mean(axis=1))

    def limits(self, models: int, delta: float) -> Floats:
        """Lower bounds on the scores and on the shortfalls. Each fails with probability delta."""
        sizes = self.strata()
        sides = [one.checked(models, sizes) for one in (self.scores, self.shortfalls)]
        totals, squares, tops = np.concatenate(sides, axis=1)
        _require(totals[:models] + totals[models:] <= sizes * (1 + _TOLERANCE))
        if self.has_one_mean:
            found = mean_at_least(0 * totals + sizes, totals, squares, tops, delta)
        elif self.binary and len(sizes) == 1:
            _require(totals == squares, totals % 1 == 0)
            errors = (self.n - totals[:, 0]).astype(int).tolist()
            bounds = {count: stratified_binomial(count, self.n, delta) for count in set(errors)}
            found = np.maximum([1 - bounds[count] - ROUNDOFF for count in errors], 0.0)
        else:
            pairs = zip(totals, squares, strict=True)
            found = np.array([average_at_least(sizes, *own, delta) for own in pairs])
        return found.reshape(2, models)

    def task_limits(self, models: int, tasks: int, delta: float, each: bool) -> Floats:
        """The `limits` of one of so many tasks.

        All of theirs hold together at delta, or ``each``.
        """
        if each and self.listing is None:
            return self.limits(models, delta / 2)
        if self.listing is None:
            sides = 2 * models * (self.parts or tasks)
            return self.limits(models, take("", delta, parts=sides).each)
        side = take("", delta, parts=2 if each else 2 * models).each
        level = self.listing.level(side, tasks)
        limits = self.limits(models, level)
        if self.listing.is_common(side):
            return limits
        sums = np.array(
            [one.checked(models, self.strata()) for one in (self.scores, self.shortfalls)]
        )
        others = max(self.n - 1, 1)  # Chernoff's bound, without the largest value.
        means = np.clip((sums[:, 0, :, 0] - sums[:, 2, :, 0]) / others - ROUNDOFF, 0.0, 1.0)
        return np.minimum(limits, kl_inverse_lower(means, -np.log(level) / others))


@dataclass(frozen=True, kw_only=True)
class Leads:
    """For each pair in which model ``firsts`` is ahead of ``seconds``: sums over the differences d.

    Models are numbered from 0. ``gains`` sums d where it is positive. ``defeats`` counts where it
    is negative, and ``rests`` sums 1 + d there. In strata, each d is first multiplied by its row's
    weight over ``heaviest``, or by 1 if that is less.
    """

    heaviest: float
    firsts: tuple[int, ...] = field(repr=False)
    seconds: tuple[int, ...] = field(repr=False)
    gains: tuple[float, ...] = field(repr=False)
    gain_squares: tuple[float, ...] = field(repr=False)
    defeats: tuple[int, ...] = field(repr=False)
    rests: tuple[float, ...] = field(repr=False)
    rest_squares: tuple[float, ...] = field(repr=False)

    def log_p(
        self, whole: Scoring, models: int, level: float, advance: Callable[[float], None]
    ) -> Floats:
        """Models by models: ln of the p-value for "the first is no better than the second"."""
        heaviest = float(check_above(self.heaviest, "heaviest", 1e-30))
        shares, allowed = row_shares(whole.strata(), heaviest)
        samples = Samples.of(whole.n, self._checked(whole, models, shares))
        found = np.zeros((models, models))
        if whole.has_one_mean and allowed < ROUNDOFF:
            found[self.firsts, self.seconds] = paired_log_p(samples)
            return found
        tests = unequal_log_p(samples, level, allowed)
        for first, second, log_p in zip(self.firsts, self.seconds, tests, strict=True):
            found[first, second] = log_p
            advance(1)
        return found

    def _checked(self, whole: Scoring, models: int, shares: Floats) -> Floats:
        """Pairs by sums, if they agree with each other and with the models' own."""
        columns = self.gains, self.gain_squares, self.defeats, self.rests, self.rest_squares
        if len({len(one) for one in (self.firsts, self.seconds, *columns)}) > 1:
            raise InputError("It lacks the sums of a pair.")
        if not {*self.firsts, *self.seconds} <= set(range(models)):
            raise InputError("A pair names a model that is not listed.")
        sums, sizes = np.array(columns, dtype=float), whole.strata()
        gains, gain_squares, defeats, rests, rest_squares = sums
        least = whole.scores.checked(models, sizes)[0] @ shares
        most = (sizes - whole.shortfalls.checked(models, sizes)[0]) @ shares
        leads = least[list(self.firsts)] - most[list(self.seconds)]
        _require(
            _possible(whole.n - defeats, gains, gain_squares),
            _possible(defeats, rests, rest_squares),
            np.abs(gains + rests - defeats - leads) <= _TOLERANCE * whole.n,
        )
        return sums.T


def _possible(n: Floats, totals: Floats, squares: Floats) -> Floats:
    """Whether n values in [0, 1] can have these sums."""
    inside = (squares >= 0) & (squares <= totals * (1 + _TOLERANCE)) & (totals <= n)
    means = np.clip(totals, 0, np.maximum(n, 0)) / np.maximum(n, 1)
    return np.asarray(inside & (totals * means <= squares * (1 + _TOLERANCE) + 1e-300))


def _require(*conditions: Floats) -> None:
    if not all(one.all() for one in conditions):
        raise InputError("Its sums cannot come from one table of scores.")
