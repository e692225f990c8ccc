"""Certifying losses that arrive in batches."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np

from pacbayes._claims.run import Reading, planned, read_chunk, result_of
from pacbayes._claims.summaries import GroupSums, Histogram, Masses, WeightSums
from pacbayes._claims.supported import check_options
from pacbayes._claims.tally import Part
from pacbayes._data.merging import Fingerprint, merged
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.arrays import array_source
from pacbayes._load.source import Source, Subject
from pacbayes._numerics.checks import check_choice, check_range
from pacbayes._remarks import Sign
from pacbayes._results import Certificate, Side

_FORMAT_VERSION = 1
_MOST_WAITING = 64  # The tallies of batches wait to be merged until there are so many.
_SUMMARIES = (Reading, Part, Histogram, Masses, GroupSums, WeightSums, Fingerprint)
_STORED = {kind.__name__: kind for kind in (*_SUMMARIES, Spec, Subject)}
_LOOKED_AGAIN = Sign(
    "looked-again",
    "A certificate was already taken from fewer of these rows. Stopping when the result looks "
    "good makes it false more often than delta allows. Use method='anytime'.",
    "the earlier certificates had no say in when the rows ended",
)


class Accumulator:
    """Evidence about a fixed predictor, gathered batch by batch in bounded memory.

    The arguments are those of `certify`, and so is the result, whatever the sizes and the order
    of the batches. An accumulator can be pickled, to be merged on another machine. With groups it
    keeps a few numbers for each group.

    >>> accumulator = Accumulator(loss_range=(0, 1))
    >>> for batch in ([0, 0, 1], [0] * 97):
    ...     _ = accumulator.update(batch)
    >>> round(accumulator.certificate().bound, 4)
    0.0466
    """

    __module__ = "pacbayes"

    def __init__(
        self,
        loss_range: tuple[float, float],
        *,
        side: Side = "upper",
        missing: str = "refuse",
        clip: bool = False,
        max_weight: float | None = None,
        max_group_size: int | None = None,
        policy: bool = False,
    ) -> None:
        limits = {"range": check_range(loss_range, "loss_range"), "max_weight": max_weight}
        rules = {
            "missing": missing,
            "clip": clip,
            "max_group_size": max_group_size,
            "policy": policy,
        }
        weights = "weights" if max_weight or policy else None
        check_options(Spec.of("certify", **limits, **rules, groups="groups", weights=weights))
        self._options = {**limits, **rules, "side": check_choice(side, "side", ("upper", "lower"))}
        self._layout: tuple[Spec, Subject] | None = None
        self._readings: list[Reading] = []
        self._first_look = 0

    def update(
        self, losses: Any, groups: Any = None, *, strata: Any = None, weights: Any = None
    ) -> Self:
        """Add a batch of losses, or of rows by candidates. A refused batch changes nothing."""
        design = {"groups": groups, "strata": strata, "weights": weights}
        source = array_source("certify", {"losses": losses}, self._options | design)
        spec, subject, measures, _ = planned(source)
        reading = source.reduce(spec, partial(read_chunk, spec, measures))
        layout = replace(spec, binary=False), subject
        return self._add(layout, [reading]) if reading.rows else self

    def merge(self, other: "Accumulator") -> Self:
        """Add to this accumulator the rows of another, which must be different rows."""
        if other is self or not isinstance(other, Accumulator):
            raise InputError("merge needs another Accumulator, which holds other rows.")
        if other._options != self._options:
            raise InputError("Only accumulators with the same range and settings can merge.")
        if other._layout is not None:
            self._add(other._layout, other._readings)
        self._first_look = self._first_look or other._first_look
        return self

    def certificate(
        self, *, delta: float = 0.05, method: str = "auto", assume: Sequence[str] = ()
    ) -> Certificate:
        """The certificate for the rows so far. To look more than once, use method="anytime"."""
        if self._layout is None:
            raise InputError("There are no rows with a value to certify. Give at least one.")
        asked = Spec.of("certify", delta=delta, method=method, assume=assume)
        spec = replace(self._layout[0], delta=asked.delta, method=asked.method, assume=asked.assume)
        spec, subject, measures, _ = planned(
            Source(spec=spec, subject=self._layout[1], reduce=merged)
        )
        self._readings = [reading := merged(*self._readings)]
        again = 0 < self._first_look < reading.rows and method.strip().lower() != "anytime"
        result = result_of(reading, spec, subject, measures, [_LOOKED_AGAIN] if again else [])
        self._first_look = self._first_look or reading.rows
        assert isinstance(result, Certificate)
        return result

    def _add(self, layout: tuple[Spec, Subject], readings: Sequence[Reading]) -> Self:
        ours, theirs = self._layout or layout, layout
        shapes = [(spec.design_columns, len(subject.models)) for spec, subject in (ours, theirs)]
        if shapes[0] != shapes[1]:
            raise InputError(
                "Every batch must have the same number of columns, and all must have groups or "
                "none, and likewise strata and weights. Start another accumulator for this one."
            )
        if ours[1].is_named and theirs[1].is_named and ours[1].models != theirs[1].models:
            raise InputError(
                f"The columns {list(theirs[1].models)} are not the earlier {list(ours[1].models)}. "
                "Pass the same columns in the same order."
            )
        self._layout = ours if ours[1].is_named else theirs
        waiting = [*self._readings, *readings]
        self._readings = [merged(*waiting)] if len(waiting) > _MOST_WAITING else waiting
        return self

    def __getstate__(self) -> dict[str, Any]:
        self._readings = [merged(*self._readings)] if self._readings else []
        return {"format_version": _FORMAT_VERSION, "state": _to_plain(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] > _FORMAT_VERSION:
            raise InputError(
                "This accumulator is from a newer release. Upgrade pacbayes to load it."
            )
        vars(self).update(_from_plain(state["state"]))


def _to_plain(value: Any) -> Any:
    """Built-in types only. Each container is a pair of a tag and its contents."""
    if is_dataclass(value):
        plain = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return type(value).__name__, plain
    if isinstance(value, np.ndarray):
        return "array", (value.tolist(), value.dtype.str)
    if isinstance(value, dict):
        return "dict", {key: _to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [_to_plain(item) for item in value]
    return ("fraction", value.as_integer_ratio()) if isinstance(value, Fraction) else value


def _from_plain(plain: Any) -> Any:
    if not isinstance(plain, tuple):
        return plain
    tag, contents = plain
    if tag in ("array", "fraction"):
        return (np.array if tag == "array" else Fraction)(*contents)
    if tag in ("list", "tuple"):
        return (list if tag == "list" else tuple)(map(_from_plain, contents))
    items = {key: _from_plain(item) for key, item in contents.items()}
    return items if tag == "dict" else _STORED[tag](**items)
