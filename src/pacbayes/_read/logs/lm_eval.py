"""Sample logs of lm-evaluation-harness 0.4: one line for each document and filter.

What the scores mean, and which model gave them, is only in the summary beside them.
"""

import glob
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._read.logs import values as shared
from pacbayes._read.logs.facts import Meaning, Run
from pacbayes._read.logs.tables import Attempt, Log, LogFormat, Values
from pacbayes._read.logs.values import section
from pacbayes._read.names import fold, listing
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._remarks import Remark, Sign

_FILE_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\d(?:T[-0-9]+(?:\.\d+)?)?)\.jsonl(?:\.gz)?")
# Early versions do not list their metrics, which are then all the keys but these.
_NOT_METRICS = frozenset(
    {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "task"}
    | {"task_name", "doc_hash", "prompt_hash", "target_hash"}
)
_BINARY = {"acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match", "em"}
_LOWER_IS_BETTER = {"wer", "cer", "ter", "brier_score", "likelihood_diff", "pct_stereotype"}
_MODEL_KEYS = ("peft", "delta", "pretrained", "model", "path", "engine")
_NO_PART_OF_MODEL = {"batch_size", "device", "num_concurrent", "max_retries", "trust_remote_code"}


def _read(source: Source, first: Any, values: Values, options: ReadOptions) -> Log | None:
    if _is_summary(first):
        if not (samples := section(first, "samples")):
            raise InputError(
                f"{source.name} is lm-eval's summary, which has no scores for single documents. "
                "Run lm-eval with --log_samples, and give its folder or the samples_*.jsonl files."
            )
        records = [(1, {**one, "task": task}) for task, own in samples.items() for one in own]
        return _log(source, records, first, "", "", options)
    record = first[0] if isinstance(first, list) and first else first
    if not (isinstance(record, dict) and "doc_id" in record):
        return None
    if not (_lists_metrics(record) or "filtered_resps" in record):
        return None
    lines = ((line, one) for line, v in values for one in (v if isinstance(v, list) else [v]))
    return _log(source, lines, *_summary_beside(source), options)


def _is_summary(document: Any) -> bool:
    return isinstance(document, dict) and {"results", "configs", "n-shot"} <= document.keys()


def _lists_metrics(record: dict[str, Any]) -> bool:
    metrics = record.get("metrics")
    return isinstance(metrics, list) and all(isinstance(name, str) for name in metrics)


def _summary_beside(source: Source) -> tuple[Mapping[str, Any], str, str]:
    """The summary, the task and the run's date, as far as the files' names show them."""
    name, path = Path(source.path).name, shared.location(source)
    if named := _FILE_NAME.fullmatch(name):
        beside = path.parent.glob(f"*_{glob.escape(named[2])}.json") if path else ()
        for one in sorted(beside, key=lambda one: (not one.name.startswith("results_"), one)):
            summary = shared.side_file(one)
            if isinstance(summary, dict) and summary.keys() & {"model_name", "results", "configs"}:
                return summary, named[1], named[2]
        return {}, named[1], named[2]
    # Up to 0.4.2 the name is the model's arguments and the task, and the summary has no date.
    try:
        summary = shared.side_file(path.with_name("results.json")) if path else None
    except InputError:  # Any program may have written a file of that name.
        summary = None
    arguments = re.sub("[/=]", "__", str(section(summary, "config").get("model_args")))
    task = name.removeprefix(f"{arguments}_").removesuffix(".jsonl")
    return (summary, task, "") if task in section(summary, "configs") else ({}, "", "")


