"""The real commands, from a written file to the exit status.

Each gate is set just beyond the truth, so that to pass it is a false verdict.
"""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import beta, binom

import pacbayes as pb
from pacbayes._cli.main import run
from pacbayes._numerics import Bools, Floats, Ints
from tests.readers.logs import inspect_log, lm_eval_run
from validity.audits import limit_of
from validity.certifiers import LONE_CHANCE, LONE_DELTA, LONE_ROWS, compared
from validity.checks import Check, exact, simulated
from validity.laws import Law
from validity.limits import Limit

# Takes a folder, and whether each observation succeeded. Writes files, and gives the arguments.
Writer = Callable[[Path, Ints], list[Any]]

_BEYOND, _DELTA, _N = 1e-9, 0.05, 12
_RANGE = ("--range", 0, 1)

# Of so many observations, 9 successes only just fail to prove this chance. So a bound that is a
# little too good passes the gate on them, and misses more often than delta.
_SHARP = float(beta.ppf(_DELTA, 9, _N - 9 + 1)) + 1e-5

_DIFFICULTY = Law.of("", {0.05: 0.3, 0.5: 0.5, 0.95: 0.2})  # An attempt's chance of success.
_ATTEMPTS = 5
_REDUCERS: dict[str, Callable[[Floats], Floats]] = {
    "pass@2": lambda p: 1 - (1 - p) ** 2,
    "all-of-2": lambda p: p**2,
    "at-least-2": lambda p: binom.sf(1, _ATTEMPTS, p),
    "majority": lambda p: binom.sf(2, _ATTEMPTS, p),
    "max": lambda p: binom.sf(0, _ATTEMPTS, p),
    "mean": lambda p: p,
}


def checks() -> Iterator[Check]:
    for subject, trial in {
        "certify, a summary row": partial(_certified, _with_summary),
        "certify, Inspect epochs": partial(_certified, _with_epochs),
        "certify, five prompts": partial(_certified, _five_prompts),
        "certify, pooled tasks": partial(_certified, partial(_two_tasks, "acc")),
        "certify, lower is better": _error_rates,
        "compare": _compared,
        "audit": _audited,
    }.items():
        yield exact(f"pacbayes {subject}", "a sharp coin", partial(_every_count, trial), _DELTA)
    for metric in ("acc", "f1"):
        law = f"one row in {LONE_ROWS} may succeed, {metric}"
        yield exact("pacbayes certify, fixed tasks", law, partial(_lone_row, metric), LONE_DELTA)
    for reducer in _REDUCERS:
        runs = 16 if reducer == "pass@2" else 3
        yield simulated("pacbayes certify, attempts", reducer, partial(_attempts, reducer), runs)


@contextmanager
def folder() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


