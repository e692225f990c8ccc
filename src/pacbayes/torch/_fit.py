"""The whole job in one call: split, train on a bound, certify."""

from __future__ import annotations  # So that `help` shows short names for the types.

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._learn import splits
from pacbayes._numerics import checks
from pacbayes._remarks import Remark
from pacbayes.torch import bounds
from pacbayes.torch._certified import CertifiedNetwork, Rng
from pacbayes.torch._certify import score_draw, score_gibbs, score_stages
from pacbayes.torch._gaussian import GaussianNetwork, continued_from, snapshot
from pacbayes.torch._job import DRAWS, PREDICTORS, Job, Scored, Seed
from pacbayes.torch._kl import upper_inverse
from pacbayes.torch._modules import diverged, private_copy
from pacbayes.torch._readouts import Loss, Range, readout_for
from pacbayes.torch._rows import Data, Groups, Index
from pacbayes.torch._trainer import Checkpoint, Phase, Trainer

Bound: TypeAlias = Callable[..., Tensor]

_BOUNDS = {name.replace("_", "-"): getattr(bounds, name) for name in bounds.__all__}
_BOUNDS |= {"kl": bounds.pac_bayes_kl, "lambda": bounds.pac_bayes_lambda}
_WITH_VARIANCE = (bounds.bernstein, bounds.empirical_bernstein, bounds.empirical_bennett)
_UNSEEN_MODULE = Remark(
    "unseen-module",
    "The module as it was passed in, with its frozen weights and buffers, and every setting of "
    "the recipe were chosen without the rows of this dataset.",
)
# Posteriors move in units of the prior's scale, so one rate serves every module.
_POSTERIOR_RATE = 0.03
_FAST_RATE, _FAST_BATCH = 0.1, 128


def fit(
    module: nn.Module,
    dataset: Data,
    *,
    predictor: str = "gibbs",
    loss: Loss = "zero-one",
    y_range: Range | None = None,
    loss_range: Range | None = None,
    groups: Any = None,
    delta: float = 0.05,
    objective: str | Bound = "kl",
    prior_share: float = 0.7,
    prior_scale: float | Sequence[float] | None = None,
    prior_epochs: int | None = None,
    epochs: int | None = None,
    learning_rate: float = 1e-3,
    batch_size: int = 128,
    draws: int = DRAWS,
    checkpoint: str | Path | None = None,
    rng: Rng = None,
    assume: Collection[str] = (),
) -> CertifiedNetwork:
    """Train a prior on some rows and a posterior on the others, and certify it on those others.

    With probability at least 1 - delta over independent rows from one distribution and over the
    draws, the returned predictor has an expected loss of at most ``certificate.bound``. Neither
    the module nor any setting may have been trained or tuned on these rows. ``certify`` gives the
    bounds and their sources, and explains the arguments that are not listed here.

    Args:
        module: The starting point, which is copied. Training runs on its device.
        predictor: "gibbs" for a network that is drawn afresh for each row, or "draw" for one
            plain module. If the prior was trained, "draw" also scores the prior's mean, gives
            each of the two half of delta, and keeps the one with the lower bound.
        objective: The function of `pacbayes.torch.bounds` that the posterior minimises, or its
            name. It does not change which bound the certificate uses.
        prior_share: The share of rows that train the prior's mean and buffers, and are not
            counted. With 0 the module as given is the prior's mean, and the posterior
            trains twice: first with the margin discounted, then on the bound itself.
        prior_scale: As for ``GaussianNetwork``.
        prior_epochs: Passes over the prior's rows. By default at least 10, and 500 steps.
        epochs: Passes of the posterior over the counted rows, with the same default.
        learning_rate: Adam's first step size for the prior.
        batch_size: Rows in a step of training, and in a batch of scoring.
        checkpoint: A file that is written after every epoch. The same call resumes from it.
        rng: A seed or NumPy generator, for everything but the module's initial weights. By
            default a fresh seed, which is recorded.
    """
    share = float(checks.check_between(prior_share, "prior_share"))
    checks.check_above(learning_rate, "learning_rate", 0)
    prior_epochs, epochs = _epochs(prior_epochs, "prior_epochs"), _epochs(epochs, "epochs")
    predictor = checks.check_choice(predictor, "predictor", PREDICTORS)
    bound, readout = _bound_for(objective), readout_for(loss, y_range, loss_range)
    GaussianNetwork(module, prior_scale=prior_scale)  # Refuse now, not after training the prior.
    job = Job(module, dataset, readout, groups, delta, draws, batch_size)
    total, noun = len(job.groups), job.groups.noun
    cut = math.ceil(share * total)
    if total - cut < 2:
        raise InputError(
            f"Too few {noun}: prior_share={share:g} leaves {total - cut} of {total} for the "
            f"bound, which needs at least 2. Lower it, or add {noun}."
        )
    recipe: dict[str, Any] = {"recipe": "fit", "predictor": predictor, "objective": bound.__name__}
    recipe |= {"prior_share": share, "prior_scale": np.asarray(prior_scale).tolist()}
    recipe |= {"prior_epochs": prior_epochs, "epochs": epochs}
    recipe |= {"learning_rate": float(learning_rate)}
    trainer, finish = _start(job, module, recipe, checkpoint, rng, assume, is_split=bool(cut))
    if cut:
        first = trainer.order[:cut]
        phase = Phase("prior", first, readout.ordinary, _mean_loss, learning_rate, prior_epochs)
        trainer.run(trainer.module, phase)
        job.require_usable(trainer.module)
    network, counted = GaussianNetwork(trainer.module, prior_scale=prior_scale), trainer.order[cut:]
    weights, rate = _schedule(predictor, job.batch_size, trained_prior=bool(cut))
    for name, weight in weights.items():
        aim = BoundObjective(network, job.groups, len(counted), job.delta, weight, bound)
        trainer.run(network, Phase(name, counted, readout.bounded, aim, rate, epochs))
    if predictor == "draw":
        return finish(score_draw(snapshot(network), job, counted, trainer.rng, or_prior=bool(cut)))
    return finish(score_gibbs(snapshot(network), job, counted, trainer.rng))


