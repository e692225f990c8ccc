"""The shape of what reads new batches as one stored result says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pacbayes._claims.monitor.observations import Observations
from pacbayes._errors import InputError
from pacbayes._read import ReadOptions, Table
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._results.monitor.watch import Watch
from pacbayes._workflows.recipes import stored_options

Sides: TypeAlias = Sequence[Sequence[Table]]


@dataclass(frozen=True)
class Scored:
    """A batch of ``n`` observations. One that lacks a watch's class or stratum gives it None.

    ``remarks`` are the file readers', of which the cautions are warnings too.
    """

    n: int
    observe: Callable[[Watch], Observations | None]
    remarks: Sequence[Remark] = ()
    warnings: Sequence[Remark] = ()


NOTHING = Scored(0, lambda _: None)


@dataclass(frozen=True, kw_only=True)
class Reader:
    """``outcomes`` are the columns that are scored. ``pairs`` says what two files a batch takes.

    ``mixed`` says that the claim is about a fixed mix of tasks, which each batch must hold.
    """

    score: Callable[[Sides], Scored]
    options: ReadOptions
    outcomes: Sequence[str]
    pairs: str = ""
    mixed: bool = False


def for_batches(recipe: Recipe, flags: ReadOptions, groups: str | None) -> Recipe:
    """The recipe with the monitor's own options."""
    if groups is not None and recipe.groups not in (None, groups):
        raise InputError(f"The result names its groups, {recipe.groups!r}. Leave --groups out.")
    reading = dict(recipe.reading) | dict(stored_options(flags))
    return replace(recipe, reading=tuple(reading.items()), groups=recipe.groups or groups)
