"""A monitor's files: a state of constant size, and a log with a line for each batch.

New batches are added to the log first, and count from the moment that the state is replaced by one
that covers them. That is one atomic step, so a run that is killed has counted all or nothing.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._files import (
    CERTIFICATE_FILE,
    MONITOR_FILE,
    MONITOR_LOG_FILE,
    REPORT_FILE,
    write_files,
)
from pacbayes._legacy.replay import upgraded_entry
from pacbayes._monitor.watch import Unwatched, Watch
from pacbayes._remarks import Remark
from pacbayes._results import Result, formats
from pacbayes._results.budget import take
from pacbayes.bounds._change import Wealth, alarm_level

FORMAT_VERSION = 2
_ANEW = f"To start anew, remove {MONITOR_FILE} and {MONITOR_LOG_FILE}."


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
    """All that the next batch needs. It belongs to the result whose hash is ``result``.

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
        """The limits whose alarm was raised, the earliest first."""
        raised = [(track.watch, track.alarm) for track in self.tracks if track.alarm]
        return sorted(raised, key=lambda pair: pair[1].seen)


@dataclass(frozen=True, kw_only=True)
class Seen:
    """A file, and what tells its rows when they come again.

    ``stamp`` is its place and time on the disk. The hashes are of its bytes, of its rows in their
    order, and of the ``opening`` of its new rows. The outcomes of a ``plain`` file vary so little
    that new rows could be the same by chance. ``marks`` are the hashes of the rows at a few of its
    ids or times.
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
    ``groups`` has the hashes of a few of its groups' labels, and ``assumed`` what the user said to
    overrule a refusal of it.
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
    assumed: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """A result with its monitor's state and log, and what the latest run has to say."""

    result: Result
    state: State
    log: tuple[Entry, ...] = ()
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()

    @property
    def n(self) -> int:
        return sum(entry.n for entry in self.log)

    @property
    def false_alarm(self) -> float:
        """The chance of an alarm although nothing has changed.

        A certified bound, unlike a requirement, is too tight in a share delta of all samples.
        """
        certified = 0.0 if self.result.requirements else self.result.delta
        return round(self.state.delta + certified, 12)

    @property
    def is_blind(self) -> bool:
        """Whether a requirement was never watched, or the last batch had no watched row."""
        never = any(self.observed(index) is None for index in range(len(self.state.tracks)))
        unwatched = self.result.requirements and (self.state.unwatched or never)
        return bool(self.log and (unwatched or len(self.idle()) == len(self.state.tracks)))

    def idle(self) -> list[Watch]:
        """The limits for which the last batch had no row."""
        last, tracks = self.log[-1] if self.log else None, enumerate(self.state.tracks)
        return [t.watch for at, t in tracks if not (last and (last.weights[at] or last.doubtful))]

    def observed(self, index: int, batches: slice = slice(None)) -> float | None:
        """One watch's quantity over some batches, if they had rows for it."""
        pairs = [(entry.means[index] or 0.0, entry.weights[index]) for entry in self.log[batches]]
        total, weight = sum(mean * weight for mean, weight in pairs), sum(w for _, w in pairs)
        return self.state.tracks[index].watch.value(total / weight) if weight else None

    def place(self, before: int) -> tuple[int, int]:
        """The batch (from 0) of the observation that follows so many, and its place in that."""
        for index, entry in enumerate(self.log):
            if before < entry.n:
                return index, before
            before -= entry.n
        return len(self.log) - 1, 0


class NewerFormatError(InputError):
    """The refusal of a state that is sound, for all that this release can tell."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other run. The system releases the lock of one that is killed."""
    from filelock import FileLock

    lock = FileLock(folder / ".monitor.lock")
    try:
        lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Copy it first.") from error
    try:
        for name in (MONITOR_FILE, MONITOR_LOG_FILE, REPORT_FILE):
            for unfinished in folder.glob(f".{name}.*.tmp"):
                unfinished.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def identity_of(path: Path) -> str:
    """A hash of what a result's file says, whatever its spaces and line ends."""
    return _checksum(_parsed(_read(path)))


def load_history(path: Path, result: Result) -> History | None:
    """The monitor of the result in this file, if it has one. A faulty one is refused."""
    folder = path.parent
    if path.name != CERTIFICATE_FILE:
        return None
    has_log = (folder / MONITOR_LOG_FILE).exists()  # Asked first, as it is written second.
    if not (has_log or (folder / MONITOR_FILE).exists()):
        return None
    try:
        state = _state_in(folder)
        if hashlib.sha256(log := _log_of(state, folder)).hexdigest() != state.log_sha256:
            raise InputError(f"{MONITOR_LOG_FILE} is not the log of this state")
        entries = (upgraded_entry(_parsed(line)) for line in log.splitlines())
        history = History(result, state, tuple(formats.from_plain(Entry, e, "") for e in entries))
    except NewerFormatError:
        raise
    except InputError as error:
        raise InputError(
            f"The monitor in {folder} is damaged or was edited: {str(error).rstrip('.')}. Restore "
            f"its files from one copy. {_ANEW}"
        ) from error
    if state.result != identity_of(path):
        raise InputError(
            f"The monitor in {folder} belongs to another result: {CERTIFICATE_FILE} was replaced "
            f"or edited after it began. Restore that file, or give this one a new folder. {_ANEW}"
        )
    return history


def commit(folder: Path, before: State, after: State, entries: Sequence[Entry]) -> None:
    """Add the entries to the log, and then store the state that has counted them."""
    if not (folder / MONITOR_FILE).exists():
        _store(before, folder)
    lines = (json.dumps(formats.to_plain(entry), allow_nan=False) + "\n" for entry in entries)
    log = _log_of(before, folder) + "".join(lines).encode()
    write_files(folder, {MONITOR_LOG_FILE: log})
    _store(replace(after, log_bytes=len(log), log_sha256=hashlib.sha256(log).hexdigest()), folder)


def _store(state: State, folder: Path) -> None:
    plain = {"format_version": FORMAT_VERSION, "kind": "monitor", **formats.to_plain(state)}
    text = formats.dumps({**plain, "checksum": _checksum(plain)})
    write_files(folder, {MONITOR_FILE: text + "\n"})


def _state_in(folder: Path) -> State:
    plain = _parsed(_read(folder / MONITOR_FILE))
    version, checksum = plain.get("format_version"), plain.pop("checksum", None)
    if type(version) is int and version > FORMAT_VERSION:
        raise NewerFormatError(
            f"This monitor has the newer format version {version}, and this release reads up to "
            f"version {FORMAT_VERSION}. Upgrade pacbayes to open it."
        )
    if checksum != _checksum(plain):
        raise InputError("its checksum does not match")
    fields = {key: item for key, item in plain.items() if key not in ("format_version", "kind")}
    state: State = formats.from_plain(State, fields, "")
    return state


def _log_of(state: State, folder: Path) -> bytes:
    """The part of the log that counts. Version control may have changed its line ends."""
    content = _read(folder / MONITOR_LOG_FILE) if state.log_bytes else b""
    return content.replace(b"\r\n", b"\n")[: state.log_bytes]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parsed(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(plain := json.loads(text), dict):
            return plain
    raise InputError("it is not valid JSON")


def _checksum(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
