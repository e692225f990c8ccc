"""`pacbayes fit` with no seed, against the exact risk of what `pacbayes predict` then says."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from validity.checks import Check, simulated
from validity.commands import command, folder
from validity.learners import CLASSES, QUANTITIES
from validity.limits import Limit


@dataclass(frozen=True, eq=False)
class Source:
    """Every row that can occur, with its target in the column y, and the chance of each."""

    rows: pl.DataFrame
    chances: Floats

    @property
    def has_classes(self) -> bool:
        return self.rows["y"].dtype == pl.String


def checks() -> Iterator[Check]:
    patients = Source(pl.DataFrame({"ward": 1, "y": ["sick", "healthy"]}), np.array([0.2, 0.8]))
    rule, step = CLASSES[0], QUANTITIES[0]
    even = np.full(len(step.y), 1 / len(step.y))
    labels = Source(pl.DataFrame({"x": rule.X[:, 0], "y": np.array(["a", "b"])[rule.y]}), even)
    amounts = Source(pl.DataFrame({"x": step.X[:, 0], "y": step.y}), even)
    classify, regress = ["--classify"], ["--range", 0, 1]
    # The first two show a fixed shuffle, and a row that sets its own column's type. At a smaller
    # delta the margin would hide those faults, and so they need many runs.
    for law, source, n, options, runs, delta in (
        ("a constant feature", patients, 154, classify, 2, 0.05),
        ("lab results with a rare word", _lab_results(), 600, classify, 1, 0.1),
        (rule.name, labels, 100, classify, 10, None),
        (step.name, amounts, 200, regress, 2, None),
        (f"{step.name}, linear", amounts, 200, [*regress, "--model", "linear"], 6, None),
    ):
        trial, quick = partial(_fit, source, n, options), 0 if delta else None
        yield simulated("pacbayes fit", f"{law}, sorted", trial, runs, delta=delta, quick=quick)


def _lab_results(tests: int = 40) -> Source:
    """A sick patient has one result: a number, or about once in a column, the word "pos"."""
    results = {"2.5": 0.2, "4.5": 0.2, "7.5": 0.25, "pos": 0.07}
    blank = {f"test{number}": "-" for number in range(tests)}
    rows = [blank | {test: result, "y": "sick"} for test in blank for result in results]
    chances = np.tile(list(results.values()), tests) / tests
    rows.append(blank | {"y": "well"})
    return Source(pl.DataFrame(rows), np.append(chances, 1 - chances.sum()))


def _fit(source: Source, n: int, options: Any, rng: np.random.Generator, delta: float) -> Bools:
    """The file is sorted by its target."""
    sample = source.rows[rng.choice(source.rows.height, n, p=source.chances)]
    with folder() as where:
        train, new, model = where / "train.csv", where / "new.csv", where / "model"
        sample.sort("y", maintain_order=True).write_csv(train)
        source.rows.write_csv(new)
        record = "--delta", delta, "--out", model, "--json"
        _, certificate = command("fit", train, "--target", "y", *options, *record)
        said = pl.read_csv(io.StringIO(command("predict", model, new)[1])).to_series()
    y = source.rows["y"]
    losses = said != y if source.has_classes else (said - y).abs()
    risk = source.chances @ losses.to_numpy()
    return Limit.of(pb.Certificate.from_json(certificate)).misses(risk)
