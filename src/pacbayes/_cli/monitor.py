"""`pacbayes monitor`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.shared.common import BOUND, SAMPLE, AsJson, option
from pacbayes._cli.shared.delivery import Verdict
from pacbayes._cli.shared.output import emit, note, say
from pacbayes._cli.shared.reading import with_reading
from pacbayes._files import REPORT_FILE

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions


@with_reading
def monitor(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="What certify, compare, audit or fit wrote.")
    ],
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE",
            help="New labelled rows, the oldest first. Each file or folder is one batch. Without "
            "any, the monitor's status is shown.",
        ),
    ] = None,
    in_order: Annotated[
        bool,
        option(
            SAMPLE,
            None,
            "These files' rows stand in the order of time, so a change inside one can be found.",
            "--in-order",
        ),
    ] = False,
    groups: Annotated[
        str | None,
        option(
            SAMPLE, "COL", "Rows that share this column's value count as one. It is remembered."
        ),
    ] = None,
    related: Annotated[
        bool,
        option(
            SAMPLE,
            None,
            "A batch's rows may fail together, so each batch counts as one. It is remembered.",
            "--related",
        ),
    ] = False,
    delta: Annotated[
        float | None,
        option(BOUND, "P", "The chance of ever raising a false alarm.  [default: the result's]"),
    ] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Watch new batches for proof that a result no longer holds.

    It watches the result's requirements, or else its certified bounds. The exit status is 1 once
    the alarm is raised, and stays 1. Files that were counted before are skipped.

    \b
    pacbayes monitor run batches/*.csv
    """
    from pacbayes._report import render
    from pacbayes._results import display
    from pacbayes._results.monitor import wording
    from pacbayes._results.storage import result_file
    from pacbayes._workflows.monitoring.run import Options, monitor_files

    options = Options(
        delta=delta, groups=groups, related=related, in_order=in_order, reading=reading
    )
    history = monitor_files(folder, files or (), options, render)
    for remark in history.notes:
        note(f"Note: {remark}")
    if as_json:
        emit(json.dumps(wording.status(history), indent=2) + "\n")
        for warning in history.warnings:
            note(f"Warning: {warning}")
    else:
        say(display.summary_text(wording.summary(history)))
    if files and history.log:
        note(f"The batches are plotted in {result_file(folder).with_name(REPORT_FILE)}")
    if history.state.alarmed:
        raise Verdict
