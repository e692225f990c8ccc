"""The certificate of a posterior of the user's own, from the losses of draws and its KL."""

from typing import Any

from pacbayes._claims.posterior.moments import ColumnSums
from pacbayes._claims.summaries import Histogram
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_matrix, is_lazy
from pacbayes._numerics.checks import check_non_negative, check_range
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, Scope, issue
from pacbayes._results.evidence.posterior import SampledEvidence
from pacbayes._results.gate import check_confidence

_CHECKED = Remark("in-range", "Every loss lies in the range.")


def certify_draws(
    losses: Any, *, kl_div: float, loss_range: tuple[float, float], delta: float = 0.05
) -> Certificate:
    """Bound the expected loss of a posterior of your own, such as a Gaussian over weights.

    With probability at least 1 - delta, over independent rows from one source and over the draws,
    a predictor drawn from the posterior has an expected loss of at most ``bound`` on a new row.
    For a convex loss, so has the posterior's mean prediction. The posterior may have been fitted to
    these rows. The prior must have been fixed without them. That and ``kl_div`` are your word, and
    the claim says so.

    Gaffke's bound over the draws caps the posterior's mean loss and variance on these rows. The two
    go into `bounds.centred_betting` and `bounds.empirical_bennett`, and each step has its share of
    delta. With M draws the first step adds at least 4/M or so of the range, so take 1,000.

    Parameters
    ----------
    losses : list, or NumPy, pandas, Polars, PyTorch, JAX or Dask data
        Rows by draws: column j holds the loss of draw j on every row. Most samplers give the
        transpose, which would get a false bound. Draw independently, after the posterior is final,
        and keep every draw. Steps of one Markov chain will not do. If rows are related, give one
        row for each group, with its mean loss.
    kl_div : float
        KL(posterior || prior) in nats, or an upper bound on it. An estimate from draws is neither.
    loss_range, delta
        As in `certify`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(0.3, 0.1, 2000)
    >>> draws = rng.normal(y.mean(), 0.01, 1000)  # The prior is N(0, 1).
    >>> kl_div = np.log(1 / 0.01) + (0.01**2 + y.mean() ** 2 - 1) / 2
    >>> losses = np.minimum(abs(y[:, None] - draws), 1)
    >>> round(certify_draws(losses, kl_div=kl_div, loss_range=(0, 1)).bound, 2)
    0.1
    """
    check_confidence(delta)
    limits = check_range(loss_range, "loss_range")
    if (divergence := check_non_negative(kl_div, "kl_div")).size != 1:
        raise InputError("kl_div must be one number. Add up the terms of a factorised posterior.")

    def summed(rows: Any) -> ColumnSums:
        return ColumnSums.of(as_matrix(rows), limits, shortfall=False)

    if is_lazy(losses):
        from pacbayes._load.cluster import summarise

        sums = summarise(summed, losses, [])
    else:
        sums = summed(losses)
    if min(shape := (sums.n, sums.sums.shape[1])) < 2:
        raise InputError(f"losses must be rows by draws, at least 2 of each; got shape {shape}.")
    columns = sums.statistics()
    spreads = round_up(4 * columns["sample_variance"] * (sums.n - 1) / sums.n)
    evidence = SampledEvidence(
        n=sums.n,
        kl_div=divergence.item(),
        means=Histogram.of_losses(columns["risk"]).evidence(),
        variances=Histogram.of_losses(spreads.clip(max=1.0)).evidence(),
    )
    return issue(
        evidence,
        Scope(predictor="a random draw from the posterior", range=limits),
        delta=delta,
        checked=[_CHECKED],
        provenance=Provenance(data_hash=sums.fingerprint.digest()),
    )
