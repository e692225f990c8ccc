"""Results of promptfoo, as JSON or JSON Lines: a record for each test, provider and prompt."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pacbayes._read.logs.facts import Meaning, Run
from pacbayes._read.logs.tables import Attempt, Log, LogFormat, Values
from pacbayes._read.logs.values import digest, scalars, section
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._remarks import Remark, Sign

_ERROR = 2  # As a failureReason. A failed assertion is 1.
_LONGEST_LABEL = 40


def _read(source: Source, first: Any, values: Values, options: ReadOptions) -> Log | None:
    listed = (section(first, "results") or section(first)).get("results")
    if isinstance(listed, list) and listed and _is_result(listed[0]):
        records = [one for _, v in values for one in (section(v, "results") or v)["results"]]
    elif _is_result(first):
        records = [record for _, record in values]
    else:
        return None
    records.sort(key=lambda record: record.get("testIdx", 0))  # They come as they finish.
    task = str(section(first, "config").get("description") or "promptfoo")
    models, ids = _models(records), dict[str, int]()
    repeats, attempts = Counter[tuple[str, str]](), []
    for number, record in enumerate(records):
        test, model = section(record, "testCase"), models[_column(record)]
        given = {k: v for k, v in (test.get("vars") or record["vars"]).items() if k[:2] != "__"}
        question = digest(given) if given else digest(test.get("description"), test.get("assert"))
        case = digest(question, test.get("assert"))  # A repeat has a testIdx of its own.
        ids.setdefault(case, record.get("testIdx", len(ids)))
        repeats[model, case] += 1
        attempts.append(
            Attempt(
                task=task,
                id=str(ids[case]),
                place=f"{record.get('testIdx', number)} of {model!r}",
                scores={} if _crashed(record) else _scores(record, source),
                model=model,
                question=question,
                attempt=str(record.get("id") or repeats[model, case]),
                metadata=scalars(record, "", source),
            )
        )
    meanings = {name: Meaning(True) for attempt in attempts for name in attempt.scores}
    return Log(attempts, meanings, _notes(records), Run(str(first.get("evalId") or "")))


def _is_result(record: Any) -> bool:
    return isinstance(record, dict) and {"success", "score", "provider", "vars"} <= record.keys()


def _crashed(record: Mapping[str, Any]) -> bool:
    """A failed assertion also sets "error". Early versions give no failureReason."""
    if "failureReason" in record:
        return bool(record["failureReason"] == _ERROR)
    return bool(record.get("error") and not record.get("gradingResult"))


def _scores(record: Mapping[str, Any], source: Source) -> dict[str, Any]:
    named = scalars(record.get("namedScores"), "namedScores.", source)
    return {"success": record["success"], "score": record["score"], **named}


def _column(record: Mapping[str, Any]) -> tuple[str, str, Any]:
    """A column of promptfoo's own table: a provider under one prompt."""
    provider, prompt = record["provider"], section(record, "prompt")
    if isinstance(provider, dict):
        provider = provider.get("label") or provider.get("id")
    label = str(prompt.get("label") or prompt.get("display") or "")
    if len(label) > _LONGEST_LABEL or "\n" in label:
        label = f"prompt {digest(label)[1:7]}"
    return str(provider), label, record.get("promptIdx")


def _models(records: list[Any]) -> dict[tuple[str, str, Any], str]:
    columns = dict.fromkeys(map(_column, records))
    several = len({prompt for _, prompt, _ in columns}) > 1
    names = {one: f"{one[0]} / {one[1]}" if several else one[0] for one in columns}
    counts = Counter(names.values())
    return {one: name if counts[name] == 1 else f"{name} #{one[2]}" for one, name in names.items()}


def _notes(records: list[Any]) -> list[Remark]:
    reasons = [section(record, "gradingResult").get("reason") for record in records]
    text = (
        f"{reasons.count('No assertions'):,} results have no assertion. promptfoo passes them "
        "whatever the output, so they raise the score."
    )
    return [Sign("no-assertions", text)] if "No assertions" in reasons else []


FORMAT = LogFormat(
    tool="promptfoo",
    opening=re.compile(rb'\{\s*"evalId"|\{[^\n]*"(?:promptIdx|gradingResult)"\s*:'),
    json=_read,
)
