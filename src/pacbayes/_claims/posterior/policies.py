"""The certificate of a posterior over policies, from the decisions that another policy logged."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from pacbayes._claims.posterior.job import PosteriorJob
from pacbayes._diagnostics.weights import WeightSums
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, Scope, issue
from pacbayes._results.evidence.policy import PolicyPosteriorEvidence
from pacbayes._statistics.arrays import as_labels, as_matrix, require_aligned
from pacbayes._statistics.fingerprint import Fingerprint
from pacbayes._statistics.groups import GroupSums
from pacbayes._statistics.moments import refuse_unfit
from pacbayes._statistics.policy import LogSums, weighing_of
from pacbayes._statistics.screening import (
    HEAVIEST,
    Design,
    Rules,
    beside_position,
    by_position,
    first_cell,
    screen_design,
    shifted,
)
from pacbayes.bounds._gaffke import SLOPES
from pacbayes.posteriors._moments import finite_kl, gibbs

_CELLS_AT_A_TIME = 2**18
_FIXED = Remark(
    "fixed-prior",
    "The columns' policies and the prior were fixed before these rows were seen. Only the "
    "posterior may depend on them.",
)


@dataclass(frozen=True)
class PolicySums:
    """Of the rows' terms and of any weights; or else each group's sums of those, side by side."""

    terms: LogSums | None = None
    weights: WeightSums | None = None
    groups: GroupSums | None = None
    fingerprint: Fingerprint | None = None

    def merge(self, other: "PolicySums") -> "PolicySums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return PolicySums(*(one.merge(two) if one and two else one or two for one, two in pairs))


@dataclass(frozen=True)
class PolicyJob:
    """If the values are not ``weighted`` here, they are scores times their weights already."""

    job: PosteriorJob
    weighted: bool

    def __post_init__(self) -> None:
        if not self.weighted and (self.job.side, self.job.limits[0]) != ("lower", 0):
            raise InputError(
                "Without weights, the values must be scores that were multiplied by their weights: "
                "pass side='lower', and a range of the scores that starts at 0. Otherwise pass the "
                "plain values, and weights= with a column for each policy."
            )

    def sums(self, matrix: Any, losses: Any, groups: Any) -> PolicySums:
        """Of some rows. The matrix holds the weights of the losses, or else the terms."""
        name, labels = "weights" if self.weighted else "losses", as_labels(groups, matrix)
        screen_design(Design(groups=labels), Rules(self.job.limits), beside_position, None)
        require_aligned(matrix, losses, "losses and weights")
        matrix, values = as_matrix(matrix, name), as_matrix(losses) if self.weighted else None
        if values is not None and values.shape not in ((len(matrix), 1), matrix.shape):
            raise InputError(
                f"losses must have one value for each row of the weights, or their shape "
                f"{matrix.shape}; got shape {values.shape}."
            )
        height, parts = max(_CELLS_AT_A_TIME // matrix.shape[1], 1), []
        for start in range(0, len(matrix), height):
            rows = slice(start, start + height)
            terms, weights = self._terms(matrix, values, rows, name)
            parts.append(_summed(terms, weights, None if labels is None else labels[rows]))
        fingerprint = Fingerprint.of(matrix if values is None else values)
        return replace(reduce(PolicySums.merge, parts, PolicySums()), fingerprint=fingerprint)

    def certificate(self, sums: PolicySums) -> Certificate:
        job, grouped, fingerprint = self.job, sums.groups is not None, sums.fingerprint
        if sums.groups is not None:
            means = np.hsplit(sums.groups.means() * HEAVIEST, [len(job.prior)])
            sums = _summed(means[0], means[1] if self.weighted else None, None)
        if sums.terms is None or fingerprint is None:
            raise InputError("losses has no rows. Give at least one.")
        found = (self._evidence(sums.terms, sums.weights, slope) for slope in range(len(SLOPES)))
        scope = Scope(
            predictor=f"a random draw from the posterior over {len(job.prior):,} policies",
            quantity="loss" if job.side == "upper" else "score",
            range=job.limits,
            side=job.side,
            population="groups" if grouped else "rows",
        )
        return issue(
            min(found, key=lambda one: one.prove(job.method, job.delta).bound),
            scope.under_policy(),
            delta=job.delta,
            declared=[_FIXED],
            warnings=sums.weights.warnings() if sums.weights else [],
            provenance=Provenance(data_hash=fingerprint.digest()),
        )

    def _evidence(
        self, terms: LogSums, weights: WeightSums | None, slope: int
    ) -> PolicyPosteriorEvidence:
        """For one slope, the Gibbs posterior has the best bound of all."""
        logs, posterior, prior = terms.log_means()[slope], self.job.posterior, self.job.prior
        if posterior is None:
            posterior = gibbs(prior, -terms.n * logs)[0]
        return PolicyPosteriorEvidence(
            n=terms.n,
            value=float(posterior @ terms.totals) / terms.n,
            log_mean=float(posterior @ logs),
            slope=slope,
            kl_div=finite_kl(posterior, prior),
            weighing=weighing_of(weights, posterior) if weights else None,
            weights=tuple(posterior.tolist()),
        )

    def _terms(self, matrix: Any, values: Any, rows: slice, name: str) -> tuple[Floats, Any]:
        """Some rows' terms on the scale of [0, 1], and their weights if those are known."""
        given, (low, high) = matrix[rows].astype(np.float64), self.job.limits
        if (unfit := ~(np.isfinite(given) & (given >= 0))).any():
            row, column = first_cell(unfit)
            raise InputError(
                f"{name}, row {rows.start + row}, column {column} (counting from 0): "
                f"{given[row, column]} is missing, negative or infinite. Correct it."
            )
        if values is None:
            return np.minimum(given / high, HEAVIEST), None
        own, weights = values[rows].astype(np.float64), np.minimum(given, HEAVIEST)
        refuse_unfit(own, (low, high), shifted(by_position, rows.start))
        gains = high - own if self.job.side == "upper" else own - low
        return weights * (gains / (high - low)), weights


def _summed(terms: Floats, weights: Floats | None, labels: Any) -> PolicySums:
    if labels is not None:
        both = terms if weights is None else np.hstack([terms, weights])
        return PolicySums(groups=GroupSums.of(both / HEAVIEST, labels))
    return PolicySums(LogSums.of(terms), None if weights is None else WeightSums.of(weights))
