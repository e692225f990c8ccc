"""The errors that users meet."""

from collections.abc import Sequence


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class WriteError(InputError):
    """A result could not be written, through no fault of the input, as on a full disk."""


class ClusterError(InputError):
    """A cluster failed, through no fault of the input."""


class MissingExtraError(ImportError):
    """An optional dependency is absent. The message names the command that installs it."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the optional extra '{extra}'. In the pacbayes source folder, run: "
            f'python -m pip install ".[{extra}]"'
        )


def quoted(text: str, most: int = 60) -> str:
    """A value from a file, short and harmless enough for a message."""
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def listing(names: Sequence[str], most: int = 20) -> str:
    """The first of some names, quoted, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
