"""Bounds on named metrics beside the usual intervals: python -m benchmarks.metrics.

Every metric is bounded on its bad side at delta = 0.05, as a loss. A margin is the mean distance
from the observed value to the bound, and a miss is a bound below the true value.
"""

import itertools
import time
from functools import cache

import numpy as np
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from pacbayes import bounds
from pacbayes.bounds._auc import auc_bound, summarise
from pacbayes.bounds._proportions import _Rate, two_proportions

DELTA = 0.05
Z = -special.ndtri(DELTA)
DRAWS = {"normal": 100_000, "bootstrap": 10_000, "DeLong": 1000}

# Each law gives the true loss, and a function that draws (observed, our bound, the usual bound).


def proportion(n, rate):
    def draw(rng):
        errors = rng.binomial(n, rate)
        seen = errors / n
        return seen, exact(errors, n), seen + Z * np.sqrt(seen * (1 - seen) / n)

    return rate, draw


def f1(n, hits, mistakes):
    """``hits`` is the chance of a true positive, and ``mistakes`` that of either kind of error."""

    def loss(counts):
        return counts[..., 1] / np.maximum(2 * counts[..., 0] + counts[..., 1], 1e-300)

    def draw(rng):
        counts = rng.multinomial(n, chances)
        limit = exact(counts[1], max(counts[0] + counts[1], 1))
        resampled = loss(rng.multinomial(n, counts / n, 1000))
        return loss(counts), limit / (2 - limit), np.quantile(resampled, 1 - DELTA)

    chances = np.array([hits, mistakes, 1 - hits - mistakes])
    return loss(chances), draw


def two_rates(sizes, rates):
    """The mean of two rates: 1 - balanced accuracy, or a gap moved into [0, 1]."""

    def draw(rng):
        errors = tuple(rng.binomial(sizes, rates).tolist())
        return two_limits(errors, sizes)

    return np.mean(rates), draw


def gap(sizes, rates):
    """The first error rate less the second."""
    truth, draw = two_rates(sizes, (rates[0], 1 - rates[1]))
    return 2 * truth - 1, lambda rng: 2 * np.array(draw(rng)) - 1


def binormal(m, n, area, spread=1.0, flipped=0.0):
    """A share ``flipped`` of the positives scores below every negative."""

    def draw(rng):
        x = rng.normal(np.hypot(1, spread) * special.ndtri(area), spread, m)
        return auc_limits(np.where(rng.random(m) < flipped, -np.inf, x), rng.normal(size=n))

    return 1 - area * (1 - flipped), draw


def two_scores(m, n, recall, specificity):
    def draw(rng):
        return auc_limits(1.0 * (rng.random(m) < recall), 1.0 * (rng.random(n) > specificity))

    return 1 - (recall + specificity) / 2, draw


@cache
def exact(errors, n):
    return bounds.clopper_pearson(errors, n, DELTA)


def mean(first, second):
    return (first + second) / 2


@cache
def two_limits(errors, sizes):
    seen = np.divide(errors, sizes)
    normal = seen.mean() + Z * np.sqrt(np.sum(seen * (1 - seen) / sizes)) / 2
    return seen.mean(), two_proportions(errors, sizes, mean, DELTA), normal


def auc_limits(x, y):
    summary, variance = summarise(x, y), 0.0
    for own, other in ((x, np.sort(y)), (y, np.sort(x))):
        ranks = np.searchsorted(other, own, "left") + np.searchsorted(other, own, "right")
        variance += np.var(ranks / (2 * other.size), ddof=1) / own.size
    return summary.loss, auc_bound(summary, DELTA), summary.loss + Z * np.sqrt(variance)


LAWS = [
    ("proportion", "normal", "0.2 of 100", proportion(100, 0.2)),
    ("proportion", "normal", "0.02 of 100", proportion(100, 0.02)),
    ("F1", "bootstrap", "0.76, 1,000 rows", f1(1000, 0.08, 0.05)),
    ("F1", "bootstrap", "0.95, 20 true positives expected", f1(1000, 0.02, 0.002)),
    (
        "balanced accuracy",
        "normal",
        "errors 0.2 of 100, 0.033 of 900",
        two_rates((100, 900), (0.2, 0.033)),
    ),
    (
        "balanced accuracy",
        "normal",
        "errors 0.08 of 25, 0.01 of 2,000",
        two_rates((25, 2000), (0.08, 0.01)),
    ),
    ("gap", "normal", "errors 0.2 of 300, 0.15 of 500", gap((300, 500), (0.2, 0.15))),
    ("gap", "normal", "errors 0.05 of 40, 0.02 of 2,000", gap((40, 2000), (0.05, 0.02))),
    ("AUC", "DeLong", "0.9, classes 500/500", binormal(500, 500, 0.9)),
    ("AUC", "DeLong", "0.9, classes 10/1,000", binormal(10, 1000, 0.9)),
    ("AUC", "DeLong", "0.999, classes 300/300", binormal(300, 300, 0.999)),
    (
        "AUC",
        "DeLong",
        "0.95, classes 300/900, 1% of positives last",
        binormal(300, 900, 0.96, flipped=0.01),
    ),
    (
        "AUC",
        "DeLong",
        "0.94, classes 300/900, two distinct scores",
        two_scores(300, 900, 0.9, 0.98),
    ),
]


