"""The audit of a classifier on the rows that its own training kept back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._claims.audit import kinds, requirements
from pacbayes._claims.audit.classes import require_positive
from pacbayes._claims.audit.columns import as_text, named_columns, text_of
from pacbayes._claims.audit.measuring import Measurer
from pacbayes._claims.audit.outcomes import Outcomes
from pacbayes._claims.audit.predictions import audit_predictions
from pacbayes._claims.audit.records import Records, records_of, subgroups_in
from pacbayes._claims.audit.request import Request
from pacbayes._claims.mean import Subject
from pacbayes._diagnostics.order import Trace
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats
from pacbayes._results import Audit, Certificate, annotate
from pacbayes._results.audit.audit import with_certificate
from pacbayes._results.gate import check_gate
from pacbayes._statistics.screening import Design, Rules

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Auditor:
    """It holds the classes, subgroups and groups of all the rows, and half of ``delta``."""

    request: Request
    delta: float
    truth: pl.Series
    by: Mapping[str, pl.Series]
    groups: Rows | None

    @classmethod
    def of(
        cls, asked: Request, X: Any, labels: NDArray[Any], by: Any, groups: Rows | None
    ) -> "Auditor":
        """Whatever would be refused after the training is refused here, before it."""
        check_gate(asked.delta, gated=bool(asked.require))
        subgroups = {name: as_text(one, X, "by") for name, one in named_columns(by).items()}
        truth = as_text(labels, labels, "y", classes=True)
        request = replace(
            asked,
            classes=[str(text_of(label)) for label in np.unique(labels).tolist()],
            grouped=groups is not None,
            delta=asked.delta / 2,
            decided=True,
        )
        takes = kinds.takes_of(request) | ({"scores"} if request.threshold is not None else set())
        if takes & {"scores", "probabilities"}:
            request = replace(request, kind=kinds.of_columns(request), probabilities=True)
        if request.threshold is not None and not 0 < request.threshold <= 1:
            raise InputError("The threshold is a probability: above 0, and at most 1.")
        if "scores" in takes and len(request.classes) == 2:
            require_positive(request)
        auditor = cls(kinds.checked(request), asked.delta, truth, subgroups, groups)
        auditor._rehearse()
        return auditor

    @property
    def needs_probabilities(self) -> bool:
        return self.request.kind != "classes"

    def audit(
        self, certificate: Certificate, rows: Rows, predicted: NDArray[Any], chances: Floats | None
    ) -> Audit:
        """The audit of the held-out ``rows``. It includes their certificate, and its share."""
        dropped, request = certificate.scope.dropped, self.request
        records = self._records(rows, as_text(predicted, predicted, "y", classes=True), chances)
        if dropped is not None:
            request = replace(request, rules=Rules((0, 1), missing="drop"))
        subject = Subject(
            warnings=certificate.warnings,
            provenance=certificate.provenance,
            needed=certificate.scope.needed,
        )
        # The rows come in the order of a shuffle, which says nothing of drift.
        records = replace(records, missing=dropped or 0, trace=Trace())
        try:
            audit = audit_predictions(records, request, subject, certificate.assumptions.declared)
        except InputError as error:
            raise InputError(f"Among the {len(rows):,} held-out rows: {error}") from error
        audit = annotate(audit, checked=certificate.assumptions.checked)
        return with_certificate(audit, certificate, self.delta)

    def _rehearse(self) -> None:
        """Measure a perfect model on one row of each class and subgroup."""
        cells = pl.DataFrame([one.alias(str(at)) for at, one in enumerate(self._columns)])
        firsts = np.any([one.is_first_distinct().to_numpy() for one in cells], axis=0)
        rows, count = np.flatnonzero(firsts), len(self.request.classes)
        records = self._records(rows, self.truth[rows], np.full((len(rows), count), 1 / count))
        measured = Measurer.of(records, self.request).measurements()
        requirements.placed(self.request.requirements(), measured)

    @property
    def _columns(self) -> list[pl.Series]:
        return [self.truth, *self.by.values()]

    def _records(self, rows: Rows, predicted: pl.Series, chances: Floats | None) -> Records:
        outcomes = Outcomes(
            truth=self.truth[rows],
            predictions=chances if self.needs_probabilities else predicted,
            decided=predicted,
            by=[one[rows] for one in self.by.values()],
            design=Design(groups=None if self.groups is None else self.groups[rows].astype(str)),
            where=lambda row, _: f"The prediction for row {rows[row]} (counting from 0)",
        )
        known = subgroups_in(list(self.by.values()))
        return replace(records_of(outcomes, self.request), subgroups=known)
