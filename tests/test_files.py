from pathlib import Path

import pytest

from pacbayes._files import NETWORK_FILE, write_files


@pytest.mark.parametrize("failing", ["a", "b", "c"])
def test_an_interruption_between_moves_leaves_the_earlier_files(tmp_path, monkeypatch, failing):
    write_files(tmp_path, {"a": "old", "c": "old"})
    move = Path.replace

    def interrupted(source, target):
        if target.name == failing:
            raise KeyboardInterrupt
        return move(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, dict.fromkeys("abc", "new"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "c": "old"}


def test_a_models_certificate_is_not_replaced_by_another_job(cli, tmp_path):
    write_files(tmp_path, {"model.skops": b"", "certificate.json": "old", "t.csv": "loss\n0\n"})
    options = ("--loss-column", 1, "--range", 0, 1, "--out", tmp_path)
    assert "Choose another --out" in cli("certify", tmp_path / "t.csv", *options).err
    assert (tmp_path / "certificate.json").read_text() == "old"


def test_a_networks_folder_is_refused_before_the_table_is_read(cli, tmp_path):
    write_files(tmp_path, {NETWORK_FILE: b""})
    options = ("--target", "y", "--range", 0, 1, "--out", tmp_path)
    assert "would lose its certificate" in cli("fit", tmp_path / "absent.csv", *options).err
