"""Numbers as people write them, answers that stand for 1 and 0, and one spelling for a label."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum

import polars as pl

NO_VALUE = frozenset({"", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"})
# Missing in any column of text. Case matters, since "Na" and "Nan" are also names.
MISSING = NO_VALUE | {"?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
# Missing among numbers, in any case. Elsewhere "none" and "-" may well be classes.
MISSING_NUMBER = frozenset(
    {word.lower() for word in MISSING}
    | {"none", "missing", "n.a.", "-nan", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
PADDING = " \t\r\n\0\x1a\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\ufeff"

_LOOKALIKES = {chr(0xFEE0 + ord(char)): char for char in "0123456789.,+-%"} | {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}
_TO_PLAIN = str.maketrans(_LOOKALIKES)
DECIMAL_NAMES = {".": ".", "point": ".", ",": ",", "comma": ","}


def _numeral(mark: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_WITH_POINT, _WITH_COMMA = _numeral(".", ","), _numeral(",", ".")
_POINT, _COMMA = re.compile(_WITH_POINT), re.compile(_WITH_COMMA)
_EXPONENT = r"[+-]?[0-9]+\.[0-9]+[eE][+-]?[0-9]+"  # A point before an exponent groups nothing.
_DRESSING = "%$€£() "
_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_ANSWERS = "true/false yes/no ja/nein oui/non sí/no si/no sim/não wahr/falsch vrai/faux y/n t/f"
_VERDICTS = (
    "pass/fail passed/failed correct/incorrect correct/wrong right/wrong success/failure "
    "success/fail succeeded/failed ok/fail ok/failed p/f ✓/✗ ✔/✘ ✅/❌"
)
_PAIRS = [tuple(pair.split("/")) for pair in f"{_ANSWERS} {_VERDICTS}".split()]
_LETTERS = [set(pair) for pair in _PAIRS if len(pair[0]) == 1]
ANSWERS = {word: 1.0 - index for pair in _PAIRS for index, word in enumerate(pair)}
# The answers that also say which way is better, as pass does and yes does not.
VERDICTS = set(ANSWERS) - set(re.split("[ /]", _ANSWERS))


class Mark(Enum):
    """What a column's first rows show of its decimal mark."""

    POINT = "."
    COMMA = ","
    LIKELY_POINT = "likely point"  # Nothing shown: 1.234 has a decimal point, 1,234 is refused.
    UNKNOWN = "unknown"  # 1.234 and 1,234 are both refused.


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBER


def is_number(cell: str) -> bool:
    """Whether a cell could be a number under some decimal mark."""
    bare = _undress(cell)
    return bool(_POINT.fullmatch(bare) or _COMMA.fullmatch(bare)) or cell.lower() in _WORDS


def _undress(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TO_PLAIN)).strip(_DRESSING).rstrip("-")


def decimal_marks(
    columns: Sequence[Iterable[str]], given: str | None, default: Mark = Mark.LIKELY_POINT
) -> tuple[Mark, ...]:
    """Each column's mark: the one given, else the one that it shows, else the one others show."""
    if given is not None:
        return (Mark(DECIMAL_NAMES[given]),) * len(columns)
    shown = [_marks_shown(column) for column in columns]
    anywhere: set[Mark] = set().union(*shown)
    settled = (own or anywhere or {default} for own in shown)
    return tuple(next(iter(marks)) if len(marks) == 1 else Mark.UNKNOWN for marks in settled)


def _marks_shown(cells: Iterable[str]) -> set[Mark]:
    marks = set()
    for cell in {_undress(cell) for cell in cells if "." in cell or "," in cell}:
        point, comma = bool(_POINT.fullmatch(cell)), bool(_COMMA.fullmatch(cell))
        if point != comma and not re.fullmatch(_EXPONENT, cell):
            marks.add(Mark.POINT if point else Mark.COMMA)
    return marks


def _parse_plain(text: pl.Series, mark: Mark) -> pl.Series:
    """The fast way: Float64, with null for whatever is not in a programmer's notation."""
    if mark in (Mark.POINT, Mark.LIKELY_POINT):
        return text.cast(pl.Float64, strict=False)
    text = text.set(text.str.contains(".", literal=True).fill_null(False), None)
    if mark is Mark.COMMA:
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def parse(text: pl.Series, mark: Mark) -> tuple[pl.Series, bool]:
    """Float64, with NaN for a missing value and null for text that is not one number.

    Also says whether a percentage was met. Each slower step sees only what the last left over.
    """
    values = _parse_plain(text, mark)
    if values.null_count() == text.null_count():
        return values.fill_null(float("nan")) if values.has_nulls() else values, False
    rest = values.is_null().arg_true()
    trimmed = text.gather(rest).fill_null("nan").str.strip_chars(PADDING)
    found = _parse_plain(trimmed, mark)
    values = values.scatter(rest, found)
    if not found.has_nulls():
        return values, False
    rest, trimmed = rest.filter(found.is_null()), trimmed.filter(found.is_null())
    distinct = trimmed.unique()
    found = trimmed.replace_strict(distinct, _parse_dressed(distinct, mark))
    return values.scatter(rest, found), distinct.str.ends_with("%").any()


