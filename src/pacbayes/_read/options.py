"""The choices that settle how an ambiguous file is read."""

import codecs
from dataclasses import dataclass

from pacbayes._cells.numerals import DECIMAL_NAMES
from pacbayes._errors import InputError

SPACE = " "
WIDE_SPACE = "  "
SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": SPACE,
    "spaces": WIDE_SPACE,
    "none": "\x1f",  # ASCII's unit separator, which no text holds: every line is one value.
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. ``None`` means "detect it"; every field is a JSON value."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    filter: str | None = None
    day_first: bool | None = None
    na_is_label: bool | None = None
    skip_summaries: bool | None = None  # True skips those in doubt too; False skips none.
    multiline: bool | None = None  # Quoted values may hold lines that look like rows.
    keep_empty_rows: bool | None = None  # Rows of empty cells are data whose values are missing.
    records: str | None = None

    def __post_init__(self) -> None:
        self._check_types()
        if self.separator is not None and not _is_separator(self.separator):
            raise InputError(
                f"--separator {self.separator!r} cannot be used. Give one punctuation mark, or "
                "one of: tab, space, spaces, none."
            )
        if self.decimal is not None and self.decimal not in DECIMAL_NAMES:
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
                codecs.getincrementaldecoder(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
                ) from None

    def _check_types(self) -> None:
        """Options also come out of certificates, which anyone may have edited."""
        for name, annotation in ReadOptions.__annotations__.items():
            if not isinstance(value := getattr(self, name), annotation):
                raise InputError(f"The reading option {name} cannot be {value!r}.")


def _is_separator(text: str) -> bool:
    if text in SEPARATOR_NAMES:
        return True
    return len(text) == 1 and text.isascii() and not text.isalnum() and text not in '"\r\n\0'
