"""Which rows of a set of logs are the same model, the same task and the same question.

A model is its name together with the settings that change its answers. A question is its content,
and not its id, which a shuffle gives to other questions. In doubt two rows are the same question:
that can only make a bound looser.

The functions take the rows of all the logs, with the number of each row's log in `LOG`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from math import log

import numpy as np
import polars as pl

from pacbayes._data.columns import is_id, is_id_like
from pacbayes._numerics import Ints
from pacbayes._read.logs import Setup
from pacbayes._remarks import Sign

LOG = "\0log"  # No log has a column of this name.
_DETAIL = re.compile(r"metadata\..*|files|setup|sandbox|system")
_SHARED_TEXT = re.compile(r"(?i)(passage|context|article|story|paragraph|document)(_?(id|text))?")
_MOST_COPIES = 20
_SURPRISE = 14.0  # Nats: one chance in a million.
_MOST_COMPARED = 60
_GENERIC = Sign(
    "generic-input",
    "Most samples of a log have the same input and target, and nothing else in it tells them "
    "apart, so they may be copies of one question. Record what differs in their metadata.",
    "samples with different ids are different questions",
)

_Key = tuple[int, str]  # A setting's rank and name.


def names_of(
    setups: Sequence[Setup], tasks: Sequence[str], asked: pl.DataFrame
) -> tuple[list[str], list[str]]:
    """The name of each setup's model, and of its task. ``asked`` has their numbers and questions.

    Setups of one name are rivals if they ran one task, with the same arguments or on some of the
    same questions. Only the settings that tell rivals apart become part of a model's name, so a
    suite whose tasks have settings of their own stays one model.
    """
    by_family, by_arguments = dict[object, list[int]](), dict[object, list[int]]()
    for index, (model, family, settings) in enumerate(setups):
        by_family.setdefault((model, family), []).append(index)
        arguments = frozenset(item for item in settings.items() if item[0][0] == 1)
        by_arguments.setdefault((model, family, arguments), []).append(index)
    rivals = list(by_arguments.values())
    if len(by_family) < len(by_arguments):
        family_of = {index: at for at, group in enumerate(by_family.values()) for index in group}
        asked = asked.drop_nulls().with_columns(family=pl.col("setup").replace_strict(family_of))
        shared = asked.group_by("family", "question").agg(pl.col("setup").unique().sort())
        rivals += shared["setup"].unique().to_list()
    by_model: dict[object, list[list[Setup]]] = {}
    for group in rivals:
        by_model.setdefault(setups[group[0]].model, []).append([setups[index] for index in group])
    keys = {model: _telling(groups, (0, 1, 2)) for model, groups in by_model.items()}
    models = [_named(str(setup.model), setup, keys[setup.model]) for setup in setups]
    # A task that has no rivals goes with one that has, or else only the run's settings count.
    twins = {models[i] for group in rivals if len({models[i] for i in group}) > 1 for i in group}
    for index, setup in enumerate(setups):
        if models[index] not in twins:
            of_run = [key for key in keys[setup.model] if key[0] == 0]
            models[index] = _named(str(setup.model), setup, of_run)
    # The arguments that still differ within a model choose other questions for the task.
    by_task: dict[str, dict[str, list[Setup]]] = {}
    for setup, model, task in zip(setups, models, tasks, strict=True):
        by_task.setdefault(task, {}).setdefault(model, []).append(setup)
    keys = {task: _telling(groups.values(), (1,)) for task, groups in by_task.items()}
    pairs = zip(setups, tasks, strict=True)
    return models, [_named(task, setup, keys[task]) for setup, task in pairs]


def _telling(groups: Iterable[Sequence[Setup]], ranks: Collection[int]) -> list[_Key]:
    """Enough settings to tell apart all that differ within each group, those of a run first."""
    groups, chosen = [group for group in groups if len(group) > 1], list[_Key]()
    for key in sorted({key for g in groups for s in g for key in s.settings if key[0] in ranks}):
        parts: dict[object, list[Setup]] = {}
        for number, group in enumerate(groups):
            for setup in group:
                parts.setdefault((number, setup.settings.get(key)), []).append(setup)
        if len(parts) > len(groups):
            groups, chosen = list(parts.values()), [*chosen, key]
    return chosen


def _named(name: str, setup: Setup, keys: Sequence[_Key]) -> str:
    """Such as "gpt-x (effort=high)"."""
    parts = [
        f"{'task.' * ((0, key[1]) in keys and key[0] > 0)}{key[1]}={setup.settings[key]}"
        for key in keys
        if key in setup.settings
    ]
    return f"{name} ({', '.join(parts)})" if parts else name


def same_questions(frame: pl.DataFrame) -> tuple[Ints, list[Sign]]:
    """Each row's question as a number from 0, and the signs that questions are related."""
    rows = frame.select(
        "sample", "task", "id", "ran", pl.col("question", "target").cast(pl.String), log=LOG
    )
    rows, signs = rows.with_columns(_of_sample("question")), list[Sign]()
    samples = rows.drop_nulls("question").unique(["log", "sample"])
    if samples.n_unique(["log", "question"]) < len(samples):
        details = frame.select(name for name in frame.columns if _DETAIL.fullmatch(name))
        rows, signs = _with_details(rows, details)
    rows = _with_unseen(rows) if rows["question"].has_nulls() else rows
    numbers = rows["question"].rank("dense").to_numpy().astype(np.int64) - 1
    first = np.unique(numbers, return_index=True)[1]
    signs += _reworded(rows.with_columns(question=numbers))
    return numbers, [*signs, *_shared_sources(frame[first])]


