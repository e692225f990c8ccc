import io

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import pacbayes as pb
from pacbayes._learn.splits import generator, shuffle_rows
from pacbayes._learn.staged.blends import TreeBlendRegressor, share_trials
from pacbayes._results import disagreements

UNIT = (0, 1)


def wave(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 3))
    return X, 0.5 + 0.3 * np.sin(6 * X[:, 0]) + rng.uniform(-0.1, 0.1, n)


def certified(estimator, y_range=UNIT, random_state=0, **options):
    return pb.CertifiedRegressor(estimator, y_range, random_state=random_state, **options)


class Rule(RegressorMixin, BaseEstimator):
    """Predicts ``rule(X)``, and remembers its training rows."""

    def __init__(self, rule=None):
        self.rule = rule

    def fit(self, X, y):
        self.seen_ = np.asarray(X)
        return self

    def predict(self, X):
        return self.rule(np.asarray(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "holdout"), [(None, None), (Ridge(), None), (Ridge(), 0.3)])
def test_scikit_learn_checks(estimator, holdout):
    check_estimator(pb.CertifiedRegressor(estimator, (-1000, 1000), holdout=holdout))


@pytest.mark.parametrize("holdout", [None, 0.3])
@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("absolute", np.abs),
        ("squared", np.square),
        ("pinball", lambda excess: np.maximum(0.8 * excess, -0.2 * excess)),
    ],
)
def test_the_certificate_is_in_the_users_units_and_verifies(loss, formula, holdout):
    (X, y), (new_X, new_y) = wave(1500), wave(20_000, seed=1)
    learner = DecisionTreeRegressor(min_samples_leaf=20)
    model = certified(learner, (100, 150), loss=loss, quantile=0.8, holdout=holdout)
    certificate = model.fit(X, 100 + 50 * y).certificate_
    risk = formula(100 + 50 * new_y - model.predict(new_X)).mean()
    assert risk < certificate.bound < certificate.baseline
    assert certificate.empirical == pytest.approx(risk, rel=0.15)
    scored = y[shuffle_rows(1500, None, generator(0)).order[-certificate.n :]]
    best = min(formula(50 * (scored - guess)).mean() for guess in np.linspace(0, 1, 1001))
    assert certificate.baseline == pytest.approx(best, rel=1e-4)
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


def test_a_hold_out_is_the_plain_bound_on_the_rows_that_the_model_never_saw():
    X, y = wave(200)
    model = certified(Rule(lambda X: X[:, 1]), holdout=0.3).fit(X, y)
    unseen = ~np.isin(X[:, 0], model.estimators_[0].seen_[:, 0])
    seen = y[~unseen]
    low, high = seen.min() - np.ptp(seen) / 10, seen.max() + np.ptp(seen) / 10
    losses = np.abs(np.clip(X[:, 1], low, high) - y)[unseen]
    plain = pb.certify(losses, loss_range=(0, max(high, 1 - low)))
    assert (model.certificate_.n, model.certificate_.bound) == (60, pytest.approx(plain.bound))


def test_a_hold_outs_ceiling_comes_from_training_rows_and_tightens_the_bound():
    X, y = wave(200)
    model = certified(DummyRegressor(), (-10, 10), holdout=0.3)
    before = model.fit(X, y).certificate_
    counted = shuffle_rows(200, None, generator(0)).order[-60:]
    whole = pb.certify(np.abs(model.predict(X) - y)[counted], loss_range=(0, 20))
    assert before.bound < 0.7 * whole.bound
    y[counted[:2]] = -10, 10
    assert model.fit(X, y).certificate_.scope.range == before.scope.range
    assert before.scope.range[1] >= max(10 - model.limits_[0, 0], model.limits_[0, 1] + 10)


def test_the_default_model_shares_trials_with_later_stages_only(monkeypatch):
    monkeypatch.setattr("pacbayes._learn.staged.blends._ROUNDS", (2,))
    X, y = wave(500)
    models, tried = [TreeBlendRegressor(random_state=0) for _ in range(5)], []

    def rows_of(stage):
        tried.append(stage)
        return X[: sizes[stage]], y[: sizes[stage]]

    sizes = [150, 200, 250, 300, 500]
    share_trials(models, sizes, rows_of)
    assert tried == [1, 3]
    first, second = models[1].mixture, models[3].mixture
    assert [id(model.mixture) for model in models] == list(
        map(id, [None, first, first, second, second])
    )


def test_predict_is_the_weighted_average_of_the_clipped_stages():
    X, y = wave(400)
    model = certified(LinearRegression()).fit(X, y)
    far = 10 * X - 5
    stages = [
        np.clip(m.predict(far), *ends)
        for m, ends in zip(model.estimators_, model.limits_, strict=True)
    ]
    assert model.weights_.min() > 0
    assert model.weights_.sum() == pytest.approx(1)
    assert model.predict(far) == pytest.approx(model.weights_ @ stages)
    assert 0 <= model.predict(far).min() < model.predict(far).max() <= 1


