"""The details that lighteval saves as Parquet, a file for each task, and its summary of them."""

import ast
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.logs import values as shared
from pacbayes._read.logs.facts import Meaning, Run
from pacbayes._read.logs.tables import Attempt, Log, LogFormat, Values
from pacbayes._read.logs.values import section
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source

_FILE_NAME = re.compile(r"details_(.+)_(\d{4}-\d\d-\d\dT[-0-9.]+)\.parquet")
# Up to 0.10 the document's fields stand beside the metrics, and at first all were saved as text.
_EARLY_FIELDS = {"example": "query", "specifics": "specific"} | {
    name: name for name in ("choices", "gold", "gold_index", "instruction")
}
_BINARY = re.compile(r"acc(_norm)?|q?p?em|pqem|extractive_match|maj@.*")


def _refuse_summary(source: Source, first: Any, values: Values, options: ReadOptions) -> None:
    if {"config_general", "results", "config_tasks"} <= section(first).keys():
        raise InputError(
            f"{source.name} is lighteval's summary, which has no scores for single questions. Run "
            "lighteval with --save-details, and give its folder or the details_*.parquet files."
        )


def _read(source: Source) -> Log:
    content = source.unpacked()
    scan = pl.scan_parquet(
        content if isinstance(content, Path) else io.BytesIO(content),
        glob=False,
        hive_partitioning=False,
    )
    names = scan.collect_schema().names()
    limits.check_cells(scan.select(pl.len()).collect().item(), limits.LOG_ROWS, source.name)
    key = "metric" if "metric" in names else "metrics"
    rows = scan.select(name for name in names if name in (key, "doc", *_EARLY_FIELDS)).collect()
    named = _FILE_NAME.fullmatch(Path(source.path).name)
    task, date = named.groups() if named else ("", "")
    model, summary = _run(source, date)
    attempts = [
        _attempt(source, row, key, number, task, model)
        for number, row in enumerate(rows.iter_rows(named=True))
    ]
    task, meanings, notes = attempts[0].task if attempts else task, {}, []
    for name in dict.fromkeys(name for attempt in attempts for name in attempt.scores):
        metric = name.removeprefix(f"{key}.")
        mean = shared.mean_of(attempt.scores.get(name) for attempt in attempts)
        reported = section(summary, "results", task).get(metric)
        meanings[name] = _meaning(metric, summary, task, shared.agrees(reported, mean))
        if not meanings[name].problem:
            notes += shared.differing(source, name, reported, mean)
    return Log(attempts, meanings, notes, Run(date, date))


def _run(source: Source, date: str) -> tuple[str | None, Any]:
    """From details/MODEL/DATE/, and results/MODEL/results_DATE.json."""
    path = shared.location(source)
    root = next((one for one in path.parents if one.name == "details"), None) if path else None
    if path is None or root is None or not date or path.parent.name != date:
        return None, None
    model = path.parent.parent.relative_to(root)
    summary = shared.side_file(root.parent / "results" / model / f"results_{date}.json")
    return str(section(summary, "config_general").get("model_name") or model.as_posix()), summary


def _attempt(
    source: Source, row: dict[str, Any], key: str, number: int, task: str, model: str | None
) -> Attempt:
    scores, doc = row[key], row.get("doc")
    if doc is None:
        doc = {field: row.get(name) for name, field in _EARLY_FIELDS.items()}
    if isinstance(scores, str):
        scores = _literal(scores)
        doc |= {field: _literal(doc[field] or "[]") for field in ("choices", "gold", "gold_index")}
    choices, right = list(doc.get("choices") or []), doc.get("gold_index")
    indices: list[Any] = right if isinstance(right, list) else [right]
    golds = [choices[i] for i in indices if i in range(len(choices))] or doc.get("gold") or []
    query = str(doc.get("query") or "").removeprefix(doc.get("instruction") or "").strip()
    name = str(doc.get("id") or number)
    content = query, sorted(map(str, golds)), sorted(map(str, choices))
    return Attempt(
        task=task or str(doc.get("task_name") or "unnamed"),
        id=name,
        place=f"{name} (row {number + 1})",
        scores={f"{key}.{metric}": value for metric, value in (scores or {}).items()},
        model=model,
        question=shared.digest(*content) if query or choices else None,
        target=" | ".join(map(str, golds)) or None,
        metadata=shared.scalars(row.get("doc") or row, "doc." if "doc" in row else "", source),
    )


def _literal(text: str) -> Any:
    """Python's text for a value. What is no literal, such as an object, becomes a list."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("np.") and node.args:
            node = node.args[0]
        try:
            return ast.literal_eval(node)
        except ValueError:
            return None if ast.unparse(node) == "nan" else [ast.unparse(node)]

    parsed = ast.parse(text, mode="eval").body
    if isinstance(parsed, ast.Dict):
        return {value(k): value(v) for k, v in zip(parsed.keys, parsed.values, strict=True) if k}
    return value(parsed)


def _meaning(metric: str, summary: Any, task: str, is_mean: bool) -> Meaning:
    tasks = section(summary, "config_tasks")
    config = section(tasks, task) or section(tasks, task.rpartition("|")[0])
    setting: Mapping[str, Any] = {}
    for one in config.get("metrics") or config.get("metric") or []:
        names = section(one).get("metric_name")
        if metric in (names if isinstance(names, list) else [names]):
            setting = one
    direction, how = (
        section(setting, key).get(metric, setting.get(key))
        for key in ("higher_is_better", "corpus_level_fn")
    )
    direction = direction if isinstance(direction, bool) else None
    if how in (None, "mean") or (is_mean and how not in ("max", "min")):
        return Meaning(direction, binary=bool(_BINARY.fullmatch(metric)))
    return shared.aggregated(how, direction)


FORMAT = LogFormat(
    tool="lighteval",
    names=_FILE_NAME,
    json=_refuse_summary,
    parquet=_read,
    columns=({"doc", "metric", "model_response"}, {"example", "metrics", "predictions"}),
)