def _log(
    source: Source, records: Values, summary: Any, task: str, date: str, options: ReadOptions
) -> Log:
    model, settings = _model(summary)
    by_task: dict[str, dict[str, list[Attempt]]] = {}
    seen = Counter[tuple[str | None, str]]()
    for line, record in records:
        attempt = _attempt(source, record, line, task, model)
        name = record.get("filter")
        if name is None:  # Up to 0.4.5, a document's lines follow the order of the filters.
            seen[attempt.sample, attempt.task] += 1
            name = _filter_at(seen[attempt.sample, attempt.task], summary, attempt.task)
        by_task.setdefault(attempt.task, {}).setdefault(str(name), []).append(attempt)
    attempts, meanings, notes, used = [], dict[str, Meaning](), list[Remark](), ""
    for name, by_filter in by_task.items():
        chosen, wanted = _choose_filter(list(by_filter), options.filter, source.name)
        used = chosen if wanted else used
        own = _under(chosen, by_filter)
        notes += _notes(source, summary, own, chosen if len(by_filter) > 1 else None)
        if options.filter is not None and not wanted:
            text = f"Tasks that have only the filter {chosen!r} were read under it."
            notes.append(Remark("other-filter", text))
        whole = len(own) >= (section(summary, "n-samples", name).get("effective") or 0)
        for metric in dict.fromkeys(key for attempt in own for key in attempt.scores):
            mean = shared.mean_of(attempt.scores.get(metric) for attempt in own)
            reported = section(summary, "results", name).get(f"{metric},{chosen}")
            meaning = _meaning(metric, summary, name, shared.agrees(reported, mean))
            if whole and not meaning.problem:
                notes += shared.differing(source, metric, reported, mean)
            meanings[metric] = _for_both(meanings.get(metric, meaning), meaning)
        attempts += own
    shots = str(section(summary, "n-shot").get(task))
    return Log(attempts, meanings, notes, Run(date, date, settings, used, variant=shots))


def _attempt(source: Source, record: Any, line: int, task: str, model: str | None) -> Attempt:
    """Only the file's name tells the task. Without it, the document's hash keeps tasks apart."""
    if not isinstance(record, dict) or "doc_id" not in record:
        raise InputError(
            f"{source.name}, line {line}: the record has no doc_id, unlike the rest of this "
            "lm-eval log. Remove it."
        )
    metrics = record["metrics"] if _lists_metrics(record) else None
    if metrics is None:
        metrics = [key for key in record if key not in _NOT_METRICS]
    task = str(record.get("task_name") or record.get("task") or task)
    hashed = str(record.get("doc_hash") or "")
    suffix = f"#{hashed[:12]}" if hashed and not task else ""
    if not hashed and record.get("doc"):  # As later versions compute it.
        text = json.dumps(record["doc"], indent=2, ensure_ascii=False)
        hashed = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return Attempt(
        task=task or "unnamed",
        id=str(record["doc_id"]),
        sample=f"{task}/{record['doc_id']}{suffix}",
        place=f"{record['doc_id']!r} (line {line})",
        scores={name: record.get(name) for name in metrics},
        model=model,
        question=f"q{hashed}" if hashed else None,
        target=None if record.get("target") is None else str(record["target"]),
        metadata=shared.scalars(record.get("doc"), "doc.", source),
    )


def _filter_at(number: int, summary: Any, task: str) -> str:
    listed = section(summary, "configs", task).get("filter_list") or []
    reported = [key.partition(",")[2] for key in section(summary, "results", task) if "," in key]
    names = [one["name"] for one in listed] or list(dict.fromkeys(reported))
    return str(names[number - 1] if number <= len(names) else number)


def _choose_filter(filters: list[str], wanted: str | None, source: str) -> tuple[str, bool]:
    """The filter to read, and whether it is one that was asked for."""
    for name in [] if wanted is None else [wanted, *wanted.split(",")]:
        alike = [one for one in filters if fold(one) == fold(name)]
        if alike:
            return name if name in alike else alike[0], True
        if name.isdecimal() and 1 <= int(name) <= len(filters):
            return filters[int(name) - 1], True
    if len(filters) == 1:
        return filters[0], filters == ["1"] and wanted == "none"
    if wanted is not None:
        raise InputError(f"{source} has no filter {wanted!r}. Its filters are {listing(filters)}.")
    unnamed = " This version names them only in the summary, so they are numbered here."
    raise InputError(
        f"{source} scores each document under several filters: {listing(filters)}."
        f"{unnamed if filters[-1].isdecimal() else ''} Choose one with --filter."
    )


