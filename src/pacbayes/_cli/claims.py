"""The commands that take a model's results: `audit`, `certify`, `compare` and `leaderboard`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pacbayes._cli.options import AsJson, Files, with_spec
from pacbayes._cli.output import show
from pacbayes._data.spec import Spec

_QUICK_BYTES = 2**28  # Larger data are not read again to try a remedy.


def rehearse(job: str, files: Sequence[str] = (), as_json: bool = False, **flags: Any) -> bool:
    """Run a command from its parsed flags, without printing or writing, for the refusal it raises.

    False means that it was not run, as it would take long, or its input can be read only once.
    """
    from pacbayes._claims.run import run
    from pacbayes._load.files import file_source
    from pacbayes._read import expand

    if job not in ("audit", "certify", "compare", "leaderboard"):
        return False
    spec = Spec.of(job, **flags).stored()
    paths = [Path(path) for given in [*files, spec.truth] if given for path in expand([given])]
    if not all(map(Path.is_file, paths)) or sum(p.stat().st_size for p in paths) > _QUICK_BYTES:
        return False
    run(file_source(files, spec))
    return True


def _run(files: list[str], spec: Spec, as_json: bool) -> None:
    from pacbayes._load.files import file_source
    from pacbayes._record import issued

    show(issued(spec, lambda: file_source(files, spec)), spec.out, as_json=as_json)


@with_spec
def audit(files: Files, spec: Spec, as_json: AsJson = False) -> None:
    """Bound recall, AUC and more, by subgroup, with a gate.

    The table's intervals hold together. Requirements are decided on their own, whatever else is
    shown.

    \b
    pacbayes audit test.csv --target label --prediction p --positive default --by sex --out run
    pacbayes audit test.csv --target y --prediction p --threshold 0.15 --require 'recall>=0.8'
    pacbayes audit test.csv --target y --prediction p --choose-threshold --require 'precision>=0.9'
    pacbayes audit test.csv --target price --prediction model --metric error@0.95
    """
    _run(files, spec, as_json)


@with_spec
def certify(files: Files, spec: Spec, as_json: AsJson = False) -> None:
    """Bound one model's mean loss or score, or the best of several.

    Name the losses, the scores, or a target with predictions. A log with one score needs only its
    range.

    \b
    pacbayes certify results.csv --score-column correct --range 0 1 --require 0.9
    pacbayes certify test.csv --target price --prediction p --loss absolute --range 0 500
    pacbayes certify logs/ --range 0 1 --attempts pass@2
    """
    _run(files, spec, as_json)


@with_spec
def compare(files: Files, spec: Spec, as_json: AsJson = False) -> None:
    """Bound the first model's mean minus the second's, on the same rows.

    Name two columns, or give two files or folders and one column.

    \b
    pacbayes compare results.csv --score-column new --score-column old --range 0 1
    pacbayes compare new/ old/ --range 0 1 --require 0
    """
    _run(files, spec, as_json)


@with_spec
def leaderboard(files: Files, spec: Spec, as_json: AsJson = False) -> None:
    """Rank models, with intervals and ranks that hold together.

    It takes folders of logs, a table with a row for each model and question, a table with a column
    for each model, or one file for each model. Obvious columns are found by themselves.

    \b
    pacbayes leaderboard results/ --range 0 1 --out board
    pacbayes leaderboard scores.csv --model-column model --on id --score-column acc --range 0 1
    pacbayes leaderboard scores.csv --range 0 1 --complete --strata task
    """
    _run(files, spec, as_json)
