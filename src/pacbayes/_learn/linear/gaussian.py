"""A linear learner that minimises its own certificate."""

import numpy as np

from pacbayes._learn import pace
from pacbayes._learn.linear.gaussian_posterior import BoundProblem, ScaledPrior
from pacbayes._learn.linear.gaussian_prior import largest_loss, learn_interval, learn_prior
from pacbayes._learn.linear.learner import LinearLearner, Proposal
from pacbayes._learn.linear.predictors import GaussianPredictor, design
from pacbayes._learn.linear.prior_rows import Sample, column_scaling, first_least, standardise
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark

# The grid of prior scales, as multiples of a natural scale, each with its weight. A weight w
# costs ln(1/w) of KL, just as a share w of delta would. The narrow prior wins unless the prior
# rows missed something, so it gets most.
_PRIOR_GRID = ((0.1, 0.875), (0.5, 0.0625), (2.5, 0.0625))
_PAID = Remark(
    "prior-mixture",
    f"The prior is a mixture of {len(_PRIOR_GRID)} scales with fixed weights, and the KL includes "
    "the cost of choosing one.",
)


class GaussianLinearRegressor(LinearLearner):
    """Linear regression that minimises a certificate for its mean absolute error.

    A random part of the rows fixes the scaling, the prior's mean, and an interval that predictions
    are clipped to. On the rest, the means and scales of a Gaussian posterior over the weights
    minimise the empirical Bennett bound. The prior's scale comes from a grid, paid for in KL.
    `predict` is the posterior mean of the clipped prediction.

    If the rows, or the groups, are independent draws from one law, then with probability at least
    1 - delta the expected absolute error of `predict` is at most ``certificate_.bound``.
    Preprocessing or tuning outside the estimator voids that. Source: docs/linear.md.

    Args:
        y_range: The least and the greatest value that a target can ever take.
        delta: The probability that the certificate is false.
        preprocessor: An unfitted transformer from X to numbers. It is fitted on the prior rows.
        random_state: Seeds the split. None draws a fresh seed, which the certificate records. With
            a given one the rows must not be sorted, and the best of several is not certified.

    Attributes:
        certificate_: The `Certificate`.
        coef_: The posterior mean's slopes, in the units of X (after ``preprocessor``) and y.
        intercept_: Its intercept. `predict` also clips, which these two leave out.
        preprocessor_: The fitted copy of ``preprocessor``, or None.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = GaussianLinearRegressor(y_range=(0, 400), random_state=0).fit(X, y)
        >>> model.certificate_.empirical < model.certificate_.bound < 70
        True
    """

    def _prior_share(self, n: int, d: int) -> float:
        """The prior mean's excess error falls as d / k, and the margin as (n - k)^(-1/2)."""
        odds = 0.55 * (d + 1) ** 0.5 / n**0.25
        return float(min(odds / (1 + odds), 0.4))

    def _propose(
        self, prior: Sample, rows: Sample, y_range: tuple[float, float], delta: float
    ) -> Proposal:
        mean, gain = column_scaling(prior.X)
        centre = prior.median(prior.y)
        spread = float(prior.weights @ np.abs(prior.y - centre))
        unit = max(spread, 1e-9 * (y_range[1] - y_range[0])) if spread else y_range[1] - y_range[0]
        limits = ((y_range[0] - centre) / unit, (y_range[1] - centre) / unit)

        seen = Sample(standardise(prior.X, mean, gain), (prior.y - centre) / unit, prior.sizes)
        with pace.part(0.2):
            start = learn_prior(seen)
        interval = learn_interval(seen, start, limits, len(rows), delta)
        span = round_up(largest_loss(interval, limits))

        columns = design(standardise(rows.X, mean, gain), start.basis)
        counted = Sample(columns, (rows.y - centre) / unit, rows.sizes)
        problem = BoundProblem(counted, interval, span, start.mean, delta)
        natural = start.noise * (len(prior) * len(rows) ** 0.5) ** -0.25
        found = []
        for ratio, weight in _PRIOR_GRID:
            with pace.part(0.75 / len(_PRIOR_GRID)):
                found.append(problem.minimise(ScaledPrior(natural * ratio, weight)))
        posterior = found[first_least([bound for bound, _ in found])][1]
        predictor = GaussianPredictor(
            column_mean=mean,
            column_gain=gain,
            basis=start.basis,
            mean=posterior.mean,
            deviation=posterior.deviation,
            centre=centre,
            unit=unit,
            clip_low=interval[0],
            clip_high=interval[1],
            low=y_range[0],
            high=y_range[1],
        )
        return Proposal(predictor, problem.statistics(posterior), round_up(span * unit), (_PAID,))
