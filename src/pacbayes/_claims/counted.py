"""All the rows of a job, tallied: their evidence, and the words for what they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pacbayes._claims.observe import Measure
from pacbayes._claims.summaries import Histogram, policy_evidence
from pacbayes._claims.tally import WEIGHTS, Part, Tally, judged_pairs
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import Subject
from pacbayes._remarks import Remark
from pacbayes._results import Provenance, Side
from pacbayes._results.evidence import AssistedEvidence, FiniteEvidence, StrataEvidence
from pacbayes._results.scope import Population

# A model that samples its answers would score otherwise in another run, even of every question.
_ONE_RUN = "in this run, once it is finished"


@dataclass(frozen=True, kw_only=True)
class Counted:
    """The settled ``tally`` of the ``measures``, with the signs that the user has overruled."""

    spec: Spec
    subject: Subject
    measures: Sequence[Measure]
    tally: Tally
    warnings: Sequence[Remark] = ()
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        if not self.whole.rows:
            raise InputError("There are no rows with a value to certify. Give at least one.")

    @property
    def whole(self) -> Part:
        return self.tally[None]

    def population(self) -> Population:
        """The new data that the claims are about, and how the counted rows stand for them."""
        spec, subject, whole = self.spec, self.subject, self.whole
        judged = bool(spec.judge)
        may_clip = spec.clip or (spec.loss is not None and spec.loss_metric.floored)
        asides = [*self._design_asides(), *subject.asides]
        if subject.questions and spec.groups and spec.max_group_size is None:
            asides.append("groups weigh equally")
        population = Population(
            population="groups" if spec.groups else "rows",
            clipped=whole.clipped / whole.rows if may_clip else None,
            # A gap in a judge's column leaves the labels, and so the claim, as they are.
            charged=whole.missing if spec.missing == "worst" and not judged else None,
            dropped=whole.missing if spec.missing == "drop" else None,
            needed="a judge's score" if judged else subject.needed,
            pooled=subject.pooled and spec.strata is None,
            observation=self.observation(whole),
            counted="questions" if subject.questions and not spec.groups else "",
            where=spec.where,
            weights=subject.weights if spec.weights else None,
            max_weight=spec.max_weight,
            max_group_size=spec.max_group_size,
            asides=tuple(asides),
        )
        if spec.population is not None:  # The claims are about the whole benchmark instead.
            every = [f"all {spec.population:,} {population.noun}", whole.attempts]
            observation = ", ".join(filter(None, every))
            population = replace(population, observation=observation, asides=(_ONE_RUN, *asides))
        return population.assuming(self.warnings)

    def observation(self, part: Part) -> str:
        """One new observation in an evaluator's words, or nothing if it is a plain row."""
        spec, scored = self.spec, "scored " if self.spec.missing == "drop" else ""
        if not (self.subject.questions or part.attempts):
            return ""
        new = f"a new {scored}question"
        if spec.groups and spec.max_group_size is None:
            new = f"the {scored}questions of a new {spec.groups!r}"
        return ", ".join(filter(None, [new, part.attempts]))

    def remarks(self, models: str = "the model") -> dict[str, Any]:
        """What was checked and assumed, and the record, as the issuing functions take them."""
        whole, (low, high), checked = self.whole, self.spec.value_range, [*self.subject.checked]
        if self.spec.kind == "values" or self.spec.loss:
            after = f", after {whole.clipped:,} rows were clipped" if whole.clipped else ""
            text = f"All {whole.rows:,} rows' values lie between {low:.15g} and {high:.15g}{after}."
            checked.insert(0, Remark("in-range", text))
        if not whole.missing:
            checked.insert(1, Remark("complete", "None of the rows lacks a value."))
        unseen = f"These rows played no part in training, tuning or shortlisting {models}."
        usual = [] if self.spec.complexity else [Remark("unseen", unseen)]
        return {
            "checked": checked,
            "declared": usual if self.subject.declared is None else list(self.subject.declared),
            "warnings": self.warnings,
            "provenance": self.provenance,
        }

    def _design_asides(self) -> list[str]:
        spec, whole, asides = self.spec, self.whole, []
        if spec.judge:
            _, losses, counts = whole.judged
            noun = "groups" if spec.groups else "questions" if self.subject.questions else "rows"
            labels = counts[losses == losses].sum()
            asides.append(f"people labelled {labels:,} of {whole.n:,} {noun}")
        if spec.strata:
            strata = len(whole.strata)
            asides.append(f"the mean over {strata:,} {self.subject.strata}, which weigh equally")
            covers = spec.job == "audit" and spec.by and not self.subject.tasks
            asides += ["a subgroup covers the strata of its rows"] if covers else []
        if spec.prevalence is not None:
            each = ", in each subgroup too" if spec.by else ""
            asides.append(f"restated for a share {spec.prevalence:.15g} of {spec.positive!r}{each}")
        return asides


def evidence_of(part: Part, name: str, side: Side, spec: Spec, most_levels: int = 0) -> Any:
    """The evidence for a bound on one side of a mean, or None if no observation counts for it.

    ``most_levels`` rounds plain losses up to so few levels. The rows choose that grid, which only
    Gaffke's bound allows, as it is proved to rise with each loss.
    """
    strata = part.summaries.get((name, side), {})
    if spec.strata is not None and strata:
        samples = tuple(strata[key].evidence() for key in sorted(strata))
        return StrataEvidence(weights=(1 / len(strata),) * len(strata), samples=samples)
    if (summary := strata.get(None)) is None:
        return None
    if spec.judge:
        pairs = judged_pairs(summary)
        return AssistedEvidence.of(*pairs) if (pairs[1] == pairs[1]).any() else None
    if spec.policy:
        return policy_evidence(summary, part.summaries[WEIGHTS][None])
    return summary.evidence(most_levels) if isinstance(summary, Histogram) else summary.evidence()


def evidence_about(evidence: Any, spec: Spec, *, change: bool) -> Any:
    """The evidence of a sample, as evidence about the spec's population if it has one."""
    if spec.population is None or evidence is None:
        return evidence
    finite = FiniteEvidence(sample=evidence, size=spec.population, change=change)
    finite.refuse_if_wider("anytime" if spec.method == "anytime" else "auto", spec.delta)
    return finite
