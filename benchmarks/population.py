"""The share of LiveBench's questions that a run saves by stopping early, with `population`.

Each run shuffles the questions, and looks after every batch. It stops when its gate is passed.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import pacbayes as pb
from pacbayes._claims.summaries import Histogram
from pacbayes._numerics import Floats
from pacbayes._results.evidence import FiniteEvidence

BATCH, PAIRS = 25, 60


def saved(losses: Floats, limit: float, *, finite: bool, change: bool) -> float:
    """The share of the losses that is unseen when their mean is certified to be below the limit."""
    for n in range(BATCH, len(losses), BATCH):
        sample = Histogram.of_losses(losses[:n]).evidence()
        evidence = FiniteEvidence(sample=sample, size=len(losses), change=change)
        if sample.mean >= limit:
            continue
        if (evidence if finite else sample).prove("anytime", 0.05).bound < limit:
            with suppress(pb.InputError):  # The run goes on after a refusal.
                if finite and change:
                    halves = losses[:n], 1 - losses[:n]
                    pb.compare(*halves, loss_range=(0, 1), method="anytime", population=len(losses))
                return 1 - n / len(losses)
    return 0.0


def row(gate: str, runs: Iterable[tuple[Floats, float]], *, change: bool = False) -> None:
    shares = [[saved(*run, finite=kind, change=change) for kind in (True, False)] for run in runs]
    print("| {} | {:.0%} | {:.0%} |".format(gate, *np.mean(shares, axis=0)))


def main() -> None:
    table = pl.read_parquet(Path(os.environ["PACBAYES_DATA"], "evals", "livebench.parquet"))
    table = table.filter(pl.len().over("model") == 1136).sort("model", "question_id")
    losses = 1 - table["score"].to_numpy().reshape(-1, 1136)
    binary, rng = losses[:, (losses % 1 == 0).all(axis=0)], np.random.default_rng(0)
    print(f"{len(losses)} models; {binary.shape[1]} of 1,136 questions are right or wrong.\n")
    print("| gate | calls saved | by the bound for new questions |\n|---|---|---|")
    for room in (0.02, 0.05, 0.1):
        runs = [(rng.permutation(model), model.mean() + room) for model in binary]
        row(f"a limit {room} below the model's score", runs)
    pairs = rng.choice(list(combinations(np.argsort(losses.mean(axis=1)), 2)), PAIRS, replace=False)
    for name, kept in (("right or wrong", binary), ("all", losses)):
        changes = [rng.permutation(1 + kept[better] - kept[worse]) / 2 for better, worse in pairs]
        gate = f"the better of two models, `--require 0`: {name}"
        row(gate, [(change, 0.5) for change in changes], change=True)


if __name__ == "__main__":
    main()