def _of_sample(name: str) -> pl.Expr:
    """A column's value in each sample's first attempt, so that nothing parts its attempts."""
    return pl.col(name).first().over("log", "sample")


def _with_details(rows: pl.DataFrame, details: pl.DataFrame) -> tuple[pl.DataFrame, list[Sign]]:
    """Part the samples that share a generic input, such as "Solve the task in the sandbox"."""
    samples, sharing = pl.col("sample").n_unique(), pl.col("sharing")
    rows = rows.with_columns(sharing=samples.over("log", "question"), size=samples.over("log"))
    rows = rows.with_row_index().with_columns(
        shared=(sharing > 1).any().over("question") & pl.col("question").is_not_null(),
        many=(sharing > _MOST_COPIES).any().over("question"),
        most=((sharing > 2) & (2 * sharing > pl.col("size"))).any().over("question"),
    )
    names, fields = details.columns, rows.with_columns(_distinctive(rows, c) for c in details)
    told = pl.any_horizontal("most", *(pl.col(name).is_not_null() for name in names))
    suffixes, signs = np.full(len(rows), "", dtype=object), list[Sign]()
    for group in fields.filter("shared", told).partition_by("question"):
        varying = [name for name in names if group[name].n_unique() > 1]
        if not varying and not group["most"][0]:
            continue
        signs = signs if varying else [_GENERIC]
        # Of the fields that part most samples in a log, that with the fewest values in all logs.
        # One that a solver wrote differs from run to run, and would count each question again.
        within = group.group_by("log").agg(pl.col(*varying, "id").n_unique()).max()
        most = max(within[name][0] for name in varying or ["id"])
        best = [group[name] for name in [*varying, "id"] if within[name][0] == most]
        suffixes[group["index"].to_numpy()] = min(best, key=pl.Series.n_unique).fill_null("")
    return rows.with_columns(pl.col("question") + pl.Series(suffixes.tolist())), signs


def _distinctive(rows: pl.DataFrame, field: pl.Series) -> pl.Series:
    """A field's values, for the inputs whose samples it can tell apart.

    It cannot if its values recur with other inputs, as those of "repeat" or "prompt" do. A few
    samples with one input are likely copies, so there a number or an id is not enough.
    """
    value = pl.col("value")
    rows = rows.with_columns(value=field.cast(pl.String)).with_columns(_of_sample("value"))
    rows = rows.with_columns(inputs=pl.col("question").n_unique().over("value"))
    wordy = value.cast(pl.Float64, strict=False).is_null().all().over("question")
    enough = pl.col("many") | pl.col("most") | (wordy & (not is_id_like(field.name)))
    exclusive = (pl.col("inputs") == 1).all().over("question")
    return rows.select(pl.when(exclusive & enough).then(value)).to_series().alias(field.name)


