"""Requirements such as "recall>=0.8", from their text to the claims that they are about."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._metrics import BY_CLASS, IN_UNITS, canonical
from pacbayes._remarks import Remark
from pacbayes._results import Side
from pacbayes._results.audit.targets import Target, other_side, split_contrast, split_suffix
from pacbayes._results.gate import Requirement, check_limit
from pacbayes._results.measurement import Measurement, subgroup_among

_FORM = re.compile(
    r"(?P<name>[^\[]*?)\s*(?:\[(?P<subgroup>.*)\])?\s*(?P<sign>[<>]=?)\s*"
    r"(?P<number>[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)\s*(?P<percent>%?)",
    re.DOTALL,
)
_OF_LOSSES = (
    "These values are losses, for which lower is better. Write a test as in 'loss<=0.1' or "
    "'loss-change<=0', or name a column of scores with --score-column."
)
_ALL_ROWS = Remark(
    "requirement-on-all-rows",
    "A requirement is about all rows together. For every subgroup, add -worst to its metric, as in "
    "recall-worst>=0.8; for one, write recall[F]>=0.8.",
)


def metric_name(spelling: str, spec: Spec) -> str:
    """A metric's own name. A column of losses or scores has only its mean, which is "score"."""
    name, contrast = split_contrast("score-change" if spelling.strip() == "change" else spelling)
    ending = f"-{contrast}" if contrast else ""
    if name in (own.name for own in spec.own_metrics):
        return name + ending
    if spec.target is not None:
        return canonical(name) + ending
    known = ["score", "mean", "accuracy" if spec.side == "lower" else "loss"]
    known += [name.strip().lower() for name in spec.value_columns]
    if name.strip().lower() not in known and spelling.strip().lower() not in known:
        if spec.side == "upper":
            raise InputError(f"Unknown metric {spelling!r}. {_OF_LOSSES}")
        raise InputError(
            f"Unknown metric {spelling!r}. A column of scores has one, its mean, which is called "
            "score: write 'score>=0.8', or with subgroups 'score-worst>=0.7'."
        )
    return "score" if spelling.strip().lower() in known else "score" + ending


def of_audit(spec: Spec, *, failing: bool = False) -> list[Requirement]:
    """The requirements, or else the tests of --fail-if, with their metrics' own names."""
    return [_parsed(text, spec, failing) for text in (spec.fail_if if failing else spec.require)]


def all_tests(spec: Spec) -> list[Requirement]:
    """The requirements, and then the tests of --fail-if."""
    return [*of_audit(spec), *of_audit(spec, failing=True)]


def failing_one_bound(spec: Spec, ends: tuple[float, float]) -> list[Requirement]:
    """The tests of --fail-if on a certificate's quantity. A bare number means "worse than"."""
    worse, tests = "<" if spec.side == "lower" else ">", []
    for text in spec.fail_if:
        spelled = text if math.isnan(_number(text)) else f"score{worse}{text}"
        test = _parsed(spelled, replace(spec, target=None), failing=True)
        name = "score-change" if spec.is_paired else "score"
        bare = test.metric == "score" and text[:1] in "-+.0123456789"
        if test.subgroup is not None or not (bare or test.metric == name):
            raise InputError(
                f"--fail-if here takes a test such as '{name}{worse}0'. For others, use audit."
            )
        check_limit(test, ends, str(test))
        tests.append(replace(test, metric=name))
    return tests


def of_one_bound(
    texts: Sequence[str], side: Side, ends: tuple[float, float], paired: bool = False
) -> list[float]:
    """The limits on a certificate's bound, whose quantity lies between the ``ends``."""
    name, sign = ("score", ">=") if side == "lower" else ("loss", "<=")
    start = rf"^\s*{name}{'-change' * paired}\s*{sign}"
    limits = [_number(re.sub(start, "", text)) for text in texts]
    for text, limit in zip(texts, limits, strict=True):
        if not math.isfinite(limit):
            raise InputError(
                f"--require takes a finite number here, such as 0.9, and got {text!r}. For a test "
                "such as 'recall>=0.8', use pacbayes audit."
            )
        check_limit(Requirement(metric="bound", side=side, limit=limit), ends, f"{limit:g}")
    return limits


