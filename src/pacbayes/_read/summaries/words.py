"""The labels of summaries, and the statistics that each may stand for."""

import re
from enum import IntFlag, auto


class Statistic(IntFlag):
    MEAN = auto()
    SUM = auto()
    COUNT = auto()
    SPREAD = auto()
    MIN = auto()
    MAX = auto()
    QUANTILE = auto()
    TOTAL = MEAN | SUM | COUNT


_WORDS = {
    Statistic.MEAN: "means?|averages?|avg|accuracy|acc|(?:pass|success|error).rate|mittel(?:wert)?"
    "|durchschnitt|ø|moyenne|m[eé]dia|promedio|gemiddeld?e?|medel(?:värde)?|gennemsnit|keskiarvo"
    "|gjennomsnitt|średnia|průměr|átlag|ortalama|среднее|平均[值値]?|均值|평균|المتوسط|औसत",
    Statistic.TOTAL: "(?:sub|sous|grand)?.?tot(?:al|als|ale|ales|aal|alt|aux)|overall|all|summary"
    "|aggregate|sum|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|(?:gesamt)?ergebnis|somme|som?ma"
    "|summ?a|razem|celkem|összesen|yhteensä|toplam|итого?|всего|сумма|[合小総总總][計计]|합계|총계|소계"
    "|المجموع|कुल",
    Statistic.COUNT: "count|n|anzahl|nombre|recuento|количество|件数|计数",
    Statistic.SPREAD: "std|sd|std?.{0,2}dev|standard.(?:deviation|error)|std.?err|sem?"
    "|var(?:iance)?|标准差"
    "|standardabweichung|[eé]cart.type|desviación.(?:estándar|típica)|desvio.padrão|標準偏差",
    Statistic.MIN: "min|minimum|lowest|m[ií]nimo|минимум|最小[值値]?",
    Statistic.MAX: "max|maximum|highest|m[aá]ximo|massimo|максимум|最大[值値]?",
    Statistic.MIN | Statistic.MAX: "best|worst",
    Statistic.QUANTILE: "median[ae]?|médiane|медиана|中央値|中位数|q[13]|(?:lower|upper).quartile"
    "|[pq](?:0?[15]|10|25|50|75|90|95|99|99.9)|(?:1|5|10|25|50|75|90|95|99)(?:%|(?:th|st).p[a-z]+)"
    "|(?:pctl?|perc|percentile|quantile|quartile).?[0-9.]+%?|(?:10|25|50|75|90|95|99)th",
}
# A label that only begins or ends with one of these may also be a case, such as "test_sum".
_LOOSE = "|".join(
    [
        *(_WORDS[kind] for kind in (Statistic.MEAN, Statistic.TOTAL)),
        "std|median|percentile|quantile|quartile|iqr|ci|skew|kurtosis|null_count|unique|freq",
    ]
)
_QUALIFIER = "macro|micro|weighted|overall|score|loss|value|général|general"
_EDGE = r"[\s*_#=:.()\[\]-]"
_GAP = r"[\s_:/(-]"
_EXACT = {
    kind: re.compile(
        rf"{_EDGE}*(?:(?:{_QUALIFIER}){_GAP})?(?:{words})(?:{_GAP}(?:{_QUALIFIER}))?"
        rf"(?: \(.*)?{_EDGE}*"
    )
    for kind, words in _WORDS.items()
}
# For Polars, which finds the few cells that deserve a closer look. Anchors keep it fast.
BEGINNING = rf"(?i)^{_EDGE}*({'|'.join(_WORDS.values())}|{_LOOSE})(?:{_GAP}|{_EDGE}*$)"
ENDING = rf"(?i){_GAP}({_LOOSE}){_EDGE}*$"
_LOOSE_WORD = re.compile(rf"^{_EDGE}*({_LOOSE})(?:{_GAP}|$)|{_GAP}({_LOOSE}){_EDGE}*$")


def statistic_of(label: str) -> Statistic | None:
    """What a label such as "Average:" or "Grand total" names."""
    return next((kind for kind, exact in _EXACT.items() if exact.fullmatch(label.lower())), None)


def word_in(label: str) -> str | None:
    """The word of a summary with which a label such as "Physics subtotal" begins or ends."""
    found = _LOOSE_WORD.search(label.lower())
    return found and (found[1] or found[2])
