"""Opening a stored result."""

import hashlib
import html
from pathlib import Path

from pacbayes._errors import InputError
from pacbayes._files import CERTIFICATE_FILE, MODEL_FILES
from pacbayes._results import RESULTS, Result, formats
from pacbayes._terminal import printable

_LARGEST = 2**29


def result_file(path: Path) -> Path:
    """The file itself, or the result in a folder."""
    return path / CERTIFICATE_FILE if path.is_dir() else path


def models_beside(path: Path) -> list[Path]:
    """The saved models in the result's folder."""
    return [model for model in map(result_file(path).with_name, MODEL_FILES) if model.is_file()]


def load_result(path: Path) -> Result:
    """The certificate, audit or leaderboard in a file or a folder."""
    path = result_file(path)
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size or _LARGEST, _LARGEST))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        result: Result = formats.decode(content, RESULTS)
    except InputError as error:
        if path.suffix != ".json" and b"format_version" not in content:
            raise InputError(
                f"{path} is not a certificate. Name the folder that --out wrote, or its "
                f"{CERTIFICATE_FILE}, before any data."
            ) from error
        raise InputError(f"{path}: {error}") from error
    return result


def identity(result: Result) -> str:
    """A hash of all that a result says, which its page carries."""
    return hashlib.sha256(result.to_json().encode()).hexdigest()


def is_page_of(page: Path, result: Result) -> bool:
    """Whether a page is that of the result. One without a hash must at least have its headline."""
    text = page.read_text(encoding="utf-8", errors="replace")
    if 'name="result"' in text:
        return identity(result) in text
    return printable(result._summary().headline) in html.unescape(text)
