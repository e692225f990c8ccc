"""The table and the figures of Tolstikhin and Seldin (2013) and Maurer (2004), computed afresh.

Table 1 needs three UCI data sets, which docs/papers.md credits. Figure 2 has synthetic rows, and
the other figures plot formulas.
"""

import http.client
import io
import math
import os
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from scipy import special

from pacbayes import bounds, posteriors, solvers
from pacbayes._errors import InputError
from pacbayes._files import write_files
from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._read import read_table
from pacbayes._terminal import progress

DELTA = 0.05


@dataclass(frozen=True)
class Result:
    """An experiment's numbers, a summary of them for a terminal, and its picture if it has one."""

    records: Sequence[Any]
    table: Sequence[Sequence[str]]  # With its header.
    caption: str
    png: bytes | None = None


def _figure(width: float, height: float) -> Any:
    """A figure of this size in inches, which needs no display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _png(figure: Any) -> bytes:
    """The figure as the content of a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()


@dataclass(frozen=True)
class _Layout:
    """A set's files as paths at UCI, their number of columns, and which of those are used."""

    files: tuple[str, ...]
    width: int
    features: slice
    target: int


_WINES = ("wine-quality/winequality-red.csv", "wine-quality/winequality-white.csv")
_VOICES = ("parkinsons/telemonitoring/parkinsons_updrs.data",)
_LAYOUTS = {
    "winequality": _Layout(_WINES, 12, slice(11), 11),
    "parkinsons": _Layout(_VOICES, 22, slice(6, 22), 4),  # 16 voice measures predict motor_UPDRS.
    "concrete": _Layout(("concrete/compressive/Concrete_Data.xls",), 9, slice(8), 8),
}
DATASETS = tuple(_LAYOUTS)
_BASE_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_MAX_BYTES = 20_000_000  # The largest file has under a million.
_TIMEOUT_SECONDS = 30
_REMEDY = "Try again, or put the files in a folder and name it with --data."


def load_dataset(name: str, folder: Path | None) -> tuple[Floats, Floats]:
    """One of `DATASETS` in the paper's units: centred, with |x| <= 1 and |y| <= 1/2.

    The files lie in ``folder`` or its subfolder uci, and are downloaded if it is None. The
    scaling reads every row, so it suits comparisons with the paper, and no real certificate.
    """
    layout = _LAYOUTS[name]
    read = partial(_read, width=layout.width)
    paths = [cached(file, read) if folder is None else _find(folder, file) for file in layout.files]
    table = np.vstack([read(path) for path in paths])
    table -= table.mean(axis=0)
    X, y = table[:, layout.features], table[:, layout.target]
    if not (X.any() and y.any()):
        raise InputError(f"The rows of {paths[0]} do not vary. Use the file as UCI gives it.")
    return X / np.linalg.norm(X, axis=1).max(), y / (2 * np.abs(y).max())


def _find(folder: Path, remote: str) -> Path:
    """The file as UCI names it, or else an export of it to CSV."""
    name = PurePosixPath(remote).name
    for path in (folder / name, folder / "uci" / name, (folder / name).with_suffix(".csv")):
        if path.is_file():
            return path
    raise InputError(
        f"There is no {name} in {folder}. Name the folder that holds the UCI files, or leave "
        "--data out to download them."
    )


