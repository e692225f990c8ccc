"""From a table's columns to one loss or score for each row and candidate, and their summary."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._claims.mean import Subject
from pacbayes._diagnostics.classes import MOST_CLASSES, class_warnings
from pacbayes._errors import InputError
from pacbayes._metrics import Metric, canonical
from pacbayes._numerics.checks import check_range
from pacbayes._numerics.types import Bools, Floats
from pacbayes._read import Table
from pacbayes._read.names import fold
from pacbayes._remarks import Remark
from pacbayes._results import Recipe, Side
from pacbayes._statistics.judge import JudgedTally
from pacbayes._statistics.pairs import Differences
from pacbayes._statistics.screening import (
    Batch,
    Rules,
    Where,
    first_cell,
    hold_to_range,
    refuse_missing,
    screen,
)
from pacbayes._statistics.tally import Tally
from pacbayes._statistics.targets import Targets
from pacbayes._workflows.questions.keys import MODEL_NAMES, model_columns
from pacbayes._workflows.recipes import design_columns, design_of, metric_of, value_columns


@dataclass(frozen=True)
class Scores:
    """The tally of some rows, and how often the labels in some of their columns occur."""

    tally: Any  # A `Tally`, a `JudgedTally`, a comparison's `Differences`, or None.
    labels: dict[str, Counter[str]] = field(default_factory=dict)
    targets: Targets | None = None

    def merge(self, other: "Scores") -> "Scores":
        targets = self.targets and other.targets and self.targets.merge(other.targets)
        tally = None if self.tally is None else self.tally.merge(other.tally)
        return Scores(tally, self.merge_labels(other).labels, targets)

    def merge_labels(self, other: "Scores") -> "Scores":
        labels = {
            name: _commonest(self.labels.get(name, Counter()) + other.labels.get(name, Counter()))
            for name in self.labels | other.labels
        }
        return Scores(None, labels)


@dataclass(frozen=True)
class Scorer:
    """Applies a completed recipe. ``watched`` are further columns whose labels are counted."""

    recipe: Recipe
    watched: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [*self._valued, *design_columns(self.recipe).values(), *self.watched]

    @property
    def rules(self) -> Rules:
        recipe, metric = self.recipe, metric_of(self.recipe)
        side: Side = "lower" if recipe.score_columns else "upper"
        limits = self._limits if metric is None else metric.range
        clip = recipe.clip or self._is_floored
        weighing = recipe.max_weight, recipe.max_group_size, recipe.policy
        return Rules(limits, side, recipe.missing, clip, *weighing)

    def summarise(self, table: Table) -> Scores:
        return self.scores(self.batch(table), table)

    def batch(self, table: Table) -> Batch:
        """The values of the table's rows."""
        names, metric = self._valued, metric_of(self.recipe)

        def where(row: int, column: int) -> str:
            return table.cell(row, names[column])

        if metric is None:
            values, clipped = self._numbers(table), None
        else:
            values, clipped = self._losses(metric, table, where)
        design, beside = design_of(self.recipe, table)
        return Batch(values=values, design=design, where=where, beside=beside, clipped=clipped)

    def scores(self, batch: Batch, table: Table) -> Scores:
        """The summary of a batch, which came from the table."""
        recipe, metric, rows = self.recipe, metric_of(self.recipe), screen(batch, self.rules)
        tally: Any
        if recipe.judge is not None:
            tally = JudgedTally.of(batch, self.rules)
        else:
            tally = Differences.over(rows, recipe.charge) if recipe.compare else Tally.over(rows)
        labels = self.counted(table).labels
        if metric is not None and metric.takes != "classes" and self._has_baseline:
            targets = np.clip(table.numbers(self._valued[0], self._limits[1]), *self._limits)
            return Scores(tally, labels, Targets.of(targets, self._limits))
        return Scores(tally, labels)

    def counted(self, table: Table) -> Scores:
        """The labels of the watched columns, and of those that hold classes."""
        metric = metric_of(self.recipe)
        labels = {
            name: _counted(table.labels(name)) for name in self.watched if name in table.names
        }
        if metric is not None and metric.takes == "classes":
            labels |= {name: _counted(class_labels(table, name)) for name in self._valued}
        return Scores(None, labels)

    def subject(self, scores: Scores, head: Table) -> Subject:
        """What the claim is about."""
        recipe, metric, names = self.recipe, metric_of(self.recipe), value_columns(self.recipe)
        predictor, warnings = Subject.predictor, self.pooled_models(scores)
        if metric is None:
            kind = "score" if recipe.score_columns else "loss"
            quantity = (
                f"{kind} {names[0]!r}" if len(names) == 1 and names[0].lower() != kind else kind
            )
            binary = self._limits == (0, 1) and all(map(head.is_binary, names))
        else:
            quantity, binary, target = metric.quantity, metric.binary, self._valued[0]
            predictor = f"{names[0]!r} against {target!r}"
            if recipe.clip and metric.takes != "classes":
                quantity += " (target and prediction held to {:g} to {:g})".format(*self._limits)
            for name in names if metric.takes == "classes" else ():
                counts = scores.labels[target], scores.labels[name]
                warnings += class_warnings(*counts, f"column {name!r}")
        if recipe.compare and len(names) == 2:
            predictor = f"{names[0]!r} minus that of {names[1]!r}"
        plain = self._has_baseline and scores.tally is not None
        return Subject(
            predictor=predictor,
            quantity=quantity,
            root=metric is not None and metric.root and not recipe.compare,
            pooled=self.pools_tasks(scores),
            where=recipe.where,
            names=names,
            weights=repr(recipe.weight),
            strata=f"values of {recipe.strata!r}",
            binary=binary,
            baseline=self._baseline(scores, metric) if metric and plain else None,
            warnings=warnings,
        )

    def pools_tasks(self, scores: Scores) -> bool:
        """Whether there are several tasks, and they are neither the design nor the rows' ids."""
        names = {name for name in self.watched if name.lower() == "task"}
        names -= {self.recipe.groups, self.recipe.strata}
        counts = [scores.labels[name] for name in names if name in scores.labels]
        return any(len(one) > 1 and (len(one) < 10 or max(one.values()) > 1) for one in counts)

    def pooled_models(self, scores: Scores) -> list[Remark]:
        """A warning if a column that has no other part names several models."""
        used = [*self._valued, *design_columns(self.recipe).values()]
        for name, counts in scores.labels.items():
            if fold(name) in MODEL_NAMES and name not in used and len(counts) > 1:
                count = f"{len(counts):,}{' or more' if len(counts) == MOST_CLASSES else ''}"
                text = (
                    f"Column {name!r} has {count} values. If they name different models, the rows "
                    "are pooled and the certificate holds for none of them. Select one, as in "
                    f"--where '{name}=={min(counts)[:60]}', or use pacbayes leaderboard."
                )
                return [Remark("pooled-models", text)]
        return []

    def _baseline(self, scores: Scores, metric: Metric) -> float | None:
        if scores.targets is not None:
            return metric.baseline(*scores.targets.histogram())
        counts = scores.labels[self._valued[0]]
        return metric.baseline(np.array(list(counts)), np.array(list(counts.values()), dtype=float))

    def _numbers(self, table: Table) -> Floats:
        (low, high), is_loss = self._limits, bool(self.recipe.loss_columns)
        exact = None if self.recipe.clip else low
        columns = [table.numbers(name, high, exact, is_loss=is_loss) for name in self._valued]
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)

    def _losses(self, metric: Metric, table: Table, where: Where) -> tuple[Floats, Bools | None]:
        """Rows by candidates, and the rows that were clipped on the way."""
        clipped = None
        if metric.takes == "classes":
            cells = np.column_stack([class_labels(table, name) for name in self._valued])
            gaps = np.equal(cells, np.array(None))
        else:
            cells = self._numbers(table)
            gaps = np.isnan(cells)
        if self.rules.missing == "refuse":
            refuse_missing(gaps, where)
        if metric.takes == "probabilities":
            _require_binary(cells[:, :1], where)
        if metric.takes != "classes":
            cells, clipped = hold_to_range(cells, self._limits, self.recipe.clip, where)
        values = np.column_stack([metric.values(cells[:, 0], one) for one in cells.T[1:]])
        values[gaps[:, 1:] | gaps[:, :1]] = np.nan
        if clipped is not None and self._is_floored:
            clipped = clipped | (values >= metric.worst).any(axis=1)
        return values, clipped

    @property
    def _valued(self) -> list[str]:
        """The columns that give the values: the target first, if there is one."""
        return [*filter(None, [self.recipe.target]), *value_columns(self.recipe)]

    @property
    def _limits(self) -> tuple[float, float]:
        return check_range(self.recipe.range, "--range")

    @property
    def _is_floored(self) -> bool:
        return self.recipe.loss is not None and canonical(self.recipe.loss).startswith("log-loss")

    @property
    def _has_baseline(self) -> bool:
        plain = not (design_columns(self.recipe) or self.recipe.compare)
        return plain and self.rules.missing == "refuse"


def watched_columns(table: Table) -> tuple[str, ...]:
    """The columns that say, without being named, what kind of sample the rows are."""
    return (*(name for name in table.names if name.lower() == "task"), *model_columns(table))


def class_labels(table: Table, name: str) -> NDArray[Any]:
    """Labels in which true and false are the classes 1 and 0."""
    labels = table.classes(name)
    return np.where(labels == "true", "1", np.where(labels == "false", "0", labels))


def _counted(labels: NDArray[Any]) -> Counter[str]:
    counts = Counter(labels.tolist())
    del counts[None]
    return _commonest(counts)


def _commonest(counts: Counter[str]) -> Counter[str]:
    return (
        counts if len(counts) <= MOST_CLASSES else Counter(dict(counts.most_common(MOST_CLASSES)))
    )


def _require_binary(targets: Floats, where: Where) -> None:
    wrong = (targets != 0) & (targets != 1) & ~np.isnan(targets)
    if wrong.any():
        row, _ = first_cell(wrong)
        raise InputError(
            f"{where(row, 0)}: the target is {targets[row, 0]:g}. This loss needs a target of 0 or "
            "1 (or true and false), and the predicted probability of a 1."
        )
