"""Rows that are no observation: totals, averages and the like, and a header that comes again.

Only a label makes a row a suspect. Its numbers are then compared, to their printed rounding, with
the sums, means and counts of the other rows, since "average" may be a rating and "total" a test.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from pacbayes._cells import numerals
from pacbayes._errors import InputError, quoted
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._read.table import Table

_MEANS = (
    "means?|averages?|avg|accuracy|acc|(?:pass|success|error).rate|mittel(?:wert)?|durchschnitt|ø"
    "|moyenne|m[eé]dia|promedio|gemiddeld?e?|medel(?:värde)?|gennemsnit|keskiarvo|gjennomsnitt"
    "|średnia|průměr|átlag|ortalama|среднее|平均[值値]?|均值|평균|المتوسط|औसत"
)
_TOTALS = (
    "(?:sub|sous|grand)?.?tot(?:al|als|ale|ales|aal|alt|aux)|overall|all|summary|aggregate|sum"
    "|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|(?:gesamt)?ergebnis|somme|som?ma|summ?a|razem"
    "|celkem|összesen|yhteensä|toplam|итого?|всего|сумма|[合小総总總][計计]|합계|총계|소계|المجموع|कुल"
)
_STATISTICS = (
    "count|n|anzahl|nombre|recuento|количество|件数|计数|std|sd|std?.{0,2}dev|std.?err|sem?"
    "|standard.(?:deviation|error)|var(?:iance)?|标准差|標準偏差|standardabweichung|[eé]cart.type"
    "|desviación.(?:estándar|típica)|desvio.padrão|min|max|m[iíaá][nx]im(?:um|o)|lowest|highest"
    "|минимум|максимум|最[小大][值値]?|median[ae]?|médiane|медиана|中央値|中位数|(?:lower|upper).quartile"
    "|p(?:25|50|75|90|95|99)|(?:25|50|75|90|95|99)(?:%|th.p[a-z]+)|(?:percent|quant|quart)ile.?[0-9.]+"
)
_QUALIFIER = "(?:macro|micro|weighted|overall|score|loss|value|général|general)"
_EDGE, _GAP = r"[\s*_#=:.()\[\]-]*", r"[\s_:/(-]"
_EXACTLY = rf"(?i)^{_EDGE}(?:{_QUALIFIER}{_GAP})?(?:%s)(?:{_GAP}{_QUALIFIER})?(?: \(.*)?{_EDGE}$"
_LABEL = _EXACTLY % f"{_MEANS}|{_TOTALS}|{_STATISTICS}"
# A label such as "Physics subtotal" may also be a case, such as "test_sum".
_BEGINS = rf"(?i)^{_EDGE}({_MEANS}|{_TOTALS}){_GAP}"
_ENDS = rf"(?i){_GAP}({_MEANS}|{_TOTALS}){_EDGE}$"
_LONGEST_LABEL = 60
_NUMBER_COLUMNS = 60
_SAMPLE = 2000  # So many rows show which words are classes.
_TAIL = 8  # So few rows below the last summary may be more of it.


def is_summary_label(label: str) -> bool:
    """Whether a label such as "Average:" or "Grand total" names a statistic."""
    return bool(re.match(_LABEL, label))


def _is_wordy(cells: Iterable[str]) -> bool:
    """Whether most of a column's first cells are neither numbers nor answers such as yes."""
    known = [*islice((cell for cell in map(str.strip, cells) if not numerals.is_missing(cell)), 40)]
    values = sum(numerals.is_number(cell) or cell.lower() in numerals.ANSWERS for cell in known)
    return 2 * values < len(known)


def label_columns(heads: Sequence[Sequence[str] | None]) -> list[int]:
    """Where labels are looked for: in the first column, and the first three of words.

    ``heads`` has each column's first cells, or None if it is not text.
    """
    wordy = [index for index, cells in enumerate(heads[:100]) if cells and _is_wordy(cells[:200])]
    first = [0] if len(heads) > 1 and heads[0] is not None else []
    return sorted({*first, *wordy[:3]}) if len(heads) > 1 else []


def head_of(column: pl.Series | None) -> list[str] | None:
    """A column's first cells, as `label_columns` takes them."""
    if column is None or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    return column.head(200).drop_nulls().to_list()


def _has_words(column: pl.Series) -> bool:
    """A fast test that rules out a column in which every cell begins like a number."""
    return not "+" <= str(column.max() or "0") < ":"


