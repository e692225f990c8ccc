"""Every estimator, against the exact risk of the very predictor that it returns.

On the laws with signal a learner really learns, and on noise a flexible one memorises. A mutant
with no margin needs a steady learner: an average of unsteady ones beats their observed loss.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pacbayes as pb
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._results.evidence import VoteEvidence
from validity.checks import Check, simulated
from validity.laws import UNIT
from validity.limits import Limit

# Takes a law, a sample's X, y and groups, and delta. Gives a certificate and the covered predictor.
Learner = Callable[..., tuple[pb.Certificate, Callable[[Floats], Any]]]
Loss = Callable[[Floats], Floats]

_POPULATION = 2000


@dataclass(frozen=True)
class Sample:
    """Positions in a task's rows, and each one's group if there are groups."""

    rows: Ints
    groups: Ints | None = None


Sampling = Callable[[np.random.Generator, int], Sample]


@dataclass(frozen=True, eq=False)
class Task:
    """Rows that are all equally likely, and ways to sample them with replacement.

    ``depth`` is that of the trees that learn it, and ``seed`` the one for every sample.
    """

    name: str
    X: Any
    y: Any
    depth: int | None = None
    seed: int | None = None

    def shuffled(self, rng: np.random.Generator, n: int) -> Sample:
        return Sample(rng.integers(len(self.y), size=n))

    def sorted(self, rng: np.random.Generator, n: int) -> Sample:
        rows = self.shuffled(rng, n).rows
        return Sample(rows[np.argsort(self.y[rows], kind="stable")])

    def stratified(self, rng: np.random.Generator, n: int) -> Sample:
        """Exactly n/10 rows from each tenth of the targets, one tenth after the other."""
        tenths = np.argsort(self.y, kind="stable").reshape(10, -1)
        return Sample(np.concatenate([rng.choice(tenth, n // 10) for tenth in tenths]))

    def grouped(self, sizes: Ints, rng: np.random.Generator, n: int) -> Sample:
        """n groups, each of as many copies of one row as ``sizes`` says for that row."""
        rows = self.shuffled(rng, n).rows
        groups = rng.permutation(np.repeat(np.arange(n), sizes[rows]))
        return Sample(rows[groups], groups)

    def settings(self, delta: float) -> dict[str, Any]:
        """Rows are drawn with replacement, so their copies are separate observations."""
        return {"delta": delta, "random_state": self.seed, "assume": "copied-rows"}


_rng = np.random.default_rng(0)
_X = np.column_stack([np.arange(_POPULATION) % 2, _rng.random((_POPULATION, 2))])
_RARE = _rng.permutation(_POPULATION) < 0.1 * _POPULATION
_STEP = 0.2 * _X[:, 0] + 0.3 * _rng.random(_POPULATION)
_SLOPE = np.clip(0.1 + 0.2 * _X[:, 0] + 0.5 * _X[:, 1] + _rng.normal(0, 0.1, _POPULATION), 0, 1)

# In each set a learner is steady on the first task, learns the second, and memorises the third.
NOISE = Task("noise", _X, _rng.beta(0.7, 0.7, _POPULATION))
QUANTITIES = (
    Task("a step with rare spikes", _X[:, :1], np.where(_RARE, 1, _STEP), depth=1),
    Task("a noisy slope", _X, _SLOPE, depth=3, seed=0),
    NOISE,
)
CLASSES = (
    Task("a rule with rare exceptions", _X[:, :1], 1 * ((_X[:, 0] == 1) ^ _RARE), depth=1),
    Task("a noisy boundary", _X, 1 * (np.quantile(_SLOPE, 0.85) < _SLOPE), depth=3, seed=0),
    Task("coin flips", _X, _rng.integers(2, size=_POPULATION)),
)


def checks() -> Iterator[Check]:
    for kind in (pb.BallRegressor, pb.GaussianLinearRegressor):
        yield from _on_all(kind.__name__, partial(_linear, kind), QUANTITIES, rows=1000)
    for suffix, options, loss, covers in (
        ("", {}, np.abs, "staged: staged"),
        (", squared", {"loss": "squared"}, np.square, "staged: staged"),
        (", pinball", {"loss": "pinball", "quantile": 0.8}, _pinball, "staged: staged"),
        (", hold-out", {"holdout": 0.3}, np.abs, "sample: gaffke"),
    ):
        learner = partial(_regressor, options)
        yield from _on_all(f"CertifiedRegressor{suffix}", learner, QUANTITIES, loss, [covers])
    for name, loss in (("zero-one", np.abs), ("brier", np.square)):
        learner = partial(_classifier, name)
        yield from _on_all(f"CertifiedClassifier, {name}", learner, CLASSES, loss)
    # On fewer rows, or on noise, a vote's bound is vacuous.
    on_forest = partial(_on_all, rows=1000, grouped=False)
    for method in ("auto", "empirical-bennett"):
        learner = partial(_forest, UNIT, method)
        yield from on_forest(f"certify_forest, regression, {method}", learner, QUANTITIES)
    for method in VoteEvidence.METHODS:
        learner, covers = partial(_forest, None, method), [f"vote: {method}"]
        yield from on_forest(
            f"certify_forest, {method}", learner, CLASSES, covers=covers, on_noise=0
        )


def _on_all(
    subject: str,
    learner: Learner,
    tasks: Sequence[Task],
    loss: Loss = np.abs,
    covers: Sequence[str] = (),
    *,
    rows: int = 200,
    on_noise: int = 3,
    grouped: bool = True,
) -> Iterator[Check]:
    steady, signal, noise = tasks
    plans = [
        (steady, "", steady.shuffled, 10),
        (steady, ", sorted", steady.sorted, 10),
        (signal, "", signal.shuffled, 4),
        (signal, ", sorted", signal.sorted, 3),
        (signal, ", stratified", signal.stratified, 3),
        (noise, "", noise.shuffled, on_noise),
    ]
    if grouped:  # The rows that are easy to predict have more copies.
        plans += [
            (steady, ", in groups", partial(steady.grouped, np.where(_RARE, 1, 6)), 4),
            (noise, ", in groups", partial(noise.grouped, np.full(_POPULATION, 4)), 3),
        ]
    for task, how, sampling, runs in plans:
        if runs:
            trial = partial(trained, learner, task, sampling, rows, loss)
            yield simulated(subject, task.name + how, trial, runs, covers)


def trained(
    learner: Learner,
    task: Task,
    sampling: Sampling,
    n: int,
    loss: Loss,
    rng: np.random.Generator,
    delta: float,
) -> Bools:
    """One trial, on a sample of n. ``loss`` takes the target minus the prediction."""
    sample = sampling(rng, n)
    X, y = task.X[sample.rows], task.y[sample.rows]
    certificate, predict = learner(task, X, y, sample.groups, delta)
    return Limit.of(certificate).misses(loss(task.y - predict(task.X)).mean())


def _pinball(residuals: Floats) -> Floats:
    return np.maximum(0.8 * residuals, -0.2 * residuals)


def _linear(kind: Any, task: Task, X: Floats, y: Floats, groups: Any, delta: float) -> Any:
    model = kind(UNIT, **task.settings(delta)).fit(X, y, groups=groups)
    return model.certificate_, model.predict


def _regressor(options: Any, task: Task, X: Floats, y: Floats, groups: Any, delta: float) -> Any:
    model = pb.CertifiedRegressor(
        DecisionTreeRegressor(max_depth=task.depth), UNIT, **task.settings(delta), **options
    ).fit(X, y, groups=groups)
    return model.certificate_, model.predict


def _classifier(loss: str, task: Task, X: Floats, y: Floats, groups: Any, delta: float) -> Any:
    tree = DecisionTreeClassifier(max_depth=task.depth)
    model = pb.CertifiedClassifier(tree, loss=loss, **task.settings(delta))
    model.fit(X, y, groups=groups)
    if loss == "brier":
        return model.certificate_, lambda rows: model.predict_proba(rows) @ model.classes_
    return model.certificate_, model.predict


def _forest(
    limits: Any, method: str, task: Task, X: Floats, y: Floats, _: Any, delta: float
) -> Any:
    kind = RandomForestRegressor if limits else RandomForestClassifier
    seed = secrets.randbits(32)
    forest = kind(5, max_depth=task.depth, max_features=None, max_samples=0.4, random_state=seed)
    certified = pb.certify_forest(
        forest.fit(X, y), X, y, y_range=limits, method=method, delta=delta, assume="copied-rows"
    )
    return certified.certificate, certified.predict
