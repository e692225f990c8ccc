"""The leaderboard: the one place where evidence becomes ranks, and its words.

`verify` builds the claim again, so its wording is part of the stored format.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from itertools import compress
from typing import Any, Literal

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_delta
from pacbayes._remarks import Remark
from pacbayes._results.budget import Share, take
from pacbayes._results.display import Summary
from pacbayes._results.evidence import StrataEvidence
from pacbayes._results.evidence.base import GAFFKE
from pacbayes._results.evidence.ranks import Leads, Scoring
from pacbayes._results.gate import strictness
from pacbayes._results.records import Assumptions, Provenance
from pacbayes._results.result import Result, premises
from pacbayes._results.scope import Population, Scope, confidence
from pacbayes._results.verify import differences
from pacbayes.bounds._ranks import certified_order

_CHOSEN = Remark(
    "chosen-models",
    "The models and the tasks were chosen without regard to these scores. The ranks are among the "
    "listed models, and no others.",
)


@dataclass(frozen=True, kw_only=True)
class TaskScore:
    """A model's interval on one task, from ``n`` questions or groups.

    A task with a handful of them has its whole range, and nothing is ``observed``.
    """

    name: str
    n: int
    observed: float | None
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
    each : whether the intervals hold one at a time instead, as papers print them. The ranks still
        hold together.
    ordered_pairs : in how many pairs one model is certified to be better.
    n : the number of questions, or of groups.
    warnings : the signs that were overruled with ``assume``. Each is text with a ``code``.
    """

    __module__ = "pacbayes"
    _EVIDENCE = ("scorings", "leads")
    _FIGURES = ("delta", "n")
    _WORDING = ("models", "scope")

    kind: Literal["leaderboard"] = field(default="leaderboard", repr=False)
    claim: str = field(repr=False)
    n: int
    each: bool = field(default=False, repr=False)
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

    @property
    def _population(self) -> Population:
        return self.scope

    def _summary(self) -> Summary:
        return summary(self)

    def _disagreements(self) -> list[str]:
        names = [model.name for model in self.models]
        fresh = issue_leaderboard(
            names, self.scorings, self.leads, self.scope, delta=self.delta, each=self.each
        )
        figures = ["n", "models", "ordered_pairs", "budget", "requirements", "claim"]
        return differences(self, fresh, figures, floor=1e-12)

    def _premises(self) -> Sequence[str]:
        return _premises(self.scope, self.scorings)


