"""The change in precision, F1 and the like between two models, on plain rows.

It is the test of `_smooth`, made exact: rows are of nine kinds here, so nothing need be expanded.
"""

import numpy as np

from pacbayes._numerics import Bools, Floats
from pacbayes.bounds._gaffke import hull_log_tail, least_rejected, ratio_bound

_TEST, _BOX = 0.9, 0.1  # The shares of delta.


def ratio_change(counts: Floats, possible: Bools, miss: float, delta: float) -> float:
    """An upper bound on (1 + change) / 2, for a ratio hits / (hits + ``miss`` misses).

    A row is a hit, a miss or neither for each model. ``counts`` is the 3 by 3 table of those, with
    the new model's down and the baseline's across. With n and d a row's parts of the numerator and
    the denominator, r the baseline's ratio and w = E d_new / E d_old, a change of t means that

        n_new - (r + t) d_new - w (n_old - r d_old)

    has mean 0. A change is refuted if Gaffke's test refutes that for every r and w in a box.

    It holds for i.i.d. rows of the ``possible`` kinds, whose number is fixed beforehand. Source:
    docs/proofs.md.

    >>> counts = np.array([[1500.0, 0, 120], [0, 300, 60], [80, 140, 0]])
    >>> round(2 * ratio_change(counts, counts > 0, 1.0, 0.05) - 1, 3)
    0.048
    """
    over, under = np.array([1.0, 0.0, 0.0]), np.array([1.0, miss, 0.0])
    (new, old), k = np.nonzero(possible), counts[possible]

    def interval(part: Floats, rest: Floats) -> Floats:
        low, high = (
            ratio_bound(*pair, k, _BOX * delta / 4) for pair in ((rest, part), (part, rest))
        )
        return np.array([1 - low, high])

    hits, shares = interval(1.0 * (old == 0), 1.0 * (old == 1)), interval(under[new], under[old])
    rates = hits / (hits + miss * (1 - hits))
    widest = min(1 - rates[0] / 2 + 1e-15, 1.0)
    if not (k @ under[new] and shares[1] < 1):
        return float(widest)
    r, share = (corner.reshape(-1, 1) for corner in np.meshgrid(rates, shares))

    def log_p(scaled: float) -> float:
        gaps = over[new] - (r + 2 * scaled - 1) * under[new]
        gaps = gaps - share / (1 - share) * (over[old] - r * under[old]) + 1e-14
        corners = np.column_stack([gaps[:, k > 0], np.maximum(gaps.max(axis=1), 0.0)])
        return hull_log_tail(corners, np.append(k[k > 0], 1.0), np.zeros(corners.shape[1]))

    observed = (k @ over[new]) / (k @ under[new]) - (k @ over[old]) / (k @ under[old])
    bound = least_rejected(log_p, (1 + observed) / 2, np.ptp(rates) / 16, _TEST * delta, 0.0)
    return float(min(max(bound, (1 + observed) / 2), widest))
