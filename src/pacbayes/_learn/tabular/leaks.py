"""Warnings about columns that give the target away.

Such a column leaves the certificate true, but only of rows that come with it, and a column that
was derived from the target is rarely at hand when the target is wanted.
"""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import rankdata

from pacbayes._learn.tabular.columns import measured_rule
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark

# Shares of the target's variation that a column leaves unexplained. Honest measurements can get
# as low as 0.05, so a looser likeness counts only if the column is named like the target too.
_GIVEN_AWAY = 0.02
_GIVEN_AWAY_BY_NAMESAKE = 0.2
_ENOUGH = 20  # Differences between rows to be expected, before their absence means anything.
_SAMPLE = 20_000


def leak_warnings(
    table: pl.DataFrame, y: NDArray[Any], target: str, *, classify: bool
) -> tuple[Remark, ...]:
    """A warning for each column that nearly fixes the target by itself, given its type."""
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]  # Also breaks ties at random.
    ranks = rankdata(np.unique(y[rows], return_inverse=True)[1])
    shares = {column.name: _unexplained(column[rows], ranks, classify) for column in table}
    return tuple(
        Remark(
            "target-leak",
            f"Column {name!r} may give the target away: by itself it accounts for {1 - share:.0%} "
            f"of the variation in {target!r}. Unless it is known before the target is, leave it "
            "out with --drop.",
        )
        for name, share in shares.items()
        if share <= (_GIVEN_AWAY_BY_NAMESAKE if _words(name) & _words(target) else _GIVEN_AWAY)
    )


def _unexplained(column: pl.Series, ranks: Floats, classify: bool) -> float:
    """How much the target differs between rows alike in this column, over between any two rows."""
    first, second = _neighbours(column)
    shares = np.unique(ranks, return_counts=True)[1] / len(ranks)
    chance_to_differ = 1 - float(shares @ shares)
    if len(first) * chance_to_differ < _ENOUGH or 2 * len(first) < len(ranks):
        return 1.0
    steps = ranks[first] - ranks[second]
    if classify:  # Even a copy of the target changes class at each border between two classes.
        changes = max(int(np.count_nonzero(steps)) - (len(shares) - 1), 0)
        return changes / max(len(steps) * chance_to_differ - (len(shares) - 1), 1)
    return float(np.mean(steps**2) / (2 * ranks.var()))


def _neighbours(column: pl.Series) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of rows that are next to each other in value or, for a category, equal."""
    rule = measured_rule(column)
    if rule:
        order = np.lexsort(rule.features(column).T[::-1])
        return order[:-1], order[1:]
    codes = column.cast(pl.String).fill_null("").rank("dense").to_numpy()
    order = np.argsort(codes, kind="stable")
    equal = np.diff(codes[order]) == 0
    return order[:-1][equal], order[1:][equal]


def _words(name: str) -> set[str]:
    """The words of a name, apart from those in brackets, which tend to be units."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|\(.*?\)|\[.*?\]", " ", name)
    return set(re.findall(r"[^\W\d_]{3,}", spaced.casefold())) - {"column"}
