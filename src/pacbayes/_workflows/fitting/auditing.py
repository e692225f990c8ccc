"""What `fit --classify` is asked to audit, in the words of its file."""

from typing import Any

import numpy as np

from pacbayes._claims.audit.request import DEFAULT_POSITIVE
from pacbayes._read import Table
from pacbayes._results import Recipe
from pacbayes._workflows.auditing.questions import subgroup_labels, with_subgroups
from pacbayes._workflows.fitting.dataset import Dataset, Request
from pacbayes._workflows.scoring import class_labels
from pacbayes._workflows.selection import class_named


def audit_options(table: Table, data: Dataset, request: Request) -> dict[str, Any]:
    """The arguments of `CertifiedClassifier`. Its classes are spelled as in the file."""
    if not request.audited:
        return {}
    wanted = DEFAULT_POSITIVE if request.positive is None else class_named(request.positive)
    spelled = data.y[class_labels(table, data.target)[data.kept] == wanted]
    meant = len(spelled) and (request.positive is not None or len(np.unique(data.y)) == 2)
    return {
        "metrics": request.metrics,
        "require": request.require,
        "positive": spelled[0] if meant else request.positive,
        "threshold": request.threshold,
    }


def subgroups(table: Table, data: Dataset, request: Request) -> dict[str, Any] | None:
    """Each row's subgroups, from columns that may or may not be features."""
    by = with_subgroups(Recipe(by=request.by), [table]).by
    return {name: one.filter(data.kept) for name, one in subgroup_labels(table, by).items()} or None
