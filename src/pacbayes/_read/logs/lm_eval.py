"""Sample logs of lm-evaluation-harness 0.4: one line for each document and filter.

What the scores mean, and which model gave them, is only in the summary beside them.
"""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse, zip_longest
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError, listing
from pacbayes._read import logs
from pacbayes._read.logs import Attempt, Extent, Log, Meaning, Setup, section
from pacbayes._read.names import fold
from pacbayes._read.records import Values, columns_of
from pacbayes._read.source import ReadOptions, Source
from pacbayes._read.table import Table
from pacbayes._remarks import Remark, Sign

FILE_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\d(?:T[-0-9]+(?:\.\d+)?)?)\.jsonl(?:\.gz)?")
OPENING = re.compile(rb'(?:\[\s*)?\{\s*"doc_id"(?s:.*?)"(?:arguments|filtered_resps|metrics)"')
# Early versions do not list their metrics, which are then all the keys but these.
_NO_METRIC = re.compile(r"doc(_id)?|target|arguments|(filtered_)?resps|filter|task(_name)?|.*_hash")
_BINARY = {"acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match", "em", "math_verify"}
_LOWER_IS_BETTER = {"wer", "cer", "ter", "brier_score", "likelihood_diff", "pct_stereotype"}
_MODEL_KEYS = ("peft", "delta", "pretrained", "model", "path", "engine")
_OF_RUN = ("system_instruction", "chat_template", "fewshot_as_multiturn")
_OF_TASK = ("description", "doc_to_text", "doc_to_choice", "gen_prefix")
_CHOICES = re.compile(
    r"(?i:.*(choices|options|endings|scenarios)(\.text)?|(choice|option|ending)_?([a-j]|\d+))|[A-J]"
)
_POINTER = re.compile(r"(?i)(.*[._])?(answer|gold|labels?|target|correct)_?(key|idx|index|letter)?")
_PLACE = re.compile(r"[\W\d]*(?:[A-Za-z]\W*)?")  # Of the right choice, such as (B), 2 or [0, 1].
_BOTH_WAYS = Meaning(problem="is better when high in one task, and when low in another")

_Record = tuple[int, dict[str, Any]]  # With its line.


def read_json(source: Source, first: Any, values: Values, options: ReadOptions) -> Table | None:
    """The table of a file of samples, or of results that hold them. None for any other file."""
    if {"results", "configs", "n-shot"} <= section(first).keys():
        if not (samples := section(first, "samples")):
            raise InputError(
                f"{source.name} is lm-eval's summary, which has no scores for single documents. "
                "Run lm-eval with --log_samples, and give its folder or the samples_*.jsonl files."
            )
        records = [(1, record | {"task": task}) for task in samples for record in samples[task]]
        return _table(source, records, first, "", "", options.filter)
    record = section(first[0] if isinstance(first, list) and first else first)
    if "doc_id" not in record or not (_listed(record) or "filtered_resps" in record):
        return None
    lines = ((line, r) for line, v in values for r in _as_list(v))
    return _table(source, lines, *_summary_beside(source), options.filter)


def _listed(record: dict[str, Any]) -> bool:
    metrics = record.get("metrics")
    return isinstance(metrics, list) and set(map(type, metrics)) <= {str}


def _summary_beside(source: Source) -> tuple[Any, str, str]:
    """The summary, the task and the run's date, as far as the files' names show them."""
    name, path = Path(source.path).name, logs.location(source)
    if named := FILE_NAME.fullmatch(name):
        beside = path.parent.glob(f"*_{glob.escape(named[2])}.json") if path else ()
        ordered = sorted(beside, key=lambda path: (not path.name.startswith("results_"), path))
        documents = map(section, map(logs.side_file, ordered))
        summaries = (d for d in documents if d.keys() & {"model_name", "results", "configs"})
        return next(summaries, {}), named[1], named[2]
    # Up to 0.4.2 the name is the model's arguments and the task, and the summary has no date.
    summary = None
    with suppress(InputError):  # Any program may have written a file of that name.
        summary = logs.side_file(path and path.with_name("results.json"))
    arguments = re.sub("[/=]", "__", str(section(summary, "config").get("model_args")))
    task = name.removeprefix(f"{arguments}_").removesuffix(".jsonl")
    return (summary, task, "") if task in section(summary, "configs") else ({}, "", "")


