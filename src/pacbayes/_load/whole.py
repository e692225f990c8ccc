"""Sources whose rows belong together across files: logs, several models, attempts, and joins."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import MOST_SUBGROUPS
from pacbayes._data.rows import Asked
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load import layout
from pacbayes._load.combined import Combined, Piece
from pacbayes._load.naming import resolved, subject_of, with_exact_names
from pacbayes._load.source import (
    Chunk,
    Columns,
    Source,
    Subject,
    columns_in,
    condition_in,
    meets,
    nothing_selected,
)
from pacbayes._numerics.types import Bools
from pacbayes._read import Table, fold, join_logs
from pacbayes._remarks import Remark, Sign, SignError
from pacbayes._results import DataFile

_NEEDS_TWO = (
    "compare needs two models: name two columns, by repeating the option, or give two files or "
    "folders and one column."
)


def whole_source(tables: Sequence[Table], spec: Spec) -> Source:
    """The source of one chunk, which holds all the files."""
    counts = [count for _, count in spec.sides] or [len(tables)]
    if sum(counts) != len(tables):
        raise InputError("The recipe's sides do not add up to these files.")
    sides = [
        tables[end - count : end] for count, end in zip(counts, np.cumsum(counts), strict=True)
    ]
    if len(kinds := {table.log is None: table.source.name for table in tables}) > 1:
        raise InputError(
            f"{kinds[False]} is an evaluation log and {kinds[True]} is not. Give files of one kind."
        )
    remarks: list[Remark] = []
    if spec.scheduler is not None:
        remarks.append(Remark("unused-option", "These files were read here, without --scheduler."))
    read = _logs if tables[0].log else _with_truth if spec.truth else _questions
    spec, subject, chunk = read(sides, spec, remarks)
    if spec.job == "leaderboard":
        spec, subject, chunk = _as_leaderboard(spec, subject, chunk, remarks)
    files = [DataFile.of(table.source.path, table.sha256) for table in tables]
    chunk = replace(chunk, identify=lambda: files)
    sample = None if tables[0].log else chunk
    return Source(
        spec=spec,
        subject=subject,
        reduce=lambda _, work: work(chunk),
        sample=sample,
        remarks=remarks,
    )


def _with_truth(sides: Any, spec: Spec, remarks: list[Remark]) -> tuple[Spec, Subject, Chunk]:
    """A row for each id in either file. The target is the second file's, and the predictions the
    first's, whatever they are called. Other columns are the first's where both have them."""
    if spec.target is None or not spec.predictions:
        raise InputError("--truth goes with --target and --prediction. Leave it out.")
    first, second = map(Combined.stacked, sides)
    target = second.resolve(
        spec.target.removesuffix(" (true)") if spec.target not in second.names else spec.target
    )
    predictions = tuple(map(first.resolve, spec.predictions))
    both, owners = Combined.stacked([first, second]), _labelled(["", "true"], [first, second])
    key = tuple(map(both.resolve, spec.on)) or layout.question_key(
        both, owners, {target, *predictions}
    )
    if not key:
        shared = listing([name for name in first.names if name in second.names]) or "no column"
        raise InputError(
            f"Say which column joins the two files, with --on COL. They share: {shared}."
        )
    ids = np.split(layout.numbered(both, key), [len(first)])
    size = int(max(map(np.max, ids))) + 1
    for table, rows, name in zip((first, second), ids, ("predictions", "true values"), strict=True):
        if (repeats := np.bincount(rows)[rows] > 1).any():
            raise InputError(
                f"{table.cell(int(np.flatnonzero(repeats)[-1]), table.resolve(key[-1]))}: the id "
                "repeats. To be joined, every row of both files needs an id of its own."
            )
        if len(rows) < size and spec.missing != "refuse":
            remarks.append(
                Remark(
                    "unmatched-ids",
                    f"The file of the {name} lacks {size - len(rows):,} of the ids.",
                )
            )
    alias = f"{target} (true)" if fold(target) in map(fold, predictions) else target
    ours = {name: name for name in first.names if name in predictions or fold(name) != fold(target)}
    theirs = {name: name for name in second.names if name != target and name not in predictions}
    pieces = [Piece(first, ids[0], ours), Piece(second, ids[1], {alias: target, **theirs})]
    joined = Combined(pieces, size)
    spec = resolved(replace(spec, target=alias, predictions=predictions, on=key), joined)
    selecting = [
        *columns_in(spec.by, joined.names),
        *(condition_in(text)[0] for text in spec.where),
    ]
    for name in selecting if spec.missing == "worst" else ():
        if max(len(p.rows) for p in pieces if name in p.names) < size and any(
            name not in p.names for p in pieces
        ):
            raise InputError(
                f"The ids that one file lacks have no {name!r}, so --where or a subgroup would "
                "skip them uncharged. Give that column to both files, or use --missing drop."
            )
    return spec, subject_of(spec), Chunk(joined, spec.where)


def _questions(sides: Any, spec: Spec, remarks: list[Remark]) -> tuple[Spec, Subject, Chunk]:
    """Plain tables of several models' values, or of attempts at questions."""
    tables = [table for side in sides for table in side]
    everything = Combined.stacked(tables)
    spec = with_exact_names(spec, everything)
    several = len(spec.value_columns) > 1 or spec.job in ("certify", "audit")
    models = layout.one_model(len(everything))
    if spec.sides:
        models = _labelled(_side_names([], spec), [Combined.stacked(side) for side in sides])
    elif spec.job in ("compare", "leaderboard"):
        column = layout.model_column_in(everything, spec, needed=not several and len(tables) == 1)
        spec = replace(spec, model_column=column)
        if column is not None:
            models = _named_models(everything, column, several)
        elif len(tables) > 1 and not several:
            models = _labelled(_file_names(tables), tables)
    if spec.job == "leaderboard":
        names = spec.value_columns or layout.found_scores(
            everything, spec, one_column=len(models.names) > 1
        )
        spec = spec.with_values(names, losses=spec.lower_is_better or bool(spec.loss_columns))
    kept = meets(everything, spec.where, remarks)
    if not kept.any():
        raise nothing_selected(spec.where, everything)
    table, models = (everything, models) if kept.all() else (everything.take(kept), models[kept])
    models = _ordered(models if spec.sides else _present(models), spec)
    spec = resolved(spec, table)
    if spec.attempts and spec.groups and not spec.on:
        spec = layout.attempted(table, spec, models)
    if not spec.on and (len(models.names) > 1 or spec.job == "leaderboard" or spec.attempts):
        used = {spec.target, spec.model_column, *spec.value_columns, *spec.judge, spec.weights}
        spec = replace(spec, on=layout.question_key(table, models, used))
    if not spec.on and (spec.attempts or spec.model_column):
        raise InputError(
            "Say which column names the question, with --on COL. The columns are: "
            f"{listing(table.names)}."
        )
    asked = layout.asked_in(table, spec, models, remarks)
    if spec.target and len(models.names) > 1:
        _refuse_other_targets(table, spec.target, asked)
    key = " and ".join(map(repr, spec.on)) or "position"
    remarks += [Remark("paired", f"Questions go by {key}.")]
    spec = replace(spec, chances=asked.rules[0].counts)
    subject = replace(
        _of_models(subject_of(spec), models, spec),
        questions=bool(spec.attempts) or spec.job == "leaderboard",
        pooled=_pools(asked),
    )
    return spec, subject, Chunk(table, asked=asked)


