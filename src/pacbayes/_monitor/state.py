"""A monitor's stored format: a state of constant size, and a line of its log for each batch."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pacbayes._errors import InputError
from pacbayes._legacy.results import upgraded_entry
from pacbayes._monitor.watch import Unwatched, Watch
from pacbayes._remarks import Remark
from pacbayes._results import Result
from pacbayes._results import formats as codec
from pacbayes._results.budget import take
from pacbayes.bounds._change import BETS, Wealth, alarm_level

FORMAT_VERSION = 2
_Record = TypeVar("_Record")


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """It came after ``seen`` observations, in a ``batch`` (from 1). ``change`` came before it."""

    batch: int
    seen: int
    change: int


@dataclass(frozen=True, kw_only=True)
class Track:
    """The evidence against one watched limit."""

    watch: Watch
    alarm: Alarm | None = None
    wealth: Wealth


@dataclass(frozen=True, kw_only=True)
class State:
    """All that the next batch needs. It belongs to the result whose `identity` is ``result``.

    ``noun`` names the observations. ``groups`` is a column of groups that the result does not name,
    and ``related`` says that each batch makes one bet. The first ``log_bytes`` of the log have the
    hash ``log_sha256``; anything after them is left from a run that did not finish.
    """

    result: str
    delta: float
    noun: str
    groups: str | None = None
    related: bool = False
    log_bytes: int = 0
    log_sha256: str = hashlib.sha256().hexdigest()
    unwatched: tuple[Unwatched, ...]
    tracks: tuple[Track, ...]

    @property
    def level(self) -> float:
        """The logarithm of the wealth that raises an alarm. The watches share delta equally."""
        return alarm_level(take("the watched limits", self.delta, parts=len(self.tracks)).each)

    @property
    def alarmed(self) -> list[tuple[Watch, Alarm]]:
        """The earliest first."""
        raised = [(one.watch, one.alarm) for one in self.tracks if one.alarm]
        return sorted(raised, key=lambda pair: pair[1].seen)


@dataclass(frozen=True, kw_only=True)
class Seen:
    """A file, and what tells its rows when they come again.

    ``stamp`` is its place and time on the disk. The hashes are of its bytes, of its rows in their
    order, and of its ``opening``: the rows up to a number of changes in the
    outcome. A ``plain`` file has so few that new rows could be the same by chance. ``marks`` are
    the hashes of the rows at a few of its ids or times.
    """

    name: str
    sha256: str
    stamp: str | None
    rows: int
    plain: bool
    in_order: str
    opening: str | None
    marks: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A batch of ``n`` new observations. For each watch, their mean on [0, 1] and their weight.

    A ``doubtful`` batch may repeat an earlier one, and was counted in the way that gave less.
    ``groups`` has the hashes of a few of its groups' labels.
    """

    name: str
    added: str
    n: int
    in_order: bool = False
    doubtful: bool = False
    means: tuple[float | None, ...]
    weights: tuple[float, ...]
    files: tuple[Seen, ...]
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """A state and its log, with what the latest run has to say."""

    state: State
    log: tuple[Entry, ...]
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()
    bounds_delta: float = 0.0  # The chance that the limits were false to begin with.

    @classmethod
    def of(cls, state: State, log: Sequence[Entry], result: Result) -> "History":
        """A result without requirements has its certified bounds watched."""
        return cls(state, tuple(log), bounds_delta=0.0 if result.requirements else result.delta)

    @property
    def n(self) -> int:
        return sum(entry.n for entry in self.log)

    def pooled(self, index: int, entries: slice) -> tuple[float | None, float]:
        """One watch's mean on [0, 1] over some batches, and their weight."""
        pairs = [(one.means[index] or 0.0, one.weights[index]) for one in self.log[entries]]
        weight = sum(weight for _, weight in pairs)
        return sum(mean * weight for mean, weight in pairs) / weight if weight else None, weight

    def place(self, before: int) -> tuple[int, int]:
        """The batch (from 0) of the observation that follows so many, and its place in that."""
        for index, entry in enumerate(self.log):
            if before < entry.n:
                return index, before
            before -= entry.n
        return len(self.log) - 1, 0


def identity(stored: bytes) -> str:
    """A hash of what a result's file says, whatever its spaces and line ends."""
    return _checksum(_parsed(stored))


def encode_state(state: State) -> str:
    plain = {"format_version": FORMAT_VERSION, "kind": "monitor", **codec.to_plain(state)}
    return codec.dumps({**plain, "checksum": _checksum(plain)}) + "\n"


def decode_state(text: bytes) -> State:
    plain = _parsed(text)
    version, checksum = plain.get("format_version"), plain.pop("checksum", None)
    if type(version) is int and version > FORMAT_VERSION:
        raise NewerFormatError(
            f"This monitor has the newer format version {version}, and this release reads up to "
            f"version {FORMAT_VERSION}. Upgrade pacbayes to open it."
        )
    if checksum != _checksum(plain):
        raise InputError("its checksum does not match")
    fields = {key: item for key, item in plain.items() if key not in ("format_version", "kind")}
    state = _record(State, fields)
    wealths = [one.wealth for one in state.tracks]
    if {len(part) for one in wealths for part in (one.logs, one.streaks, one.starts)} != {BETS}:
        raise InputError(f"it does not hold {BETS} bets on each limit")
    return state


def encode_entry(entry: Entry) -> bytes:
    return json.dumps(codec.to_plain(entry), allow_nan=False).encode() + b"\n"


def decode_entry(line: bytes) -> Entry:
    return _record(Entry, upgraded_entry(_parsed(line)))


class NewerFormatError(InputError):
    """The state is sound, for all that this release can tell."""


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        plain = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("it is not valid JSON") from error
    if not isinstance(plain, dict):
        raise InputError("it is not a JSON object")
    return plain


def _record(kind: type[_Record], plain: dict[str, Any]) -> _Record:
    record: _Record = codec.from_plain(kind, plain, "")
    return record


def _checksum(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
