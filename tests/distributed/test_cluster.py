"""A real cluster of worker processes, on 127.0.0.1."""

import json
import os
import socket

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

UNIT = {"loss_range": (0, 1)}
RNG = np.random.default_rng(0)
LOSSES, GROUPS = RNG.beta(2, 18, (6000, 3)), RNG.integers(0, 400, 6000)
FRAME = pd.DataFrame(LOSSES, columns=list("abc")).assign(site=[f"s{g}" for g in GROUPS])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, scheduler_kwargs=http, **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def assert_same(found, local):
    assert (found.n, found.claim) == (local.n, local.claim)
    assert found.bound == pytest.approx(local.bound, rel=1e-10)


@pytest.mark.parametrize("function", [pb.certify, pb.certify_posterior])
def test_arrays_and_frames_give_the_local_certificate(client, function):
    array, frame = da.from_array(LOSSES, chunks=(700, 2)), dd.from_pandas(FRAME, npartitions=11)
    assert_same(function(array, **UNIT), function(LOSSES, **UNIT))
    assert_same(function(frame[["a", "b"]], **UNIT), function(FRAME[["a", "b"]], **UNIT))
    local = function(LOSSES[:, 0], groups=GROUPS, **UNIT)
    for losses, groups in [
        (array[:, 0], da.from_array(GROUPS, chunks=999)),
        (array[:, 0], GROUPS),
        (frame["a"], frame["site"]),
        (frame["a"], GROUPS.tolist()),
    ]:
        assert_same(function(losses, groups=groups, **UNIT), local)


def test_empty_partitions_and_unknown_sizes(client):
    array = da.from_array(np.sort(LOSSES[:, 0]), chunks=500)
    kept = np.sort(LOSSES[:, 0])[np.sort(LOSSES[:, 0]) > 0.1]
    assert_same(
        pb.certify_posterior(array[array > 0.1], **UNIT), pb.certify_posterior(kept, **UNIT)
    )
    assert_same(pb.certify(array[array > 0.1], **UNIT), pb.certify(kept, **UNIT))


@pytest.mark.parametrize("grouped", [False, True])
def test_a_worker_that_ends_part_way_changes_nothing(client, tmp_path, grouped):
    marker = str(tmp_path / "ended")

    def end_once(block, block_id):
        if block_id == (13,):
            try:
                os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                return block
            os._exit(1)
        return block

    losses = da.from_array(LOSSES[:, 0], chunks=250).map_blocks(end_once, meta=np.empty(0))
    groups = GROUPS if grouped else None
    found, local = (pb.certify(x, groups=groups, **UNIT) for x in (losses, LOSSES[:, 0]))
    assert (tmp_path / "ended").exists()
    assert (found.evidence.counts, found.bound) == (local.evidence.counts, local.bound)
    client.wait_for_workers(2)


def test_a_bad_partition_is_named(client):
    bad = LOSSES[:, 0].copy()
    bad[2503] = np.nan
    for function in (pb.certify, pb.certify_posterior):
        with pytest.raises(pb.InputError, match=r"Partition 2: losses, .*row 503 .* missing"):
            function(da.from_array(bad, chunks=1000), **UNIT)
    failing = da.from_array(bad, chunks=1000).map_blocks(lambda _: 1 // 0, meta=np.empty(0))
    with pytest.raises(pb.InputError, match=r"no certificate \(ZeroDivisionError"):
        pb.certify(failing, **UNIT)
    with pytest.raises(pb.InputError, match="one label for each"):
        pb.certify(da.from_array(LOSSES), groups=GROUPS[1:], **UNIT)


def test_the_command_reads_files_on_the_cluster(client, cli, tmp_path):
    for index, part in enumerate(pl.from_pandas(FRAME).iter_slices(500)):
        part.write_parquet(tmp_path / f"part-{index:02}.parquet")
    command = ("certify", tmp_path / "part-*", "--loss-column", "a", "--range", 0, 1, "--json")
    remote = ("--scheduler", client.scheduler.address)
    for options in ((), ("--groups", "site")):
        with distributed.get_task_stream(client) as stream:
            found = json.loads(cli(*command, *options, *remote).out)
        assert len(stream.data) >= 12
        local = json.loads(cli(*command, *options).out)
        assert (found["bound"], found["provenance"]) == (local["bound"], local["provenance"])
    (tmp_path / "part-99.csv").write_text("a\n0.5\n7\n")
    result = cli(*command, *remote)
    assert (result.code, result.out) == (2, "")
    assert "part-99.csv, line 3" in result.err


def test_stages_run_through_joblibs_dask_backend(client):
    from joblib import parallel_config
    from sklearn.ensemble import ExtraTreesRegressor

    model = pb.CertifiedRegressor(ExtraTreesRegressor(3), (0, 1), n_jobs=2, random_state=0)
    X, y = LOSSES[:300, :2], LOSSES[:300, 2]
    with parallel_config("dask"), distributed.get_task_stream(client) as stream:
        found = model.fit(X, y).certificate_
    assert stream.data
    assert found == model.set_params(n_jobs=None).fit(X, y).certificate_


def test_an_unreachable_scheduler(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("pacbayes._load.cluster._CONNECT_SECONDS", 1)
    (tmp_path / "t.csv").write_text("loss\n0\n1\n")
    with socket.socket() as reserved:  # Bound, so that nothing else listens there.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        options = ("--range", 0, 1, "--scheduler", address, "--out", tmp_path / "out")
        result = cli("certify", tmp_path / "t.csv", "--loss-column", "loss", *options)
    assert (result.code, result.out) == (2, "")
    assert "Cannot reach a Dask scheduler" in result.err
    assert not (tmp_path / "out").exists()


def test_indexes_that_may_not_match_are_refused():
    frame = dd.from_pandas(FRAME, npartitions=3)
    for groups in (FRAME["site"][::-1], frame["site"].repartition(npartitions=2)):
        with pytest.raises(pb.InputError, match="may not match"):
            pb.certify(frame["a"], groups=groups, **UNIT)


def test_a_join_is_computed_once_for_losses_and_groups(client):
    left = pd.DataFrame({"key": np.arange(6000), "loss": (GROUPS % 4 == 0) * 1.0})
    right = pd.DataFrame({"key": np.arange(6000), "user": GROUPS, "w": GROUPS % 3}).sample(
        frac=1, random_state=0
    )
    local = left.merge(right)
    joined = dd.from_pandas(left, npartitions=7).merge(dd.from_pandas(right, npartitions=5))
    for loss in (lambda j: j.loss, lambda j: (j.loss - j.w / 2).abs()):
        found = pb.certify(loss(joined), groups=joined.user, **UNIT)
        assert_same(found, pb.certify(loss(local), groups=local.user, **UNIT))
    weighted = {"max_weight": 2, **UNIT}
    found = pb.compare(joined.loss, joined.w / 2, weights=joined.w, **weighted)
    assert_same(found, pb.compare(local.loss, local.w / 2, weights=local.w, **weighted))
    with pytest.raises(pb.InputError, match="join or a shuffle"):
        pb.certify(joined.loss.values, groups=joined.user.values, **UNIT)
