"""What a column's name and values say that it is: an id, a time, or the name of a model.

The losses alone cannot tell a patient from a category, so names and values decide. A name is read
as words, of which the last noun counts: ``patientID`` names a patient, and ``patient_age`` an age.
"""

import re
from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from pacbayes._cells.dates import parse_each, parse_in_turn
from pacbayes._cells.numerals import PADDING, is_missing
from pacbayes._numerics import Floats, Ints

_MANY = 15  # Fewer values than this are categories, unless they stand for people or recordings.
_SUFFIX = "(u?u?id|guid|idx|index|key|hash|no|nr|nbr|num|number|code|name|path|file|url|text)"


def _nouns(nouns: str) -> re.Pattern[str]:
    """A pattern for the names that end in one of these nouns, or in that and "id" or the like."""
    return re.compile(rf"(.* )?({nouns.replace(' ', '|')})( ?{_SUFFIX})*")


PERSON = _nouns(
    "patient pat pt mrn subject u?subj participant person individual speaker spk user customer "
    "cust client student author writer member employee worker driver player respondent e.?mail "
    "pid annotator rater"
)
SOURCE = _nouns(
    "session conversation dialog(ue)? thread doc document article passage context text sentence "
    "image img video clip recording scan slide study visit encounter episode household account "
    "file path url repo(sitory)? animal lesion ^row ^obs"
)
TOPIC = _nouns("(sub)?task subject category topic subset split dataset benchmark suite domain")
REPETITION = _nouns("fold resample rep repeat replicate run seed trial attempt epoch copy file")
RESULT = _nouns(
    "score ok (is.)?correct pass(ed)? success acc(uracy)? loss error result reward grade f em y p "
    "prob(ability)? confidence logit label target truth answer response output pred(icted|iction)? "
    r"(^y|^p|pred|prob|score|latency)\s.* exact.match latency tokens"
)
_FEATURE = _nouns(
    "zip post(al)? plz fips tract geo country state county city region area airport language class "
    "category type status choice token true model version fold diagnosis icd procedure occupation "
    "age year income salary wage price amount cost balance revenue value population mileage count "
    r"limit size level difficulty intent synset (n|num|of|per|is|has|true|predicted|generated)\s.*"
)
_PLACE = _nouns("group cluster device machine site shop store hospital clinic school family")
_ID = re.compile(r".*\b(u?u?id|guid|pid)\b.*|index|unnamed")
_QUESTION = re.compile(
    r"(question|prompt|input|sample|example|item|case|problem|instance|query)"
    r"(id|idx|index|hash|text|name|no|number)?|(doc|task|test|q)(id|idx|hash)|id|idx|key"
)
_MODEL = re.compile(r"(model|system|llm|checkpoint|classifier|algorithm)( ?(name|id|version))?")
_TIME = _nouns("date(time)? time(stamp)? t?stamp ts? at created unix epoch ms day week month")
_COUNTED_TIME = _nouns("date timestamp day week")
_DATED_FEATURE = re.compile(
    r"birth|born|\bdob\b|death|expir|\bdue\b|hire|join|sign ?up|regist|releas|buil[td]|manufact"
    r"|found|since|\bper\b|\bof (week|month|year)"
)
_FRACTION = r"-?\d*[.,]\d+([eE].*)?"
_DATE = r"(?=.*\d{4}|\d+/)((\d\d?|\d{4})[-/. ](\d\d?|\w{3,9})[-/. ]|\w+ \d\d?,? )\d+([T ]\d+:.*)?"
_FLAG_OR_DATE = rf"(?i)[01yn]|true|false|{_DATE}"
# Long numbers, addresses, or anything with letters, but for the likes of 32GB, 2024Q1 and v1.2.
_OPAQUE = r"(?i)\d{5,}|[\d-]{11,}|\S+@\S+|(?!\d+[a-z]{1,3}$|\d{4}-?[WQ]|v\d+\.)(?=.*[a-z])\S{3,}"


