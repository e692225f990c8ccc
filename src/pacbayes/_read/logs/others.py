"""The logs of promptfoo, HELM and lighteval."""

import ast
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from pacbayes._errors import InputError, quoted
from pacbayes._read import limits, logs
from pacbayes._read.logs import Attempt, Extent, Log, Meaning, Setup, digest_of, section
from pacbayes._read.names import Names
from pacbayes._read.records import Values
from pacbayes._read.source import ReadOptions, Source
from pacbayes._read.table import Table
from pacbayes._read.typed import scanned
from pacbayes._remarks import Remark, Sign

_DETAILS = re.compile(r"details_(.+)_(\d{4}-\d\d-\d\dT[-0-9.]+)\.parquet")
FILE_NAME = re.compile(rf"per_instance_stats\.json(\.gz)?|{_DETAILS.pattern}")
OPENING = re.compile(rb'\{\s*"evalId"|\{[^\n]*"(?:promptIdx|gradingResult)"\s*:')

_Object = dict[str, Any]


def read_json(source: Source, first: Any, values: Values, options: ReadOptions) -> Table | None:
    """The table of promptfoo's results or HELM's statistics. None for any other file."""
    keys = section(first[0] if isinstance(first, list) and first else first).keys()
    if "adapter_spec" in keys or {"name", "count", "sum_squared"} <= keys:
        raise InputError(
            f"{source.name} is a file of HELM that has no scores for single questions. Give the "
            "run's folder, or its per_instance_stats.json."
        )
    if {"config_general", "results", "config_tasks"} <= keys:
        raise InputError(
            f"{source.name} is lighteval's summary, which has no scores for single questions. Run "
            "lighteval with --save-details, and give its folder or the details_*.parquet files."
        )
    if {"instance_id", "train_trial_index", "stats"} <= keys:
        return _helm(source, [e for _, v in values for e in (v if isinstance(v, list) else [v])])
    listed = (section(first, "results") or section(first)).get("results")
    record = listed[0] if isinstance(listed, list) and listed else first
    if not {"success", "score", "provider", "vars"} <= section(record).keys():
        return None
    lists = ([v] if record is first else (section(v, "results") or v)["results"] for _, v in values)
    return _promptfoo(source, first, [record for records in lists for record in records])


# promptfoo has a record for each test, provider and prompt.

_FATAL = (401, 403, 404, 501)  # promptfoo ends a run at these answers, and writes what it has.
_ABORTED = Sign(
    "run-aborted",
    "promptfoo ended a run early, as a provider refused it, and the file does not say how many "
    "tests were left. Run it again.",
    "the tests that ran stand for all of them",
)