def fit_recursive(
    module: nn.Module,
    dataset: Data,
    *,
    groups: Any = None,
    delta: float = 0.05,
    stages: int = 8,
    gamma: float = 0.5,
    prior_scale: float | None = None,
    epochs: int | None = None,
    batch_size: int = 128,
    draws: int = DRAWS,
    checkpoint: str | Path | None = None,
    rng: Rng = None,
    assume: Collection[str] = (),
) -> CertifiedNetwork:
    """Train and certify a classifier by Recursive PAC-Bayes, in which every row is counted.

    The shuffled rows are cut into chunks that double in size. Stage t trains on the first t
    chunks, with the posterior of stage t - 1 as its prior, and is scored on chunk t and all later
    ones. The claim and its conditions are those of ``fit``, for the zero-one loss. Buffers keep
    the values that the module comes with, since the first stage counts every row.

    Source: Wu, Zhang, Cherief-Abdellatif and Seldin, "Recursive PAC-Bayes", 2024, Theorem 5.

    Args:
        stages: The number of chunks. The last holds half of the rows.
        gamma: The weight, in (0, 1), that each stage's bound gives to the one before.
        prior_scale: The standard deviation of the first prior, whose mean is ``module``. The
            default, three times the median size of its trainable weights, suits an untrained one.
        epochs: Passes of each stage over its rows. By default at least 10, and 500 steps.
        draws: Monte Carlo draws for the last stage. Earlier stages weigh less and get fewer.

    The other arguments are those of ``fit``.
    """
    stages, epochs = int(checks.check_count(stages, "stages")), _epochs(epochs, "epochs")
    gamma = float(checks.check_inside_unit(gamma, "gamma"))
    if prior_scale is not None and checks.check_above(prior_scale, "prior_scale", 0).ndim:
        raise InputError("prior_scale must be one number: the recursion has no grid of priors.")
    GaussianNetwork(module)  # Refuse now, not after reading the rows.
    readout = readout_for("zero-one", None)
    job = Job(module, dataset, readout, groups, delta, draws, batch_size)
    if stages > (most := len(job.groups).bit_length()):
        raise InputError(
            f"Too few {job.groups.noun}: {len(job.groups)} can be halved into {most} stages, "
            f"not {stages}. Lower stages."
        )
    recipe: dict[str, Any] = {"recipe": "fit_recursive", "stages": stages, "gamma": gamma}
    recipe |= {"prior_scale": np.asarray(prior_scale).tolist(), "epochs": epochs}
    trainer, finish = _start(job, module, recipe, checkpoint, rng, assume, is_split=stages > 1)
    module, order = trainer.module, trainer.order
    first = snapshot(GaussianNetwork(module, prior_scale=prior_scale or _natural_scale(module)))
    chain, counted, seen = [first.prior], [], 0
    for later in reversed(range(stages)):
        counted.append(order[seen:])
        network, seen = continued_from(module, chain[-1]), len(order) >> later
        # A stage's margin enters the last bound times gamma^later, and its gain in risk survives
        # only in part. The square root weighs the one against the other.
        weight, share = gamma ** (later / 2), job.delta / (3 * stages)
        aim = BoundObjective(network, job.groups, len(counted[-1]), share, weight)
        name = f"posterior of stage {stages - later}"
        phase = Phase(name, order[:seen], readout.bounded, aim, _POSTERIOR_RATE, epochs)
        trainer.run(network, phase)
        chain.append(snapshot(network).posterior)
    return finish(score_stages(first.module, chain, counted, gamma, job, trainer.rng))


