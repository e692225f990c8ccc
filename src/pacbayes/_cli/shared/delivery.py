"""What a command does with its result: record it, save it, show it, and hold the gate."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pacbayes._cli.shared.output import emit, note, say
from pacbayes._errors import InputError
from pacbayes._files import (
    CERTIFICATE_FILE,
    MODEL_FILES,
    NETWORK_FILE,
    REPORT_FILE,
    sha256_of_file,
    write_files,
)

if TYPE_CHECKING:
    from pacbayes._results import Result


class Verdict(Exception):
    """A gate, a verification or a monitor has said no. Nothing else gives the exit status 1."""


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The options that say so. Unusable ones are refused here, before the long work starts.

    ``require`` holds the limits on a certificate's bound.
    """

    delta: float
    as_json: bool = False
    out: Path | None = None
    require: Sequence[float] | None = None
    strict: bool = False
    name: str | None = None
    model_file: Path | None = None
    meta: Sequence[str] | None = None
    writes_model: bool = False

    def __post_init__(self) -> None:
        from pacbayes._results.gate import check_gate

        check_gate(self.delta, gated=bool(self.require))
        for limit in self.require or ():
            if not math.isfinite(limit):
                raise InputError(f"--require must be a finite number, got {limit}.")
        if self.model_file is not None and not self.model_file.is_file():
            raise InputError(f"--model-file {self.model_file} is not a file. Check the path.")
        self._pairs()
        if self.out is not None:
            _check_folder(self.out, (NETWORK_FILE,) if self.writes_model else MODEL_FILES)

    def deliver(self, result: "Result", files: Mapping[str, bytes] | None = None) -> None:
        """Save the result, its report and any other ``files``; print it; then hold the gate."""
        result = self._recorded(result)
        contents: dict[str, bytes | str] = {}
        if self.out is not None:
            from pacbayes._report import render

            contents = {**(files or {}), REPORT_FILE: render(result)}
            write_files(self.out, {**contents, CERTIFICATE_FILE: result.to_json()})
        for remark in result.provenance.notes:
            note(f"Note: {remark}")
        if self.as_json:
            emit(result.to_json())
            for warning in result.warnings:
                note(f"Warning: {warning}")
        else:
            from pacbayes._results import display

            say(display.text(result, with_gate=False))
        if self.out is not None:
            note(f"Wrote {', '.join([CERTIFICATE_FILE, *contents])} to {self.out}")
        for line in result._summary().gate:
            (note if self.as_json or self.require else say)(line)
        if result.passed is False:
            raise Verdict

    def _recorded(self, result: "Result") -> "Result":
        from pacbayes._results import Audit, Certificate, annotate, require

        if self.require and isinstance(result, Certificate):
            result = require(result, self.require)
        if self.require and isinstance(result, Audit):
            result = result._requiring(self.require)
        if self.model_file is not None:
            result = annotate(result, model_sha256=sha256_of_file(self.model_file))
        return annotate(result, strict=self.strict, name=self.name, meta=self._pairs())

    def _pairs(self) -> tuple[tuple[str, str], ...]:
        pairs: dict[str, str] = {}
        for item in self.meta or ():
            key, sign, value = item.partition("=")
            if not (key and sign) or pairs.setdefault(key, value) != value:
                raise InputError(f"--meta {item!r} must be KEY=VALUE, with each key given once.")
        return tuple(pairs.items())


def _check_folder(out: Path, models: Sequence[str]) -> None:
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {out}: {nearest} is not a writable folder. Choose another.")
    for name in models:
        if (out / name).exists():
            raise InputError(
                f"{out} holds {name}, whose certificate would be lost. Choose another --out."
            )