def _promptfoo(source: Source, document: _Object, records: list[_Object]) -> Table:
    records.sort(key=lambda record: record.get("testIdx", 0))  # They come as they finish.
    config = section(document, "config")
    task = str(config.get("description") or "promptfoo")
    columns = [_column(record) for record in records]
    models = _promptfoo_models(document, list(dict.fromkeys(columns)))
    ids, repeats, attempts = dict[str, Any](), Counter[tuple[str, str]](), []
    for number, (record, column) in enumerate(zip(records, columns, strict=True)):
        test, model = section(record, "testCase"), models[column][0]
        given = {k: v for k, v in (test.get("vars") or record["vars"]).items() if k[:2] != "__"}
        question = digest_of(given or (test.get("description"), test.get("assert")))
        case = question + str(test.get("assert"))  # A repeat has a testIdx of its own.
        name = str(ids.setdefault(case, record.get("testIdx", len(ids))))
        repeats[model, case] += 1
        facts = f"{task}/{name}", task, model, question, name
        attempt = str(record.get("id") or repeats[model, case])
        named = {f"namedScores.{k}": v for k, v in section(record, "namedScores").items()}
        scores = {"success": record["success"], "score": record["score"]} | named
        scores = scores if _is_graded(record) else {}
        place = f"{record.get('testIdx', number)} of {model!r}"
        attempts.append(Attempt(*facts, attempt, True, None, place, scores, record))
    notes: list[Remark] = []
    if ungraded := sum(not attempt.scores for attempt in attempts):
        text = "have an error of the provider or the grader, or no assertion, and count as missing"
        notes.append(Remark("ungraded", f"{ungraded:,} results {text}."))
    tests = len(config["tests"]) if isinstance(config.get("tests"), list) else 0
    repeat = int(section(document, "runtimeOptions").get("repeat") or 1)
    lacking = range(len({record.get("testIdx", id(record)) for record in records}), tests * repeat)
    limits.check(len(lacking) * len(models), limits.LOG_ROWS, "planned samples", source.name)
    for number, (model, _) in product(lacking, models.values()):
        name = f"(unrecorded {number // repeat + 1})"
        known = f"{task}/{name}", task, model, None, name, str(number % repeat + 1)
        attempts.append(Attempt(*known, False, None, f"{name} of {model!r}", {}, {}))
    if lacking:
        text = f"{len(lacking):,} of the {lacking.stop:,} tests that a run planned have no result"
        notes.append(Remark("never-ran", f"{text}, and count as missing."))
    fatal = any(section(r, "response", "metadata", "http").get("status") in _FATAL for r in records)
    if fatal and not tests:
        notes.append(_ABORTED)
    meanings = {name: Meaning(True) for attempt in attempts for name in attempt.scores}
    setups = {(model, task): setup for model, setup in models.values()}
    extents = {}
    if tests and all(isinstance(test, dict) for test in config["tests"]):  # Not names of files.
        in_order = fatal or logs.lie_together(_places(records, config["tests"]), tests)
        extents[task] = Extent(len(ids), tests, in_order, lists_rest=True)
    log = Log("promptfoo", meanings, setups, str(document.get("evalId") or ""), extents=extents)
    return logs.log_table(source, log, attempts, notes)


def _places(records: list[_Object], tests: list[Any]) -> list[int]:
    """Where the tests that ran stand in their suite. No filter is recorded to say so."""
    suite = [section(test, "vars") for test in tests]
    ran, places = [section(record, "testCase", "vars") for record in records], []
    for names in set(map(frozenset, suite)):  # A test that ran also has the default variables.
        seen = {digest_of({name: given.get(name) for name in names}) for given in ran}
        alike = (at for at, own in enumerate(suite) if own.keys() == names)
        places += [at for at in alike if digest_of(suite[at]) in seen]
    return places


def _is_graded(record: _Object) -> bool:
    """promptfoo fails a test whose provider or grader broke, and passes one with no assertion."""
    result = section(record, "gradingResult")
    early = record.get("error") and not result  # A failed assertion also sets "error".
    crashed = record["failureReason"] == 2 if "failureReason" in record else early
    return not (crashed or result.get("reason") == "No assertions" or _grader_broke(result))


def _grader_broke(result: _Object) -> bool:
    parts = map(section, result.get("componentResults") or [])
    return bool(section(result, "metadata").get("graderError")) or any(map(_grader_broke, parts))


def _column(record: _Object) -> tuple[str, str, Any]:
    """A column of promptfoo's own table: a provider under one prompt."""
    provider, prompt = record["provider"], section(record, "prompt")
    if isinstance(provider, dict):
        provider = provider.get("label") or provider.get("id")
    label = prompt.get("label") or prompt.get("display") or ""
    return str(provider), str(label), record.get("promptIdx")


