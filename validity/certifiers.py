"""`certify`, `compare` and `certify_posterior` from losses to the certificate."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from pacbayes._results.certificate import Comparison
from pacbayes._results.evidence import PosteriorEvidence, SampleEvidence
from validity.checks import Check, every_coin, exact, simulated
from validity.designs import DESIGNS, Design, design_named
from validity.laws import LAWS, UNIT, Law
from validity.limits import Limit
from validity.populations import COINS, POPULATIONS, SIZE, Population

_BINARY_ONLY = ("clopper-pearson", "mattner-tasto")
_ROWS, _TOSSES, _OBSERVATIONS = 40, 20, 90

# One row of so many may succeed, with this chance. At this delta Clopper-Pearson misses that often.
LONE_ROWS, LONE_CHANCE, LONE_DELTA = 50, 0.22, 0.2

_rng = np.random.default_rng(0)
_CELL_BITS = 6
_CELLS = _rng.integers(2**_CELL_BITS, size=SIZE)
_LABELS = {
    "noise": _rng.random(SIZE) < 0.5,
    "signal": _rng.random(SIZE) < np.where(_CELLS % 4 == 0, 0.8, 0.2),
}


def checks() -> Iterator[Check]:
    for method in SampleEvidence.METHODS:
        subject, certify = f"certify, {method}", partial(pb.certify, method=method)
        coin = partial(_tossed, method)
        yield every_coin(subject, "every coin", coin, _TOSSES, [f"sample: {method}"])
        for law in LAWS:
            if method not in _BINARY_ONLY and not law.is_binary:
                yield of_losses(subject, law, certify, (_ROWS,), runs=6)
    for law in LAWS:
        yield simulated("compare", law.name, partial(_compare, law), runs=4)
        yield of_losses("certify, best of 12", law, pb.certify, (_ROWS, 12), runs=2)
        for method in PosteriorEvidence.METHODS:
            subject = f"certify_posterior, {method}"
            certify = partial(pb.certify_posterior, method=method)
            yield of_losses(subject, law, certify, (100, 60), 2, [f"posterior: {method}"])
    yield lone_row("certify, fixed tasks", partial(pb.certify, strata=np.arange(LONE_ROWS)))
    for method in ("mattner-tasto", "stratified"):
        subject, certify = f"certify, {method}", partial(pb.certify, method=method)
        yield lone_row(subject, certify)
        yield simulated(subject, "fixed tasks", partial(_fixed_tasks, certify), runs=10)
    for law in _LABELS:
        for design in ("rows", "groups", "weights", "strata"):
            yield searched("certify, complexity", law, design, pb.certify, runs=4)


def under_design(name: str) -> Iterator[Check]:
    """`certify` on both sides, and `compare`."""
    scores = [population for population in POPULATIONS if population.y is None]
    for population, design in ((one, design) for one in scores for design in DESIGNS[name](one)):
        yield sampled(f"certify: {name}", population, design, pb.certify, runs=2)
        if "compare" in design.jobs and population is COINS:
            trial = partial(_near_rivals, design)
            yield simulated("compare", f"near rivals, {design.name}", trial, runs=2)


def sampled(subject: str, population: Population, design: Design, certify: Any, runs: int) -> Check:
    """The population's values are taken as losses, and as scores in other units."""

    def trial(rng: np.random.Generator, delta: float) -> dict[Any, Bools]:
        (rows, options), misses = design.draw(rng, _OBSERVATIONS), {}
        for side, scale in (("upper", 1), ("lower", 100)):
            values = design.shown(scale * population.X[rows])
            certificate = certify(values, loss_range=(0, scale), side=side, delta=delta, **options)
            misses["", side] = Limit.of(certificate).misses(scale * design.mean(population.X))
        return misses

    return simulated(subject, f"{population.name}, {design.name}", trial, runs)


def of_losses(
    subject: str,
    law: Law,
    certify: Callable[..., pb.Certificate],
    shape: tuple[int, ...],
    runs: int,
    covers: list[str] | None = None,
) -> Check:
    """Losses of the given shape. With several columns all are equally good, and one looks best."""

    def trial(rng: np.random.Generator, delta: float) -> Bools:
        certificate = certify(law.draw(rng, shape), loss_range=UNIT, delta=delta)
        return Limit.of(certificate).misses(law.mean)

    return simulated(subject, law.name, trial, runs, covers or ())


