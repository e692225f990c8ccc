"""Requirements such as "recall>=0.8", from their text to the claims that they are about."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from pacbayes._errors import InputError
from pacbayes._remarks import Remark
from pacbayes._results.audit.measurement import Measurement, subgroup_among
from pacbayes._results.audit.targets import Target, other_side, split_suffix
from pacbayes._results.gate import Requirement

_FORM = re.compile(
    r"(?P<name>[^\[]*?)\s*(?:\[(?P<subgroup>.*)\])?\s*(?P<sign>[<>]=?)\s*"
    r"(?P<number>[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)\s*(?P<percent>%?)",
    re.DOTALL,
)
_CAPPED = ("mae@", "mse@", "rmse@", "mape@", "log-loss")
_ALL_ROWS = Remark(
    "requirement-on-all-rows",
    "A requirement is about all rows together. For every subgroup, add -worst to its metric, as in "
    "recall-worst>=0.8; for one, write recall[F]>=0.8.",
)


def listed(given: str | Iterable[str] | None) -> list[str]:
    """One text or several, as a list."""
    return [given] if isinstance(given, str) else [str(one) for one in given or ()]


def parsed(text: str, canonical: Callable[[str], str], in_units: Collection[str]) -> Requirement:
    """The requirement, with its metric's own name. Those ``in_units`` take no percentage."""
    match = _FORM.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<="))
    try:
        limit = float(match["number"]) / (100 if match["percent"] else 1) if match else math.nan
    except ValueError:
        limit = math.nan
    if match is None or not match["name"] or not math.isfinite(limit):
        raise InputError(
            f"{text!r} is no requirement. Write a metric, <= or >=, and a number, as in "
            "'recall>=0.8'. In a shell, keep the quotes."
        )
    stem, suffix = split_suffix(match["name"])
    if match["percent"] and canonical(stem).partition("@")[0] in in_units:
        raise InputError(f"{text!r}: {stem} is no share. Give the limit in its units, without a %.")
    requirement = Requirement(
        metric=canonical(stem) + suffix,
        subgroup=match["subgroup"],
        side="upper" if match["sign"][0] == "<" else "lower",
        limit=limit,
        exclusive=len(match["sign"]) == 1,
    )
    if re.match(r"neg[-_ ]", stem, re.IGNORECASE) and suffix != "-gap":  # scikit-learn's sign.
        return replace(requirement, side=other_side(requirement.side), limit=0.0 - limit)
    return requirement


def placed(
    wanted: Sequence[Requirement], measurements: Sequence[Measurement], charged: int | None = None
) -> list[Requirement]:
    """The requirements as the claims are named. One on a family is one on each of its metrics.

    ``charged`` counts the missing values that were taken as the worst.
    """
    found = []
    for one in wanted:
        stem, suffix = split_suffix(one.metric)
        own = [part for part in measurements if part.family == stem]
        _refuse_misleading(one, Target((own[0],), suffix), charged)
        subgroup = None if one.subgroup is None else _subgroup(one, own)
        metrics = dict.fromkeys(part.metric for part in own)
        found += [replace(one, metric=metric + suffix, subgroup=subgroup) for metric in metrics]
    return found


def _refuse_misleading(one: Requirement, target: Target, charged: int | None) -> None:
    """Refuse a requirement that a bad model would meet."""
    (low, high), first = target.ends, target.parts[0]
    at_cap = first.family.startswith(_CAPPED) and one.limit >= high
    if at_cap or one.limit < low or (one.limit > high and (low, high) == (0, 1)):
        raise InputError(
            f"The requirement {one} is not inside the metric's range, {low:g} to {high:g}, so no "
            "model could change its verdict. Give the limit in those units, or a share with a %."
        )
    guards = one.side == first.guarded_side and target.suffix != "-gap"
    if target.suffix == "-worst" and not guards:
        raise InputError(
            f"The worst {first.family} is the {'highest' if one.side == 'lower' else 'lowest'}, so "
            f"one subgroup would be enough to meet {one}. Require it of each subgroup by name, as "
            f"in {replace(one, metric=first.family, subgroup='F')}."
        )
    if charged and not guards:
        raise InputError(
            f"Missing values that count as the worst could help to meet {one}, and there are "
            f"{charged:,}. Fill them in, or use --missing drop."
        )


def notes_on(wanted: Sequence[Requirement], by: Sequence[str]) -> list[Remark]:
    """A note if there are subgroups, and no requirement is about them."""
    about = any(one.subgroup is not None or split_suffix(one.metric)[1] for one in wanted)
    return [_ALL_ROWS] if wanted and by and not about else []


def needs_subgroups(name: str) -> InputError:
    return InputError(f"{name} is about subgroups. Name their column with --by (by= in Python).")


def _subgroup(one: Requirement, own: Sequence[Measurement]) -> str:
    known = [part.subgroup for part in own if part.subgroup is not None]
    if not known:
        raise needs_subgroups(str(one))
    if (subgroup := subgroup_among(own, one.subgroup)) is None:
        close = get_close_matches(one.subgroup or "", known, n=5, cutoff=0)
        raise InputError(f"{one} names no single subgroup. The nearest are: {', '.join(close)}.")
    return subgroup
