"""The classes of an audit, which are known only once all rows have been read."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._claims.audit.entries import natural
from pacbayes._claims.audit.kinds import are_graded
from pacbayes._claims.audit.outcomes import NEGATIVE
from pacbayes._claims.audit.request import BY_CLASS, DEFAULT_POSITIVE, Request
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._metrics.classes import unquoted
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results.audit.targets import split_suffix


@dataclass(frozen=True)
class Classes:
    """The true classes, the positive one if there is one, and the rows of each label.

    With scores, every class but the positive one is one class, ``negative``.
    """

    names: list[str]
    positive: str | None
    negative: str | None
    truths: Counter[str]
    guesses: Counter[str]

    @classmethod
    def of(cls, counts: pl.DataFrame, request: Request) -> "Classes":
        truths, guesses = (
            Counter(dict(counts.group_by(side).agg(pl.sum("rows")).drop_nulls().iter_rows()))
            for side in ("truth", "guess")
        )
        names = sorted(truths.keys() | set(request.classes), key=natural)
        if request.kind == "classes" and not request.decided:
            _refuse_scores(list(guesses), names)
        seen = set(names) if request.kind == "scores" else set(names) | guesses.keys()
        positive = request.positive
        if positive is not None:
            _require_known(positive, seen)
        elif names == ["1", "2"] and request.kind == "scores" and not request.classes:
            raise _needs_positive(names)  # scikit-learn takes 2 for an AUC, and 1 for a recall.
        elif set(names) <= {"0", DEFAULT_POSITIVE} or (
            len(names) <= 2 and DEFAULT_POSITIVE in names
        ):
            positive = DEFAULT_POSITIVE
        elif request.kind == "scores" or request.prevalence is not None:
            raise _needs_positive(names)
        others = sorted(set(names) - {positive}) or sorted(seen - {positive})
        if positive is None or (len(others) > 1 and request.kind != "scores"):
            return cls(names, positive, None, truths, guesses)
        negative = others[0] if len(others) == 1 else f"not {positive}"
        return cls([positive, negative], positive, negative, truths, guesses)

    def column(self, frame: pl.DataFrame, side: str, request: Request) -> NDArray[Any]:
        """The true or the predicted classes of a ledger's entries, with None in a gap."""
        labels = frame[side]
        if request.kind == "scores":
            other = (labels != self.positive).fill_null(False)
            labels = labels.set(other, self.negative or NEGATIVE)
        return np.array(labels.to_list(), dtype=object)

    def metrics_for(self, stem: str) -> list[str]:
        """The metric, or one for each class if none is positive. Named classes must exist."""
        base, _, label = stem.partition("@")
        named = [unquoted(label)] if base in BY_CLASS and label else []
        if base == "cost":
            kinds = (kind.rpartition("=")[0] for kind in label.split(",") if ">" in kind)
            named = [name for kind in kinds for name in kind.strip().split(">", 1)]
        for name in named:
            _require_known(name, {*self.names, *(self.guesses.keys() - {NEGATIVE})})
        if base in (*BY_CLASS, "cost") and (self.negative is not None or base != "recall"):
            self._require_alike(named or ([self.positive] if self.positive else self.names))
        if base not in BY_CLASS or label or self.positive is not None:
            return [stem]
        if len(self.names) <= 2:
            raise _needs_positive(self.names)
        return [f"{stem}@{_quoted(name)}" for name in self.names]

    def _require_alike(self, positives: list[str]) -> None:
        """A prediction that is no class counts as negative, which flatters a misspelled one."""
        strange = sorted(self.guesses.keys() - {*self.names, NEGATIVE})
        many = 2 * sum(self.guesses[label] for label in strange) > self.guesses.total()
        twin = {*map(str.casefold, set(positives) - set(strange))} & {*map(str.casefold, strange)}
        unused = self.negative is not None and self.positive not in self.guesses
        if strange and (many or twin or unused):
            raise InputError(
                f"The predictions hold {_listed(strange)}, and the classes are "
                f"{_listed(self.names)}. Spell them alike. If they are scores, or true for the "
                "positive class, give --threshold T (threshold= in Python)."
            )


def _refuse_scores(guesses: list[str], names: list[str]) -> None:
    """The leading rows alone may have made scores look like classes."""
    numbers = pl.Series(guesses, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    if not np.isnan(numbers).any() and are_graded(numbers[~np.isin(guesses, names)], len(names)):
        raise InputError(
            "The leading predictions look like classes, and those that count do not. For scores "
            "give --threshold T (threshold= in Python); for quantities, name a metric for them."
        )


def _quoted(label: str) -> str:
    """In quotes, if it would otherwise be read as another label, or with a suffix."""
    plain = label == unquoted(label.strip()) and not split_suffix(label)[1]
    return label if plain else f"'{label}'"


def on_classes(metric: Metric, truth: Any, guess: Any) -> tuple[Floats, Bools]:
    """Each entry's value on [0, 1], and whether it counts.

    A gap has the worst value, and counts unless the side that is known rules that out.
    """
    unknown = {"truth": truth == None, "prediction": guess == None}  # noqa: E711
    unknown["both"] = unknown["truth"] | unknown["prediction"]
    values = np.where(unknown["both"], metric.worst, metric.values(truth, guess))
    scaled = (values - metric.range[0]) / (metric.range[1] - metric.range[0])
    if metric.condition is None:
        return scaled, np.ones(len(truth), dtype=bool)
    return scaled, metric.condition.holds(truth, guess) | unknown[metric.condition.reads]


def require_positive(request: Request) -> None:
    """Refuse a request whose own ``classes`` lack the positive one."""
    if request.positive is not None:
        _require_known(request.positive, set(request.classes))
    elif DEFAULT_POSITIVE not in request.classes:
        raise _needs_positive(list(request.classes))


def _needs_positive(names: list[str]) -> InputError:
    return InputError(
        "Say which class is the positive one, with --positive LABEL (positive= in Python). "
        f"The classes are: {_listed(names)}."
    )


def _require_known(label: str, known: set[str]) -> None:
    if label in known:
        return
    folded = {one.casefold(): one for one in sorted(known)}
    close = get_close_matches(label.casefold(), folded, n=1)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    raise InputError(
        f"No row has the class {label!r}.{hint} The classes are: {_listed(sorted(known))}."
    )


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:20]) + (" and more" if names[20:] else "")
