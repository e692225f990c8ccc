"""The papers' figures that need no data: they plot bounds and constants as formulas."""

import math
from dataclasses import dataclass

import numpy as np

from pacbayes import bounds
from pacbayes._experiments import DELTA, Result, as_png, new_figure
from pacbayes._numerics.rounding import digits_down, digits_up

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
    return Result(maps, ["n", "least ratio", "greatest ratio"], rows, caption, _draw_maps(maps))


def _ratio_map(n: int) -> RatioMap:
    bernstein = bounds.empirical_bernstein(_RISKS, _VARIANCES[:, None], _KL, n, DELTA)
    ratio = (bernstein - _RISKS) / (bounds.pac_bayes_kl(_RISKS, _KL, n, DELTA) - _RISKS)
    return RatioMap(n, _KL, _RISKS.tolist(), _VARIANCES.tolist(), ratio.tolist())


def _draw_maps(maps: list[RatioMap]) -> bytes:
    figure = new_figure(9, 3.8)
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
    return as_png(figure)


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
    return Result(
        records, ["n", "lower (6)", "xi(n)", "upper (5)"], rows, caption, _draw_constants(records)
    )


def _draw_constants(records: list[Constants]) -> bytes:
    figure = new_figure(6.4, 3.8)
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
    return as_png(figure)
