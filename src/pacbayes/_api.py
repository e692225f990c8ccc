"""The certifying functions, for data in memory or on a Dask cluster."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._claims.accumulator import announced
from pacbayes._claims.difference import certify_difference
from pacbayes._claims.judge import certify_judged
from pacbayes._claims.mean import Bounding, Subject, certify_mean
from pacbayes._claims.posterior.job import PosteriorJob
from pacbayes._claims.posterior.policies import PolicyJob
from pacbayes._errors import InputError
from pacbayes._results import Certificate, Side
from pacbayes._results.evidence import PolicyPosteriorEvidence, PosteriorEvidence
from pacbayes._statistics import arrays
from pacbayes._statistics.arrays import as_design, as_labels, as_matrix, by_column
from pacbayes._statistics.judge import JudgedTally
from pacbayes._statistics.pairs import Differences
from pacbayes._statistics.screening import Batch, Rules, screen
from pacbayes._statistics.tally import Tally


def certify(
    losses: Any,
    *,
    loss_range: tuple[float, float],
    delta: float = 0.05,
    method: str = "auto",
    groups: Any = None,
    side: Side = "upper",
    missing: str = "refuse",
    clip: bool = False,
    strata: Any = None,
    weights: Any = None,
    max_weight: float | None = None,
    max_group_size: int | None = None,
    complexity: float = 0.0,
    judge: Any = None,
    seed: int | None = None,
    policy: bool = False,
) -> Certificate:
    """Bound the expected loss of a predictor, from its losses on rows that it has never seen.

    Parameters
    ----------
    losses : list, or NumPy, pandas, Polars or Dask data
        One loss for each row. With rows by candidates, the certificate is for the candidate with
        the best bound (``.winner``), and pays for the choice.
    loss_range : (low, high)
        Limits that every possible loss keeps to. Never take them from the sample.
    delta : float
        The probability that the claim is false.
    method : str
        "gaffke" (the tightest, and the default), "clopper-pearson" (the same on 0 and 1, and the
        default for Booleans), "chernoff-kl", "maurer-pontil", "hoeffding", "betting", or
        "anytime" if you look again as rows arrive.
    groups : labels, optional
        Rows with one label are averaged into one observation, and groups weigh equally.
    side : "upper" or "lower"
        "lower" takes the values as scores, and bounds their expectation from below.
    missing : "refuse", "worst" or "drop"
        What to do with NaN. The claim records the choice.
    clip : bool
        Clip values to the range. The claim is then about the clipped loss.
    strata : labels, optional
        Fixed tasks or the like. The claim is about the plain average of their means.
    weights, max_weight : one number for each row, and the largest that any row could have
        The claim is about the weighted mean.
    max_group_size : int, optional
        The most rows that any group could have. Rows then weigh equally, and not groups.
    complexity : float
        For a predictor that was searched for on these very rows: -ln of its probability under a
        prior fixed beforehand, in nats. The bound is taken at delta / exp(complexity).
    judge : one number for each row, optional
        A judge's scores, on any scale. The losses are then people's, on a random sample of the
        rows and NaN on the others, and the claim is about those. ``missing`` applies to the judge.
    seed : int, optional
        With a judge, it repeats the draw of the few rows that calibrate it. By default it is
        fresh, and recorded. Picking the best of several seeds voids the claim.
    policy : bool
        The rows are logged decisions, and each weight is a target policy's probability of the
        decision, over the logging policy's. Such weights average 1, and need no ``max_weight``.
        The claim is about the target policy.

    Examples
    --------
    >>> certify([0] * 50, loss_range=(0, 1)).claim
    'With 95% confidence, the expected loss of this model on new rows is at most 0.05816.'
    """
    rules = Rules(loss_range, side, missing, clip, max_weight, max_group_size, policy)
    bounding, columns = Bounding(delta, method, complexity), (groups, strata, weights, judge)
    if seed is not None and judge is None:
        raise InputError("seed goes with judge. Leave it out.")
    work = partial(_tally, rules)
    if _on_dask(losses, *columns):
        from pacbayes._distributed.collections import summarise

        tally = summarise(work, losses, columns)
    else:
        tally = work(losses, *columns)
    binary = arrays.is_boolean(losses, rules.range)
    subject = Subject(names=arrays.column_names(losses), binary=binary)
    if judge is not None:
        return announced(certify_judged(tally, rules, subject, bounding, seed))
    return announced(certify_mean(tally, rules, subject, bounding))


def _tally(rules: Rules, losses: Any, *columns: Any) -> Any:
    batch = Batch(values=as_matrix(losses), design=as_design(losses, *columns))
    if batch.design.judge is not None:
        return JudgedTally.of(batch, rules, identify=True)
    return Tally.over(screen(batch, rules, identify=True))


def compare(
    first: Any,
    second: Any,
    *,
    loss_range: tuple[float, float],
    delta: float = 0.05,
    method: str = "auto",
    groups: Any = None,
    side: Side = "upper",
    missing: str = "refuse",
    clip: bool = False,
    strata: Any = None,
    weights: Any = None,
    max_weight: float | None = None,
    max_group_size: int | None = None,
    tolerance: float | None = None,
) -> Certificate:
    """Bound the expected loss of one predictor minus that of another, from the same rows.

    A bound below zero shows that the first is better; with ``side="lower"`` the values are scores,
    and a bound above zero does. The bound is that of `certify`, whose other arguments these are,
    on the differences. It is one-sided, so decide which predictor comes first before you look.

    ``.comparison.verdict`` needs no such decision. It says that the first is "better", "worse",
    "within tolerance" of the second, or that this is "undecided".

    >>> result = compare([0] * 100, [0, 0, 0, 1] * 25, loss_range=(0, 1))
    >>> result.bound < 0, result.comparison.verdict
    (True, 'better')
    """
    rules = Rules(loss_range, side, missing, clip, max_weight, max_group_size)
    bounding, columns = Bounding(delta, method), (second, groups, strata, weights)
    work = partial(_differences, rules)
    if hasattr(first, "__dask_graph__"):
        from pacbayes._distributed.collections import summarise

        tallies = summarise(work, first, columns)
    else:
        tallies = work(first, *columns)
    subject = Subject(predictor="the first model minus the second")
    return announced(certify_difference(tallies, rules, subject, bounding, tolerance))


def _differences(rules: Rules, first: Any, second: Any, *columns: Any) -> Differences:
    arrays.require_aligned(first, second, "first and second")
    for column in columns:
        arrays.require_aligned(second, column, "second and groups")
    pair = as_matrix(first, "first"), as_matrix(second, "second")
    if pair[0].shape != pair[1].shape or pair[0].shape[1] != 1:
        raise InputError(
            "first and second must each have one value for each of the same rows, "
            f"got shapes {pair[0].shape} and {pair[1].shape}."
        )
    batch = Batch(
        values=np.hstack(pair),
        design=as_design(first, *columns),
        where=lambda row, column: f"{('first', 'second')[column]}, row {row} (counting from 0)",
    )
    return Differences.over(screen(batch, rules, identify=True))


def certify_posterior(
    losses: Any,
    *,
    loss_range: tuple[float, float],
    posterior: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    delta: float = 0.05,
    method: str = "auto",
    groups: Any = None,
    side: Side = "upper",
    weights: Any = None,
    policy: bool = False,
) -> Certificate:
    """Bound the expected loss of a predictor drawn at random from a posterior over the columns.

    For a convex loss, the bound also covers the posterior's weighted average of the predictions.

    Parameters
    ----------
    losses : list, or NumPy, pandas, Polars or Dask data
        Rows by predictors. The predictors must have been fixed before the rows were seen.
    posterior : weights, optional
        It may depend on the rows. Without it, the one that minimises the bound is found; the
        certificate holds it as ``.posterior``.
    prior : weights, optional
        It must not depend on the rows. The default is uniform.
    method : str
        The default, "betting-or-bennett", takes the better of two bounds and pays for both. The
        others are "pac-bayes-kl", "pac-bayes-kl-xi", "empirical-bernstein", "empirical-bennett",
        "kl-or-bennett", "coin-betting", "catoni", "lambda", "anytime-kl", "unexpected-bernstein",
        "split-kl", "mcallester" and "kl-relaxed".
    weights, policy : rows by policies, and True
        For a posterior over policies. ``losses`` then holds the logged decisions' values, and each
        column of weights is as in `certify`. Without weights, ``losses`` holds rows by policies of
        scores times their weights; the scores' range must start at 0. The method is
        "log-smoothing", which needs no limit on the weights.
    loss_range, delta, groups, side
        As in `certify`.

    Examples
    --------
    >>> losses = [[0, 1]] * 900 + [[1, 0]] * 100
    >>> certify_posterior(losses, loss_range=(0, 1)).posterior.round(3).tolist()
    [1.0, 0.0]
    """
    if weights is not None and not policy:
        raise InputError("A posterior takes weights only for policies. Pass policy=True.")
    (PolicyPosteriorEvidence if policy else PosteriorEvidence).method_named(method)
    table, beside = (losses, None) if weights is None else (weights, losses)
    posterior, prior = by_column(posterior, table, "posterior"), by_column(prior, table, "prior")
    if lazy := _on_dask(table, beside, groups):
        from pacbayes._distributed.collections import count_columns, summarise

    matrix = table if lazy else as_matrix(table, "losses" if weights is None else "weights")
    columns = count_columns(table) if lazy else matrix.shape[1]
    job = PosteriorJob.checked(columns, loss_range, posterior, prior, delta, method, side)
    if policy:
        own, others = PolicyJob(job, weighted=weights is not None), (beside, groups)
        sums = summarise(own.sums, table, others) if lazy else own.sums(table, *others)
        return announced(own.certificate(sums))
    if not lazy:
        return announced(job.run(matrix, as_labels(groups, losses)))
    sums = summarise(partial(_sums, job), losses, [groups])
    return announced(job.from_sums(sums) if groups is None else job.from_groups(sums))


def _sums(job: PosteriorJob, losses: Any, groups: Any) -> Any:
    matrix, labels = as_matrix(losses), as_labels(groups, losses)
    return job.sums(matrix) if labels is None else job.group_sums(matrix, labels)


def _on_dask(losses: Any, *columns: Any) -> bool:
    lazy = hasattr(losses, "__dask_graph__")
    if not lazy and any(hasattr(column, "__dask_graph__") for column in columns):
        raise InputError(
            "The groups, weights or judge's scores are a Dask collection and the losses are not, "
            "or the reverse. Call .compute() on that one."
        )
    return lazy
