"""The linear learners' certificates on the paper's three sets: python -m benchmarks.linear."""

import os
from pathlib import Path

import numpy as np

import pacbayes as pb
from pacbayes._experiments import DATASETS, load_dataset


def main() -> None:
    """Means over ten random 80% splits, in the paper's units."""
    folder = os.environ.get("PACBAYES_DATA")
    if not folder:
        raise SystemExit("Set PACBAYES_DATA to the folder of public data sets.")
    print("| set | learner | certificate | test error | constant predictor |\n" + "|---" * 5 + "|")
    for name in DATASETS:
        X, y = load_dataset(name, Path(folder))
        for learner in (pb.BallRegressor, pb.GaussianLinearRegressor):
            runs = []
            for seed in range(10):
                order = np.random.default_rng(seed).permutation(len(y))
                train, test = np.split(order, [int(0.8 * len(y))])
                model = learner((-0.5, 0.5), random_state=seed).fit(X[train], y[train])
                error = np.abs(model.predict(X[test]) - y[test]).mean()
                runs.append((model.certificate_.bound, error, model.certificate_.baseline))
            means = " | ".join(f"{mean:.4f}" for mean in np.array(runs).mean(axis=0))
            print(f"| {name} | {learner.__name__} | {means} |")


if __name__ == "__main__":
    main()