def placed(
    wanted: Sequence[Requirement],
    measurements: Sequence[Measurement],
    charged: int | None = None,
    *,
    failing: bool = False,
) -> list[Requirement]:
    """The requirements as the claims are named. One on a family is one on each of its metrics.

    ``charged`` counts the missing predictions that were taken as the worst.
    """
    requirements = []
    for one in wanted:
        stem, suffix = split_suffix(one.metric)
        family = [part for part in measurements if part.family == stem]
        _refuse_misleading(one, Target((family[0],), suffix), charged, failing)
        subgroup = one.subgroup and (
            column_among(str(one), one.subgroup, family) if suffix else _subgroup(one, family)
        )
        metrics = dict.fromkeys(part.metric for part in family)
        requirements += [replace(one, metric=name + suffix, subgroup=subgroup) for name in metrics]
    return requirements


def notes_on(wanted: Sequence[Requirement], by: Sequence[str]) -> list[Remark]:
    """A note if there are subgroups, and no requirement is about them."""
    about = any(one.subgroup is not None or split_suffix(one.metric)[1] for one in wanted)
    return [_ALL_ROWS] if wanted and by and not about else []


def needs_subgroups(name: str) -> InputError:
    return InputError(f"{name} is about subgroups. Name their column with --by (by= in Python).")


def _number(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def _parsed(text: str, spec: Spec, failing: bool) -> Requirement:
    match = _FORM.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<="))
    limit = _number(match["number"] + match["percent"]) if match else math.nan
    if match is None or not match["name"] or not math.isfinite(limit):
        raise InputError(
            f"{text!r} is no requirement. Write a metric, <= or >=, and a number, as in "
            "'recall>=0.8'. In a shell, keep the quotes."
        )
    stem, suffix = split_suffix(match["name"])
    name = _completed(metric_name(stem, spec), spec)
    plain, contrast = split_contrast(name)
    ranges = {"score": spec.value_range} | {own.name: own.range for own in spec.own_metrics}
    in_units = ranges[plain] != (0, 1) if plain in ranges else plain.split("@")[0] in IN_UNITS
    if match["percent"] and in_units and contrast != "wins" and suffix != "-ratio":
        raise InputError(f"{text!r}: {stem} is no share. Give the limit in its units, without a %.")
    requirement = Requirement(
        metric=name + suffix,
        subgroup=match["subgroup"],
        side="upper" if match["sign"][0] == "<" else "lower",
        limit=limit,
        exclusive=len(match["sign"]) == 1,
    )
    if suffix not in ("", "-worst") or contrast == "wins":
        return requirement
    if plain not in ranges and re.match(r"neg[-_ ]", stem, re.IGNORECASE):  # scikit-learn's sign.
        return replace(requirement, side=other_side(requirement.side), limit=0.0 - limit)
    of_losses = spec.target is None and spec.side == "upper" and stem.startswith("score")
    if of_losses and (requirement.side == "upper") == failing:
        raise InputError(f"{text!r} would favour the worse model. {_OF_LOSSES}")
    return requirement


def _completed(name: str, spec: Spec) -> str:
    """A requirement on cost or mape is about the one that was named with its prices or its cap."""
    if contrast := split_contrast(name)[1]:
        return f"{_completed(split_contrast(name)[0], spec)}-{contrast}"
    named = (split_contrast(metric_name(split_suffix(m)[0], spec))[0] for m in spec.metrics)
    meant = {one for one in named if one.partition("@")[0] == name}
    needs_one = name in ("cost", "mape", "error", "within") or spec.range is None
    return meant.pop() if len(meant) == 1 and name not in BY_CLASS and needs_one else name


def _refuse_misleading(
    one: Requirement, target: Target, charged: int | None, failing: bool
) -> None:
    """Refuse a requirement that a bad model would meet."""
    first = target.parts[0]
    check_limit(one, target.ends, str(one))
    guards = one.side == first.guarded_side and target.suffix in ("", "-worst")
    if target.suffix == "-worst" and not (guards or failing):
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


def column_among(name: str, spelled: str, family: Sequence[Measurement]) -> str | None:
    """The column of subgroups that the worst or a gap is about, if there are several."""
    from pacbayes._read import fold

    columns = list(dict.fromkeys(part.column for part in family if part.column))
    meant = [column for column in columns if fold(column) == fold(spelled)]
    if not meant:
        raise InputError(f"{name} names no column of --by. They are: {listing(columns)}.")
    return meant[0] if len(columns) > 1 else None


def _subgroup(one: Requirement, family: Sequence[Measurement]) -> str:
    known = [part.subgroup for part in family if part.subgroup is not None]
    if not known:
        raise needs_subgroups(str(one))
    if (subgroup := subgroup_among(family, one.subgroup)) is None:
        close = get_close_matches(one.subgroup or "", known, n=5, cutoff=0)
        hint = " If NA is a label, pass --na-is-label." * (one.subgroup == "NA")
        raise InputError(f"{one} names no single subgroup. Nearest: {', '.join(close)}.{hint}")
    return subgroup