def _tossed(method: str, errors: int, delta: float) -> Limit:
    losses: Floats = 1.0 * (np.arange(_TOSSES) < errors)
    return Limit.of(pb.certify(losses, loss_range=UNIT, delta=delta, method=method))


def _compare(law: Law, rng: np.random.Generator, delta: float) -> dict[str, Bools]:
    """The two models are equally good, so "better" and "worse" are both false."""
    first, second = law.draw(rng, (2, 3 * _ROWS))
    return compared(pb.compare(first, second, loss_range=UNIT, delta=delta), truth=0.0)


def compared(certificate: pb.Certificate, truth: float) -> dict[str, Bools]:
    """The one-sided bound, and the two-sided interval with its verdict."""
    own, scope, observed = certificate.comparison, certificate.scope, certificate.empirical
    method, delta = certificate.method, 4 * certificate.delta
    loose = Comparison.of(certificate.evidence, own.reverse, scope, method, delta, own.tolerance)
    misses = Limit(observed, own.upper, loose.upper).misses(truth)
    misses |= Limit(observed, own.lower, loose.lower, "lower").misses(truth)
    gain = -truth if certificate.side == "upper" else truth
    true = {"better": gain > 0, "worse": gain < 0, "undecided": True}
    true["within tolerance"] = own.tolerance is not None and abs(truth) <= own.tolerance
    misses[0] |= not true[own.verdict]
    return {"one side": Limit.of(certificate).misses(truth), "the verdict": misses}


def _near_rivals(design: Design, rng: np.random.Generator, delta: float) -> Any:
    """As scores, with a tolerance that the true difference only just exceeds."""
    first, second = COINS.X, 1 - COINS.losses * (np.arange(SIZE) % 3 > 0)
    truth, (rows, options) = design.mean(first - second), design.draw(rng, _OBSERVATIONS)
    options |= {"side": "lower", "tolerance": abs(truth) - 1e-9, "delta": delta}
    return compared(pb.compare(first[rows], second[rows], loss_range=UNIT, **options), truth)


def lone_row(subject: str, certify: Callable[..., pb.Certificate]) -> Check:
    """Independent rows with unequal means, on which Clopper-Pearson fails."""

    def samples(delta: float) -> Iterator[tuple[float, Bools]]:
        for successes, chance in enumerate([1 - LONE_CHANCE, LONE_CHANCE]):
            losses = 1.0 * (np.arange(LONE_ROWS) >= successes)
            limit = Limit.of(certify(losses, loss_range=UNIT, delta=delta))
            yield chance, limit.misses(1 - LONE_CHANCE / LONE_ROWS)

    return exact(subject, f"one row in {LONE_ROWS} may succeed", samples, LONE_DELTA)


def _fixed_tasks(certify: Any, rng: np.random.Generator, delta: float) -> Bools:
    chances = np.repeat([0.1, 0.3, 0.5], [100, 60, 20])
    losses = 1.0 * (rng.random(len(chances)) < chances)
    return Limit.of(certify(losses, loss_range=UNIT, delta=delta)).misses(chances.mean())


def searched(subject: str, law: str, design: str, certify: Any, runs: int) -> Check:
    population = Population.of_scores(law, 1.0 * _LABELS[law])
    trial = partial(_search, certify, _LABELS[law], design_named(population, design))
    return simulated(subject, f"{law}, {design}", trial, runs)


def _search(
    certify: Any, labels: Bools, design: Design, rng: np.random.Generator, delta: float
) -> Bools:
    """The best table over the first d bits of a row's cell, found on the rows that certify it.

    A table's code is d in unary, and then a bit for each of its 2^d entries.
    """
    rows, options = design.draw(rng, _OBSERVATIONS)
    found = []
    for depth in range(_CELL_BITS + 1):
        entries = _CELLS % 2**depth
        table = np.bincount(entries[rows], 2.0 * labels[rows] - 1, 2**depth) > 0
        errors, nats = table[entries] != labels, np.log(2) * (depth + 1 + 2**depth)
        found.append((errors[rows].sum() + 0.25 * nats, nats, errors))
    _, nats, errors = min(found, key=lambda one: one[0])
    certificate = certify(errors[rows], loss_range=UNIT, delta=delta, complexity=nats, **options)
    return Limit.of(certificate).misses(design.mean(errors))