def _logs(sides: Any, spec: Spec, remarks: list[Remark]) -> tuple[Spec, Subject, Chunk]:
    """Evaluation logs, which say themselves what their models, questions and scores are."""
    if spec.policy or spec.model_column or (spec.job == "audit" and (spec.target or spec.truth)):
        raise InputError(
            f"{sides[0][0].source.name} is an evaluation log, which names its own model, and in "
            "which a question may stand several times. Leave out --policy and --model-column. To "
            "audit it, name one of its scores with --score-column COL; for a target and a "
            "prediction, save a table with one row for each question (pacbayes.read gives them)."
        )
    given = bool(spec.value_columns)
    logs = join_logs(
        sides,
        lambda table: meets(table, spec.where, remarks),
        spec.value_columns,
        spec.attempts,
        candidates=spec.job != "leaderboard",
    )
    if not len(table := logs.table):
        raise nothing_selected(spec.where, sides[0][0])
    if spec.lower_is_better and not given:
        raise InputError("With logs, name the score for which lower is better: --loss-column COL.")
    if spec.loss_columns and logs.lower_is_better is False:
        text = f"The log says that higher is better for {logs.names[0]!r}. Use --score-column."
        remarks.append(Sign("against-direction", text, "lower is better, whatever the log says"))
    losses = bool(spec.loss_columns) or spec.lower_is_better or bool(logs.lower_is_better)
    if not given and not losses and spec.job == "leaderboard":
        layout.refuse_losses(logs.names)
    if logs.lower_is_better:
        text = f"Lower is better for {logs.names[0]!r}, so it is bounded from above, as a loss."
        remarks.append(Remark("lower-is-better", text))
    for role, column in (("groups", logs.groups), ("strata", logs.strata)):
        if column is not None and getattr(spec, role) in (None, column):
            spec = replace(spec, **{role: column})  # type: ignore[arg-type]
            remarks.append(Remark(f"declared-{role}", f"The log takes {column!r} as its {role}."))
    if len({rule.counts for rule in logs.rules}) > 1 and spec.range != (0, 1):
        raise InputError(
            "Some of these logs count the attempts that succeed, and others give scores in "
            "another range. Choose one rule with --attempts, or certify them separately."
        )
    spec = resolved(spec.with_values(logs.scores, losses=losses), table)
    binary = logs.binary and spec.range == (0, 1)
    spec = replace(spec, binary=binary, chances=all(rule.counts for rule in logs.rules))
    models, plain = _present(logs.model), subject_of(spec)
    if spec.sides:
        names = [_only_model(models[logs.side == side]) for side in range(len(sides))]
        models = Labels(
            logs.side, np.array(_side_names([] if logs.unnamed else names, spec), object)
        )
    elif spec.job != "leaderboard" and (spec.job != "compare" or len(logs.scores) > 1):
        name = _only_model(models)
        named = not (logs.unnamed or spec.target or spec.job == "compare")
        plain = replace(plain, predictor=repr(name) if named else plain.predictor)
    asked = Asked(
        model=_ordered(models, spec),
        question=layout.numbered(table, spec.on) if spec.on else logs.question,
        task=logs.task.codes,
        unit=logs.unit,
        rule=logs.rule,
        rules=logs.rules,
    )
    if len(logs.names) > len(logs.scores):
        kind = "loss" if losses else "score"
        plain = replace(plain, quantity=f"{kind} ({' or '.join(map(repr, logs.names))})")
    subject = replace(
        _of_models(plain, asked.model, spec),
        questions=True,
        pooled=_pools(asked) and spec.groups != "task",
        asides=() if spec.filter is None else (f"under the filter {spec.filter!r}",),
        wanted=logs.names,
    )
    return spec, subject, Chunk(table, asked=asked)


