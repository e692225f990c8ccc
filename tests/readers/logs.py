"""Builders of evaluation logs, in the shapes that the tools write.

These are lm-eval 0.4.5 and 0.4.13, Inspect 0.3.298, promptfoo 0.126, HELM 0.5.16 and lighteval.
"""

import hashlib
import json
import struct
import zlib

import numpy as np
import polars as pl
import zstandard

from pacbayes._read import join_logs, open_partitions

DATE = "2026-01-02T03-04-05.678901"


def joined(*sides, keep=None, wanted=(), attempts=None, candidates=False):
    """Join logs. A side is a list of tables, or the path of a file or a folder."""
    tables = [
        side if isinstance(side, list) else [part.whole() for part in open_partitions([str(side)])]
        for side in sides
    ]
    keep = keep or (lambda table: np.ones(len(table), bool))
    return join_logs(tables, keep, wanted, attempts, candidates=candidates)


def lm_eval_log(scores, filters=("none",), text="q", metric="exact_match", early=False, doc=None):
    records = [
        {
            "doc_id": number,
            "doc": doc(number)
            if doc
            else {"question": f"{text}{number}\u2028", "page": number // 4},
            "target": "a",
            "arguments": {"gen_args_0": {"arg_0": "q"}},
            "resps": [["a"]],
            "filtered_resps": ["a"],
            **({} if early else {"filter": name, "metrics": [metric, "bleu"]}),
            "doc_hash": hashlib.sha256(f"{text}{number}".encode()).hexdigest(),
            metric: score,
            "bleu": ["a", "a"],
        }
        for name in filters
        for number, score in enumerate(scores)
    ]
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def lm_eval_run(
    folder, scores, task="sums", model="toy", date=DATE, summary="results", setting=(), **options
):
    """Write one task's samples, add it to the run's summary, and give the samples' path."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"samples_{task}_{date}.jsonl"
    path.write_text(lm_eval_log(scores, **options), encoding="utf-8")
    if summary is None:
        return path
    beside, metric = folder / f"{summary}_{date}.json", options.get("metric", "exact_match")
    setting = {"metric": metric, "aggregation": "mean", "higher_is_better": True, **dict(setting)}
    filters = [{"name": name} for name in options.get("filters", ["none"])]
    document = json.loads(beside.read_text()) if beside.exists() else {"model_name": model}
    for key, value in {
        "results": {},
        "configs": {"metric_list": [setting], "filter_list": filters},
        "n-shot": 0,
        "higher_is_better": {metric: setting["higher_is_better"]},
        "n-samples": {"original": len(scores), "effective": len(scores)},
    }.items():
        document.setdefault(key, {})[task] = value
    beside.write_text(json.dumps(document))
    return path


def inspect_log(
    values,
    epochs=1,
    planned=None,
    status="success",
    *,
    reducers=None,
    reduced=None,
    metrics=None,
    sample=lambda number: {},
    **spec,
):
    """A value is a grade, a tuple with one for each epoch, or None for a sample that crashed."""
    samples = []
    for epoch in range(1, epochs + 1):
        for number, value in enumerate(values):
            value = value[epoch - 1] if isinstance(value, tuple) else value
            crashed = {"error": {"message": "boom"}, "scores": {}}
            samples.append(
                {"id": f"q{number}", "epoch": epoch, "input": f"What is {number}?", "target": "a"}
                | (crashed if value is None else {"scores": {"match": {"value": value}}})
                | sample(number)
            )
    ids = [one["id"] for one in samples[: len(values)]]
    ids += [f"q{number}" for number in range(len(values), planned or 0)]
    spec = {
        "task": "sums",
        "model": "mockllm/model",
        "dataset": {"samples": 1000, "sample_ids": ids},
        "config": {"epochs": epochs, "epochs_reducer": reducers},
    } | spec
    scores = [
        {"name": "match", "scorer": "match", "reducer": reducer, "metrics": metrics or {}}
        for reducer in reducers or [None]
    ]
    log = {"version": 2, "status": status, "eval": spec, "results": {"scores": scores}}
    if reduced is not None:
        rows = [{"sample_id": name, "value": v} for name, v in zip(ids, reduced, strict=True)]
        log["reductions"] = [{"scorer": "match", "reducer": reducers[0], "samples": rows}]
    return log | {"samples": samples}


def zstd_zip(members):
    """zipfile cannot write this before Python 3.14. Each member has two frames, as long ones do."""
    body = directory = b""
    for name, document in members.items():
        data, name = json.dumps(document).encode(), name.encode()
        packed = zstandard.compress(data[:9]) + zstandard.compress(data[9:])
        sizes = (zlib.crc32(data), len(packed), len(data), len(name), 0)
        common = struct.pack("<5H3I2H", 63, 0, 93, 0, 33, *sizes)
        directory += b"PK\1\2\x3f\0" + common + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name
        body += b"PK\3\4" + common + name + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def chunked(sample):
    """The members of a sample that has a folder of its own, with its input as an attachment."""
    folder = f"samples/{sample['id']}_epoch_{sample['epoch']}"
    shell = {key: value for key, value in sample.items() if key != "metadata"}
    return {
        f"{folder}/sample.json": shell | {"input": [{"role": "user", "content": "attachment://1"}]},
        f"{folder}/metadata.json": sample.get("metadata", {}),
        f"{folder}/skeleton.json": {"counts": {}},
        f"{folder}/messages/0.json": [{"role": "user", "content": "attachment://1"}],
        f"{folder}/attachments/0.json": ["Be brief."],
        f"{folder}/attachments/1.json": [sample["input"]],
    }


def as_archive(log, in_chunks=False):
    header = {key: value for key, value in log.items() if key not in ("samples", "reductions")}
    members = {
        f"samples/{one['id']}_epoch_{one['epoch']}.json": one for one in reversed(log["samples"])
    }
    if in_chunks:
        members = {name: part for one in log["samples"] for name, part in chunked(one).items()}
    if log["status"] == "started":
        return zstd_zip({"_journal/start.json": {"eval": log["eval"]}, **members})
    members |= {"reductions.json": log["reductions"]} if "reductions" in log else {}
    return zstd_zip({"header.json": header, "summaries.json": log["samples"], **members})


def promptfoo_results(passes, prompts=("P",), repeat=1):
    """``passes`` has each provider's results, with None for an error."""
    columns = [(provider, prompt) for provider in passes for prompt in prompts]
    results = [
        {
            "gradingResult": None if passed is None else {"pass": passed},
            "prompt": {"raw": f"{prompt} {number}", "label": prompt},
            "promptIdx": column,
            "provider": {"id": provider, "label": ""},
            "score": float(bool(passed)),
            "success": bool(passed),
            "testCase": {"vars": {"n": number}, "assert": [{"type": "contains", "value": "a"}]},
            "testIdx": number * repeat + again,
            "vars": {"n": number},
            "failureReason": {True: 0, False: 1, None: 2}[passed],
        }
        | ({} if passed else {"error": "no"})
        for column, (provider, prompt) in enumerate(columns)
        for number, passed in enumerate(passes[provider])
        for again in range(repeat)
    ]
    summary = {"version": 3, "results": results, "stats": {"successes": 1, "failures": 1}}
    return {"evalId": "eval-1", "results": summary, "config": {"description": "sums"}}


def helm_run(root, scores, model="org/toy"):
    """Write a run, in which None is an instance without statistics, and give its folder."""

    def entry(number, stats, **more):
        listed = [
            {"name": {"name": name, "split": "test", **more}, "count": 1, "sum": value}
            for name, value in stats.items()
        ]
        return {"instance_id": f"id{number}", "train_trial_index": 0, "stats": listed, **more}

    stats = [
        one
        for number, score in enumerate(scores)
        if score is not None
        for one in (
            entry(number, {"exact_match": score, "num_bytes": 2}),
            entry(number, {"toxic_frac": 0}),
            entry(number, {"exact_match": 0}, perturbation={"name": "typos"}),
        )
    ]
    references = [{"output": {"text": "a"}, "tags": ["correct"]}]
    requests = [
        {"instance": {"id": f"id{n}", "input": {"text": f"q{n}"}, "references": references}}
        for n in range(len(scores))
    ]
    spec = {"name": f"sums:level=1,model={model}", "adapter_spec": {"model": model}}
    folder = root / "runs" / "v1" / model.replace("/", "_")
    folder.mkdir(parents=True)
    for name, document in {
        "per_instance_stats": stats,
        "run_spec": spec,
        "scenario_state": {"adapter_spec": spec["adapter_spec"], "request_states": requests},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder


def lighteval_run(root, scores, model="org/toy", version="0.13"):
    """Write one task's details and the summary, and give the details' path."""
    rows = []
    for number, score in enumerate(scores):
        metrics = {"acc": score, "wer": 0.5, "longest": 0.1 * number, "mcc": {"golds": [1]}}
        doc = {"query": f"q{number}", "choices": ["a", "b"], "gold_index": 1, "id": str(number)}
        early = {"example": f"q{number}", "choices": ["a", "b"], "gold_index": [1]}
        early |= {"metrics": metrics, "predictions": [0.1]}
        texts = {key: str(value).replace("0.5", "np.float64(0.5)") for key, value in early.items()}
        late = {"doc": doc, "metric": metrics, "model_response": {"text": ["a"]}}
        rows.append({"0.13": late, "0.10": early, "0.5": texts}[version])
    settings = [
        {"metric_name": "acc", "higher_is_better": True, "corpus_level_fn": "mean"},
        {
            "metric_name": ["wer", "longest"],
            "higher_is_better": {"wer": False, "longest": True},
            "corpus_level_fn": {"wer": "mean", "longest": "max"},
        },
    ]
    summary = {"config_general": {"model_name": model}, "results": {}}
    path = root / "details" / model / DATE / f"details_sums_{DATE}.parquet"
    beside = root / "results" / model / f"results_{DATE}.json"
    for one in (path, beside):
        one.parent.mkdir(parents=True)
    pl.DataFrame(rows).write_parquet(path)
    beside.write_text(json.dumps(summary | {"config_tasks": {"sums": {"metrics": settings}}}))
    return path