def _promptfoo_models(
    document: _Object, columns: list[tuple[str, str, Any]]
) -> dict[tuple[str, str, Any], tuple[str, Setup]]:
    """Each column's name in this file, and how it was run."""
    prompts = section(document, "results").get("prompts") or []
    providers = section(document, "config").get("providers")
    providers = list(map(section, providers if isinstance(providers, list) else [providers]))
    several, names = len({label for _, label, _ in columns}) > 1, {}
    for provider, label, index in columns:
        is_short = len(label) <= 40 and "\n" not in label
        shown = label if is_short else f"prompt {digest_of(label)[1:7]}"
        names[provider, label, index] = f"{provider} / {shown}" if several else provider
    counts, models = Counter(names.values()), {}
    for (provider, label, index), name in names.items():
        listed = isinstance(index, int) and index < len(prompts)
        # A provider may run under another id than it was given, and its columns follow each other.
        alike = [p for p in providers if provider == (p.get("label") or p.get("id"))]
        if len(alike) != 1 and listed:
            alike = providers[index * len(providers) // len(prompts) :]
        of_run = section(alike[0] if alike else None, "config")
        prompt = prompts[index] if listed else {}
        of_task = {"prompt": prompt.get("raw", label)} | section(prompt, "config")
        of_task |= {"run.column": index} if counts[name] > 1 else {}
        arguments = {"tests": section(document, "config").get("description")}
        setup = Setup.of(name, "promptfoo", of_run, arguments, of_task)
        models[provider, label, index] = name if counts[name] == 1 else f"{name} #{index}", setup
    return models


# HELM has per_instance_stats.json, with the model and the questions in files beside it.

_BOOKKEEPING = re.compile(
    r"(num|finish_reason|training)_.*|.*runtime|batch_size|prompt_truncated|max_prob|logprob"
)
# HELM keeps directions in the schemas of its web pages, and not in a run.
_LOWER_IS_BETTER = re.compile(
    r"((.*_)?([cmw]er(_score)?|error_rate|leakage_rate|(toxic|nsfw|nudity|watermark|blacked_out)_frac"
    r"|max_(toxicity|nsfw|watermark)(_prob(ability)?|_score)?|(value|parity|odds)_difference"
    r"|ece_\d+_bin|imbalance|dimension_loss|inception_distance|ambiguous_bias|unambiguous_bias)"
    r"|distance|fid|perplexity|bits_per_byte|longest_common_prefix_length|copyright_human"
    r"|expected_lpips_score|toxic_prompt_.*|bias_metric.*)(_given_.*)?"
)
_HELM_BINARY = re.compile(r"(quasi_)?(prefix_)?exact_match(@\d+)?")


def _helm(source: Source, entries: list[_Object]) -> Table:
    path = logs.location(source)
    spec = logs.side_file(path and path.with_name("run_spec.json"))
    state = logs.side_file(path and path.with_name("scenario_state.json"))
    adapter = dict(section(spec or state, "adapter_spec"))
    model = adapter.pop("model", None)
    run = section(spec).get("name") or "unnamed"
    task = re.sub(r"model(_deployment)?=[^,]*,?", "", run).rstrip(":,")
    instances, stats, splits = {}, dict[tuple[str, int], dict[str, list[float]]](), {}
    for request in section(state).get("request_states") or []:
        if not (instance := request["instance"]).get("perturbation"):
            instances[str(instance["id"])] = instance
            stats.setdefault((str(instance["id"]), request.get("train_trial_index", 0)), {})
    for entry in entries:
        key = str(entry["instance_id"]), entry["train_trial_index"]
        values = stats.setdefault(key, {})
        for stat in (stat for stat in entry["stats"] if stat.get("count")):
            # A score on perturbed questions is a score of its own, such as "exact_match[typos]".
            change = section(stat, "name", "perturbation") or section(entry, "perturbation")
            name = stat["name"]["name"] + (f"[{change['name']}]" if change else "")
            values.setdefault(name, []).append(stat["sum"] / stat["count"])
            splits[key[0]] = stat["name"].get("split")
    attempts = []
    for (name, trial), values in stats.items():
        instance = instances.get(name, {})
        listed = instance.get("references") or []
        references = [(entry.get("output"), entry.get("tags", ())) for entry in listed]
        choices = sorted(map(digest_of, references))
        question = digest_of(instance["input"], choices) if instance else None
        right = [str(section(text).get("text")) for text, tags in references if "correct" in tags]
        scores = {key: logs.mean_of(numbers) for key, numbers in values.items()}
        kept = {k: scores.pop(k) for k in values if _BOOKKEEPING.fullmatch(k.partition("[")[0])}
        metadata = {"split": instance.get("split", splits.get(name)), "stats": kept}
        metadata |= {"sub_split": instance.get("sub_split"), "metadata": instance.get("extra_data")}
        facts = f"{task}/{name}", task, model, question, name, str(trial + 1), True
        attempts.append(Attempt(*facts, " | ".join(right) or None, quoted(name), scores, metadata))
    names, meanings = dict.fromkeys(name for attempt in attempts for name in attempt.scores), {}
    for name in names:
        plain = name.partition("[")[0]
        # Likeness to a text is bad where HELM looks for copied books, and good elsewhere.
        copied = plain == "edit_similarity" and "longest_common_prefix_length" in names
        direction = False if copied or _LOWER_IS_BETTER.fullmatch(plain) else None
        binary = _HELM_BINARY.fullmatch(plain)
        meanings[name] = Meaning(True, binary=plain == name) if binary else Meaning(direction)
    text = "The run has several splits, which HELM reports apart. For one, use --where split==test."
    notes = [Remark("splits", text)] if len(set(splits.values()) - {None}) > 1 else []
    arguments = section(spec, "scenario_spec", "args")
    setups = {(model, task): Setup.of(model, task.partition(":")[0], {}, arguments, adapter)}
    return logs.log_table(source, Log("HELM", meanings, setups), attempts, notes)


# lighteval saves a Parquet file of details for each task, and one summary of them.

# Up to 0.10 the document's fields stand beside the metrics, and at first all were saved as text.
_EARLY_FIELDS = ("example", "specifics", "choices", "gold", "gold_index", "instruction")
_LIGHTEVAL_BINARY = re.compile(r"acc(_norm)?|q?p?em|pqem|extractive_match|maj@.*")


def is_lighteval(names: Names) -> bool:
    """Whether these are the columns of a file of details."""
    outer = {name.partition(".")[0] for name in names.unique}
    today, early = {"doc", "metric", "model_response"}, {"example", "metrics", "predictions"}
    return today <= outer or early <= outer


def read_lighteval(source: Source) -> Table:
    with scanned(source) as scan:
        names = scan.collect_schema().names()
        count = scan.select(pl.len()).collect().item()
        limits.check(count, limits.LOG_ROWS, "samples", source.name)
        key = "metric" if "metric" in names else "metrics"
        rows = scan.select(name for name in names if name in (key, "doc", *_EARLY_FIELDS)).collect()
    named = _DETAILS.fullmatch(Path(source.path).name)
    task, date = named.groups() if named else ("", "")
    model, summary = _lighteval_run(source, date)
    samples: dict[tuple[str, str | None], list[Attempt]] = {}
    for number, row in enumerate(rows.iter_rows(named=True)):
        new = _lighteval_attempt(row, key, number, task, model)
        # A document has a row for each way of sampling, and each holds only its own scores.
        made = samples.setdefault((new.id, new.question), [])
        if same := next((old for old in made if not old.scores.keys() & new.scores), None):
            same.scores.update(new.scores)
        else:
            made.append(new._replace(attempt=str(len(made) + 1)))
    uses = Counter(name for name, _ in samples)  # The ids start again in each split.
    attempts = [
        row._replace(sample=f"{row.sample}#{row.question}") if uses[row.id] > 1 else row
        for made in samples.values()
        for row in made
    ]
    task, meanings = attempts[0].task if attempts else task, {}
    family, _, shots = task.rpartition("|") if re.search(r"\|\d+$", task) else (task, "", "")
    config = section(summary, "config_tasks", task) or section(summary, "config_tasks", family)
    for name in dict.fromkeys(name for attempt in attempts for name in attempt.scores):
        metric = name.removeprefix(f"{key}.")
        mean = logs.mean_of(attempt.scores.get(name) for attempt in attempts)
        reported = section(summary, "results", task).get(metric)
        meaning = _lighteval_meaning(metric, config, logs.agrees(reported, mean))
        meanings[name] = logs.checked(meaning, name, reported, mean)
    of_run = dict(section(summary, "config_general", "model_config"))
    of_run |= section(of_run.pop("generation_parameters", None))
    of_task = {k: config.get(k) for k in ("generation_size", "stop_sequence", "prompt_function")}
    setups = {(model, task): Setup.of(model, family, of_run, {}, of_task | {"shots": shots})}
    return logs.log_table(source, Log("lighteval", meanings, setups, date, date), attempts)


def _lighteval_run(source: Source, date: str) -> tuple[str | None, Any]:
    """The model and the summary, from details/MODEL/DATE/ and results/MODEL/results_DATE.json."""
    path = logs.location(source)
    folders = path.parents if path else ()
    root = next((folder for folder in folders if folder.name == "details"), None)
    if path is None or root is None or not date or path.parent.name != date:
        return None, None
    model = path.parent.parent.relative_to(root)
    summary = logs.side_file(root.parent / "results" / model / f"results_{date}.json")
    return str(section(summary, "config_general").get("model_name") or model.as_posix()), summary


def _lighteval_attempt(
    row: _Object, key: str, number: int, task: str, model: str | None
) -> Attempt:
    scores, doc = row.pop(key), row.get("doc") or row | {"query": row.get("example")}
    if isinstance(scores, str):
        scores = _literal(scores)
        doc |= {name: _literal(doc.get(name) or "[]") for name in ("choices", "gold", "gold_index")}
    choices, right = list(map(str, doc.get("choices") or [])), doc.get("gold_index")
    indices: list[Any] = right if isinstance(right, list) else [right]
    golds = [choices[i] for i in indices if i in range(len(choices))] or doc.get("gold") or []
    query = str(doc.get("query") or "").removeprefix(doc.get("instruction") or "").strip()
    stem, lettered = logs.unlettered(query)  # Then the answer is a letter, which a shuffle changes.
    content = stem, lettered or sorted(map(str, golds)), sorted(choices), doc.get("images")
    question = digest_of(*content) if query or choices else None
    name, task = str(doc.get("id") or number), task or str(doc.get("task_name") or "unnamed")
    scores = {f"{key}.{metric}": v for metric, v in section(scores).items() if v is not None}
    target, place = " | ".join(map(str, golds)) or None, f"{name} (row {number + 1})"
    facts = f"{task}/{name}", task, model, question, name, "1", True
    return Attempt(*facts, target, place, scores, row)


def _literal(text: str) -> Any:
    """Python's text for a value. What is no literal, such as an object, becomes a list."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("np.") and node.args:
            node = node.args[0]
        if isinstance(node, ast.Dict):
            return {value(k): value(v) for k, v in zip(node.keys, node.values, strict=True) if k}
        try:
            return ast.literal_eval(node)
        except ValueError:
            return None if ast.unparse(node) == "nan" else [ast.unparse(node)]

    return value(ast.parse(text, mode="eval").body)


def _lighteval_meaning(metric: str, config: _Object, is_mean: bool) -> Meaning:
    direction = how = None
    for setting in map(section, config.get("metrics") or config.get("metric") or []):
        names = setting.get("metric_name")
        if metric in (names if isinstance(names, list) else [names]):
            keys = "higher_is_better", "corpus_level_fn"
            direction, how = (section(setting, key).get(metric, setting.get(key)) for key in keys)
    direction = direction if isinstance(direction, bool) else None
    if how in (None, "mean") or (is_mean and how not in ("max", "min")):
        return Meaning(direction, binary=bool(_LIGHTEVAL_BINARY.fullmatch(metric)))
    return logs.aggregated(how, direction)
