"""`ece` on laws where a sample hides a miscalibration, or shows one that is not there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Floats
from validity.audits import each_side
from validity.checks import Check, simulated
from validity.truths import calibration_error

_CENTRES = np.linspace(0.05, 0.95, 10)
# The probabilities that are said, how often each is, the true chance at each, and the rows.
_LAWS = {
    "a rare confident error": ([0.0, 1.0], [0.5, 0.5], [0.0, 0.98], 60),
    "a rare bin that is all wrong": ([0.01, 0.99], [0.985, 0.015], [0.01, 0.0], 100),
    "far off, in turns": (_CENTRES, [0.1] * 10, [0.9, 0.0] * 5, 600),
    "all but calibrated": (_CENTRES, [0.1] * 10, _CENTRES + 0.001, 300),
}


def checks() -> Iterator[Check]:
    for name, (*law, rows) in _LAWS.items():
        for design in ("rows", "groups"):
            trial = partial(_trial, *map(np.array, law), rows, design == "groups")
            yield simulated("audit, calibration error", f"{name}, {design}", trial, runs=4)


def _trial(
    said: Floats,
    shares: Floats,
    chances: Floats,
    n: int,
    grouped: bool,
    rng: np.random.Generator,
    delta: float,
) -> Any:
    """A group is two draws, each in many copies if the first was right."""
    drawn = rng.choice(len(said), n, p=shares)
    y, rows = rng.random(n) < chances[drawn], np.arange(n)
    if grouped:
        rows = np.repeat(rows, np.repeat(1 + 7 * (y == (said[drawn] > 0.5))[::2], 2))
    options = {"groups": rows // 2} if grouped else {}
    audit = partial(pb.audit, 1 * y[rows], said[drawn][rows], **options)
    return each_side(audit, {"ece": calibration_error(chances, said, shares)}, delta)
