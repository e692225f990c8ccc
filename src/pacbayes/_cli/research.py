"""The commands for planning and research: `plan`, `bound` and `reproduce`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.options import AsJson, Delta, option
from pacbayes._cli.output import note, say
from pacbayes._errors import InputError
from pacbayes._files import write_files

_ONE = "To certify one model"
_TWO = "To compare two"


def plan(
    margin: Annotated[
        float | None, option(_ONE, "M", "The wanted gap from the observed mean to the bound.")
    ] = None,
    mean: Annotated[float | None, option(_ONE, "X", "The mean that you expect to observe.")] = None,
    score: Annotated[
        bool, option(_ONE, None, "The values are scores: higher is better.", "--score")
    ] = False,
    candidates: Annotated[int, option(_ONE, "K", "How many models you will pick the best of.")] = 1,
    difference: Annotated[
        float | None, option(_TWO, "D", "By how much one model is truly better.")
    ] = None,
    disagreement: Annotated[
        float | None, option(_TWO, "Q", "The share of the rows that exactly one gets right.")
    ] = None,
    power: Annotated[
        float | None, option(_TWO, "P", "The wanted chance of the verdict better.  [default: 0.8]")
    ] = None,
    one_sided: Annotated[
        bool, option(_TWO, None, "Plan for a gate, compare --require 0.", "--one-sided")
    ] = False,
    pooled: Annotated[
        bool,
        option(
            _TWO,
            None,
            "Plan for --method stratified, which is proved for tasks of fixed sizes.",
            "--pooled",
        ),
    ] = False,
    limits: Annotated[
        tuple[float, float],
        typer.Option("--range", metavar="LO HI", help="The limits of every possible value."),
    ] = (0.0, 1.0),
    std: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="The deviation that you expect: of the values, or their differences."
        ),
    ] = None,
    delta: Delta = 0.05,
    as_json: AsJson = False,
) -> None:
    """Work out how many rows a margin or a comparison needs.

    Whichever of --mean, --std and --disagreement is left out is taken at its worst.

    \b
    pacbayes plan --margin 0.01 --mean 0.9 --score
    pacbayes plan --difference 0.02 --disagreement 0.15 --power 0.8
    """
    from pacbayes._claims.plan import plan as rows_needed
    from pacbayes._results.scope import confidence

    gap = difference if margin is None else margin
    if gap is None or None not in (margin, difference):
        raise InputError("Give --margin M to certify one model, or --difference D to compare two.")
    if mean is not None and limits[0] < limits[1] and not limits[0] <= mean <= limits[1]:
        raise InputError(
            f"--mean must be between {limits[0]:g} and {limits[1]:g}, got {mean:g}. For another "
            "scale, pass --range LO HI."
        )
    power = 0.8 if power is None and margin is None else power
    rows = rows_needed(
        gap,
        loss_range=limits,
        mean=mean,
        std=std,
        delta=delta,
        candidates=candidates,
        side="lower" if score else "upper",
        disagreement=disagreement,
        power=power,
        one_sided=one_sided,
        pooled=pooled,
    )
    if power is None:
        asked, aim = {"margin": gap}, f"a margin of {gap:g}"
    else:
        asked = {"difference": gap, "power": power}
        aim = f"a chance of {power:g} to show a true difference of {gap:g}"
        aim += ", one-sided," if one_sided else ""
    if as_json:
        say(json.dumps({"n": rows, **asked, "delta": delta}))
        return
    say(
        f"Independent rows (or groups) needed: {rows:,}, for {aim} with "
        f"{confidence(delta)} confidence, on values between {limits[0]:g} and {limits[1]:g}."
    )
    if mean is None and std is None and disagreement is None:
        first = "--mean" if power is None else "--disagreement"
        say(f"That is the worst case. Give {first} or --std for an answer that fits your model.")
    else:
        say("That is a forecast for a sample that shows the figures you gave.")


_CAUTION = (
    "Each line holds on its own. Choose the method before you see the data: the least of several "
    "lines does not hold at this delta."
)


def bound(
    risk: Annotated[float, typer.Option(metavar="X", help="The observed mean loss, in [0, 1].")],
    n: Annotated[int, typer.Option("--n", metavar="N", help="The number of rows.")],
    kl_div: Annotated[
        float | None,
        typer.Option(
            "--kl",
            metavar="NATS",
            help="KL(posterior || prior). Leave it out for one fixed model on held-out rows.",
        ),
    ] = None,
    variance: Annotated[
        float | None, typer.Option(metavar="V", help="The losses' unbiased sample variance.")
    ] = None,
    second_moment: Annotated[
        float | None, typer.Option(metavar="S", help="The mean squared loss.")
    ] = None,
    shortfall: Annotated[
        float | None, typer.Option(metavar="Q", help="The mean of max(1/2 - loss, 0).")
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only this bound.")
    ] = None,
    delta: Delta = 0.05,
    as_json: AsJson = False,
) -> None:
    """Compute bounds side by side, from statistics alone.

    The losses must lie in [0, 1].

    \b
    pacbayes bound --risk 0.1 --variance 0.01 --kl 5 --n 1000
    """
    from pacbayes._claims.plan import Statistics, side_by_side
    from pacbayes._numerics.rounding import digits_up

    statistics = Statistics(risk, n, kl_div, variance, second_moment, shortfall)
    lines = side_by_side(statistics, delta, method)
    if as_json:
        say(json.dumps({line.method: line.bound for line in lines}, indent=2))
        return
    width = max(len(line.method) for line in lines) + 3
    say(f"{'method':<{width}}expected loss at most")
    for line in lines:
        figure = "-" if line.bound is None else digits_up(line.bound, 7)
        say(f"{line.method:<{width}}{figure:<13}{line.remark}".rstrip())
    if len(lines) > 1:
        say(f"\n{_CAUTION}")


if TYPE_CHECKING:
    from pacbayes._experiments import Result

_DEFAULT_OUT = Path("reproduced")


class Experiment(StrEnum):
    TABLE1 = "table1"
    FIGURE1 = "figure1"
    FIGURE2 = "figure2"
    MAURER = "maurer"


def reproduce(
    experiment: Annotated[
        Experiment,
        typer.Argument(
            help="table1: bounds on three UCI sets. figure1: where each bound wins. "
            "figure2: synthetic data. maurer: xi(n) between its bounds."
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder of UCI files for table1. Without it they are downloaded.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write the JSON and the picture here. Without it, figures go to ./reproduced.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compute a table or figure of the two papers afresh.

    They are Tolstikhin and Seldin (2013), and Maurer (2004).
    """
    from pacbayes._experiments import figure1, figure2, maurer, table1

    if data is not None and not data.is_dir():
        raise InputError(f"--data {data} is not a folder. Name the one that holds the UCI files.")
    runs: dict[Experiment, Callable[[], Result]] = {
        Experiment.TABLE1: partial(table1, data),
        Experiment.FIGURE1: figure1,
        Experiment.FIGURE2: figure2,
        Experiment.MAURER: maurer,
    }
    result = runs[experiment]()
    text = json.dumps([asdict(record) for record in result.records], indent=2)
    files: dict[str, bytes | str] = {f"{experiment}.json": text + "\n"}
    if result.png is not None:
        files[f"{experiment}.png"] = result.png
        out = out or _DEFAULT_OUT
    if out is not None:
        write_files(out, files)
    say(text if as_json else _summary(result))
    if out is not None:
        note(f"Wrote {', '.join(files)} to {out}")


def _summary(result: "Result") -> str:
    lines = [result.header, *result.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([*table, "", result.caption])
