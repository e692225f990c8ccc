"""The certificate of a posterior over the columns of a loss matrix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacbayes._claims.posterior.search import best_posterior
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_delta, check_weights
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import (
    Certificate,
    PosteriorEvidence,
    Provenance,
    Scope,
    Side,
    Wager,
    issue,
)
from pacbayes._results.evidence import posterior as methods
from pacbayes._statistics.fingerprint import Fingerprint
from pacbayes._statistics.groups import GroupSums
from pacbayes._statistics.moments import ColumnSums, refuse_unfit
from pacbayes._statistics.screening import (
    Design,
    Rules,
    Where,
    beside_position,
    by_position,
    screen_design,
)
from pacbayes.posteriors._moments import finite_kl

_FIXED = Remark(
    "fixed-prior",
    "The columns' predictors and the prior were fixed before these rows were seen. Only the "
    "posterior may depend on them.",
)
_CHECKED = Remark(
    "in-range", "Every loss lies in the range, and the prior and the posterior each sum to 1."
)


@dataclass(frozen=True)
class PosteriorJob:
    """The checked arguments of `certify_posterior`, for losses that are here or on a cluster."""

    limits: tuple[float, float]
    posterior: Floats | None
    prior: Floats
    delta: float
    method: str
    side: Side

    @classmethod
    def checked(
        cls,
        columns: int,
        loss_range: tuple[float, float],
        posterior: ArrayLike | None,
        prior: ArrayLike | None,
        delta: float,
        method: str,
        side: Side = "upper",
    ) -> "PosteriorJob":
        rules = Rules(loss_range, side)
        uniform = np.full(columns, 1 / columns)
        return cls(
            rules.range,
            None if posterior is None else check_weights(posterior, "posterior", columns),
            check_weights(uniform if prior is None else prior, "prior", columns),
            check_delta(delta),
            method,
            rules.side,
        )

    def run(self, losses: NDArray[Any], labels: NDArray[Any] | None) -> Certificate:
        """The certificate for a matrix in memory."""
        if labels is not None:
            return self.from_groups(self.group_sums(losses, labels))
        return self.from_sums(self.sums(losses), lambda: self._scaled(losses))

    def sums(self, losses: NDArray[Any], where: Where = by_position) -> ColumnSums:
        """What `from_sums` needs of some rows."""
        if self.side == "upper":
            return ColumnSums.of(losses, self.limits, self._needs_shortfall, where)
        refuse_unfit(losses.astype(np.float64, copy=False), self.limits, where)
        sums = ColumnSums.of(self._scaled(losses), (0.0, 1.0), self._needs_shortfall)
        return replace(sums, fingerprint=Fingerprint.of(losses))

    def group_sums(
        self, losses: NDArray[Any], labels: NDArray[Any], where: Where = by_position
    ) -> GroupSums:
        """What `from_groups` needs of some rows."""
        refuse_unfit(losses.astype(np.float64, copy=False), self.limits, where)
        screen_design(Design(groups=labels), Rules(self.limits), beside_position, None)
        return GroupSums.of(self._scaled(losses), labels)

    def from_groups(self, groups: GroupSums) -> Certificate:
        """The certificate with each group's mean loss as one observation."""
        means = groups.means()
        sums = ColumnSums.of(means, (0.0, 1.0), self._needs_shortfall)
        return self.from_sums(sums, lambda: means, grouped=True)

    def from_sums(
        self, sums: ColumnSums, scaled: Callable[[], Floats] | None = None, *, grouped: bool = False
    ) -> Certificate:
        """The certificate. ``scaled`` gives the scaled losses, which only coin-betting asks for."""
        if not sums.n:
            raise InputError("losses has no rows. Give at least one.")
        method, columns = methods.resolve(self.method, sums.n), sums.statistics()
        names = ["risk", *methods.extra_statistics(method)]
        if not set(names) <= set(columns):
            raise InputError(f"The method {method} needs at least 2 rows or groups, got 1.")
        weights, wager = self._choose(method, columns, sums.n, scaled)
        means = {
            name: min(float(np.sum(weights * columns[name])), float(columns[name].max()))
            for name in names
        }
        evidence = PosteriorEvidence(
            n=sums.n,
            risk=means["risk"],
            kl_div=finite_kl(weights, self.prior),
            sample_variance=means.get("sample_variance"),
            second_moment=means.get("second_moment"),
            shortfall=means.get("shortfall"),
            wager=wager,
            weights=tuple(weights.tolist()),
        )
        scope = Scope(
            predictor=f"a random draw from the posterior over {len(weights):,} predictors",
            quantity="loss" if self.side == "upper" else "score",
            range=self.limits,
            side=self.side,
            population="groups" if grouped else "rows",
        )
        order = sums.trace.warnings(scope.noun)
        return issue(
            evidence,
            scope,
            delta=self.delta,
            method=method,
            checked=[_CHECKED, *sums.trace.checks(order)],
            declared=[_FIXED],
            warnings=order,
            provenance=Provenance(data_hash=None if grouped else sums.fingerprint.digest()),
        )

    def _choose(
        self,
        method: str,
        columns: Mapping[str, Floats],
        n: int,
        scaled: Callable[[], Floats] | None,
    ) -> tuple[Floats, Wager | None]:
        if method == "coin-betting" and scaled is not None:
            from pacbayes._claims.posterior.wager import (
                best_wager,  # SciPy's optimisers are slow to import.
            )

            return best_wager(scaled(), self.posterior, self.prior, self.delta)
        if self.posterior is not None:
            return self.posterior, None
        return best_posterior(method, columns, self.prior, n, self.delta), None

    @property
    def _needs_shortfall(self) -> bool:
        return "shortfall" in methods.extra_statistics(methods.resolve(self.method, 1))

    def _scaled(self, losses: NDArray[Any]) -> Floats:
        (low, high), values = self.limits, losses.astype(np.float64, copy=False)
        return (values - low if self.side == "upper" else high - values) / (high - low)
