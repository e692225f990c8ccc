"""Every metric's one-sided margin over the bootstrap's: python -m benchmarks.model_card [JOB]..."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn import config_context

import pacbayes as pb
from validity import truths

_RESAMPLES = 2000


@dataclass(frozen=True)
class Job:
    """Rows with two models' predictions, and a function for each metric's value on them."""

    truth: Any
    new: Any
    old: Any
    metrics: dict[str, truths.Truth]
    options: dict[str, Any] = field(default_factory=dict)


def two_classes(rng: np.random.Generator) -> Job:
    truth = 1 * (np.arange(5000) < 2000)
    shared = 2 * truth - 1 + rng.normal(0, 1, len(truth))
    new, old = expit(shared + rng.normal(0, [[0.3], [0.5]], (2, len(truth))))
    metrics = dict(truths.TWO_CLASSES)
    del metrics["recall@fpr=0.2"]
    metrics["recall@fpr=0.01"] = lambda *given: truths.recall_at_rate(0.01, *given)
    return Job(truth, new.clip(0.01, 0.99), old.clip(0.01, 0.99), metrics)


def three_classes(rng: np.random.Generator) -> Job:
    truth = np.repeat([0, 1, 2], [2000, 1500, 1000])
    shared = 1.8 * np.eye(3)[truth] + rng.normal(0, 1, (len(truth), 3))
    new, old = (softmax(shared + rng.normal(0, s, shared.shape), axis=1) for s in (0.3, 0.5))
    names = ("accuracy", "balanced-accuracy", "macro-f1", "weighted-f1", "kappa", "mcc", "auc")
    return Job(truth, new, old, {name: truths.THREE_CLASSES[name] for name in names})


def quantities(rng: np.random.Generator) -> Job:
    truth = 1 + 9 * rng.beta(2, 2, 5000)
    shared = truth + rng.normal(0, 1, len(truth))
    new, old = (shared + rng.normal(0, [[0.3], [0.5]], (2, len(truth)))).clip(1, 10)
    return Job(truth, new, old, truths.QUANTITIES, {"y_range": (1, 10)})


def intervals(rng: np.random.Generator) -> Job:
    job = quantities(rng)
    new, old = (np.column_stack([said - 1.7, said + 1.7]) for said in (job.new, job.old))
    return Job(job.truth, new, old, truths.INTERVALS)


def margins(job: Job, name: str, resampled: Any, **options: Any) -> str:
    """The lower and the upper margin, each from a gate of its own, over the bootstrap's."""
    observed, *others = resampled
    tests = [f"{name}>={observed - 1e-6:.9f}", f"{name}<={observed + 1e-6:.9f}"]
    try:
        gates = [pb.audit(job.truth, job.new, require=t, **job.options, **options) for t in tests]
    except pb.InputError:
        return ""
    ours = np.array([gate.requirements[0].bound for gate in gates]) - observed
    # Half the central 90%, as a resample's own skew and bias would flatter one side.
    theirs = np.ptp(np.quantile(others, [0.05, 0.95])) / 2
    return ", ".join(f"{ratio:.2f}" for ratio in np.abs(ours) / theirs)


def table_rows(job: Job, rng: np.random.Generator) -> Iterator[str]:
    n = len(job.truth)
    weights = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES)])
    for name, value in job.metrics.items():
        new, old = np.array(
            [[value(job.truth, said, w) for w in weights] for said in (job.new, job.old)]
        )
        change = margins(job, f"{name}-change", new - old, baseline=job.old)
        yield f"`{name}` | {new[0]:.3f} | {margins(job, name, new)} | {change}"


JOBS = {job.__name__: job for job in (two_classes, three_classes, quantities, intervals)}


def main() -> None:
    print("| job | metric | observed | lower, upper | of its change |\n" + "|---" * 5 + "|")
    for name in sys.argv[1:] or JOBS:
        rng = np.random.default_rng(0)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for at, row in enumerate(table_rows(JOBS[name](rng), rng)):
                print(f"| {'' if at else name.replace('_', ' ')} | {row} |", flush=True)


if __name__ == "__main__":
    main()
