"""`pacbayes reproduce`: the papers' table and figures."""

import json
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.shared.common import AsJson
from pacbayes._cli.shared.output import note, say
from pacbayes._errors import InputError
from pacbayes._files import write_files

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
    from pacbayes._experiments import formulas, regression

    if data is not None and not data.is_dir():
        raise InputError(f"--data {data} is not a folder. Name the one that holds the UCI files.")
    runs: dict[Experiment, Callable[[], Result]] = {
        Experiment.TABLE1: partial(regression.table1, data),
        Experiment.FIGURE1: formulas.figure1,
        Experiment.FIGURE2: regression.figure2,
        Experiment.MAURER: formulas.maurer,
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