class Column:
    """A column of plain values, with what several checks ask of it worked out only once.

    ``keys`` holds a number for each row, equal where the values are. ``cells`` is a sample of the
    distinct values as text, without the missing ones. It is chosen by key, so that it is the same
    in any order of the rows, and costs no sorting.
    """

    def __init__(self, name: str, values: pl.Series) -> None:
        self.name, self.words = name, _words(name)
        coded = values.dtype in (pl.Categorical, pl.Enum)
        self.values = values.cast(pl.String) if coded else values
        self.keys = self.values.hash().to_numpy().view(np.int64)
        slots, least = self.keys & 0x3FFF, np.full(0x4000, np.iinfo(np.int64).max)
        np.minimum.at(least, slots, self.keys)
        rows, chosen = np.flatnonzero(least[slots] == self.keys), np.full(len(least), -1)
        chosen[slots[rows]] = rows
        sample = self.values.gather(chosen[chosen >= 0][:40]).to_list()
        cells = (re.sub(r"^(\d+)\.0$", r"\1", str(cell).strip(PADDING)) for cell in sample)
        self.cells = [cell for cell in cells if not is_missing(cell)]

    @cached_property
    def count(self) -> int:
        """The number of distinct values."""
        return pl.Series(self.keys).n_unique()

    def holds(self, pattern: str, share: float = 0.8) -> bool:
        """Whether more than a ``share`` of the sampled values match a regular expression."""
        matches = filter(re.compile(pattern).fullmatch, self.cells)
        return len(list(matches)) > share * len(self.cells)

    def named(self, *patterns: re.Pattern[str]) -> bool:
        """Whether the name fits any of the patterns."""
        return any(pattern.fullmatch(self.words) for pattern in patterns)

    @cached_property
    def is_id(self) -> bool:
        """Whether the values stand for individuals, as `is_id` explains."""
        measured = self.values.dtype.is_temporal() or self.holds(_FRACTION, 0.2)
        if measured or self.named(_FEATURE, RESULT) or self.holds(_FLAG_OR_DATE):
            return False
        coded = self.holds(r"\S*[\d@]\S*|\w+ \d+|[A-Z]{1,3}") or self.words.endswith("id")
        if self.named(PERSON):  # A subject may be a person, or anatomy.
            return self.count > 1 if coded else self.count >= _MANY and not self.named(TOPIC)
        if self.named(SOURCE) or names_questions(self.name):
            return self.count >= (_MANY / 2 if coded else _MANY)
        # Quantities differ in width or are round, and any word may name one, as in income_usd.
        uneven = len(set(map(len, self.cells))) > 1 or self.holds(r"\d+0", 0.5)
        opaque = self.holds(_OPAQUE) and not (uneven and self.holds(r"\d+"))
        feature = self.named(TOPIC, _TIME) or any(map(_FEATURE.fullmatch, self.words.split()))
        likely = self.named(_ID) or (not feature and (opaque or self.named(_PLACE)))
        return coded and likely and self.count >= _MANY

    @cached_property
    def times(self) -> Floats | None:
        """The values as times, as `times_of` explains."""
        if _DATED_FEATURE.search(self.words):
            return None
        written = self.values.dtype == pl.String and self.holds(_DATE)
        values = self._dates() if written else self.values
        if values.dtype in (pl.Date, pl.Datetime):
            return values.dt.epoch("us").to_numpy() / 1e6 if values.count() else None
        if self.named(_TIME) and self.holds(r"\d{4}-?[-WQ]\d\d?"):  # 2024-03, 2024-W09 or 2024Q1.
            parts = values.str.extract_groups(r"(\d{4})\D+(\d+)").struct.unnest()
            return np.asarray(parts.cast(pl.Float64).to_numpy() @ [100.0, 1.0])
        counted = self.named(_COUNTED_TIME) and self.count > 7
        if self.named(_TIME) and self.holds(r"\d+(\.\d+)?" if counted else r"1\d{9}[\d.]*"):
            return values.cast(pl.Float64, strict=False).to_numpy()
        return None

    def _dates(self) -> pl.Series:
        """Each cell's date, or null. Trying the form of one cell first is twenty times faster."""
        day_first = self.holds(r"(1[3-9]|[23]\d|\d+(?=\.))\D.*", 0)
        order = "Ymd" if self.holds(r"\d{4}\D.*") else "dmY" if day_first else "mdY"
        shape = re.sub(r"\d+", "%{}", re.sub(r"(?<=:\d\d)\.\d+", "%.f", self.cells[0]))
        plain = re.fullmatch(r"[-\d/.]+([T ][\d:.]+Z?)?", self.cells[0]) and shape.count("{") <= 6
        dates = parse_in_turn(self.values, [shape.format(*order, *"HMS")] if plain else [])
        rest = self.values.set(dates.is_not_null(), None)
        return dates.fill_null(parse_each(rest, day_first)) if rest.count() else dates