def _table(
    source: Source, records: Values, summary: Any, task: str, date: str, wanted: str | None
) -> Table:
    by_task, seen = dict[str, dict[str, list[_Record]]](), Counter[object]()
    for line, record in records:
        if not isinstance(record, dict) or "doc_id" not in record:
            raise InputError(f"{source.name}, line {line}: the record has no doc_id. Remove it.")
        name = record.get("task_name") or record.get("task") or task
        if (used := record.get("filter")) is None:  # Up to 0.4.5, the lines follow the filters.
            seen[key := (name, record["doc_id"], record.get("doc_hash"))] += 1
            used = _filter_at(seen[key], summary, name)
        record["arguments"] = record["resps"] = record["filtered_resps"] = None  # They are large.
        by_task.setdefault(name, {}).setdefault(used, []).append((line, record))
    attempts, meanings, notes, setups = list[Attempt](), dict[str, Meaning](), list[Remark](), {}
    unmet, extents = wanted, {}
    for name, by_filter in by_task.items():
        used, is_wanted = _chosen_filter(list(by_filter), wanted, source.name)
        unmet = None if is_wanted else unmet
        if len(by_filter) > 1 or not (is_wanted or wanted is None):
            notes.append(Remark("filter", f"Only the filter {used!r} was read."))
        setup = _setup(summary, name)
        setups[setup.model, name or "unnamed"] = setup
        chosen = _under(used, by_filter)
        fields = columns_of([{"doc": record.get("doc")} for _, record in chosen], source.name)
        rows = _attempts(chosen, _questions(chosen, fields), name, setup.model)
        notes += _signs(summary, name, rows)
        ids, size = {row.id for row in rows}, section(summary, "n-samples", name).get("original")
        extents[name or "unnamed"] = Extent(len(ids), size, logs.lie_together(ids, size))
        for metric in dict.fromkeys(key for row in rows for key in row.scores):
            mean = logs.mean_of([row.scores.get(metric) for row in rows])
            meaning = _meaning(metric, summary, name, used, mean)
            other = meanings.setdefault(metric, meaning)
            if other.higher_is_better != meaning.higher_is_better:
                meaning = _BOTH_WAYS
            if not other.problem and (meaning.problem or meaning.sign):
                meanings[metric] = meaning
        attempts += rows
    log = Log("lm-eval", meanings, setups, date, date, unmet, extents)
    return logs.log_table(source, log, attempts, notes, fields if len(by_task) == 1 else None)


def _under(used: str, by_filter: dict[str, list[_Record]]) -> list[_Record]:
    """The filter's records. A document that only other filters have is missing."""
    scored = {record["doc_id"] for _, record in by_filter[used]}
    others = (item for name in by_filter if name != used for item in by_filter[name])
    lacking: dict[object, _Record] = {
        r["doc_id"]: (n, r | {"metrics": []}) for n, r in others if r["doc_id"] not in scored
    }
    return [*by_filter[used], *lacking.values()]


def _attempts(
    records: Sequence[_Record], questions: Sequence[str | None], task: str, model: str | None
) -> list[Attempt]:
    attempts, seen = [], dict[str, int]()
    for (line, record), question in zip(records, questions, strict=True):
        name, metrics, target = str(record["doc_id"]), record.get("metrics"), record.get("target")
        if not isinstance(metrics, list):
            metrics = [key for key in record if not _NO_METRIC.fullmatch(key)]
        # Only the file's name tells the task. Without it, the content keeps tasks apart.
        sample = f"{task}/{name}" if task else f"/{name}#{question}"
        seen[sample] = count = seen.get(sample, 0) + 1
        facts = sample, task or "unnamed", model, question, name, str(count), True
        scores, place = {key: record.get(key) for key in metrics}, f"{name} (line {line})"
        target = None if target is None else str(target)
        attempts.append(Attempt(*facts, target, place, scores, {"doc": record.get("doc")}))
    return attempts


def _questions(records: Sequence[_Record], fields: dict[str, list[Any]]) -> list[str | None]:
    """A digest of each document's fields, whatever the order of its choices.

    The log's own doc_hash will not do. It is taken after a task has shuffled the choices, and
    from an image's address in memory.
    """
    fields = {name.removeprefix("doc."): fields[name] for name in sorted(fields) if name != "doc"}
    if not fields:
        return [record.get("doc_hash") and f"q{record['doc_hash']}" for _, record in records]
    blank = [""] * len(records)
    choices, pointers, others = list[Iterable[str]]([blank]), [blank], list[Iterable[str]]([blank])
    for name, values in fields.items():
        if _CHOICES.fullmatch(name) and list in set(map(type, values)):
            choices += (map(str, c) for c in zip_longest(*map(_as_list, values), fillvalue=""))
        elif _POINTER.fullmatch(name):
            pointers.append(list(map(str, values)))
        else:
            (choices if _CHOICES.fullmatch(name) else others).append(map(str, values))
    questions: list[str | None] = []
    rows = (zip(*columns, strict=True) for columns in (others, choices, pointers))
    for (_, record), texts, offered, answers in zip(records, *rows, strict=True):
        stem, lettered = logs.unlettered("\n".join(texts))
        if len(options := {*offered, *lettered}) > 1:
            answers = tuple(filterfalse(_PLACE.fullmatch, answers))
        text = "\0".join([stem, *sorted(options), *answers])
        text = re.sub(r" at 0x\w+", f" {record['doc_id']}", text) if " at 0x" in text else text
        questions.append(logs.digest(text))
    return questions


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _filter_at(number: int, summary: Any, task: str) -> str:
    listed = section(summary, "configs", task).get("filter_list") or []
    reported = [key.partition(",")[2] for key in section(summary, "results", task) if "," in key]
    names = [entry["name"] for entry in listed] or list(dict.fromkeys(reported))
    return str(names[number - 1] if number <= len(names) else number)


