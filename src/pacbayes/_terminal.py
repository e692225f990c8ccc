"""Printing for people: users' text made safe, aligned tables, and the progress of long work."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel

# Control, format (such as right-to-left overrides), surrogate and line-separator characters.
_UNPRINTABLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that a terminal would obey or hide, except those in ``keep``."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in _UNPRINTABLE and char not in keep
        else char
        for char in text
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table as lines, with its columns lined up."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "   ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error, drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(label)), total=total)
        yield lambda steps: bar.advance(task, steps)


# Advances the bar by a share of the innermost open part. Other threads and processes see no bar.
_advance: ContextVar[Callable[[float], None]] = ContextVar("advance", default=lambda share: None)


@contextmanager
def shown(label: str, wanted: bool = True) -> Iterator[None]:
    """Draw a bar for the parts inside, if standard error is a terminal."""
    if not wanted:
        yield
        return
    with progress(label, 1.0) as advance, _reporting_to(advance), part(1.0):
        yield


@contextmanager
def part(share: float) -> Iterator[None]:
    """The work inside is this share of the part around it. The parts inside divide it further."""
    outer, left = _advance.get(), 1.0

    def advance(step: float) -> None:
        nonlocal left
        step = min(step, left)
        left -= step
        outer(step * share)

    with _reporting_to(advance):
        yield
    advance(left)


def in_parallel(
    jobs: Iterable[Any], sizes: Sequence[int], n_jobs: int | None, **options: Any
) -> list[Any]:
    """The results of joblib's jobs. Each is a part as large as its size."""
    one_by_one = get_active_backend(**options)[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if one_by_one else "list", **options)
    pending, results, total = iter(parallel(jobs)), [], sum(sizes)
    for size in sizes:
        with part(size / total):
            results.append(next(pending))
    return [*results, *pending]  # None is left, but joblib must be read to its end.


@contextmanager
def _reporting_to(advance: Callable[[float], None]) -> Iterator[None]:
    token = _advance.set(advance)
    try:
        yield
    finally:
        _advance.reset(token)
