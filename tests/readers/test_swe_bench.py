"""SWE-bench's reports."""

import json

import pytest

import pacbayes as pb

IDS = [f"org__repo{at % 3}-{at}" for at in range(100)]


def report(path, resolved, **outcomes):
    """The instances that have no other outcome are unresolved."""
    lists = {f"{name}_ids": IDS[part] for name, part in outcomes.items()}
    lists["resolved_ids"] = IDS[:resolved]
    others = [name for name in IDS if not any(name in ids for ids in lists.values())]
    counts = {"total_instances": 100, "resolved_instances": resolved, "failure_reasons": {}}
    path.write_text(json.dumps({**counts, **lists, "unresolved_ids": others}, indent=4))
    return path


def test_errors_and_empty_patches_count_as_unresolved(tmp_path):
    path = report(tmp_path / "agent.1.json", 60, error=slice(60, 65), empty_patch=slice(65, 70))
    result = pb.certify(path, loss_range=(0, 1))
    assert result.bound == pytest.approx(1 - pb.bounds.clopper_pearson(40, 100, 0.05))
    assert "'agent.1'" in result.claim
    assert pb.read(path)["repo"].n_unique() == 3


def test_a_folder_of_reports_is_ranked(tmp_path):
    for name, resolved in (("new.1", 70), ("old.1", 50)):
        report(tmp_path / f"{name}.json", resolved)
    assert pb.leaderboard(tmp_path, score_range=(0, 1))["new.1"].beats == ("old.1",)


def test_an_instance_without_a_prediction_is_missing(tmp_path):
    path = report(tmp_path / "results.json", 60, incomplete=slice(90, 100))
    with pytest.raises(pb.InputError, match="--missing"):
        pb.certify(path, loss_range=(0, 1))
    assert pb.certify(path, loss_range=(0, 1), missing="drop").n == 90


def test_a_report_whose_lists_do_not_add_up_is_refused(tmp_path):
    twice = report(tmp_path / "a.json", 60, error=slice(50, 70))
    short = tmp_path / "b.json"
    short.write_text(
        json.dumps({"total_instances": 9, "resolved_ids": ["a"], "unresolved_ids": []})
    )
    for path in (twice, short):
        with pytest.raises(pb.InputError, match="exactly one outcome"):
            pb.read(path)