def shares_of(delta: float, models: int, tasks: int, each: bool) -> tuple[Share, ...]:
    """For the pairs, the models' intervals, and those by task. No score has a say in them.

    With ``each`` the ranks are one claim and every interval another, and each takes all of delta.
    """
    if models < 2:
        raise InputError("A leaderboard needs two models or more. For one, use certify or audit.")
    delta, tenths = check_delta(delta), Fraction(1 if tasks else 2, 10)
    pairs = "the test of each model against each other one, by Holm's method"
    if each:
        alone = take("each side of any one interval, as a claim of its own", delta, parts=2)
        return take(pairs, delta, parts=models * (models - 1)), alone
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
    each: bool = False,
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
    if not scorings or scorings[0].task is not None or scorings[0].pooled > scope.pooled:
        raise InputError("The scores on all questions are missing, or are not those of the claim.")
    whole, *tasks = scorings
    budget = shares_of(delta, count, len(tasks), each)
    limits = whole.limits(count, budget[1].each)
    apart = (np.add.outer(*limits) > 1) & (not each)  # One's interval lies above another's.
    log_p = leads.log_p(whole, count, budget[0].each, advance)
    better = certified_order(log_p, budget[0].delta, apart)
    if better.diagonal().any():
        raise InputError("Its sums make a model better than itself.")
    cells = [
        _scores(one, one.task_limits(count, len(tasks), budget[-1].delta, each), scope)
        for one in tasks
    ]
    models = tuple(
        Standing(
            name=names[at],
            observed=own.observed or 0.0,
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
        warnings=tuple(warnings),
        budget=budget,
        assumptions=Assumptions(
            checked=tuple(checked), declared=(*_premises(scope, scorings), *declared)
        ),
        provenance=provenance.dated(),
        claim=claim(scope, count, delta, each),
        each=each,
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
        observed = None if scoring.withheld else turned.value(seen)
        name = scoring.task or ""
        found.append(TaskScore(name=name, n=scoring.n, observed=observed, lower=lower, upper=upper))
    return found


def _premises(scope: Scope, scorings: Sequence[Scoring]) -> list[Remark]:
    in_strata = [(StrataEvidence(weights=(), samples=()), "stratified")]
    found = premises(scope, in_strata if len(scorings[0].sizes) > 1 else [])
    return list(dict.fromkeys([*found, GAFFKE, _CHOSEN]))


RANKS = (
    "A model's true rank lies in its range. Models are compared question by question, so one can "
    "be certified better although the two intervals overlap."
)
GAPS = (
    "The intervals and ranks hold whatever the missing values would have been: each counts as the "
    "worst for its model, and as the best where another model is said to beat it."
)
_EACH = (
    "Among many intervals that hold one at a time, a few may well be wrong, above all those of the "
    "best and the worst observed. To compare models, use the ranks."
)
_TASKS_SHOWN = 8


def claim(scope: Scope, models: int, delta: float, each: bool) -> str:
    quantity = ("clipped " if scope.clipped is not None else "") + scope.quantity
    added = [*(["lower is better"] if scope.side == "upper" else []), *scope.restrictions()]
    held = f"all intervals and ranks of these {models:,} models hold together"
    if each:
        held = (
            f"all ranks of these {models:,} models hold together, and the intervals one at a time"
        )
    return (
        f"With {confidence(delta)} confidence, {held}, for the expected {quantity} on "
        + scope.covers()
        + (f" ({'; '.join(added)})." if added else ".")
    )


def summary(board: Leaderboard) -> Summary:
    """What is shown of a leaderboard."""
    tasks = [task.name for task in board.models[0].tasks] if board.models else []
    shown = tasks if len(tasks) <= _TASKS_SHOWN else []
    places, coarse = places_for(board.models), places_for(task_scores(board), 2)
    rows = [
        [ranks(one), one.name, *figures(one, places)]
        + [figures(task, coarse)[0] for task in one.tasks[: len(shown)]]
        for one in board.models
    ]
    by_task = (
        f"{'By task, this shows the observed values. ' if shown else ''}The intervals on the "
        f"{len(tasks):,} tasks are in the stored result and on its page."
    )
    pairs = math.comb(len(board.models), 2)
    return Summary(
        title="Leaderboard",
        headline=board.claim,
        table=[["rank", "model", "observed", "at least", "at most", *shown], *rows],
        facts=[
            (f"{board.scope.noun.capitalize()} counted", f"{board.n:,}"),
            ("Pairs ordered", f"{board.ordered_pairs:,} of {pairs:,}"),
        ],
        findings=[
            *compress([RANKS, _EACH, GAPS, by_task], [1, board.each, board.scope.charged, tasks])
        ],
        gate=strictness(board.strict, board.warnings),
        cautions=board.warnings,
    )


def task_scores(board: Leaderboard) -> list[TaskScore]:
    return [task for model in board.models for task in model.tasks]


def ranks(model: Standing) -> str:
    best, worst = model.best_rank, model.worst_rank
    return str(best) if best == worst else f"{best} to {worst}"


def places_for(scores: Sequence[Standing | TaskScore], digits: int = 3) -> int:
    """The decimal places that show so many digits of the figures, and one of a usual margin."""
    widths = sorted(one.upper - one.lower for one in scores) or [1.0]
    size = max((max(abs(one.lower), abs(one.upper)) for one in scores), default=1.0)
    finest = min(size * 10.0**-digits, widths[len(widths) // 2] / 2)
    return max(-math.floor(math.log10(min(max(finest * 10, 1e-300), 1e300)) - 1e-9), 0)


def figures(score: Standing | TaskScore, places: int) -> tuple[str, str, str]:
    """The observed value, and the ends rounded outward."""

    def rounded(value: float, way: str) -> str:
        step = Decimal(1).scaleb(-places)
        return f"{Decimal(repr(value)).quantize(step, way, Context(prec=700)) + 0:f}"

    return (
        "-" if score.observed is None else rounded(score.observed, ROUND_HALF_EVEN),
        rounded(score.lower, ROUND_FLOOR),
        rounded(score.upper, ROUND_CEILING),
    )
