"""Training and certifying a model on a file, as `pacbayes fit` does."""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from joblib import cpu_count
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import Pipeline, make_pipeline

from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILE
from pacbayes._learn import pace
from pacbayes._learn.draw import Origin
from pacbayes._learn.linear.ball import BallRegressor
from pacbayes._learn.linear.gaussian import GaussianLinearRegressor
from pacbayes._learn.saved.export import export
from pacbayes._learn.saved.model import Model
from pacbayes._learn.sorting import TARGET
from pacbayes._learn.staged.classifier import CertifiedClassifier
from pacbayes._learn.staged.default_classifier import default_classifier
from pacbayes._learn.staged.default_regressor import default_regressor
from pacbayes._learn.staged.regressor import CertifiedRegressor
from pacbayes._learn.table.dataset import Dataset, Request, dataset_of
from pacbayes._learn.table.features import stated_notation
from pacbayes._learn.table.unused import unused_notes
from pacbayes._learn.tabular.encoder import TableEncoder
from pacbayes._learn.tabular.leaks import leak_warnings
from pacbayes._learn.tabular.notation import Notation
from pacbayes._numerics.checks import check_choice
from pacbayes._read import Table, read_table
from pacbayes._remarks import Caution, Remark
from pacbayes._results import DataFile, Result, annotate

_LINEAR = {"ball": BallRegressor, "linear": GaussianLinearRegressor}
_CELLS_FOR_PROCESSES = 200_000  # Below this, processes cost more than they save, and threads work.
_MOST_WORKERS = 5
_COMPARED_ROWS = 500
_FEWEST = 3


@dataclass(frozen=True, eq=False)
class Fitted:
    """A certificate, or an audit that includes it; and the model's file by name, if asked for."""

    certificate: Result
    files: dict[str, bytes]


def fit_table(
    table: Table, request: Request, *, save: bool, by: Mapping[str, pl.Series] | None = None
) -> Fitted:
    """Train on the table's rows, and certify the result.

    ``by`` holds the subgroup of every row of the table, for each name in ``request.by``.
    """
    kind = check_choice(request.model, "--model", ["auto", *_LINEAR])
    if request.classify and kind != "auto":
        raise InputError(f"--model {request.model} is for a numeric target. Use --model auto.")
    data = dataset_of(table, request)
    _require_enough(data)
    origin = Origin(
        units=_units(data, request.range),
        dropped=int((~data.kept).sum()) if request.missing == "drop" else None,
        table=data.typed.rename({data.target: TARGET}),
    )
    estimator = _estimator(kind, data, request).set_params(**audit_options(table, data, request))
    subgroups = [{name: labels.filter(data.kept) for name, labels in by.items()}] if by else []
    with pace.shown("Training"):
        with pace.part(0.9 if save else 1):
            estimator._fit(data.X, data.y, data.groups, origin, *subgroups)
        files = {MODEL_FILE: _saved(estimator, data, table.has_header)} if save else {}
    digest = hashlib.sha256(files[MODEL_FILE]).hexdigest() if save else None
    certificate = annotate(_described(estimator, table, data, request), model_sha256=digest)
    return Fitted(certificate, files)


def _require_enough(data: Dataset) -> None:
    noun = "rows" if data.groups is None else "groups"
    count = len(data.y if data.groups is None else set(data.groups))
    if count < _FEWEST:
        raise InputError(
            f"Too few {noun}: {count}. At least {_FEWEST} are needed, so that some can train "
            "the model and others can certify it."
        )


def _estimator(kind: str, data: Dataset, request: Request) -> Any:
    encoder = TableEncoder(request.classify, stated_notation(request.reading))
    options: dict[str, Any] = {"delta": request.delta, "random_state": request.seed}
    if kind in _LINEAR:
        return _LINEAR[kind](request.range, preprocessor=encoder, **options)
    workers = min(cpu_count(), _MOST_WORKERS)
    if request.classify:
        blend = default_classifier().set_params(n_jobs=workers)
        return CertifiedClassifier(make_pipeline(encoder, blend), **options)
    large = data.X.height * data.X.width >= _CELLS_FOR_PROCESSES
    model = make_pipeline(encoder, default_regressor().set_params(n_jobs=1 if large else workers))
    return CertifiedRegressor(model, request.range, n_jobs=workers if large else 1, **options)


def _encoders(estimator: Any) -> list[TableEncoder]:
    """None for a classifier whose training rows had one class."""
    if hasattr(estimator, "preprocessor_"):
        return [estimator.preprocessor_]
    return [model[0] for model in estimator.estimators_ if isinstance(model, Pipeline)]


def _described(estimator: Any, table: Table, data: Dataset, request: Request) -> Result:
    """With the file's hash, the reader's remarks, and what the columns give away or lack."""
    features = pl.DataFrame({name: data.typed[name] for name in data.X.columns})
    remarks = table.notes
    encodings = [encoder.encoding_ for encoder in _encoders(estimator)]
    learned = (
        f"The model predicts {data.target!r} from {data.X.width:,} of the other columns. Their "
        "types, notation and encoding were learned from its own training rows."
    )
    repeat = (
        f"The shuffle was fresh. Pass --seed {estimator.certificate_.provenance.seed} to repeat it."
    )
    described: Result = annotate(
        estimator.audit_ if request.audited else estimator.certificate_,
        data=[DataFile.of(source.path, source.sha256) for source in table.sources],
        warnings=[
            *(remark for remark in remarks if isinstance(remark, Caution)),
            *leak_warnings(features, data.y, data.target, classify=request.classify),
        ],
        notes=[
            *(remark for remark in remarks if not isinstance(remark, Caution)),
            *(unused_notes(encodings, features) if encodings else ()),
            *([] if request.seed is not None else [Remark("seed", repeat)]),
        ],
        checked=[Remark("encoded-on-training-rows", learned)],
    )
    return described


def _units(data: Dataset, limits: tuple[float, float] | None) -> str:
    if limits is None:
        return ""
    is_scale = limits[1] - limits[0] <= 10 and np.all(data.y == np.round(data.y))
    if is_scale and data.target.isalpha() and len(data.target) > 2:
        return f"{data.target} points"
    return f"units of {data.target}"


def _saved(estimator: Any, data: Dataset, has_header: bool) -> bytes:
    """The model's file, once it has been read back and found to predict as the estimator does."""
    cutoff = getattr(estimator, "_cutoff", None)
    content = Model(data.columns, has_header, *export(estimator), cutoff).to_bytes()
    rows = data.X.gather_every(len(data.y) // _COMPARED_ROWS + 1)
    saved, certified = Model.from_bytes(content).predict(rows), estimator.predict(rows)
    if not np.array_equal(saved, certified):
        raise RuntimeError(
            "The saved model would not predict as the certified one does, so nothing was written. "
            "This release of scikit-learn may store its trees differently; try an earlier one."
        )
    return content


def audit_options(table: Table, data: Dataset, request: Request) -> dict[str, Any]:
    """The arguments of `CertifiedClassifier`. Its classes are spelled as in the file."""
    if not request.audited:
        return {}
    typed, labels = request.positive or "1", table.classes(data.target)[data.kept]
    wanted = Notation().words(pl.Series([typed]))[0] or typed
    spelled = data.y[np.isin(labels, [wanted, {"1": "true", "0": "false"}.get(wanted, wanted)])]
    meant = len(spelled) and (request.positive is not None or len(np.unique(data.y)) == 2)
    return {
        "metrics": request.metrics,
        "require": request.require,
        "positive": spelled[0] if meant else request.positive,
        "threshold": request.threshold,
    }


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
