"""From rows to the evidence for a calibration error, and to the points of a reliability plot."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pacbayes._claims.counted import Counted
from pacbayes._claims.observe import Measure, columns_for
from pacbayes._claims.tally import masses_of
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._numerics import Floats, Ints
from pacbayes._results.evidence.calibration import BINS, CalibrationEvidence


def calibration_figures(measure: Measure, rows: Rows, spec: Spec) -> dict[str, Any]:
    """The fields of its measurement. A group is one observation, with a term for each bin."""
    (bins, chances, outcomes), (observations, masses) = (
        _binned(measure, rows, spec),
        masses_of(rows, spec),
    )
    n, errors = int(observations.max()) + 1, np.where(bins < BINS, outcomes - chances, 1.0)
    if not masses @ masses:
        return {"n": n, "method": "none"}
    cells = np.tile(observations, 2), np.append(bins, np.full(len(bins), BINS + 1))
    terms = csr_array((np.append(masses * errors, masses), cells), shape=(n, BINS + 2))
    sums = n, terms.sum(axis=0), (terms.T @ terms).toarray()
    above, below = CalibrationEvidence.of(*sums), CalibrationEvidence.of(*sums, reversed=True)
    return {"n": n, "observed": above.mean, "above": above, "below": below}


def reliability(counted: Counted, fewest: int) -> tuple[tuple[int, float, float], ...]:
    """The rows, mean probability and mean outcome of each bin with the ``fewest`` observations."""
    measure = next((m for m in counted.measures if m.metric.summary == "calibration"), None)
    if measure is None:
        return ()
    rows, spec = Rows.joined(counted.whole.kept), counted.spec
    (bins, *columns), (observations, masses) = _binned(measure, rows, spec), masses_of(rows, spec)
    points = []
    for inside in ((bins == at) & (masses > 0) for at in range(BINS)):
        if np.count_nonzero(np.bincount(observations[inside])) >= fewest:
            chance, outcome = (np.average(x[inside], weights=masses[inside]) for x in columns)
            points.append((int(inside.sum()), float(chance), float(outcome)))
    return tuple(points)


def _binned(measure: Measure, rows: Rows, spec: Spec) -> tuple[Ints, Floats, Floats]:
    """Each row's bin, probability and outcome. A row with a gap has a further bin of its own.

    Among several classes, these are the largest probability and whether its class is the true one.
    A bin holds its upper edge, also where a float of low precision lies a little above that.
    """
    outcomes, chances = columns_for(measure.metric, rows, spec, measure.model)
    gaps = gaps_of(rows.target) | gaps_of(chances)
    if chances.ndim > 1:
        outcomes, chances = 1.0 * (chances.argmax(axis=1) == outcomes), chances.max(axis=1)
    bins = np.searchsorted(np.arange(1, BINS) / BINS + 1e-7, chances)
    return np.where(gaps, BINS, bins), chances, outcomes
