"""Training and certifying a model on a file, and turning it into the plain parts that are saved."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from joblib import cpu_count
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from pacbayes._data.signs import signs_in
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILE
from pacbayes._learn import pace, parts
from pacbayes._learn.draw import Origin
from pacbayes._learn.linear.ball import BallRegressor
from pacbayes._learn.linear.gaussian import GaussianLinearRegressor
from pacbayes._learn.parts import Nodes, Trees
from pacbayes._learn.saved import Model, stated_notation
from pacbayes._learn.staged.blends import TreeBlendClassifier, TreeBlendRegressor
from pacbayes._learn.staged.classifier import CertifiedClassifier
from pacbayes._learn.staged.regressor import CertifiedRegressor
from pacbayes._learn.table.dataset import Dataset, Request, dataset_of, leak_notes, unused_notes
from pacbayes._learn.table.encoder import TableEncoder
from pacbayes._learn.table.encoding import Notation
from pacbayes._load.files import read_options
from pacbayes._load.naming import with_exact_names
from pacbayes._load.source import subgroups_in
from pacbayes._numerics.checks import check_choice
from pacbayes._read import Table
from pacbayes._remarks import Remark
from pacbayes._results import DataFile, Result, annotate

_LINEAR = {"ball": BallRegressor, "linear": GaussianLinearRegressor}
_CELLS_FOR_PROCESSES = 200_000  # Below this, processes cost more than they save, and threads work.
_MOST_WORKERS = 5
_COMPARED_ROWS = 500


@dataclass(frozen=True, eq=False)
class Fitted:
    """A certificate, or an audit that includes it; and the model's file by name, if asked for."""

    certificate: Result
    files: dict[str, bytes]


def fit_table(table: Table, request: Request, *, save: bool) -> Fitted:
    """Train on the table's rows, and certify the result."""
    kind = check_choice(request.model, "--model", ["auto", *_LINEAR])
    if request.classify and kind != "auto":
        raise InputError(f"--model {request.model} is for a numeric target. Use --model auto.")
    data = dataset_of(table, request)
    estimator, origin = _estimator(kind, table, data, request), _origin(table, data, request.spec)
    by = with_exact_names(request.spec, table).by
    subgroups = [{name: subgroups_in(table, name).array()[data.kept] for name in by}] if by else []
    with pace.shown("Training"):
        with pace.part(0.9 if save else 1):
            estimator._fit(data.X, data.y, data.groups, origin, *subgroups)
        files = {MODEL_FILE: _saved(estimator, data, table.has_header)} if save else {}
    learned = (
        f"The model predicts {data.target!r} from {data.X.width:,} of the other columns. Their "
        "types, notation and encoding were learned from its own training rows."
    )
    result = annotate(
        estimator.audit_ if request.audited else estimator.certificate_,
        checked=[Remark("encoded-on-training-rows", learned)],
        notes=[*table.notes, *_notes(estimator, data, request)],
        data=[DataFile.of(source.path, source.sha256) for source in table.sources],
        model_sha256=hashlib.sha256(files[MODEL_FILE]).hexdigest() if save else None,
    )
    return Fitted(result, files)


def _estimator(kind: str, table: Table, data: Dataset, request: Request) -> Any:
    spec, workers = request.spec, min(cpu_count(), _MOST_WORKERS)
    encoder = TableEncoder(request.classify, stated_notation(read_options(spec)))
    options: dict[str, Any] = {name: getattr(spec, name) for name in ("delta", "assume")}
    options["random_state"] = request.seed
    if kind in _LINEAR:
        return _LINEAR[kind](spec.range, preprocessor=encoder, **options)
    if request.classify:
        options |= {name: getattr(spec, name) for name in ("metrics", "require", "threshold")}
        model = make_pipeline(encoder, TreeBlendClassifier(n_jobs=workers))
        return CertifiedClassifier(model, positive=_positive(table, data, request), **options)
    large = data.X.height * data.X.width >= _CELLS_FOR_PROCESSES
    model = make_pipeline(encoder, TreeBlendRegressor(n_jobs=1 if large else workers))
    return CertifiedRegressor(model, spec.range, n_jobs=workers if large else 1, **options)


def _positive(table: Table, data: Dataset, request: Request) -> Any:
    """An audit's positive class as the file spells it. Of two classes, 1 or true is the default."""
    if request.spec.positive is None and not (request.audited and len(set(data.y)) == 2):
        return None
    typed = request.spec.positive or "1"
    wanted = Notation().words(pl.Series([typed]))[0] or typed
    spelled = data.y[table.coded(data.target, classes=True).among([wanted])[data.kept]]
    return spelled[0] if len(spelled) else request.spec.positive


def _origin(table: Table, data: Dataset, spec: Spec) -> Origin:
    words: dict[str, Any] = {} if spec.range is None else {"units": _units(data, *spec.range)}
    if spec.missing == "drop":
        words |= {"dropped": int((~data.kept).sum()), "needed": "a target"}
    columns = {name: table.series(name).filter(data.kept) for name in table.names}
    groups = spec.groups and table.resolve(spec.groups)
    search = partial(signs_in, columns, used=[data.target], groups=groups, delta=spec.delta)
    return Origin(words, data.typed, lambda losses: [*table.signs, *search(losses)])


