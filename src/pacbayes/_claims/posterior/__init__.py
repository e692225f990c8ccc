"""The certificate of a posterior over the columns of a loss matrix, or over policies."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._claims.posterior.moments import ColumnSums, refuse_unfit
from pacbayes._claims.posterior.search import best_posterior, best_wager
from pacbayes._claims.summaries import GroupSums, WeightSums
from pacbayes._data.labels import Labels
from pacbayes._data.merging import Fingerprint, merged_in_turn
from pacbayes._data.prepare import HEAVIEST, prepare
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels, as_matrix, is_lazy, require_aligned, width_of
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_choice, check_range, check_weights
from pacbayes._remarks import Remark, overruled
from pacbayes._results import Certificate, PosteriorEvidence, Provenance, Scope, Side, issue
from pacbayes._results.evidence import PolicyPosteriorEvidence
from pacbayes._results.evidence import posterior as methods
from pacbayes._results.gate import check_confidence
from pacbayes.bounds._gaffke import SLOPES
from pacbayes.posteriors._moments import finite_kl, gibbs

_CELLS_AT_A_TIME = 2**18
_SUMMED = 1 - 1e-9  # Lowers a sum of positive numbers past its rounding errors.
_CHECKED = Remark(
    "in-range", "Every loss lies in the range, and the prior and the posterior each sum to 1."
)


def certify_posterior(
    losses: Any,
    *,
    loss_range: tuple[float, float],
    posterior: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    delta: float = 0.05,
    method: str = "auto",
    groups: Any = None,
    side: Side = "upper",
    weights: Any = None,
    policy: bool = False,
    assume: Sequence[str] = (),
) -> Certificate:
    """Bound the expected loss of a predictor drawn at random from a posterior over the columns.

    For a convex loss, the bound also covers the posterior's weighted average of the predictions.

    Parameters
    ----------
    losses : list, or NumPy, pandas, Polars or Dask data
        Rows by predictors. The predictors must have been fixed before the rows were seen, and the
        claim says so. Draws from a posterior that was fitted to the rows are no such list, and
        would get a false bound here: give those to `certify_draws`.
    posterior : weights, optional
        It may depend on the rows. Without it, the one that minimises the bound is found; the
        certificate holds it as ``.posterior``.
    prior : weights, optional
        It must not depend on the rows. The default is uniform.
    method : str
        The default, "betting-or-bennett", takes the better of two bounds and pays for both. The
        others are "pac-bayes-kl", "pac-bayes-kl-xi", "empirical-bernstein", "empirical-bennett",
        "kl-or-bennett", "coin-betting", "catoni", "lambda", "anytime-kl", "unexpected-bernstein",
        "split-kl", "centred-betting", "centred-or-bennett", "mcallester" and "kl-relaxed".
    weights, policy : rows by policies, and True
        For a posterior over policies. ``losses`` then holds the logged decisions' values, and each
        column of weights is as in `certify`. Without weights, ``losses`` holds rows by policies of
        scores times their weights; the scores' range must start at 0. The method is
        "log-smoothing", which needs no limit on the weights.
    loss_range, delta, groups, side, assume
        As in `certify`.

    Examples
    --------
    >>> losses = [[0, 1]] * 900 + [[1, 0]] * 100
    >>> certify_posterior(losses, loss_range=(0, 1)).posterior.round(3).tolist()
    [1.0, 0.0]
    """
    check_confidence(delta)
    if weights is not None and not policy:
        raise InputError("A posterior takes weights only for policies. Pass policy=True.")
    (PolicyPosteriorEvidence if policy else PosteriorEvidence).method_named(method)
    table, beside = (losses, None) if weights is None else (weights, losses)
    posterior, prior = _by_column(posterior, table, "posterior"), _by_column(prior, table, "prior")
    lazy = is_lazy(table, beside, groups)
    matrix = table if lazy else as_matrix(table, "losses" if weights is None else "weights")
    columns, side = width_of(matrix, "losses"), check_choice(side, "side", ("upper", "lower"))  # type: ignore[assignment]
    noun = "policies" if policy else "predictors"
    job = _Job(
        Scope(
            predictor=f"a random draw from the posterior over {columns:,} {noun}",
            quantity="loss" if side == "upper" else "score",
            range=check_range(loss_range, "loss_range"),
            side=side,
            population="rows" if groups is None else "groups",
            asides=(
                f"provided that the {noun} and the prior were fixed before the rows were seen",
            ),
        ),
        None if posterior is None else check_weights(posterior, "posterior", columns),
        check_weights(np.full(columns, 1 / columns) if prior is None else prior, "prior", columns),
        float(delta),
        method,
    )
    if policy and weights is None and (side, job.scope.range[0]) != ("lower", 0):
        raise InputError(
            "Without weights, the values must be scores that were multiplied by their weights: "
            "pass side='lower', and a range of the scores that starts at 0. Otherwise pass the "
            "plain values, and weights= with a column for each policy."
        )
    work = job.policy_sums if policy else job.sums
    if lazy:
        from pacbayes._load.cluster import summarise

        sums = summarise(work, table, [beside, groups])
    else:
        sums = work(table if hasattr(table, "iloc") else matrix, beside, groups)
    if policy:
        return job.over_policies(sums, assume)
    return job.over_predictors(sums, None if lazy else partial(job.scaled, matrix))


def _by_column(weights: Any, losses: Any, name: str) -> Any:
    """Weights in the order of the columns. A pandas Series goes by its labels."""
    if not hasattr(weights, "iloc") or weights.ndim != 1:
        return weights
    labels, positions = list(weights.index), list(range(len(weights)))
    columns = list(getattr(losses, "columns", positions))
    if len(labels) == len(set(labels)) and set(labels) == set(columns):
        return weights.loc[columns]
    if labels == positions or not hasattr(losses, "columns"):
        return weights
    raise InputError(
        f"The labels of {name} are not the columns of losses. Give it one weight for each "
        "column's name, or pass .to_numpy() to match them by position."
    )


@dataclass(frozen=True)
class _PolicySums:
    """For each column of terms t: their sum, and for each of `SLOPES` that of ln(1 + slope t).

    With groups, each group's sums of the terms and of any weights stand in for those.
    """

    n: int = 0
    totals: Floats | None = None
    logs: Floats | None = None
    weights: WeightSums | None = None
    groups: GroupSums | None = None
    fingerprint: Fingerprint | None = None

    @classmethod
    def of(cls, terms: Floats, weights: Floats | None) -> _PolicySums:
        rows, columns = np.nonzero(terms)
        values, width = terms[rows, columns], terms.shape[1]
        logs = np.array([np.bincount(columns, np.log1p(b * values), width) for b in SLOPES], float)
        return cls(
            len(terms), terms.sum(axis=0), logs, None if weights is None else WeightSums.of(weights)
        )


@dataclass(frozen=True)
class _Job:
    """The checked arguments of `certify_posterior`, for losses that are here or on a cluster."""

    scope: Scope
    posterior: Floats | None
    prior: Floats
    delta: float
    method: str

    def scaled(self, losses: Any) -> Floats:
        """The values as losses in [0, 1]."""
        (low, high), values = self.scope.range, losses.astype(np.float64, copy=False)
        refuse_unfit(values, self.scope.range)
        return np.asarray(
            (values - low if self.scope.side == "upper" else high - values) / (high - low)
        )

    def sums(self, losses: Any, _: None, groups: Any) -> ColumnSums | GroupSums:
        """What `over_predictors` needs of some rows."""
        matrix = as_matrix(losses)
        if groups is not None:
            return _group_sums(self.scaled(matrix), _groups(groups, losses))
        if self.scope.side == "upper":
            return ColumnSums.of(matrix, self.scope.range, self._needs_shortfall)
        sums = ColumnSums.of(self.scaled(matrix), (0.0, 1.0), self._needs_shortfall)
        return replace(sums, fingerprint=Fingerprint.of(matrix))

    def over_predictors(self, sums: Any, scaled: Callable[[], Floats] | None) -> Certificate:
        """``scaled`` gives the scaled losses, which only coin-betting asks for."""
        if grouped := isinstance(sums, GroupSums):
            means = _group_means(sums)
            sums, scaled = ColumnSums.of(means, (0.0, 1.0), self._needs_shortfall), lambda: means
        if not sums.n:
            raise InputError("losses has no rows. Give at least one.")
        method, columns = methods.resolve(self.method, sums.n), sums.statistics()
        names, weights, wager = ["risk", *methods.extra_statistics(method)], self.posterior, None
        if not set(names) <= set(columns):
            raise InputError(f"The method {method} needs at least 2 rows or groups, got 1.")
        if method == "coin-betting" and scaled is not None:
            weights, wager = best_wager(scaled(), weights, self.prior, self.delta)
        elif weights is None:
            weights = best_posterior(method, columns, self.prior, sums.n, self.delta)
        statistics: dict[str, Any] = {
            name: min(float(np.sum(weights * columns[name])), float(columns[name].max()))
            for name in names
        }
        evidence = PosteriorEvidence(
            n=sums.n,
            kl_div=finite_kl(weights, self.prior),
            wager=wager,
            weights=tuple(weights.tolist()),
            **statistics,
        )
        return issue(
            evidence,
            self.scope,
            delta=self.delta,
            method=method,
            checked=[_CHECKED],
            declared=[_fixed("predictors")],
            provenance=Provenance(data_hash=None if grouped else sums.fingerprint.digest()),
        )

    def policy_sums(self, table: Any, losses: Any, groups: Any) -> _PolicySums:
        """Of some rows. The table holds the weights of the losses, or else the terms."""
        require_aligned(table, losses, "losses and weights")
        name = "losses" if losses is None else "weights"
        labels = groups is not None and _groups(groups, table)
        matrix, values = as_matrix(table, name), None if losses is None else as_matrix(losses)
        if values is not None and values.shape not in ((len(matrix), 1), matrix.shape):
            raise InputError(
                f"losses must have one value for each row of the weights, or their shape "
                f"{matrix.shape}; got shape {values.shape}."
            )
        gains = None if values is None else 1 - self.scaled(values)
        height = max(_CELLS_AT_A_TIME // matrix.shape[1], 1)

        def summed(start: int) -> _PolicySums:
            rows = slice(start, start + height)
            given = matrix[rows].astype(np.float64)
            refuse_unfit(given, (0.0, 1e308), start, name=name)
            if gains is None:
                weights, terms = None, np.minimum(given / self.scope.range[1], HEAVIEST)
            else:
                weights = np.minimum(given, HEAVIEST)
                terms = weights * gains[rows]
            if not labels:
                return _PolicySums.of(terms, weights)
            both = terms if weights is None else np.hstack([terms, weights])
            return _PolicySums(groups=_group_sums(both / HEAVIEST, labels[rows]))

        sums = merged_in_turn(map(summed, range(0, len(matrix), height))) or _PolicySums()
        return replace(sums, fingerprint=Fingerprint.of(matrix if values is None else values))

    def over_policies(self, sums: _PolicySums, assume: Sequence[str]) -> Certificate:
        digest = sums.fingerprint.digest() if sums.fingerprint else None
        if sums.groups is not None:
            terms, weights = np.hsplit(_group_means(sums.groups) * HEAVIEST, [len(self.prior)])
            sums = _PolicySums.of(terms, weights if weights.size else None)
        if not sums.n:
            raise InputError("losses has no rows. Give at least one.")
        found = (self._policy_evidence(sums, slope) for slope in range(len(SLOPES)))
        return issue(
            min(found, key=lambda evidence: evidence.prove(self.method, self.delta).bound),
            self.scope.under_policy(),
            delta=self.delta,
            declared=[_fixed("policies")],
            warnings=overruled(sums.weights.signs() if sums.weights else [], assume),
            provenance=Provenance(
                data_hash=digest, notes=tuple(sums.weights.notes() if sums.weights else ())
            ),
        )

    def _policy_evidence(self, sums: Any, slope: int) -> PolicyPosteriorEvidence:
        """For one slope, the Gibbs posterior has the best bound of all."""
        logs = sums.logs[slope] * (_SUMMED / sums.n)
        posterior = (
            gibbs(self.prior, -sums.n * logs)[0] if self.posterior is None else self.posterior
        )
        return PolicyPosteriorEvidence(
            n=sums.n,
            value=float(posterior @ sums.totals) / sums.n,
            log_mean=float(posterior @ logs),
            slope=slope,
            kl_div=finite_kl(posterior, self.prior),
            weighing=sums.weights and sums.weights.weighing(posterior),
            weights=tuple(posterior.tolist()),
        )

    @property
    def _needs_shortfall(self) -> bool:
        return "shortfall" in methods.extra_statistics(methods.resolve(self.method, 1))


def _fixed(columns: str) -> Remark:
    return Remark(
        "fixed-prior",
        f"The columns' {columns} and the prior were fixed before these rows were seen. Only the "
        "posterior may depend on them.",
    )


def _groups(groups: Any, beside: Any) -> Labels:
    labels = as_labels(groups, beside)
    spec = Spec(job="certify", groups="groups", loss_columns=("losses",))
    prepare(Rows(outputs=(np.zeros(len(labels)),), groups=labels), spec)
    return labels


def _group_sums(matrix: Floats, groups: Labels) -> GroupSums:
    return GroupSums.of(groups, dict(enumerate(matrix.T)))


def _group_means(sums: GroupSums) -> Floats:
    return np.minimum(np.column_stack([sums[key] / sums.sizes for key in sums.limbs]), 1.0)