def plain_columns(columns: Mapping[str, pl.Series]) -> list[Column]:
    """The columns that hold one plain value in each row, unlike lists and Python objects."""
    plain = (name for name, values in columns.items() if not values.dtype.is_nested())
    return [Column(name, columns[name]) for name in plain if columns[name].dtype != pl.Object]


def joint_keys(*keys: Ints) -> Ints:
    """A key for each row, equal where all of these keys are."""
    joint = np.zeros_like(keys[0])
    for part in keys:
        joint = (joint ^ (joint >> 29)) * 6364136223846793005 + part
    return joint


def repeats_of(*keys: Ints) -> Ints:
    """How often each combination of these keys occurs."""
    return np.unique(joint_keys(*keys), return_counts=True)[1]


def names_questions(name: str) -> bool:
    """Whether a column's name says that it tells which question a row answers."""
    return bool(_QUESTION.fullmatch(_words(name).replace(" ", "")))


def is_id_like(name: str) -> bool:
    """Whether a column's name says that it identifies a person, a document or the like."""
    words = _words(name)
    named = any(pattern.fullmatch(words) for pattern in (_ID, PERSON, SOURCE, _PLACE))
    return named and not (_FEATURE.fullmatch(words) or RESULT.fullmatch(words))


def is_id(name: str, values: pl.Series) -> bool:
    """Whether a column's values stand for individuals, such as patients or questions.

    They do if they are many, and either the name says so or they are opaque codes. Codes under a
    name that means a person do however few they are. Quantities, words such as "anatomy" and what
    the name shows to be a feature, such as ``zip`` or ``class_id``, never do.
    """
    return any(column.is_id for column in plain_columns({name: values}))


def times_of(name: str, values: pl.Series) -> Floats | None:
    """A column of times as numbers that grow with time, NaN where unknown; otherwise None.

    Dates become seconds since 1970. Numbers need a name of time, and stay as they are: time since
    1970, or more than seven numbered days or weeks. A feature such as ``birth_date`` is no time.
    """
    return next((column.times for column in plain_columns({name: values})), None)


def times_runs(name: str, values: pl.Series, questions: Ints) -> bool:
    """Whether a column holds times that differ among the answers to one question.

    Such times say when a model was run, and not when a question arose, so they show no drift.
    """
    return any(
        len(repeats_of(column.keys, questions)) > len(repeats_of(questions))
        for column in plain_columns({name: values})
        if column.times is not None
    )


def model_column(columns: Mapping[str, pl.Series], used: Collection[str]) -> str | None:
    """The column that names several models, if one does that is not among those ``used``.

    A column called ``model`` may be a feature, as of cars. It names models only if the same ids
    stand under its values, or if the table holds nothing but it, ids and scores.
    """
    names = [name for name in columns if _MODEL.fullmatch(_words(name)) and name not in used]
    table = plain_columns(columns) if names else []
    others = [column for column in table if column.name not in names]
    bare = all(column.name in used or _is_bookkeeping(column) for column in others)
    for model in (column for column in table if column.name in names):
        scores = " " not in model.words and model.holds(f"{_FLAG_OR_DATE}|{_FRACTION}")
        crossed = (column.is_id and _is_crossed(column, model) for column in others)
        if len(model.cells) > 1 and not scores and (bare or any(crossed)):
            return model.name
    return None


def _is_bookkeeping(column: Column) -> bool:
    """Whether a column holds scores, or only says which row this is."""
    named = column.named(RESULT, REPETITION) or column.words == "task"
    return named or names_questions(column.name) or column.is_id or column.count == 1


def _is_crossed(ids: Column, model: Column) -> bool:
    """Whether the models answered the same ids. A dealer's cars do not fill a grid so evenly."""
    sizes = repeats_of(ids.keys, model.keys)
    if names_questions(ids.name):
        return len(sizes) >= 1.25 * ids.count
    even = sizes.max() == 1 or not np.any(repeats_of(sizes) % model.count)
    return bool(even) and len(sizes) >= 0.75 * ids.count * model.count


def _words(name: str) -> str:
    """A name as lower-case words, with a leading "id" moved to the end."""
    words = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return re.sub(r"^id (.*)", r"\1 id", words)
