"""A newcomer's mistakes get the remedy that fits."""

import pytest

AUDIT = "audit t.csv --target y --prediction p"
CERTIFY = "certify t.csv --score-column y --range 0 1"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{at % 2},{at % 7 / 7},{'FM'[at % 3 > 0]},{at % 5}\n" for at in range(200))
    (tmp_path / "t.csv").write_text("y,p,sex,age\n" + "".join(rows))


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        (f"{AUDIT} --confidence 0.99", "--delta 0.01"),
        (f"{AUDIT} --metric recall,precision", "repeat --metric"),
        (f"{AUDIT} --by sex,age", "one column at a time"),
        (f"{AUDIT} --weight age", "certify --policy"),
        (f"{CERTIFY} --by=sex", "For subgroups, use pacbayes audit"),
        (f"{CERTIFY} --require recall>=0.9", "takes a finite number here"),
        ("monitor t.csv", "Name the folder that --out wrote"),
        ("plan --margin 2 --mean 90", "--range LO HI"),
    ],
)
def test_the_error_names_the_remedy(cli, command, remedy):
    result = cli(*command.split())
    assert (result.code, result.out) == (2, "")
    assert remedy in result.err


def test_a_failed_gate_is_not_hidden_by_later_commands(cli, tmp_path):
    assert cli(*AUDIT.split(), "--require", "recall>=0.9", "--out", "run").code == 1
    shown = cli("verify", "run").out
    assert shown.index("NOT met") < shown.index("Checked:")
    assert "did not meet recall>=0.9" in cli("monitor", "run").err
    (tmp_path / "other.csv").write_text("y,p\n1,1\n")
    assert "Give t.csv" in cli("verify", "run", "--data", "other.csv").out


@pytest.mark.parametrize("command", ["monitor", "demo", "predict"])
def test_help_shows_no_python_types(cli, command):
    shown = cli(command, "--help").out
    assert not any(noise in shown for noise in ("str>", "[str]", "<path>", "[["))