def _with_unseen(rows: pl.DataFrame) -> pl.DataFrame:
    """Give a question to the samples whose content a log lacks, most often as they never ran.

    One takes the question that has its id in another log, unless its own log has that already.
    Failing that, one that never ran takes any question of its task that its log lacks.
    """
    known = rows.drop_nulls("question")["task", "sample", "question"].unique().sort("question")
    by_sample, parts = dict(known["sample", "question"].iter_rows()), []
    for part in rows.partition_by("log", maintain_order=True):
        taken, guesses = set(part["question"]), {}
        unseen = part.filter(pl.col("question").is_null()).unique("sample").sort("sample")
        for sample in unseen["sample"]:
            if (question := by_sample.get(sample, sample)) not in taken and question != sample:
                guesses[sample] = question
                taken.add(question)
        for (task,), planned in unseen.filter(~pl.col("ran")).group_by("task"):
            others = known.filter(task=task)["question"].unique(maintain_order=True)
            waiting = [sample for sample in planned["sample"] if sample not in guesses]
            guesses |= zip(waiting, (q for q in others if q not in taken), strict=False)
        guessed = pl.col("sample").replace(guesses) if guesses else pl.col("sample")
        parts.append(part.with_columns(pl.col("question").fill_null(guessed)))
    return pl.concat(parts)


def _reworded(rows: pl.DataFrame) -> Iterator[Sign]:
    """A sign if questions differ in content, and agree in id and target beyond chance."""
    samples = rows.drop_nulls("target").unique(["log", "task", "id"])
    ordered = pl.col("id", "target", "question").sort_by("id")
    runs = samples.group_by("log", "task").agg(ordered)
    runs = runs.sort("task").unique("question", maintain_order=True)
    alike: dict[object, list[tuple[str, dict[str, str], dict[str, int]]]] = {}
    for _, task, ids, targets, questions in runs.iter_rows():
        by_id = dict(zip(ids, targets, strict=True)), dict(zip(ids, questions, strict=True))
        alike.setdefault(tuple(targets[:3]), []).append((task, *by_id))
    pairs = (pair for group in alike.values() for pair in combinations(group[:_MOST_COMPARED], 2))
    for (task, targets, questions), (other, other_targets, other_questions) in pairs:
        known = set(other_questions.values())
        ids = [name for name in targets if name in other_targets and questions[name] not in known]
        if all(targets[name] == other_targets[name] for name in ids):
            counts = Counter(targets[name] for name in ids).values()
            if sum(count * log(len(ids) / count) for count in counts) > _SURPRISE:
                where = f"two runs of {task!r}" if task == other else f"{task!r} and {other!r}"
                text = (
                    f"{len(ids):,} samples of {where} differ in content, but have the same ids and "
                    "targets, as reworded or translated questions do. To count each once, pass "
                    "--groups id."
                )
                assumption = "they are unrelated questions"
                yield Sign("reworded-questions", text, assumption, ("--groups", "id"))
                return


def _shared_sources(questions: pl.DataFrame) -> Iterator[Sign]:
    """A sign if the metadata show that questions come from one passage, person or the like.

    Only that of the first such field is given, since a claim can take only one as its groups.
    """
    for name in (name for name in questions.columns if name.startswith(("metadata.", "doc."))):
        field = "" if name == "doc.id" else name.rpartition(".")[2]  # That starts again by split.
        identifies = is_id_like(field) and is_id(field, questions[name])
        if not (identifies or _SHARED_TEXT.fullmatch(field)):
            continue
        values = questions.select("task", value=pl.col(name).cast(pl.String))
        values = values.filter(pl.col("value") != "")
        counts = values.group_by("task", "value").len().sort("len", descending=True)["len"]
        repeat_often = len(counts) - 1 < 0.8 * int(counts[1:].sum())
        if len(counts) > values["task"].n_unique() and repeat_often:
            text = (
                f"{len(values):,} questions have only {len(counts):,} values of {name!r}, and "
                f"those that share one are seldom independent. Pass --groups {name}."
            )
            assumption = f"questions with the same {name!r} are independent"
            yield Sign("shared-source", text, assumption, ("--groups", name))
            return
