"""Runs of HELM: per_instance_stats.json, with the model and the questions in files beside it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pacbayes._errors import InputError
from pacbayes._read.logs.facts import Meaning
from pacbayes._read.logs.tables import Attempt, Log, LogFormat, Values
from pacbayes._read.logs.values import digest, location, mean_of, scalars, section, side_file
from pacbayes._read.names import quoted
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._remarks import Remark

_BOOKKEEPING = re.compile(
    r"(num|finish_reason|training)_.*|.*runtime|batch_size|prompt_truncated|max_prob|logprob"
)
# HELM keeps directions in the schemas of its web pages, and not in a run.
_LOWER_IS_BETTER = re.compile(
    r"(.*_)?([cmw]er(_score)?|error_rate|leakage_rate|(toxic|nsfw|nudity|watermark|blacked_out)"
    r"_frac|max_(toxicity|nsfw)(_probability|_score)?)|absolute_value_difference|distance"
    r"|edit_similarity|longest_common_prefix_length"
)
_BINARY = re.compile(r"(quasi_)?(prefix_)?exact_match(@\d+)?")


def _read(source: Source, first: Any, values: Values, options: ReadOptions) -> Log | None:
    record = first[0] if isinstance(first, list) and first else first
    keys = section(record).keys()
    if "adapter_spec" in keys or {"name", "count", "sum_squared"} <= keys:
        raise InputError(
            f"{source.name} is a file of HELM that has no scores for single questions. Give the "
            "run's folder, or its per_instance_stats.json."
        )
    if not {"instance_id", "train_trial_index", "stats"} <= keys:
        return None
    spec, state = (_beside(source, name) for name in ("run_spec.json", "scenario_state.json"))
    model = section(spec or state, "adapter_spec").get("model")
    name = str(section(spec).get("name") or "unnamed")
    task = re.sub(r"model(_deployment)?=[^,]*,?", "", name).rstrip(":,")
    asked, stats = {}, dict[tuple[str, int], dict[str, list[Any]]]()
    for request in section(state).get("request_states") or []:
        if not (instance := request["instance"]).get("perturbation"):
            asked[str(instance["id"])] = instance
            stats.setdefault((str(instance["id"]), request.get("train_trial_index", 0)), {})
    for entry in (one for _, v in values for one in (v if isinstance(v, list) else [v])):
        own = stats.setdefault((str(entry["instance_id"]), entry["train_trial_index"]), {})
        for stat in entry["stats"]:
            if stat.get("count"):
                own.setdefault(_name(stat, entry), []).append(stat["sum"] / stat["count"])
                own["split"] = [stat["name"].get("split")]
    blank = Attempt(task=task, id="", place="", model=str(model) if model else None)
    attempts = [
        _attempt(replace(blank, id=name, place=quoted(name), attempt=str(trial + 1)), own)
        for (name, trial), own in stats.items()
    ]
    attempts = [_with_question(one, asked.get(one.id), source) for one in attempts]
    meanings = {name: _meaning(name) for attempt in attempts for name in attempt.scores}
    splits = {attempt.metadata.get("split") for attempt in attempts} - {None}
    text = "The run has several splits, which HELM reports apart. For one, use --where split==test."
    return Log(attempts, meanings, [Remark("splits", text)] if len(splits) > 1 else [])


def _beside(source: Source, name: str) -> Any:
    path = location(source)
    return side_file(path.with_name(name)) if path else None


def _name(stat: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    """A score on perturbed questions is a score of its own, such as "exact_match[typos]"."""
    change = section(stat, "name", "perturbation") or section(entry, "perturbation")
    return str(stat["name"]["name"]) + (f"[{change['name']}]" if change else "")


def _attempt(blank: Attempt, stats: dict[str, list[Any]]) -> Attempt:
    metadata, scores = {"split": stats.pop("split", [None])[0]}, {}
    for name, values in stats.items():
        if _BOOKKEEPING.fullmatch(name.partition("[")[0]):
            metadata[f"stats.{name}"] = mean_of(values)
        else:
            scores[name] = mean_of(values)
    return replace(blank, scores=scores, metadata=metadata)


def _with_question(attempt: Attempt, instance: Any, source: Source) -> Attempt:
    if instance is None:
        return attempt
    references = instance.get("references") or []
    choices = sorted(digest(one.get("output"), one.get("tags")) for one in references)
    right = [one for one in references if "correct" in one.get("tags", ())]
    fields = {key: instance[key] for key in ("split", "sub_split") if key in instance}
    return replace(
        attempt,
        question=digest(instance["input"], choices),
        target=" | ".join(str(section(one, "output").get("text")) for one in right) or None,
        metadata={
            **attempt.metadata,
            **fields,
            **scalars(instance.get("extra_data"), "metadata.", source),
        },
    )


def _meaning(name: str) -> Meaning:
    plain = name.partition("[")[0]
    if _BINARY.fullmatch(plain):
        return Meaning(True, binary=plain == name)
    return Meaning(False if _LOWER_IS_BETTER.fullmatch(plain) else None)


FORMAT = LogFormat(tool="HELM", names=re.compile(r"per_instance_stats\.json(\.gz)?"), json=_read)