def _parse_dressed(text: pl.Series, mark: Mark) -> pl.Series:
    cell, bare, point, comma = pl.col("cell"), pl.col("bare"), pl.col("point"), pl.col("comma")
    undressed = (
        cell.str.replace_many(list(_LOOKALIKES), list(_LOOKALIKES.values()))
        .str.replace(r"^\(([^-+].*)\)$|^([0-9].*)-$", "-${1}${2}")
        .str.replace(r"^([+-]?)[$€£] ?(.+)$", "${1}${2}")
        .str.replace(r" ?[$€£]$", "")
        .str.replace(r" ?%$", "e-2")  # Exact, where dividing by 100 would round twice.
    )
    either = pl.when(point.is_null() | comma.is_null() | (point == comma)).then(
        pl.coalesce(point, comma)
    )
    dotted = ~bare.str.contains(",", literal=True)
    exponent = cell.str.contains(f"^{_EXPONENT}$")
    value = {
        Mark.POINT: point,
        Mark.COMMA: pl.when(exponent).then(point).otherwise(comma),
        Mark.LIKELY_POINT: pl.coalesce(either, pl.when(dotted).then(point)),
        Mark.UNKNOWN: pl.when(exponent).then(point).otherwise(either),
    }[mark]
    words = _WORDS | dict.fromkeys(MISSING_NUMBER, float("nan"))
    word = cell.replace_strict(words, default=None, return_dtype=pl.Float64)
    return (
        pl.DataFrame({"cell": text.str.to_lowercase()})
        .with_columns(bare=undressed)
        .with_columns(point=_read(bare, _WITH_POINT, ","), comma=_read(bare, _WITH_COMMA, "."))
        .select(pl.coalesce(word, value))
        .to_series()
    )


def _read(text: pl.Expr, pattern: str, thousands: str) -> pl.Expr:
    plain = text.str.replace_many([thousands, " ", "'"], [""] * 3).str.replace(",", ".")
    return pl.when(text.str.contains(f"^{pattern}$")).then(plain.cast(pl.Float64, strict=False))


def answers_in(text: pl.Series) -> set[str]:
    """The answers in a column that holds nothing else but 0, 1 and gaps. Otherwise none."""
    for cells in (text.head(20), text):
        words = set(cells.unique().str.strip_chars(PADDING).str.to_lowercase())
        if not words <= {*ANSWERS, *MISSING_NUMBER, "0", "1", None}:
            return set()
    words &= set(ANSWERS)
    letters = {word for word in words if len(word) == 1}  # P beside N is no pass beside no.
    return words if any(letters <= pair for pair in _LETTERS) else set()


def parse_answers(text: pl.Series) -> pl.Series:
    """1 and 0 for words such as yes and no, with null for any other cell."""
    words = text.str.strip_chars(PADDING).str.to_lowercase()
    return words.replace_strict(ANSWERS, default=None, return_dtype=pl.Float64)


_INTEGER = r"^(?:\+|(-))?(0|[1-9][0-9]*)(?:\.0{0,2}|\.0{4,})?$"
_DECIMAL = r"^[+-]?(?:0|[1-9][0-9]*)?(?:[.,][0-9]*)+(?:[eE][+-]?[0-9]+)?$|^[+-]?[1-9][eE][+-]?\d+$"
_EXACT = 2.0**53


def canonical(text: pl.Series, mark: Mark, missing: frozenset[str] = MISSING) -> pl.Series:
    """Trimmed text, null where missing. 1, 1.0 and 1e0 agree; 007 and 7 do not.

    Integers never pass through floats, so long identifiers stay distinct.
    """
    text = text.str.strip_chars(PADDING)
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ")
    cell, number = pl.col("cell"), pl.col("number")
    decimals = text.set(~text.str.contains(_DECIMAL).fill_null(False), None)
    spelled = (
        pl.when(cell.is_in(list(missing)))
        .then(None)
        .when(cell.str.contains(_INTEGER))
        .then(cell.str.replace(_INTEGER, "${1}${2}").replace("-0", "0"))
        .when((number.abs() < _EXACT) & (number == number.floor()))
        .then(number.cast(pl.Int64, strict=False).cast(pl.String))
        .when(number.abs() < _EXACT)
        .then(number.cast(pl.String))
        .when(cell.str.contains("^(?i:true|false)$"))
        .then(cell.str.to_lowercase())
        .otherwise(cell)
    )
    frame = pl.DataFrame({"cell": text, "number": parse(decimals, mark)[0]})
    return frame.select(spelled.alias(text.name)).to_series()
