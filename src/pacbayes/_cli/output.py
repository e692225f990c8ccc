"""Printing, for the commands."""

import os
import sys
from typing import TYPE_CHECKING, TextIO

from pacbayes._terminal import printable

if TYPE_CHECKING:
    from pacbayes._data.spec import Spec
    from pacbayes._results import Result


class Verdict(Exception):
    """A gate, a verification or a monitor has said no. Nothing else gives the exit status 1."""


def show(result: "Result", spec: "Spec", *, as_json: bool) -> None:
    """Print a result, and then hold its gate."""
    from pacbayes._results import display, exports

    for remark in result.provenance.notes:
        note(f"Note: {remark}")
    if as_json:
        emit(result.to_json())
        for warning in result.warnings:
            note(f"Warning: {warning}")
    elif spec.markdown:
        emit(exports.comment(result))
    else:
        say(display.text(result, with_gate=False))
    if spec.out is not None:
        note(f"Wrote the result and its report.html to {spec.out}")
    on_one_bound = any(one.metric == "bound" for one in result.requirements)
    for line in result._summary().gate:
        (note if as_json or spec.markdown or on_one_bound else say)(line)
    if not result:
        raise Verdict


def emit(text: str) -> None:
    """Write to standard output."""
    _write(sys.stdout, text)


def say(text: str) -> None:
    """Print a result. Users' text in it cannot steer the terminal."""
    emit(printable(text, keep="\n") + "\n")


def note(text: str) -> None:
    """Print an aside on standard error."""
    _write(sys.stderr, printable(text, keep="\n") + "\n")


def _write(stream: TextIO | None, text: str) -> None:
    """A reader that has had enough, or a stream that is closed, does not change the exit status."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Or it fails again at exit.
        if not isinstance(error, BrokenPipeError):
            raise
