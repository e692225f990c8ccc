"""The signs in a chunk of rows: in its other columns, in its tasks' sizes, and in a baseline.

A fall in recall drowns among the negatives, and one subgroup's related rows among the others'. So
each class, each subgroup and each metric that was named are examined on their own rows too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.special import chdtri, gammaln

from pacbayes._claims import requirements
from pacbayes._claims.measures import named_metrics
from pacbayes._claims.observe import Measure, means_of
from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import members_of, prepare
from pacbayes._data.rows import Asked, Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._load.source import Chunk, columns_in, rows_of
from pacbayes._numerics import Bools, Floats
from pacbayes._remarks import Sign
from pacbayes._results.audit.targets import SPREADS, split_suffix

_MOST_COLUMNS = 100
_MOST_VIEWS = 80
_MOST_CLASSES = 10
_TOO_EVEN, _ALIKE = 0.01, 0.05
_SURPRISE = 4.5  # Standard deviations, which chance gives to one chunk in 300,000.
_FEW_ROWS, _MOST_ROWS = 20, 20_000
_MISREAD = Sign(
    "misread-baseline",
    "The baseline does far worse than guessing, so any model would beat it. Check that it has the "
    "same units as the model, names the classes alike, and scores the same class.",
    "the baseline is read as it was meant",
)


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
    for mean in means_of(measures):
        observed = mean.observe(rows, spec)
        known = (observed.low == observed.high) & (observed.counted is None or observed.counted)
        values = np.where(known, observed.low, np.nan)
        yield from [values] if mean.better != "higher" else ()
        yield from [1 - values] if mean.better != "lower" else ()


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


def baseline_signs(rows: Rows, spec: Spec) -> list[Sign]:
    """The sign that these prepared rows misread the baseline, which favours the new model.

    Its classes may be numbered otherwise, its scores be those of the other class, or its units
    differ. Whatever the cause, it then does worse than guessing, as no model in use would.
    """
    if spec.job != "audit" or not spec.baseline or len(rows) < _FEW_ROWS or spec.kind == "own":
        return []
    new, old = (_is_senseless(rows, spec, model) for model in (0, 1))
    return [_MISREAD] if old and not new else []


def _is_senseless(rows: Rows, spec: Spec, model: int) -> bool:
    output, truth = rows.outputs[model], rows.target
    if truth is None:  # Shares, where the range is one of percentages.
        return spec.value_range[1] >= 100 and spec.side == "lower" and 0 < np.max(output) <= 1
    known = np.flatnonzero(~(gaps_of(truth) | gaps_of(output)))[:: 1 + len(rows) // _MOST_ROWS]
    if len(known) < _FEW_ROWS:
        return False
    if not isinstance(truth, Labels):
        said, truth = output[known], truth[known]
        outside = np.ptp(said) and np.ptp(truth) and not truth.min() <= said.mean() <= truth.max()
        least, most = sorted(np.abs(values).mean() for values in (said, truth))
        return bool(outside and most > 5 * least)  # As in other units.
    if spec.each_model[model].kind == "scores":
        scores = output[known]
        return _against(truth.codes[known] == 0, np.searchsorted(np.sort(scores), scores))
    both = Labels.joined([truth[known], rows.decided[model][known]])
    true, said = np.split(both.codes, 2)
    chance = np.mean(np.bincount(true, minlength=len(both.names))[said]) / len(true)
    return bool((chance - np.mean(true == said)) * np.sqrt(len(true)) > _SURPRISE * np.sqrt(chance))


def _against(first: Floats, second: Floats) -> bool:
    """Whether the two go against each other beyond chance."""
    varied = np.ptp(1.0 * first) and np.ptp(second)
    return bool(varied and np.corrcoef(first, second)[0, 1] * np.sqrt(len(first)) < -_SURPRISE)
