"""Lists that the rows decide: rare classes, and subgroups that share their groups or questions.

The truth is that of the worst member that a sample lists, so it changes from sample to sample.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import pacbayes as pb
from pacbayes._claims.audit import HANDFUL
from pacbayes._numerics import Bools, Floats, Ints
from validity.audits import SIDES, all_together, limit_of, with_looser
from validity.checks import Check, every_coin, simulated
from validity.commands import folder, table
from validity.laws import UNIT
from validity.limits import Limit

_QUESTIONS, _GROUPS, _RARE_SUBGROUPS = 30, 40, 60

# The chance of each true class (a row) and predicted class (a column).
_ONLY_PREDICTED = np.array([[22, 1, 1, 9], [1, 22, 1, 9], [1, 1, 22, 9.9], [0, 0, 0, 0.1]]) / 100
_RARE = (
    np.diag([0.45, 0.3, 0.15, 0.01, 0.01, 0.002]) + np.outer(*[[1, 1, 1, 0.2, 0.1, 0.1]] * 2) / 150
)


def checks() -> Iterator[Check]:
    law = "each question is right in just one subgroup"
    yield every_coin("audit, a gap over shared questions", law, paired_gap, _QUESTIONS)
    for law, cells in (
        ("a class that is only predicted", _ONLY_PREDICTED),
        ("rare classes", _RARE),
    ):
        chances = cells / cells.sum()
        yield simulated("audit, each class", law, partial(_each_class, chances), runs=6)
    for how in ("rows", "groups", "missing worst"):
        trial = partial(_class_table, _RARE / _RARE.sum(), how)
        yield simulated("audit, the table of rare classes", how, trial, runs=2, quick=1)
    yield lured("audit, the worst that groups list", HANDFUL, runs=24)
    yield lured("audit, the worst that groups list, if none were withheld", 1, runs=24)


def paired_gap(first: int, delta: float, questions: int = _QUESTIONS) -> Limit:
    """So many questions are right in the first subgroup, and the others in the second.

    The bound on the gap becomes one on the chance of the former.
    """
    right = np.arange(questions) < first
    columns = {"question": np.tile(np.arange(questions), 2), "ok": np.append(right, ~right)}
    with folder() as where:
        path = table(where / "ok.csv", prompt=np.repeat(["a", "b"], questions), **columns)
        options = {"score_columns": "ok", "on": "question", "attempts": "max", "by": "prompt"}
        audit = partial(pb.audit_scores, path, score_range=UNIT, **options)
        claim, loose = (
            one["score-gap"] for one in with_looser(audit, delta, require="score-gap<=0.999")
        )
    return Limit(*((1 + gap) / 2 for gap in (claim.observed, claim.upper, loose.upper)))


def _of_each_class(chances: Floats) -> dict[str, Floats]:
    hits, true, said = np.diag(chances), chances.sum(axis=1), chances.sum(axis=0)
    neither = 1 - true - said + hits
    return {
        "recall": hits / true,
        "precision": hits / said,
        "f1": 2 * hits / (true + said),
        "specificity": neither / (1 - true),
        "npv": neither / (1 - said),
    }


def _classes(chances: Floats, rng: np.random.Generator, n: int = 300) -> tuple[Ints, Ints]:
    return np.divmod(rng.choice(chances.size, n, p=chances.ravel()), len(chances))


def _each_class(chances: Floats, rng: np.random.Generator, delta: float) -> dict[Any, Bools]:
    """A requirement on each class is one on every class that is in either column."""
    (truth, said), misses = _classes(chances, rng), {}
    for name, values in _of_each_class(chances).items():
        listed = values[np.unique(truth) if name == "recall" else np.union1d(truth, said)]
        for side, limit in zip(SIDES, (">=1e-9", "<=0.999999"), strict=True):
            results = with_looser(partial(pb.audit, truth, said), delta, require=name + limit)
            worst = listed.min() if side == "lower" else listed.max()
            misses["", f"{name}, {side}"] = _worst(*(one.claims for one in results), side).misses(
                worst
            )
    return misses


def _class_table(chances: Floats, how: str, rng: np.random.Generator, delta: float) -> Bools:
    """A group holds two independent rows. A true class is missing only where the model is wrong."""
    (truth, said), options = _classes(chances, rng), {}
    if how == "groups":
        options["groups"] = np.arange(len(truth)) // 2
    elif how == "missing worst":
        truth = np.where((truth != said) & (rng.random(len(truth)) < 0.1), np.nan, truth)
        options["missing"] = "worst"
    values, seen = _of_each_class(chances), np.unique(truth[truth >= 0]).astype(int)
    truths = {(f"{name}@{k}", None): x for name in values for k, x in enumerate(values[name])}
    truths["balanced-accuracy", None] = values["recall"][seen].mean()
    metrics = ["balanced-accuracy", "recall", "precision", "specificity"]
    return all_together(partial(pb.audit, truth, said, **options), truths, delta, metrics=metrics)


def lured(subject: str, handful: int, runs: int, context: Any = nullcontext) -> Check:
    """Rare subgroups that a success lists, and one rare kind of group in which all of them fail.

    Such a group is 20 times as likely as a subgroup's success, but a sample often lacks it.
    Subgroups with fewer groups than a ``handful`` are withheld, which alone would spoil the lure.
    """
    rare = np.array([20, *[1] * _RARE_SUBGROUPS]) * 0.03 / _GROUPS

    def trial(rng: np.random.Generator, delta: float) -> Bools:
        kinds = rng.choice(len(rare) + 1, _GROUPS, p=[*rare, 1 - rare.sum()]).tolist()
        rows = [(group, 0, True) for group in range(_GROUPS)]
        for group, kind in enumerate(kinds):
            members = range(1, len(rare)) if kind == 0 else [kind] * (kind < len(rare))
            rows += [(group, member, kind > 0) for member in members]
        groups, members, right = map(np.array, zip(*rows, strict=True))
        audit = partial(pb.audit_scores, right, score_range=UNIT, groups=groups, by=members)
        with mock.patch("pacbayes._claims.audit.HANDFUL", handful), context():
            results = with_looser(audit, delta, require="score-worst>=1e-9")
        limit = limit_of(*(result["score-worst"] for result in results), "lower")
        return limit.misses(1 / 21 if members.any() else 1)

    # At this delta a lone success proves just more than the rare subgroups' mean.
    return simulated(subject, "a failure that lists them all", trial, runs, delta=0.05)


def _worst(claims: Sequence[Any], loose: Sequence[Any], side: str) -> Limit:
    """The bound on the worst of the claims.

    Those with nothing observed count only for the bound.
    """
    limits = [limit_of(*pair, side) for pair in zip(claims, loose, strict=True)]
    worst = min if side == "lower" else max
    observed = worst(claim.observed for claim in claims if claim.observed is not None)
    return Limit(
        observed, *(worst(getattr(x, key) for x in limits) for key in ("bound", "loose")), side
    )