def command(*arguments: Any) -> tuple[bool, str]:
    """Whether its exit status is 0, and what it printed. A refusal is an error in the check."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run([str(one) for one in arguments])
    if status not in (0, 1):
        raise RuntimeError(f"pacbayes {arguments[0]} gave no verdict: {err.getvalue()}")
    return status == 0, out.getvalue()


def table(path: Path, **columns: Any) -> Path:
    pl.DataFrame(columns).write_csv(path)
    return path


def _gated(arguments: Sequence[Any], truth: float, side: str, delta: float) -> Bools:
    limit = truth + (_BEYOND if side == "lower" else -_BEYOND)
    passed, text = command(*arguments, "--delta", delta, "--require", limit, "--json")
    certificate = pb.Certificate.from_json(text)
    misses = Limit.of(certificate).misses(truth)
    misses[0] |= passed or certificate.side != side
    return misses


def _every_count(trial: Callable[..., Any], delta: float) -> Iterator[tuple[float, Any]]:
    for successes in range(_N + 1):
        with folder() as where:
            found = trial(where, 1 * (np.arange(_N) < successes), delta)
        yield binom.pmf(successes, _N, _SHARP), found


def _certified(write: Writer, where: Path, right: Ints, delta: float) -> Bools:
    return _gated(["certify", *write(where, right), *_RANGE], _SHARP, "lower", delta)


def _with_summary(where: Path, right: Ints) -> list[Any]:
    cases = [*(f"case {number}" for number in range(_N)), "Average"]
    path = table(where / "scores.csv", case=cases, score=np.append(right, right.mean()))
    return [path, "--score-column", "score"]


def _with_epochs(where: Path, right: Ints) -> list[Any]:
    """All four attempts must pass, and a question that fails does so only once."""
    grades = ["C" if one else ("C", "C", "I", "C") for one in right]
    log = inspect_log(grades, epochs=4, reducers=["at_least_4"])
    (where / "log.json").write_text(json.dumps(log))
    return [where / "log.json", "--score-column", "match"]


def _five_prompts(where: Path, right: Ints) -> list[Any]:
    paths = [lm_eval_run(where, right.tolist(), f"prompt{number}") for number in range(5)]
    return [*paths, "--score-column", "exact_match"]


def _two_tasks(metric: str, where: Path, right: Ints) -> list[Any]:
    tasks = {"small": right[:1], "large": right[1:]}
    paths = [lm_eval_run(where, x.tolist(), n, text=n, metric=metric) for n, x in tasks.items()]
    return [*paths, "--score-column", metric]


def _lone_row(metric: str, delta: float) -> Iterator[tuple[float, Bools]]:
    for successes, chance in enumerate([1 - LONE_CHANCE, LONE_CHANCE]):
        with folder() as where:
            files = _two_tasks(metric, where, 1 * (np.arange(LONE_ROWS) < successes))
            arguments = "certify", *files, *_RANGE
            found = _gated(
                [*arguments, "--method", "stratified"], LONE_CHANCE / LONE_ROWS, "lower", delta
            )
        yield chance, found


def _error_rates(where: Path, right: Ints, delta: float) -> Bools:
    """Only the run's summary says that lower is better."""
    setting = {"higher_is_better": False}
    path = lm_eval_run(where, (1 - right).tolist(), metric="wer", setting=setting)
    return _gated(["certify", path, "--score-column", "wer", *_RANGE], 1 - _SHARP, "upper", delta)


def _compared(where: Path, right: Ints, delta: float) -> dict[str, Bools]:
    """On each question one model is right. The second file is in the opposite order."""
    ids, truth = np.arange(_N), 2 * _SHARP - 1
    first = table(where / "new.csv", id=ids, score=right)
    second = table(where / "old.csv", id=ids[::-1], score=1 - right[::-1])
    gate = "--delta", delta, "--require", truth + _BEYOND, "--json"
    passed, text = command("compare", first, second, "--score-column", "score", *_RANGE, *gate)
    found = compared(pb.Certificate.from_json(text), truth)
    found["one side"][0] |= passed
    return found


def _audited(where: Path, right: Ints, delta: float) -> Bools:
    """The recall of one subgroup falls short. The other subgroup and the negatives are easy."""
    path = table(
        where / "scored.csv",
        label=["sick"] * (_N + 30) + ["well"] * 10,
        p=[*np.where(right, 0.4, 0.1), *[0.9] * 30, *[0.1] * 10],
        sex=["F"] * _N + ["M"] * 35 + ["F"] * 5,
    )
    columns = "--target", "label", "--prediction", "p", "--positive", "sick", "--threshold", 0.3
    gate = "--by", "sex", "--require", f"recall-worst>={_SHARP + _BEYOND}", "--json"
    (passed, text), (_, loose) = (
        command("audit", path, *columns, *gate, "--delta", level) for level in (delta, 4 * delta)
    )
    claims = (pb.Audit.from_json(printed)["recall-worst"] for printed in (text, loose))
    misses = limit_of(*claims, "lower").misses(_SHARP)
    misses[0] |= passed
    return misses


def _attempts(reducer: str, rng: np.random.Generator, delta: float) -> Bools:
    questions = rng.permutation(np.repeat(np.arange(60), _ATTEMPTS))
    passed = 1 * (rng.random(len(questions)) < _DIFFICULTY.draw(rng, 60)[questions])
    truth = _DIFFICULTY.chances @ _REDUCERS[reducer](_DIFFICULTY.values)
    with folder() as where:
        path = table(where / "attempts.csv", question=questions, passed=passed)
        options = "--score-column", "passed", "--groups", "question", "--attempts", reducer
        return _gated(["certify", path, *options, *_RANGE], truth, "lower", delta)