def suspects_in(table: Table) -> pl.DataFrame:
    """The rows whose labels could be those of summaries, in order. No rows, if there are none.

    Suspects that share a ``word`` are kin. One that is very common, and plainly a class, is left
    out, so that a file of ratings need not be read twice.
    """
    heads = [head_of(table.columns.get(index)) for index in range(min(len(table.names), 100))]
    columns = {index: table.columns[index].cast(pl.String) for index in label_columns(heads)}
    labels = {index: _labels(column, index) for index, column in columns.items()}
    if not (labels := {index: frame for index, frame in labels.items() if len(frame)}):
        return pl.DataFrame()
    if len(table) > _SAMPLE and len(sample := _rows(columns, labels, _SAMPLE)) > 20:
        trial = _Trial([Survey.of(table.head(_SAMPLE), sample)])
        common = sample.filter(trial.is_class, pl.len().over("word") > 20)
        labels = {index: frame.join(common, "word", "anti") for index, frame in labels.items()}
    return _rows(columns, labels, len(table))


def _labels(column: pl.Series, index: int) -> pl.DataFrame:
    """The distinct cells of a column that could label a summary, and what kind of label each is."""
    if not _has_words(column):
        return pl.DataFrame()
    cells = column.unique() if 4 * column.head(200).n_unique() < 200 < len(column) else column
    found = cells.str.contains(_LABEL) | cells.str.contains(_BEGINS) | cells.str.contains(_ENDS)
    if not len(cells := cells.filter(found & (cells.str.len_bytes() <= _LONGEST_LABEL)).unique()):
        return pl.DataFrame()
    if cells.str.contains("[0-9]").any():  # Beside p49, p50 is no percentile.
        found = column.is_in(cells.implode())
        beside = column.filter(~found & (found.shift(1) | found.shift(-1)))
        shapes = cells.str.replace_all("[0-9]+", "0")
        cells = cells.filter(~shapes.is_in(beside.str.replace_all("[0-9]+", "0").implode()))
    label = pl.col("label")
    exact = label.str.contains(_LABEL)
    word = pl.coalesce(label.str.extract(_BEGINS), label.str.extract(_ENDS)).str.to_lowercase()
    return pl.DataFrame({"label": cells}).with_columns(
        exact=exact,
        word=pl.when(exact).then(label).otherwise(word) + f" {index}",
        mean=label.str.contains(_EXACTLY % _MEANS),
        other=label.str.contains(_EXACTLY % _STATISTICS),
    )


def _rows(columns: dict[int, pl.Series], labels: dict[int, pl.DataFrame], n: int) -> pl.DataFrame:
    """Those of the first n rows that have these labels. One that fills most rows sums up none."""
    parts = [
        pl.DataFrame({"row": np.arange(n), "label": columns[index].head(n)})
        .join(frame, "label")
        .filter(pl.len().over("label") <= max(n / 2, 1))
        for index, frame in labels.items()
        if len(frame)
    ]
    rows = pl.concat(parts).sort("row", "exact") if parts else pl.DataFrame({"row": []})
    return rows.unique("row", keep="last", maintain_order=True)


