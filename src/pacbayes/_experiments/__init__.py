"""The papers' table and figures, computed afresh; and what every experiment hands back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from matplotlib.figure import Figure

DELTA = 0.05


@dataclass(frozen=True)
class Result:
    """An experiment's numbers, a summary of them for a terminal, and its picture if it has one."""

    records: Sequence["DataclassInstance"]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    png: bytes | None = None


def new_figure(width: float, height: float) -> "Figure":
    """A figure of this size in inches, which needs no display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def as_png(figure: "Figure") -> bytes:
    """The figure as the content of a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()
