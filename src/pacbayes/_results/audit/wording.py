"""An audit in words. `verify` builds the claims' sentences again: they are part of the format."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._results.audit.choice import Choice, aim_of
from pacbayes._results.audit.spreads import by_column
from pacbayes._results.audit.targets import Claim, Target, split_suffix
from pacbayes._results.certificate import Certificate
from pacbayes._results.display import Summary, with_tasks, without_blank_columns
from pacbayes._results.gate import Requirement, failures, strictness
from pacbayes._results.measurement import PAIR_HEADS, Measurement
from pacbayes._results.scope import Population, confidence

if TYPE_CHECKING:
    from pacbayes._results.audit import Audit

_ONE_AT_A_TIME = (
    "Each bound holds on its own, and they are not claimed together. The verdict holds for all the "
    "requirements at once."
)
_GATE_APART = (
    "The requirements are decided on their own, by one-sided bounds, so those may be narrower than "
    "the table's. The verdict and the table each hold with the stated confidence."
)
_TOO_FEW = (
    "Some thresholds meet the requirements on these rows, but none by enough to rule out chance. "
    "More rows, or a looser limit, may certify one."
)
_OUT_OF_REACH = (
    "No threshold was found that meets the requirements even on these rows. Check that a higher "
    "score means the positive class, or loosen a limit."
)
_AIMS = {
    "lowest": "is the lowest, and has the most recall",
    "highest": "is the highest, and flags the fewest rows",
    "best": "has about the best observed {}",
    "balanced": "has about the best observed balanced accuracy",
}


def sentence(target: Target, claim: Claim, predictor: str, population: Population) -> str:
    """The claim, with its metric and the rows that it is about."""
    first = target.parts[0]
    columns = " or ".join(repr(own[0].column) for own in by_column(target.parts))
    if first.observation and not target.suffix:
        population = replace(population, observation=first.observation)
    subject = f"The {first.quantity} of {predictor} on {population.covers(first.condition)}"
    if spread := {"-gap": "largest gap in", "-ratio": "least ratio of"}.get(target.suffix):
        subject = f"Between any two listed subgroups by {columns}, the {spread} t{subject[1:]}"
    elif target.suffix:
        extreme = "highest" if first.guarded_side == "upper" else "lowest"
        subject += f", in the listed subgroup by {columns} where it is {extreme},"
    elif first.subgroup is not None:
        label = first.subgroup.removeprefix(f"{first.column}=")
        subject += f", in the subgroup {label!r} of {first.column!r},"
    if target.left_out:
        aside = _left_out(target.left_out, population)
        population = replace(population, asides=(*population.asides, aside))
    low, high = target.ends
    if claim.vacuous:
        return f"{subject} may be anywhere in its range: these rows say nothing about it."
    sides = [f"at least {lower_digits(claim)}"] if claim.lower > low else []
    sides += [f"at most {upper_digits(claim)}"] if claim.upper < high else []
    return f"{subject} is {' and '.join(sides)}{_asides(population)}."


def _left_out(small: Sequence[Measurement], population: Population) -> str:
    names = ", ".join(repr(part.subgroup) for part in small)
    return f"left out, with fewer than {small[0].short_of:,} {population.noun}: {names}"


def _asides(population: Population) -> str:
    added = "; ".join(population.restrictions())
    return f" ({added})" if added else ""


def summary(audit: "Audit") -> Summary:
    """What is shown of an audit."""
    population, choice = audit.population, audit.choice
    facts = [(f"{population.noun.capitalize()} counted", f"{audit.n:,}")]
    if audit.effective_n is not None:
        facts.append(("Effective number", f"{audit.effective_n:,.0f}"))
    summary = Summary(
        title="Audit",
        headline=_headline(audit),
        table=_table(audit),
        facts=facts,
        findings=[*_legend(audit), *on_left_out(audit), *on_sharing(audit)],
        gate=[
            *(_judged(audit, one) for one in audit.requirements),
            *failures(audit.fail_if, [_figures(audit, test) for test in audit.fail_if]),
            *strictness(audit.strict, audit.warnings),
        ],
        cautions=audit.warnings,
    )
    if choice is None:
        return with_tasks(summary, audit)
    if choice.threshold is None:
        wanted = " and ".join(map(str, audit.requirements))
        headline = (
            f"No threshold can be certified for {wanted} with {confidence(audit.delta)} confidence."
        )
        gate = [f"Requirement NOT met, undecided: {one}." for one in audit.requirements]
        return replace(
            summary, headline=headline, table=(), findings=on_choice(audit, choice), gate=gate
        )
    facts.append(("Chosen threshold", exactly(choice.threshold)))
    return replace(summary, facts=facts, findings=[*summary.findings, *on_choice(audit, choice)])


def on_left_out(audit: "Audit") -> list[str]:
    """Which subgroups --min-rows leaves out."""
    small = tuple({one.subgroup: one for one in audit.measurements if one.short_of}.values())
    if not small:
        return []
    said = _left_out(small, audit.population)
    return [f"The worst, the gap and the ratio do not cover every subgroup ({said})."]


def on_sharing(audit: "Audit") -> list[str]:
    """Which of the bounds that are shown do not hold together."""
    tests = (*audit.requirements, *audit.fail_if)
    if audit.metrics and any(test.bound is not None for test in tests):
        return [_GATE_APART]
    return [] if audit._is_joint else [_ONE_AT_A_TIME]


def with_certificate(apart: "Audit", certificate: Certificate, delta: float) -> Summary:
    """What is shown of an audit and a certificate that share ``delta``."""
    own, other = summary(replace(apart, delta=delta)), certificate._summary()
    shared = f"It and the audit hold together with {confidence(delta)} confidence."
    gate = [f"{line} That is the {certificate.scope.quantity}." for line in other.gate]
    return replace(
        own, findings=[f"{certificate.claim} {shared}", *own.findings], gate=[*gate, *own.gate]
    )


def on_choice(audit: "Audit", choice: Choice) -> list[str]:
    """What the choice aimed at, and what the rows show at the threshold."""
    if choice.threshold is None:
        return [_TOO_FEW if choice.promising else _OUT_OF_REACH]
    (hits, false), (positives, _) = choice.flagged[:2], choice.totals[:2]
    aim, lead = aim_of(audit.requirements)
    why = _AIMS[aim].format(lead.metric)
    seen = f"{hits + false:,} of the {sum(choice.totals[:2]):,} rows"
    if is_abstention(one.metric for one in audit.requirements):
        why = "is the lowest, and answers the most rows" if aim == "lowest" else why
        seen = f"It answers {seen}, and {false:,} of those answers are wrong."
    else:
        seen = f"It flags {seen}, with {hits:,} of the {positives:,} positive ones."
    return [
        f"Of the thresholds that were certified, this one {why}. {seen}",
        "The threshold was chosen on these rows, so observed values may flatter it. The bounds "
        "allow for the choice.",
    ]


def is_abstention(metrics: Iterable[str]) -> bool:
    """Whether the threshold says which rows are answered."""
    return any(name.startswith("answered-error") for name in metrics)


def exactly(threshold: float) -> str:
    """The fewest digits that give this very number."""
    return repr(float(threshold)).removesuffix(".0")


def _headline(audit: "Audit") -> str:
    population, count = audit.population, len(audit.claims)
    noun = "interval" if audit.metrics else "bound"
    these = "both" if count == 2 else f"all {count:,}"
    against = f", compared with {audit.baseline}," if audit.baseline else ""
    joint = f"{these} {noun}s hold together" if count > 1 else f"this {noun} holds"
    return (
        f"With {confidence(audit.delta)} confidence, "
        f"{joint if audit._is_joint else 'each bound holds'} for {audit.predictor}{against} on "
        f"{population.covers()}{_asides(population)}."
    )


def lower_digits(claim: Claim) -> str:
    return "inf" if claim.lower == float("inf") else digits_down(claim.lower, _digits(claim))


def upper_digits(claim: Claim) -> str:
    return "inf" if claim.upper == float("inf") else digits_up(claim.upper, _digits(claim))


def observed_digits(claim: Claim) -> str:
    if claim.observed is None:
        return "-"
    return f"{float(f'{claim.observed:.{_digits(claim)}g}'):.15g}"


def _digits(claim: Claim) -> int:
    """Four, or more where four would hide a margin that is more than rounding."""
    size = abs(claim.observed or 0.0)
    margins = [abs(end - (claim.observed or 0.0)) for end in (claim.lower, claim.upper)]
    margin = min(filter(None, margins), default=size) if max(margins) > 1e-13 * size else size
    return next((digits for digits in range(4, 17) if size <= margin * 10 ** (digits - 1)), 4)


def _table(audit: "Audit") -> list[list[str]]:
    rows = [["metric", "subgroup", "n", "observed", "at least", "at most", *PAIR_HEADS, ""]]
    empty = "says nothing" if audit.choice is None else "not certified"
    pairs = {one.key: one.pair.cells() for one in audit.measurements if one.pair}
    by_subgroup = any(one.column is not None for one in audit.measurements)
    for claim in audit.claims:
        subgroup = {None: "all", "all": "'all'"}.get(claim.subgroup, claim.subgroup or "''")
        if claim.subgroup is not None and split_suffix(claim.metric)[1]:
            subgroup = f"by {claim.subgroup}"
        figures = [observed_digits(claim), lower_digits(claim), upper_digits(claim)]
        figures += pairs.get((claim.metric, claim.subgroup), [""] * len(PAIR_HEADS))
        rows.append(
            [claim.metric, subgroup * by_subgroup, f"{claim.n:,}", *figures, empty * claim.vacuous]
        )
    return without_blank_columns(rows)


def _legend(audit: "Audit") -> list[str]:
    """What each metric is, where its name does not say it all. One line serves a family."""
    lines, first = [], {one.family: one for one in reversed(audit.measurements)}
    for one in reversed(first.values()):
        named = one.quantity.lower().replace(" ", "-") == one.metric
        if one.contrast == "change":
            continue
        if named and one.condition:
            lines.append(f"{one.metric} is measured on {audit.population.covers(one.condition)}.")
        elif not named:
            rows = f", on {audit.population.covers(one.condition)}" if one.condition else ""
            others = ", and likewise for each class" if one.metric != one.family else ""
            lines.append(f"{one.metric}: the {one.quantity}{rows}{others}.")
    if any(one.contrast == "change" for one in first.values()):
        lines.append("A change is the model's value minus the baseline's, on the same rows.")
    return lines


def gate_claim(audit: "Audit", one: Requirement) -> Claim:
    """The claim that a requirement is about, with the bound that decided it."""
    claim, bound = audit[one.metric, one.subgroup], one.bound
    if bound is None:
        return claim
    return replace(claim, upper=bound) if one.side == "upper" else replace(claim, lower=bound)


def _figures(audit: "Audit", one: Requirement, before: str = "") -> str:
    claim = gate_claim(audit, one)
    bound = f"most {upper_digits(claim)}" if one.side == "upper" else f"least {lower_digits(claim)}"
    return f"observed {observed_digits(claim)}, {before}at {bound}"


def _judged(audit: "Audit", one: Requirement) -> str:
    claim, line = gate_claim(audit, one), f"{one}: {_figures(audit, one, 'certified ')}."
    if one.status == "met":
        return f"Requirement met: {line}"
    if one.status == "refuted":
        return (
            f"Requirement NOT met, refuted: {one}: observed {observed_digits(claim)}. "
            "That misses the limit by more than chance explains."
        )
    forecast = "These rows give no hint of how many more would settle it."
    if one.rows_needed is not None and claim.observed is not None and not audit._is_finite:
        outcome = "meet" if one.admits(claim.observed) else "refute"
        if outcome == "meet" or not audit.population.charged:  # Gaps refute nothing.
            noun = audit.population.noun
            forecast = f"About {one.rows_needed:,} {noun} like these would {outcome} it."
    return f"Requirement NOT met, undecided: {line} {forecast}"
