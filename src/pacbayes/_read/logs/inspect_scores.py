"""What an Inspect log's scorers, reducers and metrics make of its grades.

A log names its reducers, but not their thresholds, nor how a custom value_to_float reads a grade.
So whatever the log reports is computed again, to see that it is understood.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats, Ints
from pacbayes._read.logs.facts import Meaning
from pacbayes._read.logs.tables import Attempt
from pacbayes._read.logs.values import LOG_LIKELIHOOD, agrees, differing, mean_of, section
from pacbayes._read.names import listing, quoted
from pacbayes._read.source import Source
from pacbayes._read.typed.records import flatten
from pacbayes._remarks import Remark

# As Inspect's value_to_float has them. It scores any other word 0; here that word is refused.
_GRADES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = {"accuracy", "mean"}
_SPREADS = {"stderr", "bootstrap_stderr", "bootstrap_std", "std", "var", "ci", "ci_wilson"}

_Metric = tuple[str, Mapping[str, Any], Any]  # Its name, its parameters, and its value if known.


class Scoring:
    """Takes each sample's scores, and then says what they mean."""

    def __init__(self, source: Source, header: Mapping[str, Any]) -> None:
        self._source, self._header = source, header
        self._results = list(section(header, "results").get("scores") or [])
        self._scorers: dict[str, str] = {}  # By column.
        self._numeric: set[str] = set()
        self._edited: set[str] = set()

    def scores(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        if sample.get("error") or sample.get("invalidation"):
            return {}
        found = {}
        for scorer, score in (sample.get("scores") or {}).items():
            if (score or {}).get("history"):
                self._edited.add(str(sample["id"]))
            for name, value in flatten({scorer: (score or {}).get("value")}, self._source.name):
                self._scorers[name], found[name] = scorer, _grade(value)
                if value == value and value is not None and not _is_verdict(value):
                    self._numeric.add(name)
        return found

    def meanings(self, attempts: Sequence[Attempt]) -> tuple[dict[str, Meaning], list[Remark]]:
        notes, meanings = [], {}
        if self._edited:
            text = f"The scores of these samples were edited: {listing(sorted(self._edited), 5)}."
            notes.append(Remark("edited-scores", text))
        ids = {name: code for code, name in enumerate(dict.fromkeys(a.id for a in attempts))}
        samples = np.array([ids[attempt.id] for attempt in attempts], dtype=np.int64)
        for name, scorer in self._scorers.items():
            values = np.array([_number(attempt.scores.get(name)) for attempt in attempts])
            options = self._definition(scorer).get("options") or {}
            graded = name in self._numeric and scorer != "exact"
            meaning = Meaning(binary=not (graded or options.get("partial_credit")), reducers=())
            for called in self._reducer_names(scorer):
                reducer = _fitted(called, values, samples, self._logged(name, called, ids))
                if isinstance(reducer, str):
                    meaning = replace(meaning, problem=reducer)
                    continue
                meaning = replace(meaning, reducers=(*meaning.reducers, reducer))
                mean = mean_of(reducer.reduce(values, samples).tolist())
                complete = not (self._edited or np.isnan(values).any())
                meaning = self._judged(name, called, meaning, mean, notes if complete else [])
            meanings[name] = meaning
        if not meanings and self._header.get("status") != "success":  # It failed before a score.
            planned = section(self._header, "eval").get("scorers") or []
            meanings = {one.get("score_name") or _short(one["name"]): Meaning() for one in planned}
        return meanings, notes

    def _definition(self, scorer: str) -> Mapping[str, Any]:
        defined = section(self._header, "eval").get("scorers") or []
        return next((d for d in defined if scorer in (d.get("score_name"), _short(d["name"]))), {})

    def _reducer_names(self, scorer: str) -> list[str]:
        used = [one.get("reducer") for one in self._results if _scorer_of(one) == scorer]
        planned = section(self._header, "eval", "config").get("epochs_reducer")
        planned = [planned] if isinstance(planned, str) else planned
        return list(dict.fromkeys(filter(None, used))) or list(planned or ["mean"])

    def _logged(self, name: str, reducer: str, ids: Mapping[str, int]) -> Floats:
        """Each sample's value as the log reduced it, or NaN."""
        logged, scorer = np.full(len(ids), np.nan), self._scorers[name]
        early = section(self._header, "results").get("sample_reductions")
        for one in self._header.get("reductions") or early or []:
            if one.get("scorer") == scorer and (one.get("reducer") or "mean") == reducer:
                for sample in one.get("samples") or []:
                    values = dict(flatten({scorer: sample.get("value")}, self._source.name))
                    if (key := str(sample.get("sample_id"))) in ids and key not in self._edited:
                        logged[ids[key]] = _number(_grade(values.get(name)))
        return logged

    def _metrics(self, name: str, reducer: str) -> Iterator[_Metric]:
        """Those of a column: from the results, or for an unfinished run from its plan."""
        scorer = self._scorers[name]
        key = name[len(scorer) + 1 :]
        for one in self._results:
            if _scorer_of(one) == scorer and one.get("reducer") in (None, reducer):
                for label, metric in section(one, "metrics").items():
                    params = metric.get("params") or metric.get("options") or {}
                    called = _short(metric.get("group") or metric.get("name") or label)
                    if one.get("name") == (key or scorer) or params.get("key") == key:
                        yield called, params, metric.get("value")
        planned = section(self._header, "eval").get("metrics")
        planned = planned or self._definition(scorer).get("metrics") or []
        for one in [] if self._results else planned if isinstance(planned, list) else [planned]:
            for metric in one.get(key, []) if key else [one] if "name" in one else []:
                yield _short(metric["name"]), metric.get("options") or {}, None

    def _judged(
        self, name: str, reducer: str, meaning: Meaning, mean: float, notes: list[Remark]
    ) -> Meaning:
        """The meaning, given the metrics that the log takes of the column."""
        others, has_mean = [], False
        for called, params, value in self._metrics(name, reducer):
            inner = section(params, "metric") or section(params, "agg")
            kind, options = (
                _short(inner.get("name", called)),
                {**params, **section(inner, "params")},
            )
            if kind.startswith("perplexity"):
                return LOG_LIKELIHOOD
            if options.get("cluster"):
                meaning = replace(meaning, groups=f"metadata.{options['cluster']}")
            if kind in _MEANS and not any(key.endswith("to_float") for key in options):
                has_mean = True
                if params.get("all") == "groups":
                    meaning = replace(meaning, strata=f"metadata.{params['group_key']}")
                if not inner and not meaning.problem:
                    notes += differing(self._source, name, value, mean)
            elif kind not in _SPREADS:
                has_mean |= agrees(value, mean)
                others.append(f"{kind} with its own to_float" if kind in _MEANS else kind)
        if others and not has_mean:
            listed = listing(list(dict.fromkeys(others)), 3)
            return replace(meaning, problem=f"is reported as {listed}, and not as its mean")
        return meaning


def _fitted(name: str, values: Floats, samples: Ints, logged: Floats) -> Reducer | str:
    """The reducer that gives the logged values, or else the problem."""
    try:
        reducer = Reducer.named(name.removeprefix("inspect_ai/"))
    except InputError:
        return f"has its epochs reduced by {quoted(name)}, which is not known here"
    if reducer.kind in ("mode", "majority"):  # They take no settings, and ties may fall either way.
        return reducer
    logged = np.where(np.bincount(samples, np.isnan(values)) > 0, np.nan, logged)

    def excess(candidate: Reducer) -> Floats:
        found = np.nan_to_num(candidate.reduce(values, samples) - logged)
        return np.where(np.abs(found) > 1e-9 * np.maximum(1, np.abs(logged)), found, 0.0)

    if reducer.counts and excess(reducer := replace(reducer, threshold=1.0)).any():
        levels = np.append(np.unique(values[~np.isnan(values)]), np.inf)
        low, high = 0, len(levels) - 1
        while low < high:  # Fewer attempts succeed as the threshold rises.
            middle = (low + high) // 2
            too_low = (excess(replace(reducer, threshold=levels[middle])) > 0).any()
            low, high = (middle + 1, high) if too_low else (low, middle)
        reducer = replace(reducer, threshold=float(levels[low]))
    if excess(reducer).any():
        rule = "turned into numbers" if reducer == MEAN else f"reduced by {quoted(name)}"
        return f"was {rule} with settings that the log does not record, such as a value_to_float"
    return reducer


def _scorer_of(result: Mapping[str, Any]) -> Any:
    return result.get("scorer") or result.get("name")


def _short(name: Any) -> str:
    return str(name).rpartition("/")[2]


def _is_verdict(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and _grade(value) in (0.0, 1.0))


def _grade(value: Any) -> Any:
    if isinstance(value, str):
        return _GRADES.get(value, _ANSWERS.get(value.lower(), value))
    return value


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan
