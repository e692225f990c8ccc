"""`choose_threshold`, on laws where many thresholds just fail the requirement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools, Floats, Ints
from validity.checks import Check, simulated
from validity.limits import SMALL_DELTA

_ROWS, _JUST = 1000, 1e-7
_PREVALENCE = 0.2
_ERRORS = ("answered-error", "fpr", "fnr")

# By how much a metric beats its limit at each threshold, from the positives and negatives flagged.
Slack = Callable[[Floats, Floats], Floats]


def _precision(hits: Floats, false: Floats) -> Floats:
    return hits / np.maximum(hits + false, 1e-300) - 0.7 - _JUST


def _restated(hits: Floats, false: Floats) -> Floats:
    return _precision(_PREVALENCE * hits / hits[-1], (1 - _PREVALENCE) * false / false[-1])


def _recall(hits: Floats, _: Floats) -> Floats:
    return hits / hits[-1] - 0.7 - _JUST


def _specificity(_: Floats, false: Floats) -> Floats:
    return 1 - false / false[-1] - 0.7 - _JUST


def _npv(hits: Floats, false: Floats) -> Floats:
    return _precision(false[-1] - false, hits[-1] - hits)


def _accuracy(hits: Floats, false: Floats) -> Floats:
    return (hits + false[-1] - false) / (hits[-1] + false[-1]) - 0.7 - _JUST


def _balanced(hits: Floats, false: Floats) -> Floats:
    return _accuracy(hits / hits[-1], false / false[-1])


@dataclass(frozen=True, eq=False)
class _Law:
    """``chances`` of a positive at equally likely scores, from the highest down.

    Each of so many ``columns`` marks one subgroup with those chances, beside an easy one.
    """

    name: str
    metric: str
    slack: Slack
    chances: Floats
    columns: int = 0
    design: str = "rows"


def _steps(chances: list[float], widths: list[int]) -> Floats:
    return np.repeat(chances, widths)


_GOOD_THEN_FLAT = _steps([1, 0.4, 0.7], [150, 150, 1700])
_TWO_STEPS = _steps([28 / 31, 3 / 31], [500, 500])
_FLAT_TOP = _steps([1, 0.5, 0], [200, 600, 200])
_LAWS = (
    _Law("flat", "precision", _precision, np.full(2000, 0.7)),
    _Law("good, then flat", "precision", _precision, _GOOD_THEN_FLAT),
    _Law("falling and rising", "precision", _precision, np.tile(_steps([0.4, 1], [9, 9]), 100)),
    _Law("ties", "precision", _precision, _steps([1, 0.4, 0.7], [1, 1, 18])),
    _Law("one poor subgroup", "precision-worst", _precision, _GOOD_THEN_FLAT, 1),
    _Law(
        "a poor subgroup in each of two columns", "precision-worst", _precision, _GOOD_THEN_FLAT, 2
    ),
    _Law("abstaining", "answered-error", _precision, _GOOD_THEN_FLAT),
    _Law("recall", "recall", _recall, np.linspace(1, 0, 2000)),
    _Law("a flat accuracy", "accuracy", _accuracy, _FLAT_TOP),
    _Law("the rate of misses", "fnr", _recall, np.linspace(1, 0, 2000)),
    _Law("the rate of false alarms", "fpr", _specificity, np.linspace(1, 0, 2000)),
    _Law("a column's worst", "precision-worst[0]", _precision, _GOOD_THEN_FLAT, 2),
    _Law("precision", "precision", _restated, _TWO_STEPS, design="prevalence"),
    _Law("recall", "recall", _recall, np.linspace(1, 0, 2000), design="prevalence"),
    _Law("a balanced accuracy", "balanced-accuracy", _balanced, _FLAT_TOP, design="prevalence"),
    *(
        _Law(name, metric, slack, chances, columns, design)
        for design in ("groups", "weights")
        for name, metric, slack, chances, columns in (
            ("flat", "precision", _precision, np.full(2000, 0.7), 0),
            ("good, then flat", "precision", _precision, _GOOD_THEN_FLAT, 0),
            ("slowly falling", "precision", _precision, np.linspace(0.95, 0, 2000), 0),
            ("one poor subgroup", "precision-worst", _precision, _GOOD_THEN_FLAT, 1),
            ("recall", "recall", _recall, np.linspace(1, 0, 2000), 0),
            ("the rate of false alarms", "fpr", _specificity, np.linspace(1, 0, 2000), 0),
            ("in the mirror", "npv", _npv, 1 - _GOOD_THEN_FLAT[::-1], 0),
            ("the worst recall", "recall-worst", _recall, np.full(2000, 0.5), 1),
            ("a flat accuracy", "accuracy", _accuracy, _FLAT_TOP, 0),
        )
    ),
)


def under_design(name: str) -> Iterator[Check]:
    laws = [law for law in _LAWS if law.design == name]
    for law in laws:
        yield simulated(
            f"choose_threshold: {name}", law.name, partial(_trial, law), 24 // len(laws) + 1
        )
    if name != "prevalence":
        yield simulated(
            f"choose_threshold: {name}, a ratio", "just unfair", partial(_unfair, name), 3
        )


def _trial(law: _Law, rng: np.random.Generator, delta: float) -> Bools:
    places = rng.integers(len(law.chances), size=_ROWS)
    truth, options = rng.random(_ROWS) < law.chances[places], {}
    counted = np.ones(_ROWS, dtype=bool)
    if law.columns:  # The other rows are all positive. Each column has poor rows of its own.
        labels = rng.integers(law.columns + 1, size=_ROWS)
        counted, truth = labels == 1, truth | (labels == 0)
        options = {"by": {str(k): labels == k + 1 for k in range(law.columns)}}
    rows, design = _sampled(law.design, truth, rng)
    options = {"by": {k: x[rows] for k, x in options["by"].items()}} if law.columns else {}
    limit = f"<={0.3 - _JUST}" if law.metric in _ERRORS else f">={0.7 + _JUST}"

    def chosen(delta: float) -> int | None:
        require = law.metric + limit
        found = pb.choose_threshold(
            truth[rows], -places[rows], require=require, delta=delta, **options, **design
        )
        return None if found.threshold is None else -int(found.threshold)

    seen = [np.bincount(places, counted & one, len(law.chances)) for one in (truth, ~truth)]
    ours, naive = chosen(delta), _without_a_margin(law, law.slack(*np.cumsum(seen, axis=1)))
    halfway = None if ours is None or naive is None else (ours + naive) // 2
    false = law.slack(np.cumsum(law.chances), np.cumsum(1 - law.chances)) < 0
    variants = ours, naive, halfway, ours if delta <= SMALL_DELTA else chosen(4 * delta)
    return np.array([place is not None and false[place] for place in variants])


def _unfair(design: str, rng: np.random.Generator, delta: float) -> Bools:
    """A fifth of one subgroup has the lowest score, so every other threshold gives a ratio of 0.8.

    It has no mutant with half the margin.
    """
    truth, second = rng.random((2, _ROWS)) < 0.5
    lowest = second & (rng.random(_ROWS) < 0.2)
    scores = np.where(lowest, 0, 1 + rng.integers(200, size=_ROWS) + 50 * truth)
    rows, options = _sampled(design, truth, rng)

    def errs(delta: float) -> bool:
        require = f"selection-rate-ratio>={0.8 + _JUST}"
        found = pb.choose_threshold(
            truth[rows], scores[rows], by=second[rows], require=require, delta=delta, **options
        )
        return bool(found.threshold)

    rates = [(scores[own, None] >= np.arange(1, 200)).mean(axis=0) for own in (second, ~second)]
    ours, naive = errs(delta), np.any(np.min(rates, axis=0) > (0.8 + _JUST) * np.max(rates, axis=0))
    return np.array([ours, naive, ours, ours if delta <= SMALL_DELTA else errs(4 * delta)])


def _sampled(design: str, truth: Bools, rng: np.random.Generator) -> tuple[Ints, dict[str, Any]]:
    """The rows that stand for these, and the keywords that say how.

    Positive rows come in more copies, or are kept more often, so to count rows is to be biased.
    """
    rows = np.arange(len(truth))
    if design == "groups":
        rows = np.repeat(rows, np.repeat(1 + 5 * truth[::2], 2))
        return rows, {"groups": rows // 2}
    if design == "weights":
        rows = rows[truth | (rng.random(len(rows)) < 0.5)]
        return rows, {"weights": 2.0 - truth[rows], "max_weight": 2}
    return rows, {"prevalence": _PREVALENCE} if design == "prevalence" else {}


def _without_a_margin(law: _Law, observed: Floats) -> int | None:
    """The threshold that the observed values alone would give."""
    met = np.flatnonzero(observed >= 0)
    if not len(met):
        return None
    if law.metric.endswith("accuracy"):
        return int(observed.argmax())
    return int(met[0] if law.metric.startswith(("recall", "fnr", "npv")) else met[-1])
