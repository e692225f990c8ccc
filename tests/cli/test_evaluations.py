"""The everyday jobs on logs: configurations as models, paths in Python, and a given method."""

import json

import pytest

import pacbayes as pb
from tests.readers.logs import inspect_log


@pytest.fixture
def runs(tmp_path):
    """Write runs of one model on two tasks, of which a later configuration gets more right."""

    def write(*settings):
        for at, setting in enumerate(settings):
            for task in "ab":
                log = inspect_log(
                    ["C" if number < 40 + 20 * at else "I" for number in range(100)],
                    sample=lambda number, task=task: {"input": f"{task}{number}"},
                    **{"model": "m", "task": task, "run_id": f"{task}{at}"},
                    created=f"2026-01-0{at + 1}T10:00:00+00:00",
                    model_generate_config=setting,
                )
                (tmp_path / f"{task}{at}.json").write_text(json.dumps(log))
        return tmp_path

    return write


def test_configurations_are_ranked_selected_and_named_as_the_baseline(runs, cli):
    folder = runs(*({"effort": effort} for effort in ("low", "mid", "high")))
    assert pb.leaderboard(folder)["m (effort=high)"].worst_rank == 1
    assert len(pb.leaderboard(folder, score_range=(0, 1), model=["*low*", "*mid*"]).models) == 2
    assert pb.certify(folder, model="m (effort=mid)").empirical == pytest.approx(0.6)
    assert "--baseline" in cli("compare", folder).err
    for limits in ({}, {"score_range": (0, 1)}):
        change = pb.compare(folder, model="m (effort=high)", baseline="m (effort=low)", **limits)
        assert (change.pair.fixed, change.comparison.verdict) == (80, "better")


def test_a_user_is_told_which_hash_is_which_prompt(runs, cli):
    folder = runs({"system_message": "Be brief."}, {"system_message": "Think it through."})
    board = pb.leaderboard(folder)
    for text in (cli("compare", folder).err, " ".join(board.provenance.notes)):
        assert f"{board.models[0].name!r} ran at 2026-01-02T10:00:00" in text


@pytest.mark.parametrize("design", [{}, {"strata": "task"}, {"groups": "id"}, {"attempts": "max"}])
@pytest.mark.parametrize("method", ["gaffke", "clopper-pearson", "stratified", "anytime"])
def test_a_given_method_is_used_or_refused(runs, design, method):
    folder = runs({"effort": "low"}, {"effort": "high"})
    for job, model in ((pb.certify, "model"), (pb.compare, "baseline")):
        try:
            used = job(folder, method=method, **design, **{model: "m (effort=low)"}).method
        except pb.InputError as refusal:
            used = method if method in str(refusal) and (design or job is pb.compare) else None
        assert used == method


def test_a_wrong_name_is_answered_with_the_right_ones(runs):
    folder, low = runs({"effort": "low"}, {"effort": "high"}), "m (effort=low)"
    for job, names in (
        (pb.certify, {"model": "x"}),
        (pb.compare, {"model": "x", "baseline": "y"}),
        (pb.compare, {"model": "x", "baseline": low}),
        (pb.compare, {"model": low, "baseline": "y"}),
    ):
        with pytest.raises(pb.InputError, match=r"m \(effort=high\)"):
            job(folder, **names)
    assert pb.compare(folder, model=low).pair.broken == 40


def test_two_tables_need_no_name_for_a_column_called_score(tmp_path):
    for name, right in (("new", 15), ("old", 5)):
        (tmp_path / f"{name}.csv").write_text(
            "score\n" + "1\n0\n" * right + "0\n0\n" * (20 - right)
        )
    assert (
        pb.compare(tmp_path / "new.csv", tmp_path / "old.csv", score_range=(0, 1)).pair.fixed == 10
    )
