"""The names of a table's columns, and finding the one that a user means."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pacbayes._errors import InputError, listing


@dataclass(frozen=True)
class Names:
    written: tuple[str, ...]  # As in the file: they may be empty or repeat.
    unique: tuple[str, ...]
    has_header: bool

    @classmethod
    def of(cls, written: Sequence[str]) -> "Names":
        counts = Counter(written)
        taken = {name for name in written if counts[name] == 1}
        unique = []
        for number, name in enumerate(written, 1):
            # Polars would take "*" and "^...$" as patterns that select columns.
            if not name or counts[name] > 1 or name == "*" or name[0] + name[-1] == "^$":
                name = f"{name} (column {number})" if name else f"column {number}"
                while name in taken:
                    name += "'"
            unique.append(name)
        return cls(tuple(written), tuple(unique), has_header=any(written))

    def index(self, wanted: str, source: str) -> int:
        """By exact name, else ignoring case and spaces, else by number from 1."""
        if wanted in self.unique:
            return self.unique.index(wanted)
        key = fold(wanted)
        matches = [
            index
            for index, pair in enumerate(zip(self.written, self.unique, strict=True))
            if key and key in map(fold, pair)
        ]
        if len(matches) > 1:
            numbers = " and ".join(str(index + 1) for index in matches[:5])
            raise InputError(
                f"{source}: {wanted!r} could mean columns {numbers}. Give the column's number."
            )
        if matches:
            return matches[0]
        if re.fullmatch(r"[0-9]{1,9}", key) and 1 <= int(key) <= len(self.unique):
            return int(key) - 1
        raise InputError(f"{source} has no column {wanted!r}. {self._advice(key)}")

    def indices(self, wanted: Sequence[str] | None, source: str) -> list[int]:
        """In the file's order; None stands for all."""
        if wanted is None:
            return list(range(len(self.unique)))
        return sorted({self.index(name, source) for name in wanted})

    def _advice(self, key: str) -> str:
        count = len(self.unique)
        if not self.has_header:
            return (
                f"It seems to have no header, so give a number from 1 to {count}, "
                "or pass --header if its first row holds names."
            )
        folded = {fold(name): name for name in self.unique}
        if "," in key and all(part in folded for part in key.split(",")):
            return "Name one column at a time, and repeat the option if it takes several."
        close = difflib.get_close_matches(key, folded, n=1) or [
            name for name in folded if len(key) > 2 and key in name
        ]
        if close:
            return f"Did you mean {folded[close[0]]!r}?"
        return (
            f"Its columns are {listing(self.unique)}. Give a name or a number from 1 to {count}; "
            "if the names stand further down, pass --skip-rows."
        )


def fold(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())
