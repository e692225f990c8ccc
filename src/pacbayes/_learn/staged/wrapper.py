"""What `CertifiedRegressor` and `CertifiedClassifier` share.

Both train copies of a user's estimator, and certify them on rows that they have not seen.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from joblib.parallel import effective_n_jobs, parallel_config
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.parallel import delayed
from sklearn.utils.validation import check_is_fitted

from pacbayes._claims.summaries import Histogram
from pacbayes._errors import InputError
from pacbayes._learn import pace
from pacbayes._learn.draw import Draw
from pacbayes._learn.inputs import check_features, count_rows, own_copy, take_rows
from pacbayes._learn.probe import ROW_BY_ROW, SMALL_BATCHES, fresh_clone, require_row_by_row
from pacbayes._learn.staged.blends import ends_in_blend, share_trials
from pacbayes._learn.staged.stages import Forecasts, schedule, score_stages
from pacbayes._metrics import Metric
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_inside_unit
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results import Certificate
from pacbayes._results.gate import check_confidence

_NOTHING_OUTSIDE = Remark(
    "nothing-learned-outside",
    "Nothing was learned from these rows outside the wrapped estimator: no scaling, encoding, "
    "choice of features or search of settings.",
)
_AVERAGE = Remark(
    "convex-average",
    "The predictions are the weighted average of those models. The loss is convex, so the average "
    "does no worse than their weighted mean, which the bound covers.",
)
_CEILING = Remark(
    "loss-ceiling",
    "Predictions are clipped to limits from the training rows. With the declared range of the "
    "target, those give the largest possible loss.",
)
_TRIALS = 0.4  # Their share of the default regressor's time.


@dataclass(frozen=True)
class Task:
    """What a model is asked for, and how that is scored.

    ``forecast(model, seen, X)`` gives the outputs for ``X`` of a model that was trained on the
    targets ``seen``. ``metric`` scores them. ``methods`` are all the model's that a claim covers.
    """

    metric: Metric
    methods: Sequence[str]
    forecast: Callable[[Any, NDArray[Any], Any], Forecasts]


@dataclass(eq=False, repr=False)
class Wrapper(BaseEstimator):  # type: ignore[misc]
    """The parameters that both wrappers take, and their training."""

    estimator: Any = None
    _: KW_ONLY
    holdout: float | None = None
    delta: float = 0.05
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False
    assume: Collection[str] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = replace(get_tags(self.estimator).input_tags, pairwise=False)
        else:
            tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def _begin(self, X: Any, method: str) -> Any:
        """Forget any earlier fit, so that a failed one leaves no claim, and check the features."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        check_confidence(self.delta)
        if self.holdout is not None:
            check_inside_unit(self.holdout, "holdout")
        self._require_method(method)
        return check_features(self, X, reset=True)

    def _features(self, X: Any) -> Any:
        check_is_fitted(self)
        return check_features(self, X, reset=False)

    def _require_method(self, method: str) -> None:
        """Refuse an estimator that cannot be trained on some rows and asked this about others."""
        estimator, name = self.estimator, type(self.estimator).__name__
        if estimator is None:
            return
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise InputError(
                f"estimator must be an instance of a scikit-learn estimator, got {estimator!r}."
            )
        # A stack, or a search over final steps, shows its methods only once it is fitted.
        later = method == "predict" or getattr(estimator, "final_estimator", "") is None
        if not (hasattr(estimator, method) or (later and hasattr(type(estimator), method))):
            raise InputError(
                f"This needs the estimator's {method} method, and {name} has none. Choose another "
                "estimator, loss or metric."
            )
        has_tags = isinstance(estimator, BaseEstimator)
        if has_tags and get_tags(estimator).input_tags.pairwise:
            raise InputError(
                "An estimator on a precomputed kernel or distance matrix cannot be certified, as "
                "its columns are rows too. Let it compute them from the features."
            )
        if has_tags and is_classifier(self) and is_regressor(estimator):
            raise InputError(f"{name} is a regressor. Use CertifiedRegressor, or a classifier.")

    def _train_and_certify(
        self, model: Any, task: Task, draw: Draw, truth: Any, holdout: float | None, delta: float
    ) -> tuple[Certificate, list[int]]:
        """Set ``estimators_`` and ``weights_`` from ``model``, and certify their weighted average.

        With a ``holdout`` share there is one model. Otherwise there are stages, and the loss must
        be convex. ``truth`` is ``y`` as the metric takes it. Beside the certificate, this returns
        the number of shuffled observations on which each model trained.
        """
        shuffle, metric, noun = draw.shuffle, task.metric, draw.shuffle.noun
        shuffle.require(2)
        cuts = schedule(len(shuffle)) if holdout is None else [shuffle.cut(1 - holdout)]
        models, forecasts = self._train(model, task, draw, cuts)
        counted, sizes, worst = shuffle.rows(cuts[0]), shuffle.sizes(cuts[0]), metric.range[1]

        def row_losses(outputs: NDArray[Any], rows: NDArray[np.intp]) -> Floats:
            return np.minimum(metric.values(truth[rows], outputs), worst) / worst

        evidence: Any
        if holdout is None:
            evidence, weights, losses = score_stages(shuffle, cuts, forecasts, row_losses, delta)
            staged = (
                f"The {noun} were shuffled, and each was scored by models trained afresh on "
                "earlier ones only."
            )
            method, checked = "auto", [Remark("scored-in-stages", staged), _AVERAGE]
        else:
            worst = min(round_up(forecasts[0].ceiling * worst), worst)  # Only rounding passes it.
            losses = shuffle.means(row_losses(forecasts[0].outputs, counted), cuts[0])
            evidence = Histogram.of_losses(losses).evidence()
            method = "clopper-pearson" if metric.binary and not shuffle.grouped else "gaffke"
            apart = (
                f"The model was trained afresh on {cuts[0]:,} random {noun} that the bound does "
                "not count."
            )
            weights, checked = np.ones(1), [Remark("held-out", apart)]
            checked += [_CEILING] if worst < metric.range[1] else []
        certificate = draw.certificate(
            evidence,
            metric,
            worst,
            losses,
            (checked, [_NOTHING_OUTSIDE, ROW_BY_ROW]),
            delta=delta,
            method=method,
            baseline=metric.baseline(truth[counted], np.repeat(1 / sizes, sizes)),
        )
        used = np.flatnonzero(weights)
        self.estimators_, self.weights_ = [models[stage] for stage in used], weights[used]
        return certificate, [cuts[stage] for stage in used]

    def _train(
        self, estimator: Any, task: Task, draw: Draw, cuts: list[int]
    ) -> tuple[list[Any], list[Forecasts]]:
        """A model on the observations before each cut, and its outputs for those after it."""
        shuffle, models = draw.shuffle, [fresh_clone(estimator, draw.rng) for _ in cuts]

        def seen_by(stage: int) -> tuple[Any, NDArray[Any]]:
            rows = shuffle.rows(0, cuts[stage])
            return take_rows(draw.X, rows), draw.y[rows]

        def jobs() -> Iterator[Any]:
            for stage, (model, cut) in enumerate(zip(models, cuts, strict=True)):
                features, targets = seen_by(stage)
                if is_classifier(self) and np.all(targets == targets[0]):
                    model = DummyClassifier()  # Many others refuse rows of one class.
                groups = shuffle.numbers(0, cut) if shuffle.grouped else None
                later, probes = take_rows(draw.X, shuffle.rows(cut)), SMALL_BATCHES // len(cuts)
                yield delayed(_train_one)(task, model, features, targets, groups, later, probes)

        shared = len(cuts) > 1 and ends_in_blend(estimator)
        with pace.shown("Training", self.verbose):
            if shared:
                with pace.part(_TRIALS):
                    share_trials(models, shuffle.starts[cuts].tolist(), seen_by)
            with pace.part(1 - _TRIALS if shared else 1):
                results = pace.in_parallel(jobs(), cuts, self.n_jobs if len(cuts) > 1 else 1)
        return [model for model, _ in results], [forecasts for _, forecasts in results]


