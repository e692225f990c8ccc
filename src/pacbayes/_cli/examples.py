"""The tables for `pacbayes demo`, each with the command that it shows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit


@dataclass(frozen=True)
class Example:
    """``command`` reads the files that ``tables`` gives, by name, and writes a result.

    ``then`` is a second command, in which DIR stands for that result's folder.
    """

    about: str
    tables: Callable[[], dict[str, pl.DataFrame]]
    command: str
    then: str | None = None


def _tumours() -> dict[str, pl.DataFrame]:
    """Wolberg, Street and Mangasarian's data."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    table = pl.DataFrame(data.data, schema=data.feature_names.tolist(), orient="row")
    return {"tumours.csv": table.with_columns(diagnosis=data.target_names[data.target])}


def _loans() -> dict[str, pl.DataFrame]:
    rng, n, share = np.random.default_rng(0), 10_000, 0.05
    default, sex = rng.random(n) < share, rng.choice(["F", "M"], n)
    signal = rng.normal(size=n) + default * np.where(sex == "F", 2.1, 2.4)
    weaker = 0.95 * signal + rng.normal(0, 0.31, n)
    p, old = (
        expit(gap * x - gap**2 / 2 + np.log(share / (1 - share))).round(5)
        for gap, x in ((2.25, signal), (2.14, weaker))
    )
    columns = {"label": np.where(default, "default", "repaid"), "p": p, "sex": sex, "old": old}
    return {"loans.csv": pl.DataFrame(columns)}


def _answers() -> dict[str, pl.DataFrame]:
    rng, n = np.random.default_rng(0), 1_500
    ease = rng.normal(1.5, 2, n)
    right = {
        name: 1 * (rng.random(n) < expit(ease + skill))
        for name, skill in (("new", 0.6), ("old", 0))
    }
    return {"answers.csv": pl.DataFrame({"question": np.arange(n), **right})}


def _results() -> dict[str, pl.DataFrame]:
    rng, sizes = np.random.default_rng(0), {"code": 400, "maths": 700, "reading": 900}
    skills = {"alder": 1.1, "birch": 1.0, "cedar": 0.5, "elm": 0.0, "fir": -0.1, "hazel": -0.9}
    parts = []
    for (task, n), usual in zip(sizes.items(), (-0.5, 0.0, 1.0), strict=True):
        ease, ids = rng.normal(usual, 2, n), [f"{task}-{number}" for number in range(n)]
        for model, skill in skills.items():
            right = 1 * (rng.random(n) < expit(ease + skill + rng.normal(0, 0.15)))
            parts.append(pl.DataFrame({"model": model, "task": task, "id": ids, "score": right}))
    return {"results.csv": pl.concat(parts)}


def _parcels() -> dict[str, pl.DataFrame]:
    rng = np.random.default_rng(0)
    days = {f"day-{day:02}.csv": (300, 0.03 if day <= 24 else 0.12) for day in range(1, 31)}
    tables = {}
    for name, (n, rate) in {"test.csv": (5_000, 0.03), **days}.items():
        depot = rng.integers(1, 9, n)
        routed = np.where(rng.random(n) < rate, depot % 8 + 1, depot)
        tables[name] = pl.DataFrame({"depot": depot, "routed": routed})
    return tables


EXAMPLES = {
    "fit": Example(
        "Telling malignant from benign in the 569 breast tumours that scikit-learn ships",
        _tumours,
        "fit tumours.csv --target diagnosis --classify --seed 0",
    ),
    "audit": Example(
        "A new model against the old one, by their scores for 10,000 made-up loans",
        _loans,
        "audit loans.csv --target label --prediction p --baseline old --positive default "
        "--threshold 0.15 --by sex --metric recall --metric precision "
        "--require recall-worst>=0.5 --require recall-change>=-0.02",
    ),
    "certify": Example(
        "The accuracy of a model, from its made-up results on 1,500 questions",
        _answers,
        "certify answers.csv --score-column new --range 0 1",
    ),
    "compare": Example(
        "Two models' made-up results on the same 1,500 questions",
        _answers,
        "compare answers.csv --score-column new --score-column old --range 0 1",
    ),
    "leaderboard": Example(
        "Six models' made-up results on the same 2,000 questions, in three tasks",
        _results,
        "leaderboard results.csv --range 0 1",
    ),
    "monitor": Example(
        "A model that routes made-up parcels, and errs four times as often from day 25 on",
        _parcels,
        "certify test.csv --target depot --prediction routed --loss zero-one --require 0.05",
        "monitor DIR day-*.csv",
    ),
}