def _units(data: Dataset, low: float, high: float) -> str:
    is_scale = high - low <= 10 and np.all(data.y == np.round(data.y))
    if is_scale and data.target.isalpha() and len(data.target) > 2:
        return f"{data.target} points"
    return f"units of {data.target}"


def _notes(estimator: Any, data: Dataset, request: Request) -> list[Remark]:
    """What the columns give away or lack, and how to repeat the run."""
    features = pl.DataFrame({name: data.typed[name] for name in data.X.columns})
    notes = list(leak_notes(features, data.y, data.target, classify=request.classify))
    if hasattr(estimator, "preprocessor_"):
        encoders = [estimator.preprocessor_]
    else:  # A classifier whose training rows had one class has no encoder.
        encoders = [model[0] for model in estimator.estimators_ if isinstance(model, Pipeline)]
    if encoders:
        notes += unused_notes([encoder.encoding_ for encoder in encoders], features)
    if request.seed is None:
        seed = estimator.certificate_.provenance.seed
        notes.append(Remark("seed", f"The shuffle was fresh. Pass --seed {seed} to repeat it."))
    return notes


def _saved(estimator: Any, data: Dataset, has_header: bool) -> bytes:
    """The model's file, once it has been read back and found to predict as the estimator does."""
    cutoff = getattr(estimator, "_cutoff", None)
    content = Model(data.columns, has_header, *_exported(estimator), cutoff).to_bytes()
    rows, model = data.X.gather_every(len(data.y) // _COMPARED_ROWS + 1), Model.from_bytes(content)
    if not np.array_equal(model.decided(model.predictor.predict(rows)), estimator.predict(rows)):
        raise RuntimeError(
            "The saved model would not predict as the certified one does, so nothing was written. "
            "This release of scikit-learn may store its trees differently; try an earlier one."
        )
    return content


def _exported(estimator: Any) -> tuple[parts.Predictor, tuple[str, ...]]:
    """The predictor of what `_estimator` gave, and for a classifier the labels of its columns."""
    if hasattr(estimator, "preprocessor_"):
        return parts.Encoded(estimator.preprocessor_.encoding_, estimator._predictor), ()
    if isinstance(estimator, CertifiedRegressor):
        return _stages(estimator), ()
    (model,) = estimator.estimators_
    labels = tuple(map(str, model.classes_))
    if isinstance(model, DummyClassifier):
        return parts.Constant(np.ones(1)), labels
    return parts.Encoded(model[0].encoding_, _classifier_blend(model[-1])), labels


def _stages(wrapper: CertifiedRegressor) -> parts.Predictor:
    limits = wrapper.limits_.tolist()
    stages = tuple(
        parts.Clipped(parts.Encoded(stage[0].encoding_, _regressor_blend(stage[-1])), low, high)
        for stage, (low, high) in zip(wrapper.estimators_, limits, strict=True)
    )
    return parts.Clipped(parts.Sum(wrapper.weights_, stages), *limits[-1])


def _regressor_blend(blend: Any) -> parts.Predictor:
    members: list[parts.Predictor] = [_boosted(booster) for booster in blend.boosters_]
    weights = blend.weights_[2:]
    if blend.forest_ is not None:
        level = 0.5 if blend.quantile is None else blend.quantile
        members.insert(0, parts.ForestValue(_forest(blend.forest_), level, blend.weights_[:2]))
        weights = np.r_[1.0, weights]
    return parts.Sum(weights, tuple(members), blend.offset_, blend.scale_)


def _classifier_blend(blend: Any) -> parts.Predictor:
    members = tuple(
        parts.Sharpened(_shares(member), member.classes_, len(blend.classes_), float(power))
        for member, power in zip(blend.members_, blend.powers_, strict=True)
    )
    return parts.Sum(blend.weights_, members)


def _shares(member: Any) -> parts.Predictor:
    if isinstance(member, HistGradientBoostingClassifier):
        return parts.Softmax(_boosted(member))
    return parts.ForestShares(_forest(member))


def _forest(forest: Any) -> Trees:
    return Trees.of([_forest_nodes(member.tree_) for member in forest.estimators_])


def _forest_nodes(tree: Any) -> Nodes:
    # These trees compare float32 features, so a threshold loses nothing by being rounded down.
    nearest = tree.threshold.astype(np.float32)
    below = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    children = np.column_stack([tree.children_left, tree.children_right])
    return Nodes(children, tree.feature, below, tree.value[:, 0])


def _boosted(booster: Any) -> parts.Boosted:
    trees = [_boosted_nodes(tree.nodes) for stage in booster._predictors for tree in stage]
    return parts.Boosted(Trees.of(trees), np.ravel(booster._baseline_prediction))


def _boosted_nodes(nodes: Any) -> Nodes:
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.intp)
    children[nodes["is_leaf"] != 0] = -1
    return Nodes(children, nodes["feature_idx"], nodes["num_threshold"], nodes["value"][:, None])
