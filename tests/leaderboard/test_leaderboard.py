"""`pb.leaderboard`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb
from pacbayes._report import render
from pacbayes._results import board as issuing
from pacbayes._results.budget import take

UNIT = {"score_range": (0, 1)}


def scores_of(skills, n=600, seed=0):
    rng = np.random.default_rng(seed)
    ease = rng.normal(0, 1, (n, 1))
    return 1.0 * (rng.logistic(size=(n, len(skills))) < ease + np.array(skills))


SCORES = dict(zip("abcd", scores_of([0, 1.5, 1.45, -1.5]).T, strict=True))
TASKS = np.repeat(["x", "y", "z"], [100, 200, 300])


def ranks(board):
    return {model.name: (model.best_rank, model.worst_rank) for model in board.models}


def test_ranks_and_intervals():
    board = pb.leaderboard(SCORES, **UNIT)
    assert ranks(board) == {"b": (1, 2), "c": (1, 2), "a": (3, 3), "d": (4, 4)}
    assert (board.ordered_pairs, board["a"].beats, board.n) == (5, ("d",), 600)
    assert sum(share.delta for share in board.budget) <= 0.05
    wrong, each = 600 - SCORES["a"].sum(), 0.01 / 8
    assert board["a"].observed == pytest.approx(SCORES["a"].mean())
    assert board["a"].lower == pytest.approx(1 - pb.bounds.clopper_pearson(wrong, 600, each))
    assert board["a"].upper == pytest.approx(pb.bounds.clopper_pearson(600 - wrong, 600, each))


def test_pairing_orders_models_whose_intervals_overlap():
    old = np.tile([0.0, 1], 300)
    new = np.where(np.arange(600) < 24, 1, old)
    board = pb.leaderboard({"old": old, "new": new, "twin": old}, **UNIT)
    assert board["new"].lower < board["old"].observed
    assert ranks(board) == {"new": (1, 1), "old": (2, 3), "twin": (2, 3)}


def test_every_container_and_unit_gives_the_same_ranks():
    wanted, matrix = pb.leaderboard(SCORES, **UNIT), np.column_stack(list(SCORES.values()))
    for table in (pd.DataFrame(SCORES), pl.DataFrame(SCORES), pd.DataFrame(SCORES) > 0):
        assert pb.leaderboard(table, **UNIT).models == wanted.models
    assert ranks(pb.leaderboard(matrix.tolist(), **UNIT))["3"] == (4, 4)
    losses = pb.leaderboard(5 - 4 * matrix, score_range=(1, 5), lower_is_better=True)
    assert "lower is better" in losses.claim
    assert losses["0"].best_rank == 3
    assert losses["0"].upper == pytest.approx(5 - 4 * wanted["a"].lower)


def test_tasks_get_intervals_and_strata_weigh_equally():
    first = np.where(TASKS == "z", 0.75, 0.0)
    scores = {"first": first, "second": 0.75 - first}
    pooled, macro = (pb.leaderboard(scores, **UNIT, **{key: TASKS}) for key in ("by", "strata"))
    assert ranks(pooled) == {"first": (1, 2), "second": (1, 2)}
    assert ranks(macro) == {"second": (1, 1), "first": (2, 2)}
    assert macro["first"].observed == 0.25
    assert "pooled-tasks" in [one.code for one in pooled.assumptions.declared]
    assert [(t.name, t.n, t.observed) for t in pooled["first"].tasks] == [
        ("x", 100, 0),
        ("y", 200, 0),
        ("z", 300, 0.75),
    ]
    assert [share.parts for share in pooled.budget] == [2, 4, 12]
    assert pooled.to_frame(by_task=True).shape == (6, 6)


def test_a_tiny_stratum_costs_its_weight_and_no_more():
    strata = np.append(np.arange(599) % 19, 19)
    assert ranks(pb.leaderboard(SCORES, **UNIT, strata=strata))["d"] == (4, 4)
    ahead = np.append(np.full(599, 0.55), 0.0)  # Behind in truth, by the stratum of one row.
    board = pb.leaderboard(
        {"a": ahead, "b": np.append(np.full(599, 0.5), 1)}, **UNIT, strata=strata
    )
    assert board.ordered_pairs == 0


def test_a_group_counts_once():
    copies = {name: np.repeat(own, 3) for name, own in SCORES.items()}
    board = pb.leaderboard(copies, **UNIT, groups=np.arange(1800) // 3)
    assert board.models == pb.leaderboard(SCORES, **UNIT).models


def test_missing_scores():
    scores = SCORES | {"b": np.where(np.arange(600) % 2, np.nan, SCORES["b"])}
    with pytest.raises(pb.InputError, match=r"\['b'\], row 1 .*: the value is missing"):
        pb.leaderboard(scores, **UNIT)
    shared = pb.leaderboard(scores, **UNIT, missing="drop", by=TASKS)
    assert (shared.n, shared["a"].tasks[0].n) == (300, 50)
    assert "dropped: 300" in shared.claim
    charged = pb.leaderboard(scores, **UNIT, missing="worst")
    assert charged["b"].observed == pytest.approx(np.nansum(scores["b"]) / 600)
    assert charged["b"].best_rank == 1  # Nobody is said to beat it for what it lacks.
    assert charged["b"].upper > SCORES["b"].mean()
    assert pb.verify(charged, data=scores).ok


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        ([0, 1, 1], {}, "two models or more"),
        (np.zeros((0, 2)), {}, "no rows"),
        ({"a": [0, 1], "b": [1]}, {}, "each of the 2 rows"),
        ({}, {}, "a value for each row"),
        ([[0, 2]], {}, "outside the declared range"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), {}, "same name"),
        (np.zeros((2, 1001)), {}, "transpose"),
        ([[0, 1], [1, 0]], {"groups": [1, 1], "strata": [1, 2]}, "several strata"),
        ([[0, np.nan]], {"missing": "drop"}, "no rows"),
        ([[0, 1]], {"delta": 0}, "delta"),
    ],
)
def test_refusals(scores, options, words):
    with pytest.raises(pb.InputError, match=words):
        pb.leaderboard(scores, **UNIT, **options)


def test_it_stores_shows_and_verifies():
    scores = SCORES | {"<b>|x": SCORES["a"] / 2}
    board = pb.leaderboard(scores, **UNIT, by=TASKS)
    assert pb.Leaderboard.from_json(board.to_json()) == board
    keys = ["name", "observed", "lower", "upper", "best_rank", "worst_rank"]
    assert list(json.loads(board.to_json())["models"][0])[:6] == keys == board.to_frame().columns
    assert pb.verify(board, data=scores).ok
    assert not pb.verify(board, data=SCORES).ok
    assert "1 to 2" in str(board)
    assert all("<b>|x" not in text for text in (board.to_markdown(), render(board)))
    shown = next(line.split() for line in str(board).splitlines() if " d " in line)
    assert float(shown[-5]) <= board["d"].lower < board["d"].upper <= float(shown[-4])


EDITS = {
    "rank": lambda plain: plain["models"][0].update(worst_rank=1),
    "beats": lambda plain: plain["models"][0]["beats"].append(plain["models"][1]["name"]),
    "interval": lambda plain: plain["models"][2].update(lower=0.49),
    "observed": lambda plain: plain["models"][2].update(observed=0.6),
    "task": lambda plain: plain["models"][2]["tasks"][0].update(upper=0.5),
    "model gone": lambda plain: plain["models"].pop(),
    "tasks gone": lambda plain: plain["scorings"].pop(),
    "no scorings": lambda plain: plain["scorings"].clear(),
    "delta": lambda plain: plain.update(delta=0.01),
    "claim": lambda plain: plain.update(claim="With 99% confidence."),
    "lead": lambda plain: plain["leads"]["defeats"].__setitem__(0, 1),
    "stranger": lambda plain: plain["leads"]["firsts"].__setitem__(0, 9),
    "weight": lambda plain: plain["leads"].update(heaviest=0.0),
    "squares": lambda plain: plain["scorings"][0]["scores"]["squares"].__setitem__(0, 1.0),
    "sizes": lambda plain: plain["scorings"][0].update(sizes=[]),
    "assumption": lambda plain: plain["assumptions"]["declared"].pop(0),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_record_fails(edit):
    plain = json.loads(pb.leaderboard(SCORES, **UNIT, by=TASKS).to_json())
    EDITS[edit](plain)
    assert not pb.verify(pb.Leaderboard.from_json(json.dumps(plain))).ok


def test_whatever_is_issued_verifies():
    rng = np.random.default_rng(1)
    for _ in range(20):
        n, (low, width) = rng.choice([1, 2, 9, 80]), 10.0 ** rng.integers(-6, 7, 2)
        unit = rng.beta(*10 ** rng.uniform(-2.5, 1.5, 2), (n, 3)).round(rng.choice([0, 2, 300]))
        design = {str(rng.choice(["by", "strata", "groups"])): rng.integers(0, 3, n)}
        board = pb.leaderboard(low + width * unit, score_range=(low, low + width), **design)
        assert pb.verify(pb.Leaderboard.from_json(board.to_json())).ok
        assert all(one.lower <= one.observed <= one.upper for one in board.models)
        assert "Who beats whom" in render(board)


def is_false(board, means, by_task):
    def missed(score, truth):
        return not score.lower <= truth <= score.upper

    return any(
        missed(model, means[at := int(model.name)])
        or any(means[at] <= means[int(other)] for other in model.beats)
        or any(missed(task, by_task[int(task.name), at]) for task in model.tasks)
        for model in board.models
    )


# Each task's chance of a right answer from each model, and how the tasks are named.
LAWS = {
    "equal": (np.full((1, 6), 0.5), None),
    "near ties": (0.5 + 0.004 * np.arange(6)[None], None),
    "pooled": (np.array([[0.25, 0.5, 0.75, 0.375], [0.75, 0.5, 0.25, 0.625]]), "by"),
    "strata": (np.array([[0.25, 0.5, 0.75, 0.375], [0.75, 0.5, 0.25, 0.625]]), "strata"),
}


@pytest.mark.parametrize("law", LAWS)
def test_it_holds_jointly_and_would_not_without_the_correction(law, monkeypatch):
    chances, design = LAWS[law]
    tasks = np.repeat(np.arange(len(chances)), [60, 120] if design == "strata" else 90)

    def rate(runs):
        rng, false = np.random.default_rng(0), 0
        for _ in range(runs):
            scores = rng.random((len(tasks), chances.shape[1])) < chances[tasks]
            board = pb.leaderboard(scores, **UNIT, delta=0.2, **({design: tasks} if design else {}))
            false += is_false(board, chances.mean(axis=0), chances)
        return false / runs

    assert rate(40) <= 0.2
    shares_of = issuing.shares_of
    monkeypatch.setattr(
        issuing, "shares_of", lambda *given: [replace(s, parts=1) for s in shares_of(*given)]
    )
    monkeypatch.setattr("pacbayes._results.evidence.ranks.take", lambda n, d, parts: take(n, d))
    monkeypatch.setattr("pacbayes.bounds._ranks.most_true", lambda _: 1)
    assert rate(20) > 0.2