def measure(law, draws):
    """Our margin and the usual one, then our miss rate and the usual one."""
    truth, draw = law
    rng = np.random.default_rng(0)
    results = np.array([draw(rng) for _ in range(draws)])
    return *np.mean(results[:, 1:] - results[:, :1], axis=0), *np.mean(
        results[:, 1:] < truth, axis=0
    )


def print_laws():
    print("| metric | law | margin | usual interval | its margin | misses | its misses |")
    print("|---" * 7 + "|")
    for metric, peer, name, law in LAWS:
        ours, usual, misses, its_misses = measure(law, DRAWS[peer])
        cells = f"{ours:.4f} | {peer} | {usual:.4f} | {misses:.3f} | {its_misses:.3f}"
        print(f"| {metric} | {name} | {cells} |", flush=True)


def print_auc_ratios():
    settings = list(itertools.product(((200, 4000), (500, 500), (2000, 3000)), (0.75, 0.9)))
    names = " | ".join(f"{m:,}/{n:,}, {area}" for (m, n), area in settings)
    print(f"\n| positives' spread | {names} | geometric mean |\n" + "|---" * 8 + "|")
    for spread in (1.0, 0.6, 1.6):
        margins = [measure(binormal(*sizes, area, spread), 50) for sizes, area in settings]
        ratios = [ours / usual for ours, usual, _, _ in margins]
        cells = " | ".join(f"{ratio:.2f}" for ratio in [*ratios, stats.gmean(ratios)])
        print(f"| {spread} | {cells} |", flush=True)


def print_two_rate_ratios():
    """Over all pairs of samples that have at least 20 errors and 20 successes each."""
    samples = [
        (k, n)
        for n in (40, 100, 330, 1000, 10**4, 10**6, 10**9)
        for k in sorted({20, 50, n // 5, n // 2, n - 20})
        if 20 <= k <= n - 20
    ]
    rows = []
    for (k1, n1), (k2, n2) in itertools.combinations_with_replacement(samples, 2):
        seen, ours, normal = two_limits((k1, k2), (n1, n2))
        other_side = 1 - two_limits((n1 - k1, n2 - k2), (n1, n2))[1]
        alone = max(exact(k1, n1) - k1 / n1, exact(k2, n2) - k2 / n2) / 2
        margin, usual = ours - seen, normal - seen
        rows.append((margin / usual, (ours - other_side) / 2 / usual, margin / max(usual, alone)))
    names = (
        "one margin, over the normal one",
        "the two-sided width, over the normal one",
        "one margin, over the normal one or, if larger, Clopper-Pearson's with one rate known",
    )
    print(f"\n| {len(rows)} pairs | median | largest | share above 1.15 |\n" + "|---" * 4 + "|")
    for name, ratios in zip(names, np.transpose(rows), strict=True):
        cells = np.median(ratios), ratios.max(), np.mean(ratios > 1.15)
        print(f"| {name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")


def cpu_time(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def print_costs(prevalence):
    rng = np.random.default_rng(0)
    labels, groups = rng.random(10**6) < prevalence, rng.integers(10, size=10**6)
    scores = rng.normal(size=10**6) + labels
    masks = [groups >= 0, *(groups == group for group in range(10))]
    classes = [(scores[labels & mask], scores[~labels & mask]) for mask in masks]
    counts = [(int(np.sum(x < 0.5)), x.size) for x, _ in classes[1:]]

    def areas():
        for x, y in classes:
            auc_bound(summarise(x, y), DELTA / 100), auc_bound(summarise(y, x), DELTA / 100)

    def largest_gap():
        found = 0.0
        _Rate.of.cache_clear()  # Or repeats would find their tables ready.
        for (k1, n1), (k2, n2) in itertools.permutations(counts, 2):
            found = two_proportions((k1, n2 - k2), (n1, n2), mean, DELTA / 100, found)

    peer = cpu_time(lambda: roc_auc_score(labels, scores))
    print(f"| {prevalence} | {cpu_time(areas) / peer:.2f} | {cpu_time(largest_gap) / peer:.2f} |")


def main() -> None:
    print_laws()
    print_two_rate_ratios()
    print_auc_ratios()
    print("\n| prevalence | 22 AUC bounds | the largest gap over 90 pairs |\n" + "|---" * 3 + "|")
    for prevalence in (0.5, 0.05, 0.002):
        print_costs(prevalence)


if __name__ == "__main__":
    main()
