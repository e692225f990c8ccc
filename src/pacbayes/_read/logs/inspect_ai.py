"""Logs of Inspect 0.3: a JSON document, or an .eval archive of them.

A log names its reducers, but not their thresholds, nor how a custom value_to_float reads a grade.
So whatever the log reports is computed again, to see that it is understood.
"""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from zipfile import ZipFile

import numpy as np

from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._errors import InputError, listing, quoted
from pacbayes._numerics import Floats, Ints
from pacbayes._read import limits, logs
from pacbayes._read.logs import Attempt, Extent, Log, Meaning, Setup, digest_of, section
from pacbayes._read.records import Values
from pacbayes._read.source import ReadOptions, Source, open_archive, unzipped
from pacbayes._read.table import Table
from pacbayes._remarks import Remark

FILE_NAME = re.compile(r".+\.eval|\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d.*_.+_[0-9A-Za-z]{22}\.json")
OPENING = re.compile(rb'\{[^{]*"eval"\s*:\s*\{(?s:.*?)"task"\s*:')
_HEADERS = ("header.json", "_journal/start.json")  # The first is written when the run ends.
# As Inspect's value_to_float has them. It scores any other word 0; here that word is refused.
_GRADES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = {"accuracy", "mean"}
_SPREADS = {"stderr", "bootstrap_stderr", "bootstrap_std", "std", "var", "ci", "ci_wilson"}
_BUDGETS = [f"{kind}_limit" for kind in ("message", "token", "turn", "time", "working", "cost")]

_Object = dict[str, Any]


def read_json(source: Source, first: Any, values: Values, options: ReadOptions) -> Table | None:
    """The table of a log in JSON. None for any other file."""
    if not ("task" in section(first, "eval") or (section(first, "eval") and "samples" in first)):
        return None
    if len(list(islice(values, 2))) > 1:
        raise InputError(f"{source.name} holds several logs. Give each as a file of its own.")
    return _table(source, first, first.get("samples") or [])


def read_archive(source: Source) -> Table | None:
    """The table of an .eval file. None for any other zip archive."""
    with open_archive(source) as archive:
        names = dict.fromkeys(archive.namelist())
        if not (headers := [name for name in _HEADERS if name in names]):
            return None
        header = json.loads(unzipped(archive, headers[0]))
        if "reductions.json" in names:
            header["reductions"] = json.loads(unzipped(archive, "reductions.json"))
        return _table(source, header, _samples(archive, names))


def _samples(archive: ZipFile, names: dict[str, None]) -> Iterator[_Object]:
    """One at a time: the summaries of those that have no member, and then the members."""

    def load(name: str) -> Any:
        return json.loads(unzipped(archive, name))

    journal = (name for name in names if re.fullmatch(r"_journal/summaries/\d+\.json", name))
    lists = {"summaries.json"} & names.keys() or sorted(journal, key=lambda n: (len(n), n))
    for sample in (sample for name in lists for sample in load(name)):
        if f"samples/{sample['id']}_epoch_{sample.get('epoch')}.json" not in names:
            yield sample
    attachments: dict[str, list[str]] = {}
    for name in names:
        if part := re.fullmatch(r"(samples/.+)/attachments/(\d+)\.json", name):
            attachments.setdefault(part[1], []).append(part[2])
    for name in names:
        if not (member := re.fullmatch(r"(samples/.+_epoch_\d+)(/sample)?\.json", name)):
            continue
        sample, folder = load(name), member[1]
        if f"{folder}/metadata.json" in names:  # A chunked sample has a folder of its own.
            sample["metadata"] = load(f"{folder}/metadata.json")
        if member[2] and "attachment://" in str(sample.get("input")):
            starts = sorted(attachments.get(folder, []), key=int)
            texts = (text for n in starts for text in load(f"{folder}/attachments/{n}.json"))
            sample["attachments"] = {str(index): text for index, text in enumerate(texts)}
        yield sample


