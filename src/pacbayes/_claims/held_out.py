"""The audit of a classifier whose predicted classes are known beside its probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._claims import requirements
from pacbayes._claims.audit import audit_of, measurements_of
from pacbayes._claims.counted import Counted
from pacbayes._claims.kinds import Survey, checked, metrics_named, with_classes
from pacbayes._claims.measures import measures_of
from pacbayes._claims.run import check_measures
from pacbayes._claims.tally import Part, settled, tally_of
from pacbayes._data.labels import Labels, combinations, text_of
from pacbayes._data.prepare import NO_LABEL
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels, labels_of, named_columns
from pacbayes._load.source import Subject, spelling_signs
from pacbayes._numerics import Floats
from pacbayes._remarks import Sign, overruled
from pacbayes._results import Audit, Certificate
from pacbayes._results.audit import with_certificate


def for_classifier(spec: Spec, classes: Sequence[str]) -> Spec:
    """The spec of an audit, for a classifier with a column of probabilities for each class."""
    spec = replace(spec, job="audit", target="y", predictions=("the prediction",), kind="classes")
    takes = {metric.takes for metric in metrics_named(spec).values()}
    if takes - {"classes"} or spec.threshold is not None:
        two = len(classes) == 2 and (spec.positive or "1") in classes
        scored = two or (len(classes) == 2 and ("scores" in takes or spec.threshold is not None))
        kind: Any = "scores" if scored else "distributions"
        spec = replace(spec, kind=kind, probabilities=True, class_columns=tuple(classes))
    if spec.threshold is not None and not 0 < spec.threshold <= 1:
        raise InputError("The threshold is a probability: above 0, and at most 1.")
    return checked(with_classes(spec, list(classes), Survey()))


def classifier_rows(
    spec: Spec, truth: Labels, decided: Labels, chances: Any, **design: Any
) -> Rows:
    """The rows of such a classifier's predictions."""
    output = decided if spec.kind == "classes" else chances
    if spec.kind == "scores":
        output = chances[:, spec.class_columns.index(str(spec.positive))]
    return Rows(outputs=(output,), target=truth, decided=(decided,), **design)


@dataclass(frozen=True)
class Auditor:
    """The audit of the rows that a classifier's own training keeps back, at half of ``delta``.

    It holds the classes, subgroups and groups of all the rows, and the ``signs`` in those
    that the user has overruled.
    """

    spec: Spec
    delta: float
    truth: Labels
    by: Mapping[str, Labels]
    groups: Labels | None
    signs: Sequence[Sign]

    @classmethod
    def of(
        cls, labels: NDArray[Any], beside: Any, by: Any, groups: Any, **options: Any
    ) -> "Auditor":
        """Whatever would be refused after the training is refused here, before it."""
        subgroups = {
            name: as_labels(one, beside, "by").as_text() for name, one in named_columns(by).items()
        }
        positive = options.pop("positive", None)
        asked = Spec.of("fit", **options, positive=None if positive is None else text_of(positive))
        spec = replace(asked, by=tuple(subgroups), delta=asked.delta / 2)
        spec = replace(spec, groups=None if groups is None else "groups")
        spec = for_classifier(spec, [str(text_of(label)) for label in np.unique(labels).tolist()])
        truth = labels_of(labels, "y", classes=True)
        columns = ((name, list(labels.names)) for name, labels in subgroups.items())
        signs = overruled((sign for one in columns for sign in spelling_signs(*one)), spec.assume)
        grouped = None if groups is None else labels_of(groups, "groups")
        auditor = cls(spec, asked.delta, truth, subgroups, grouped, signs)
        # Measure a perfect model on one row of each class and subgroup.
        rows = combinations([truth.codes, *(one.codes for one in subgroups.values())])[1]
        even = np.full((len(rows), len(truth.names)), 1 / len(truth.names))
        measured = measurements_of(auditor._counted(rows, truth[rows], even, Subject()))
        requirements.placed(requirements.of_audit(spec), measured)
        return auditor

    def audit(
        self,
        certificate: Certificate,
        rows: NDArray[Any],
        predicted: NDArray[Any],
        chances: Floats | None,
    ) -> Audit:
        """The audit of the held-out ``rows``. It includes their certificate, and its share."""
        scope, known = certificate.scope, certificate.assumptions
        subject = Subject(needed=scope.needed, declared=known.declared, checked=known.checked)
        counted = self._counted(rows, labels_of(predicted, "y", classes=True), chances, subject)
        if scope.dropped is not None:
            counted.tally[None] = replace(counted.whole, missing=scope.dropped)
            counted = replace(counted, spec=replace(self.spec, missing="drop"))
        warnings = (*certificate.warnings, *self.signs)
        counted = replace(counted, warnings=warnings, provenance=certificate.provenance)
        return with_certificate(audit_of(counted), certificate, self.delta)

    def _counted(
        self, rows: NDArray[Any], decided: Labels, chances: Any, subject: Subject
    ) -> Counted:
        """A subgroup that has no held-out row is listed all the same."""
        spec, measures = self.spec, measures_of(self.spec, "", 1)
        check_measures(spec, measures)
        design = {
            "groups": self.groups and self.groups[rows],
            "subgroups": {name: one[rows] for name, one in self.by.items()},
        }
        held = classifier_rows(spec, self.truth[rows], decided, chances, **design)
        listed = {
            (name, label or NO_LABEL): Part()
            for name, one in self.by.items()
            for label, _ in one.split()
        }
        tally = settled(tally_of(held, spec, measures), spec, measures)
        return Counted(spec=spec, subject=subject, measures=measures, tally={**listed, **tally})  # type: ignore[dict-item]
