"""What becomes of each suspect: it is skipped, counted, or the user is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pacbayes import _remarks
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._read.names import quoted
from pacbayes._read.summaries.agreement import Agreement, Digest
from pacbayes._read.summaries.suspects import Sign
from pacbayes._read.summaries.words import Statistic
from pacbayes._read.table import Table
from pacbayes._remarks import Remark

# An agreement convinces if a row of data had at most this chance of it, by the suspect's sign.
_DOUBT = np.array([0, 1e-6, 1e-3, 1e-3, 0.01])
_AT_AN_END = 10  # Summaries are so much likelier there.
_REMEDY = "Pass --skip-summaries to leave such rows out, or --keep-summaries to count them."
_UNDO = "--keep-summaries counts such rows."
_RISK = "If that is a summary of other rows, the certificate may be false. "


class UnclearRowsError(InputError):
    """Rows that could be data or summaries. The option ``skip_summaries`` settles them."""


@dataclass(frozen=True)
class Verdict:
    """The rows to skip, in their chunks and in their file, and what to tell the user."""

    rows: Sequence[int] = ()
    places: Sequence[object] = ()
    remarks: Sequence[Remark] = ()


class _Trial(Agreement):
    """The agreement of suspects, with their signs. Those with one word form a family."""

    def __init__(self, digest: Digest, chosen: Ints) -> None:
        super().__init__(digest, chosen)
        self.items, self.rows = chosen, int(digest.sizes.sum())
        self.suspects = [one for item in chosen if (one := digest.suspects[item])]
        self.named: Bools = self.sign == Sign.NAME
        self.at_an_end: Bools = self.at_top | self.at_bottom
        families: dict[object, int] = {}
        keys = ((one.column, one.word) for one in self.suspects)
        self.family = np.array([families.setdefault(key, len(families)) for key in keys], np.int64)
        self.kin = np.bincount(self.family)[self.family]

    def share(self, values: Bools | Floats) -> Floats:
        """The mean over each suspect's family."""
        return np.asarray(np.bincount(self.family, values)[self.family] / self.kin)

    def is_class(self, spared: int = 0) -> Bools:
        """Suspects whose word is a class, such as a rating of "average" or an optional remark."""
        twin = np.append((np.diff(self.items) == 1) & (np.diff(self.family) == 0), False)
        telling = (self.sign > Sign.GAP) | (self.share(self.chance < 0.5) > 0.3)
        mostly = self.share(self.agrees) + spared / self.kin >= 0.9
        mostly |= self.share(self.chance < 0.01) > 0.5
        subtotals = mostly & telling & (self.share(twin) == 0)
        footer = self.follows(self.named) & (self.share(self.at_bottom) == 1)
        footer &= self.kin < min(self.rows / 4, 200)
        summaries = subtotals | footer | (self.share(self.is_unlike) > 0.5)
        return np.asarray(
            (self.kin > 2) & (self.sign > Sign.PLACE) & ~summaries & ~(self.agrees & self.is_unlike)
        )

    def is_summary(self) -> Bools:
        """Those that agree beyond chance, alone or as a family, and their agreeing neighbours."""
        logs = np.log(np.clip(self.chance, 1e-300, 1))
        chance = np.exp(np.where(self.share(self.agrees) == 1, self.share(logs) * self.kin, logs))
        # To skip a mean that is one changes only the number of rows.
        means = np.array([one.statistic == Statistic.MEAN for one in self.suspects], bool)
        sure = chance <= _DOUBT[self.sign] * np.where(self.at_an_end, _AT_AN_END, 1)
        # A spread has so many forms that one often fits. Inside a table it never stands alone.
        spreads = np.array([one.statistic == Statistic.SPREAD for one in self.suspects], bool)
        sure &= ~spreads | self.at_an_end | (np.bincount(self.block)[self.block] > 1)
        sure = self.agrees & (sure | means & self.at_bottom & (self.kin == 1))
        above = np.isin(self.block, self.block[sure & ~self.includes_block])
        return np.asarray(sure | self.agrees & self.named & (above | self.follows(sure)))

    def follows(self, marked: Bools) -> Bools:
        """Those below a marked suspect of their block."""
        return np.asarray(np.maximum.accumulate(np.where(marked, self.block, 0)) == self.block)


def _trial(digest: Digest) -> _Trial:
    return _Trial(digest, np.flatnonzero([one is not None for one in digest.suspects]))


def rows_of_classes(digest: Digest) -> list[int]:
    """In a chunk, whose first and last subtotals may have their rows in another."""
    trial = _trial(digest)
    return [*map(int, digest.rows[trial.items[trial.is_class(spared=2)]])]


def judge(digest: Digest, table: Table, skip: bool | None) -> Verdict:
    """``table`` is any of the file's chunks. ``skip`` is the user's answer for rows in doubt."""
    trial = _trial(digest)
    suspected = trial.named | trial.agrees | trial.is_unlike | trial.follows(trial.is_summary())
    trial = _Trial(digest, trial.items[suspected | (trial.kin > 2) & (trial.sign > Sign.PLACE)])
    trial = _Trial(digest, trial.items[~trial.is_class()])
    found = trial.is_summary()
    unclear, doubtful = _doubts(trial, found)
    skipped = found & ~unclear
    if skip:
        skipped |= unclear | doubtful
        unclear = doubtful = np.zeros_like(found)

    def listed(marked: Bools) -> str:
        return _listing(digest, trial.items[marked], table.places.unit)

    if unclear.any():
        raise UnclearRowsError(
            f"{table.source.name}: {listed(unclear)} could be data, or a summary of other rows. "
            + _REMEDY
        )
    counted = trial.named & trial.has_numbers & ~skipped & ~doubtful
    remarks = [
        kind(code, text.format(listed(marked)))
        for marked, kind, code, text in (
            (skipped, Remark, "summaries", "Skipped as a summary of other rows: {}. " + _UNDO),
            (
                doubtful,
                _remarks.Sign,
                "possible-summaries",
                "Counted as data: {}. " + _RISK + _REMEDY,
            ),
            (counted, Remark, "not-summaries", "Counted, as no summary of the other rows: {}."),
        )
        if marked.any()
    ]
    items = trial.items[skipped]
    return Verdict(digest.rows[items].tolist(), [digest.places[item] for item in items], remarks)


def _doubts(trial: _Trial, found: Bools) -> tuple[Bools, Bools]:
    """The suspects that the user must settle, and those that count but deserve a warning."""
    named, at_an_end, agrees = trial.named, trial.at_an_end, trial.agrees
    labelled = trial.sign > Sign.PLACE
    fractions = named & ~trial.is_whole
    several = np.bincount(trial.block, fractions)[trial.block] > 1
    unclear = ~found & (
        trial.follows(found)
        | (trial.share(found) > 0.5)
        | named & trial.is_unlike
        | named & at_an_end & (agrees | several)
        | (named | labelled & at_an_end) & (trial.chance < 0.1)
    )
    odd = agrees | trial.is_unlike | fractions & trial.is_near_mean | named & ~trial.has_numbers
    doubtful = named & agrees | labelled & at_an_end & odd
    return unclear | found & ~labelled, doubtful & ~found & ~unclear


def _listing(digest: Digest, items: Ints, unit: str, most: int = 8) -> str:
    labels = [one.label if (one := digest.suspects[item]) else "" for item in items[:most]]
    rows = [
        f"{unit} {digest.places[item]}" + (f" ({quoted(label)})" if label else "")
        for item, label in zip(items, labels, strict=False)
    ]
    return ", ".join(rows) + (f" and {len(items) - most:,} more" if len(items) > most else "")
