"""Which of a set of logs count, and whose they are."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._read.logs.tables import cells_of, facts_of, frame_of
from pacbayes._read.names import listing
from pacbayes._remarks import Caution, Remark
from pacbayes._results import Recipe
from pacbayes._workflows.selection import Condition

_SHARED_TEXT = re.compile(r"passage|context|article|story|paragraph|document")


def current(tables: Sequence[Table]) -> tuple[list[Table], list[Remark]]:
    """Without the logs that a retry took over, and without copies."""
    runs: dict[object, list[Table]] = {}
    for table in tables:
        log, task = facts_of(table), frame_of(table, "task").item(0, 0)
        whose = log.models or _folder(table)
        runs.setdefault((log.run.id or table.sha256, whose, task), []).append(table)
    left_out, notes = [], list[Remark]()
    for same in runs.values():
        *earlier, last = sorted(same, key=lambda one: (facts_of(one).run.started, -_gaps(one)))
        for table in earlier:
            if why := _why_replaced(table, last):
                left_out.append(table)
                notes.append(Remark("replaced-log", f"{_name(table)} was left out: {why}."))
            elif facts_of(table).models and facts_of(table).run.started:
                text = (
                    f"{_name(table)} and {_name(last)} are versions of one run, with different "
                    "scores. Both count. If one was scored again, give it alone."
                )
                notes.append(Caution("versions-of-a-run", text))
    return [table for table in tables if table not in left_out], notes


def _why_replaced(table: Table, last: Table) -> str | None:
    later = facts_of(table).run.started < facts_of(last).run.started
    if _gaps(table) > (0 if later else _gaps(last)):
        return f"{_name(last)} is its retry"
    if not set(facts_of(table).scores) <= set(facts_of(last).scores):
        return None
    ours, theirs = (_results(one, facts_of(table).scores) for one in (table, last))
    return f"{_name(last)} holds the same attempts" if ours <= theirs else None


def _results(table: Table, scores: Sequence[str]) -> set[tuple[str | None, ...]]:
    facts = frame_of(table, "sample", "question", "attempt")
    return set(zip(*facts, *(cells_of(table, name) for name in scores), strict=True))


def _gaps(table: Table) -> int:
    return sum(cells_of(table, name).null_count() for name in facts_of(table).scores)


def _name(table: Table) -> str:
    return Path(table.source.name).name


def selected(table: Table, recipe: Recipe) -> Table:
    """The rows that meet --where. A sample that never ran has no metadata, and might meet it."""
    for condition in map(Condition.parsed, recipe.where):
        if len(table):
            unknown = frame_of(table, "ran")["ran"].to_numpy() == "false"
            unknown &= cells_of(table, table.resolve(condition.column)).is_null().to_numpy()
            met = np.ones(len(table), dtype=bool)
            met[~unknown] = condition.holds(table.take(~unknown))
            table = table.take(met)
    return table


def by_model(table: Table) -> Iterator[tuple[str | None, Table]]:
    """Each model that the log names, with its rows."""
    models = frame_of(table, "model")["model"]
    for model in (found := models.unique(maintain_order=True)):
        yield model, table.take(models.eq_missing(model).to_numpy()) if len(found) > 1 else table


def one_model(tables: Sequence[Table]) -> tuple[str | None, list[Remark]]:
    """The model that all the logs are about, if they say, and any doubt that it is one."""
    found = dict.fromkeys(m for one in tables for m in frame_of(one, "model")["model"].unique())
    if len(models := sorted(filter(None, found))) > 1:
        raise InputError(
            f"These logs are of different models: {listing(models)}. Select one, as in --where "
            f"'model=={models[0]}', or use pacbayes compare or pacbayes leaderboard."
        )
    notes = list(_unnamed(tables) if None in found else _other_settings(tables))
    return (None if None in found else models[0]), notes


def _unnamed(tables: Sequence[Table]) -> Iterator[Remark]:
    unnamed = next(table for table in tables if not facts_of(table).models)
    cause = f"{_name(unnamed)} does not name its model, and no summary beside it does"
    yield Remark(
        "unnamed-model",
        f"{cause}. A summary also says which way a score is better, and whether it is a mean.",
    )
    runs = [(facts_of(one).run.id or one.sha256, _folder(one)) for one in tables]
    tasks = [frame_of(one, "task").item(0, 0) for one in tables]
    if len(set(runs)) > 1 or len(set(tasks)) < len(tasks):
        yield Caution(
            "unknown-models",
            f"{cause}, and the logs come from different runs. If they are of different models, "
            "the certificate holds for none of them. Keep each log beside its summary.",
        )


def _folder(table: Table) -> Path:
    return Path(table.source.path).absolute().parent


def _other_settings(tables: Sequence[Table]) -> Iterator[Remark]:
    seen: dict[str, Table] = {}
    for table in tables:
        first = seen.setdefault(frame_of(table, "task").item(0, 0), table)
        if facts_of(first).run.settings != facts_of(table).run.settings:
            yield Caution(
                "different-settings",
                f"{_name(first)} and {_name(table)} ran the model with different arguments. The "
                "certificate is about the average of the runs, and may hold for neither.",
            )
            return


def shared_sources(tables: Sequence[Table], recipe: Recipe) -> Iterator[Remark]:
    """A warning if the metadata show that questions come from one passage or the like."""
    for table in tables if recipe.groups is None else ():
        first = frame_of(table, "question")["question"].is_first_distinct()
        for name in facts_of(table).metadata:
            field = name.rpartition(".")[2]
            own = name.startswith(("metadata.", "doc.")) and name != recipe.strata
            if own and (_SHARED_TEXT.fullmatch(field.lower()) or is_id_like(field)):
                values: pl.Series = cells_of(table, name).filter(first).drop_nulls()
                values = values.filter(values != "")
                if 1 < (distinct := values.n_unique()) < 0.8 * len(values):
                    yield Caution(
                        "shared-source",
                        f"The {len(values):,} questions of {_name(table)} have only {distinct:,} "
                        f"values of {name!r}. If those that share one are related, the "
                        f"certificate may be false: pass --groups {name}.",
                    )
                    return