@pytest.mark.parametrize("place", [0.3, 0.55, 0.9])
def test_no_bet_depends_on_a_row_that_is_not_yet_scored(place):
    X, y = wave(400)
    y, order = 0.3 + 0.4 * y, shuffle_rows(400, None, generator(0)).order
    model = certified(ExtraTreeRegressor())
    blocks = model.fit(X, y).certificate_.evidence.blocks
    index = int(place * len(blocks))
    later = order[-sum(block.rows for block in blocks[index:]) :]
    X[later], y[later] = 1 - X[later], np.round(y[later])
    changed = model.fit(X, y).certificate_.evidence.blocks
    assert changed[:index] == blocks[:index]
    for name in ("rows", "centre", "bet", "ceiling"):
        assert getattr(changed[index], name) == getattr(blocks[index], name)
    assert changed[index].mean != blocks[index].mean


LAWS = {
    "rare spikes": (np.array([0.1, 0.12, 1.0]), [0.49, 0.49, 0.02]),
    "coin flips": (np.array([0.0, 1.0]), [0.5, 0.5]),
}


@pytest.mark.parametrize(("law", "holdout"), [*((law, None) for law in LAWS), ("coin flips", 0.3)])
def test_coverage_when_a_learner_memorises_noise(law, holdout):
    """The targets are independent of 40 possible features, so the true risk is a finite sum."""
    (values, chances), cells = LAWS[law], np.arange(40.0)[:, None]
    runs, delta, misses = 60, 0.2, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        X, y = rng.choice(cells, 60), rng.choice(values, 60, p=chances)
        model = certified(ExtraTreeRegressor(), random_state=seed, delta=delta, holdout=holdout)
        risk = np.abs(model.fit(X, y).predict(cells)[:, None] - values).mean(axis=0) @ chances
        misses += model.certificate_.bound < risk
    assert stats.binomtest(misses, runs, delta, alternative="greater").pvalue > 0.01


def test_stages_beat_a_split_in_certificate_and_in_error():
    new_X, new_y = wave(5000, seed=99)

    def figures(holdout, seed):
        model = certified(ExtraTreesRegressor(3), holdout=holdout).fit(*wave(600, seed))
        return model.certificate_.bound, np.abs(model.predict(new_X) - new_y).mean()

    staged, split = (np.mean([figures(h, seed) for seed in range(4)], axis=0) for h in (None, 0.3))
    assert np.all(staged < 0.97 * split)


@pytest.mark.parametrize("holdout", [None, 0.4])
def test_groups_stay_whole_through_a_pipeline_and_n_counts_them(holdout):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(5), 30))
    X = pd.DataFrame({"group": groups, "noise": wave(150)[1]})
    learner = make_pipeline(make_column_transformer(("passthrough", ["group"])), Rule(np.ravel))
    model = certified(learner, holdout=holdout).fit(X, groups / 4, groups=groups.astype(str))
    _, sizes = np.unique(model.estimators_[0][-1].seen_, return_counts=True)
    assert set(sizes) == {30}
    assert model.certificate_.n == 5 - len(sizes)
    assert "group" in model.certificate_.claim


def test_groups_keep_a_memoriser_from_a_false_certificate():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X, y = rng.uniform(size=(100, 2))[groups], rng.integers(2, size=100)[groups]
    model = certified(DecisionTreeRegressor())
    with pytest.raises(pb.InputError, match="--assume copied-rows"):
        model.fit(X, y)
    assumed = certified(DecisionTreeRegressor(), assume="copied-rows").fit(X, y).certificate_
    assert assumed.bound < 0.1
    assert [warning.code for warning in assumed.warnings] == ["copied-rows"]
    assert "assuming that" in assumed.claim
    assert model.fit(X, y, groups=groups).certificate_.bound > 0.5
    assert not model.certificate_.warnings
    assert not model.fit(*wave(300)).certificate_.warnings


@pytest.mark.parametrize("holdout", [None, 0.5])
def test_groups_weigh_equally(holdout):
    groups = np.repeat(np.arange(400), np.tile([1, 19], 200))
    model = certified(DummyRegressor(strategy="constant", constant=0), holdout=holdout)
    certificate = model.fit(groups[:, None], groups % 2, groups=groups).certificate_
    assert certificate.empirical == pytest.approx(0.5, abs=0.1)


def test_a_search_that_splits_by_group_is_given_them():
    search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    model = certified(search).fit(*wave(120), groups=np.arange(120) // 3)
    assert model.estimators_[0].best_params_


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("default", [True, False])
def test_frames_with_text(frame, default):
    kinds = np.random.default_rng(0).choice(["low", "high"], 180)
    days = (np.datetime64("2020-01-01") + np.arange(180)).astype("datetime64[us]")
    gappy = np.where(np.arange(180) % 7, 1.0, np.nan)
    X, y = frame({"kind": kinds, "day": days, "gappy": gappy}), 0.2 + 0.6 * (kinds == "high")
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), LinearRegression())
    model = certified(None if default else own).fit(X, y)
    assert list(model.feature_names_in_) == ["kind", "day", "gappy"]
    assert model.predict(X) == pytest.approx(y, abs=0.05)
    assert model.certificate_.bound < 0.05


