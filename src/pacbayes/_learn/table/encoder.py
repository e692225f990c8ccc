"""The encoding of raw tables as a scikit-learn transformer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pacbayes._learn.inputs import as_polars
from pacbayes._learn.table.encoding import Encoding, Notation, learn_reading, shown_notation
from pacbayes._numerics import Floats

_CLASS_MEANS = 8  # A category with many levels is described by its share of this many classes.


@dataclass(eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode a Polars frame of numbers, text and dates, with gaps, as finite numbers.

    It learns each column's type and notation from the rows that it is fitted on, so it belongs
    inside the certified estimator. ``stated`` holds any fields of `Notation` that the user gave.
    Complete numeric columns pass unchanged, and constant ones are left out.
    """

    classify: bool = False
    stated: dict[str, Any] | None = None

    def fit(self, X: pl.DataFrame, y: ArrayLike) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pl.DataFrame, y: ArrayLike) -> Floats:
        targets = _class_indicators(y) if self.classify else np.asarray(y, float).reshape(-1, 1)
        learned = (
            learn_reading(cells, replace(notation, **(self.stated or {})), targets)
            for cells, notation in zip(X, shown_notation(X, Notation()), strict=True)
        )
        readings, blocks = zip(*learned, strict=True)
        varies = np.concatenate([np.ptp(block, axis=0) > 0 for block in blocks])
        self.encoding_ = Encoding(readings, varies)
        return self.encoding_.select(blocks)

    def transform(self, X: pl.DataFrame) -> Floats:
        return self.encoding_.features(X)


def with_encoder(model: Any, X: Any, *, classify: bool) -> Any:
    """``model``, behind an encoder if ``X`` is a frame whose column types are not all numeric."""
    if isinstance(X, pl.DataFrame):
        numeric = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in X.dtypes)
    else:
        numeric = not hasattr(X, "iloc") or X.ndim != 2 or all(t.kind in "biuf" for t in X.dtypes)
    if numeric:
        return model
    return make_pipeline(FunctionTransformer(as_polars), TableEncoder(classify=classify), model)


def _class_indicators(y: ArrayLike) -> Floats:
    _, codes, counts = np.unique(np.asarray(y), return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(max(len(counts) - 1, 1), _CLASS_MEANS)]
    return np.equal(codes[:, None], commonest).astype(float)
