"""What an audit was asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from pacbayes._claims.audit.requirements import needs_subgroups, parsed
from pacbayes._errors import InputError
from pacbayes._metrics import Metric, canonical, metric_named
from pacbayes._numerics.checks import check_inside_unit, check_range
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.gate import Requirement, check_gate
from pacbayes._statistics.screening import Rules

# Predictions are classes, scores of the positive class, a probability for each class, or numbers.
Kind: TypeAlias = Literal["classes", "scores", "distributions", "numbers"]

DEFAULT_POSITIVE = "1"
_TWO_CLASSES = ("accuracy", "balanced-accuracy", "recall", "specificity", "precision", "f1")
_IN_UNITS = ("mae", "mse", "rmse", "pinball", "error", "cost", "log-loss")
BY_CLASS = ("recall", "specificity", "precision", "npv", "f1", "selection-rate", "answered-error")


@dataclass(frozen=True, kw_only=True)
class Request:
    """``metrics`` and ``require`` are as the user wrote them. Of ``rules``, the range is unused.

    ``kind`` is that of the predictions. ``probabilities`` says that scores lie in [0, 1], and
    ``classes`` are those of the columns, if each has its own. ``choose`` asks for a threshold.
    ``decided`` says that the predicted classes are given beside any probabilities.
    """

    metrics: Sequence[str] = ()
    require: Sequence[str] = ()
    by: Sequence[str] = ()
    positive: str | None = None
    threshold: float | None = None
    choose: bool = False
    y_range: tuple[float, float] | None = None
    prevalence: float | None = None
    delta: float = 0.05
    grouped: bool = False
    rules: Rules = field(default_factory=lambda: Rules((0.0, 1.0)))
    kind: Kind = "classes"
    probabilities: bool = False
    classes: Sequence[str] = ()
    decided: bool = False

    def __post_init__(self) -> None:
        check_gate(self.delta, gated=bool(self.require))
        if self.y_range is not None:
            object.__setattr__(self, "y_range", check_range(self.y_range, "the target's range"))
        if self.prevalence is not None:
            check_inside_unit(self.prevalence, "prevalence", " (0.05 is 5%)")
        if self.threshold is not None and math.isnan(self.threshold):
            raise InputError("threshold must be a number, got NaN.")
        for name in self.names():
            if split_suffix(name)[1] and not self.by:
                raise needs_subgroups(name)
            self.metric(split_suffix(name)[0], DEFAULT_POSITIVE)
        if self.choose:
            self._check_choice()

    def _check_choice(self) -> None:
        if not self.require:
            raise InputError(
                "Say what the threshold must achieve, as in --require 'precision>=0.9' (require= "
                "in Python)."
            )
        if fixed := list(self.by_row()):
            raise InputError(
                f"{fixed[0]} does not depend on a threshold. Audit it in a run that chooses none."
            )
        refused = {
            "groups": self.grouped or self.rules.max_group_size is not None,
            "weights": self.rules.max_weight is not None,
            "missing values that count as the worst": self.rules.missing == "worst",
        }
        for name in (name for name, given in refused.items() if given):
            raise InputError(
                f"A threshold cannot be chosen with {name}. Choose it on other rows, and audit it "
                "on these with --threshold T (threshold= in Python)."
            )

    def requirements(self) -> list[Requirement]:
        wanted = [parsed(text, canonical, _IN_UNITS) for text in self.require]
        named = [canonical(split_suffix(name)[0]) for name in self.metrics]
        return [replace(one, metric=_completed(one.metric, named)) for one in wanted]

    def spellings(self) -> dict[str, str]:
        """Each named metric, with its suffix, and how the user spelled its stem."""
        pairs = map(split_suffix, self.metrics)
        return {canonical(stem) + suffix: stem for stem, suffix in pairs}

    def names(self) -> list[str]:
        """The metrics that were named or required, with their suffixes."""
        return list(
            dict.fromkeys([*self.spellings(), *(one.metric for one in self.requirements())])
        )

    def stems(self, two_classes: bool = True) -> list[str]:
        """The metrics to measure."""
        names = self.names() or self.defaults(two_classes)
        return list(dict.fromkeys(split_suffix(name)[0] for name in names))

    def defaults(self, two_classes: bool) -> list[str]:
        """The usual metrics for such predictions, without those that cannot be bounded here."""
        if self.kind == "numbers":
            means = ["mae", "rmse"] if self.y_range else []
            quantiles = ["error@0.5", "error@0.95"] if self.is_plain else []
            return [*means, *quantiles] or ["within@10%"]
        names = list(_TWO_CLASSES) if two_classes else ["accuracy", "balanced-accuracy", "recall"]
        if two_classes and self.rules.missing != "worst":
            names.append("selection-rate")
        if self.kind == "scores":
            names = names if self.cut is not None else []
            names += ["auc"] if self.is_plain and self.rules.missing != "worst" else []
            names += ["brier"] if self.probabilities else []
        return [*names, "log-loss"] if self.kind == "distributions" else names

    def metric(self, name: str, positive: str | None) -> Metric:
        columns = len(self.classes) if self.kind == "distributions" else None
        return metric_named(name, y_range=self.y_range, positive=positive, columns=columns)

    def by_row(self) -> dict[str, Metric]:
        """The metrics that take each row's own numbers. The others need counts of classes."""
        metrics = {stem: self.metric(stem, DEFAULT_POSITIVE) for stem in self.stems()}
        return {stem: metric for stem, metric in metrics.items() if metric.takes != "classes"}

    @property
    def measures_quantities(self) -> bool:
        """Whether a named metric says that the targets are no classes."""
        return bool(self.names()) and any(one.takes == "numbers" for one in self.by_row().values())

    @property
    def is_plain(self) -> bool:
        """Whether each row is one observation, and all weigh the same."""
        return not self.grouped and self.rules.max_weight is None

    @property
    def cut(self) -> float | None:
        """The threshold, which for probabilities is a half unless something else says."""
        usual = self.threshold is None and self.probabilities and not (self.choose or self.decided)
        return 0.5 if usual else self.threshold


def _completed(name: str, named: Sequence[str]) -> str:
    """A requirement on cost or mape is about the one that was named with its prices or its cap."""
    stem, suffix = split_suffix(name)
    meant = {one for one in named if one.partition("@")[0] == stem}
    return meant.pop() + suffix if len(meant) == 1 and stem not in BY_CLASS else name
