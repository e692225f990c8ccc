"""Format 1, frozen: its fields and its wording. Nothing here may change."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal
from typing import Any

from pacbayes._numerics.rounding import digits_down, digits_up, root_up
from pacbayes._results.scope import Scope

_FIELDS = {
    "Certificate": "format_version claim bound empirical side n delta method vacuous baseline "
    "warnings scope budget assumptions provenance profile evidence",
    "Scope": "predictor quantity range side units population root clipped charged dropped pooled "
    "difference",
    "Share": "purpose delta parts",
    "Assumptions": "checked declared",
    "Provenance": "software data model_sha256 recipe notes",
    "DataFile": "name sha256",
    "Profile": "low high counts",
    "SampleEvidence": "kind n mean sample_variance candidates winner grid levels counts",
    "PosteriorEvidence": "kind n risk kl_div sample_variance second_moment shortfall wager priors "
    "monte_carlo weights",
    "MonteCarlo": "draws pivot spread",
    "Wager": "bet centre log_wealth",
    "StagedEvidence": "kind blocks",
    "StagedBlock": "rows centre bet ceiling mean log_wealth",
    "VoteEvidence": "kind n risk kl_div vote_error tandem overlap",
    "RecursiveEvidence": "kind risk stages",
    "RecursiveStage": "n kl_div gamma rates draws",
}
FIELDS = {record: names.split() for record, names in _FIELDS.items()}


def has_only_its_fields(plain: Any, value: Any) -> bool:
    """Whether the object, and those inside it, have no field that format 1 lacked."""
    if isinstance(plain, dict):
        known = FIELDS.get(type(value).__name__, [])
        inner = (key for key in plain if key != "recipe")
        return set(plain) <= set(known) and all(
            has_only_its_fields(plain[k], getattr(value, k)) for k in inner
        )
    if isinstance(plain, list) and plain and isinstance(plain[0], dict):
        return all(has_only_its_fields(item, own) for item, own in zip(plain, value, strict=True))
    return True


def sentence(
    scope: Scope, bound: float, empirical: float, delta: float, asides: Sequence[str] = ()
) -> str:
    """The claim. Evidence adds no asides in this format."""
    quantity = ("clipped " if scope.clipped is not None else "") + scope.quantity
    rows = "rows" if scope.dropped is None else "complete rows"
    population = f"new {rows}" if scope.population == "rows" else f"a new group's {rows}"
    limit, outward = ("at most", digits_up) if scope.side == "upper" else ("at least", digits_down)
    figure = f"{outward(bound, _digits(bound, empirical))} {scope.units}".strip()
    added = "; ".join(_asides(scope, bound))
    return (
        f"With {_confidence(delta)} confidence, the expected {quantity} of {scope.predictor} on "
        f"{population} is {limit} {figure}{f' ({added})' if added else ''}."
    )


def _digits(bound: float, empirical: float) -> int:
    size, margin = abs(bound), abs(bound - empirical)
    if not (size and margin):
        return 4
    return min(max(math.floor(math.log10(size)) - math.floor(math.log10(margin)) + 2, 4), 17)


def _confidence(delta: float) -> str:
    if delta < 1e-8:
        return f"1 - {digits_up(delta, 3)}"
    return f"{Context(prec=28).normalize(100 - 100 * Decimal(digits_up(delta, 6))):f}%"


def _asides(scope: Scope, bound: float) -> list[str]:
    asides = []
    if scope.root:
        asides.append(f"RMSE at most {digits_up(root_up(bound))}")
    if scope.population == "groups":
        asides.append("groups weigh equally")
    if scope.pooled:
        asides.append(f"tasks are pooled: it weights {scope.population}, not tasks")
    if scope.clipped is not None:
        asides.append(f"{digits_up(round(100 * scope.clipped, 12), 3)}% of the rows were clipped")
    if scope.charged is not None:
        asides.append(f"a missing value counts as the worst: {scope.charged:,} found")
    if scope.dropped is not None:
        asides.append(f"rows with a gap in any column used are dropped: {scope.dropped:,} found")
    return asides


def assumptions(scope: Scope, method: str) -> list[str]:
    """The declared assumptions that every certificate of this format has."""
    units = scope.population
    found = [
        f"The {units} are independent draws from one source, and new {units} will come from the "
        "same source. Copies, related rows and drift over time break this.",
        "The range was known before the data were seen, and no future value falls outside it"
        + (" except to be clipped." if scope.clipped is not None else "."),
        "The method, delta and any seed were chosen before the data were seen, and this is not "
        "the best of several runs.",
    ]
    if method not in ("anytime", "anytime-kl", "coin-betting"):
        found.append(
            f"The number of {units} was fixed beforehand: nobody stopped collecting them when "
            "the result looked good."
        )
    elif units == "groups":
        found.append("Every group so far was complete whenever a certificate was taken.")
    if method == "gaffke":
        found.append(
            "Gaffke's bound is valid. For values that are all at the two ends of the range that "
            "is classical; in general it rests on a proof of 2026, in a preprint."
        )
    return found
