"""Which rows of a set of logs count, and which model and task each belongs to."""

from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

from pacbayes._read.logs.tables import facts_of
from pacbayes._read.table import Table
from pacbayes._remarks import Remark


def without_retried(tables: Sequence[Table]) -> tuple[list[Table], list[Remark]]:
    """Leave out the unfinished logs that a later log of the same run took over."""
    latest: dict[object, str] = {}
    for table in tables:
        latest[_run(table)] = max(latest.get(_run(table), ""), facts_of(table).run.started)
    kept = [t for t in tables if facts_of(t).run.started == latest[_run(t)] or not _has_gaps(t)]
    text = f"{len(tables) - len(kept):,} unfinished logs were left out, as a retry took them over."
    return kept, [Remark("replaced-log", text)] if len(kept) < len(tables) else []


def _run(table: Table) -> tuple[str, ...]:
    log = facts_of(table)
    return log.run.id or table.sha256, table.series("task")[0], *log.models


def _has_gaps(table: Table) -> bool:
    return any(table.series(name).has_nulls() for name in facts_of(table).scores)


def stand_in_names(tables: Sequence[Table]) -> list[str]:
    """For each log, what its model is called if it names none: its folder, or else its run."""
    folders = [Path(table.source.path).absolute().parent for table in tables]
    if len(set(folders)) == 1:
        return [facts_of(table).run.id or Path(table.source.name).name for table in tables]
    if len({folder.name for folder in folders}) == len(set(folders)):
        return [folder.name for folder in folders]
    root = commonpath(folders)
    return [folder.relative_to(root).as_posix() for folder in folders]
