"""Which rows of a set of logs are the same question.

Content decides, and not ids, which a shuffle gives to other questions. In doubt two rows are the
same question: that can only make a bound looser.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from pacbayes._data.columns import is_id_like
from pacbayes._numerics.types import Ints
from pacbayes._read.logs.tables import cells_of, facts_of, frame_of
from pacbayes._read.table import Table
from pacbayes._remarks import Remark, Sign

_DETAIL = re.compile(r"metadata\..*|files|setup|sandbox|system")
_MOST_COPIES = 20
_SURPRISE = 14.0  # Nats: one chance in a million.
_MOST_COMPARED = 60


def same_questions(tables: Sequence[Table]) -> tuple[Ints, list[Remark]]:
    """For all the tables' rows in turn, the question's number from 0, and what to say of that."""
    facts = ("sample", "task", "id", "question", "target", "ran")
    rows = pl.concat(frame_of(t, *facts).with_columns(log=at) for at, t in enumerate(tables))
    rows, notes = _with_details(rows.with_columns(_of_sample("question")), tables)
    rows = _with_unseen(rows)
    return rows["question"].rank("dense").to_numpy().astype(np.int64) - 1, [
        *notes,
        *_reworded(rows),
    ]


def _of_sample(name: str) -> pl.Expr:
    """A column's value in each sample's first attempt, so that nothing parts its attempts."""
    return pl.col(name).first().over("log", "sample")


def _with_details(rows: pl.DataFrame, tables: Sequence[Table]) -> tuple[pl.DataFrame, list[Remark]]:
    """Part the samples that share a generic input, such as "Solve the task in the sandbox"."""
    samples, sharing = pl.col("sample").n_unique(), pl.col("sharing")
    rows = rows.with_columns(sharing=samples.over("log", "question"), size=samples.over("log"))
    rows = rows.with_columns(
        shared=(sharing > 1).any().over("question") & pl.col("question").is_not_null(),
        many=(sharing > _MOST_COPIES).any().over("question"),
        most=((sharing > 2) & (2 * sharing > pl.col("size"))).any().over("question"),
    )
    if not rows["shared"].any():
        return rows, []
    known = dict.fromkeys(name for table in tables for name in facts_of(table).metadata)
    names = list(filter(_DETAIL.fullmatch, known))
    fields = rows.with_columns(_telling(rows, tables, name) for name in names).with_row_index()
    told = pl.any_horizontal("most", *(pl.col(name).is_not_null() for name in names))
    details, notes = np.full(len(rows), "", dtype=object), list[Remark]()
    for group in fields.filter("shared", told).partition_by("question"):
        telling = [name for name in names if group[name].n_unique() > 1]
        if group["most"][0] and not telling:
            notes = [_ALIKE]
        if telling or group["most"][0]:
            details[group["index"].to_numpy()] = group[_parting(group, telling)].fill_null("")
    suffix = pl.Series(details.tolist(), dtype=pl.String)
    return rows.with_columns(question=pl.col("question") + suffix), notes


def _parting(group: pl.DataFrame, names: Sequence[str]) -> str:
    """Of the fields that part most samples in a log, that with the fewest values in all logs.

    One that a solver wrote differs from run to run, and would count each question again.
    """
    within = group.group_by("log").agg(pl.col(*names, "id").n_unique()).max().row(0, named=True)
    most = max((within[name] for name in names), default=within["id"])
    best = [name for name in [*names, "id"] if within[name] == most]
    return min(best, key=lambda name: group[name].n_unique())


def _telling(rows: pl.DataFrame, tables: Sequence[Table], name: str) -> pl.Series:
    """A field's values, for the inputs whose samples it can tell apart.

    It cannot if its values recur with other inputs, as those of "repeat" or "prompt" do. A few
    samples with one input are likely copies, so there a number or an id is not enough.
    """
    values = pl.concat(
        cells_of(table, name)
        if name in table.names
        else pl.Series(name, [None] * len(table), pl.String)
        for table in tables
    )
    value = pl.col("value")
    own = (pl.col("inputs") == 1).all().over("question")
    wordy = value.cast(pl.Float64, strict=False).is_null().all().over("question")
    enough = pl.col("many") | pl.col("most") | (wordy & (not is_id_like(name)))
    rows = rows.with_columns(value=values).with_columns(_of_sample("value"))
    rows = rows.with_columns(inputs=pl.col("question").n_unique().over("value"))
    return rows.select(pl.when(own & enough).then(value)).to_series().alias(name)


def _with_unseen(rows: pl.DataFrame) -> pl.DataFrame:
    """Give a question to the samples whose content a log lacks, most often as they never ran.

    One takes the question that has its id in another log, unless its own log has that already.
    Failing that, one that never ran takes any question of its task that its log lacks.
    """
    if not rows["question"].has_nulls():
        return rows
    known = rows.drop_nulls("question")
    by_sample = dict(known["sample", "question"].reverse().iter_rows())
    parts = []
    for own in rows.partition_by("log", maintain_order=True):
        taken, found = set(own["question"]), {}
        unseen = own.filter(pl.col("question").is_null()).unique("sample", maintain_order=True)
        for sample in unseen["sample"]:
            if (question := by_sample.get(sample)) not in taken and question is not None:
                found[sample] = question
                taken.add(question)
        for (task,), planned in unseen.filter(ran="false").group_by("task", maintain_order=True):
            others = known.filter(task=task)["question"].unique(maintain_order=True)
            spare = [question for question in others if question not in taken]
            found |= dict(
                zip((s for s in planned["sample"] if s not in found), spare, strict=False)
            )
        guessed = pl.col("sample").replace(found) if found else pl.col("sample")
        parts.append(own.with_columns(pl.col("question").fill_null(guessed)))
    return pl.concat(parts)


def _reworded(rows: pl.DataFrame) -> Iterator[Remark]:
    """A warning if questions differ in content, and agree in id and target beyond chance."""
    samples = rows.drop_nulls("target").unique(["log", "task", "id"], maintain_order=True)
    sets: dict[tuple[int, int], pl.DataFrame] = {}
    for own in samples.partition_by("log", "task", maintain_order=True):
        sets.setdefault((len(own), int(own["question"].hash().sum())), own)
    starts: dict[tuple[str, ...], list[pl.DataFrame]] = {}
    for own in sets.values():
        starts.setdefault(tuple(own.sort("id")["target"].head(3)), []).append(own)
    for alike in starts.values():
        for first, second in combinations(alike[:_MOST_COMPARED], 2):
            both = first.join(second, on="id").filter(
                ~pl.col("question").is_in(second["question"].implode())
            )
            if len(both) and both["target"].equals(both["target_right"]):
                counts = both["target"].value_counts(name="n")["n"].to_numpy()
                if counts @ np.log(len(both) / counts) > _SURPRISE:
                    yield _reworded_caution(first["task"][0], second["task"][0], len(both))
                    return


def _reworded_caution(first: str, second: str, count: int) -> Sign:
    where = f"two runs of {first!r}" if first == second else f"{first!r} and {second!r}"
    return Sign(
        "reworded-questions",
        f"{count:,} samples of {where} differ in content, but have the same ids and targets. If "
        "they are the same questions, reworded or translated, they count twice and the certificate "
        "may be false: pass --groups id.",
    )


_ALIKE = Sign(
    "generic-input",
    "Most samples of a log have the same input and target, and nothing else in it tells them "
    "apart, so they count as different questions by their ids. If they are copies of one question, "
    "the certificate holds for that question only.",
)
