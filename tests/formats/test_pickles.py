"""Pickles that earlier releases made still load, carry on as they would have, and verify."""

import io
import json
import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

import pacbayes as pb
from tests.formats.pickle_samples import new_rows

HERE = Path(__file__).parent


def each_pickle(kind=""):
    paths = sorted(HERE.glob(f"pickles-*/{kind}*.pickle.xz"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: p.relative_to(HERE).as_posix())


def loaded(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


def pickled_again(thing):
    return pickle.loads(pickle.dumps(thing))


def assert_sound(result):
    """It prints, and it verifies both as it is and after it was stored."""
    assert "% confidence" in str(result)
    assert not pb.verify(result).problems
    assert not pb.verify(type(result).from_json(result.to_json())).problems


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@each_pickle()
def test_an_estimator_predicts_the_same(path):
    try:
        model, expected = loaded(path)
        predicted = model.predict(new_rows(path.name.removesuffix(".pickle.xz"))).tolist()
    except (AttributeError, TypeError) as error:
        made_with = path.with_name("scikit-learn.txt").read_text().strip()
        if made_with == sklearn.__version__ or "pacbayes" in str(error):
            raise
        pytest.skip("scikit-learn does not promise to read another version's pickles")
    assert_sound(model.certificate_ if hasattr(model, "certificate_") else model.certificate)
    if path.name.startswith("audited"):
        assert_sound(model.audit_)
        assert model.audit_["recall"].lower <= model.audit_["recall"].observed
    assert predicted == expected or predicted == pytest.approx(expected, rel=1e-12)


@each_pickle("results/")
def test_a_result_is_whole(path):
    result, stored = loaded(path)
    assert_sound(result)
    assert result == type(result).from_json(stored) == pickled_again(result)
    assert json.loads(result.to_json()) == json.loads(stored)


@each_pickle("answers/")
def test_a_chosen_threshold_and_a_verification_keep_their_attributes(path):
    answer, expected = loaded(path)
    assert {key: getattr(answer, key) for key in expected} == expected
    if "threshold" in expected:
        assert not pb.verify(answer.audit).problems
        assert str(answer.audit) in str(answer)
    else:
        assert bool(answer) == expected["ok"] == ("FAILED" not in str(answer))


@each_pickle("accumulators/")
def test_an_accumulator_carries_on_and_merges_with_a_new_one(path):
    old, settings, further, merged, method, expected = loaded(path)
    expected, twin = json.loads(expected), pickled_again(old)
    new = pb.Accumulator((0, 1), **settings).update(**merged)
    for whole in (old.update(**further).merge(new), new.merge(twin).update(**further)):
        certificate = whole.certificate(method=method)
        assert (certificate.n, certificate.side) == (expected["n"], expected["side"])
        assert certificate.bound == pytest.approx(expected["bound"], abs=1e-7)
        assert certificate.empirical == pytest.approx(expected["empirical"], abs=1e-7)
        assert_sound(certificate)


@each_pickle("monitors/")
def test_a_monitor_carries_on(path):
    old, further, before, after = loaded(path)
    for monitor in (pickled_again(old), old):
        assert (monitor.n, monitor.alarm, monitor.change) == before
        monitor.update(further, in_order=True)
        assert (monitor.n, monitor.alarm, monitor.change) == after


@each_pickle("networks/")
def test_a_network_predicts_the_same_from_its_pickle_and_its_folder(path):
    torch, pbt = pytest.importorskip("torch"), pytest.importorskip("pacbayes.torch")
    pickled, inputs, expected = loaded(path)
    folder = path.with_name(path.name.removesuffix(".pickle.xz"))
    saved = pbt.CertifiedNetwork.load(folder, torch.nn.Linear(2, 1 if "values" in path.name else 2))
    for network in (pickled, saved):
        predicted = network.predict(torch.tensor(inputs), rng=1).tolist()
        assert predicted == pytest.approx(expected, rel=1e-4, abs=1e-6)
        assert_sound(network.certificate)
    assert not pb.verify(folder).problems


@each_pickle("posteriors/")
def test_a_gaussian_network_keeps_its_divergence(path):
    torch = pytest.importorskip("torch")
    network, divergence = loaded(path)
    assert network.kl().item() == pytest.approx(divergence, rel=1e-4)
    assert network(torch.zeros(3, 2)).shape == (3, 2)


class PublicOnly(pickle.Unpickler):
    """Loads built-in values and the package's public names, and nothing else."""

    def find_class(self, module, name):
        public = module == "pacbayes" and name.partition(".")[0] in pb.__all__
        assert public or (module, name) == ("builtins", "getattr"), (module, name)
        return super().find_class(module, name)


ROWS = np.arange(200)
LOSSES, SCORES = 1.0 * (ROWS % 10 == 0), np.where(ROWS % 2, 0.9, 0.1) - ROWS / 5000
TODAY = {
    "monitor": lambda: pb.Monitor(0.05, loss_range=(0, 1)).update(LOSSES, ROWS // 2),
    "alarm": lambda: pb.Monitor(0.01, loss_range=(0, 1)).update(LOSSES, in_order=True),
    "empty accumulator": lambda: pb.Accumulator((0, 1)),
    "accumulator": lambda: pb.Accumulator((0, 1)).update(LOSSES, strata=ROWS % 3),
    "grouped accumulator": lambda: pb.Accumulator((0, 1)).update(SCORES, groups=ROWS // 2),
    "weighted accumulator": lambda: pb.Accumulator((0, 1), max_weight=1).update(
        LOSSES, weights=SCORES
    ),
    "policy": lambda: pb.Accumulator((0, 1), policy=True).update(LOSSES, weights=2 * (ROWS % 2)),
    "certificate": lambda: pb.certify(LOSSES, loss_range=(0, 1)),
    "verification": lambda: pb.verify(pb.certify(LOSSES, loss_range=(0, 1))),
    "audit": lambda: pb.audit(ROWS % 2, SCORES, by=ROWS % 3),
    "threshold": lambda: pb.choose_threshold(ROWS % 2, SCORES, require="recall>=0.8"),
    "leaderboard": lambda: pb.leaderboard({"a": LOSSES, "b": SCORES}, score_range=(0, 1)),
}


@pytest.mark.parametrize("name", TODAY)
def test_today_s_pickles_hold_plain_versioned_data(name):
    thing = TODAY[name]()
    content = pickle.dumps(thing)
    again = PublicOnly(io.BytesIO(content)).load()
    assert again == thing or again.__getstate__() == thing.__getstate__()
    assert b"format_version" in content or name == "verification"


@pytest.mark.parametrize("name", ["monitor", "accumulator"])
def test_a_pickle_of_a_later_release_is_refused(name):
    thing = TODAY[name]()
    with pytest.raises(pb.InputError, match="Upgrade pacbayes"):
        thing.__setstate__(thing.__getstate__() | {"format_version": 99})


def test_a_process_that_has_not_imported_the_package_finds_an_old_name():
    old = b"cpacbayes._estimators.ball\nBallRegressor\n."
    program = f"import pickle; print(pickle.loads({old}).__name__)"
    result = subprocess.run([sys.executable, "-"], input=program, capture_output=True, text=True)
    assert result.stdout.strip() == "BallRegressor", result.stderr


def test_other_names_stay_unknown():
    with pytest.raises(AttributeError):
        pickle.loads(b"cpacbayes._estimators.forest\nabsent\n.")
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"cpacbayes._learn.absent\nBallRegressor\n.")