def _chosen_filter(filters: list[str], wanted: str | None, source: str) -> tuple[str, bool]:
    """The filter to read, and whether it is one that was asked for."""
    known = {str(number): name for number, name in enumerate(filters, 1)}
    known |= {fold(name): name for name in filters} | {name: name for name in filters}
    for name in [] if wanted is None else [wanted, *wanted.split(",")]:
        if found := known.get(name) or known.get(fold(name)):
            return found, True
    if len(filters) == 1:
        return filters[0], filters == ["1"] and wanted == "none"
    if wanted is not None:
        raise InputError(f"{source} has no filter {wanted!r}. Its filters are {listing(filters)}.")
    unnamed = " This version names them only in the summary, so they are numbered here."
    raise InputError(
        f"{source} scores each document under several filters: {listing(filters)}."
        f"{unnamed if filters[-1].isdecimal() else ''} Choose one with --filter."
    )


def _signs(summary: Any, task: str, attempts: Sequence[Attempt]) -> list[Sign]:
    count, sizes = len({row.sample for row in attempts}), section(summary, "n-samples", task)
    if count < len(attempts):
        text = (
            "Some documents occur more than once in one log, as when the logs of several models "
            "are joined. Give each as a file of its own, beside its summary."
        )
        return [Sign("repeated-documents", text, "the repeats are attempts of one model")]
    if isinstance(planned := sizes.get("effective"), int) and count < planned:
        text = (
            f"A log holds {count:,} of the {planned:,} documents that its summary counts, so it "
            "was cut off. Copy it again, or run it again."
        )
        return [Sign("documents-lacking", text, "the documents that it lacks were lost at random")]
    return []


def _meaning(metric: str, summary: Any, task: str, used: str, mean: float) -> Meaning:
    listed = section(summary, "configs", task).get("metric_list") or []
    setting = section(next((entry for entry in listed if entry.get("metric") == metric), None))
    stated = section(summary, "higher_is_better", task).get(metric), setting.get("higher_is_better")
    usual = False if metric in _LOWER_IS_BETTER else None
    direction = next((value for value in stated if isinstance(value, bool)), usual)
    how = setting.get("aggregation") or "mean"
    if how in ("perplexity", "weighted_perplexity", "bits_per_byte") or metric == "perplexity":
        return logs.LOG_LIKELIHOOD
    if "bypass" in (metric, how):
        return Meaning(problem="stands in for a score that was never computed", has_mean=False)
    reported = section(summary, "results", task).get(f"{metric},{used}")
    if how in ("mean", "nanmean") or (logs.agrees(reported, mean) and how != "median"):
        return logs.checked(Meaning(direction, binary=metric in _BINARY), metric, reported, mean)
    return logs.aggregated(how, direction)


def _setup(summary: Any, task: str) -> Setup:
    """The model's name has its revision, since checkpoints share a name."""
    given = _arguments(section(summary, "config").get("model_args"))
    generation = _arguments(section(summary, "config").get("gen_kwargs"))
    name = summary.get("model_name") or next((given[k] for k in _MODEL_KEYS if k in given), None)
    if (revision := given.pop("revision", "main")) != "main" and name:
        name = f"{name}@{revision}"
    config, shots = section(summary, "configs", task), section(summary, "n-shot").get(task)
    of_run = given | generation | {key: summary.get(key) or None for key in _OF_RUN}
    of_task = section(config, "generation_kwargs") | {key: config.get(key) for key in _OF_TASK}
    arguments = {key: config.get(key) for key in ("dataset_name", "dataset_kwargs", "test_split")}
    of_task["shots"] = shots
    return Setup.of(str(name) if name else None, task, of_run, arguments, of_task)


def _arguments(given: Any) -> dict[str, Any]:
    """An object, or the text "a=1,b=2" that early versions record."""
    if isinstance(given, str):
        return dict(part.partition("=")[::2] for part in given.split(","))
    return dict(section(given))
