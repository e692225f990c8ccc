"""A monitor's files beside its result.

New batches are added to the log first, and count from the moment that the state is replaced by one
that covers them. That is one atomic step, so a run that is killed has counted all or nothing.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pacbayes._errors import InputError
from pacbayes._files import (
    CERTIFICATE_FILE,
    MONITOR_FILE,
    MONITOR_LOG_FILE,
    REPORT_FILE,
    write_files,
)
from pacbayes._monitor import state as formats
from pacbayes._monitor import wording
from pacbayes._monitor.state import Entry, History, State
from pacbayes._monitor.watch import watches_of
from pacbayes._results import Result
from pacbayes._results.verify import Findings

_LOCK_FILE = ".monitor.lock"
_ANEW = f"To start anew, remove {MONITOR_FILE} and {MONITOR_LOG_FILE}."


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other run. The system releases the lock of one that is killed."""
    from filelock import FileLock

    lock = FileLock(folder / _LOCK_FILE)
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


def identity_of(folder: Path) -> str:
    return formats.identity(_read(folder / CERTIFICATE_FILE))


def load_history(path: Path, result: Result) -> History | None:
    """The monitor of the result in this file, if it has one. A faulty one is refused."""
    folder = path.parent
    if path.name != CERTIFICATE_FILE:
        return None
    begun = (
        folder / MONITOR_LOG_FILE
    ).exists()  # Asked first, as the state is written before the log.
    if not (folder / MONITOR_FILE).exists():
        if begun:
            raise InputError(
                f"{folder} has a monitor's log but no {MONITOR_FILE}. Restore it. {_ANEW}"
            )
        return None
    try:
        history = _decoded(folder, result)
    except formats.NewerFormatError:
        raise
    except InputError as error:
        raise InputError(
            f"The monitor in {folder} is damaged or was edited: {str(error).rstrip('.')}. Restore "
            f"its files from one copy. {_ANEW}"
        ) from error
    watches = set(watches_of(result)[0]) if history.state.result == identity_of(folder) else set()
    if not watches.issuperset(track.watch for track in history.state.tracks):
        raise InputError(
            f"The monitor in {folder} belongs to another result: {CERTIFICATE_FILE} was replaced "
            f"or edited after it began. Restore that file, or give this one a new folder. {_ANEW}"
        )
    return history


def check_monitor(path: Path, result: Result, found: Findings) -> None:
    """For `verify`. An alarm is reported, and is no fault of the files."""
    try:
        history = load_history(path, result)
    except formats.NewerFormatError:
        raise
    except InputError as error:
        found.problems.append(str(error))
        return
    if history is not None:
        found.checked.append(
            f"Its monitor belongs to it, and agrees with its log (batches: {len(history.log):,}). "
            f"{wording.summary(history).headline}"
        )
        found.unchecked.append(
            "That the monitor's evidence came from its batches. To check that, give them to "
            "pacbayes monitor again, on a copy of the result."
        )


def commit(folder: Path, before: State, after: State, entries: Sequence[Entry]) -> State:
    """Count the entries, and return the state as it is stored."""
    if not (folder / MONITOR_FILE).exists():
        write_files(folder, {MONITOR_FILE: formats.encode_state(before)})
    content = _log(folder, before) + b"".join(map(formats.encode_entry, entries))
    write_files(folder, {MONITOR_LOG_FILE: content})
    after = replace(after, log_bytes=len(content), log_sha256=hashlib.sha256(content).hexdigest())
    write_files(folder, {MONITOR_FILE: formats.encode_state(after)})
    return after


def _decoded(folder: Path, result: Result) -> History:
    state = formats.decode_state(_read(folder / MONITOR_FILE))
    content = _log(folder, state)
    if hashlib.sha256(content).hexdigest() != state.log_sha256:
        raise InputError(f"{MONITOR_LOG_FILE} is not the log of this state")
    history = History.of(state, list(map(formats.decode_entry, content.splitlines())), result)
    count, n, level = len(state.tracks), history.n, state.level
    if any((len(one.means), len(one.weights)) != (count, count) for one in history.log):
        raise InputError("its log is about other limits")
    for track in state.tracks:
        if (track.wealth.seen, track.wealth.batches) != (n, len(history.log)):
            raise InputError("its counts are not those of its log")
        if track.alarm is None and track.wealth.has_reached(level):
            raise InputError("its evidence calls for an alarm that it lacks")
        if track.alarm is not None and not 1 <= track.alarm.batch <= len(history.log):
            raise InputError("its alarm is in no batch of its log")
    return history


def _log(folder: Path, state: State) -> bytes:
    """The part that counts. Version control may have changed its line ends."""
    content = _read(folder / MONITOR_LOG_FILE) if state.log_bytes else b""
    return content.replace(b"\r\n", b"\n")[: state.log_bytes]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
