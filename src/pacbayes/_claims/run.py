"""The one path from a source of rows to a result, for every command and function.

source -> rows_of -> prepare -> observe -> tally -> evidence -> issue
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pacbayes._claims import requirements
from pacbayes._claims.audit import audit_of
from pacbayes._claims.certify import certificate_of
from pacbayes._claims.counted import Counted
from pacbayes._claims.examine import column_signs, drawn_by_task
from pacbayes._claims.kinds import with_kind
from pacbayes._claims.measures import measures_of, named_metrics
from pacbayes._claims.observe import Measure
from pacbayes._claims.signs import balance_signs, in_attempts, signs_in_tally
from pacbayes._claims.supported import check_options, has_worst, kind_of, method_for
from pacbayes._claims.tally import WEIGHTS, Part, Tally, settled, tally_of
from pacbayes._data.merging import Fingerprint
from pacbayes._data.prepare import check_subgroups
from pacbayes._data.questions import attempt_signs
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import (
    Chunk,
    Source,
    Subject,
    condition_in,
    nothing_selected,
    rows_of,
)
from pacbayes._remarks import Remark, Sign, SignError, overruled
from pacbayes._results import DataFile, Provenance, Result
from pacbayes._results.audit.targets import split_contrast, split_suffix

MOST_MODELS = 1000
_FEW_GROUPS = 10


@dataclass(frozen=True)
class Reading:
    """The tally of some chunks, with what was seen on the way. ``remarks`` is an ordered set."""

    tally: Tally = field(default_factory=dict)
    rows: int = 0
    selected: int = 0
    remarks: dict[Remark, None] = field(default_factory=dict)
    identity: list[DataFile] | Fingerprint | None = None


def run(source: Source) -> Result:
    """The result of the source's job.

    Signs that its claims would be false are refused, all at once.
    """
    spec, subject, measures, remarks = planned(source)
    if source.sample is not None:
        remarks += column_signs(source.sample, spec, measures, whole=source.whole)
        remarks += drawn_by_task(source.sample, spec)
    try:
        reading = source.reduce(spec, partial(read_chunk, spec, measures))
    except SignError as error:
        signs = [s for s in remarks if isinstance(s, Sign) and s.code not in spec.assume]
        raise SignError((*error.signs, *signs)) from None
    if spec.where and not reading.selected and source.sample is not None:
        raise nothing_selected(spec.where, source.sample.table)
    return result_of(reading, spec, subject, measures, remarks)


def planned(source: Source) -> tuple[Spec, Subject, list[Measure], list[Remark]]:
    """The resolved spec, the words for its values, what it measures, and the remarks so far."""
    check_options(source.spec)
    (spec, remarks), subject = with_kind(source), source.subject
    subject = _of_a_population(spec, subject)
    models = len(subject.models) if spec.kind == "values" or spec.loss else 1 + bool(spec.baseline)
    if spec.is_paired and models != 2:
        raise InputError("A comparison needs two models, each with one value for each row.")
    if spec.is_paired and (spec.target is None or spec.loss):
        new, old = map(repr, subject.models) if subject.of_files else (subject.predictor, "")
        subject = replace(subject, predictor=new, baseline=f"the baseline {old}".strip())
        if spec.job == "compare":
            minus = f"{new} minus that of {old}" if old else "the first model minus the second"
            subject = replace(subject, predictor=minus)
    if spec.judge and len(spec.judge) != len(spec.value_columns):
        raise InputError("Give one judge's column for each column of people's scores.")
    if models > 1 and not spec.is_paired and (spec.job == "audit" or spec.judge):
        raise InputError(
            "An audit, or a judge, takes one column of scores. For a second, use --baseline; for "
            "several, leaderboard."
        )
    if spec.job == "leaderboard" and models > MOST_MODELS:
        raise InputError(
            f"There are {models:,} models, and the limit is {MOST_MODELS:,}. If each row holds one "
            "model's scores, transpose the table."
        )
    if spec.judge:
        subject = replace(subject, quantity=f"human {subject.quantity}")
    measures = measures_of(spec, subject.quantity, models)
    check_measures(spec, measures)
    if spec.job == "audit":
        remarks += requirements.notes_on(requirements.of_audit(spec), spec.by)
    else:
        requirements.of_one_bound(spec.require, spec.side, measures[0].range, spec.is_paired)
        requirements.failing_one_bound(spec, measures[0].range)
    # A comparison over several tasks shows each, apart from its claims and at no cost to those.
    if subject.tasks and not (spec.by or spec.target) and spec.strata in (None, subject.tasks):
        spec = replace(spec, by=(subject.tasks,))
    else:
        subject = replace(subject, tasks=None)
    return spec, subject, measures, [*source.remarks, *remarks]


def _of_a_population(spec: Spec, subject: Subject) -> Subject:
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


def check_measures(spec: Spec, measures: Sequence[Measure]) -> None:
    """Refuse, before the long work, whatever has no bound under the spec's design."""
    if spec.choose_threshold:
        method_for("threshold", "The choice of a threshold", spec)
    for measure in measures:
        metric, name = measure.metric, measure.family or "A mean"
        by_row = replace(metric, transform="none").pairs_by_row and metric.summary == "mean"
        if measure.contrast == "wins" and not (by_row and metric.better):
            raise InputError(
                f"{name} needs a mean that says of each row which model is better, as mae-wins and "
                "accuracy-wins have. Or ask for its change."
            )
        method_for(kind_of(metric, measure.contrast), name, spec)
        if not has_worst(metric, measure.contrast, spec):
            raise InputError(
                f"{name} has no worst value for a gap, as no one filling is always the worst. "
                "Leave it out, or use --missing drop (missing='drop')."
            )
    for name in named_metrics(spec) if spec.job == "audit" else ():
        if split_suffix(name)[1] and not spec.by:
            raise requirements.needs_subgroups(name)
        stem, suffix = split_suffix(name)
        if suffix == "-ratio" and any(m.range[0] < 0 for m in measures if m.family == stem):
            raise InputError(f"{stem} can be below 0, so a ratio says nothing. Use {stem}-gap.")


