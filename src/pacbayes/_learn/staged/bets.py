"""Choosing each block's centre and bet in staged certification.

A `Bettor` is asked for a bet before it is told the block's losses, and it knows nothing else about
the rows. That order is all that the certificate needs; the forecasts only make it tighter.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from pacbayes._numerics.types import Floats

# The bets to choose from, as shares of the bet that a loss at the ceiling would wipe out.
_SHARES = np.concatenate([[0.0], expit(np.linspace(-7.0, 6.0, 79))])
_HIGHEST_CENTRE = 0.95  # As a share of the ceiling.
_SURPRISES = 0.15  # Losses at the ceiling to allow for in a whole run, beyond those seen.
# Loss is taken to fall as (training size)^-slope. This is the slope before any evidence of it.
_SLOPE, _SLOPE_DEVIATION = 0.15, 0.12


@dataclass(frozen=True)
class Bet:
    """An observation with loss x multiplies the wealth by ``1 + size * (centre - x)``."""

    centre: float
    size: float


@dataclass
class Bettor:
    """Bets so as to make the final bound as low as can be foreseen.

    For a bound B, the best a block can do is to take B as its centre and the Kelly bet, which
    maximises the mean of ln(1 + bet (B - x)). So the bettor finds the B at which the wealth so far
    and the Kelly bets to come reach 1/delta. A stage whose loss is above B gets no bet.
    """

    delta: float
    _stake: float = 0.0
    _surplus: float = 0.0  # The log-wealth at a bound B is _surplus + _stake * B.
    _losses: list[Floats] = field(default_factory=list)
    _counts: list[Floats] = field(default_factory=list)
    _trained_on: list[float] = field(default_factory=list)
    _gain: float = 0.0
    _gain_squares: float = 0.0
    _gain_at_slope_one: float = 0.0

    def propose(self, trained_on: Floats, remaining: Floats, ceiling: float) -> Bet:
        """The next bet, given each stage's size and unscored observations, from this one on."""
        if not self._losses:
            return Bet(0.0, 0.0)
        losses, chances, savings = self._forecast(trained_on, remaining.sum(), ceiling)

        def growth(bound: float) -> Floats:
            """Each stage's expected log-wealth an observation, for each bet."""
            sizes = _SHARES / (ceiling - bound)
            present = np.log1p(np.outer(sizes, bound - losses)) @ chances
            return np.asarray(present + np.outer(savings, sizes))

        def excess(bound: float) -> float:
            to_come = float(remaining @ growth(bound).max(axis=1))
            return self._surplus + self._stake * bound + to_come + math.log(self.delta)

        bound = _HIGHEST_CENTRE * ceiling
        if excess(0.0) >= 0:
            bound = 0.0
        elif excess(bound) > 0:
            bound = brentq(excess, 0.0, bound, rtol=1e-5)
        return Bet(bound, float(_SHARES[growth(bound)[0].argmax()] / (ceiling - bound)))

    def record(self, bet: Bet, losses: Floats, trained_on: float) -> None:
        """Learn the losses of the block that ``bet`` was placed on."""
        self._stake += bet.size * len(losses)
        gains = np.log1p(bet.size * (bet.centre - losses)) - bet.size * bet.centre
        self._surplus += float(gains.sum())
        typical, counts = _summarise(losses)
        self._losses.append(typical)
        self._counts.append(counts)
        self._trained_on.append(trained_on)

    def compare(self, before: Floats, after: Floats, growth: float) -> None:
        """Learn the losses on the same observations before and after training grew by a factor."""
        self._gain += float(np.sum(before - after))
        self._gain_squares += float(np.sum((before - after) ** 2))
        self._gain_at_slope_one += float(after.sum()) * math.log(growth)

    def _slope(self) -> float:
        if self._gain_squares == 0:
            return 0.0 if self._gain_at_slope_one else _SLOPE
        noise, full = self._gain_squares / _SLOPE_DEVIATION**2, self._gain_at_slope_one
        return min(max((_SLOPE * noise + self._gain * full) / (noise + full**2), 0.0), 1.0)

    def _forecast(
        self, trained_on: Floats, remaining: float, ceiling: float
    ) -> tuple[Floats, Floats, Floats]:
        """This stage's losses, their chances, and how much lower each stage's mean will be."""
        slope, losses, counts = self._slope(), *map(np.concatenate, (self._losses, self._counts))
        sizes = np.repeat(self._trained_on, [len(block) for block in self._losses])
        shrink, seen = (sizes / trained_on[0]) ** slope, counts.sum()
        means = counts @ (losses * shrink) / seen * (trained_on / trained_on[0]) ** -slope
        # More training makes small losses smaller, but the worst ones only rarer.
        moved = losses * (shrink + (1 - shrink) * losses / ceiling)
        surprises = _SURPRISES * seen / (seen + remaining)
        chances = np.append(counts, surprises) / (seen + surprises)
        return (
            np.minimum(np.append(moved, ceiling), ceiling),
            chances,
            counts @ moved / seen - means,
        )


def _summarise(losses: Floats) -> tuple[Floats, Floats]:
    """A few typical losses and their counts, finest among the largest, which decide a bet."""
    count = len(losses)
    from_top = np.concatenate([2 ** np.arange(count.bit_length()), np.arange(4) * count // 4])
    starts = np.unique(np.append(from_top[from_top < count], 0))
    counts = np.diff(starts, append=count).astype(np.float64)
    return np.add.reduceat(np.sort(losses)[::-1], starts) / counts, counts
