"""`pacbayes plan`."""

import json
from typing import Annotated

import typer

from pacbayes._cli.shared.common import AsJson, Delta, option
from pacbayes._cli.shared.output import say
from pacbayes._errors import InputError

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
        bool, option(_TWO, None, "The rows will come from several tasks.", "--pooled")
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
