"""The rows of a batch that belong to each of an audit's subgroups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pacbayes._claims.audit.records import NO_SUBGROUP
from pacbayes._numerics.types import Bools
from pacbayes._read import Table
from pacbayes._read.names import fold, listing
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Result
from pacbayes._results.monitor.watch import Watch
from pacbayes._workflows.questions.subgroups import CROSS


@dataclass(frozen=True)
class Subgroups:
    """Each row's label, for each of the audit's columns."""

    labels: Mapping[str, pl.Series]

    def of(self, watch: Watch) -> Bools | None:
        """None stands for all rows."""
        if watch.column is None:
            return None
        return np.asarray((self._named(watch.column) == watch.subgroup).to_numpy())

    def unlisted(self, result: Result) -> list[Remark]:
        """A warning of the subgroups that the audit has no claim about."""
        listed = {one.subgroup for one in result.measurements} if isinstance(result, Audit) else ()
        held = {label for column in self.labels for label in self._named(column).unique()}
        if not (new := sorted(held.difference(listed))):
            return []
        text = f"The audit lists no subgroup {listing(new, 5)}, so none of its own is watched."
        return [Remark("unlisted-subgroups", text)]

    def _named(self, column: str) -> pl.Series:
        labels = self.labels[column].fill_null(NO_SUBGROUP)
        return labels if len(self.labels) == 1 else f"{column}=" + labels


def columns_of(by: Sequence[str], tables: Sequence[Table]) -> dict[str, list[str]]:
    """The columns behind each of an audit's --by. A batch that lacks one is refused."""
    known, found = {fold(name) for table in tables for name in table.names}, {}
    for name in by:
        found[name] = [name] if fold(name) in known else name.split(CROSS)
        for part in found[name]:
            if fold(part) not in known:
                tables[0].resolve(part)  # It says which columns there are.
    return found
