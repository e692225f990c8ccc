"""The audit of one column of scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from pacbayes._claims.audit import requirements
from pacbayes._claims.audit.entries import MOST_LEVELS, natural, subgroups_of
from pacbayes._claims.audit.records import NO_SUBGROUP, check_subgroups, subgroups_in
from pacbayes._claims.judge import certify_judged
from pacbayes._claims.mean import Bounding, Subject, certify_mean
from pacbayes._errors import InputError
from pacbayes._results import Audit, Certificate, Evidence, SampleEvidence
from pacbayes._results.audit.audit import issue_audit
from pacbayes._results.audit.measurement import Measurement
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.scope import Population
from pacbayes._statistics.judge import JudgedTally
from pacbayes._statistics.screening import Batch, Rules, screen
from pacbayes._statistics.summary import Summary
from pacbayes._statistics.tally import Tally

_NAME = "score"
_SPELLINGS = (_NAME, "mean", "accuracy")

Key: TypeAlias = tuple[str | None, str | None]  # A column and its subgroup. None is all rows.


@dataclass(frozen=True)
class ScoreRecords:
    """For all rows and each subgroup, by column and name: a tally for each side's bound."""

    cells: Mapping[Key, tuple[Any, Any]]

    @classmethod
    def of(cls, batch: Batch, by: Mapping[str, pl.Series], rules: Rules) -> "ScoreRecords":
        check_one_column(batch.values.shape[1])
        labels = {f"by{at}": one.fill_null(NO_SUBGROUP) for at, one in enumerate(by.values())}
        frame = pl.DataFrame({**labels, "row": np.arange(len(batch.values))})
        cells, known = {}, subgroups_in(list(by.values()))
        for column, subgroup, rows in subgroups_of(frame, list(by), known):
            cells[column, subgroup] = _sides(batch if column is None else batch.take(rows), rules)
        return cls(cells)

    def merge(self, other: "ScoreRecords") -> "ScoreRecords":
        cells = {**other.cells, **self.cells}
        for key in self.cells.keys() & other.cells.keys():
            (below, above), (later_below, later_above) = self.cells[key], other.cells[key]
            cells[key] = below.merge(later_below), above.merge(later_above)
        check_subgroups(len(cells) - 1)
        return ScoreRecords(cells)


def check_one_column(count: int) -> None:
    if count != 1:
        raise InputError("An audit takes one column of scores. For several, use leaderboard.")


def _sides(batch: Batch, rules: Rules) -> tuple[Any, Any]:
    """The tallies for the bound that guards against the worst, and for the other.

    On each side, a missing value that is charged counts against that side's bound.
    """
    if batch.design.judge is not None:
        return JudgedTally.of(batch, rules, identify=True), JudgedTally.of(batch, _turned(rules))
    first, second = screen(batch, rules, identify=True), screen(batch, _turned(rules))
    return Tally.over(first), Tally.over(second)


def _turned(rules: Rules) -> Rules:
    return replace(rules, side="upper" if rules.side == "lower" else "lower")


def audit_score_records(
    records: ScoreRecords,
    rules: Rules,
    subject: Subject,
    *,
    by: Sequence[str],
    metrics: Sequence[str],
    require: Sequence[str],
    delta: float,
    seed: int | None = None,
    subjects: Mapping[Key, Subject] | None = None,
) -> Audit:
    """Each subgroup's evidence is that of its certificate. A judge's ``seed`` serves them all.

    ``subjects`` has those of the subgroups that differ, such as one task among pooled ones.
    """
    canonical, in_units = _naming(subject.names or ()), () if rules.range == (0, 1) else (_NAME,)
    wanted = [requirements.parsed(text, canonical, in_units) for text in require]
    names = [canonical(stem) + suffix for stem, suffix in map(split_suffix, metrics)]
    if names or not wanted:
        names = list(dict.fromkeys([*names, *(one.metric for one in wanted)])) or [_NAME]
    for name in (*names, *(one.metric for one in wanted)):
        if split_suffix(name)[1] and not by:
            raise requirements.needs_subgroups(name)
    whole = _certified(records.cells[None, None][0], rules, subject, seed)
    keys = sorted(records.cells, key=lambda key: _order(key, by))
    asked = next(iter(subject.names or ()), "mean")
    measurements = [
        _measured(records, key, rules, (subjects or {}).get(key, subject), whole, asked)
        for key in keys
    ]
    scope, provenance = whole.scope, whole.provenance
    if by and whole.method == "stratified":
        scope = replace(scope, asides=(*scope.asides, "a subgroup covers the strata of its rows"))
    own = set(whole._premises())
    return issue_audit(
        measurements,
        metrics=names,
        requirements=requirements.placed(wanted, measurements),
        delta=delta,
        n=whole.n,
        predictor=scope.predictor,
        population=Population(**{one.name: getattr(scope, one.name) for one in fields(Population)}),
        checked=whole.assumptions.checked,
        declared=[one for one in whole.assumptions.declared if one not in own],
        warnings=whole.warnings,
        provenance=replace(
            provenance, notes=(*provenance.notes, *requirements.notes_on(wanted, by))
        ),
    )


def _naming(columns: Sequence[str]) -> Callable[[str], str]:
    known = {one.strip().lower() for one in (*_SPELLINGS, *columns)}

    def canonical(name: str) -> str:
        if name.strip().lower() not in known:
            raise InputError(
                f"Unknown metric {name!r}. A column of scores has one, its mean, which is called "
                f"{_NAME}: write '{_NAME}>=0.8', or with subgroups '{_NAME}-worst>=0.7'."
            )
        return _NAME

    return canonical


def _order(key: Key, by: Sequence[str]) -> tuple[int, Any]:
    column, subgroup = key
    if column is None or subgroup is None:
        return -1, None
    return by.index(column), natural(subgroup.removeprefix(f"{column}="))


def _certified(tally: Any, rules: Rules, subject: Subject, seed: int | None) -> Certificate:
    if isinstance(tally, JudgedTally):
        return certify_judged(tally, rules, subject, Bounding(), seed)
    return certify_mean(tally, rules, subject, Bounding())


def _measured(
    records: ScoreRecords,
    key: Key,
    rules: Rules,
    subject: Subject,
    whole: Certificate,
    asked: str,
) -> Measurement:
    blank = Measurement(
        metric=_NAME,
        family=_NAME,
        asked=asked,
        quantity=f"mean {whole.scope.quantity}",
        better="higher" if rules.side == "lower" else "lower",
        column=key[0],
        subgroup=key[1],
        range=rules.range,
        n=0,
        observed=None,
        method=whole.method,
    )
    guarding, opposite = records.cells[key]
    if not (guarding.labels if isinstance(guarding, JudgedTally) else guarding).rows:
        return blank
    seed = whole.provenance.seed or 0  # If all rows are too few for the judge, so are these.
    first = whole if key[0] is None else _certified(guarding, rules, subject, seed)
    second = _certified(opposite, _turned(rules), subject, seed)
    above, below = (first, second) if rules.side == "upper" else (second, first)
    return replace(
        blank,
        n=first.n,
        observed=first.empirical,
        method=first.method,
        above=_compact(above),
        below=_compact(below),
    )


def _compact(certificate: Certificate) -> Evidence:
    """The rows choose the coarser grid, which needs a bound proved to rise with each loss."""
    evidence = certificate.evidence
    if certificate.method != "gaffke":
        return evidence
    if isinstance(evidence, SampleEvidence) and len(evidence.levels) > MOST_LEVELS:
        return Summary.of_counts(*evidence.histogram(), MOST_LEVELS).evidence()
    return evidence