def _table(source: Source, header: _Object, samples: Iterable[_Object]) -> Table:
    spec, config = section(header, "eval"), section(header, "eval", "config")
    task, model = str(spec.get("task") or "unnamed"), spec.get("model") and str(spec["model"])
    scoring, recorded = _Scoring(header), dict[tuple[str, int], Attempt]()
    repeated = " (epoch {})" if (config.get("epochs") or 1) > 1 else ""
    for sample in samples:  # One that was run again is recorded again, and the later counts.
        name, epoch = str(sample["id"]), int(sample.get("epoch", 1))
        question, target, metadata = _asked(sample)
        facts = f"{task}/{name}", task, model, question, name, str(sample.get("uuid") or epoch)
        place, scores = quoted(name) + repeated.format(epoch), scoring.scores(sample)
        recorded[name, epoch] = Attempt(*facts, True, target, place, scores, metadata)
    by_id = {name: attempt for (name, _), attempt in recorded.items()}
    planned = _planned(header, list(by_id), source.name)
    absent = {}
    for name, epoch in (key for key in planned if key not in recorded):
        blank = Attempt(f"{task}/{name}", task, model, None, name, "", False, None, "", {}, {})
        place = quoted(name) + repeated.format(epoch)
        absent[name, epoch] = by_id.get(name, blank)._replace(
            attempt=str(epoch), place=place, scores={}
        )
    everything = recorded | absent
    attempts = [everything[key] for key in dict.fromkeys([*planned, *recorded])]
    notes, dataset = [], section(spec, "dataset")
    if (status := header.get("status", "started")) != "success":
        notes.append(Remark("unfinished", f"A log did not finish: its status is {status!r:.30}."))
    if absent:
        text = f"{len(absent):,} of a log's {len(attempts):,} planned samples are not in it"
        notes.append(Remark("never-ran", f"{text}, and count as missing."))
    if scoring.edited:
        text = f"Samples with edited scores: {len(scoring.edited):,}."
        notes.append(Remark("edited-scores", text))
    seed = config.get("sample_shuffle")  # 0 is a seed.
    shuffled = dataset.get("shuffled") or not (seed is None or seed is False)
    size, in_order = dataset.get("samples"), not shuffled
    if config.get("sample_id"):  # Their numbers alone can show that these were not drawn.
        in_order &= all(map(str.isdecimal, by_id)) and logs.lie_together(by_id, size)
    extent = Extent(len(by_id), size, in_order)
    run, started = str(spec.get("task_id") or spec.get("run_id") or ""), str(spec.get("created"))
    setups = {(model, task): Setup.of(model, task, *_settings(header))}
    log = Log("Inspect", scoring.meanings(attempts), setups, run, started, extents={task: extent})
    return logs.log_table(source, log, attempts, notes)


def _settings(header: _Object) -> tuple[_Object, _Object, _Object]:
    """Those of the whole run, the task's arguments, and what the task then ran with."""
    spec, plan = section(header, "eval"), section(header, "plan")
    of_run = section(spec, "model_args") | section(spec, "model_generate_config")
    of_run |= {"solver": _short(spec.get("solver") or ""), "solver_args": spec.get("solver_args")}
    of_run |= {role: section(m).get("model") for role, m in section(spec, "model_roles").items()}
    steps = [(_short(step.get("solver")), step.get("params")) for step in plan.get("steps") or []]
    of_task = section(plan, "config") | {key: section(spec, "config").get(key) for key in _BUDGETS}
    of_task |= {"plan": "+".join(name for name, _ in steps)}
    for number, (name, params) in enumerate(steps):
        of_task[name if name not in of_task else f"{name}{number}"] = params
    arguments = {"data": section(spec, "dataset").get("name")} | section(spec, "task_args")
    return of_run, arguments, of_task


def _asked(sample: _Object) -> tuple[str | None, str | None, _Object]:
    """The question, its target and its metadata.

    The question is the same whatever its id, its system prompt and the order of its choices.
    """
    given, choices = sample.get("input") or "", list(map(str, sample.get("choices") or []))
    attached, asked, system = section(sample, "attachments"), list[Any](), list[Any]()

    def resolved(value: Any) -> Any:
        is_reference = isinstance(value, str) and value.startswith("attachment://")
        return attached.get(value.removeprefix("attachment://"), value) if is_reference else value

    for message in given if isinstance(given, list) else [{"content": given}]:
        content, into = message.get("content"), system if message.get("role") == "system" else asked
        for part in content if isinstance(content, list) else [{"text": content}]:
            if (text := part.get("text")) is None:
                into.append(sorted((k, resolved(v)) for k, v in part.items()))
            else:
                into.append(str(resolved(text)).strip())
    target = sample.get("target") or []
    targets = list(map(str, target if isinstance(target, list) else [target]))
    lettered = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", choices, strict=False))
    answers = sorted(lettered.get(answer.strip(), answer) for answer in targets)
    setting = {k: digest_of(sample[k]) for k in ("files", "setup", "sandbox") if sample.get(k)}
    setting |= {"system": digest_of(system)} if system else {}
    question = logs.digest(str((asked, answers, sorted(choices)))) if given else None
    metadata = {"metadata": section(sample, "metadata")} | setting
    return question, " | ".join(targets) or None, metadata


