"""`pacbayes demo`."""

import fnmatch
import shlex
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import typer

from pacbayes._cli.options import AsJson, Delta, argument, flag
from pacbayes._cli.output import Verdict, note, say, show
from pacbayes._data.spec import RECORD, Spec
from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILE, write_files

_KEEP = "Add --out DIR to keep the example's data and its report.html."


def demo(
    context: typer.Context,
    job: str = argument("JOB", "fit, audit, certify, compare, leaderboard or monitor.", "fit"),
    delta: Delta = 0.05,
    out: Path | None = flag("--out DIR", "Write the example's data and its result here.", RECORD),
    as_json: AsJson = False,
) -> None:
    """Show a job on example data, in a few seconds.

    With --out, the data are saved beside the result, to try other commands on.

    \b
    pacbayes demo audit --out run
    """
    from pacbayes._cli.examples import EXAMPLES
    from pacbayes._numerics.checks import check_choice
    from pacbayes._record import check_record, recorded

    job, spec = check_choice(job, "job", ["fit", *EXAMPLES]), Spec.of("fit", delta=delta, out=out)
    check_record(spec, *[MODEL_FILE] * (job == "fit"))
    introduce = note if as_json else say
    last_word = f"The example's data are in {out}" if out else _KEEP
    if job == "fit":
        from pacbayes._learn.table.fit import INTRODUCTION, fit_example

        introduce(INTRODUCTION)
        fitted = fit_example(delta, save=out is not None)
        _keep_others(out, {name: one for name, one in fitted.files.items() if name != MODEL_FILE})
        show(recorded(fitted.certificate, spec, fitted.files), spec.out, as_json=as_json)
        note(last_word)
        return
    example = EXAMPLES[job]
    tables, last = example.tables(), [f"--delta={delta}", *(["--json"] if as_json else [])]

    def run(command: str, folder: Path, *options: str) -> None:
        words = []
        for word in command.split():
            paths = [str(folder.absolute() / name) for name in fnmatch.filter(tables, word)]
            words += [str(folder.absolute())] if word == "DIR" else paths or [word]
        main = context.find_root().command.main
        main([*words, *options], prog_name="pacbayes", standalone_mode=False)

    files = {name: table.write_csv().encode() for name, table in tables.items()}
    _keep_others(out, files)
    introduce(f"{example.about}:\n  pacbayes {shlex.join(example.command.split())}\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        write_files(folder, files)
        if example.then is None:
            run(example.command, folder, *last, *([f"--out={out}"] if out else []))
        else:
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                run(example.command, folder, last[0], f"--out={folder}")
            introduce(f"\nWith that result in DIR:\n  pacbayes {example.then}\n")
            with suppress(Verdict):  # The alarm is what the example is there to show.
                run(example.then, folder, *last)
    note(last_word)


def _keep_others(out: Path | None, files: dict[str, bytes]) -> None:
    """Refuse to write the example's data over a file that holds anything else."""
    for name, content in files.items():
        if out is not None and (out / name).exists() and (out / name).read_bytes() != content:
            raise InputError(
                f"{out} holds another {name}, which would be lost. Choose another --out."
            )
