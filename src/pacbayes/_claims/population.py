"""Claims about one finite benchmark, of which a random part was run."""

from dataclasses import replace
from typing import Any

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import Subject, condition_in
from pacbayes._results.evidence import FiniteEvidence
from pacbayes._results.scope import Population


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
            "and give the number of all such questions."
        )
    return replace(subject, pooled=False, tasks=None)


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
    return replace(population, observation=", ".join(filter(None, [whole, attempts])))
