"""A judge and a few labels: margins and miss rates. python -m benchmarks.judge [--runs 200]

A margin is the mean distance from the estimate to the bound, over that of Gaffke's bound on the
labels alone. The peer is ppi-python's PPI++ interval, which holds only as the rows grow. Install it
with `pip install --target DIR` and put DIR on PYTHONPATH, without the `tests` package that it
brings along: that would hide this project's.
"""

import argparse
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import pacbayes as pb

POPULATION = 10**6  # A law is this many scores from people and a judge, drawn with replacement.


def binary(rng, rate, agreement):
    human = (rng.random(POPULATION) < rate) * 1.0
    return human, np.where(rng.random(POPULATION) < agreement, human, 1 - human)


def graded(rng, correlation):
    shared, own = rng.standard_normal((2, POPULATION))
    judge = correlation * shared + np.sqrt(1 - correlation**2) * own
    return np.clip(0.5 + 0.2 * shared, 0, 1), np.clip(0.5 + 0.2 * judge, 0, 1)


def blind(rng):
    """The judge is right, except that it passes the 0.7% of rows that fail in a rare way."""
    judge = (rng.random(POPULATION) < 0.8) * 1.0
    return judge * (rng.random(POPULATION) > 0.009), judge


def paired(rng):
    """Two models differ on an eighth of the rows. The judge agrees with people on 95% of each."""
    old = rng.random(POPULATION) < 0.7
    new = np.where(rng.random(POPULATION) < 0.7, old, rng.random(POPULATION) < 0.72)
    judged_old, judged_new = (right ^ (rng.random(POPULATION) < 0.05) for right in (old, new))
    return (1.0 + new - old) / 2, 1.0 * judged_new - judged_old


def cases(rng):
    """Each law, with the numbers of labels and of rows."""
    laws = {
        "0/1, agrees 90%, mean 0.5": binary(rng, 0.5, 0.9),
        "0/1, agrees 90%, mean 0.7": binary(rng, 0.7, 0.9),
        "0/1, agrees 90%, mean 0.9": binary(rng, 0.9, 0.9),
        "0/1, blind to a rare fault": blind(rng),
        "graded, correlation 0.8": graded(rng, 0.8),
        "differences of two models": paired(rng),
        "0/1, useless": binary(rng, 0.7, 0.5),
        "graded, useless": graded(rng, 0.0),
    }
    if folder := os.environ.get("PACBAYES_DATA"):
        table = pl.read_csv(Path(folder) / "evals" / "hanna_coherence.csv")
        laws["HANNA"] = (table.select("human", "judge").to_numpy().T - 1) / 4
    for labels in (400, 30, 100, 2000):
        for name, law in laws.items():
            yield name, law, labels, 21 * labels
    yield "0/1, agrees 90%, mean 0.5", laws["0/1, agrees 90%, mean 0.5"], 400, 800


def peer(human, judge, labels):
    """PPI++'s lower limit and its margin."""
    if not find_spec("ppi_py"):
        return np.nan, np.nan
    from ppi_py import ppi_mean_ci

    low, high = np.ravel(ppi_mean_ci(human[:labels], judge[:labels], judge[labels:], alpha=0.1))
    return low, (high - low) / 2


def measure(rng, law, labels, rows, runs):
    """For each method, its margin over Gaffke's, and its miss rate."""
    found, options = [], {"loss_range": (0, 1), "side": "lower"}
    for _ in range(runs):
        drawn = rng.integers(len(law[0]), size=rows)
        human, judge = law[0][drawn], law[1][drawn]
        human[labels:] = np.nan
        alone = pb.certify(human[:labels], **options)
        judged = pb.certify(human, judge=judge, assume="labels-not-random", **options)
        ours = [(each.bound, each.empirical - each.bound) for each in (alone, judged)]
        found.append([*ours, peer(human, judge, labels)])
    limits, margins = np.transpose(found)
    ratios = margins.mean(axis=1) / margins[0].mean()
    return zip(ratios, np.mean(limits > law[0].mean(), axis=1), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print("| judge | labels | rows | margin | misses | PPI++ margin | PPI++ misses |")
    print("|---" * 7 + "|")
    for name, law, labels, rows in cases(rng):
        _, *methods = measure(rng, law, labels, rows, runs)
        cells = " | ".join(" | " if np.isnan(m) else f"{m:.2f} | {rate:.3f}" for m, rate in methods)
        print(f"| {name} | {labels} | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
