"""Scoring a network on the counted groups, and the evidence that each kind of claim needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from torch import nn

from pacbayes._numerics.rounding import round_up
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results import (
    Evidence,
    MonteCarlo,
    PosteriorEvidence,
    RecursiveEvidence,
    RecursiveStage,
    SampleEvidence,
)
from pacbayes._results.evidence.draw import DrawEvidence
from pacbayes._statistics.summary import Summary
from pacbayes.torch._data.batches import Index
from pacbayes.torch._job import Job
from pacbayes.torch._network import Snapshot
from pacbayes.torch._running.draw import keep_one
from pacbayes.torch._running.modules import private_copy
from pacbayes.torch._running.predictors import Gaussian, Predictor
from pacbayes.torch._running.sampler import draws_per_call

_PILOT_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Scored:
    """A predictor, and the evidence from its ``losses`` in [0, 1] on ``rows``."""

    predictor: Predictor
    evidence: Evidence
    method: str
    rows: Index
    losses: Floats


def score_fixed(module: nn.Module, job: Job, counted: Index, rng: np.random.Generator) -> Scored:
    """One pass of a network that has not seen the groups ``counted``."""
    predictor, rows = Predictor(module, None), np.sort(job.groups.rows_of(counted))
    losses = job.losses(predictor, [rows], rng)
    binary = job.readout.metric.binary and job.groups.sizes.max() == 1
    evidence = Summary.of(job.groups.means(rows, losses)).evidence()
    return Scored(predictor, evidence, "clopper-pearson" if binary else "gaffke", rows, losses)


def score_draw(
    state: Snapshot, job: Job, counted: Index, rng: np.random.Generator, *, or_prior: bool = False
) -> Scored:
    """One draw from the posterior, scored in one pass on groups that the prior has not seen.

    With ``or_prior``, a second pass scores the prior's mean, and the lower bound wins.
    """
    module, log_ratio = keep_one(state.module, state.prior, state.posterior, rng)
    candidates: list[tuple[nn.Module, float | None]] = [(module, log_ratio)]
    if or_prior:
        candidates.append((private_copy(state.module), None))
    scored = []
    for module, ratio in candidates:
        for name in state.posterior.flattening.names:
            module.get_parameter(name).requires_grad_()  # As the user had them.
        fixed = score_fixed(module, job, counted, rng)
        assert isinstance(fixed.evidence, SampleEvidence)
        evidence = DrawEvidence(
            log_ratio=ratio, priors=state.priors, prior_scored=or_prior, sample=fixed.evidence
        )
        scored.append(replace(fixed, evidence=evidence))
    return min(scored, key=lambda one: one.evidence.prove(one.method, job.delta).bound)


def score_gibbs(state: Snapshot, job: Job, counted: Index, rng: np.random.Generator) -> Scored:
    """Monte Carlo draws from the posterior, on groups that the prior has not seen."""
    predictor, passes = Predictor(state.module, state.posterior), draws_per_call(state.posterior)
    rounds = job.groups.rounds(counted, job.draws, passes, rng)
    losses = job.losses(predictor, rounds, rng)
    if job.readout.metric.binary:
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
    return Scored(predictor, evidence, method, np.concatenate(rounds), losses)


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
    return Scored(predictor, evidence, "recursive", np.concatenate(rounds), losses)


def _mean_up(values: Floats) -> float:
    return min(round_up(math.fsum(values) / len(values)), 1.0)
