"""Writing files whole or not at all, and hashing them."""

import errno
import hashlib
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pacbayes._errors import InputError, WriteError

# What a folder of results holds.
CERTIFICATE_FILE = "certificate.json"
REPORT_FILE = "report.html"
PLOT_FILE = "leaderboard.svg"
MONITOR_FILE = "monitor.json"
MONITOR_LOG_FILE = "monitor-batches.jsonl"
MODEL_FILE = "model.skops"
NETWORK_FILE = "model.safetensors"
MODEL_FILES = (MODEL_FILE, NETWORK_FILE)

_NOT_THE_PATH = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ENOMEM)
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def write_files(folder: Path, contents: Mapping[str, bytes | str]) -> None:
    """Write files into ``folder``, which is made if need be.

    Every file is written in full under a temporary name before the first takes its place, so a
    failure or an interruption leaves the earlier files as they were.
    """
    staged = {name: folder / f".{name}.{secrets.token_hex(4)}.tmp" for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            if (folder / name).is_dir():
                raise IsADirectoryError(f"{name} is a folder")
            with staged[name].open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        with _signals_deferred():
            _swap_in({path: folder / name for name, path in staged.items()})
    except OSError as error:
        raise (WriteError if error.errno in _NOT_THE_PATH else InputError)(
            f"Cannot write to {folder}: {error.strerror or error}. Choose another place."
        ) from error
    finally:
        for path in staged.values():
            if os.path.lexists(path):
                path.unlink()


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back a request to stop, so that it cannot leave old and new files side by side."""
    if threading.current_thread() is not threading.main_thread():  # Only it may set handlers.
        yield
        return
    received: list[int] = []
    known = [number for number in _STOPS if signal.getsignal(number) is not None]
    before = {number: signal.signal(number, lambda n, _: received.append(n)) for number in known}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)


def _swap_in(moves: Mapping[Path, Path]) -> None:
    """Move each file into its place. If one move fails, put back what the earlier ones replaced."""
    if len(moves) == 1:  # One move is atomic, so a large checkpoint needs no spare copy.
        ((source, target),) = moves.items()
        source.replace(target)
        return
    spares = {target: source.with_suffix(".old") for source, target in moves.items()}
    done = []
    try:
        for source, target in moves.items():
            if target.exists():
                shutil.copy2(target, spares[target])
            done.append(target)
            source.replace(target)
    except BaseException:
        for target in done:
            if spares[target].exists():
                shutil.move(spares[target], target)
            else:
                target.unlink(missing_ok=True)
        raise
    finally:
        for spare in spares.values():
            spare.unlink(missing_ok=True)


def holds_a_result(folder: Path) -> bool:
    """Whether a folder has a result that pacbayes wrote."""
    record = folder / CERTIFICATE_FILE
    return record.is_file() and b'"format_version"' in record.read_bytes()


def is_part_of_a_result(path: Path) -> bool:
    """Whether a file is one that pacbayes keeps with a result, and so holds no data."""
    names = CERTIFICATE_FILE, REPORT_FILE, PLOT_FILE, MONITOR_FILE, MONITOR_LOG_FILE, *MODEL_FILES
    return path.name in names and holds_a_result(path.parent)


def is_own_page(path: Path) -> bool:
    """Whether a file is a page that pacbayes wrote. Each says how to verify its result."""
    return path.is_file() and b"pacbayes verify certificate.json" in path.read_bytes()


def sha256_of_file(path: Path) -> str:
    """The file's SHA-256 in hexadecimal, as ``sha256sum`` prints it."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
