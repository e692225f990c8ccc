"""Certifying a trained network, and the evidence that each kind of predictor needs."""

from __future__ import annotations  # So that `help` shows short names for the types.

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from torch import nn

from pacbayes._claims.summaries import Histogram
from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats, checks
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results import MonteCarlo, PosteriorEvidence, RecursiveEvidence, RecursiveStage
from pacbayes._results.evidence.posterior import DrawEvidence
from pacbayes.torch._certified import CertifiedNetwork, Rng
from pacbayes.torch._gaussian import (
    Gaussian,
    GaussianNetwork,
    Predictor,
    Snapshot,
    keep_one,
    snapshot,
)
from pacbayes.torch._job import DRAWS, PREDICTORS, Job, Scored, Seed
from pacbayes.torch._modules import private_copy
from pacbayes.torch._readouts import Loss, Range, readout_for
from pacbayes.torch._rows import Data, Index
from pacbayes.torch._sampler import draws_per_call

_PILOT_DRAWS = 1000
_UNSEEN_PRIOR = Remark(
    "unseen-prior",
    "The prior (the module as it was wrapped, with its frozen weights and buffers, and its "
    "scales) was chosen without these rows.",
)
_UNSEEN_NETWORK = Remark("unseen", "The network was trained, tuned and chosen without these rows.")


def certify(
    network: nn.Module,
    dataset: Data,
    *,
    predictor: str = "gibbs",
    loss: Loss = "zero-one",
    y_range: Range | None = None,
    loss_range: Range | None = None,
    groups: Any = None,
    delta: float = 0.05,
    draws: int = DRAWS,
    batch_size: int = 128,
    rng: Rng = None,
    assume: Collection[str] = (),
) -> CertifiedNetwork:
    """Certify a network that is already trained. Every row of ``dataset`` is counted.

    With probability at least 1 - delta, over independent rows from one distribution and over the
    draws, the returned predictor's expected loss is at most ``certificate.bound``.

    For a `GaussianNetwork` the posterior may have trained on the rows, and the prior must not
    have. Call it once, not after every epoch. Any other module must not have seen the rows, and
    gets the hold-out bound of `pacbayes.certify`.

    Args:
        network: A `GaussianNetwork` or a plain module. It is copied, and runs on its device.
        dataset: A Dataset or a DataLoader. A row is ``(input, ..., input, target)``, or a mapping
            from the module's arguments and "labels" to their values.
        predictor: What the claim covers, for a `GaussianNetwork`.
            "draw" keeps one network from the posterior, as the result's ``module``. One pass
            scores it, and the hold-out bound pays for ln(posterior / prior) at its weights
            (Blanchard and Fleuret, 2007).
            "gibbs" draws afresh for each row. An error rate gets the PAC-Bayes-kl bound (Maurer,
            2004), and any other loss the bound of `pacbayes.certify_draws`.
            Their statistics are estimated from ``draws`` networks, for 2/7 of delta.
        loss: "zero-one" or "log" for class scores; "absolute", "squared" or "pinball@0.9" for a
            predicted value; or a function of a batch's outputs and targets.
        y_range: The limits of every possible target. Regression needs it.
        loss_range: The limits of every possible loss. A function as loss needs it.
        groups: A label for each row of the dataset. Groups then count in place of rows.
        delta: The total probability of failure.
        draws: Monte Carlo draws, for "gibbs". The default adds at most 0.005 to an error rate.
        batch_size: Rows scored at once. It sets speed and memory, and not the result.
        rng: A seed or NumPy generator for the draws. By default a fresh seed, which is recorded.
        assume: The codes of signs to overrule, as a refusal names them. The claim then states each
            assumption.
    """
    predictor, seed = checks.check_choice(predictor, "predictor", PREDICTORS), Seed.of(rng)
    readout = readout_for(loss, y_range, loss_range)
    state = snapshot(network) if isinstance(network, GaussianNetwork) else None
    if state is None and predictor == "draw":
        raise InputError(
            "A plain module has no posterior to draw from. Leave predictor out for its hold-out "
            "certificate, or pass the GaussianNetwork that was trained on these rows."
        )
    module = private_copy(network) if state is None else state.module
    job = Job(module, dataset, readout, groups, delta, draws, batch_size)
    job.overrule(module, assume, [], keeps_one=predictor == "draw")
    counted, generator = np.arange(len(job.groups)), np.random.default_rng(seed.value)
    if state is None:
        scored = _score_fixed(module, job, counted, generator)
        return job.result(scored, seed, [], [_UNSEEN_NETWORK], trained=False)
    score = score_draw if predictor == "draw" else score_gibbs
    return job.result(score(state, job, counted, generator), seed, [], [_UNSEEN_PRIOR])


