"""The experiments in section 5 of Tolstikhin and Seldin (2013): their Table 1 and Figure 2."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
from scipy import special

from pacbayes import bounds, posteriors, solvers
from pacbayes._experiments import DELTA, Result, as_png, datasets, new_figure
from pacbayes._numerics.rounding import digits_up
from pacbayes._numerics.types import Floats
from pacbayes._progress import progress

EPSILON = 0.05
_FOLDS = 5
# Train, test, PB-kl and PB-EB, as the paper gives them. They are shown for comparison only.
PUBLISHED = {
    "winequality": (0.106, 0.106, 0.175, 0.162),
    "parkinsons": (0.188, 0.188, 0.266, 0.250),
    "concrete": (0.110, 0.111, 0.242, 0.264),
}
# The non-zero true weights, by dimension.
_SETTINGS = {2: (0.12, -0.04), 5: (0.12, -0.04), 3: (-0.08, 0.05, 0.2), 6: (-0.08, 0.05, 0.2)}
_SIZES = (300, 500, 750, 1000, 1500, 2000, 3000, 4000)
_REPEATS = 10
_TEST_ROWS = 5000
_CURVES = {
    "pb_kl": ("PB-kl, as printed", "C0o-"),
    "pb_eb": ("PB-EB, as printed", "C1s-"),
    "sharp": ("sharp", "C2^-"),
    "test": ("test error", "k-"),
    "train": ("training error", "C7--"),
}


@dataclass(frozen=True)
class Scores:
    """Mean absolute errors and bounds on them, for the paper's own posterior.

    Attributes:
        train: The error of the ball's centre on the rows that it was fitted to.
        test: Its error on other rows.
        pb_kl: PAC-Bayes-kl, with Theorem 7 as printed.
        pb_eb: Empirical Bernstein, with Theorem 7 as printed.
        corrected_kl: PAC-Bayes-kl, with Theorem 7 corrected.
        corrected_eb: Empirical Bernstein, with Theorem 7 corrected.
        sharp: Empirical Bennett, with the exact moments.
    """

    train: float
    test: float
    pb_kl: float
    pb_eb: float
    corrected_kl: float
    corrected_eb: float
    sharp: float


def score(X: Floats, y: Floats, X_test: Floats, y_test: Floats) -> Scores:
    """Solve problem (10), and bound the risk of the ball about its solution."""
    n = len(y)
    weights = solvers.l1_in_ball(X, y, 0.5 - EPSILON).weights

    def both_bounds(as_printed: bool) -> tuple[float, float]:
        ball = posteriors.ball_theorem7(X, y, weights, EPSILON, as_printed=as_printed)
        return (
            bounds.pac_bayes_kl(ball.risk, ball.kl_div, n, DELTA),
            bounds.empirical_bernstein(ball.risk, ball.sample_variance, ball.kl_div, n, DELTA),
        )

    exact = posteriors.ball_statistics(X, y, weights, EPSILON)
    return Scores(
        float(np.abs(y - X @ weights).mean()),
        float(np.abs(y_test - X_test @ weights).mean()),
        *both_bounds(as_printed=True),
        *both_bounds(as_printed=False),
        bounds.empirical_bennett(exact.risk, exact.sample_variance, exact.kl_div, n, DELTA),
    )


def average(runs: Sequence[Scores]) -> Scores:
    """The mean of each score."""
    return Scores(*np.mean([astuple(run) for run in runs], axis=0).tolist())


@dataclass(frozen=True)
class Row(Scores):
    """One data set's scores, averaged over the folds."""

    dataset: str
    n: int
    d: int


def table1(folder: Path | None) -> Result:
    """Table 1: five-fold averages, from the files in ``folder``, or with None from a download."""
    records = [_cross_validate(name, folder) for name in datasets.NAMES]
    rows = []
    for index, field in enumerate(fields(Scores)):
        cells = [field.name]
        for record in records:
            value = astuple(record)[index]
            published = "".join(f" ({cell:.3f})" for cell in PUBLISHED[record.dataset][index:][:1])
            cells.append(
                (f"{value:.4f}" if index < 2 else digits_up(value).ljust(6, "0")) + published
            )
        rows.append(cells)
    caption = (
        "Means over five folds, with the paper's in brackets.\npb_kl and pb_eb use Theorem 7 as "
        "printed.\nsharp uses exact moments and the empirical Bennett bound."
    )
    return Result(records, ["", *datasets.NAMES], rows, caption)


def _cross_validate(name: str, folder: Path | None) -> Row:
    X, y = datasets.load(name, folder)
    fold = np.random.default_rng(0).permutation(len(y)) % _FOLDS
    runs = [score(X[fold != k], y[fold != k], X[fold == k], y[fold == k]) for k in range(_FOLDS)]
    return Row(**vars(average(runs)), dataset=name, n=len(y), d=X.shape[1])


@dataclass(frozen=True)
class Point(Scores):
    """The scores for one setting and sample size, averaged over the repeats."""

    d: int
    nonzero: int
    n: int


def synthetic(d: int, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Section 5.1's rows: uniform in the unit ball, with a steep sigmoid and bounded noise."""
    X = rng.normal(size=(n, d))
    X *= (rng.random(n) ** (1 / d) / np.linalg.norm(X, axis=1))[:, None]
    signal = special.expit(50 * X[:, : len(_SETTINGS[d])] @ _SETTINGS[d]) - 0.5
    return X, signal + np.minimum(0.1, 0.5 - np.abs(signal)) * rng.uniform(-1, 1, n)


def figure2() -> Result:
    """Figure 2: the bounds on synthetic data as the rows grow, in all four settings."""
    rng, points = np.random.default_rng(0), []
    with progress("Fitting", len(_SETTINGS) * len(_SIZES)) as advance:
        for d, weights in _SETTINGS.items():
            for n in _SIZES:
                runs = [
                    score(*synthetic(d, n, rng), *synthetic(d, _TEST_ROWS, rng))
                    for _ in range(_REPEATS)
                ]
                points.append(Point(**vars(average(runs)), d=d, nonzero=len(weights), n=n))
                advance(1)
    rows = [
        [str(p.d), str(p.n), f"{p.test:.3f}"]
        + [digits_up(bound, 3).ljust(5, "0") for bound in (p.pb_kl, p.pb_eb, p.sharp)]
        for p in points
        if p.n in (_SIZES[0], _SIZES[-1])
    ]
    header = ["d", "n", "test", "pb_kl", "pb_eb", "sharp"]
    caption = f"Means over {_REPEATS} synthetic samples, at the least and the greatest size."
    return Result(points, header, rows, caption, _draw_curves(points))


def _draw_curves(points: list[Point]) -> bytes:
    figure = new_figure(9, 6.2)
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (d, weights) in zip(panels.flat, _SETTINGS.items(), strict=True):
        for name, (label, style) in _CURVES.items():
            values = [getattr(point, name) for point in points if point.d == d]
            axes.plot(_SIZES, values, style, label=label, markersize=4)
        axes.set_title(f"d = {d}, {len(weights)} non-zero weights")
        axes.grid(alpha=0.3)
    for axes in panels[-1]:
        axes.set_xlabel("training rows")
    for axes in panels[:, 0]:
        axes.set_ylabel("mean absolute error")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return as_png(figure)