@dataclass(frozen=True)
class Survey:
    """What a chunk of rows tells of its suspects. The arrays have a last axis for the columns."""

    suspects: pl.DataFrame  # With the ``place`` of each, and the ``plain`` rows above it.
    plain: int  # How many rows are no suspects.
    values: Floats
    above: Floats  # The count and the sum of the plain rows above each suspect, and of them all.
    extent: Floats  # The plain rows' greatest size, and whether any is a fraction.

    @classmethod
    def of(cls, table: Table, suspects: pl.DataFrame, places: Ints | None = None) -> "Survey":
        """``places`` numbers the rows in the whole file, if the table is only a chunk of it."""
        rows = suspects["row"].to_numpy() if len(suspects) else np.zeros(0, np.int64)
        loaded, half = list(table.columns), _NUMBER_COLUMNS // 2
        parts = []
        for index in loaded[:half] + loaded[half:][-half:]:
            numbers = _numbers(table, index)
            values = numbers[rows]
            numbers[rows] = np.nan
            known = np.nan_to_num(numbers)
            sums = np.cumsum([~np.isnan(numbers), known], axis=1)[:, np.append(rows, -1)]
            extent = [np.abs(known).max(), (known % 1 != 0).any()]
            parts.append((values, sums, extent))
        if len(rows):
            place, plain = rows if places is None else places[rows], rows - np.arange(len(rows))
            suspects = suspects.with_columns(place=place, plain=plain)
        arrays = (np.stack(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        return cls(suspects, len(table) - len(rows), *arrays)


def _numbers(table: Table, index: int) -> Floats:
    """The cells that are finite numbers or answers, with NaN for the others."""
    column = table.columns[index]
    if column.dtype == pl.String and not _is_wordy(head_of(column) or []):
        values = numerals.parse(column, table.marks[index])[0]
        column = values.fill_null(numerals.parse_answers(column)) if values.has_nulls() else values
    elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return np.full(len(column), np.nan)
    return np.where(np.isfinite(array := column.cast(pl.Float64).to_numpy()), array, np.nan)


class _Trial:
    """A file's suspects, held against its plain rows.

    Each array has an entry for each suspect. ``agrees`` has a row of them for each scope that a
    summary may have: all plain rows, the group below, the group above, all plain rows above, and
    all rows above. A value is ``unlike`` the plain ones if it is their one fraction, or far above.
    """

    def __init__(self, surveys: Sequence[Survey]) -> None:
        rows, total, frames, sums = 0, np.zeros_like(surveys[0].above[:, -1:]), [], []
        for survey in surveys:
            if len(survey.suspects):
                frames.append(survey.suspects.with_columns(pl.col("plain") + rows))
            sums.append(survey.above[:, :-1] + total)
            rows, total = rows + survey.plain, total + survey.above[:, -1:]
        self.suspects, above = pl.concat(frames), np.concatenate(sums, axis=1)
        self.values = values = np.concatenate([survey.values for survey in surveys])
        largest, has_fractions = np.max([survey.extent for survey in surveys], axis=0)
        self.rows_above = self.suspects["plain"].to_numpy()
        self.rows_below = rows - self.rows_above
        self.at_an_end: Bools = (self.rows_above == 0) | (self.rows_below == 0)
        # Suspects that follow each other share a block, and the rows between blocks are a group.
        _, first, self.block = np.unique(self.rows_above, return_index=True, return_inverse=True)
        groups = np.diff(above[:, first], axis=1, prepend=0, append=total)
        own = np.array([~np.isnan(values), np.nan_to_num(values)])
        with_suspects = above + np.cumsum(own, axis=1) - own  # They may be data.
        everything = np.broadcast_to(total, above.shape)
        scopes = everything, groups[:, self.block + 1], groups[:, self.block], above, with_suspects

        # A bare 0 or 1 is no rounded mean. From two decimals on, digits may have been cut off.
        size, fraction = np.abs(values).clip(0, 1e290), np.nan_to_num(values) % 1 != 0
        decimals = sum(~np.isclose(size.round(digits), size, 1e-7, 0) for digits in range(12))
        slack = np.select([decimals > 1, (decimals == 1) | (size >= 10)], [1, 0.5], 0)
        tolerance = slack * 10.0**-decimals + 1e-6 * size + 1e-12
        with np.errstate(all="ignore"):
            figures = [np.where(n, [n, s, s / n, 100 * s / n], np.nan) for n, s in scopes]
            fits = np.array([(np.abs(f - values) <= tolerance).any(axis=0) for f in figures])
        fits &= ~self.suspects["other"].to_numpy()[:, None]
        unlike = (fraction & (has_fractions == 0)) | (size > 1.9 * np.maximum(largest, 1))
        telling = fraction | (size >= 10) | unlike
        # A running number, or a setting that all rows share, says nothing either way.
        neutral = np.isnan(values) | (~telling) | (~fraction & ~unlike & (size <= largest + 20))
        rare = unlike | (decimals > 1) | (size >= 10) | self.at_an_end[:, None]
        agrees = (fits | neutral).all(axis=2) & (fits & telling & rare).any(axis=2)
        self.agrees = agrees | ((fits & unlike).any(axis=2) & self.suspects["exact"].to_numpy())
        self.is_unlike: Bools = unlike.any(axis=1)
        self.may_agree: Bools = ((fits | np.isnan(values)).all(axis=2) & fits.any(axis=2)).any(0)
        lacks_numbers = np.isnan(values).all(axis=1) & total.any()
        self.looks_odd: Bools = fraction.any(axis=1) | self.may_agree | lacks_numbers
        fitting = ((fits | neutral).all(axis=2) & fits.any(axis=2)) | self.agrees
        self.is_subtotal, self.is_class = self._recurring(fitting, rows)

    def _recurring(self, fitting: Bools, rows: int) -> tuple[Bools, Bools]:
        """A word that recurs is a class, unless its rows sum up their groups or close the file.

        ``fitting`` says of each scope and suspect whether nothing speaks against a summary.
        """
        kin = np.unique(self.suspects["word"].to_numpy(), return_inverse=True)[1]
        count = np.bincount(kin)[kin]

        def share(marked: Bools) -> Floats:
            return np.asarray(np.bincount(kin, marked)[kin] / count)

        apart = share(np.append((np.diff(kin) == 0) & (np.diff(self.block) == 0), False)) == 0
        scopes = zip(fitting, self.agrees, strict=True)
        subtotal = np.any([(share(f) > 0.8) & (share(a) > 0.1) for f, a in scopes], axis=0)
        subtotal &= (count > 2) & apart
        changes = np.append(np.diff(np.nan_to_num(self.values), axis=0).any(axis=1), True)
        stale = (share(self.is_unlike) > 0.5) & (share(changes) > 0.9) & apart
        footer = (share(self.rows_below == 0) == 1) & (4 * count < rows) & (count <= _TAIL)
        outlier = self.is_unlike & (share(self.is_unlike) < 0.5) & self.agrees[[0, -1]].any(axis=0)
        suspect = subtotal | stale | footer | (outlier & self.at_an_end)
        return subtotal, (rows == 0) | ((count > 2) & ~suspect)

    def verdict(self) -> tuple[Bools, Bools, bool]:
        """The summaries, the rows in doubt, and whether that doubt goes on to the file's end."""
        exact, mean, other = (self.suspects[c].to_numpy() for c in ("exact", "mean", "other"))
        exact = exact & ~self.is_class
        sure = (self.agrees.any(axis=0) & ~self.is_class) | self.is_subtotal
        sure |= exact & mean & self.may_agree & (self.rows_below == 0)
        # The other statistics of a block go with it, but not rows above it that it sums up.
        follows = np.maximum.accumulate(np.where(sure, self.block, -1)) == self.block
        beside = np.isin(self.block, self.block[self.agrees[:-1].any(axis=0) & sure])
        sure |= exact & (follows | beside)
        unclear = self.is_unlike & (exact | self.at_an_end) & ~self.is_class
        unclear |= exact & self.at_an_end & (self.looks_odd | other)
        # A few rows below a lone summary of all that is above it may be more of it.
        last = np.flatnonzero(sure)[-1:]
        short = (self.rows_below[last] > 0) & (self.rows_below[last] <= _TAIL)
        closing = ~self.agrees[:2, self.block == self.block[last].sum()].any()
        trails = short.any() and closing and len(np.unique(self.block[sure])) == 1
        return sure, unclear & ~sure, bool(trails and self.rows_above[last[0]] > _TAIL)


@dataclass(frozen=True)
class Verdict:
    """The places of a file's summaries. All rows after the place ``end`` are more of them."""

    places: Ints
    end: float
    count: int

    @classmethod
    def of(
        cls, surveys: Sequence[Survey], table: Table, skip: bool | None, whole: bool
    ) -> "Verdict":
        """``table`` is any chunk of the file, and ``skip`` the user's answer for rows in doubt."""
        if not any(len(survey.suspects) for survey in surveys):
            return cls(np.zeros(0, np.int64), np.inf, 0)
        trial = _Trial(surveys)
        sure, unclear, trails = trial.verdict()
        if (unclear.any() or trails) and not skip:
            first = int(unclear.argmax() if unclear.any() else np.flatnonzero(sure)[-1])
            place, label = trial.suspects["place", "label"].row(first)
            where = table.where(place) if whole else f"{table.places.unit} {place}"
            raise InputError(
                f"{table.source.name}: {'' if unclear.any() else 'the rows below '}{where} "
                f"({quoted(label)}) could be data, or a summary of other rows. Pass "
                "--skip-summaries to leave such rows out, or --keep-summaries to count them."
            )
        places, last = trial.suspects["place"].to_numpy(), np.flatnonzero(sure)[-1:]
        skipped = sure | unclear | (trails and places > places[last[0]])
        below = int(trial.rows_below[last[0]]) if trails else 0
        return cls(places[skipped], places[last[0]] if trails else np.inf, skipped.sum() + below)

    def applied(self, table: Table, places: Ints) -> Table:
        """The table, whose rows have these places, without the summaries."""
        if not self.count:
            return table
        text = f"Rows skipped as totals, averages or the like: {self.count:,}."
        table.note("summaries", f"{text} --keep-summaries counts such rows.")
        return table.take(~np.isin(places, self.places) & (places <= self.end))


def without_repeated_headers(table: Table) -> Table:
    """The other rows. Names in another order are refused, as the values below them have moved."""
    names = table.header.written
    named = {index: column for index, column in table.columns.items() if names[index]}
    if any(column.dtype != pl.String for column in named.values()):
        return table
    worded = (_has_words(named[index]) for index in reversed(named) if names[index].isalpha())
    if all(numerals.is_number(names[index]) for index in named) or not all(worded):
        return table
    rows = pl.int_range(len(table), eager=True)
    for column in named.values():
        rows = rows.filter(column.gather(rows).str.strip_chars(numerals.PADDING).is_in(names))
    repeats = []
    for row in rows:
        cells = [column[row].strip(numerals.PADDING) for column in named.values()]
        if cells == [names[index] for index in named]:
            repeats.append(row)
        elif len(set(cells)) == len(cells) > 1:
            raise InputError(
                f"{table.source.name}, {table.where(row)}: the columns' names return in another "
                "order. Give each table as a file of its own."
            )
    if not repeats:
        return table
    table.note("repeated-header", "Rows that repeat the names were skipped.")
    return table.take(np.delete(np.arange(len(table)), repeats))
