"""Logs of Inspect 0.3: a JSON document, or an .eval archive of them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.archives import Archive
from pacbayes._read.logs.facts import Run
from pacbayes._read.logs.inspect_scores import Scoring
from pacbayes._read.logs.tables import Attempt, Log, LogFormat, Values
from pacbayes._read.logs.values import digest, limited, section
from pacbayes._read.names import quoted
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._read.typed.records import flatten
from pacbayes._remarks import Remark, Sign

_HEADERS = ("header.json", "_journal/start.json")  # The first is written when the run ends.
_SETTINGS = ("model_args", "model_generate_config", "solver", "solver_args")
_SUMMARIES_ONLY = Sign(
    "summaries-only",
    "The transcripts of a log were too long to read, so its questions were taken from summaries, "
    "which cut long inputs. If another log has the same long questions, they count twice.",
)

_Key = tuple[str, int]  # A sample's id and epoch.


def _read_json(source: Source, first: Any, values: Values, options: ReadOptions) -> Log | None:
    if not ("task" in section(first, "eval") or (section(first, "eval") and "samples" in first)):
        return None
    if len(list(islice(values, 2))) > 1:
        raise InputError(f"{source.name} holds several logs. Give each as a file of its own.")
    return _log(source, first, first.get("samples") or [])


def _read_archive(archive: Archive) -> Log | None:
    if not (headers := [name for name in _HEADERS if name in archive.sizes]):
        return None
    (header,) = _documents(archive, headers[:1])
    if "reductions.json" in archive.sizes:
        (header["reductions"],) = _documents(archive, ["reductions.json"])
    journal = sorted(
        (name for name in archive.sizes if re.fullmatch(r"_journal/summaries/\d+\.json", name)),
        key=lambda name: (len(name), name),
    )
    summaries = ["summaries.json"] if "summaries.json" in archive.sizes else journal
    full = [name for name in archive.sizes if re.fullmatch(r"samples/.+\.json", name)]
    sizes = [archive.sizes[name] for name in full]
    most = max(limits.WHOLE_BYTES, limits.PACKING_RATIO * archive.source.size)
    if sum(sizes) <= most and max(sizes, default=0) <= limits.WHOLE_BYTES:
        return _log(archive.source, header, _samples(archive, summaries, full))
    if summaries is journal or header.get("invalidated"):
        raise limits.too_large(archive.source.name)
    log = _log(archive.source, header, _samples(archive, summaries, []))
    return replace(log, notes=[*log.notes, _SUMMARIES_ONLY])


def _documents(archive: Archive, names: list[str]) -> Iterator[Any]:
    return map(json.loads, archive.read_all(names))


def _samples(archive: Archive, summaries: list[str], full: list[str]) -> Iterator[dict[str, Any]]:
    """Summaries, then the full samples, which overrule them."""
    for listed in _documents(archive, summaries):
        yield from listed
    for name in full:
        yield from _documents(archive, [name])


def _log(source: Source, header: dict[str, Any], samples: Iterable[dict[str, Any]]) -> Log:
    spec, scoring = section(header, "eval"), Scoring(source, header)
    blank = Attempt(
        task=str(spec.get("task") or "unnamed"),
        id="",
        place="",
        model=str(spec["model"]) if spec.get("model") else None,
    )
    found: dict[_Key, Attempt] = {}
    for sample in samples:  # One that was run again is recorded again, and the later counts.
        key = str(sample["id"]), int(sample.get("epoch", 1))
        label, scores = str(sample.get("uuid") or key[1]), scoring.scores(sample)
        found[key] = replace(
            blank, id=key[0], attempt=label, scores=scores, **_asked(sample, source)
        )
    by_id = {name: attempt for (name, _), attempt in found.items()}
    planned = _planned(header, list(by_id), source.name)
    absent = {
        (name, epoch): replace(
            by_id.get(name, blank), id=name, attempt=str(epoch), scores={}, ran=name in by_id
        )
        for name, epoch in planned
        if (name, epoch) not in found
    }
    everything = dict.fromkeys(planned, blank) | found | absent  # In the plan's order.
    repeated = any(epoch != 1 for _, epoch in everything)
    attempts = [
        replace(attempt, place=quoted(name) + (f" (epoch {epoch})" if repeated else ""))
        for (name, epoch), attempt in everything.items()
    ]
    meanings, remarks = scoring.meanings(attempts)
    settings = [spec.get(key) or {} for key in _SETTINGS]
    run = Run(
        str(spec.get("task_id") or spec.get("run_id") or ""),
        str(spec.get("created") or ""),
        digest(*settings),
        variant=digest(spec.get("task_args") or {}, section(spec, "dataset").get("name")),
    )
    return Log(attempts, meanings, [*_notes(source, header, attempts, len(absent)), *remarks], run)


def _asked(sample: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """The question, whatever its id, its system prompt and the order of its choices."""
    given, choices = sample.get("input") or "", list(map(str, sample.get("choices") or []))
    messages = given if isinstance(given, list) else [{"content": given}]
    system = [_content(message) for message in messages if message.get("role") == "system"]
    asked = [_content(message) for message in messages if message.get("role") != "system"]
    lettered = {chr(ord("A") + index): choice for index, choice in enumerate(choices[:26])}
    target = sample.get("target") or []
    targets = [str(one) for one in (target if isinstance(target, list) else [target])]
    answers = sorted(lettered.get(one.strip(), one) for one in targets)
    setting = {key: sample.get(key) for key in ("files", "setup", "sandbox")} | {"system": system}
    metadata = dict(flatten(dict(section(sample, "metadata")), source.name, "metadata."))
    return {
        "question": digest(asked, answers, sorted(choices)) if given else None,
        "target": " | ".join(targets) or None,
        "metadata": metadata | {key: digest(value) for key, value in setting.items() if value},
    }


def _content(message: Mapping[str, Any]) -> list[Any]:
    content = message.get("content")
    parts = content if isinstance(content, list) else [{"text": content}]
    return [str(part["text"]).strip() if "text" in part else part for part in parts]


def _notes(source: Source, header: Any, attempts: list[Attempt], absent: int) -> Iterator[Remark]:
    name = Path(source.name).name
    if (status := header.get("status", "started")) != "success":
        yield Remark("unfinished", f"{name} did not finish: its status is {quoted(str(status))}.")
    if absent:
        yield Remark(
            "never-ran",
            f"{absent:,} of {len(attempts):,} planned samples are not in {name}, and count as "
            "missing.",
        )
    config, dataset = section(header, "eval", "config"), section(header, "eval", "dataset")
    shuffled = dataset.get("shuffled") or config.get("sample_shuffle") is not None
    if isinstance(config.get("limit"), int) and not shuffled:
        yield from limited(config["limit"], dataset.get("samples"))


def _planned(header: dict[str, Any], found: list[str], source: str) -> list[_Key]:
    """Every epoch of every sample that the run set out to score."""
    dataset, config = section(header, "eval", "dataset"), section(header, "eval", "config")
    names = list(dict.fromkeys([*map(str, dataset.get("sample_ids") or []), *found]))
    epochs = int(config.get("epochs") or 1)
    totals = header.get("total_samples"), section(header, "results").get("total_samples")
    count = -(-max(int(total or 0) for total in totals) // epochs)
    settled = dataset.get("sample_ids") or config.get("sample_id") is not None
    if not (count or settled or header.get("status") == "success"):  # Early versions.
        limit = config.get("limit")
        bounds = limit if isinstance(limit, list) else [limit]
        count = len(range(int(dataset.get("samples") or 0))[slice(*bounds)])
    if max(count, len(names)) * epochs > limits.LOG_ROWS:
        raise InputError(
            f"{source} plans more than {limits.LOG_ROWS:,} samples, which is the limit. "
            "Export its scores as CSV."
        )
    names += [f"(unrecorded {number})" for number in range(1, count - len(names) + 1)]
    return [(name, epoch) for epoch in range(1, epochs + 1) for name in names]


FORMAT = LogFormat(
    tool="Inspect",
    names=re.compile(r".+\.eval|\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d.*_.+_[0-9A-Za-z]{22}\.json"),
    opening=re.compile(rb'\{[^{]*"eval"\s*:\s*\{(?s:.*?)"task"\s*:'),
    json=_read_json,
    archive=_read_archive,
)
