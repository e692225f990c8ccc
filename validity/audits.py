"""An audit's claims and verdicts beside their mutants, for any check that issues one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from pacbayes._claims.audit.requirements import parsed

import pacbayes as pb
from pacbayes._numerics.types import Bools
from pacbayes._results.audit.audit import _table
from pacbayes._results.audit.targets import Claim, split_suffix
from pacbayes._results.gate import Requirement
from validity.limits import SMALL_DELTA, Limit

_SIDES = ("lower", "upper")
# Upper limits that a model all but surely meets. One at a metric's cap is refused. The rest are 1.
_WIDE = {"log-loss": 4.6, "mape": 0.999}
_WIDE |= dict.fromkeys(("cost", "mae", "mse", "rmse", "pinball", "error"), 1e9)


def each_side(audit: Callable[..., pb.Audit], truths: Mapping[str, float]) -> dict[str, Bools]:
    """Both sides of each metric, as a gate bounds them: each on its own, at the whole of delta."""
    # Requirements that are met save the forecast of the rows that would settle them.
    wide = {name: _WIDE.get(name.partition("@")[0], 1) for name in truths}
    wanted = [one for n in truths for one in (f"{n}>=0", f"{n}<={wide[n]}")]
    if any(name.endswith("-worst") for name in truths):  # Users may require only one side of it.
        result = audit(require=[f"{split_suffix(name)[0]}>=0" for name in truths])
        result = _again(result, result.delta, [parsed(one, str, ()) for one in wanted])
    else:
        result = audit(require=wanted)
    limits, found = _limits(result), {}
    for name, truth in truths.items():
        claim = result[name]
        for limit in limits[claim.metric, None]:
            found[f"{name.partition('@')[0]}, {limit.side}"] = limit.misses(truth)
    return found


def all_together(audit: pb.Audit, truth: Callable[[Claim], float]) -> Bools:
    """Whether any side of any claim is false."""
    limits = _limits(audit)
    misses = [
        limit.misses(truth(claim))
        for claim in audit.claims
        for limit in limits[claim.metric, claim.subgroup]
    ]
    return np.any(misses, axis=0)


def statuses(audit: pb.Audit) -> np.ndarray:
    """Variants by requirements: "met", "refuted" or "undecided".

    Half a margin clears a limit exactly if the whole margin clears one that is twice as far away.
    """
    wanted = audit.requirements
    seen = [_observed(audit, one) for one in wanted]
    pairs = list(zip(wanted, seen, strict=True))
    farther = [replace(one, limit=2 * one.limit - observed) for one, observed in pairs]
    half, loose = _again(audit, audit.delta, farther), _loose(audit)
    return np.array(
        [
            [one.status for one in wanted],
            ["met" if one.admits(observed) else "refuted" for one, observed in pairs],
            [one.status for one in half.requirements],
            [one.status for one in loose.requirements],
        ]
    )


def _observed(audit: pb.Audit, requirement: Requirement) -> float:
    return audit[requirement.metric, requirement.subgroup].observed


def _again(audit: pb.Audit, delta: float, wanted: Sequence[Requirement]) -> pb.Audit:
    """What the same measurements show at another delta, or of other requirements."""
    table = _table(audit.measurements, audit.metrics, wanted, delta, audit.n, audit.choice)
    return replace(audit, claims=tuple(table.claims.values()), requirements=table.requirements)


def _loose(audit: pb.Audit) -> pb.Audit:
    if audit.delta <= SMALL_DELTA:
        return audit
    return _again(audit, 4 * audit.delta, audit.requirements)


def _limits(audit: pb.Audit) -> dict[tuple[str, str | None], list[Limit]]:
    """The two sides of each claim. Where no row counts, the bound stands for the observed value."""
    loose = _loose(audit)
    found = {}
    for claim, other in zip(audit.claims, loose.claims, strict=True):
        bounds = [(side, getattr(claim, side), getattr(other, side)) for side in _SIDES]
        found[claim.metric, claim.subgroup] = [
            Limit(bound if claim.observed is None else claim.observed, bound, looser, side)
            for side, bound, looser in bounds
        ]
    return found