def _under(chosen: str, by_filter: Mapping[str, list[Attempt]]) -> list[Attempt]:
    """The filter's attempts. A document that only other filters have is missing."""
    scored = {attempt.sample for attempt in by_filter[chosen]}
    lacking = {a.sample: a for rest in by_filter.values() for a in rest if a.sample not in scored}
    return [*by_filter[chosen], *(replace(attempt, scores={}) for attempt in lacking.values())]


def _notes(
    source: Source, summary: Any, attempts: Sequence[Attempt], chosen: str | None
) -> Iterator[Remark]:
    name, count = Path(source.name).name, len({attempt.sample for attempt in attempts})
    if chosen is not None:
        yield Remark("filter", f"Only the filter {chosen!r} was read.")
    if count < len(attempts):
        yield Sign(
            "repeated-documents",
            f"Some documents occur more than once in {name}. If it joins the logs of different "
            "models, the certificate holds for none of them.",
        )
    sizes = section(summary, "n-samples", attempts[0].task)
    if isinstance(planned := sizes.get("effective"), int) and count < planned:
        yield Sign(
            "documents-lacking",
            f"{name} holds {count:,} of the {planned:,} documents that its summary counts. Unless "
            "the others were left out at random, the certificate may be false.",
        )
    elif section(summary, "config").get("limit"):
        yield from shared.limited(count, sizes.get("original"))


def _meaning(metric: str, summary: Any, task: str, is_mean: bool) -> Meaning:
    listed = section(summary, "configs", task).get("metric_list") or []
    setting: Mapping[str, Any] = next((one for one in listed if one.get("metric") == metric), {})
    direction = section(summary, "higher_is_better", task).get(metric)
    if not isinstance(direction, bool):
        direction = setting.get("higher_is_better")
    if not isinstance(direction, bool):
        direction = False if metric in _LOWER_IS_BETTER else None
    how = setting.get("aggregation") or ("perplexity" if metric == "perplexity" else "mean")
    if how in ("perplexity", "weighted_perplexity", "bits_per_byte") or metric == "perplexity":
        return shared.LOG_LIKELIHOOD
    if "bypass" in (metric, how):
        return Meaning(problem="stands in for a score that was never computed", has_mean=False)
    if how in ("mean", "nanmean") or (is_mean and how != "median"):
        return Meaning(direction, binary=metric in _BINARY)
    return shared.aggregated(how, direction)


def _for_both(first: Meaning, second: Meaning) -> Meaning:
    if first.higher_is_better != second.higher_is_better:
        return Meaning(problem="is better when high in one task, and when low in another")
    return second if second.problem else first


def _model(summary: Any) -> tuple[str | None, str]:
    """Its name, with its revision since checkpoints share a name, and its other arguments."""
    given = section(summary, "config").get("model_args") or {}
    if isinstance(given, str):
        given = dict(part.partition("=")[::2] for part in given.split(","))
    name = summary.get("model_name") or next((given[k] for k in _MODEL_KEYS if k in given), None)
    if name and given.get("revision", "main") != "main":
        name = f"{name}@{given['revision']}"
    kept = {key: str(value) for key, value in given.items() if key not in _NO_PART_OF_MODEL}
    return str(name) if name else None, shared.digest(kept)


FORMAT = LogFormat(
    tool="lm-eval",
    names=_FILE_NAME,
    opening=re.compile(rb'(?:\[\s*)?\{\s*"doc_id"(?s:.*?)"(?:arguments|filtered_resps|metrics)"'),
    json=_read,
)