def read_chunk(spec: Spec, measures: Sequence[Measure], chunk: Chunk) -> Reading:
    """The tally of one chunk. It is all that a worker does."""
    table, tally, signs = chunk.selected, {}, []
    if len(table):
        rows = rows_of(chunk, spec)
        tally = tally_of(rows, spec, measures)
        signs = [*attempt_signs(rows, dropping=spec.missing == "drop"), *in_attempts(rows)]
    remarks = dict.fromkeys([*table.notes, *table.signs, *chunk.remarks, *signs])
    return Reading(tally, len(chunk.table), len(table), remarks, chunk.identify() or None)


def result_of(
    reading: Reading,
    spec: Spec,
    subject: Subject,
    measures: Sequence[Measure],
    remarks: Sequence[Remark],
) -> Result:
    """Refuse the signs that stand, and issue the job's result from the tally of all the rows."""
    if not reading.tally:
        where = f" meet --where {' and '.join(spec.where)}" if spec.where else " have a value"
        raise InputError(f"There are no rows that{where}. Give at least one.")
    check_subgroups(len(reading.tally) - 1)
    if spec.fail_if and spec.missing == "worst" and (gaps := reading.tally[None].missing):
        raise InputError(
            f"--fail-if fails only on proof, and the {gaps:,} missing values could have been good "
            "ones. So a model that gave no answers would pass. Fill them in, use --missing drop, "
            "or gate with --require."
        )
    tally = settled(reading.tally, spec, measures)
    files = reading.identity if isinstance(reading.identity, list) else []
    remarks = [*remarks, *reading.remarks, *signs_in_tally(tally, spec, subject, files)]
    remarks = [*dict.fromkeys([*remarks, *_notes(tally[None], reading, spec)])]
    remarks += balance_signs(tally, spec, measures)
    # A sign whose remedy is already in force, such as the groups that a log suggests, is gone.
    signs = [s for s in remarks if isinstance(s, Sign) and s.remedy != ("--groups", spec.groups)]
    values = reading.identity if isinstance(reading.identity, Fingerprint) else Fingerprint()
    stored = spec.with_values(subject.wanted) if subject.wanted else spec
    stored = replace(stored, by=()) if subject.tasks else stored
    # Free answers can name people, so the record lists only the classes that a claim is about.
    by_row = all(split_contrast(m.family)[0] in ("accuracy", "error-rate") for m in measures)
    classes = () if by_row and len(spec.classes) > 2 else spec.classes
    stored = replace(stored, classes=classes, only_predicted=())
    counted = Counted(
        spec=spec,
        subject=subject,
        measures=measures,
        tally=tally,
        warnings=overruled(signs, spec.assume),
        provenance=Provenance(
            data=tuple(files),
            recipe=stored.stored() if files and not spec.own_metrics else None,
            notes=tuple(one for one in remarks if not isinstance(one, Sign)),
            data_hash=values.digest(reading.rows),
        ),
    )
    result: Result = _job(spec)(counted)
    return result


def _job(spec: Spec) -> Any:
    if spec.job == "leaderboard":
        from pacbayes._claims.leaderboard import leaderboard_of

        return leaderboard_of
    if spec.choose_threshold:
        from pacbayes._claims.threshold import audit_at_a_choice

        return audit_at_a_choice
    return audit_of if spec.job == "audit" else certificate_of


def _notes(whole: Part, reading: Reading, spec: Spec) -> Iterator[Remark]:
    """What is worth knowing about all the rows, and is no sign."""
    if reading.selected < reading.rows:
        yield Remark(
            "selected", f"--where selected {reading.selected:,} of the {reading.rows:,} rows."
        )
    if spec.policy and whole.rows:
        yield from whole.summaries[WEIGHTS][None].notes()
    if spec.groups and whole.n <= _FEW_GROUPS <= whole.rows / max(whole.n, 1):
        text = (
            f"The {whole.rows:,} rows fall into only {whole.n} groups, and each group counts as "
            "one observation. For a claim about each of them, use audit with --by (by= in "
            "Python); for the mean over fixed tasks, --strata (strata=)."
        )
        yield Remark("few-groups", text)
