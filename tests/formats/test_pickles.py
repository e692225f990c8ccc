"""Pickles that earlier releases made still load, predict the same and verify."""

import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

from pacbayes._results import Certificate, disagreements
from tests.formats.pickle_samples import new_rows

SAMPLES = sorted(Path(__file__).parent.glob("pickles-*/*.pickle.xz"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_old_pickle_predicts_the_same(path):
    try:
        model, expected = pickle.loads(lzma.decompress(path.read_bytes()))
        found = model.predict(new_rows(path.name.removesuffix(".pickle.xz"))).tolist()
    except (AttributeError, TypeError) as error:
        made_with = path.with_name("scikit-learn.txt").read_text().strip()
        if made_with == sklearn.__version__ or "pacbayes" in str(error):
            raise
        pytest.skip("scikit-learn does not promise to read another version's pickles")
    certificate = getattr(model, "certificate_", None) or model.certificate
    assert certificate.claim in str(certificate)
    assert not disagreements(Certificate.from_json(certificate.to_json()))
    assert found == expected or found == pytest.approx(expected, rel=1e-12)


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
