"""`choose_threshold`, for data in memory or on a Dask cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pacbayes._claims.accumulator import announced
from pacbayes._claims.audit.choosing import audit_choice
from pacbayes._claims.audit.columns import named_columns, text_of
from pacbayes._claims.audit.request import Request
from pacbayes._claims.audit.requirements import listed
from pacbayes._claims.mean import Subject
from pacbayes._results import Audit
from pacbayes._statistics.screening import Rules
from pacbayes._workflows.auditing.arrays import read_arrays


@dataclass(frozen=True)
class ChosenThreshold:
    """One of the scores, or None if no threshold was certified; and the record of that."""

    threshold: float | None
    audit: Audit

    def __str__(self) -> str:
        return str(self.audit)

    def _repr_html_(self) -> str:
        return self.audit._repr_html_()


def choose_threshold(
    y_true: Any,
    scores: Any,
    *,
    require: str | Iterable[str],
    positive: Any = None,
    delta: float = 0.05,
    metrics: str | Iterable[str] | None = None,
    by: Any = None,
    prevalence: float | None = None,
    missing: str = "refuse",
    groups: Any = None,
    weights: Any = None,
) -> ChosenThreshold:
    """Choose a threshold, and certify on the same rows that it meets every requirement.

    A row is predicted positive when its score is at least ``.threshold``. The chance that a
    threshold is returned which breaks a requirement on new rows is at most ``delta``.

    Parameters
    ----------
    y_true, scores : lists, or NumPy, pandas, Polars or Dask data
        From rows that the model has never seen. Only the order of the scores matters.
    require : texts such as "precision>=0.9" or "recall-worst>=0.7"
        The first says which certified threshold is taken: the lowest, with the most recall, for
        precision or specificity; the highest for recall or npv; and for accuracy, f1 or cost, that
        with the best observed value. To abstain, pass whether each answer was right, the model's
        confidence, and "answered-error<=0.05".
    metrics : names, optional
        Adds two-sided intervals at the chosen threshold. They take a part of delta.
    positive, by, prevalence, delta, missing
        As in `audit`, except that a missing value cannot count as the worst.
    groups, weights
        Refused. Choose the threshold on other rows, and pass it to `audit`.

    Examples
    --------
    >>> truth = [i % 5 == 0 or i % 97 > 50 for i in range(1000)]
    >>> chosen = choose_threshold(truth, [i % 97 for i in range(1000)], require="precision>=0.9")
    >>> chosen.threshold, chosen.audit["precision"].lower
    (47.0, 0.9)
    """
    columns = named_columns(by)
    request = Request(
        metrics=listed(metrics),
        require=listed(require),
        by=list(columns),
        positive=None if positive is None else text_of(positive),
        choose=True,
        prevalence=prevalence,
        delta=delta,
        grouped=groups is not None,
        rules=Rules((0, 1), missing=missing, max_weight=None if weights is None else 1.0),
    )
    records, request = read_arrays(request, y_true, scores, None, None, *columns.values())
    audit = announced(audit_choice(records, request, Subject()))
    return ChosenThreshold(audit.choice.threshold if audit.choice else None, audit)
