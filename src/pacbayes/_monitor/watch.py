"""What a monitor watches of a stored result: each claim that is a limit on a mean."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from pacbayes._errors import InputError
from pacbayes._metrics.metric import ODDS, TRANSFORMS, Transform
from pacbayes._numerics.rounding import float_above, round_up
from pacbayes._results import Audit, Certificate, Result
from pacbayes._results.audit import wording
from pacbayes._results.audit.targets import SPREADS, other_side, split_suffix
from pacbayes._results.evidence import BlendEvidence, StrataEvidence
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side

_GAP = "a gap or a ratio between subgroups is no mean over rows"
_INVERSES = {
    "none": lambda x: x,
    "root": lambda x: x * x,
    "f1": lambda x: x / (2 - x),
    "odds": lambda x: x / (x + Fraction(ODDS)),
}
_OF_MEANS = ("gaffke", "clopper-pearson", "stratified", "union", "buehler", "assisted", "walk")


@dataclass(frozen=True, kw_only=True)
class Watch:
    """That a ``quantity``, which is ``transform`` of a mean in ``range``, keeps to a limit.

    ``metric``, ``column`` and ``subgroup`` name an audit's measurement. A quantile of the error is
    watched as the share of errors beyond the ``cut``. The mean may be one over ``strata`` fixed
    parts, such as tasks or classes.
    """

    label: str
    quantity: str
    side: Side
    limit: float
    range: tuple[float, float]
    transform: Transform = "none"
    metric: str = ""
    column: str | None = None
    subgroup: str | None = None
    cut: float | None = None
    strata: int = 0

    @property
    def ceiling(self) -> float:
        """The limit on [0, 1], where 0 is the end of the range that best keeps to it."""
        limit = _INVERSES[self.transform](Fraction(self.limit))
        return scaled_limit(limit, self.range, self.side)

    def value(self, scaled: float) -> float:
        """A mean on that scale, as the quantity."""
        best, worst = self.range if self.side == "upper" else self.range[::-1]
        mean = best + scaled * (worst - best)
        return mean if self.transform == "none" else float(TRANSFORMS[self.transform](max(mean, 0)))


@dataclass(frozen=True)
class Unwatched:
    """A claim or a requirement that cannot be watched."""

    label: str
    reason: str


def not_watched(unwatched: Sequence[Unwatched]) -> list[str]:
    """A sentence for each reason why some limits are not watched."""
    labels: dict[str, list[str]] = {}
    for limit in unwatched:
        labels.setdefault(limit.reason, []).append(limit.label)
    return [f"Not watched, as {reason}: {'; '.join(same)}." for reason, same in labels.items()]


def scaled_limit(limit: float | Fraction, ends: tuple[float, float], side: Side) -> float:
    """A limit on [0, 1], raised past the rounding errors of the losses that are held to it."""
    best, worst = map(Fraction, ends if side == "upper" else ends[::-1])
    return round_up(float_above((Fraction(limit) - best) / (worst - best)))


def watches_of(result: Result, *, regrouped: bool = False) -> tuple[list[Watch], list[Unwatched]]:
    """The limits of its gate if it has one, and else its bounds on the side that guards.

    ``regrouped`` says that the monitor takes rows together which the result did not.
    """
    limits: list[Watch | Unwatched]
    if result._is_finite:
        raise InputError(
            "This result is about one benchmark, and says nothing of new rows. Issue it again "
            "without --population."
        )
    if isinstance(result, Certificate):
        limits = list(_of_certificate(result))
    elif isinstance(result, Audit):
        if result.choice is not None and result.choice.threshold is None:
            raise InputError("This audit found no threshold, so it has no classifier to watch.")
        gated = result.requirements or result.fail_if
        limits = list(_of_requirements(result) if gated else _of_claims(result))
        if (beside := result.certificate) and (beside.requirements or not result.requirements):
            limits += _of_certificate(beside)
    else:
        raise InputError(
            f"A {result.kind} cannot be monitored. Certify or audit the model that you use."
        )
    rows, recipe = result._population, result.provenance.recipe
    plain = not (
        regrouped or rows.population == "groups" or rows.weights or rows.charged is not None
    )
    by_class = not (plain or (recipe and recipe.strata))
    checked = dict.fromkeys(_checked(w, by_class) if isinstance(w, Watch) else w for w in limits)
    watches = [limit for limit in checked if isinstance(limit, Watch)]
    return watches, [limit for limit in checked if isinstance(limit, Unwatched)]


def _checked(watch: Watch, by_class: bool) -> Watch | Unwatched:
    if watch.strata and by_class:
        reason = "its classes cannot be weighed anew with groups, weights, --related or gaps"
        return Unwatched(watch.label, reason)
    best, worst = watch.value(0.0), watch.value(1.0)
    sign = 1 if watch.side == "upper" else -1
    if sign * watch.limit >= sign * worst:
        return Unwatched(watch.label, "every model keeps to it")
    if sign * watch.limit < sign * best:
        return Unwatched(watch.label, "no model can keep to it")
    return watch


def _label(name: str, subgroup: str | None, side: Side, figure: str) -> str:
    place = "" if subgroup is None else f"[{subgroup}]"
    return f"{name}{place} {'<=' if side == 'upper' else '>='} {figure}"


def _opposite(test: Requirement) -> Requirement:
    """The limit that a model keeps to, unless a test of --fail-if is true of it."""
    return replace(test, side=other_side(test.side))


def _of_certificate(certificate: Certificate) -> Iterator[Watch]:
    scope, evidence = certificate.scope, certificate.evidence
    quantity = f"difference in {scope.quantity}" if scope.difference else scope.quantity
    guards = [one for one in map(_opposite, certificate.fail_if) if one.side == scope.side]
    limits = {one.limit: f"{one.limit:.15g}" for one in (*certificate.requirements, *guards)}
    bound = {certificate.bound: scope.digits(certificate.bound, certificate.empirical)}
    for limit, figure in (limits or bound).items():
        yield Watch(
            label=_label(quantity, None, scope.side, figure),
            quantity=quantity,
            side=scope.side,
            limit=limit,
            range=scope.range,
            strata=len(evidence.weights) if isinstance(evidence, StrataEvidence) else 0,
        )


def _of_requirements(audit: Audit) -> Iterator[Watch | Unwatched]:
    """A requirement on the worst subgroup is one on each."""
    for wanted in (*audit._apart().requirements, *map(_opposite, audit.fail_if)):
        (stem, suffix), figure = split_suffix(wanted.metric), f"{wanted.limit:.15g}"
        parts = [part for part in audit.measurements if part.metric == stem]
        label = _label(wanted.metric, wanted.subgroup, wanted.side, figure)
        if suffix in SPREADS:
            yield Unwatched(label, _GAP)
        elif suffix and wanted.side != parts[0].guarded_side:
            yield Unwatched(label, "it is about some subgroup, and does not say which")
        else:
            for part in parts:
                listed = (
                    part.column and wanted.subgroup in (None, part.column) and not part.short_of
                )
                if listed if suffix else part.subgroup == wanted.subgroup:
                    yield _of_measurement(part, wanted.side, wanted.limit, figure)


def _of_claims(audit: Audit) -> Iterator[Watch | Unwatched]:
    """The claim about the worst subgroup follows from those about each."""
    measured = {(part.metric, part.subgroup): part for part in audit.measurements}
    for claim in audit.claims:
        ends = {
            "lower": (claim.lower, wording.lower_digits(claim)),
            "upper": (claim.upper, wording.upper_digits(claim)),
        }
        if (suffix := split_suffix(claim.metric)[1]) in SPREADS:
            guard: Side = "upper" if suffix == "-gap" else "lower"
            yield Unwatched(_label(claim.metric, claim.subgroup, guard, ends[guard][1]), _GAP)
        elif (part := measured.get((claim.metric, claim.subgroup))) is not None:
            sides: list[Side] = [part.guarded_side] if part.better else ["lower", "upper"]
            yield from (_of_measurement(part, side, *ends[side]) for side in sides)


def _of_measurement(part: Measurement, side: Side, limit: float, figure: str) -> Watch | Unwatched:
    watch = Watch(
        label=_label(part.metric, part.subgroup, side, figure),
        quantity=part.quantity,
        side=side,
        limit=limit,
        range=part.range,
        transform=part.transform,
        metric=part.metric,
        column=part.column,
        subgroup=part.subgroup,
    )
    if part.contrast == "wins" or not (
        part.ranks or part.method in (*_OF_MEANS, "order-statistic")
    ):
        name = "AUC" if part.metric == "auc" else part.family
        return Unwatched(watch.label, f"{name} is no mean over rows")
    if part.ranks is not None:
        if limit == (math.inf if side == "upper" else 0):
            return Unwatched(watch.label, "every model keeps to it")
        words = f"share of errors {'above' if side == 'upper' else 'of at least'} {figure}"
        share = 1 - part.ranks.level
        return replace(watch, quantity=words, limit=share, range=(0.0, 1.0), cut=limit)
    if isinstance(part.above, StrataEvidence):
        watch = replace(watch, strata=len(part.above.weights))
    elif isinstance(part.above, BlendEvidence):
        watch = replace(watch, strata=len(part.above.ingredients))
    return watch