def _start(
    job: Job,
    module: nn.Module,
    recipe: Mapping[str, object],
    path: str | Path | None,
    rng: Rng,
    assume: Collection[str],
    *,
    is_split: bool,
) -> tuple[Trainer, Callable[[Scored], CertifiedNetwork]]:
    """Refuse the signs, and begin or resume a run. The function ends it in a certificate.

    ``is_split`` says that the shuffle decides which rows a prior sees.
    """
    checkpoint, module = Checkpoint(path), private_copy(module)
    rows, targets = splits.examined_rows(len(job.groups.codes), job.groups.codes), job.rows.targets
    table = pl.DataFrame({"rows": job.rows.digests, "targets": targets})[rows]
    seed = replace(Seed.of(rng), salt=splits.salt_for(table, rows) if is_split else ())
    if checkpoint.seed and (rng is None or checkpoint.seed.value == seed.value):
        seed = checkpoint.seed
    signs = splits.signs_in_order(table, seed.salt, given=seed.given)
    job.overrule(module, assume, signs, keeps_one=recipe.get("predictor") == "draw")
    checked, declared = splits.seed_remarks(seed.salt, given=seed.given) if is_split else ([], [])
    finish = partial(job.result, seed=seed, checked=checked, declared=[_UNSEEN_MODULE, *declared])
    return Trainer(job, module, seed, checkpoint, recipe), finish


def _bound_for(objective: str | Bound) -> Bound:
    """A function of `pacbayes.torch.bounds`, given as itself or by name."""
    if callable(objective) and objective in _BOUNDS.values():
        return objective
    bound: Bound = _BOUNDS[checks.check_choice(str(objective), "objective", _BOUNDS)]
    return bound


def _mean_loss(losses: Tensor, _: Index) -> Tensor:
    """The objective of a prior."""
    return losses.mean()


@dataclass(frozen=True)
class BoundObjective:
    """The smoothed risk plus ``weight`` times the bound's margin, summed over the n groups."""

    network: GaussianNetwork
    groups: Groups
    n: int
    delta: float
    weight: float
    bound: Bound = bounds.pac_bayes_kl

    def __call__(self, losses: Tensor, rows: Index) -> Tensor:
        weights = torch.tensor(self.groups.weights(rows), device=losses.device)
        risk, kl_div = (weights * losses).mean().clamp(0, 1), self.network.kl()
        if not (risk + kl_div).isfinite():
            raise diverged("the loss or the KL is NaN or infinite")
        delta = self.delta / len(self.network._grid)
        if self.bound is bounds.pac_bayes_kl:  # The same in a third of the time, to first order.
            budget = (kl_div + math.log(2 * math.sqrt(self.n) / delta)) / self.n
            value = upper_inverse(risk, budget, steps=1)
        elif self.bound in _WITH_VARIANCE:  # For bernstein it stands in for the true variance.
            variance = (weights * (losses - risk).square()).sum() / max(len(rows) - 1, 1)
            value = self.bound(risk, variance.clamp_max(0.25), kl_div, self.n, delta)
        else:
            value = self.bound(risk, kl_div, self.n, delta)
        # A bound of 1 has no slope, so McAllester's margin leads the posterior back.
        margin = value - risk if value < 1 else ((kl_div + 1) / (2 * self.n)).sqrt()
        return self.n * (risk + self.weight * margin)


def _schedule(
    predictor: str, batch_size: int, *, trained_prior: bool
) -> tuple[dict[str, float], float]:
    """The weight of the bound's margin in each phase of the posterior, and the learning rate.

    Around untrained weights, staying at the prior is a local minimum of the bound. A first phase
    in which KL is cheap gets the posterior out of it.
    """
    if trained_prior:
        return {"posterior": 1.0}, _POSTERIOR_RATE
    if predictor == "gibbs":
        return {"rough posterior": 0.1, "posterior": 1.0}, _POSTERIOR_RATE
    # It has far to go, so a higher rate gives a lower bound. The noise of small batches costs KL.
    rate = _FAST_RATE * math.sqrt(min(batch_size / _FAST_BATCH, 1))
    return {"rough posterior": 0.4, "posterior": 1.0}, rate


def _natural_scale(module: nn.Module) -> float:
    sizes = torch.cat([x.detach().abs().flatten() for x in module.parameters() if x.requires_grad])
    return 3 * float(sizes[sizes > 0].median()) if sizes.any() else 0.1


def _epochs(value: int | None, name: str) -> int | None:
    return None if value is None else int(checks.check_count(value, name))
