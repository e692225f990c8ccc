"""Each case beside its peer, in one process. Checks and outward rounding stay on."""

import subprocess
import sys
import sysconfig
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import rel_entr
from sklearn.linear_model import QuantileRegressor

import pacbayes as pb
from pacbayes._numerics import Floats

Work = Callable[[], object]
_UNIT = (0.0, 1.0)


@dataclass(frozen=True)
class Result:
    """Our cost over the peer's, and the most that it should be."""

    work: str
    peer: str
    ratio: float
    limit: float | None


def ratio(ours: Work, peer: Work, repeats: int = 5) -> float:
    """Our least time over the peer's, from runs that take turns."""
    times = [(_seconds(ours), _seconds(peer)) for _ in range(repeats)]
    least = np.min(times, axis=0)
    return float(least[0] / least[1])


def _seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _by_brentq(q: float, budget: float) -> float:
    return float(brentq(lambda p: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - budget, q, 1 - 1e-15))


def inverse() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    q, budget = rng.uniform(0, 0.6, 10**6), 10 ** rng.uniform(-4, 0, 10**6)
    pairs = list(zip(q[:5000].tolist(), budget[:5000].tolist(), strict=True))

    def loop(function: Callable[[float, float], float]) -> Work:
        return lambda: [function(*pair) for pair in pairs]

    peer, share = "a loop of `brentq` over `rel_entr`", len(pairs) / q.size
    whole = ratio(partial(pb.kl_inverse_upper, q, budget), loop(_by_brentq)) * share
    yield Result("`kl_inverse_upper`, 1e6 values", f"{peer}, timed on 5,000", whole, 1 / 300)
    single = ratio(loop(pb.kl_inverse_upper), loop(_by_brentq))
    yield Result("`kl_inverse_upper`, one float", peer, single, 1 / 8)


def _regression(n: int, d: int) -> tuple[Floats, Floats]:
    """Rows in the unit ball, and targets in [-1/2, 1/2] from weights of norm 0.8."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    X /= np.linalg.norm(X, axis=1).max()
    return X, np.clip(0.8 * X.sum(axis=1) / d**0.5 + 0.05 * rng.laplace(size=n), -0.5, 0.5)


def solver() -> Iterator[Result]:
    X, y = _regression(50_000, 20)
    cvxpy = import_module("cvxpy")

    def clarabel(radius: float) -> None:
        w = cvxpy.Variable(X.shape[1])
        loss = cvxpy.norm1(y - X @ w) / len(y)
        cvxpy.Problem(cvxpy.Minimize(loss), [cvxpy.norm2(w) <= radius]).solve(cvxpy.CLARABEL)

    work, solve = "`l1_in_ball`, 50,000 x 20", partial(pb.solvers.l1_in_ball, X, y)
    for radius, kind in ((0.45, "the ball binds"), (10.0, "the ball is slack")):
        found = ratio(partial(solve, radius), partial(clarabel, radius), 2)
        yield Result(f"{work}, {kind}", "CVXPY with Clarabel", found, 1 / 100)
    quantile = QuantileRegressor(alpha=0, fit_intercept=False, solver="highs-ipm")
    found = ratio(partial(solve, np.inf), partial(quantile.fit, X, y), 2)
    yield Result(f"{work}, no ball", "`QuantileRegressor`", found, None)


def posterior() -> Iterator[Result]:
    losses, weights = np.random.default_rng(0).random((20_000, 2500)), np.full(2500, 1 / 2500)
    certify = partial(pb.certify_posterior, losses, loss_range=_UNIT, posterior=weights)
    work = "`certify_posterior`, 20,000 x 2,500"
    yield Result(work, "`losses.sum()`", ratio(certify, losses.sum, 9), 2.5)
    tracemalloc.start()
    certify()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Result(f"{work}: peak memory", "the matrix", 1 + peak / losses.nbytes, 1.1)


def one_model() -> Iterator[Result]:
    rng, certify = np.random.default_rng(0), partial(pb.certify, loss_range=_UNIT)
    few = rng.beta(2, 18, 1000)
    bootstrap = partial(stats.bootstrap, (few,), np.mean, method="percentile")
    found = ratio(partial(certify, few), bootstrap)
    yield Result("`certify`, 1,000 losses", "`scipy.stats.bootstrap`, percentile", found, 1)
    many = rng.random(10**7)
    found = ratio(partial(certify, many), partial(np.sort, many))
    yield Result("`certify`, 1e7 losses", "`numpy.sort`", found, 10)


def start_up() -> Iterator[Result]:
    def command(*words: str | Path) -> Work:
        return partial(subprocess.run, words, capture_output=True, check=True)

    script = Path(sysconfig.get_path("scripts")) / "pacbayes"
    found = ratio(command(script, "--help"), command(sys.executable, "-c", "import numpy"), 15)
    yield Result("`pacbayes --help`", '`python -c "import numpy"`', found, 2)


def growth() -> Iterator[Result]:
    losses, certify = np.random.default_rng(0).random(10**7), partial(pb.certify, loss_range=_UNIT)
    found = ratio(partial(certify, losses), partial(certify, losses[: 10**6]))
    yield Result("`certify`, 1e7 losses", "itself on a tenth of the rows", found, 12)
    for learner in (pb.BallRegressor, pb.GaussianLinearRegressor):
        fit = learner((-0.5, 0.5), random_state=0).fit
        found = ratio(
            partial(fit, *_regression(10**6, 10)), partial(fit, *_regression(10**5, 10)), 3
        )
        yield Result(f"`{learner.__name__}`, 1e6 x 10", "itself on a tenth of the rows", found, 12)


CASES = {case.__name__: case for case in (inverse, solver, posterior, one_model, start_up, growth)}
