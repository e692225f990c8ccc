"""Which score of each log is certified, which way it is better, and how attempts reduce."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pacbayes._data.attempts import Reducer
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._read.logs.facts import Meaning
from pacbayes._read.logs.tables import facts_of
from pacbayes._read.names import fold, listing
from pacbayes._remarks import Caution, Remark
from pacbayes._results import Recipe
from pacbayes._workflows.recipes import completed, value_columns


@dataclass(frozen=True)
class Choice:
    """The completed recipe, and each log's columns: one for each candidate."""

    recipe: Recipe
    columns: Sequence[tuple[str, ...]]
    remarks: Sequence[Remark]


def chosen(tables: Sequence[Table], recipe: Recipe, *, candidates: bool = True) -> Choice:
    """Several columns are candidates if every log has all. Otherwise each gives its first."""
    if recipe.target or recipe.predictions or (recipe.loss_columns and recipe.score_columns):
        recipe = completed(recipe, tables[0])
        return Choice(recipe, [recipe.predictions] * len(tables), [])
    wanted = value_columns(recipe)
    found = [_columns(table, wanted) for table in tables]
    for at in set(range(len(wanted))).difference(*found):
        _columns(tables[0], [wanted[at]])  # It says why no log has that one.
    if not (candidates and all(len(own) == len(wanted) for own in found)):
        found = [{key: own[key]} for own in found for key in list(own)[:1]]
    columns = [tuple(own.values()) for own in found]
    ordered = sorted((item for own in found for item in own.items()), key=lambda item: item[0])
    names = tuple(dict.fromkeys(name for _, name in ordered))
    meanings = [
        (name, meaning_of(table, name))
        for table, own in zip(tables, columns, strict=True)
        for name in own
    ]
    is_loss, remarks = _direction(meanings, bool(recipe.loss_columns))
    recipe = _with_design(recipe, [meaning for _, meaning in meanings], remarks)
    if len(names) > len(columns[0]):
        text = f"Each log gave the first of these scores that it has: {listing(names)}."
        remarks.append(Remark("several-scores", text))
    recipe = completed(with_values(recipe, columns[0], is_loss), tables[0])
    return Choice(with_values(recipe, names, is_loss), columns, remarks)


def with_values(recipe: Recipe, names: tuple[str, ...], is_loss: bool | None = None) -> Recipe:
    """The recipe with these columns in the place of its losses, scores or predictions."""
    if recipe.predictions:
        return replace(recipe, predictions=names)
    if bool(recipe.loss_columns) if is_loss is None else is_loss:
        return replace(recipe, loss_columns=names, score_columns=())
    return replace(recipe, loss_columns=(), score_columns=names)


def meaning_of(table: Table, name: str) -> Meaning:
    return facts_of(table).meanings.get(name, Meaning())


def reducer_of(table: Table, name: str, wanted: str | None) -> tuple[Reducer, bool]:
    """The reducer of a column, and whether it is the log's own."""
    meaning = meaning_of(table, name)
    if wanted is not None:
        reducer = Reducer.named(wanted)
        own = [one for one in meaning.reducers if one.name == reducer.name]
        return (own[0], True) if own else (reducer, False)
    if meaning.problem:
        raise InputError(
            f"{table.source.name}: {name!r} {meaning.problem}. To certify the plain mean of its "
            "values all the same, pass --attempts mean."
        )
    if len(meaning.reducers) > 1:
        raise InputError(
            f"{table.source.name} reduces the epochs in several ways: "
            f"{listing([one.name for one in meaning.reducers])}. Choose one with --attempts."
        )
    return meaning.reducers[0], True


def _columns(table: Table, wanted: Sequence[str]) -> dict[int, str]:
    """The log's columns by their places among those wanted. If none is, its only score."""
    log, source = facts_of(table), table.source.name
    if not wanted and len(log.scores) > 1:
        raise InputError(
            f"{source} has several scores: {listing(log.scores)}. Name one with --score-column. "
            "If the logs differ, repeat the option: each gives the first that it has."
        )
    names = [_resolved(table, name) for name in wanted] or [*(log.scores or log.meanings)]
    found = {at: n for at, n in enumerate(names) if n and meaning_of(table, n).has_mean}
    refused = [name for name in names if name and name not in found.values()]
    if refused and not found:
        others = f" Its other scores are {listing(log.scores)}." if log.scores else ""
        raise InputError(f"{source}: {refused[0]!r} {log.meanings[refused[0]].problem}.{others}")
    if not found:
        close = difflib.get_close_matches(wanted[0], table.names, n=1)
        guess = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"{source} has no column {wanted[0]!r}.{guess} Its scores are {listing(log.scores)}. "
            "If the logs differ, repeat the option, or leave tasks out with --where 'task!=NAME'."
        )
    return found


def _resolved(table: Table, wanted: str) -> str | None:
    """A score may also be named by its last part: "acc" for "metric.acc"."""
    meanings = facts_of(table).meanings
    try:
        return wanted if wanted in meanings else table.resolve(wanted)
    except InputError:
        alike = [name for name in meanings if fold(name.rpartition(".")[2]) == fold(wanted)]
        return alike[0] if len(alike) == 1 else None


def _direction(meanings: Sequence[tuple[str, Meaning]], is_loss: bool) -> tuple[bool, list[Remark]]:
    """Whether the values are losses. --loss-column makes them so whatever the log says."""
    low = [name for name, meaning in meanings if meaning.higher_is_better is False]
    high = [name for name, meaning in meanings if meaning.higher_is_better]
    if low and not is_loss and len(low) < len(meanings):
        other = next(name for name, meaning in meanings if meaning.higher_is_better is not False)
        raise InputError(
            f"The logs say that lower is better for {low[0]!r}, but not for {other!r} in all of "
            "them. Certify them separately, or name them with --loss-column if both are losses."
        )
    remarks = []
    if low:
        text = f"Lower is better for {low[0]!r}, so it is bounded from above, as a loss."
        remarks.append(Remark("lower-is-better", text))
    if high and is_loss:
        text = (
            f"The log says that higher is better for {high[0]!r}, but --loss-column bounds it from "
            "above. Unless that is meant, use --score-column."
        )
        remarks.append(Caution("against-direction", text))
    return is_loss or bool(low), remarks


def _with_design(recipe: Recipe, meanings: Sequence[Meaning], remarks: list[Remark]) -> Recipe:
    """With the groups and strata that the logs declare, where the user names none."""
    for part, says in (("groups", "clusters its samples by"), ("strata", "averages over")):
        declared = dict.fromkeys(getattr(meaning, part) for meaning in meanings)
        if (column := next(filter(None, declared), None)) is None:
            continue
        if len(declared) == 1 and getattr(recipe, part) in (None, column):
            recipe = replace(recipe, **{part: column})
            text = f"The log {says} {column!r}, so that column is taken as --{part}."
            remarks.append(Remark(f"declared-{part}", text))
        else:
            text = f"A log {says} {column!r}, and this certificate does not."
            kind = Caution if part == "groups" and recipe.groups is None else Remark
            remarks.append(kind(f"unused-{part}", text))
    return recipe
