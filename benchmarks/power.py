"""The chance to certify a gain on 200 questions in 5 tasks, beside that of the exact sign test.

6.5% of the questions are fixed and 2% broken. The chances are sums over the outcomes, not draws.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binom

import pacbayes as pb

N, FIXED, BROKEN = 200, 0.065, 0.02
PAIR, AUDITED = {"score_column": ["new", "old"]}, {"score_column": "new", "baseline": "old"}
# Each with the level of the one-sided test that says as much.
JOBS: dict[str, tuple[float, Callable[[Path], object]]] = {
    "`compare --require 0`": (0.05, lambda path: pb.compare(path, **PAIR, require=0).passed),
    "`audit --require 'score-change>0'`": (
        0.05,
        lambda path: pb.audit_scores(path, **AUDITED, require="score-change>0").passed,
    ),
    "`compare`, two-sided": (
        0.025,
        lambda path: pb.compare(path, **PAIR).comparison.verdict == "better",
    ),
    "`leaderboard --each`": (0.025, lambda path: pb.leaderboard(path, each=True).ordered_pairs),
    "`leaderboard`": (0.025, lambda path: pb.leaderboard(path).ordered_pairs),
}


def powers(level: float, shows_gain: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """That of the job, and that of the exact test."""
    order, fixed, ours, exact = np.random.default_rng(0).permutation(N), np.arange(60), 0.0, 0.0
    for broken in range(16):
        chances = binom.pmf(broken, N, BROKEN) * binom.pmf(fixed, N - broken, FIXED / (1 - BROKEN))
        least = int(np.argmax(binom.sf(fixed - 1, fixed + broken, 0.5) <= level))
        exact += chances[least:].sum()
        for count in fixed[least - 1 :]:
            scores = {"new": order >= broken, "old": order < N - count}
            pl.DataFrame({"task": np.arange(N) % 5, **scores}).write_parquet(path)
            if shows_gain(path):
                ours += chances[count:].sum()
                break
    return ours, exact


def main() -> None:
    print("| job | power | the exact test's | ratio |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in JOBS.items():
            ours, exact = powers(*job, Path(folder, "scores.parquet"))
            print(f"| {name} | {ours:.3f} | {exact:.3f} | {ours / exact:.2f} |")


if __name__ == "__main__":
    main()