def test_documents_and_sparse_matrices():
    documents, y = ["good day", "bad day"] * 100, np.tile([0.9, 0.1], 100)
    model = certified(make_pipeline(CountVectorizer(), Ridge())).fit(documents, y)
    assert model.predict(["bad"]) == pytest.approx([0.1], abs=0.05)
    assert certified(Ridge()).fit(sparse.coo_array(y[:, None]), y).certificate_.bound < 0.1


def test_a_step_that_works_in_place_spoils_neither_the_rows_nor_the_next_stage():
    X, y = wave(300)
    before = X.copy()
    careless, careful = (
        certified(make_pipeline(StandardScaler(copy=copy), Ridge())).fit(X, y).predict(X)
        for copy in (False, True)
    )
    assert np.array_equal(X, before)
    assert np.array_equal(careless, careful)


@pytest.mark.parametrize("n", [2, 3, 5, 11])
def test_tiny_samples_give_a_weak_certificate(n):
    X, y = wave(n)
    model = certified(Ridge()).fit(X, y)
    assert 0.4 < model.certificate_.bound <= 1
    assert model.predict(X).shape == (n,)


def test_a_constant_target_is_certified():
    assert certified(Ridge()).fit(wave(1000)[0], np.zeros(1000)).certificate_.bound < 0.006


def test_the_result_does_not_depend_on_n_jobs():
    X, y = wave(300)
    serial, parallel = (certified(ExtraTreeRegressor(), n_jobs=n).fit(X, y) for n in (1, 2))
    assert serial.certificate_ == parallel.certificate_
    assert np.array_equal(serial.predict(X), parallel.predict(X))


def test_stages_on_dask_workers_give_the_local_certificate():
    distributed = pytest.importorskip("distributed")
    local = "127.0.0.1"
    model = certified(ExtraTreesRegressor(8))
    expected = model.fit(*wave(200)).certificate_
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host=local,
            dashboard_address=None,
            worker_dashboard_address=f"{local}:0",
            scheduler_kwargs={"dashboard_address": f"{local}:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert model.set_params(n_jobs=-1).fit(*wave(200)).certificate_ == expected
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_backend_that_returns_only_lists_works_too():
    class Listing(joblib.parallel.ThreadingBackend):
        supports_retrieve_callback = False

    model = certified(Ridge(), n_jobs=2)
    with joblib.parallel_config(backend=Listing()):
        certificate = model.fit(*wave(100)).certificate_
    assert certificate == model.set_params(n_jobs=1).fit(*wave(100)).certificate_


@pytest.mark.parametrize(("verbose", "terminal"), [(True, True), (True, False), (False, True)])
def test_a_bar_is_drawn_only_when_asked_for_and_on_a_terminal(monkeypatch, verbose, terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    certified(Ridge(), verbose=verbose).fit(*wave(100))
    assert ("Training" in stream.getvalue()) == (verbose and terminal)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_range": None}, "y_range is required"),
        ({"y_range": (0, 0.5)}, "outside y_range"),
        ({"loss": "huber"}, "Unknown loss"),
        ({"loss": "pinball", "quantile": 1}, "quantile"),
        ({"holdout": 30}, "holdout"),
        ({"delta": 0}, "delta"),
        ({"estimator": Ridge}, "instance"),
        ({"estimator": StandardScaler()}, "predict"),
        ({"estimator": KernelRidge(kernel="precomputed")}, "precomputed"),
        ({"estimator": FrozenEstimator(Ridge().fit(*wave(50)))}, "stays fitted"),
        ({"estimator": Rule(lambda X: X[:, 0] * np.nan)}, "NaN"),
        ({"estimator": Rule(lambda X: X)}, "shape"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_earlier_claim(change, message):
    model = certified(Ridge()).fit(*wave(50))
    with pytest.raises(pb.InputError, match=message):
        model.set_params(**change).fit(*wave(50))
    assert not hasattr(model, "certificate_")


def test_predictions_in_a_column_are_not_broadcast():
    column, flat = Rule(lambda X: X[:, :1]), Rule(lambda X: X[:, 0])
    assert (
        certified(column).fit(*wave(80)).certificate_ == certified(flat).fit(*wave(80)).certificate_
    )


def test_the_default_model_takes_gaps_and_any_units():
    X, y = wave(500)
    X[::5, 1], X[:, 2] = np.nan, np.nan
    bounds = [
        certified(None, (0, scale), holdout=0.4).fit(X, scale * y).certificate_.bound / scale
        for scale in (1, 2.0**-30)
    ]
    assert bounds[0] < 0.07
    assert bounds[1] == pytest.approx(bounds[0])


def test_the_default_model_aims_at_the_quantile():
    (X, y), (new_X, new_y) = wave(1000), wave(2000, seed=1)
    model = certified(None, loss="pinball", quantile=0.9, holdout=0.2).fit(X, y)
    assert 0.75 < np.mean(new_y <= model.predict(new_X)) < 0.95
