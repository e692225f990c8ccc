"""Small things that the readers of all logs do."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.logs.facts import Meaning
from pacbayes._read.source import Source
from pacbayes._read.typed.records import flatten
from pacbayes._remarks import Remark, Sign


def digest(*content: Any) -> str:
    """A short name for JSON values. The letter keeps it from being read as a number."""
    text = json.dumps(content, sort_keys=True, default=str)
    return "q" + hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def is_single(value: Any) -> bool:
    return isinstance(value, str | int | float) and value == value


def scalars(record: Any, prefix: str, source: Source) -> dict[str, Any]:
    """An object's single values, under names such as "doc.subject"."""
    fields = flatten(record, source.name, prefix) if isinstance(record, dict) else ()
    return {name: value for name, value in fields if is_single(value)}


def location(source: Source) -> Path | None:
    """Where the file lies, unless it came through a pipe."""
    on_disk = source.path != "-" and isinstance(source.content, Path)
    return Path(source.path).expanduser().absolute() if on_disk else None


def side_file(path: Path) -> Any:
    """The JSON that a tool wrote beside a log, or None if there is no such file."""
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > limits.WHOLE_BYTES:
            raise limits.too_large(str(path))
        return json.loads(path.read_bytes())
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} says what the scores beside it mean, but cannot be read ({error}). Copy it "
            "again, or move it away."
        ) from error


def mean_of(values: Iterable[Any]) -> float:
    """Of those that are numbers. NaN if none is."""
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    return sum(number / len(numbers) for number in numbers) if numbers else math.nan


def agrees(reported: Any, mean: float) -> bool:
    """Whether a tool's figure is this mean, perhaps rounded or as a percentage."""
    return isinstance(reported, int | float) and any(
        math.isclose(reported / scale, mean, rel_tol=1e-6, abs_tol=6e-5) for scale in (1, 100)
    )


def differing(source: Source, name: str, reported: Any, mean: float) -> list[Remark]:
    """A warning if the figure that a tool calls the mean is not that of its samples."""
    if not (isinstance(reported, int | float) and math.isfinite(reported + mean)):
        return []
    text = (
        f"The summary of {Path(source.name).name} gives {name!r} as {reported:.4g}, but its "
        f"samples give {mean:.4g}. The samples count. If they were edited, or the tool reads them "
        "another way, the certificate may be false."
    )
    return [] if agrees(reported, mean) else [Sign("summary-differs", text)]


def aggregated(how: Any, direction: bool | None) -> Meaning:
    """The meaning of a score whose samples the tool combines by something other than the mean."""
    named = isinstance(how, str) and how.isidentifier()
    problem = f"is combined by {repr(how) if named else 'a function of its own'}, not by the mean"
    return Meaning(direction, problem=problem)


def limited(count: int, total: Any) -> list[Remark]:
    """A note on a run that took the first samples of its data set."""
    text = (
        f"The run took the first {count:,} of {total!s:.20} samples. They stand for the rest only "
        "if the data set is in random order."
    )
    return [Remark("limited", text)] if isinstance(total, int) and count < total else []


def section(document: Any, *keys: str) -> Mapping[str, Any]:
    """The object under the keys, or an empty one."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


LOG_LIKELIHOOD = Meaning(
    False,
    problem="holds a log-likelihood for each sample. A perplexity is the exponential of their "
    "mean, and a log-likelihood has no lower limit, so no sample can bound it",
    has_mean=False,
)
