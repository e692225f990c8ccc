"""Signs, in a table's columns, that its rows are not independent draws from one source.

A sign stops a claim, so it must be rare on ordinary data. Where the losses are the evidence, an
effect must be beyond chance and also large enough to change the bound. No check looks at the order
of the rows: a file that was sorted after it was drawn is as good as a shuffled one.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import polars as pl
from scipy.special import gammaincc, ndtri

from pacbayes._cells.numerals import MISSING
from pacbayes._data import columns as kinds
from pacbayes._data.columns import Column, joint_keys, names_questions, repeats_of
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Sign

_CHANCE = 4e-4  # Of a false sign from all ids together, and again from all times together.
_FEW_REPEATS = 0.1  # The share of rows that may repeat an id, whatever the losses are.
_MANY_REPEATS = 0.3  # The share that is a sign unaided. Public tables have up to a fifth of copies.
_INFLATION = 1.3  # Of the variance of a mean. With this much, a 95% bound misses 7.5% of the time.
_SHIFT = 0.05  # The least drift that matters, in standard deviations of one loss.
_NEWEST = np.array([0.5, 0.33, 0.2, 0.1, 0.05, 0.02])  # The shares of the rows that are tried.
_VARIANT = r"[_.-](aug|[hv]?flip|rot|crop|copy|orig|frame|patch|slice|tile|chunk)([\d_.-][^/]*)?$"


def signs_in(
    columns: Mapping[str, pl.Series],
    losses: Floats | None,
    *views: Floats,
    used: Collection[str] = (),
    groups: str | None = None,
    delta: float = 0.05,
    whole: bool = True,
    two_sided: bool = False,
) -> list[Sign]:
    """The signs in a table that a claim about its rows would be false, at most one of each code.

    Parameters
    ----------
    columns : The table as it is stored, with text cells or typed values.
    losses : A value in [0, 1] for each row, 1 the worst and NaN where unknown. Before training,
        pass None and not the target: a feature bears on the target, and a target may have a trend,
        without harm. Then only people, recordings and questions count as ids, and nothing drifts.
    views : More such values, as of one metric or subgroup. They share one chance of a false sign.
    used : The columns that have a role. They are never taken for ids, models or times, but are
        among the contents of a row.
    groups : The column within whose values rows may be related, or copies.
    delta : The claim's chance of failure.
    whole : False if the rows are only a part of those that the claim is about.
    two_sided : Whether the claim also bounds the loss from below. Only then is it refuted by
        newest rows that are better than the rest.
    """
    table = kinds.plain_columns(columns) if len(columns) > 1 else []
    if not table or not (n := len(table[0].keys)):
        return []
    rows, signs = f"{n:,} rows{'' if whole else ' examined'}", []
    losses = np.zeros(n) if losses is None else np.asarray(losses, dtype=float)
    units = next((column for column in table if column.name == groups), None)
    model = kinds.model_column(columns, [*used, groups or ""])
    free = [column for column in table if column.name not in (*used, groups, model)]
    signs += [_several_models(column) for column in table if column.name == model]
    varied = [view for view in views if np.nanmin(view, initial=1) < np.nanmax(view, initial=0)]
    tries = [(losses, _CHANCE), *((view, _CHANCE / (len(varied) + 1)) for view in varied)]
    if ids := next(filter(None, (_repeating_id(free, table, units, *one) for one in tries)), None):
        signs.append(_id_sign(ids, ids.count < columns[ids.name].n_unique(), rows, groups))
    # Related rows explain copies and clusters in time, so only what groups would leave is named.
    timed, units = [*free, units] if units else free, ids or units
    if copies := _copies([column for column in table if column is not units], used, units):
        text = (
            f"{copies:,} of the {rows} are copies of other rows, far more than chance explains, "
            "and a copy is no new evidence. Remove the copies, or give each row and its copies "
            "one id and name that column with --groups."
        )
        signs.append(Sign("copied-rows", text, "rows that are alike are separate observations"))
    drifts = (_drift(timed, units, delta, (1, -1) if two_sided else (1,), *one) for one in tries)
    return signs + next(filter(None, drifts), [])


def _several_models(model: Column) -> Sign:
    condition = f"{model.name}=={min(model.cells)}"
    text = (
        f"Column {model.name!r} names {model.count:,} models, and a bound on their pooled rows "
        f"holds for none of them. Choose one, as with --where {condition!r}, or use pacbayes "
        "compare or pacbayes leaderboard."
    )
    return Sign("several-models", text, "all rows come from one model", ("--where", condition))


def _id_sign(ids: Column, altered: bool, rows: str, groups: str | None) -> Sign:
    related = f"{f'groups of {groups!r}' if groups else 'rows'} that share an id in {ids.name!r}"
    text = f"The {rows} have only {ids.count:,} ids, and {related} are not separate evidence. "
    if altered:
        text += "The ids differ in endings such as _aug1. Add a column without them, for --groups."
    else:
        text += f"Pass --groups {ids.name!r}, so that each id counts once."
    remedy = () if altered else ("--groups", ids.name)
    return Sign("repeating-id", text, f"{related} are independent", remedy)


def _repeating_id(
    free: list[Column], table: list[Column], units: Column | None, losses: Floats, level: float
) -> Column | None:
    """Of the ids whose rows, or groups, are related, the one that takes most from the evidence."""
    candidates = [_originals(column) for column in free if column.is_id]
    candidates = [ids for ids in candidates if ids.count <= (1 - _FEW_REPEATS) * len(losses)]
    worst, greatest = None, _INFLATION
    for ids in candidates:
        blanks = pl.Series([None, *MISSING]).cast(ids.values.dtype, strict=False).hash()
        known = ~np.isnan(losses) & ~np.isin(ids.keys, blanks.to_numpy().view(np.int64))
        keys, values = ids.keys[known], losses[known]
        if units:  # Each group that has only one id stands for its rows.
            _, first, codes = np.unique(units.keys[known], return_index=True, return_inverse=True)
            nested = first[np.bincount(codes, keys != keys[first][codes]) == 0]
            keys, values = keys[nested], _means(values, codes)[nested]
        _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        if not 1 < len(sizes) <= (1 - _FEW_REPEATS) * len(keys):
            continue
        strata = None if units else _restarts(ids, table, known)
        inflation, chance = _likeness(values, codes, strata)
        # If no id has two different losses, nothing shows that its second row adds to its first.
        named = ids.named(kinds.PERSON, kinds.SOURCE) or names_questions(ids.name)
        many = len(sizes) <= (1 - _MANY_REPEATS) * len(keys) and level == _CHANCE  # Not in a view.
        if named and strata is None and many:
            alike = np.abs(values - _means(values, codes)).max() < 1e-12
            if alike and (np.ptp(values) == 0 or np.ptp(values[sizes[codes] > 1]) > 0):
                inflation, chance = float(sizes @ sizes) / len(keys), 0.0
        if chance < level / len(candidates) and inflation > greatest:
            worst, greatest = ids, inflation
    return worst


def _originals(ids: Column) -> Column:
    """The ids of the originals, where names such as cat_aug1.png are those of altered copies."""
    if not ids.holds(f"(?i).*{_VARIANT}", 0.2):
        return ids
    stems = Column(ids.name, ids.values.cast(pl.String).str.replace(rf"(?i){_VARIANT}|\.\w+$", ""))
    return stems if stems.is_id else ids


def _restarts(ids: Column, table: list[Column], known: Bools) -> Ints | None:
    """If the ids are numbers that may restart in each subject, a code for each ten of a subject.

    Subjects differ in size, and each may be sorted by difficulty. Then equal numbers have like
    losses, but no more so than neighbouring numbers. One question under several tasks stands out.
    """
    numbered = ids.holds(r"\d{1,5}") and not ids.named(kinds.PERSON)
    for topic in (column for column in table if numbered and column.named(kinds.TOPIC)):
        if not topic.holds(r"\d+") and repeats_of(ids.keys, topic.keys).max() == 1:
            tens = ids.values.cast(pl.Float64, strict=False).fill_nan(0).fill_null(0) // 10
            return _codes(joint_keys(topic.keys, tens.to_numpy().astype(np.int64))[known])
    return None


def _likeness(losses: Floats, codes: Ints, strata: Ints | None = None) -> tuple[float, float]:
    """By what factor shared codes raise the variance of the mean, and the chance of as much.

    The statistic is the sum, over the pairs of rows with one code, of the product of their
    standardised losses. With ``strata``, each loss is centred within its own.
    """
    if np.ptp(losses) == 0:
        return 1.0, 1.0
    scores, sizes = (losses - losses.mean()) / losses.std(), np.bincount(codes).astype(float)
    centred = scores if strata is None else scores - _means(scores, strata)
    products = (np.sum(np.bincount(codes, centred) ** 2) - np.sum(centred**2)) / 2
    pairs, triples = np.sum(sizes * (sizes - 1)) / 2, np.sum(sizes * (sizes - 1) * (sizes - 2)) / 6
    step = np.mean(np.abs(scores) * scores**2) ** 2
    chance = _tail(products + pairs / len(losses) - step / 2, pairs, pairs * step + 6 * triples)
    return 1 + 2 * products / len(losses), chance


def _copies(table: list[Column], used: Collection[str], units: Column | None) -> int:
    """How many rows are copies of others, outside their own group; 0 if chance may explain them.

    Rows of few possible values repeat by chance. So either nearly every row must occur k times
    over, or the features must be too detailed ever to meet twice.
    """
    contents = []
    for column in table:
        if column.count <= (1 - _MANY_REPEATS) * len(column.keys):
            contents += [] if column.named(kinds.REPETITION) else [column]
        elif not (column.is_id or column.holds(r"\d+") or column.times is not None):
            return 0  # A copy may get a new number, id or time, but no new measurement.
    if len(contents) < 2:
        return 0
    rows = joint_keys(*(column.keys for column in contents))
    if units:
        rows = rows[np.unique(joint_keys(rows, units.keys), return_index=True)[1]]
    counts = repeats_of(rows)
    few = counts[counts <= 20]  # Very common rows, such as all zeros, are no sign of copying.
    if len(counts) < 25 or np.sum(few - 1) < _MANY_REPEATS * len(rows):
        return 0
    # The number of equally likely values that would meet as often as a column's do.
    variety = {part: len(part.keys) ** 2 / np.sum(repeats_of(part.keys) ** 2) for part in contents}
    sparse = np.log(list(variety.values())).sum() > np.log(10 * len(counts))
    fine = any(column.holds(r"-?\d*[.,]\d{3}.*|(\S+\s+){5}[\s\S]*", 0.5) for column in contents)
    multiples = counts[counts % max(int(np.bincount(few).argmax()), 2) == 0]
    uneven = len(contents) > 2 and len(set(multiples)) > 2  # A balanced experiment has even counts.
    if len(multiples) >= 0.95 * len(counts) and (sparse or fine or uneven):
        return len(rows) - len(counts)
    features = [part for part in contents if part.name not in used and not part.named(kinds.RESULT)]
    detail = {part: np.log(variety[part]) for part in features if variety[part] >= 10}
    if len(detail) < 3 or sum(detail.values()) < 2 * np.log(len(counts)):
        return 0
    # Facts about a town recur among its people too, but then the rest of the row differs.
    decided = len(repeats_of(*(part.keys for part in detail))) >= 0.98 * len(counts)
    return len(rows) - len(counts) if decided else 0


def _drift(
    table: list[Column],
    units: Column | None,
    delta: float,
    sides: tuple[int, ...],
    losses: Floats,
    level: float,
) -> list[Sign]:
    """A sign if, by some column of times, the newest rows are worse (side 1) or better (-1)."""
    cyclic = ("day", "week") if any(column.words in ("month", "year") for column in table) else ()
    table = [column for column in table if column.words not in cyclic]
    timed = [(column.name, column.times) for column in table if column.times is not None]
    for name, stamps in timed:
        known = ~np.isnan(losses + stamps)
        times, values = stamps[known], losses[known]
        if len(values) < 20 or np.ptp(values) == 0:
            continue
        scores = (values - values.mean()) / values.std()
        # A harness stamps rows as it runs one task after another, so tasks are levelled first.
        for topic in (column for column in table if column.named(kinds.TOPIC) and not column.is_id):
            codes = _codes(topic.keys[known])
            if topic.words.endswith("task") or _means(times, codes).var() > 0.9 * times.var():
                scores = scores - _means(scores, codes) if topic.count < len(times) / 5 else scores
        groups = _codes(units.keys[known]) if units else None
        for _, count, shift, error, chance in sorted(_newest(times, scores, groups), reverse=True):
            rare = chance < level / (len(timed) * len(_NEWEST) * len(sides))
            if rare and np.sign(shift) in sides and abs(shift) > max(-ndtri(delta) * error, _SHIFT):
                text = (
                    f"The newest {count:,} of {len(times):,} rows by column {name!r} are clearly "
                    f"{'worse' if shift > 0 else 'better'} than the rest, and refute a claim about "
                    "new rows. Keep only the rows since the change, as with --where on that "
                    "column, and watch later ones with pacbayes monitor."
                )
                return [Sign("drift", text, "new rows are like those of the whole period")]
    return []


def _newest(
    times: Floats, scores: Floats, groups: Ints | None
) -> Iterator[tuple[float, int, float, float, float]]:
    """For each share of newest rows: how clearly they differ, their count and mean score, and more.

    Fourth comes the sum of the standard errors of their mean and of the mean of all rows, and last
    the chance of so large a mean. Related rows count for less, where groups cluster in time.
    """
    n, step, inflation = len(scores), float(np.mean(np.abs(scores) * scores**2)), 1.0
    if groups is not None:
        most = np.sum(np.bincount(groups) ** 2) / n
        correlation = np.clip((_likeness(scores, groups)[0] - 1) / max(most - 1, 1 / n), 0, 1)
    for start in np.unique(np.quantile(times, 1 - _NEWEST, method="higher")):
        newest = times >= start if start > times.min() else times > start
        count, total = int(newest.sum()), scores[newest].sum()
        if count < 8:
            continue
        variance = count * (1 - count / n)
        if groups is not None:
            if np.count_nonzero(np.bincount(groups, newest)) < min(8, groups.max() + 1):
                continue  # A few odd groups may come last by chance.
            clustered = np.sum(np.bincount(groups, newest - count / n) ** 2) / variance
            inflation = 1 + correlation * max(clustered - 1, 0)
        variance /= inflation
        chance = _tail(abs(total) / inflation - step / 2, variance, variance * max(step, 1))
        error = inflation**0.5 * (count**-0.5 + n**-0.5)
        yield total**2 / count, count, total / count, error, chance


def _tail(excess: float, variance: float, third: float) -> float:
    """The chance of an excess over the mean, by the gamma law with these central moments.

    A normal law would take two or three rare errors that happen to meet for a pattern. Callers
    use absolute third moments, and take off half of one error's step, to err on the safe side.
    """
    if excess <= 0 or variance == 0:
        return 1.0
    scale = third / (2 * variance)
    return float(gammaincc(variance / scale**2, variance / scale**2 + excess / scale))


def _codes(keys: Ints) -> Ints:
    """For each key, its place among the distinct ones."""
    return np.unique(keys, return_inverse=True)[1]


def _means(values: Floats, codes: Ints) -> Floats:
    """For each row, the mean value of the rows with its code."""
    return (np.bincount(codes, values) / np.bincount(codes))[codes]
