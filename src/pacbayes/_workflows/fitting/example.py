"""The table behind `pacbayes demo`: Wolberg, Street and Mangasarian's breast cancer data."""

import tempfile
from pathlib import Path

import polars as pl
from sklearn.datasets import load_breast_cancer

from pacbayes._read import read_table
from pacbayes._workflows.fitting.dataset import Request
from pacbayes._workflows.fitting.training import Fitted, fit_table

_FILE, _TARGET, _SEED = "tumours.csv", "diagnosis", 0
INTRODUCTION = (
    "Telling malignant from benign in the 569 breast tumours that scikit-learn ships:\n"
    f"  pacbayes fit {_FILE} --target {_TARGET} --classify --seed {_SEED}\n"
)


def fit_example(delta: float, *, save: bool) -> Fitted:
    """Fit as `pacbayes fit` does. The table joins the files, to try other commands on."""
    data = load_breast_cancer()
    table = pl.DataFrame(data.data, schema=data.feature_names.tolist(), orient="row")
    content = table.with_columns(pl.Series(_TARGET, data.target_names[data.target])).write_csv()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, _FILE)).write_bytes(content.encode())
        request = Request(target=_TARGET, classify=True, seed=_SEED, delta=delta)
        fitted = fit_table(read_table(str(path)), request, save=save)
    return Fitted(fitted.certificate, {**fitted.files, _FILE: content.encode()})
