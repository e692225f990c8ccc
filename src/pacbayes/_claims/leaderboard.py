"""The claim about several models at once: their intervals and their ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pacbayes._claims import lists
from pacbayes._claims.audit import HANDFUL, subgroups_in_order
from pacbayes._claims.counted import Counted
from pacbayes._claims.supported import method_for
from pacbayes._claims.tally import Part, by_group, group_sums, refuse_shared_groups, strata_of
from pacbayes._data.rows import Rows
from pacbayes._numerics import Floats, Ints
from pacbayes._results import Leaderboard, Scope
from pacbayes._results.audit.targets import other_side
from pacbayes._results.board import issue_leaderboard, shares_of
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.evidence.ranks import Leads, Scoring, Sums
from pacbayes._terminal import progress
from pacbayes.bounds._ranks import heaviest_row, row_shares, sums_of

_LEAST_LEAD = 1e-3  # In rows. No test accepts less.

# A stratum's losses as models by observations: with what is missing as the worst, and as the best.
Losses = tuple[Floats, Floats]


def leaderboard_of(counted: Counted) -> Leaderboard:
    """Bound every model, on all questions and on each task, and test every pair."""
    spec, names, population = counted.spec, counted.subject.models, counted.population()
    method_for("ranks", "A leaderboard", spec)
    tasks = subgroups_in_order(counted)
    level = shares_of(spec.delta, len(names), len(tasks), spec.each)[0].each
    strata = _losses(counted, counted.whole)
    means = sum(worst.mean(axis=1) for worst, _ in strata)
    order = np.argsort(np.round(means, 12), kind="stable")
    scorings = [_scoring(None, strata, order)]
    for key, name in tasks:
        part = counted.tally[key]
        scoring = _scoring(name, _losses(counted, part) if part.rows else [], order)
        if lists.is_shared(counted, key):
            listing = Listing(
                support=scoring.n, observations=lists.drawn(counted), members=len(tasks)
            )
            scoring = replace(scoring, listing=listing)
        elif key is not None and len(spec.by) > 1:
            peers = sum(other is not None and other[0] == key[0] for other, _ in tasks)
            scoring = replace(scoring, parts=len(spec.by) * peers)
        scorings.append(scoring)
    scope = Scope(
        **vars(population),
        predictor="each model",
        quantity=counted.subject.quantity,
        range=spec.value_range,
        side=spec.side,
    )
    steps = len(names) * (len(names) - 1) / (2 if scorings[0].has_one_mean else 1)
    with progress("Comparing the models", steps) as advance:
        return issue_leaderboard(
            [names[at] for at in order],
            scorings,
            _leads(strata, order, level, advance),
            scope,
            delta=spec.delta,
            each=spec.each,
            advance=advance,
            **counted.remarks("any of the models"),
        )


def _losses(counted: Counted, part: Part) -> list[Losses]:
    spec, measures, strata, groups = counted.spec, counted.measures, [], []
    for _, rows in sorted(strata_of(Rows.joined(part.kept)), key=lambda pair: str(pair[0])):
        if rows.groups is None:
            observed = [measure.observe(rows, spec) for measure in measures]
        else:
            groups.append(group_sums(rows, spec, measures))
            observed = [by_group(groups[-1], measure, spec) for measure in measures]
        worst = best = np.array([model.losses(spec.side) for model in observed])
        if spec.missing == "worst":
            best = 1 - np.array([model.losses(other_side(spec.side)) for model in observed])
        strata.append((worst, best))
    refuse_shared_groups(groups)
    return strata


def _scoring(task: str | None, strata: Sequence[Losses], order: Ints) -> Scoring:
    sizes = tuple(worst.shape[1] for worst, _ in strata)
    if task is not None and sum(sizes) < HANDFUL:
        nothing = np.ones((len(order), 1)), np.zeros((len(order), 1))
        return replace(_scoring(None, [nothing], order), task=task, withheld=True)
    return Scoring(
        task=task,
        sizes=sizes,
        scores=_sums([1 - worst[order] for worst, _ in strata]),
        shortfalls=_sums([best[order] for _, best in strata]),
    )


def _sums(strata: Sequence[Floats]) -> Sums:
    found = [[one.sum(axis=1), np.square(one).sum(axis=1), one.max(axis=1)] for one in strata]
    totals, squares, tops = (tuple(one.ravel().tolist()) for one in np.stack(found, axis=-1))
    return Sums(totals=totals, squares=squares, tops=tops)


def _leads(
    strata: Sequence[Losses], order: Ints, level: float, advance: Callable[[float], None]
) -> Leads:
    """The evidence for each pair in which the first is ahead, even with its gaps at their worst."""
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
