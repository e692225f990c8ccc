"""What release 0.1.0 stored, beside the data that it stored it for."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import pacbayes as pb

HERE = Path(__file__).parent
LOSSES = (np.arange(20_050) * 7 % 11) / 10


def accumulator(name):
    return pickle.loads((HERE / f"accumulators-0.1.0/{name}.pickle").read_bytes())


def test_accumulators_load_and_carry_on():
    found = accumulator("rows").merge(accumulator("empty")).update([1.0]).certificate()
    assert found.bound == pb.certify([*LOSSES, 1.0], loss_range=(0, 1)).bound
    assert found.provenance.data_hash is None
    groups = [f"g{row % 13}" for row in range(61)]
    found = accumulator("groups").update(LOSSES[60:61], groups[60:]).certificate()
    expected = pb.certify(LOSSES[:61], loss_range=(0, 1), groups=groups, side="lower")
    assert (found.n, found.bound) == (13, expected.bound)


@pytest.mark.parametrize("name", ["pooled", "gaps", "groups"])
def test_certificates_verify_against_their_data(name):
    found = pb.verify(HERE / f"rechecked-v1/{name}.json", HERE / "rechecked-v1/rows.csv")
    assert found.ok, found
    # Format 1 charged a row with a gap the worst difference, even where one value was known.
    assert ("The data give the stored evidence." in found.checked) == (name != "gaps")
    assert any("certify the data again" in line for line in found.unchecked)


def test_format_1_takes_no_later_field():
    text = (HERE / "certificates-v1/sample.json").read_text()
    with pytest.raises(pb.InputError, match="format 1 does not know"):
        pb.Certificate.from_json(text.replace('"winner"', '"complexity": 3, "winner"'))


@pytest.mark.parametrize(
    ("name", "logs", "true"),
    [
        ("epochs", ["a"], True),
        ("paired", ["a", "b"], True),
        ("twice", ["twice"], True),
        ("copies", ["copies"], False),
        ("all", ["all"], False),
    ],
)
def test_certificates_of_logs_verify_unless_the_log_was_misread(name, logs, true):
    data = [HERE / f"logs-v1/{log}.log" for log in logs]
    found = pb.verify(HERE / f"logs-v1/{name}.json", data)
    assert [problem[:16] for problem in found.problems] == ([] if true else ["Format 1 misread"])
