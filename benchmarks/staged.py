"""Staged certification against hold-out splits, and the default models' figures.

    python -m benchmarks.staged compare [--learner extra-trees] [--loss absolute] [--shuffles 10]
    python -m benchmarks.staged default [--shuffles 10]

Each shuffle gives 80% of a set's rows to the method and keeps 20% to test. Targets are in the
units of Tolstikhin and Seldin's Table 1: centred, and scaled into [-1/2, 1/2].
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pacbayes import CertifiedRegressor
from pacbayes._experiments import DATASETS, load_dataset
from pacbayes._numerics import Floats

Y_RANGE = (-0.5, 0.5)
HELD_OUT = (0.5, 0.4, 0.3, 0.2)
LEARNERS = {
    "extra-trees": ExtraTreesRegressor(20),
    "boosting": HistGradientBoostingRegressor(),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsRegressor()),
    "ridge": make_pipeline(StandardScaler(), Ridge()),
}
POWERS = {"absolute": 1, "squared": 2}

Rows = tuple[Floats, Floats]


def load_sets(folder: Path) -> dict[str, Rows]:
    """The paper's three sets, abalone and the power plant."""
    sets = {name: load_dataset(name, folder) for name in DATASETS}
    abalone = pl.read_csv(folder / "more" / "abalone.data", has_header=False)
    tables = {
        "abalone": abalone.to_dummies(abalone.columns[0]),
        "power plant": pl.read_csv(folder / "more" / "Folds5x2_pp.csv"),
    }
    for name, table in tables.items():
        values = table.to_numpy().astype(np.float64)
        centred = values[:, -1] - values[:, -1].mean()
        sets[name] = values[:, :-1], centred / (2 * np.abs(centred).max())
    return sets


def splits(X: Floats, y: Floats, shuffles: int) -> Iterator[tuple[int, Rows, Rows]]:
    """A seed, the rows for the method and the rows to test on."""
    for seed in range(shuffles):
        given, kept = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 4 // 5])
        yield seed, (X[given], y[given]), (X[kept], y[kept])


def cpu_seconds(fit: Callable[..., Any], rows: Rows) -> float:
    start = time.process_time()
    fit(*rows)
    return time.process_time() - start


def measure(model: CertifiedRegressor, given: Rows, kept: Rows) -> tuple[float, float, float]:
    """The certificate, the test loss and the cost of fitting."""
    seconds = cpu_seconds(model.fit, given)
    error = np.mean(np.abs(model.predict(kept[0]) - kept[1]) ** POWERS[model.loss])
    return model.certificate_.bound, float(error), seconds


def compare(sets: dict[str, Rows], learner: Any, loss: str, shuffles: int) -> None:
    print("| set | staged | 50% | 60% | 70% | 80% | to 70% | to best | test error to 70% | cost |")
    print("|---" * 10 + "|")
    ratios = []
    for name, (X, y) in sets.items():
        runs, plain = [], []
        for seed, given, kept in splits(X, y, shuffles):
            model = CertifiedRegressor(learner, Y_RANGE, loss=loss, random_state=seed)
            options = (None, *HELD_OUT)
            runs.append([measure(model.set_params(holdout=h), given, kept) for h in options])
            plain.append(cpu_seconds(clone(learner).fit, given))
        bounds, errors, seconds = np.mean(runs, axis=0).T
        usual = 1 + HELD_OUT.index(0.3)
        to_splits = bounds[0] / bounds[usual], bounds[0] / bounds[1:].min()
        ratios.append([*to_splits, errors[0] / errors[usual], seconds[0] / np.mean(plain)])
        print_row(name, *(f"{b:.4g}" for b in bounds), *(f"{r:.3f}" for r in ratios[-1]))
    print_row("geometric mean", *[""] * 5, *(f"{r:.3f}" for r in gmean(ratios)))


def default(sets: dict[str, Rows], loss: str, shuffles: int) -> None:
    print("| set | certificate | test error | CPU seconds a fit |")
    print("|---" * 4 + "|")
    for name, (X, y) in sets.items():
        runs = [
            measure(CertifiedRegressor(y_range=Y_RANGE, loss=loss, random_state=seed), given, kept)
            for seed, given, kept in splits(X, y, shuffles)
        ]
        bound, error, seconds = np.mean(runs, axis=0)
        print_row(name, f"{bound:.4f}", f"{error:.4f}", f"{seconds:.1f}")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["compare", "default"], nargs="?", default="compare")
    parser.add_argument("--learner", choices=LEARNERS, default="extra-trees")
    parser.add_argument("--loss", choices=POWERS, default="absolute")
    parser.add_argument("--shuffles", type=int, default=10)
    arguments = parser.parse_args()
    if not (folder := os.environ.get("PACBAYES_DATA")):
        parser.error("set PACBAYES_DATA to the folder of public data sets")
    sets = load_sets(Path(folder))
    if arguments.job == "compare":
        compare(sets, LEARNERS[arguments.learner], arguments.loss, arguments.shuffles)
    else:
        default(sets, arguments.loss, arguments.shuffles)


if __name__ == "__main__":
    main()