def _read(path: Path, width: int) -> Floats:
    table = read_table(str(path))
    if len(table.names) != width or len(table) < 10:
        raise InputError(
            f"{path} has {len(table)} rows and {len(table.names)} columns, where the data set has "
            f"over a thousand rows and {width} columns. Use the file as UCI gives it."
        )
    values = np.column_stack([table.numbers(name) for name in table.names])
    if (gaps := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
        raise InputError(
            f"{path}, {table.where(int(gaps[0]))}: a value is missing or infinite. Use the file "
            "as UCI gives it."
        )
    return values


def cached(remote: str, check: Callable[[Path], object]) -> Path:
    """The local copy of a file, fetched if there is none.

    A download enters the cache only when it is whole and ``check`` has read it without an
    `InputError`. ``PACBAYES_UCI_URL`` names a mirror, and ``XDG_CACHE_HOME`` moves the cache.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pacbayes" / "uci"
    name = PurePosixPath(remote).name
    if not (folder / name).is_file():
        url = f"{(os.environ.get('PACBAYES_UCI_URL') or _BASE_URL).rstrip('/')}/{remote}"
        content = _fetch(url)
        with tempfile.TemporaryDirectory() as trial:
            write_files(Path(trial), {name: content})
            try:
                check(Path(trial) / name)
            except InputError as error:
                raise InputError(f"{url} did not give the data set. {_REMEDY}") from error
        write_files(folder, {name: content})
    return folder / name


def _fetch(url: str) -> bytes:
    if not url.startswith(("https://", "http://")):
        raise InputError("PACBAYES_UCI_URL must start with https:// or http://.")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES + 1)
            missing = response.length
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {url}: {error}. {_REMEDY}") from error
    if len(content) > _MAX_BYTES:
        raise InputError(f"{url} is far larger than the data set. {_REMEDY}")
    if missing:
        raise InputError(f"The download of {url} was cut short. {_REMEDY}")
    return content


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


def _means(runs: Sequence[Scores]) -> dict[str, float]:
    return vars(Scores(*np.mean([astuple(run) for run in runs], axis=0).tolist()))


@dataclass(frozen=True)
class Row(Scores):
    """One data set's scores, averaged over the folds, and each one's standard deviation there."""

    dataset: str
    n: int
    d: int
    deviations: dict[str, float]


def table1(folder: Path | None) -> Result:
    """Table 1: five-fold averages, from the files in ``folder``, or with None from a download."""
    records = [_cross_validate(name, folder) for name in DATASETS]
    rows = []
    for index, field in enumerate(fields(Scores)):
        cells = [field.name]
        for record in records:
            value = astuple(record)[index]
            published = "".join(f" ({cell:.3f})" for cell in PUBLISHED[record.dataset][index:][:1])
            mean = f"{value:.4f}" if index < 2 else digits_up(value).ljust(6, "0")
            cells.append(f"{mean} +- {record.deviations[field.name]:.4f}{published}")
        rows.append(cells)
    caption = (
        "Means and standard deviations over five folds, with the paper's means in brackets.\n"
        "pb_kl and pb_eb use Theorem 7 as printed.\nsharp uses exact moments and the empirical "
        "Bennett bound."
    )
    return Result(records, [["", *DATASETS], *rows], caption)


def _cross_validate(name: str, folder: Path | None) -> Row:
    X, y = load_dataset(name, folder)
    fold = np.random.default_rng(0).permutation(len(y)) % _FOLDS
    runs = [score(X[fold != k], y[fold != k], X[fold == k], y[fold == k]) for k in range(_FOLDS)]
    deviations = vars(Scores(*np.std([astuple(run) for run in runs], axis=0, ddof=1).tolist()))
    return Row(**_means(runs), dataset=name, n=len(y), d=X.shape[1], deviations=deviations)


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
                samples = (synthetic(d, n, rng) for _ in range(_REPEATS))
                runs = [score(*sample, *synthetic(d, _TEST_ROWS, rng)) for sample in samples]
                points.append(Point(**_means(runs), d=d, nonzero=len(weights), n=n))
                advance(1)
    rows = [
        [str(p.d), str(p.n), f"{p.test:.3f}"]
        + [digits_up(bound, 3).ljust(5, "0") for bound in (p.pb_kl, p.pb_eb, p.sharp)]
        for p in points
        if p.n in (_SIZES[0], _SIZES[-1])
    ]
    header = ["d", "n", "test", "pb_kl", "pb_eb", "sharp"]
    caption = f"Means over {_REPEATS} synthetic samples, at the least and the greatest size."
    return Result(points, [header, *rows], caption, _draw_curves(points))


def _draw_curves(points: list[Point]) -> bytes:
    figure = _figure(9, 6.2)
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
    return _png(figure)


_KL = 18.0
_MAP_SIZES = (1000, 4000)
_RISKS = np.geomspace(0.01, 0.5, 60)
_VARIANCES = np.geomspace(0.001, 0.1, 60)
_LARGEST_VARIANCE = _RISKS * (1 - _RISKS)  # Of a loss in [0, 1] with that mean.
_SHOWN = (2, 8, 100, 10_000, 1_000_000)


@dataclass(frozen=True)
class RatioMap:
    """``ratio[i][j]`` is PB-EB's margin over PB-kl's at ``sample_variance[i]`` and ``risk[j]``."""

    n: int
    kl_div: float
    risk: list[float]
    sample_variance: list[float]
    ratio: list[list[float]]


def figure1() -> Result:
    """Compute and draw the map for each sample size.

    This is Figure 1 of Tolstikhin and Seldin (2013): where Empirical Bernstein beats PAC-Bayes-kl.
    Their text gives KL and delta. The two sample sizes and the axes' ranges are choices made here.
    """
    maps = [_ratio_map(n) for n in _MAP_SIZES]
    possible = _VARIANCES[:, None] <= _LARGEST_VARIANCE
    ratios = {chart.n: np.array(chart.ratio)[possible] for chart in maps}
    rows = [[str(n), f"{ratio.min():.2f}", f"{ratio.max():.2f}"] for n, ratio in ratios.items()]
    caption = f"PB-EB's margin over PB-kl's, at KL = {_KL:g}. Below 1, PB-EB is tighter."
    return Result(maps, [["n", "least ratio", "greatest ratio"], *rows], caption, _draw_maps(maps))


def _ratio_map(n: int) -> RatioMap:
    bernstein = bounds.empirical_bernstein(_RISKS, _VARIANCES[:, None], _KL, n, DELTA)
    ratio = (bernstein - _RISKS) / (bounds.pac_bayes_kl(_RISKS, _KL, n, DELTA) - _RISKS)
    return RatioMap(n, _KL, _RISKS.tolist(), _VARIANCES.tolist(), ratio.tolist())


def _draw_maps(maps: list[RatioMap]) -> bytes:
    figure = _figure(9, 3.8)
    panels = figure.subplots(1, len(maps), sharey=True)
    levels = [0.25, 0.35, 0.5, 0.65, 0.8, 1, 1.25, 1.6, 2, 2.5, 4]
    for axes, chart in zip(panels, maps, strict=True):
        grid = (chart.risk, chart.sample_variance, chart.ratio)
        filled = axes.contourf(*grid, levels=levels, cmap="RdBu_r", norm="log", vmin=0.25, vmax=4)
        axes.clabel(axes.contour(*grid, levels=[1], colors="black", linestyles="dashed"), fmt="%g")
        axes.set(xscale="log", yscale="log", xlabel="empirical loss", title=f"n = {chart.n:,}")
        axes.fill_between(_RISKS, _LARGEST_VARIANCE, 1, color="0.93", zorder=3)
        axes.text(0.012, 0.07, "impossible", color="0.4")
        axes.set_xticks([0.01, 0.03, 0.1, 0.3], ["0.01", "0.03", "0.1", "0.3"])
        axes.set_yticks([0.001, 0.01, 0.1], ["0.001", "0.01", "0.1"])
        axes.set(xlim=(_RISKS[0], _RISKS[-1]), ylim=(_VARIANCES[0], _VARIANCES[-1]))
        axes.minorticks_off()
    panels[0].set_ylabel("sample variance")
    figure.colorbar(
        filled, ax=panels, ticks=levels, format="%g", label="PB-EB margin / PB-kl margin"
    )
    return _png(figure)


@dataclass(frozen=True)
class Constants:
    """xi(n), with the bounds (6) below it and (5) above it."""

    n: int
    c_n: float
    lower: float
    xi: float
    upper: float


def maurer() -> Result:
    """Theorem 1 of Maurer (2004): xi(n) between its bounds, from n = 2 to a million."""
    sizes = sorted({*_SHOWN, *(round(n) for n in np.geomspace(2, 1e6, 80).tolist())})
    records = [
        Constants(n, bounds.c_n(n), bounds.xi_lower(n), bounds.xi(n), bounds.xi_upper(n))
        for n in sizes
    ]
    rows = [
        [f"{r.n:,}", digits_down(r.lower, 6), f"{r.xi:.6g}", digits_up(r.upper, 6)]
        for r in records
        if r.n in _SHOWN
    ]
    caption = "xi(n) is the largest E exp(n kl(mean, true mean)) over losses in [0, 1]."
    header = ["n", "lower (6)", "xi(n)", "upper (5)"]
    return Result(records, [header, *rows], caption, _draw_constants(records))


def _draw_constants(records: list[Constants]) -> bytes:
    figure = _figure(6.4, 3.8)
    axes = figure.subplots()
    sizes = [record.n for record in records]
    axes.axhline(2, color="C7", linestyle="-.", label=r"$2\sqrt{n}$, from (1)")
    for name, label, style in (
        ("upper", "upper bound (5)", "C1--"),
        ("xi", r"$\xi(n)$", "k-"),
        ("lower", "lower bound (6)", "C0--"),
    ):
        axes.plot(sizes, [getattr(r, name) / math.sqrt(r.n) for r in records], style, label=label)
    axes.axhline(1, color="C7", linestyle=":", label=r"$\sqrt{n}$, from (2)")
    axes.set(xscale="log", xlabel="n", ylabel=r"value / $\sqrt{n}$")
    axes.legend(ncols=2)
    return _png(figure)
