"""The margin of a gap and of a ratio, over the percentile bootstrap's: python -m benchmarks.gaps.

Both are one-sided at 95%, on the side that guards. Each margin is a mean over several samples.
"""

import warnings

import numpy as np
from scipy.special import expit

import pacbayes as pb

_SAMPLES, _RESAMPLES = 10, 1000


def _rows(draw, sizes=(1000, 1000), design=lambda rng, n: {}):
    by = np.repeat([0, 1], sizes)
    return lambda rng: (draw(rng, by), by, design(rng, len(by)))


def _passes(rate):
    return lambda rng, by: rng.random(len(by)) < rate * (1 - 0.2 * by)


def _grades(rng, by):
    return rng.beta(4 + by, 3)


def _shared(correlation, n=1000):
    def draw(rng):
        first, noise = rng.normal(size=(2, n))
        second = correlation * first + np.sqrt(1 - correlation**2) * noise + 0.5
        return expit(np.r_[first, second]), np.repeat([0, 1], n), {"groups": np.tile(range(n), 2)}

    return draw


_LAWS = {
    **{f"rates {p} and {0.8 * p:.2f}": _rows(_passes(p)) for p in (0.05, 0.3, 0.8)},
    "rates 0.3 and 0.24, as text or floats": _rows(lambda rng, by: 1.0 * _passes(0.3)(rng, by)),
    "graded, near 0.6": _rows(_grades),
    "graded, near 0.6, 200 rows each": _rows(_grades, (200, 200)),
    "graded, near 0.6, 1,000 and 10,000 rows": _rows(_grades, (1000, 10_000)),
    "graded, near 0.1": _rows(lambda rng, by: rng.beta(2 + by, 18)),
    "graded, near 0.1, 3,000 rows each": _rows(lambda rng, by: rng.beta(2 + by, 18), (3000, 3000)),
    "graded, with weights from 0.2 to 1": _rows(
        _grades, design=lambda rng, n: {"weights": rng.uniform(0.2, 1, n), "max_weight": 1}
    ),
    "groups, each in one subgroup": _rows(_grades, design=lambda _, n: {"groups": np.arange(n)}),
    **{f"groups in both, correlation {r}": _shared(r) for r in (0.8, -0.8)},
}


def _margins(rng, values, by, options):
    """Ours for the gap and the ratio, and then the bootstrap's."""
    groups, weights = options.get("groups", np.arange(len(by))), options.get("weights", 1.0)
    sums = [np.bincount(groups, weights * x * (by == k)) for k in (0, 1) for x in (values, 1)]
    counts = rng.multinomial(len(sums[0]), np.full(len(sums[0]), 1 / len(sums[0])), _RESAMPLES)
    totals = np.array(sums) @ counts.T
    low, high = np.sort(totals[::2] / totals[1::2], axis=0)
    require = ["score-gap<=0.999", "score-ratio>=0.001"]
    audit = pb.audit_scores(values, by=by, score_range=(0, 1), require=require, **options)
    gap, ratio = audit["score-gap"], audit["score-ratio"]
    gaps = np.array([gap.upper, np.quantile(high - low, 0.95)]) - gap.observed
    ratios = ratio.observed - np.array([ratio.lower, np.quantile(low / high, 0.05)])
    return np.transpose([gaps, ratios])


def main() -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    print("| two subgroups, of 1,000 unless named | gap | ratio |\n" + "|---" * 3 + "|")
    for name, draw in _LAWS.items():
        ours, theirs = np.mean([_margins(rng, *draw(rng)) for _ in range(_SAMPLES)], axis=0)
        print(f"| {name} | {' | '.join(f'{x:.2f}' for x in ours / theirs)} |", flush=True)


if __name__ == "__main__":
    main()
