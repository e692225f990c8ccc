import json

import numpy as np
import polars as pl
import pytest


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def losses():
    """Write a file of 0/1 losses with ids of their own, and give its name."""
    rng, ids = np.random.default_rng(0), iter(range(0, 10**12, 10**6))

    def write(name, n=1000, rate=0.03):
        frame = pl.DataFrame({"id": next(ids) + np.arange(n), "loss": 1 * (rng.random(n) < rate)})
        frame.write_csv(name)
        return name

    return write


@pytest.fixture
def run(cli, losses):
    """A folder whose certificate meets the requirement 0.05."""
    options = ["--loss-column", "loss", "--range", 0, 1, "--require", 0.05, "--out", "run"]
    assert cli("certify", losses("test.csv", 5000), *options).code == 0
    return "run"


@pytest.fixture
def monitor(cli):
    """The status as JSON, with the exit status under "exit"; or the text of a refusal."""

    def call(*arguments, folder="run"):
        result = cli("monitor", folder, *arguments, "--json")
        if result.code == 2:
            return result.err
        assert result.code in (0, 1, 3), result.err
        status = json.loads(result.out)
        assert (result.code == 1) == (status["alarm"] is not None)
        return status | {"exit": result.code}

    return call