def _as_leaderboard(
    spec: Spec, subject: Subject, chunk: Chunk, remarks: list[Remark]
) -> tuple[Spec, Subject, Chunk]:
    """Without the models that are left out, and with a table by task where there are tasks."""
    assert chunk.asked is not None
    table, asked, wide = chunk.table, chunk.asked, len(spec.value_columns) > 1
    if spec.models or spec.complete:
        named = layout.entrants(subject.models, np.array(True), replace(spec, complete=False), [])
        complete = _complete(table, asked, spec, named) if spec.complete else np.array(True)
        kept = layout.entrants(subject.models, complete, spec, remarks)
        names = tuple(np.array(subject.models, dtype=object)[kept])
        if wide:
            spec = replace(spec.with_values(names), models=())
        else:
            table, asked = table.take(kept[asked.model.codes]), asked[kept[asked.model.codes]]
            asked = replace(asked, model=_present(asked.model))
        which = f"{'named ' if not named.all() else ''}models{' with every score' * spec.complete}"
        subject = replace(
            subject, models=names, asides=(*subject.asides, f"only the {which} are ranked")
        )
    if len(spec.by) > 1:
        raise InputError("A leaderboard has one table by task. Give --by once.")
    tasks = spec.strata or layout.task_column(table, spec, asked.question)
    if not spec.by and tasks and len(table.coded(tasks).counts()) <= MOST_SUBGROUPS:
        spec = replace(spec, by=(tasks,))
    better = "lower" if spec.loss_columns else "higher"
    text = f"The models are {listing(subject.models)}, and {better} is better."
    remarks.append(
        Remark(
            "layout",
            text
            if wide
            else f"{spec.value_columns[0]!r} holds the values, and {better} is better.",
        )
    )
    return spec, subject, Chunk(table, asked=asked)


