"""The outcomes in which to look for signs: how each row came out, by what is claimed of it.

A fall in recall drowns among the negatives, and one subgroup's related rows among the others'. So
each class, each subgroup and each metric that was named are examined on their own rows too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from pacbayes._claims import requirements
from pacbayes._claims.measures import named_metrics
from pacbayes._claims.observe import Measure
from pacbayes._data.labels import Labels
from pacbayes._data.prepare import members_of, prepare
from pacbayes._data.rows import Asked, Rows
from pacbayes._data.spec import Spec
from pacbayes._load.source import Chunk, columns_in, rows_of
from pacbayes._numerics import Bools, Floats
from pacbayes._remarks import Sign
from pacbayes._results.audit.targets import SPREADS, split_suffix

_MOST_COLUMNS = 100
_MOST_VIEWS = 80
_MOST_CLASSES = 10


def column_signs(
    chunk: Chunk, spec: Spec, measures: Sequence[Measure] = (), *, whole: bool = True
) -> list[Sign]:
    """The signs in a table's other columns. Of several models' rows, the first's are examined."""
    import polars as pl

    from pacbayes._data.columns import times_runs
    from pacbayes._data.signs import signs_in

    table, asked = chunk.selected, chunk.asked
    if not len(table):
        return []
    names = list(dict.fromkeys([*table.names[:_MOST_COLUMNS], *spec.design_columns]))
    columns, groups, run_times = {name: table.series(name) for name in names}, spec.groups, []
    outcomes = list(islice(_outcomes(rows_of(chunk, spec), spec, measures), _MOST_VIEWS))
    if asked is not None:
        if len(asked.model.names) > 1:
            run_times = [name for name in names if times_runs(name, columns[name], asked.question)]
        first = np.flatnonzero(asked.model.codes == 0)
        columns = {name: column.gather(first) for name, column in columns.items()}
        outcomes = [losses[first] for losses in outcomes]
        if groups is None and len(np.unique(asked.question[first])) < len(first):
            groups = "the question"
            columns[groups] = pl.Series(asked.question[first])
    used = [spec.target, spec.model_column, *spec.value_columns, *spec.design_columns, *spec.on]
    used += [*columns_in(spec.by, table.names), *run_times]
    return signs_in(
        columns,
        *outcomes,
        used=[name for name in used if name and name != groups],
        groups=groups,
        delta=spec.delta,
        whole=whole,
        two_sided=spec.job != "certify" and bool(spec.metrics or spec.fail_if or not spec.require),
    )


def _outcomes(rows: Rows, spec: Spec, measures: Sequence[Measure]) -> Iterator[Floats]:
    """Values from 0 for the best to 1 for the worst, with NaN in the rows that do not count."""
    lenient = replace(spec, missing="worst", clip=True, judge=(), chances=False, groups=None)
    bare = Rows(outputs=rows.outputs, target=rows.target, own=rows.own, place=rows.place)
    prepared = prepare(bare, lenient)
    new, *baseline = (_errors(prepared, spec, at) for at in range(len(rows.outputs[:2])))
    if spec.is_paired and not baseline and rows.asked is not None:
        baseline = [_of_the_baseline(new, rows.asked)]
    overall = [(new - baseline[0] + 1) / 2] if spec.is_paired else []
    overall += [] if spec.job == "compare" else [new]
    yield from overall
    if spec.job != "audit":
        return
    if isinstance(truth := prepared.target, Labels) and len(spec.classes) <= _MOST_CLASSES:
        for name in spec.classes[:1] if len(spec.classes) == 2 else spec.classes:
            yield from (np.where(truth.among([name]), each, np.nan) for each in overall)
    names = named_metrics(spec)
    named = list(_named(prepared, lenient, measures)) if spec.target and names else []
    yield from named
    required = {test.subgroup for test in requirements.of_audit(spec)}
    subgroups = sorted(members_of(rows), key=lambda s: not required & {s[0][1], "=".join(s[0])})
    for (_, members), each in product(subgroups, named or overall):
        inside = np.isin(np.arange(len(each)), members, kind="table")
        yield np.where(inside, each, np.nan)
        if any(split_suffix(name)[1] in SPREADS for name in names):
            yield _opposed(each, inside)


def _opposed(values: Floats, inside: Bools) -> Floats:
    """The terms of a gap. A row that goes against its twin in another subgroup widens that."""
    known = ~np.isnan(values)
    means = np.bincount(inside, np.where(known, values, 0)) / np.bincount(inside, known).clip(1)
    return np.asarray((1 + np.where(inside, 1, -1) * (values - means[1 * inside])) / 2)


def _named(rows: Rows, spec: Spec, measures: Sequence[Measure]) -> Iterator[Floats]:
    """The values of each mean. Where neither way is better, both are tried."""
    for mean in {mean.name: mean for measure in measures for mean in measure.means()}.values():
        observed = mean.observe(rows, spec)
        known = (observed.low == observed.high) & (observed.counted is None or observed.counted)
        values = np.where(known, observed.low, np.nan)
        yield from {"lower": [values], "higher": [1 - values]}.get(
            str(mean.better), [values, 1 - values]
        )


def _of_the_baseline(values: Floats, asked: Asked) -> Floats:
    """For each row, the mean of the baseline's values at its question."""
    theirs = (asked.model.codes == 1) & ~np.isnan(values)
    sums, counts = (np.bincount(asked.question, np.where(theirs, x, 0)) for x in (values, 1))
    return np.where(counts > 0, sums / counts.clip(1), np.nan)[asked.question]


def _errors(rows: Rows, spec: Spec, model: int) -> Floats:
    """How badly a model did on each row, whatever the metric."""
    output = rows.outputs[model]
    if rows.target is None:
        if spec.range is None and not spec.loss:
            return _ranks(output if spec.side == "upper" else -output)
        (low, high), known = spec.row_range, np.where(output == rows.highs[model], output, np.nan)
        return np.asarray((known - low if spec.side == "upper" else high - known) / (high - low))
    if not isinstance(rows.target, Labels):
        return _ranks(np.abs(rows.target - (output.mean(axis=1) if output.ndim > 1 else output)))
    if (own := spec.each_model[model]).kind != "scores" or own.threshold is not None:
        return np.asarray(rows.target.array() != rows.decided[model].array(), dtype=float)
    return _ranks(np.abs(_ranks(output) - (rows.target.codes == 0)))


def _ranks(values: Floats) -> Floats:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(values))