def _score_fixed(module: nn.Module, job: Job, counted: Index, rng: np.random.Generator) -> Scored:
    """One pass of a network that has not seen the groups ``counted``."""
    predictor, rows = Predictor(module, None), np.sort(job.groups.rows_of(counted))
    losses = job.losses(predictor, [rows], rng)
    binary = job.metric.binary and job.groups.sizes.max() == 1
    evidence = Histogram.of_losses(job.groups.means(rows, losses)).evidence()
    return Scored(predictor, evidence, "clopper-pearson" if binary else "gaffke", counted, losses)


def score_draw(
    state: Snapshot, job: Job, counted: Index, rng: np.random.Generator, *, or_prior: bool = False
) -> Scored:
    """One draw from the posterior, scored in one pass on groups that the prior has not seen.

    With ``or_prior``, a second pass scores the prior's mean, and the lower bound wins.
    """
    candidates: list[tuple[nn.Module, float | None]] = [keep_one(state, rng)]
    if or_prior:
        candidates.append((private_copy(state.module), None))
    scored = []
    for module, ratio in candidates:
        for name in state.posterior.flattening.names:
            module.get_parameter(name).requires_grad_()  # As the user had them.
        fixed = _score_fixed(module, job, counted, rng)
        price: dict[str, Any] = {"priors": state.priors, "sample": fixed.evidence}
        evidence = DrawEvidence(log_ratio=ratio, prior_scored=or_prior, **price)
        scored.append(replace(fixed, evidence=evidence))
    return min(scored, key=lambda rival: rival.evidence.prove(rival.method, job.delta).bound)


def score_gibbs(state: Snapshot, job: Job, counted: Index, rng: np.random.Generator) -> Scored:
    """Monte Carlo draws from the posterior, on groups that the prior has not seen."""
    predictor, passes = Predictor(state.module, state.posterior), draws_per_call(state.posterior)
    rounds = job.groups.rounds(counted, job.draws, passes, rng)
    losses = job.losses(predictor, rounds, rng)
    if job.metric.binary:
        method, estimate = "pac-bayes-kl-xi", MonteCarlo(draws=job.draws)
    else:
        # The pivot comes from draws of its own, as it must not depend on the counted ones.
        pilot = job.groups.rounds(counted, min(job.draws, _PILOT_DRAWS), passes, rng)
        pivot = float(job.losses(predictor, pilot, rng).mean())
        spread = _mean_up((losses - pivot) ** 2)
        method, estimate = "auto", MonteCarlo(draws=job.draws, pivot=pivot, spread=spread)
    evidence = PosteriorEvidence(
        n=len(counted),
        risk=_mean_up(losses),
        kl_div=state.posterior.kl_from(state.prior),
        priors=state.priors,
        monte_carlo=estimate,
    )
    return Scored(predictor, evidence, method, counted, losses)


def score_stages(
    module: nn.Module,
    chain: Sequence[Gaussian],
    counted: Sequence[Index],
    gamma: float,
    job: Job,
    rng: np.random.Generator,
) -> Scored:
    """The recursive evidence. ``chain[t]`` has not seen ``counted[t]``, the next stage's groups.

    The published theorem draws one earlier network for each row. Here the three indicators are
    averaged over that draw, which leaves losses in [0, 1] with the same means, and each Monte
    Carlo draw is a fresh pair of networks.
    """
    stages: list[RecursiveStage] = []
    for (prior, posterior), groups in zip(pairwise(chain), counted, strict=True):
        # A stage's error enters the last bound with the weight w = gamma^later. The sum of
        # w / sqrt(draws) is least, for a given total, with draws in proportion to w^(2/3).
        later = len(counted) - len(stages) - 1
        draws = math.ceil(job.draws * gamma ** (2 * later / 3))
        rounds = job.groups.rounds(groups, draws, draws_per_call(posterior), rng)
        wrong = job.losses(Predictor(module, posterior), rounds, rng) > 0
        events: list[Bools] = [wrong]
        if stages:
            was_wrong = job.losses(Predictor(module, prior), rounds, rng) > 0
            events = [wrong | ~was_wrong, wrong, wrong & ~was_wrong]
        stage = RecursiveStage(
            n=len(groups),
            kl_div=posterior.kl_from(prior),
            gamma=gamma if stages else None,
            rates=tuple(_mean_up(event.astype(np.float64)) for event in events),
            draws=draws,
        )
        stages.append(stage)
    evidence = RecursiveEvidence(risk=float(wrong.mean()), stages=tuple(stages))
    predictor, losses = Predictor(module, chain[-1]), wrong.astype(np.float64)
    return Scored(predictor, evidence, "recursive", counted[0], losses)


def _mean_up(values: Floats) -> float:
    return min(round_up(math.fsum(values) / len(values)), 1.0)
