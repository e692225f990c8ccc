"""The PyTorch certificates, against the true risk of the very predictor that each returns.

A row is one of a few cells, and its label is 1 with a chance that the cell sets. One feature tells
whether that chance is high, and the others name the cell, so a network can both learn and
memorise. The risk is a sum over the cells: exact for a fixed network, and with an error of about
0.005 for a random one.
"""

from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

import pacbayes.torch as pbt
from pacbayes._numerics import Bools
from pacbayes.torch import _fit
from validity.checks import Check, simulated
from validity.limits import Limit

_CELLS, _ROWS, _RUNS, _REPEATS = 40, 80, 24, 50
_SIGNAL = torch.arange(_CELLS) % 2 * 2.0 - 1
_FEATURES = torch.column_stack([_SIGNAL, torch.eye(_CELLS)])
# Under "rare errors" a sample should hold just over two, so two in three samples show too few.
LAWS = {
    name: 0.5 + strength * _SIGNAL
    for name, strength in {"noise": 0.0, "signal": 0.295, "rare errors": 0.474}.items()
}

Learner = Callable[..., pbt.CertifiedNetwork]


def checks() -> Iterator[Check]:
    for subject, (learner, law) in LEARNERS.items():
        yield simulated(
            subject, law, partial(_trial, learner, law), _RUNS, _COVERS.get(subject, ())
        )


def _trial(learner: Learner, law: str, rng: np.random.Generator, delta: float) -> Bools:
    seed = int(rng.integers(2**31))
    torch.manual_seed(seed)
    cells = torch.randint(_CELLS, (_ROWS,))
    rows = TensorDataset(_FEATURES[cells], torch.bernoulli(LAWS[law][cells]))
    module = nn.Linear(_CELLS + 1, 1)
    nn.init.constant_(module.weight[:, 0], 0.5)  # A hint of the signal, as from pretraining.
    result = learner(module, rows, delta=delta, rng=seed)
    # A class, or a value in [0, 1]: either way the loss is its distance from the label.
    said = result.predict(_FEATURES.repeat(_REPEATS, 1), batch_size=_CELLS * _REPEATS, rng=seed + 1)
    said = said.view(_REPEATS, _CELLS).double().mean(dim=0)
    risk = (said * (1 - LAWS[law]) + (1 - said) * LAWS[law]).mean()
    return Limit.of(result.certificate).misses(float(risk))


def _memorised(module: nn.Linear, rows: TensorDataset, **options: object) -> pbt.CertifiedNetwork:
    """A posterior that moves each cell's weight toward the labels that the cell was seen with."""
    network, (x, y) = pbt.GaussianNetwork(module, prior_scale=10.0), rows.tensors
    with torch.no_grad():
        network._shift[1:-1] = 0.8 * ((2 * y - 1) @ x[:, 1:]).sign()
        network._log_ratio[[0, -1]] = -2.0
    return pbt.certify(network, rows, **options)


def _overfitted(module: nn.Linear, rows: TensorDataset, **options: object) -> pbt.CertifiedNetwork:
    """`fit`, with a posterior that ignores its KL. The bound must hold for that one too."""
    with (
        mock.patch.object(_fit, "BoundObjective", lambda *_: _fit._mean_loss),
        mock.patch.object(_fit, "_FAST_RATE", 0.5),
    ):
        settings = {"prior_share": 0, "prior_scale": 1.0, "epochs": 3}
        return pbt.fit(module, rows, predictor="draw", **settings, **options)


_QUICK = {"epochs": 3, "batch_size": 40, "prior_scale": 0.3}
_FIT = partial(pbt.fit, prior_share=0.5, prior_epochs=4, learning_rate=0.3, **_QUICK)
LEARNERS: dict[str, tuple[Learner, str]] = {
    "torch.certify, plain": (pbt.certify, "rare errors"),
    "torch.certify, Gibbs": (partial(_memorised, draws=400), "noise"),
    "torch.certify, one draw": (partial(_memorised, predictor="draw"), "noise"),
    "torch.fit": (partial(_FIT, draws=400), "signal"),
    "torch.fit, regression": (partial(_FIT, draws=400, loss="absolute", y_range=(0, 1)), "signal"),
    "torch.certify, one draw, regression": (
        partial(_memorised, predictor="draw", loss="absolute", y_range=(0, 1)),
        "noise",
    ),
    "torch.fit, one draw": (partial(_FIT, predictor="draw"), "signal"),
    "torch.fit, one overfitted draw": (_overfitted, "noise"),
    "torch.fit_recursive": (partial(pbt.fit_recursive, stages=2, draws=400, **_QUICK), "signal"),
}
_COVERS = {
    "torch.certify, one draw": ["draw: clopper-pearson"],
    "torch.certify, one draw, regression": ["draw: gaffke"],
    "torch.fit_recursive": ["recursive: recursive"],
}
