"""The models that a leaderboard keeps: those that were named, and those that lack nothing."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from pacbayes._errors import InputError
from pacbayes._read.names import listing
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._workflows.questions.design import tasks_asked
from pacbayes._workflows.questions.lots import Lot


def entrants(
    lots: list[Lot], models: Sequence[str], recipe: Recipe
) -> tuple[list[Lot], tuple[str, ...], list[Remark]]:
    """The lots and the names of the models that stay, and notes that name the others."""
    kept, notes = list(range(len(models))), list[Remark]()

    def keep(staying: list[int], why: str) -> list[int]:
        if gone := [repr(models[at]) for at in kept if at not in staying]:
            text = f"{len(gone):,} of {len(kept):,} models were left out, {why}: {', '.join(gone)}."
            notes.append(Remark("models-left-out", text))
        return staying

    if recipe.models:
        kept = keep(_named(models, recipe.models), "as --model does not name them")
    if recipe.complete:
        kept = keep(_complete([lot for lot in lots if lot.model in kept]), "as they lack scores")
    if not notes:
        return lots, tuple(models), notes
    own = [replace(lot, model=kept.index(lot.model)) for lot in lots if lot.model in kept]
    return own, tuple(models[at] for at in kept), notes


def _named(models: Sequence[str], patterns: Sequence[str]) -> list[int]:
    found: set[int] = set()
    for pattern in patterns:
        exact = [at for at, name in enumerate(models) if name == pattern]
        if not (own := exact or [at for at, n in enumerate(models) if fnmatchcase(n, pattern)]):
            raise InputError(f"--model {pattern!r} names no model. They are: {listing(models)}.")
        found.update(own)
    return sorted(found)


def _complete(lots: Sequence[Lot]) -> list[int]:
    asked = tasks_asked(lots, 1 + max(int(lot.questions.max()) for lot in lots)).T
    gaps = {lot.model for lot in lots if np.isnan(lot.batch.values).any()}
    total, whole = int(asked.any(axis=0).sum()), (asked == asked.max(axis=0)).all(axis=1)
    found = [int(at) for at in np.flatnonzero(whole) if at not in gaps]
    if len(found) < 2:
        raise InputError(
            f"Fewer than two models have a score for all {total:,} questions. Leave --complete "
            "out, and pass --missing drop or --missing worst, or select tasks with --where."
        )
    return found
