"""Which claims are on a list that the rows decide, such as the classes or subgroups that were seen.

docs/proofs.md ("Lists that the rows decide") says what each such claim must pay, and why.
"""

from collections.abc import Sequence
from dataclasses import replace

from pacbayes._claims.counted import Counted
from pacbayes._claims.requirements import column_among
from pacbayes._data.prepare import Subgroup
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._results.audit.targets import split_contrast, split_suffix
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement, subgroup_among

MOST_MEASUREMENTS = 5_000


def is_shared(counted: Counted, key: Subgroup) -> bool:
    """Whether a group, or a question's attempts, could have rows in this subgroup and others."""
    spec = counted.spec
    shared = key is not None and key[0] != spec.strata
    shared &= bool(spec.groups or counted.whole.attempts)
    if shared and spec.strata:
        raise InputError(
            "With strata, and groups or several attempts, the rows would decide which strata a "
            "subgroup covers. Leave --by out, and select each subgroup with --where."
        )
    return shared


def drawn(counted: Counted) -> int:
    """At least as many observations as there were, before any were dropped."""
    whole = counted.whole
    return whole.n + (whole.missing if counted.spec.missing == "drop" else 0)


def averages_seen_classes(family: str, spec: Spec) -> bool:
    """Whether the rows decide which classes the metric is a mean over."""
    stem = split_contrast(family)[0]
    return stem == "macro-f1" or (stem == "balanced-accuracy" and len(spec.classes) > 2)


def seen_in_many_ways(family: str, spec: Spec) -> bool:
    """Whether a row's true class alone does not say which classes it adds to such a mean."""
    return family.startswith("macro-f1") or spec.missing == "worst"


def sharing_delta(
    measurements: Sequence[Measurement], wanted: Sequence[Requirement], counted: Counted
) -> list[Measurement]:
    """The measurements, with the number of ``lists`` over which the gate splits delta for each.

    A gate needs no split if it is settled beforehand which requirements are false. Over several
    lists the rows have a say in that, but only through members that may be rare.
    """
    spec, lists, reached, shifts = counted.spec, set[object](), [], False
    for requirement in wanted:
        members = _members(requirement, measurements)
        if not members:  # It names no subgroup, and is about to be refused.
            continue
        first, suffix = members[0], split_suffix(requirement.metric)[1]
        over_classes = averages_seen_classes(first.family, spec)
        over_strata = spec.strata is not None and first.column not in (None, spec.strata)
        if not (suffix or first.family != first.metric or over_classes or over_strata):
            continue
        # Requirements share a list if the same labels settle them, and their bounds hold given
        # those.
        classes = "recall" if over_classes else first.family != first.metric and first.family
        columns = frozenset(member.column for member in members if suffix or over_strata)
        alone = any(member.listing for member in members)
        alone |= over_classes and bool(spec.groups or seen_in_many_ways(first.family, spec))
        # To require the worst of several columns is to require that of each.
        for own in [frozenset([name]) for name in columns] if suffix == "-worst" else [columns]:
            lists.add((requirement if alone else classes, own))
        reached.append(members)
        shifts |= over_classes or over_strata or bool(suffix and spec.min_rows)

    def may_be_rare(member: Measurement) -> bool:
        support = member.listing.support if member.listing else member.n
        listing = Listing(support=support, observations=drawn(counted), members=MOST_MEASUREMENTS)
        return not listing.is_common(spec.delta)

    doubtful = (members for members in reached if shifts or any(map(may_be_rare, members)))
    split = {member.key for members in doubtful for member in members}
    return [replace(one, lists=len(lists)) if one.key in split else one for one in measurements]


def _members(requirement: Requirement, measurements: Sequence[Measurement]) -> list[Measurement]:
    stem, suffix = split_suffix(requirement.metric)
    family = [one for one in measurements if one.family == stem]
    if suffix:
        spelled = requirement.subgroup
        column = column_among(str(requirement), spelled, family) if spelled else None
        return [one for one in family if one.column and column in (None, one.column)]
    named = requirement.subgroup and (subgroup_among(family, requirement.subgroup) or "")
    return [one for one in family if one.subgroup == named]
