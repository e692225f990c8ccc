"""`certify_draws`, with posteriors that were fitted to the rows, and with few draws."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from validity.checks import Check, every_coin, simulated
from validity.laws import LAWS, UNIT, Law
from validity.limits import Limit

_ROWS, _DRAWS, _HYPOTHESES = 100, 200, 500
_CELLS, _FAITH = 200, 0.8


def checks() -> Iterator[Check]:
    covers = ["sampled-posterior: centred-or-bennett"]
    yield fitted_to_noise("certify_draws", pb.certify_draws, covers)
    for law in LAWS:
        yield simulated("certify_draws", f"luckiest, {law.name}", partial(_luckiest, law), runs=2)
    yield every_coin("certify_draws", "only the draws vary", _few_draws, 20)


def fitted_to_noise(
    subject: str, certify: Callable[..., pb.Certificate], covers: list[str] | None = None
) -> Check:
    """A row is a cell with a coin for its label, and a hypothesis is a label for each cell.

    The posterior leans toward the labels that it saw. Every hypothesis errs half of the time.
    """

    def trial(rng: np.random.Generator, delta: float) -> Bools:
        cells, labels = rng.integers(_CELLS, size=4 * _ROWS), rng.random(4 * _ROWS) < 0.5
        votes = np.bincount(cells, 2.0 * labels - 1, _CELLS)
        chances = 0.5 + (_FAITH - 0.5) * np.sign(votes)
        draws = rng.random((_CELLS, _DRAWS)) < chances[:, None]
        losses, kl_div = draws[cells] != labels[:, None], pb.kl(chances, 0.5).sum()
        return Limit.of(certify(losses, kl_div=kl_div, loss_range=UNIT, delta=delta)).misses(0.5)

    return simulated(subject, "a posterior fitted to noise", trial, 8, covers or ())


def _luckiest(law: Law, rng: np.random.Generator, delta: float) -> Bools:
    """The posterior is uniform on the ten luckiest of many hypotheses that are equally good."""
    losses = law.draw(rng, (_ROWS, _HYPOTHESES))
    drawn = rng.choice(losses.mean(axis=0).argsort()[:10], _DRAWS)
    kl_div = np.log(_HYPOTHESES / 10)
    certificate = pb.certify_draws(losses[:, drawn], kl_div=kl_div, loss_range=UNIT, delta=delta)
    return Limit.of(certificate).misses(law.mean)


def _few_draws(bad: int, delta: float) -> Limit:
    """The posterior is its prior, and each hypothesis is right on every row or on none."""
    losses: Floats = np.broadcast_to(np.arange(20) < bad, (20_000, 20))
    return Limit.of(pb.certify_draws(losses, kl_div=0, loss_range=UNIT, delta=delta))
