"""`certify`, `compare` and `certify_posterior` on plain rows, from losses to the certificate."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import pacbayes as pb
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results.certificate import Comparison
from pacbayes._results.evidence import PosteriorEvidence, SampleEvidence
from validity.checks import Check, every_coin, simulated
from validity.laws import LAWS, UNIT, Law
from validity.limits import Limit

_BINARY_ONLY = ("clopper-pearson", "mattner-tasto")
_ROWS, _TOSSES = 40, 20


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
        yield simulated("certify, scores", law.name, partial(_scores, law), runs=4)
        for method in PosteriorEvidence.METHODS:
            subject = f"certify_posterior, {method}"
            certify = partial(pb.certify_posterior, method=method)
            yield of_losses(subject, law, certify, (100, 60), 2, [f"posterior: {method}"])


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


def _scores(law: Law, rng: np.random.Generator, delta: float) -> Bools:
    scores = 100 - 100 * law.draw(rng, _ROWS)
    certificate = pb.certify(scores, loss_range=(0, 100), delta=delta, side="lower")
    return Limit.of(certificate).misses(100 - 100 * law.mean)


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
