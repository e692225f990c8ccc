"""The leaderboard, and the one place where evidence becomes one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from itertools import compress
from typing import Any, Literal

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_delta
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results.budget import Share, take
from pacbayes._results.display import Summary
from pacbayes._results.evidence import StrataEvidence
from pacbayes._results.evidence.base import GAFFKE
from pacbayes._results.leaderboard import wording
from pacbayes._results.leaderboard.evidence import Leads, Scoring
from pacbayes._results.premises import delta_warnings, premises
from pacbayes._results.records import Assumptions, Provenance
from pacbayes._results.result import Result
from pacbayes._results.scope import Scope
from pacbayes._results.verify import differences
from pacbayes.bounds._ranks import certified_order

_CHOSEN = Remark(
    "chosen-models",
    "The models and the tasks were chosen without regard to these scores. The ranks are among the "
    "listed models, and no others.",
)


@dataclass(frozen=True, kw_only=True)
class TaskScore:
    """A model's interval on one task, from ``n`` questions or groups."""

    name: str
    n: int
    observed: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A model's interval and its possible ranks. ``beats`` names those certified to be worse."""

    name: str
    observed: float
    lower: float
    upper: float
    best_rank: int
    worst_rank: int
    beats: tuple[str, ...] = field(repr=False)
    tasks: tuple[TaskScore, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Leaderboard(Result):
    """Several models' intervals and ranks, which all hold together with confidence 1 - ``delta``.

    Attributes
    ----------
    models : from the best observed to the worst. Each has ``name``, ``observed``, ``lower``,
        ``upper``, ``best_rank`` (1 + the models certified better), ``worst_rank``, ``beats`` and
        its intervals on the ``tasks``. ``board["name"]`` gives one.
    ordered_pairs : in how many pairs one model is certified to be better.
    n : the number of questions, or of groups.
    warnings : signs in the data that an assumption may not hold. Each is text with a ``code``.
    """

    _EVIDENCE = ("scorings", "leads")
    _WORDING = ("models", "scope")

    kind: Literal["leaderboard"] = field(default="leaderboard", repr=False)
    claim: str = field(repr=False)
    n: int
    ordered_pairs: int
    models: tuple[Standing, ...]
    scope: Scope = field(repr=False)
    scorings: tuple[Scoring, ...] = field(repr=False)
    leads: Leads = field(repr=False)

    def __getitem__(self, name: str) -> Standing:
        for model in self.models:
            if model.name == str(name):
                return model
        known = ", ".join(model.name for model in self.models)
        raise KeyError(f"This leaderboard has no model {name!r}. Its models are: {known}.")

    def to_frame(self, *, by_task: bool = False) -> Any:
        """A Polars frame with a row for each model, or for each model and task."""
        import polars as pl

        if not by_task:
            return pl.DataFrame(map(vars, self.models), [one.name for one in fields(Standing)][:-2])
        types = {"name": str, "task": str, "n": int}
        types |= dict.fromkeys(["observed", "lower", "upper"], float)
        rows = [(one.name, *vars(task).values()) for one in self.models for task in one.tasks]
        return pl.DataFrame(rows, types, orient="row")

    def _summary(self) -> Summary:
        return wording.summary(self)

    def _disagreements(self) -> list[str]:
        names = [model.name for model in self.models]
        fresh = issue_leaderboard(names, self.scorings, self.leads, self.scope, delta=self.delta)
        figures = ["n", "models", "ordered_pairs", "budget", "requirements", "claim"]
        return differences(self, fresh, figures, floor=1e-12)

    def _premises(self) -> Sequence[str]:
        return _premises(self.scope, self.scorings)


def shares_of(delta: float, models: int, tasks: int) -> tuple[Share, ...]:
    """For the pairs, the models' intervals, and those by task. No score has a say in them."""
    if models < 2:
        raise InputError("A leaderboard needs two models or more. For one, use certify or audit.")
    delta, tenths = check_delta(delta), Fraction(1 if tasks else 2, 10)
    pairs = "the test of each model against each other one, by Holm's method"
    shares = (
        take(pairs, delta, Fraction(8, 10), models * (models - 1)),
        take("each side of each model's interval", delta, tenths, 2 * models),
    )
    if not tasks:
        return shares
    return *shares, take("each side of each interval by task", delta, tenths, 2 * models * tasks)


def issue_leaderboard(
    names: Sequence[str],
    scorings: Sequence[Scoring],
    leads: Leads,
    scope: Scope,
    *,
    delta: float,
    checked: Iterable[Remark] = (),
    declared: Iterable[Remark] = (),
    warnings: Iterable[Remark] = (),
    provenance: Provenance = Provenance(),  # noqa: B008
    advance: Callable[[float], None] = lambda _: None,
) -> Leaderboard:
    """Bound and rank the models. The first scoring is on all questions, and the rest by task."""
    count = len(names)
    if len(set(names)) < count:
        raise InputError("Two models have the same name. Give each one of its own.")
    if not scorings or scorings[0].task is not None or scorings[0].pooled != scope.pooled:
        raise InputError("The scores on all questions are missing, or are not those of the claim.")
    whole, *tasks = scorings
    budget = shares_of(delta, count, len(tasks))
    limits = whole.limits(count, budget[1].each)
    apart = np.add.outer(*limits) > 1  # One's interval lies above another's.
    log_p = leads.log_p(whole, count, budget[0].each, advance)
    better = certified_order(log_p, budget[0].delta, apart)
    if better.diagonal().any():
        raise InputError("Its sums make a model better than itself.")
    cells = [_scores(one, one.limits(count, budget[-1].each), scope) for one in tasks]
    models = tuple(
        Standing(
            name=names[at],
            observed=own.observed,
            lower=own.lower,
            upper=own.upper,
            best_rank=1 + int(better[:, at].sum()),
            worst_rank=count - int(better[at].sum()),
            beats=tuple(compress(names, better[at])),
            tasks=tuple(column[at] for column in cells),
        )
        for at, own in enumerate(_scores(whole, limits, scope))
    )
    return Leaderboard(
        delta=float(delta),
        warnings=tuple(dict.fromkeys([*warnings, *delta_warnings(delta)])),
        budget=budget,
        assumptions=Assumptions(
            checked=tuple(checked), declared=(*_premises(scope, scorings), *declared)
        ),
        provenance=provenance.dated(),
        claim=wording.claim(scope, count, delta),
        n=whole.n,
        ordered_pairs=int(better.sum()),
        models=models,
        scope=scope,
        scorings=tuple(scorings),
        leads=leads,
    )


def _scores(scoring: Scoring, limits: Floats, scope: Scope) -> list[TaskScore]:
    """Each model's figures in the user's units."""
    turned = replace(scope, side="upper" if scope.side == "lower" else "lower")
    found = []
    for seen, least, short in zip(scoring.observed(limits.shape[1]), *limits, strict=True):
        lower, upper = sorted([scope.bound(1 - least), turned.bound(1 - short)])
        figures = {"observed": turned.value(seen), "lower": lower, "upper": upper}
        found.append(TaskScore(name=scoring.task or "", n=scoring.n, **figures))
    return found


def _premises(scope: Scope, scorings: Sequence[Scoring]) -> list[Remark]:
    in_strata = [(StrataEvidence(weights=(), samples=()), "stratified")]
    found = premises(scope, in_strata if len(scorings[0].sizes) > 1 else [])
    return list(dict.fromkeys([*found, GAFFKE, _CHOSEN]))
