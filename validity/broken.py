"""Wrong methods that are none of the three mutants. The suite must catch each."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.special import ndtri
from sklearn.tree import DecisionTreeRegressor

import pacbayes as pb
from pacbayes._numerics import Floats
from pacbayes._results.evidence.lists import Listing
from pacbayes.bounds import _smooth
from validity import certifiers, formulas, gaps, learners, lists, orders, smooth
from validity.checks import Check, simulated
from validity.designs import design_named
from validity.laws import SPIKES, UNIT, bernoulli
from validity.populations import COINS


def checks() -> Iterator[Check]:
    coin, noise = bernoulli(0.3), learners.NOISE
    yield formulas.on_noise("drops the KL term", coin, _without_kl)
    yield formulas.enumerated("takes the range from the sample", SPIKES, _sample_range)
    yield formulas.enumerated("vote without its factor of 2", bernoulli(0.9), pb.bounds.catoni)
    yield formulas.looking_again("is not an anytime bound", pb.bounds.clopper_pearson)
    yield certifiers.of_losses("skips the union bound", coin, _without_union, (40, 500), runs=40)
    for subject, name, runs in (
        ("counts a group's rows", "groups of a declared size", 90),
        ("ignores the weights", "weights", 20),
    ):
        yield certifiers.sampled(subject, COINS, design_named(COINS, name), _plain, runs)
    yield certifiers.lone_row("takes fixed tasks for a random draw", pb.certify)
    yield certifiers.searched("searches for free", "noise", "rows", _plain, runs=10)
    fixed = partial(mock.patch.object, Listing, "bound", _as_if_fixed)
    yield lists.lured("takes a list that groups decide as fixed", 1, 36, fixed)
    yield from orders.wrong_methods()
    normal = partial(mock.patch.object, _smooth, "_reach", _without_unseen_values)
    yield smooth.broken("expands a function of means with normal tails", normal)
    yield gaps.opposed("takes shared groups for independent", gaps.without_overlaps)
    yield gaps.spiked("takes a gap's range from the sample", gaps.with_sample_range)
    memorised = partial(learners.trained, _on_training_rows, noise, noise.shuffled, 200, np.abs)
    yield simulated("scores its training rows", noise.name, memorised, runs=5)


def _without_kl(risk: Floats, n: Floats, delta: float) -> Any:
    return pb.bounds.catoni(risk, 0.0, n, delta)


def _without_union(losses: Floats, **options: Any) -> pb.Certificate:
    return pb.certify(losses[:, losses.mean(axis=0).argmin()], **options)


def _plain(losses: Floats, side: Any = "upper", **options: Any) -> pb.Certificate:
    return pb.certify(losses, loss_range=options["loss_range"], side=side, delta=options["delta"])


def _as_if_fixed(_: Listing, evidence: Any, method: str, delta: float, together: int = 0) -> float:
    return evidence.prove(method, delta / max(together, 1)).bound


def _without_unseen_values(total: Any, sums: Any, _: Any, __: Any, level: Any) -> Any:
    return -ndtri(level) * np.sqrt(sums[0]) / total


def _sample_range(losses: Floats, delta: float) -> Any:
    return losses.max() * pb.bounds.gaffke(losses / losses.max(), delta)


def _on_training_rows(_: Any, X: Floats, y: Floats, __: Any, delta: float) -> Any:
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    return pb.certify(np.abs(model.predict(X) - y), loss_range=UNIT, delta=delta), model.predict
