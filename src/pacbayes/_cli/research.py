"""The commands for planning and research: `plan`, `bound` and `reproduce`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pacbayes._cli.options import AsJson, Delta, argument, flag
from pacbayes._cli.output import note, say
from pacbayes._errors import InputError
from pacbayes._files import write_files
from pacbayes._terminal import aligned

_ONE = "To certify one model"
_TWO = "To compare two"


def plan(
    margin: float | None = flag(
        "--margin M", "The wanted gap from the observed mean to the bound.", _ONE
    ),
    mean: float | None = flag("--mean X", "The mean that you expect to observe.", _ONE),
    score: bool = flag("--score", "The values are scores: higher is better.", _ONE),
    candidates: int = flag("--candidates K", "How many models you will pick the best of.", _ONE, 1),
    difference: float | None = flag(
        "--difference D", "By how much one model is truly better.", _TWO
    ),
    disagreement: float | None = flag(
        "--disagreement Q", "The share of the rows that exactly one gets right.", _TWO
    ),
    power: float | None = flag(
        "--power P", "The wanted chance of the verdict better.  [default: 0.8]", _TWO
    ),
    one_sided: bool = flag("--one-sided", "Plan for a gate, compare --require 0.", _TWO),
    no_worse_than: float | None = flag(
        "--no-worse-than D", "Plan to show that any fall is smaller than this.", _TWO
    ),
    pooled: bool = flag(
        "--pooled", "Plan for --method stratified, which is proved for tasks of fixed sizes.", _TWO
    ),
    limits: tuple[float, float] = flag(
        "--range LO HI", "The limits of every possible value.", default=(0.0, 1.0)
    ),
    std: float | None = flag("--std S", "The expected deviation of the values or differences."),
    delta: Delta = 0.05,
    as_json: AsJson = False,
) -> None:
    """Work out how many rows a margin or a comparison needs.

    Whichever of --mean, --std and --disagreement is left out is taken at its worst.

    \b
    pacbayes plan --margin 0.01 --mean 0.9 --score
    pacbayes plan --difference 0.02 --disagreement 0.15 --power 0.8
    pacbayes plan --no-worse-than 0.02 --disagreement 0.1
    """
    from pacbayes._claims.plan import plan as rows_needed
    from pacbayes._results.scope import confidence

    difference = difference if no_worse_than is None else difference or 0.0
    gap = difference if margin is None else margin
    if gap is None or None not in (margin, difference):
        raise InputError(
            "Give --margin M to certify one model, or --difference D or --no-worse-than D to "
            "compare two."
        )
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
        no_worse_than=no_worse_than,
        pooled=pooled,
    )
    if power is None:
        asked, aim = {"margin": gap}, f"a margin of {gap:g}"
    elif no_worse_than is not None:
        asked = {"difference": gap, "power": power, "no_worse_than": no_worse_than}
        aim = f"a chance of {power:g} to show that any fall is under {no_worse_than:g}, "
        aim += f"if the true change is {gap:g},"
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
    risk: float = flag("--risk X", "The observed mean loss, in [0, 1].", default=...),
    n: int = flag("--n N", "The number of rows.", default=...),
    kl_div: float | None = flag(
        "--kl NATS", "KL(posterior || prior). Leave it out for one fixed model on held-out rows."
    ),
    variance: float | None = flag("--variance V", "The losses' unbiased sample variance."),
    second_moment: float | None = flag("--second-moment S", "The mean squared loss."),
    shortfall: float | None = flag("--shortfall Q", "The mean of max(1/2 - loss, 0)."),
    method: str | None = flag("--method NAME", "Show only this bound."),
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
    rows = [["method", "expected loss at most", ""]]
    for line in lines:
        figure = "-" if line.bound is None else digits_up(line.bound, 7)
        rows.append([line.method, figure, line.remark])
    say("\n".join(aligned(rows)))
    if len(lines) > 1:
        say(f"\n{_CAUTION}")


def reproduce(
    experiment: Literal["table1", "figure1", "figure2", "maurer"] = argument(
        "EXPERIMENT",
        "table1: bounds on three UCI sets. figure1: where each bound wins. figure2: synthetic "
        "data. maurer: xi(n) between its bounds.",
    ),
    data: Path | None = flag(
        "--data DIR", "The UCI files for table1, or else they are downloaded."
    ),
    out: Path | None = flag(
        "--out DIR", "Write the JSON and the picture here. Without it, figures go to ./reproduced."
    ),
    as_json: AsJson = False,
) -> None:
    """Compute a table or figure of the two papers afresh.

    They are Tolstikhin and Seldin (2013), and Maurer (2004).
    """
    from pacbayes._experiments import figure1, figure2, maurer, table1

    if data is not None and not data.is_dir():
        raise InputError(f"--data {data} is not a folder. Name the one that holds the UCI files.")
    runs = {"figure1": figure1, "figure2": figure2, "maurer": maurer}
    result = runs[experiment]() if experiment in runs else table1(data)
    text = json.dumps([asdict(record) for record in result.records], indent=2)
    files: dict[str, bytes | str] = {f"{experiment}.json": text + "\n"}
    if result.png is not None:
        files[f"{experiment}.png"], out = result.png, out or Path("reproduced")
    if out is not None:
        write_files(out, files)
        note(f"Wrote {', '.join(files)} to {out}")
    say(text if as_json else "\n".join([*aligned(result.table), "", result.caption]))
