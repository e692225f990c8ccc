"""Claims about one finite benchmark, of which a random part was run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri, gammaln

from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import combinations
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import Chunk, Subject, condition_in
from pacbayes._remarks import Sign
from pacbayes._results.evidence import FiniteEvidence
from pacbayes._results.scope import Population

# A model that samples its answers would score otherwise in another run, even of every question.
_ONE_RUN = "in this run, once it is finished"
_TOO_EVEN, _ALIKE = 0.01, 0.05


def checked_subject(spec: Spec, subject: Subject) -> Subject:
    """The subject without tasks, whose sizes are unknown. So is that of any other selection."""
    if spec.population is None:
        return subject
    # One model has all the questions, and logs say how many each of their tasks has.
    free = {"model", "task"} if subject.benchmark else {"model"}
    if {condition_in(text)[0].lower() for text in spec.where} - free or spec.missing == "drop":
        raise InputError(
            "--population counts all the questions, and it is unknown how many of them --where or "
            "--missing drop would keep. Use --missing worst, or save only the rows that you mean, "
            "such as one task's log, and give the number of all such questions."
        )
    return replace(subject, pooled=False, tasks=None)


def drawn_by_task(chunk: Chunk, spec: Spec) -> Iterator[Sign]:
    """The sign that a table has a fixed number of questions from each of several unlike tasks."""
    table, asked = chunk.selected, chunk.asked
    if spec.population is None or spec.target or not len(table):
        return
    from pacbayes._load.layout import names_parts  # It loads Polars, which arrays do not need.

    rows = np.arange(len(table)) if asked is None else combinations([asked.question])[1]
    for name in filter(names_parts, table.names if len(rows) < spec.population else ()):
        tasks = combinations([table.coded(name).codes[rows] + 1])[0]
        sizes, n = np.bincount(tasks), len(rows)
        even = gammaln(n + 1) - gammaln(sizes + 1).sum() - n * math.log(len(sizes))
        even -= (len(sizes) - 1) / 2 * math.log1p(-n / spec.population)  # Without replacement.
        if np.ptp(sizes) or even > math.log(_TOO_EVEN):
            continue
        for column in spec.value_columns:
            values = np.nan_to_num(table.numbers(column)[rows], posinf=0, neginf=0)
            between = n * MEAN.reduce(values, tasks).var()
            if between > chdtri(len(sizes) - 1, _ALIKE) * values.var() + 1e-12:
                text = (
                    f"Each {name!r} has exactly {sizes[0]:,} questions, which is no random part of "
                    "them all, and their scores differ. Certify each from a file of its own, with "
                    "its size, or draw from all of them together."
                )
                yield Sign("drawn-by-task", text, "the questions were drawn from all tasks alike")


def evidence_about(evidence: Any, spec: Spec, *, change: bool) -> Any:
    """The evidence of a sample, as evidence about the spec's population if it has one."""
    if spec.population is None or evidence is None:
        return evidence
    finite = FiniteEvidence(sample=evidence, size=spec.population, change=change)
    finite.refuse_if_wider("anytime" if spec.method == "anytime" else "auto", spec.delta)
    return finite


def worded(population: Population, spec: Spec, attempts: str) -> Population:
    """What the claims are about: the whole benchmark, in place of new data."""
    if spec.population is None:
        return population
    whole = f"all {spec.population:,} {population.noun}"
    observation = ", ".join(filter(None, [whole, attempts]))
    return replace(population, observation=observation, asides=(_ONE_RUN, *population.asides))
