"""The audit, and the one place where measurements become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

from pacbayes._errors import InputError
from pacbayes._numerics.rounding import float_below
from pacbayes._remarks import Remark
from pacbayes._results.audit import wording
from pacbayes._results.audit.choice import Choice, chosen_table
from pacbayes._results.audit.claims import Table, fail_tests, gate_table, joint_table
from pacbayes._results.audit.targets import Claim, Target, column_of, split_suffix
from pacbayes._results.budget import Share
from pacbayes._results.certificate import Certificate, require
from pacbayes._results.display import Summary
from pacbayes._results.evidence.base import DERIVED
from pacbayes._results.gate import judged
from pacbayes._results.measurement import Measurement, metric_among, subgroup_among
from pacbayes._results.result import Result, premises
from pacbayes._results.scope import Population
from pacbayes._results.verify import differences

_CHOSEN = Remark(
    "chosen-metrics",
    "The metrics, the requirements, the subgroups' columns and any given threshold were chosen "
    "before the data were seen. The claims cover the listed classes and subgroups, and no others.",
)


@dataclass(frozen=True, kw_only=True)
class Picture:
    """What the report draws. It enters no claim.

    ``confusion`` holds the rows of each true and predicted class. ``curve`` holds recall and
    precision at falling thresholds, and ``point`` the two at ``threshold``. ``reliability`` holds
    the rows, the mean probability and the mean outcome of each bin that has more than a handful.
    """

    confusion: tuple[tuple[str, str, int], ...] = ()
    curve: tuple[tuple[float, float], ...] = ()
    threshold: float | None = None
    point: tuple[float, float] | None = None
    reliability: tuple[tuple[int, float, float], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Audit(Result):
    """Claims about several metrics and subgroups, with confidence 1 - ``delta``.

    ``audit["recall"]`` and ``audit["recall", "F"]`` give one claim, which has ``metric``,
    ``subgroup``, ``n``, ``observed``, ``lower``, ``upper`` and its ``sentence``.

    Attributes
    ----------
    claims : they hold together if ``metrics`` names any, or if the threshold was chosen. With
        requirements alone each holds on its own, and the verdict holds for them all.
    passed : whether every requirement is met, or None if there is none. A result that did not
        pass is false.
    requirements : each with its ``status``, "met", "refuted" or "undecided", and its ``bound``.
        They are decided on their own, whatever else is shown.
    fail_if : the tests that fail the gate if they are certified, which is their ``status`` "met".
    choice : the evidence for a threshold that was chosen on these rows, or None.
    positive : the positive class, if there is one.
    certificate : after a classifier's ``fit``, that of its loss, which holds within ``delta`` too.
    n : the number of rows, or of groups.
    warnings : the signs that were overruled with ``assume``. Each is text with a ``code``.
    """

    __module__ = "pacbayes"
    _EVIDENCE = (
        "measurements",
        "n",
        "effective_n",
        "picture",
        "metrics",
        "requirements",
        "choice",
        "fail_if",
        "tasks",
    )
    _WORDING = ("predictor", "baseline", "population", "positive")

    kind: Literal["audit"] = field(default="audit", repr=False)
    claims: tuple[Claim, ...]
    n: int
    effective_n: float | None = field(repr=False)
    metrics: tuple[str, ...] = field(repr=False)
    predictor: str = field(repr=False)
    baseline: str = field(default="", repr=False)
    population: Population = field(repr=False)
    picture: Picture = field(repr=False)
    measurements: tuple[Measurement, ...] = field(repr=False)
    choice: Choice | None = field(default=None, repr=False)
    certificate: Certificate | None = field(default=None, repr=False)
    positive: str | None = field(default=None, repr=False)

    def __getitem__(self, key: Any) -> Claim:
        name, subgroup = key if isinstance(key, tuple) else (key, None)
        stem, suffix = split_suffix(str(name))
        metric, subgroup = metric_among(self.measurements, stem), column_of(str(name)) or subgroup
        if suffix and {one.column for one in self.measurements} <= {None, subgroup}:
            subgroup = None  # It names the only column.
        elif metric is not None and subgroup is not None and not suffix:
            subgroup = subgroup_among(self.measurements, subgroup) or subgroup
        for claim in self.claims:
            if (claim.metric, claim.subgroup) == (f"{metric}{suffix}", subgroup):
                return claim
        known = ", ".join(dict.fromkeys(claim.metric for claim in self.claims))
        raise KeyError(f"This audit has no claim {key!r}. Its metrics are: {known}.")

    @property
    def _is_joint(self) -> bool:
        """Whether the claims hold together, and not just one at a time."""
        bounds = len(self.claims) * len({one.side for one in (*self.requirements, *self.fail_if)})
        return bool(self.metrics) or self.choice is not None or bounds == 1

    @property
    def _population(self) -> Population:
        return self.population

    def to_frame(self) -> Any:
        """A Polars frame with a row for each claim. Its ``to_pandas()`` gives pandas."""
        import polars as pl

        types = {"metric": str, "subgroup": str, "n": int, "observed": float}
        types |= {"lower": float, "upper": float, "vacuous": bool, "sentence": str}
        return pl.DataFrame([vars(claim) for claim in self.claims], schema=types)

    def _summary(self) -> Summary:
        if self.certificate is None:
            return wording.summary(self)
        return wording.with_certificate(self._apart(), self.certificate, self.delta)

    def _apart(self) -> "Audit":
        """Without the certificate: its share of delta, and its requirements."""
        if self.certificate is None:
            return self
        own = len(self.requirements) - len(self.certificate.requirements)
        return replace(
            self,
            delta=float_below(Fraction(self.delta) - Fraction(self.certificate.delta)),
            certificate=None,
            requirements=self.requirements[:own],
            budget=self.budget[1:],
        )

    def _requiring(self, limits: Iterable[float]) -> "Audit":
        """With these limits on the bound of its certificate, if it has one."""
        if self.certificate is None:
            return self
        return with_certificate(self._apart(), require(self.certificate, limits), self.delta)

    def _table(self) -> Table:
        """What its own evidence proves."""
        measurements, metrics, delta = self.measurements, self.metrics, self.delta
        requirements, tests = self.requirements, self.fail_if
        if not (measurements and (metrics or requirements)):
            raise InputError("There is nothing to audit. Name a metric or a requirement.")
        for one in measurements:
            one.check()
        if self.choice is not None:
            return chosen_table(self.choice, measurements, metrics, requirements, delta, self.n)
        fail_if = fail_tests(measurements, tests, delta)
        if not requirements:
            return replace(joint_table(measurements, metrics, delta), fail_if=fail_if)
        refutable = not self.population.charged
        gate = gate_table(
            measurements, requirements, delta, self.n, refutable=refutable, tests=tests
        )
        table = joint_table(measurements, metrics, delta) if metrics else gate
        return replace(table, requirements=gate.requirements, fail_if=fail_if)

    def _with(self, table: Table) -> "Audit":
        """With the table's claims, which are not yet worded, and its shares and outcomes."""
        return replace(
            self,
            claims=tuple(table.claims.values()),
            budget=tuple(table.budget),
            requirements=tuple(table.requirements),
            fail_if=tuple(table.fail_if),
        )

    def _worded(self, targets: Iterable[Target]) -> tuple[Claim, ...]:
        """Its claims with their sentences, given what each is about."""
        models, claims = (self.predictor, f"{self.predictor}, compared with {self.baseline},"), []
        for target, claim in zip(targets, self.claims, strict=True):
            model = models[bool(target.parts[0].contrast)]
            sentence = wording.sentence(target, claim, model, self.population)
            claims.append(replace(claim, sentence=sentence))
        return tuple(claims)

    def _disagreements(self) -> list[str]:
        if self.certificate is not None:
            joined = with_certificate(self._apart(), self.certificate, self.delta)
            problems = differences(self, joined, ["requirements", "budget"])
            return problems or self.certificate._disagreements() or self._apart()._disagreements()
        fresh = self._table()
        names = ["claims", "budget", "requirements", "fail_if"]
        if problems := differences(self, self._with(fresh), names, floor=1e-12):
            return problems
        if self.choice is not None and self.picture.threshold not in (None, self.choice.threshold):
            return ["It records a threshold other than the chosen one."]
        pairs = zip(self.claims, self._worded(fresh.claims), strict=True)
        return [f"A claim should read: {b.sentence}" for a, b in pairs if a.sentence != b.sentence]

    def _premises(self) -> Sequence[str]:
        beside = self.certificate._premises() if self.certificate else ()
        return [*_premises(self.measurements, self.population), *beside]


