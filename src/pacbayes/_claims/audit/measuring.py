"""From an audit's records to the measurement of each metric on each subgroup."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from pacbayes._claims.audit import blends
from pacbayes._claims.audit.classes import Classes, on_classes
from pacbayes._claims.audit.entries import Entries, subgroups_of
from pacbayes._claims.audit.records import Records
from pacbayes._claims.audit.request import Request
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._numerics.types import Bools, Floats
from pacbayes._results.audit.measurement import TRANSFORMS, Measurement, Ranks
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.evidence import AucEvidence
from pacbayes._statistics.tally import too_large

_MOST_MEASUREMENTS = 5_000


@dataclass(frozen=True)
class Measurer:
    """``classes`` is None for quantities."""

    request: Request
    records: Records
    classes: Classes | None

    @classmethod
    def of(cls, records: Records, request: Request) -> "Measurer":
        if not records.rows:
            raise InputError("There are no rows with a value to audit. Give at least one.")
        numbers = request.kind == "numbers"
        return cls(request, records, None if numbers else Classes.of(records.counts.frame, request))

    @cached_property
    def counts(self) -> pl.DataFrame:
        """The entries of the ledger of classes."""
        return self.records.counts.sorted()

    @property
    def stems(self) -> list[str]:
        return self.request.stems(self.classes is None or self.classes.positive is not None)

    def measurements(self) -> list[Measurement]:
        """Each metric, on all rows and on each subgroup."""
        found = list(islice(self._each(), _MOST_MEASUREMENTS + 1))
        if len(found) > _MOST_MEASUREMENTS:
            raise InputError(
                f"That is more than {_MOST_MEASUREMENTS:,} claims. Name fewer metrics or subgroups."
            )
        return found

    def _each(self) -> Iterator[Measurement]:
        request, classes = self.request, self.classes
        spelled = {split_suffix(name)[0]: asked for name, asked in request.spellings().items()}
        for stem in self.stems:
            names = classes.metrics_for(stem) if classes else [stem]
            asked = spelled.get(stem, "macro-recall" if stem == "balanced-accuracy" else stem)
            for name in names:
                metric = request.metric(name, classes.positive if classes else None)
                found = self._measure(metric, name, family=stem, asked=asked)
                # Unless they were asked for, the single classes are not cut into subgroups too.
                yield from islice(found, 1 if len(names) > 1 and not request.names() else None)

    def _measure(self, metric: Metric, name: str, **naming: Any) -> Iterator[Measurement]:
        """The metric on all rows, and then on each subgroup."""
        if metric.summary == "class-mean" and self.classes and self.classes.names[2:]:
            over = f" (over the {len(self.classes.names):,} classes that were seen)"
            metric = replace(metric, quantity=metric.quantity + over)
        blank = Measurement(
            metric=name,
            quantity=metric.quantity,
            condition=metric.condition.words if metric.condition else "",
            better=metric.better,
            range=metric.range,
            transform=metric.transform,
            n=0,
            observed=None,
            method="none",
            **naming,
        )
        if metric.summary in ("auc", "quantile"):
            found = self._from_rows(metric)
        else:
            found = self._from_ledger(metric, name)
        for column, subgroup, figures in found:
            yield replace(blank, column=column, subgroup=subgroup, **figures)

    @cached_property
    def sizes(self) -> pl.DataFrame | None:
        """Each group's code, and the size by which its rows' weights are divided."""
        if not self.request.grouped:
            return None
        sizes = self.counts.group_by("group").agg(size=pl.sum("rows")).sort("group")
        if (most := self.request.rules.max_group_size) is not None:
            label, size = sizes.row(sizes["size"].arg_max())
            if size > most:
                raise too_large(label, size, most)
            sizes = sizes.with_columns(size=pl.lit(most))
        return sizes.with_row_index("code")

    @cached_property
    def _counted(self) -> list[tuple[Any, Any, Entries]]:
        return self._by_subgroup(self.counts)

    def _by_subgroup(self, frame: pl.DataFrame) -> list[tuple[Any, Any, Entries]]:
        entries = Entries.of(frame, self.sizes)
        found = subgroups_of(frame, self.request.by, self.records.subgroups)
        return [(column, name, entries.take(own)) for column, name, own in found]

    @cached_property
    def labels(self) -> tuple[Any, Any]:
        """The true and the predicted class of each entry of the counts."""
        return self._column(self.counts, "truth"), self._column(self.counts, "guess")

    def _column(self, frame: pl.DataFrame, side: str) -> Any:
        return self.classes and self.classes.column(frame, side, self.request)

    def _from_rows(self, metric: Metric) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
        rows = pl.concat(self.records.kept)
        values = rows["value"].to_numpy()
        for column, subgroup, own in subgroups_of(rows, self.request.by, self.records.subgroups):
            if not len(own):
                yield column, subgroup, {}
            elif metric.summary == "auc":
                yield column, subgroup, _auc(values[own], rows["positive"].gather(own).to_numpy())
            else:
                ranks = Ranks.of(values[own], metric.level)
                found = {"n": ranks.n, "observed": ranks.observed, "ranks": ranks}
                yield column, subgroup, found | {"method": "order-statistic"}

    def _from_ledger(self, metric: Metric, name: str) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
        if metric.takes == "classes":
            parts, (truth, guess) = self._counted, self.labels
            values, marked = on_classes(metric, truth, guess)
        else:
            frame = self.records.values[name].sorted()
            truth = self._column(frame, "truth") if "truth" in frame else None
            parts, values, marked = self._by_subgroup(frame), None, None
        strata, binary = blends.strata_of(metric, truth, self.classes, self.request), metric.binary
        if strata and metric.takes == "classes":  # Each class's mean is then its error rate.
            gaps = np.equal(truth, None) | np.equal(guess, None)  # type: ignore[call-overload]
            values, marked, binary = ((truth != guess) | gaps) * 1.0, None, True
        plain = self.request.is_plain
        method = "clopper-pearson" if binary and plain else "gaffke"
        for column, subgroup, entries in parts:
            entries = entries if values is None else entries.valued(values)
            if strata:
                figures = blends.blend(
                    entries, strata, method, plain and self.request.rules.missing != "worst"
                )
            else:
                entries = entries if marked is None else entries.among(marked)
                sides = {
                    "above": entries.evidence(flipped=False),
                    "below": entries.evidence(flipped=True),
                }
                figures = {"n": entries.n, "observed": entries.mean, "method": method, **sides}
            if (mean := figures["observed"]) is not None:
                low, high = metric.range
                figures["observed"] = float(TRANSFORMS[metric.transform](low + mean * (high - low)))
            yield column, subgroup, figures


def _auc(scores: Floats, positive: Bools) -> dict[str, Any]:
    hits, others = scores[positive], scores[~positive]
    if not (len(hits) and len(others)):
        return {"n": len(scores)}
    above, below = AucEvidence.of(others, hits), AucEvidence.of(hits, others)
    found = {"n": len(scores), "observed": above.mean, "method": above.default_method()}
    return found | {"above": above, "below": below}
