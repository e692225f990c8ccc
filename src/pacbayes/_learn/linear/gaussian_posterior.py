"""The Gaussian posterior that minimises the empirical Bennett bound."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from pacbayes._learn.linear.prior_rows import Sample
from pacbayes._numerics.rounding import round_up
from pacbayes._numerics.types import Floats
from pacbayes.bounds._variance import empirical_bennett_slopes
from pacbayes.posteriors._moments import ClippedLoss, Divergence, GibbsStatistics, pool, unit_means

_EPS = float(np.finfo(np.float64).eps)
_BLOCK = 8192  # Rows at a time, so that the work stays in the processor's cache.
_LOG_RATIO_LIMITS = (-12.0, 3.0)


@dataclass(frozen=True)
class ScaledPrior:
    """One round Gaussian in a mixture. KL to the mixture is at most KL to it plus ln(1/weight)."""

    scale: float
    weight: float


@dataclass(frozen=True)
class GaussianPosterior:
    """Independent normal weights, and an upper bound on their divergence from the mixture."""

    mean: Floats
    deviation: Floats
    kl_div: float


@dataclass(frozen=True, eq=False)
class BoundProblem:
    """The rows that the bound counts, and all else that it depends on.

    Attributes:
        rows: ``rows.X`` is the design, with a column for each data row.
        interval: What predictions are clipped to.
        span: The largest possible loss.
        prior_mean: The mean of every prior on the grid.
        delta: The probability that the bound fails.
    """

    rows: Sample
    interval: tuple[float, float]
    span: float
    prior_mean: Floats
    delta: float

    def minimise(self, prior: ScaledPrior) -> tuple[float, GaussianPosterior]:
        """The least bound for one prior, as a share of ``span``, and the posterior that has it."""
        d = len(self.prior_mean)
        # Roughly what one nat of divergence adds to the bound.
        nat = 1 / len(self.rows) + 0.2 / (self.span * len(self.rows) ** 0.5)

        def in_nats(parameters: Floats) -> tuple[float, Floats]:
            value, gradient = self.objective(parameters, prior)
            return value / nat, gradient / nat

        found = optimize.minimize(
            in_nats,
            np.zeros(2 * d),
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * d + [_LOG_RATIO_LIMITS] * d,
            options={"ftol": 1e-13, "gtol": 1e-5, "maxiter": 200},
        )
        return float(found.fun) * nat, self._posterior(found.x, prior)

    def objective(self, parameters: Floats, prior: ScaledPrior) -> tuple[float, Floats]:
        """The bound and its gradient. The parameters are a `Divergence`'s two vectors, joined."""
        posterior, sizes, n = self._posterior(parameters, prior), self.rows.sizes, len(self.rows)
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(self.rows.y), _BLOCK)]
        losses = [self._loss(posterior, block) for block in blocks]
        spread = np.concatenate([np.sqrt(loss.variance + 1e-12) for loss in losses])
        means = unit_means(np.concatenate([loss.mean for loss in losses]), sizes)
        spreads = unit_means(spread, sizes)
        risk = max(float(means.mean()), 0.0)
        variance = float(np.sum((means - risk) ** 2 + spreads**2)) / (n - 1)
        value, d_risk, d_variance, d_kl = empirical_bennett_slopes(
            min(risk / self.span, 1),
            min(variance / self.span**2, 0.5),
            posterior.kl_div,
            n,
            self.delta,
        )

        d_square = d_variance / self.span**2 * n / (n - 1)
        d_mean = np.repeat(d_risk / self.span + 2 * d_square * (means - risk), sizes)
        d_row_variance = d_square * np.repeat(spreads, sizes) / spread
        d_shift, d_log_ratio = (
            d_kl * part for part in Divergence(*np.split(parameters, 2)).gradient
        )
        for block, loss in zip(blocks, losses, strict=True):
            d_centre, d_deviation = loss.gradient(d_mean[block], d_row_variance[block])
            columns, weights = self.rows.X[:, block], self.rows.weights[block]
            d_shift += prior.scale * (columns @ (weights * d_centre))
            d_log_ratio += posterior.deviation**2 * (
                columns**2 @ (weights * d_deviation / loss.deviation)
            )
        return float(value), np.concatenate([d_shift, d_log_ratio])

    def statistics(self, posterior: GaussianPosterior) -> GibbsStatistics:
        """Evidence for the certifier, for the loss divided by ``span``."""
        loss = self._loss(posterior, slice(None))
        terms = np.abs(posterior.mean) @ np.abs(self.rows.X) + loss.deviation + np.abs(self.rows.y)
        rounding = (len(posterior.mean) + 4) * _EPS * terms
        risk, variance = pool(loss.outward(rounding), self.rows.sizes)
        return GibbsStatistics(risk / self.span, variance / self.span**2, posterior.kl_div)

    def _loss(self, posterior: GaussianPosterior, block: slice) -> ClippedLoss:
        columns = self.rows.X[:, block]
        deviation = np.sqrt(posterior.deviation**2 @ columns**2)
        return ClippedLoss(posterior.mean @ columns, deviation, self.rows.y[block], *self.interval)

    def _posterior(self, parameters: Floats, prior: ScaledPrior) -> GaussianPosterior:
        shift, log_ratio = np.split(parameters, 2)
        mean, deviation = self.prior_mean + prior.scale * shift, prior.scale * np.exp(log_ratio)
        # The divergence is that of the weights as they were rounded.
        kept = Divergence((mean - self.prior_mean) / prior.scale, np.log(deviation / prior.scale))
        return GaussianPosterior(mean, deviation, round_up(kept.value - math.log(prior.weight)))