def issue_audit(asked: Audit) -> Audit:
    """Give its claims and its budget to an audit that so far has only evidence and requirements.

    They are joint and two-sided, or if no ``metrics`` are named, those of a gate.
    """
    audit = asked._with(table := asked._table())
    declared = [*_premises(audit.measurements, audit.population), *audit.assumptions.declared]
    return judged(
        audit,
        claims=audit._worded(table.claims),
        assumptions=replace(audit.assumptions, declared=tuple(dict.fromkeys(declared))),
        provenance=audit.provenance.dated(),
    )


def with_certificate(audit: Audit, certificate: Certificate, delta: float) -> Audit:
    """Both as one result at ``delta``, which must be at least the sum of theirs."""
    requirements = (*audit.requirements, *certificate.requirements)
    share = Share(f"the certificate of the {certificate.scope.quantity}", certificate.delta)
    return judged(
        audit,
        delta=float(delta),
        certificate=certificate,
        requirements=requirements,
        budget=(share, *audit.budget),
    )


def _premises(measurements: Sequence[Measurement], population: Population) -> list[Remark]:
    proofs = [(one.above, one.method) for one in measurements if one.above is not None]
    derived = [DERIVED] * any(one.moments for one in measurements)
    return list(dict.fromkeys([*premises(population, proofs), *derived, _CHOSEN]))
