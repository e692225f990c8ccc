"""`pacbayes fit` and `predict` as whole commands, on the white wine data."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from benchmarks.speed import Result, Work, ratio

_ROWS = 200_000


def _python(*words: str | Path) -> Work:
    return partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True)


def fit_and_predict() -> Iterator[Result]:
    if not (data := os.environ.get("PACBAYES_DATA")):
        print(
            "fit_and_predict needs PACBAYES_DATA, the folder of public data sets.", file=sys.stderr
        )
        return
    wine = Path(data, "uci", "winequality-white.csv")
    table = pl.read_csv(wine, separator=";", infer_schema_length=None)
    features = table.drop("quality")
    X, y = features.to_numpy(), table["quality"].to_numpy()
    forest, rng = ExtraTreesRegressor(100), np.random.default_rng(0)
    new = (rng.choice(X, _ROWS) * rng.normal(1, 0.01, (_ROWS, X.shape[1]))).round(5)

    def plain_fits() -> None:
        forest.fit(X, y)
        HistGradientBoostingRegressor().fit(X, y)

    with tempfile.TemporaryDirectory() as folder:
        run, many, few = (Path(folder, name) for name in ("run", "many.csv", "few.csv"))
        pl.DataFrame(new, features.columns).write_csv(many)
        features.head(20).write_csv(few)
        options = "--target", "quality", "--range", "0", "10", "--out", run
        found = ratio(_python("-m", "pacbayes", "fit", wine, *options), plain_fits, 3)
        peer = "one fit of 100 extra trees and one default boosting"
        yield Result("`pacbayes fit --out`, white wine", peer, found, 5)
        predict = partial(_python, "-m", "pacbayes", "predict", run)
        found = ratio(predict(many), partial(forest.predict, new), 3)
        yield Result("`pacbayes predict`, 200,000 rows", "`predict` of those 100 trees", found, 2.5)
        found = ratio(predict(few), _python("-c", "import polars, scipy.stats"))
        heavy = (
            ", with PyTorch and Dask installed" if find_spec("torch") and find_spec("dask") else ""
        )
        peer = '`python -c "import polars, scipy.stats"`'
        yield Result(f"`pacbayes predict`, 20 rows{heavy}", peer, found, 1.5)
