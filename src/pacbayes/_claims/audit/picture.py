"""What an audit's page draws: the confusion matrix, and precision against recall."""

from dataclasses import replace

import numpy as np
import polars as pl

from pacbayes._claims.audit.measuring import Measurer
from pacbayes._results.audit.audit import Picture

_MOST_DRAWN_CLASSES = 30
_CURVE_POINTS = 200


def picture_of(measurer: Measurer, *, predicts_classes: bool) -> Picture:
    request, classes, scores = measurer.request, measurer.classes, measurer.records.scores
    if classes is None:
        return Picture()
    truth, guess = (pl.Series(one.tolist(), dtype=pl.String) for one in measurer.labels)
    labelled = pl.DataFrame({"truth": truth, "guess": guess, "rows": measurer.counts["rows"]})
    cells = labelled.drop_nulls().group_by("truth", "guess").sum().sort("truth", "guess")
    shown = predicts_classes and len({*cells["truth"], *cells["guess"]}) <= _MOST_DRAWN_CLASSES
    picture = Picture(confusion=tuple(cells.rows()) if shown else ())
    if scores is None:
        return picture
    falling = scores.frame.sort("score", descending=True)
    rows, positive, score = (falling[name].to_numpy() for name in ("rows", "positive", "score"))
    ends = np.flatnonzero(np.diff(score, append=-1))
    found, false = np.cumsum(rows * positive)[ends], np.cumsum(rows * ~positive)[ends]
    if not (len(found) and found[-1] and false[-1]):
        return picture
    share = request.prevalence or found[-1] / (found[-1] + false[-1])

    def point(tp: float, fp: float) -> tuple[float, float]:
        recall = tp / found[-1]
        precision = share * recall / (share * recall + (1 - share) * fp / false[-1])
        return round(float(recall), 5), round(float(precision), 5)

    places = np.unique(np.searchsorted(found, np.linspace(1, found[-1], _CURVE_POINTS)))
    picture = replace(picture, curve=tuple(point(found[at], false[at]) for at in places))
    flagged = {truth: rows for truth, guess, rows in cells.rows() if guess == classes.positive}
    if not (predicts_classes and flagged):
        return picture
    chosen = point(flagged.get(classes.positive, 0), flagged.get(classes.negative, 0))
    return replace(picture, threshold=request.cut, point=chosen)