def _planned(header: _Object, recorded: list[str], source: str) -> list[tuple[str, int]]:
    """Every epoch of every sample that the run set out to score."""
    dataset, config = section(header, "eval", "dataset"), section(header, "eval", "config")
    names = list(dict.fromkeys([*map(str, dataset.get("sample_ids") or []), *recorded]))
    epochs = int(config.get("epochs") or 1)
    totals = header.get("total_samples"), section(header, "results").get("total_samples")
    count = -(-max(int(total or 0) for total in totals) // epochs)
    settled = dataset.get("sample_ids") or config.get("sample_id") is not None
    if not (count or settled or header.get("status") == "success"):  # Early versions.
        limit = config.get("limit")
        bounds = limit if isinstance(limit, list) else [limit]
        count = len(range(int(dataset.get("samples") or 0))[slice(*bounds)])
    limits.check(max(count, len(names)) * epochs, limits.LOG_ROWS, "planned samples", source)
    names += [f"(unrecorded {number})" for number in range(1, count - len(names) + 1)]
    return [(name, epoch) for epoch in range(1, epochs + 1) for name in names]


class _Scoring:
    """Takes each sample's scores, and then says what they mean."""

    def __init__(self, header: _Object) -> None:
        self._header, self._results = header, section(header, "results").get("scores") or []
        defined = section(header, "eval").get("scorers") or []
        self._defined = {d.get("score_name") or _short(d["name"]): d for d in defined}
        self._scores_errors = section(header, "eval", "config").get("score_on_error")
        self._scorers: dict[str, str] = {}  # By column.
        self._graded: set[str] = set()  # The columns that hold more than right and wrong.
        self.edited: set[str] = set()

    def scores(self, sample: _Object) -> _Object:
        if sample.get("invalidation") or (sample.get("error") and not self._scores_errors):
            return {}
        scores = {}
        for scorer, score in section(sample, "scores").items():
            if section(score).get("history"):
                self.edited.add(str(sample["id"]))
            for name, value in _flat(scorer, section(score).get("value")):
                self._scorers[name], scores[name] = scorer, _grade(value)
                verdict = isinstance(value, bool | str) and scores[name] in (0, 1)
                if value == value and value is not None and not verdict:
                    self._graded.add(name)
        return scores

    def meanings(self, attempts: Sequence[Attempt]) -> dict[str, Meaning]:
        if not self._scorers and self._header.get("status") != "success":  # It failed early.
            return dict.fromkeys(self._defined, Meaning())
        ids = {name: code for code, name in enumerate(dict.fromkeys(a.id for a in attempts))}
        samples, meanings = np.array([ids[attempt.id] for attempt in attempts]), {}
        for name, scorer in self._scorers.items():
            values = np.array([_number(attempt.scores.get(name)) for attempt in attempts])
            partial = section(self._defined, scorer, "options").get("partial_credit")
            graded = partial or (name in self._graded and scorer != "exact")
            meaning = Meaning(binary=not graded, reducers=())
            for called in self._reducer_names(scorer):
                reducer = _fitted(called, values, samples, self._logged(name, called, ids))
                if isinstance(reducer, str):
                    meaning = replace(meaning, problem=reducer)
                    continue
                meaning = replace(meaning, reducers=(*meaning.reducers, reducer))
                mean = logs.mean_of(reducer.reduce(values, samples).tolist())
                complete = not (self.edited or np.isnan(values).any())
                meaning = _judged(meaning, name, self._metrics(name, called), mean, complete)
            meanings[name] = meaning
        return meanings

    def _results_of(self, scorer: str) -> list[_Object]:
        return [r for r in self._results if (r.get("scorer") or r.get("name")) == scorer]

    def _reducer_names(self, scorer: str) -> list[str]:
        used = dict.fromkeys(filter(None, (r.get("reducer") for r in self._results_of(scorer))))
        planned = section(self._header, "eval", "config").get("epochs_reducer") or "mean"
        return list(used or ([planned] if isinstance(planned, str) else planned))

    def _logged(self, name: str, reducer: str, ids: dict[str, int]) -> Floats:
        """Each sample's value as the log reduced it, or NaN."""
        logged, scorer = np.full(len(ids), np.nan), self._scorers[name]
        early = section(self._header, "results").get("sample_reductions")
        for entry in self._header.get("reductions") or early or []:
            if entry.get("scorer") == scorer and (entry.get("reducer") or "mean") == reducer:
                for sample in entry.get("samples") or []:
                    if (key := str(sample.get("sample_id"))) in ids and key not in self.edited:
                        value = dict(_flat(scorer, sample.get("value"))).get(name)
                        logged[ids[key]] = _number(_grade(value))
        return logged

    def _metrics(self, name: str, reducer: str) -> Iterator[tuple[str, _Object, Any]]:
        """A column's metrics, parameters and values: from the results, or else from the plan."""
        scorer = self._scorers[name]
        key = name[len(scorer) + 1 :]
        for result in self._results_of(scorer):
            metrics = section(result, "metrics") if result.get("reducer") in (None, reducer) else {}
            for label, metric in metrics.items():
                params = metric.get("params") or metric.get("options") or {}
                if result.get("name") == (key or scorer) or params.get("key") == key:
                    called = metric.get("group") or metric.get("name") or label
                    yield _short(called), params, metric.get("value")
        planned = section(self._header, "eval").get("metrics")
        planned = planned or section(self._defined, scorer).get("metrics") or []
        for entry in [] if self._results else planned if isinstance(planned, list) else [planned]:
            for metric in entry.get(key, []) if key else [entry] if "name" in entry else []:
                yield _short(metric["name"]), metric.get("options") or {}, None


def _judged(
    meaning: Meaning,
    name: str,
    metrics: Iterable[tuple[str, _Object, Any]],
    mean: float,
    complete: bool,
) -> Meaning:
    """The meaning of a column, given the metrics that the log takes of it."""
    others, has_mean = dict[str, None](), False
    for called, params, value in metrics:
        inner = section(params, "metric") or section(params, "agg")
        kind, options = _short(inner.get("name", called)), params | section(inner, "params")
        if kind.startswith("perplexity"):
            return logs.LOG_LIKELIHOOD
        if options.get("cluster"):
            meaning = replace(meaning, groups=f"metadata.{options['cluster']}")
        if kind in _MEANS and not any(key.endswith("to_float") for key in options):
            has_mean = True
            if params.get("all") == "groups":
                meaning = replace(meaning, strata=f"metadata.{params['group_key']}")
            if complete and not inner:
                meaning = logs.checked(meaning, name, value, mean)
        elif kind not in _SPREADS:
            has_mean |= logs.agrees(value, mean)
            others[f"{kind} with its own to_float" if kind in _MEANS else kind] = None
    if meaning.strata == meaning.groups:  # Groups weigh equally as it is.
        meaning = replace(meaning, strata=None)
    problem = f"is reported as {listing(list(others), 3)}, and not as its mean"
    return replace(meaning, problem=problem) if others and not has_mean else meaning


def _fitted(name: str, values: Floats, samples: Ints, logged: Floats) -> Reducer | str:
    """The reducer that gives the logged values, or else the problem."""
    try:
        reducer = Reducer.named(name.removeprefix("inspect_ai/"))
    except InputError:
        return f"has its epochs reduced by {quoted(name)}, which is not known here"
    if reducer.kind in ("mode", "majority"):  # They take no settings, and ties may fall either way.
        return reducer
    logged = np.where(np.bincount(samples, np.isnan(values)) > 0, np.nan, logged)

    def excess(threshold: float | None) -> Floats:
        reduced = replace(reducer, threshold=threshold).reduce(values, samples)
        found = np.nan_to_num(reduced - logged)
        return np.where(np.abs(found) > 1e-9 * np.maximum(1, np.abs(logged)), found, 0.0)

    threshold = 1.0 if reducer.counts else None
    if reducer.counts and excess(threshold).any():  # Fewer attempts succeed as it rises.
        levels = [*np.unique(values[~np.isnan(values)]).tolist(), math.inf]
        threshold = levels[bisect_left(levels[:-1], True, key=lambda at: excess(at).max() <= 0)]
    if excess(threshold).any():
        rule = "turned into numbers" if reducer == MEAN else f"reduced by {quoted(name)}"
        return f"was {rule} with settings that the log does not record, such as a value_to_float"
    return replace(reducer, threshold=threshold)


def _flat(name: str, value: Any) -> list[tuple[str, Any]]:
    """A score's values, under names such as "scorer.key" if it has several."""
    if not isinstance(value, dict):
        return [(name, value)]
    return [pair for key, inner in value.items() for pair in _flat(f"{name}.{key}", inner)]


def _short(name: Any) -> str:
    return str(name).rpartition("/")[2]


def _grade(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _GRADES.get(value, _ANSWERS.get(value.lower(), value))


def _number(value: Any) -> float:
    try:
        return number if math.isfinite(number := float(value)) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan
