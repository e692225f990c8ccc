"""Sources whose rows belong together across files: logs, several models, attempts, and joins.

Each kind of input has a loader, which gives the resolved spec, the words for its values and one
chunk. A loader takes the files by side: a side is a path with a role of its own, such as one of
the two models of a comparison, or the true values.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import MOST_SUBGROUPS
from pacbayes._data.rows import Asked
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load import layout
from pacbayes._load.combined import Combined, Piece
from pacbayes._load.joins import joined
from pacbayes._load.naming import resolved, subject_of, with_exact_names
from pacbayes._load.source import (
    Chunk,
    Columns,
    Source,
    Subject,
    condition_in,
    meets,
    nothing_selected,
)
from pacbayes._numerics import Bools
from pacbayes._read import Table, fold, join_logs
from pacbayes._remarks import Remark, Sign, SignError
from pacbayes._results import DataFile

Sides: TypeAlias = Sequence[Sequence[Table]]
Loaded: TypeAlias = tuple[Spec, Subject, Chunk]


def whole_source(tables: Sequence[Table], spec: Spec) -> Source:
    """The source of one chunk, which holds all the files."""
    counts, unread = [count for _, count in spec.sides] or [len(tables)], iter(tables)
    if sum(counts) != len(tables):
        raise InputError("The recipe's sides do not add up to these files.")
    sides, remarks = [list(islice(unread, count)) for count in counts], list[Remark]()
    if spec.scheduler is not None:
        remarks.append(Remark("unused-option", "These files were read here, without --scheduler."))
    are_logs = any(table.log for table in tables)
    is_join = spec.truth or (spec.job == "audit" and spec.target and not spec.attempts)
    loader = _logs if are_logs else joined if is_join else _questions
    spec, subject, chunk = loader(sides, spec, remarks)
    if spec.job == "leaderboard":
        spec, subject, chunk = _as_leaderboard(spec, subject, chunk, remarks)
    files = [DataFile.of(table.source.path, table.sha256) for table in tables]
    chunk = replace(chunk, identify=lambda: files)
    if subject.pooled and spec.is_paired:
        subject = replace(subject, tasks=layout.listed_tasks(chunk.selected, spec))
    return Source.of(chunk, spec, subject, sample=None if are_logs else chunk, remarks=remarks)


def _questions(sides: Sides, spec: Spec, remarks: list[Remark]) -> Loaded:
    """Plain tables of several models' values, or of attempts at questions."""
    if spec.job == "audit" and spec.target:
        raise InputError("In an audit, --attempts goes with --score-column. Leave it out.")
    table = Combined.stacked(list(chain(*sides)))
    spec, models = _with_models(sides, table, with_exact_names(spec, table))
    if spec.job == "leaderboard":
        names = spec.value_columns or layout.found_scores(table, spec, is_long=any(models.names))
        spec = spec.with_values(names, losses=spec.lower_is_better or bool(spec.loss_columns))
    elif spec.is_paired and not spec.value_columns and (names := layout.usual_score(table)):
        spec = spec.with_values(names, losses=False)
        remarks.append(Remark("layout", f"The values are in {names[0]!r}, and higher is better."))
    layout.check_named(models, spec)
    if len(sides) == 2 and isinstance(table, Combined):
        table = _with_shared_columns(table, spec, models)
    if not (kept := meets(table, spec.where, remarks)).any():
        raise nothing_selected(spec.where, table)
    kept &= layout.in_the_pair(models, spec)
    table, models = (table, models) if kept.all() else (table.take(kept), models[kept])
    models = layout.ordered(models if spec.sides else layout.present(models), spec)
    spec = layout.with_key(table, resolved(spec, table), models)
    asked = layout.asked_in(table, spec, models, remarks)
    key = " and ".join(map(repr, spec.on)) or "position"
    remarks.append(Remark("paired", f"Questions go by {key}."))
    subject = replace(
        _of_questions(subject_of(spec), asked, spec),
        questions=bool(spec.attempts) or spec.job == "leaderboard",
        folders=() if spec.on or len(models.names) > len(sides) else layout.by_side(sides),
    )
    return replace(spec, chances=asked.rules[0].counts), subject, Chunk(table, asked=asked)


def _with_shared_columns(table: Combined, spec: Spec, models: Labels) -> Combined:
    """A column that only the new model's file has, such as the target, serves both models."""
    selecting = (condition_in(text)[0] for text in spec.where)
    wanted = filter(None, [spec.target, spec.groups, spec.strata, spec.weights, *selecting])
    if not (lacking := {name: name for name in wanted if name not in table.pieces[-1].names}):
        return table
    questions = layout.questions_in(table, layout.with_key(table, spec, models), models, [])
    theirs = np.full(questions.max() + 1, -1)
    theirs[questions[models.codes == 1]] = np.flatnonzero(models.codes == 1)
    if len(combinations([models.codes, questions])[1]) < len(table):
        raise InputError(f"With attempts, each file needs the column {listing(list(lacking))}.")
    ours = (models.codes == 0) & (theirs[questions] >= 0)
    lent = Piece(table.take(ours), theirs[questions[ours]], lacking)
    return Combined([*table.pieces, lent], len(table))


def _with_models(sides: Sides, table: Columns, spec: Spec) -> tuple[Spec, Labels]:
    """Each row's model: by its side, by a column, or by its file. Otherwise all rows have one."""
    if spec.sides:
        return spec, layout.labelled(_side_names(spec), list(map(Combined.stacked, sides)))
    files, wide = sides[0], len(spec.value_columns) > 1
    if not (spec.is_paired or spec.job == "leaderboard"):
        return spec, layout.labelled([""], [table])
    column = spec.model_column or layout.model_column_in(table, needed=not wide and len(files) == 1)
    if column is None:
        if len(files) > 1 and not wide:
            return spec, layout.labelled(_file_names(files), files)
        return spec, layout.labelled([""], [table])
    if wide:
        raise InputError(f"Column {column!r} names each row's model, so give one --score-column.")
    return replace(spec, model_column=column), layout.labels_in(table, column, "model")


def _logs(sides: Sides, spec: Spec, remarks: list[Remark]) -> Loaded:
    """Evaluation logs, which say themselves what their models, questions and scores are."""
    if spec.policy or spec.model_column or (spec.job == "audit" and (spec.target or spec.truth)):
        raise InputError(
            "An evaluation log names its own model, and a question may stand in it several times. "
            "Leave out --policy and --model-column. To audit it, name one of its scores with "
            "--score-column COL; for a target and a prediction, save a table with one row for each "
            "question (pacbayes.read gives them)."
        )
    if spec.lower_is_better and not spec.value_columns:
        raise InputError("With logs, name the score for which lower is better: --loss-column COL.")
    offered: list[Table] = []  # Here the models have their full names, which no one log knows.

    def keep(table: Table) -> Bools:
        offered.append(table)
        return meets(table, spec.where, remarks) & layout.in_the_pair(table.coded("model"), spec)

    logs = join_logs(
        sides,
        keep,
        spec.value_columns,
        spec.attempts,
        candidates=spec.job != "leaderboard",
        population=spec.population,
    )
    layout.check_named(offered[0].coded("model"), spec)
    if not len(table := logs.table):
        raise nothing_selected(spec.where, offered[0])
    losses = bool(spec.loss_columns or spec.lower_is_better or logs.lower_is_better)
    if logs.lower_is_better:
        text = f"Lower is better for {logs.names[0]!r}, so it is bounded from above, as a loss."
        remarks.append(Remark("lower-is-better", text))
    elif losses and logs.lower_is_better is False:
        text = f"The log says that higher is better for {logs.names[0]!r}. Use --score-column."
        remarks.append(Sign("against-direction", text, "lower is better, whatever the log says"))
    elif spec.job == "leaderboard" and not spec.value_columns:
        layout.refuse_losses(logs.names)
    spec = replace(spec, groups=spec.groups or logs.groups, strata=spec.strata or logs.strata)
    for role, column in (("groups", logs.groups), ("strata", logs.strata)):
        if column is not None and getattr(spec, role) == column:
            remarks.append(Remark(f"declared-{role}", f"The log takes {column!r} as its {role}."))
    if len({rule.counts for rule in logs.rules}) > 1 and spec.range != (0, 1):
        raise InputError(
            "Some of these logs count the attempts that succeed, and others give scores in "
            "another range. Choose one rule with --attempts, or certify them separately."
        )
    spec = replace(spec, range=(0.0, 1.0)) if logs.binary and spec.range is None else spec
    spec = resolved(spec.with_values(logs.scores, losses=losses), table)
    binary = logs.binary and spec.range == (0, 1)
    spec = replace(spec, binary=binary, chances=all(rule.counts for rule in logs.rules))
    models, subject = layout.present(logs.model), subject_of(spec)
    if spec.sides:
        names = [_only_model(models[logs.side == side]) for side in range(len(sides))]
        models = Labels(logs.side, np.array(_side_names(spec, [] if logs.unnamed else names), "O"))
    elif spec.job != "leaderboard" and (not spec.is_paired or len(logs.scores) > 1):
        name = repr(_only_model(models))
        subject = subject if logs.unnamed or spec.target else replace(subject, predictor=name)
    if len(logs.names) > len(logs.scores):
        choice = " or ".join(map(repr, logs.names))
        subject = replace(subject, quantity=f"{'loss' if losses else 'score'} ({choice})")
    asked = Asked(
        model=layout.ordered(models, spec, logs.configurations),
        question=layout.numbered(table, spec.on) if spec.on else logs.question,
        task=logs.task.codes,
        unit=logs.unit,
        rule=logs.rule,
        rules=logs.rules,
    )
    asides = () if spec.filter is None else (f"under the filter {spec.filter!r}",)
    subject = replace(
        subject, questions=True, asides=asides, wanted=logs.names, benchmark=logs.benchmark
    )
    return spec, _of_questions(subject, asked, spec), Chunk(table, asked=asked)


def _of_questions(subject: Subject, asked: Asked, spec: Spec) -> Subject:
    """The subject with the models that the rows name, and with whether their tasks are pooled.

    Tasks that all ask the same questions, as several prompts do, are not.
    """
    cells = len(combinations([asked.task, asked.question])[1])
    pooled = cells < math.prod([len(combinations([c])[1]) for c in (asked.task, asked.question)])
    models = tuple(asked.model.names) if len(spec.value_columns) == 1 else subject.models
    return replace(subject, models=models, pooled=pooled and fold(spec.groups or "") != "task")


def _as_leaderboard(spec: Spec, subject: Subject, chunk: Chunk, remarks: list[Remark]) -> Loaded:
    """Without the models that are left out, and with a table by task where there are tasks."""
    assert chunk.asked is not None
    table, asked, everyone = chunk.table, chunk.asked, np.array(subject.models, dtype=object)
    wide, better = len(spec.value_columns) > 1, "lower" if spec.loss_columns else "higher"
    if spec.model_column in spec.by:
        raise InputError(
            "--by names the tasks of the table by task, and this column has the models."
        )
    if not (kept := _entrants(subject.models, table, asked, spec)).all():
        text = f"{(~kept).sum():,} of {len(kept):,} models were left out: "
        remarks.append(Remark("models-left-out", f"{text}{listing([*everyone[~kept]], 1000)}."))
        which = "named " * bool(spec.models) + "models" + " with every score" * spec.complete
        asides = (*subject.asides, f"only the {which} are ranked")
        subject = replace(subject, models=tuple(everyone[kept]), asides=asides)
        if wide:
            spec, subject = spec.with_values(subject.models), replace(subject, wanted=(*everyone,))
        else:
            table, asked = table.take(kept[asked.model.codes]), asked[kept[asked.model.codes]]
            asked = replace(asked, model=layout.present(asked.model))
    tasks = spec.strata or layout.task_column(table, spec, asked.question)
    if not spec.by and tasks and len((labels := table.coded(tasks)).counts()) <= MOST_SUBGROUPS:
        if spec.missing != "refuse" or _have_all(replace(asked, task=labels.codes)).all():
            spec = replace(spec, by=(tasks,))
        else:
            text = f"There is no table by task, as the models differ in their {tasks!r}."
            remarks.append(Remark("no-table-by-task", text))
    text = f"The values are in {listing(spec.value_columns)}, and {better} is better."
    remarks.append(Remark("layout", text))
    return spec, subject, Chunk(table, asked=asked)


def _entrants(names: Sequence[str], table: Columns, asked: Asked, spec: Spec) -> Bools:
    """The models that --model names, and with --complete only those of them that lack no score."""
    kept = np.full(len(names), not spec.models)
    for wanted in spec.models:
        matches = [n == wanted if wanted in names else fnmatchcase(n, wanted) for n in names]
        if not any(matches):
            raise InputError(f"--model {wanted!r} names no model. They are: {listing(names)}.")
        kept |= matches
    if not spec.complete:
        return kept
    if len(spec.value_columns) > 1:
        kept[kept] = [not np.isnan(table.numbers(n)).any() for n in np.array(names, "O")[kept]]
    else:
        gaps = np.bincount(asked.model.codes, np.isnan(table.numbers(spec.value_columns[0])))
        kept &= _have_all(asked[kept[asked.model.codes]]) & (gaps == 0)
    if kept.sum() < 2:
        raise InputError(
            "Fewer than two models have a score for every question. Leave --complete out, and pass "
            "--missing drop or --missing worst, or select tasks with --where."
        )
    return kept


def _have_all(asked: Asked) -> Bools:
    """Which models were asked every question, under every task that it stands in."""
    cells, codes = combinations([asked.task, asked.question])[0], asked.model.codes
    answered = np.bincount(codes[combinations([codes, cells])[1]], minlength=len(asked.model.names))
    return np.asarray(answered == cells.max() + 1)


def _only_model(models: Labels) -> str:
    """The name of the one model that these rows are of."""
    if not (names := sorted(models.counts())):
        raise InputError("No row of one of the two models meets --where. Check it for both.")
    if len(names) > 1:
        text = (
            f"These logs are of different models: {listing(names)}. Select one with --where, or "
            "use pacbayes compare or pacbayes leaderboard."
        )
        raise SignError((Sign("several-models", text, remedy=("--where", f"model=={names[0]}")),))
    return str(names[0])


def _side_names(spec: Spec, models: Sequence[str] = ()) -> Sequence[str]:
    """What to call the models of two sides: their own names, or else their paths'."""
    first, second = (name for name, _ in spec.sides)
    namings = models, (first, second), (f"first {first}", f"second {second}")
    return next(names for names in namings if len(set(names)) == 2)


def _file_names(tables: Sequence[Table]) -> list[str]:
    """What tells the files apart: their own names, or else their folders'."""
    paths = [Path(table.source.name).absolute() for table in tables]
    for names in ([path.stem for path in paths], [path.parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    raise InputError(
        f"It is unclear which model each file is of: {listing([p.name for p in paths], 5)}. Give "
        "one file for each model, with a name or a folder of its own, or add a column 'model'."
    )
