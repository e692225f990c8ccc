"""Training copies of a user's estimator, and certifying them on rows that they have not seen."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from joblib.parallel import effective_n_jobs, parallel_config
from numpy.typing import NDArray
from sklearn.utils.parallel import delayed

from pacbayes._claims.holdout import certify_holdout
from pacbayes._errors import InputError
from pacbayes._learn import pace
from pacbayes._learn.cloning import fresh_clone
from pacbayes._learn.draw import Draw
from pacbayes._learn.inputs import count_rows, own_copy, take_rows
from pacbayes._learn.probe import ROW_BY_ROW, SMALL_BATCHES, require_row_by_row
from pacbayes._learn.splits import Shuffle
from pacbayes._learn.staged.default_regressor import blend_of, share_trials
from pacbayes._learn.staged.stages import Forecasts, schedule, score_stages
from pacbayes._metrics import Metric
from pacbayes._numerics.rounding import round_up
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, Scope, issue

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


class Forecaster(Protocol):
    """What a model is asked for, and how that is scored."""

    @property
    def metric(self) -> Metric: ...

    @property
    def method(self) -> str:
        """The model's method that gives the outputs."""

    def stand_in(self, model: Any, y: NDArray[Any]) -> Any:
        """The model to train on these targets: ``model``, unless it cannot be."""

    def forecast(self, model: Any, seen: NDArray[Any], X: Any) -> Forecasts:
        """The outputs for ``X`` of a model that was trained on the targets ``seen``."""

    def truth(self, y: NDArray[Any]) -> NDArray[Any]:
        """The targets as the metric takes them."""


@dataclass(frozen=True)
class Trained:
    """Models, where each one's training rows end, and the certificate of their weighted average.

    After a hold-out split, ``held_out`` holds the counted rows' positions and the model's outputs.
    """

    models: list[Any]
    cuts: list[int]
    weights: Floats
    certificate: Certificate
    held_out: tuple[NDArray[np.intp], NDArray[Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class Training:
    """One run of a wrapper's ``fit``."""

    forecaster: Forecaster
    estimator: Any
    X: Any
    y: NDArray[Any]
    draw: Draw
    delta: float
    n_jobs: int | None
    verbose: bool

    @property
    def shuffle(self) -> Shuffle:
        return self.draw.shuffle

    @property
    def scope(self) -> Scope:
        metric = self.forecaster.metric
        return self.draw.scope(
            Scope(quantity=metric.quantity, range=metric.range, root=metric.root)
        )

    def hold_out(self, share: float) -> Trained:
        """One model, certified on the last ``share`` of the observations."""
        cut, scope = self.shuffle.cut(1 - share), self.scope
        (model,), (forecasts,) = self._train([cut])
        rows, worst = (
            self.shuffle.rows(cut),
            min(round_up(forecasts.ceiling * scope.range[1]), scope.range[1]),
        )
        afresh = (
            f"The model was trained afresh on {cut:,} random {scope.population} that the bound "
            "does not count."
        )
        ceiling = [_CEILING] if worst < scope.range[1] else []
        certificate = certify_holdout(
            np.minimum(self._losses(forecasts.outputs, rows), worst),  # Only rounding passes it.
            replace(scope, range=(0.0, worst)),
            groups=self.shuffle.numbers(cut) if self.shuffle.grouped else None,
            binary=self.forecaster.metric.binary,
            **self._record(cut, Remark("held-out", afresh), *ceiling),
        )
        return Trained([model], [cut], np.ones(1), certificate, (rows, forecasts.outputs))

    def in_stages(self) -> Trained:
        """Several models, each scored on the rows after its own. The loss must be convex."""
        self.shuffle.require(2)
        cuts, scope = schedule(len(self.shuffle)), self.scope
        models, forecasts = self._train(cuts)
        outcome = score_stages(
            self.shuffle,
            cuts,
            forecasts,
            lambda outputs, rows: self._losses(outputs, rows) / scope.range[1],
            self.delta,
        )
        staged = (
            f"The {scope.population} were shuffled, and each was scored by models trained afresh "
            "on earlier ones only."
        )
        record = self._record(cuts[0], Remark("scored-in-stages", staged), _AVERAGE)
        certificate = issue(outcome.evidence, scope, losses=outcome.losses, **record)
        used = np.flatnonzero(outcome.weights)
        models, cuts = [models[k] for k in used], [cuts[k] for k in used]
        return Trained(models, cuts, outcome.weights[used], certificate)

    def _losses(self, outputs: NDArray[Any], rows: NDArray[np.intp]) -> Floats:
        return self.forecaster.metric.values(self.forecaster.truth(self.y[rows]), outputs)

    def _record(self, cut: int, *checked: Remark) -> dict[str, Any]:
        """What a certificate of the observations after ``cut`` says, beside its evidence."""
        truth, sizes = (
            self.forecaster.truth(self.y[self.shuffle.rows(cut)]),
            self.shuffle.sizes(cut),
        )
        return {
            "delta": self.delta,
            "baseline": self.forecaster.metric.baseline(truth, np.repeat(1 / sizes, sizes)),
            "checked": (*checked, *self.draw.checked),
            "declared": (_NOTHING_OUTSIDE, ROW_BY_ROW, *self.draw.declared),
            "warnings": self.draw.warnings,
            "provenance": Provenance(seed=self.draw.seed),
        }

    def _seen(self, cut: int) -> tuple[Any, NDArray[Any]]:
        rows = self.shuffle.rows(0, cut)
        return take_rows(self.X, rows), self.y[rows]

    def _train(self, cuts: list[int]) -> tuple[list[Any], list[Forecasts]]:
        models = [fresh_clone(self.estimator, self.draw.rng) for _ in cuts]
        shared = len(cuts) > 1 and blend_of(self.estimator) is not None
        with pace.shown("Training", self.verbose):
            if shared:
                with pace.part(_TRIALS):
                    sizes = self.shuffle.starts[cuts].tolist()
                    share_trials(models, sizes, lambda stage: self._seen(cuts[stage]))
            with pace.part(1 - _TRIALS if shared else 1):
                results = self._fitted(models, cuts)
        return [model for model, _ in results], [forecasts for _, forecasts in results]

    def _fitted(self, models: list[Any], cuts: list[int]) -> list[tuple[Any, Forecasts]]:
        def jobs() -> Iterator[Any]:
            for model, cut in zip(models, cuts, strict=True):
                later = take_rows(self.X, self.shuffle.rows(cut))
                groups = self.shuffle.numbers(0, cut) if self.shuffle.grouped else None
                probes = SMALL_BATCHES // len(cuts)
                yield delayed(_train_one)(
                    self.forecaster, model, *self._seen(cut), groups, later, probes
                )

        return pace.in_parallel(jobs(), cuts, self.n_jobs if len(cuts) > 1 else 1)


def _train_one(
    forecaster: Forecaster,
    model: Any,
    X: Any,
    y: NDArray[Any],
    groups: NDArray[np.intp] | None,
    later: Any,
    probes: int,
) -> tuple[Any, Forecasts]:
    model = forecaster.stand_in(model, y)
    extra = {"groups": groups} if groups is not None and _splits_by_group(model) else {}
    try:
        # On a Dask worker an unset n_jobs means every core, and a forest then sums in any order.
        with nullcontext() if effective_n_jobs(None) == 1 else parallel_config("sequential"):
            model.fit(X, y.copy(), **extra)
            forecasts = forecaster.forecast(model, y, own_copy(later))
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
    require_row_by_row(model, forecaster.method, later, probes)
    return model, forecasts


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
