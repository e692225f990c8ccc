"""The claim about several models at once: their intervals and their ranks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._claims import mean
from pacbayes._claims.audit.entries import natural
from pacbayes._claims.audit.records import NO_SUBGROUP, check_subgroups
from pacbayes._claims.mean import Subject
from pacbayes._diagnostics.shape import candidate_warnings
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats, Ints
from pacbayes._progress import progress
from pacbayes._results import Leaderboard
from pacbayes._results.leaderboard.board import issue_leaderboard, shares_of
from pacbayes._results.leaderboard.evidence import Leads, Scoring, Sums
from pacbayes._statistics.groups import GroupSums
from pacbayes._statistics.labels import factorise, is_missing
from pacbayes._statistics.screening import Design, Rows, Rules
from pacbayes._statistics.tally import Tally
from pacbayes.bounds._ranks import heaviest_row, row_shares, sums_of

MOST_MODELS = 1000
_LEAST_LEAD = 1e-3  # In rows. No test accepts less.


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """Rows by models: losses in [0, 1], with what is missing as the worst and as the best.

    ``pooled`` says that the rows come from several tasks.
    """

    worst: Floats
    best: Floats
    design: Design
    pooled: bool

    def take(self, rows: Ints, *, pooled: bool) -> "Sheet":
        design = self.design.take(rows)
        return Sheet(worst=self.worst[rows], best=self.best[rows], design=design, pooled=pooled)

    def strata(self) -> list[tuple[Floats, Floats]]:
        """Each stratum's worst and best, as models by observations. A group is one observation."""
        labels, groups = self.design.strata, self.design.groups
        parts: Any = [slice(None)] if labels is None else rows_by_label(labels).values()
        found = []
        for rows in parts:
            both = [self.worst[rows], self.best[rows]]
            if groups is not None:
                both = [GroupSums.of(one, groups[rows]).means() for one in both]
            found.append((np.ascontiguousarray(both[0].T), np.ascontiguousarray(both[1].T)))
        return found


def rows_by_label(labels: NDArray[Any]) -> dict[Any, Ints]:
    """In the order of their first rows."""
    codes, distinct = factorise(labels)
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(distinct.tolist(), places, strict=False))


def rows_by_subgroup(labels: NDArray[Any]) -> dict[str, Ints]:
    """For labels that are text or missing, in the order in which they are shown."""
    named = [NO_SUBGROUP if is_missing(label) else label for label in labels.tolist()]
    found = rows_by_label(np.array(named, dtype=object))
    check_subgroups(len(found))
    return {name: found[name] for name in sorted(found, key=natural)}


def check_models(count: int) -> None:
    if count > MOST_MODELS:
        raise InputError(
            f"There are {count:,} models, and the limit is {MOST_MODELS:,}. If each row holds one "
            "model's scores, transpose the table."
        )


def rank_models(
    sheet: Sheet,
    tasks: Mapping[str, Sheet],
    tally: Tally,
    rules: Rules,
    subject: Subject,
    delta: float,
) -> Leaderboard:
    """``tally`` is that of the models' average, for the claim's words and the diagnostics."""
    names = list(subject.names or ())
    level = shares_of(delta, len(names), len(tasks))[0].each
    observed = mean.observations(tally, rules)
    scope = mean.scope_of(tally, rules, replace(subject, predictor="each model"), rules.range)
    remarks = mean.remarks_on(tally, observed, rules, subject, scope)
    strata = sheet.strata()
    order = np.argsort(sum(worst.mean(axis=1) for worst, _ in strata), kind="stable")
    whole = _scoring(None, strata, order, sheet.pooled, _is_binary(sheet, subject))
    by_task = [
        _scoring(name, own.strata(), order, own.pooled, _is_binary(own, subject))
        for name, own in tasks.items()
    ]
    remarks["warnings"] += candidate_warnings(whole.n, len(names))
    steps = len(names) * (len(names) - 1) / (2 if whole.has_one_mean else 1)
    with progress("Comparing the models", steps) as advance:
        return issue_leaderboard(
            [names[at] for at in order],
            [whole, *by_task],
            _leads(strata, order, level, advance),
            scope,
            delta=delta,
            declared=[mean.unseen("any of the models")],
            advance=advance,
            **remarks,
        )


def average_of(rows: Rows) -> Rows:
    """The rows of the models' average."""
    return replace(rows, losses=rows.losses.mean(axis=1, keepdims=True), gaps=None)


def _is_binary(sheet: Sheet, subject: Subject) -> bool:
    return subject.binary and sheet.design.groups is None


def _scoring(
    task: str | None,
    strata: Sequence[tuple[Floats, Floats]],
    order: Ints,
    pooled: bool,
    binary: bool,
) -> Scoring:
    return Scoring(
        task=task,
        sizes=tuple(worst.shape[1] for worst, _ in strata),
        pooled=pooled,
        binary=binary,
        scores=_sums([1 - worst[order] for worst, _ in strata]),
        shortfalls=_sums([best[order] for _, best in strata]),
    )


def _sums(strata: Sequence[Floats]) -> Sums:
    found = [[one.sum(axis=1), np.square(one).sum(axis=1), one.max(axis=1)] for one in strata]
    totals, squares, tops = (tuple(one.ravel().tolist()) for one in np.stack(found, axis=-1))
    return Sums(totals=totals, squares=squares, tops=tops)


def _leads(
    strata: Sequence[tuple[Floats, Floats]],
    order: Ints,
    level: float,
    advance: Callable[[float], None],
) -> Leads:
    sizes = np.array([worst.shape[1] for worst, _ in strata], dtype=float)
    heaviest = heaviest_row(sizes, level)
    shares = np.repeat(row_shares(sizes, heaviest)[0], sizes.astype(int))
    worst, best = (np.hstack(side)[order] * shares for side in zip(*strata, strict=True))
    ahead = best.sum(axis=1) - worst.sum(axis=1)[:, None] > _LEAST_LEAD
    firsts, seconds = np.nonzero(ahead)
    sums = np.empty((len(firsts), 5))
    for at, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        sums[at] = sums_of(best[second] - worst[first])
        advance(1)
    gains, gain_squares, defeats, rests, rest_squares = map(tuple, sums.T.tolist())
    return Leads(
        heaviest=heaviest,
        firsts=tuple(firsts.tolist()),
        seconds=tuple(seconds.tolist()),
        gains=gains,
        gain_squares=gain_squares,
        defeats=tuple(map(int, defeats)),
        rests=rests,
        rest_squares=rest_squares,
    )