def _complete(table: Columns, asked: Asked, spec: Spec, named: Bools) -> Bools:
    """The models that have a score wherever one of the named ones was asked."""
    gaps = [np.isnan(table.numbers(name)) for name in spec.value_columns]
    if len(gaps) > 1:
        return np.asarray(~np.any(gaps, axis=1))
    cells, codes = combinations([asked.task, asked.question])[0], asked.model.codes
    answered = np.bincount(codes[combinations([codes, cells])[1]])
    return np.asarray(
        (answered == len(np.unique(cells[named[codes]]))) & (np.bincount(codes, gaps[0]) == 0)
    )


def _labelled(names: Sequence[str], tables: Sequence[Columns]) -> Labels:
    codes = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return Labels(codes, np.array(names, dtype=object))


def _present(labels: Labels) -> Labels:
    """With only the names that have rows, in their sorted order."""
    names = sorted(labels.counts())
    places = np.array([names.index(name) if name in names else -1 for name in labels.names])
    return Labels(places[labels.codes], np.array(names, dtype=object))


def _named_models(table: Columns, column: str, several_columns: bool) -> Labels:
    if several_columns:
        raise InputError(f"Column {column!r} names each row's model, so give one --score-column.")
    if (models := table.coded(column, classes=True)).gaps.any():
        place = table.cell(int(models.gaps.argmax()), column)
        raise InputError(f"{place}: the row has no model. Give every row one.")
    return models


def _only_model(models: Labels) -> str:
    if not (names := sorted(models.counts())):
        raise InputError("No row of one of the two models meets --where. Check it for both.")
    if len(names) > 1:
        text = (
            f"These logs are of different models: {listing(names)}. Select one, as in --where "
            f"'model=={names[0]}', or use pacbayes compare or pacbayes leaderboard."
        )
        raise SignError((Sign("several-models", text, remedy=("--where", f"model=={names[0]}")),))
    return str(names[0])


def _ordered(models: Labels, spec: Spec) -> Labels:
    """For a comparison, the model and then its baseline.

    Of two in one path, the user says which.
    """
    names = models.names.tolist()
    if spec.job != "compare" or spec.sides or len(spec.value_columns) == 2:
        return models
    if len(names) != 2:
        found = f" These are of {listing(names, 5)}." if names != [""] else ""
        raise InputError(_NEEDS_TWO + found)
    if list(spec.baseline) not in ([names[0]], [names[1]]):
        raise InputError(
            f"It is unclear which of {names[0]!r} and {names[1]!r} is the new model. Name the "
            f"other, as in --baseline {names[0]!r}."
        )
    return Labels(1 - models.codes, models.names[::-1]) if spec.baseline[0] == names[0] else models


def _of_models(subject: Subject, models: Labels, spec: Spec) -> Subject:
    """The subject with the models' names, if the rows say whose they are."""
    return replace(subject, models=tuple(models.names)) if len(spec.value_columns) == 1 else subject


def _side_names(models: Sequence[str], spec: Spec) -> list[str]:
    """What to call two models: their own names, or else their paths'."""
    paths = [name for name, _ in spec.sides]
    for names in (list(models), paths):
        if len(set(names)) == 2:
            return names
    return [f"{place} {name}" for place, name in zip(("first", "second"), paths, strict=True)]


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


def _pools(asked: Asked) -> bool:
    """Whether the questions come from several tasks, and are not all asked in each."""
    pairs = len(combinations([asked.task, asked.question])[1])
    return pairs < len(np.unique(asked.task)) * len(np.unique(asked.question))


def _refuse_other_targets(table: Columns, target: str, asked: Asked) -> None:
    codes = table.coded(target).codes
    first = np.full(asked.question.max() + 1, -1)
    first[asked.question[codes >= 0][::-1]] = codes[codes >= 0][::-1]
    if (differs := (first[asked.question] != codes) & (codes >= 0)).any():
        raise InputError(
            f"{table.cell(int(differs.argmax()), target)}: another row has another target for this "
            "id. Name the column that pairs the rows with --on COL."
        )