def _train_one(
    task: Task,
    model: Any,
    X: Any,
    y: NDArray[Any],
    groups: NDArray[np.intp] | None,
    later: Any,
    probes: int,
) -> tuple[Any, Forecasts]:
    extra = {"groups": groups} if groups is not None and _splits_by_group(model) else {}
    try:
        # On a Dask worker an unset n_jobs means every core, and a forest then sums in any order.
        with nullcontext() if effective_n_jobs(None) == 1 else parallel_config("sequential"):
            model.fit(X, y.copy(), **extra)
            for method in task.methods:
                require_row_by_row(model, method, X, later, probes)
            return model, task.forecast(model, y, own_copy(later))
    except InputError:
        raise
    except Exception as error:
        error.add_note(
            f"This copy of the estimator was trained on {len(y):,} of the rows, to predict others. "
            "It must manage with that few, and accept values that they lack, as an encoder does "
            "with handle_unknown='ignore'."
        )
        if groups is not None and "groups" in str(error):
            error.add_note(
                "Groups are handed to the outermost estimator only. Put a search that splits by "
                "group around the Pipeline, not inside it."
            )
        raise


def _splits_by_group(model: Any) -> bool:
    """Whether the model is a search whose splitter asks for groups."""
    splitter: Any = getattr(model, "cv", None)
    if not (hasattr(model, "refit") and hasattr(splitter, "get_metadata_routing")):
        return False
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def check_outputs(outputs: Any, X: Any, width: int | None = None) -> Floats:
    """A model's outputs for ``X``: a number for each row, or ``width`` of them, and no NaN."""
    values, rows = np.asarray(outputs, dtype=np.float64), count_rows(X)
    shape = (rows,) if width is None else (rows, width)
    if values.shape not in (shape, (*shape, 1)):
        raise InputError(f"The estimator predicted an array of shape {values.shape}, not {shape}.")
    if np.isnan(values).any():
        raise InputError(
            "The estimator predicted NaN, which has no loss. Check that it converges, and that it "
            "handles missing features."
        )
    return values.reshape(shape)
