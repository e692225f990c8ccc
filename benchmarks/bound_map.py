"""Which bound wins where: python -m benchmarks.bound_map. It redraws docs/images/winner.png."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.optimize import brentq
from scipy.special import betainc

from pacbayes._numerics import Floats
from pacbayes._results.evidence.posterior import INEQUALITIES, evaluate
from pacbayes.bounds._holdout import binomial_limit

DELTA, HELD_OUT = 0.05, 0.3
_SIZES, _DIVERGENCES = (200, 5000, 200_000), (0.0, 5.0, 100.0)
_COLOURS = ("#8ecae6", "#ffcb77", "#a7d8a0", "#e5a9c9", "#c3b6f0", "#f49d8b", "#cfd2d6")


def pac_bayes(risk: Floats, variance: Floats, kl_div: float, n: int) -> Floats:
    """Every bound, for hypotheses whose losses follow a beta law with these moments."""
    total = risk * (1 - risk) / variance - 1
    a, b = risk * total, (1 - risk) * total
    statistics = {
        "risk": risk,
        "kl_div": kl_div,
        "sample_variance": variance * n / (n - 1),
        "second_moment": risk**2 + variance,
        "shortfall": betainc(a, b, 0.5) / 2 - risk * betainc(a + 1, b, 0.5),
    }
    return np.array([evaluate(name, statistics, n, DELTA) for name in INEQUALITIES])


def hold_out(risk: Floats, variance: Floats, n: int) -> Floats:
    """Gaffke's bound on the held-out share, for the least favourable losses with these moments."""
    gap, rows = variance / (1 - risk), np.asarray(HELD_OUT * n)
    width = 1 - risk + gap
    return risk - gap + width * binomial_limit(rows * gap / width, rows, np.asarray(DELTA))


def draw(path: Path) -> None:
    risk, share = np.meshgrid(np.geomspace(0.005, 0.6, 90), np.geomspace(0.002, 0.99, 90))
    variance = share * risk * (1 - risk)
    panels = {(n, kl): pac_bayes(risk, variance, kl, n) for n in _SIZES for kl in _DIVERGENCES}
    winners = np.unique([values.argmin(axis=0) for values in panels.values()])
    figure = Figure(figsize=(9, 8.4), layout="constrained")
    grid = figure.subplots(3, 3, sharex=True, sharey=True)
    for axes, ((n, kl), values) in zip(np.ravel(grid), panels.items(), strict=True):
        shades = np.searchsorted(winners, values.argmin(axis=0))
        colours = ListedColormap(_COLOURS)
        axes.pcolormesh(risk, share, shades, cmap=colours, vmin=-0.5, vmax=len(_COLOURS) - 0.5)
        lead = values.min(axis=0) - hold_out(risk, variance, n)
        axes.contourf(risk, share, lead, [0, 1], colors="none", hatches=["/"])
        axes.set(xscale="log", yscale="log", title=f"n = {n:,}, KL = {kl:g}")
    grid[2][1].set_xlabel("risk")
    grid[1][0].set_ylabel("variance, as a share of risk (1 - risk)")
    keys = [
        Patch(color=_COLOURS[i], label=list(INEQUALITIES)[rule]) for i, rule in enumerate(winners)
    ]
    keys.append(Patch(fill=False, hatch="//", label="a 30% hold-out has a smaller margin"))
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def break_even(risk: float, variance: float, n: int) -> str:
    """The KL at which the best PAC-Bayes bound on all rows meets the hold-out bound."""
    moments = np.asarray(risk), np.asarray(variance)

    def lead(kl_div: float) -> float:
        return float(pac_bayes(*moments, kl_div, n).min() - hold_out(*moments, n))

    return "any KL" if lead(0.0) > 0 else f"KL > {brentq(lead, 0.0, 1e3):.1f}"


def main() -> None:
    draw(Path(__file__).parents[1] / "docs" / "images" / "winner.png")
    print("| losses | " + " | ".join(f"n = {n:,}" for n in _SIZES) + " |\n" + "|---" * 4 + "|")
    for risk, variance in ((0.01, 0.0098), (0.1, 0.089), (0.1, 0.004)):
        cells = " | ".join(break_even(risk, variance, n) for n in _SIZES)
        print(f"| mean {risk}, variance {variance} | {cells} |")


if __name__ == "__main__":
    main()
