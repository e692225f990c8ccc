"""The report that SWE-bench writes after a run: lists of the instances' ids, by outcome."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError, quoted
from pacbayes._read import logs
from pacbayes._read.logs import Attempt, Log, Meaning, Setup, section
from pacbayes._read.records import Values
from pacbayes._read.source import ReadOptions, Source
from pacbayes._read.table import Table
from pacbayes._remarks import Remark

FILE_NAME = re.compile(r"(?!)")  # MODEL.RUN.json could be any file's name.
OPENING = re.compile(rb'\{[^{]*"(?:un)?resolved_(?:instances|ids)"\s*:')
_TASK = "SWE-bench"
# An error is most often a patch that does not apply. An incomplete instance has no prediction.
_OUTCOMES = {"resolved": 1, "unresolved": 0, "empty_patch": 0, "error": 0, "incomplete": None}


def read_json(source: Source, first: Any, values: Values, options: ReadOptions) -> Table | None:
    """The table of a report. None for any other file."""
    if not {"resolved_ids", "unresolved_ids"} <= section(first).keys():
        return None
    if len(list(islice(values, 2))) > 1:
        raise InputError(f"{source.name} holds several reports. Give each as a file of its own.")
    stem = Path(source.path).name.removesuffix(".gz").removesuffix(".json")
    model, attempts = stem if "." in stem else None, []
    for outcome, score in _OUTCOMES.items():
        for name in first.get(f"{outcome}_ids") or []:
            facts = f"{_TASK}/{name}", _TASK, model, logs.digest(name), name, "1", score is not None
            metadata = {"repo": name.rpartition("-")[0], "outcome": outcome}
            attempts.append(Attempt(*facts, None, quoted(name), {"resolved": score}, metadata))
    attempts.sort(key=lambda attempt: attempt.id)
    count = len({attempt.id for attempt in attempts})
    if count < len(attempts) or count < first.get("total_instances", 0):
        raise InputError(
            f"{source.name} does not give each of its instances exactly one outcome. Give the "
            "report as SWE-bench wrote it."
        )
    notes = []
    if errors := len(first.get("error_ids") or []):
        text = f"Instances with an error count as unresolved, as in SWE-bench: {errors:,}."
        notes.append(Remark("errors-unresolved", text))
    if absent := len(first.get("incomplete_ids") or []):
        text = f"{absent:,} of a report's {count:,} instances have no prediction"
        notes.append(Remark("never-ran", f"{text}, and count as missing."))
    setups = {(model, _TASK): Setup.of(model, _TASK)}
    log = Log(_TASK, {"resolved": Meaning(True, binary=True)}, setups)
    return logs.log_table(source, log, attempts, notes)
