"""A result as one self-contained page. Everything from the result is escaped."""

import shlex
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pacbayes._monitor.state import History
from pacbayes._numerics.rounding import digits_up
from pacbayes._report import audit, certificate, leaderboard, monitor
from pacbayes._results import Leaderboard, Result, display
from pacbayes._results.scope import confidence
from pacbayes._results.storage import identity
from pacbayes._terminal import printable

# Each kind of result has a template of its name, and a function that gives what that needs.
_CONTENTS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "certificate": certificate.contents,
    "audit": audit.contents,
    "leaderboard": leaderboard.contents,
}


def render(result: Result, history: History | None = None) -> str:
    """The page, made from the result alone, below that of its monitor if it has one."""
    return fill(
        result.kind,
        monitor=history and monitor.contents(history),
        result=result,
        identity=identity(result),
        summary=result._summary(),
        reported=display.REPORTED,
        confidence=confidence(result.delta),
        shares=[(share.purpose, share.parts, digits_up(share.delta)) for share in result.budget],
        record=display.record(result),
        command=_command(result),
        **_CONTENTS[result.kind](result),
    )


def plot(board: Leaderboard) -> str:
    """The intervals and ranks as an SVG file."""
    return fill("leaderboard-plot", **leaderboard.plot_contents(board))


def fill(template: str, /, **contents: Any) -> str:
    """The named template of this package, filled in."""
    environment = Environment(
        loader=PackageLoader("pacbayes._report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    return environment.get_template(f"{template}.html").render(**contents)


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _command(result: Result) -> str:
    words = ["pacbayes", "verify", "certificate.json"]
    for file in result.provenance.data:
        words += ["--data", "DATA_FILE" if file.name == "-" else file.name]
    return shlex.join(words)
