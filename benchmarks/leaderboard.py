"""The leaderboard's sharpness and cost, and the power that `plan` achieves."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, log_ndtr

import pacbayes as pb
from pacbayes.bounds._ranks import certified_order

UNIT = (0, 1)


def cost(*words: object) -> tuple[float, float]:
    """A command's CPU seconds, and its peak memory in GB."""
    command = [sys.executable, "-m", "pacbayes", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def livebench(path: Path, folder: Path) -> None:
    table = pl.read_parquet(path).filter(pl.len().over("model") == 1136)
    wide = table.pivot("model", index=["question_id", "task", "category"], values="score")
    scores = wide[:, 3:].to_numpy()
    designs = {"one source": {}, "18 pooled tasks": {"by": wide["task"]}}
    designs["6 categories that weigh equally"] = {"strata": wide["category"]}
    print("| questions | pairs ordered, of 595 |\n|---|---|")
    for name, design in designs.items():
        print(f"| {name} | {pb.leaderboard(scores, score_range=UNIT, **design).ordered_pairs} |")
    gaps = scores[:, :, None] - scores[:, None, :]
    z = gaps.sum(axis=0) / np.maximum(gaps.std(axis=0, ddof=1) * len(gaps) ** 0.5, 1e-300)
    normal = certified_order(log_ndtr(-z), 0.05, np.zeros(z.shape, dtype=bool)).sum()
    print(f"| the normal approximation, with all of delta | {normal} |")
    table.write_parquet(complete := folder / "complete.parquet")
    options = complete, "--score-column", "score", "--range", *UNIT
    commands = ["leaderboard", *options], ["certify", *options, "--model", "gpt-4o-2024-05-13"]
    ours, peer = (min(cost(*command)[0] for _ in range(3)) for command in commands)
    print(f"\nThe command takes {ours / peer:.2f} times the time of certify on one model.\n")


def large(folder: Path, models: int = 200, n: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    graded = expit(
        rng.normal(0, 1.5, (n, 1)) + rng.normal(rng.normal(0, 0.6, models), 1, (n, models))
    )
    names = [f"model-{at}" for at in range(models)]
    print(
        "| scores | table | CPU seconds | GB | record, MB | seconds to verify |\n"
        + "|---" * 6
        + "|"
    )
    for kind, scores in {
        "0 or 1": 1 * (rng.random(graded.shape) < graded),
        "graded": graded,
    }.items():
        wide = pl.DataFrame(scores, names).with_columns(id=pl.int_range(n))
        long = wide.unpivot(names, index="id", variable_name="model", value_name="score")
        for layout, table in {
            "wide": wide,
            "long, 20 tasks": long.with_columns(task=pl.format("task-{}", pl.col("id") % 20)),
        }.items():
            table.write_parquet(path := folder / "large.parquet")
            seconds, memory = cost("leaderboard", path, "--range", *UNIT, "--out", folder / "out")
            size = (folder / "out" / "certificate.json").stat().st_size / 1e6
            check = cost("verify", folder / "out")[0]
            print(
                f"| {kind} | {layout} | {seconds:.0f} | {memory:.1f} | {size:.1f} | {check:.0f} |"
            )


def power(runs: int = 1000) -> None:
    rng = np.random.default_rng(0)
    print("\n| difference | given | questions | power, where 0.8 was asked |\n" + "|---" * 4 + "|")
    for lead, key, value in [
        (0.02, "disagreement", 0.15),
        (0.05, "disagreement", 0.06),
        (0.1, "disagreement", 0.4),
        (0.02, "std", 0.2),
    ]:
        n, wins = pb.plan(lead, loss_range=UNIT, power=0.8, **{key: value}), 0
        for _ in range(runs):
            if key == "std":
                gaps = rng.normal(lead, value, n).clip(-1, 1).round(2)
            else:
                gaps = rng.choice(
                    [1, 0, -1], n, p=[(value + lead) / 2, 1 - value, (value - lead) / 2]
                )
            found = pb.compare(np.maximum(-gaps, 0), np.maximum(gaps, 0), loss_range=UNIT)
            wins += found.comparison.verdict == "better"
        print(f"| {lead} | `--{key} {value}` | {n:,} | {wins / runs:.2f} |")


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        if data := os.environ.get("PACBAYES_DATA"):
            livebench(Path(data, "evals", "livebench.parquet"), Path(folder))
        large(Path(folder))
    power()


if __name__ == "__main__":
    main()
