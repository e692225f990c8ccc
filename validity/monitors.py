"""The monitor on streams whose expected loss is exactly its limit, so that any alarm is false.

With no margin, a monitor raises the alarm when the mean so far is above the limit. With half the
margin it needs half the logarithm of the evidence.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from validity.checks import Check, simulated
from validity.laws import LAWS, UNIT, Law

_BATCHES, _ROWS = 4, 100


def checks() -> Iterator[Check]:
    for law in LAWS:
        for subject, draw in {"monitor": _plain, "monitor, sorted batches": _sorted}.items():
            yield simulated(
                subject, law.name, partial(_trial, law.mean, partial(draw, law)), runs=3
            )
    yield simulated(
        "monitor, dependent rows", "mean 0.3", partial(_trial, 0.3, _dependent), runs=16
    )


def _plain(law: Law, rng: np.random.Generator) -> Floats:
    return law.draw(rng, (_BATCHES, _ROWS))


def _sorted(law: Law, rng: np.random.Generator) -> Floats:
    return np.sort(_plain(law, rng))[:, :: rng.choice([1, -1])]


def _dependent(rng: np.random.Generator) -> Floats:
    """After a loss the next is 0 or 1, and after none it is 0 or 0.4."""
    losses = [0.0]
    for chance in rng.random(_BATCHES * _ROWS):
        top = 1.0 if losses[-1] else 0.4
        losses.append(top * (chance < 0.3 / top))
    return np.reshape(losses[1:], (_BATCHES, _ROWS))


def _trial(
    limit: float, draw: Callable[..., Floats], rng: np.random.Generator, delta: float
) -> Bools:
    batches = draw(rng)

    def alarmed(level: float) -> bool:
        monitor = pb.Monitor(limit, loss_range=UNIT, delta=level)
        return any(monitor.update(batch, in_order=True).alarm for batch in batches)

    above = np.cumsum((batches - limit).sum(axis=1)).max() > 0
    return np.array([alarmed(delta), above, alarmed(math.sqrt(delta)), alarmed(4 * delta)])
