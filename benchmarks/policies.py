"""A policy's value from logged decisions: bounds and miss rates. python -m benchmarks.policies

A classification set becomes a log. A decision is a class, and its reward is 1 if it is right. The
logging policy draws from a weak classifier's probabilities. The target policies are sharper
classifiers. All are trained on a third of the rows. Logs are drawn from the rest, with replacement,
so every true value is a finite sum.

The peers that need a range get the terms truncated at whichever of `CAPS` serves them best, in
hindsight. The weighted bound is given the largest weight that the rows can have.
"""

import argparse
import os
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pacbayes as pb
from pacbayes.bounds._gaffke import ratio_bound

CAPS, POLICIES, DELTA = (3, 10, 30), 30, 0.05
SCORES = {"loss_range": (0, 1), "side": "lower"}


def data_sets():
    yield "digits", *load_digits(return_X_y=True)
    if folder := os.environ.get("PACBAYES_DATA"):
        table = pl.read_csv(Path(folder) / "more" / "letter-recognition.data", has_header=False)
        yield "letter", table[:, 1:].to_numpy(), np.unique(table[:, 0], return_inverse=True)[1]


def policies(features, classes, rng):
    """The rows' classes, the logging policy, and policies by rows by classes for the targets."""
    training = rng.random(len(classes)) < 1 / 3

    def policy(share, temperature):
        used = rng.permutation(features.shape[1])[: int(share * features.shape[1])]
        model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)
        model.fit(features[training][:, used], classes[training])
        return softmax(model.decision_function(features[~training][:, used]) / temperature, axis=1)

    targets = [policy(share, 0.5) for share in np.linspace(1, 0.5, POLICIES)]
    return classes[~training], policy(0.3, 2.0), np.array(targets)


def bootstrap(terms, rng):
    return np.quantile(terms[rng.integers(len(terms), size=(400, len(terms)))].mean(axis=1), DELTA)


def one_policy(rewards, weights, heaviest, rng):
    """Each method's name and cap, its bound, and the posterior that the bound is about."""
    first, weights = np.eye(POLICIES)[0], weights[:, 0]
    yield "policy", 0, pb.certify(rewards, weights=weights, policy=True, **SCORES).bound, first
    capped = pb.certify(rewards, weights=weights, max_weight=heaviest, **SCORES)
    yield "max-weight", 0, capped.bound, first
    for cap in CAPS:
        for method in ("empirical-bernstein", "kl"):
            terms = np.minimum(rewards * weights, cap)
            found = pb.certify(terms, loss_range=(0, cap), side="lower", method=method)
            yield method, cap, found.bound, first
    yield "bootstrap", 0, bootstrap(rewards * weights, rng), first


def posterior(rewards, weights, _, rng):
    found = pb.certify_posterior(rewards, weights=weights, policy=True, **SCORES)
    yield "log-smoothing", 0, found.bound, found.posterior
    terms = rewards[:, None] * weights
    for cap in CAPS:
        for method in ("empirical-bennett", "empirical-bernstein", "pac-bayes-kl"):
            held = np.minimum(terms, cap)
            found = pb.certify_posterior(held, loss_range=(0, cap), side="lower", method=method)
            yield method, cap, found.bound, found.posterior
    best = terms.mean(axis=0).argmax()
    yield "bootstrap of the best", 0, bootstrap(terms[:, best], rng), np.eye(POLICIES)[best]


def measured(methods, classes, logging, targets, n, runs):
    """The best value, and each method's mean bound with the share of runs in which it was false."""
    rng, found = np.random.default_rng(1), defaultdict(lambda: defaultdict(list))
    values = targets[:, np.arange(len(classes)), classes].mean(axis=1)
    heaviest = (targets[0] / logging).max()
    for _ in range(runs):
        rows = rng.integers(len(classes), size=n)
        decisions = (logging[rows].cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
        weights = (targets[:, rows, decisions] / logging[rows, decisions]).T
        rewards = 1.0 * (decisions == classes[rows])
        for name, cap, bound, mixture in methods(rewards, weights, heaviest, rng):
            found[name][cap].append((bound, bound > mixture @ values))
    best = {
        name: max(tuple(np.mean(one, axis=0)) for one in caps.values())
        for name, caps in found.items()
    }
    truth = values[0] if methods is one_policy else values.max()
    return f"{truth:.3f}", {
        name: f"{bound:.3f} ({miss:.1%})" for name, (bound, miss) in best.items()
    }


def coarse_grid():
    """A weighted mean's margin, with and without its rounding given back, over the exact one."""
    print("| rows | weights | grid | as it is | with no rounding given back |\n" + "|---" * 5 + "|")
    rng = np.random.default_rng(0)
    for n in (200_000, 2_000_000):
        heavy = np.minimum(rng.lognormal(size=n), 100) / 100
        for name, weights in {"uniform": rng.random(n), "log-normal, up to 100": heavy}.items():
            losses = rng.random(n)
            found = pb.certify(losses, loss_range=(0, 1), weights=weights, max_weight=1)
            rounded = replace(found.evidence, weight=None).prove("auto", DELTA).bound
            exact = ratio_bound(weights * losses, weights * (1 - losses), np.ones(n), DELTA)
            now, before = np.subtract([found.bound, rounded], found.empirical) / (
                exact - found.empirical
            )
            print(f"| {n:,} | {name} | {found.evidence.grid:,} | {now:.2f} | {before:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="a posterior gets a quarter of them")
    parser.add_argument("--grid", action="store_true", help="measure the coarse grid instead")
    options = parser.parse_args()
    if options.grid:
        coarse_grid()
        return
    runs = options.runs
    warnings.simplefilter("ignore")
    sets = {name: policies(*data, np.random.default_rng(0)) for name, *data in data_sets()}
    for name, (_, logging, targets) in sets.items():
        print(f"{name}: the first policy's largest weight is {(targets[0] / logging).max():,.0f}")
    for methods, count in ((one_policy, runs), (posterior, runs // 4)):
        for index, (name, n) in enumerate((name, n) for name in sets for n in (500, 5000)):
            truth, cells = measured(methods, *sets[name], n, count)
            if not index:
                print(
                    f"\n| set | rows | truth | {' | '.join(cells)} |\n{'|---' * (len(cells) + 3)}|"
                )
            print(f"| {name} | {n:,} | {truth} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
