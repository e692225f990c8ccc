"""From the estimators that `pacbayes fit` trains to plain parts."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

from pacbayes._learn.linear.learner import LinearLearner
from pacbayes._learn.saved import parts
from pacbayes._learn.saved.trees import Nodes, Trees
from pacbayes._learn.staged.classifier import CertifiedClassifier
from pacbayes._learn.staged.regressor import CertifiedRegressor


def export(
    estimator: CertifiedClassifier | CertifiedRegressor | LinearLearner,
) -> tuple[parts.Predictor, tuple[str, ...]]:
    """The predictor, and for a classifier the labels of its columns.

    A wrapper must hold a Pipeline of a `TableEncoder` and the default blend, and a linear learner
    must have a `TableEncoder` as its preprocessor.
    """
    if isinstance(estimator, LinearLearner):
        encoder: Any = estimator.preprocessor_
        return parts.Encoded(encoder.encoding_, estimator._predictor), ()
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
