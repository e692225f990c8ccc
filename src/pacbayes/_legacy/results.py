"""Results of formats 1 and 2: opening them as today's, and checking them by their day's rules.

Such a result keeps its JSON and its format's number. Nothing here may change what it claims.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._numerics.rounding import tail_margin
from pacbayes._results import Audit, Certificate, Result
from pacbayes._results.audit.targets import other_side
from pacbayes._results.formats import result_from
from pacbayes._results.gate import Requirement
from pacbayes._results.scope import Scope

_RELEASED_MARGIN = 1e-12  # What those releases allowed to SciPy's tail functions.
_RENAMED = {"weight": "weights"}
_GONE = ("compare", "charge", "truth_file", "reading")


class _Everything(tuple[str, ...]):
    """The codes to assume, since an old result never meets a new refusal."""

    def __contains__(self, code: object) -> bool:
        return True


def opened(plain: dict[str, Any], kinds: Collection[type[Result]]) -> Result:
    """The result in the JSON object of an earlier format."""
    current = {"kind": "certificate", **plain} if plain["format_version"] == 1 else dict(plain)
    origin = current.get("provenance")
    if isinstance(origin, dict) and isinstance(origin.get("recipe"), dict):
        current["provenance"] = origin | {"recipe": _spec(origin["recipe"], current)}
    if isinstance(current.get("choice"), dict):
        current["choice"] = current["choice"] | {"shares_delta": True, "nested": False}
    result: Result = result_from(current, kinds)
    if plain["format_version"] == 1 and not has_only_its_fields(plain, result):
        raise InputError("it has a field that format 1 does not know")
    if (spec := result.provenance.recipe) is not None:
        spec = replace(_with_guesses(spec, result), assume=_Everything())
        result = replace(result, provenance=replace(result.provenance, recipe=spec))
    object.__setattr__(result, "_as_read", plain)
    return result


def _spec(recipe: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Spec`, from the flags that were given."""
    spec = {_RENAMED.get(key, key): value for key, value in recipe.items() if key not in _GONE}
    try:
        spec |= dict(recipe.get("reading", ()))
        names = [file["name"] for file in result["provenance"]["data"]]
    except (TypeError, ValueError, KeyError) as error:
        raise InputError("its recipe cannot be read") from error
    job = "compare" if recipe.get("compare") else "certify"
    spec["job"] = job if result.get("kind") == "certificate" else result.get("kind")
    spec["judge"] = [recipe["judge"]] if recipe.get("judge") else []
    spec["missing"] = str(spec.get("missing", "refuse")).strip().lower()
    spec |= {key: result[key] for key in ("delta", "method") if key in result}
    if recipe.get("truth_file") and names:
        spec |= {"truth": names[-1], "sides": [[names[0], len(names) - 1], [names[-1], 1]]}
    return spec


def _with_guesses(spec: Spec, result: Result) -> Spec:
    """With what the release guessed and did not record, as far as the result shows it."""
    if spec.loss in ("zero-one", "brier", "log"):
        spec = replace(spec, range=None)
    if isinstance(result, Certificate):
        spec = replace(spec, method="auto") if spec.judge else spec
        second = result.scope.predictor.rpartition(" minus that of ")[2].strip("'\"")
        alone = spec.job == "compare" and not spec.sides and len(spec.value_columns) == 1
        return replace(spec, baseline=(second,)) if alone else spec
    if not isinstance(result, Audit) or spec.target is None:
        return spec
    if spec.choose_threshold:
        spec = replace(spec, threshold=None)
    names = {one.family.partition("@")[0] for one in result.measurements}
    if names & {"mae", "mse", "rmse", "pinball", "mape", "error", "within"}:
        return replace(spec, kind="numbers")
    scored = "at a score of" in result.predictor or bool(names & {"auc", "brier", "log-loss"})
    seen = sorted({truth for truth, _, _ in result.picture.confusion} - {result.positive})
    if result.positive is not None and (scored or len(seen) == 1):
        seen = [result.positive, seen[0] if seen else f"not {result.positive}"]
    elif result.positive is not None:
        seen = []
    if len(spec.predictions) > 1:
        return replace(spec, positive=result.positive)
    half = "at a score of 0.5 " in result.predictor and not spec.choose_threshold
    return replace(
        spec,
        kind="scores" if scored or spec.choose_threshold else "classes",
        positive=result.positive,
        classes=tuple(seen),
        threshold=0.5 if half else spec.threshold,
    )


def disagreements_and_premises(stored: Result) -> tuple[list[str], Sequence[str]]:
    """As a result of today's format gives them, but for the rules that have changed since."""
    with tail_margin(_RELEASED_MARGIN):
        if isinstance(stored, Certificate) and stored.format_version == 1:
            problems = stored._disagreements(with_asides=False)  # Evidence added none to a claim.
            return problems, assumptions(stored.scope, stored.method)
        if not isinstance(stored, Audit):
            return stored._disagreements(), stored._premises()
        return _of_audit(stored), stored._premises()


def _of_audit(stored: Audit) -> list[str]:
    """Format 2 kept no requirement's bound, and judged by the table's intervals if it had any."""
    apart = stored._apart()
    fresh = apart._table()
    judged = fresh.requirements
    if apart.choice is None and (apart.metrics or apart.population.charged):
        judged = [
            _judged(then, now, apart) for then, now in zip(apart.requirements, judged, strict=True)
        ]
    if [one.status for one in judged] != [one.status for one in apart.requirements]:
        return ["The requirements' verdicts do not follow from the evidence."]
    beside = stored.requirements[len(judged) :]
    return replace(stored, requirements=(*fresh.requirements, *beside))._disagreements()


def _judged(then: Requirement, now: Requirement, audit: Audit) -> Requirement:
    if not audit.metrics:  # With charged rows it refuted what today stays undecided.
        return then if (then.status, now.status) == ("refuted", "undecided") else now
    claim = audit[now.metric, now.subgroup]
    ours, theirs = getattr(claim, now.side), getattr(claim, other_side(now.side))
    return replace(
        now, status="met" if now.admits(ours) else "undecided" if now.admits(theirs) else "refuted"
    )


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
