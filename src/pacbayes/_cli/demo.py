"""`pacbayes demo`."""

import fnmatch
import shlex
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import typer

from pacbayes._cli.options import AsJson, Delta, argument, flag
from pacbayes._cli.output import Verdict, note, say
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
    from pacbayes._record import check_record

    job = check_choice(job, "job", list(EXAMPLES))
    check_record(Spec.of("fit", delta=delta, out=out), *[MODEL_FILE] * (job == "fit"))
    example, introduce = EXAMPLES[job], note if as_json else say
    files = {name: table.write_csv().encode() for name, table in example.tables().items()}
    for name, content in files.items():
        if out is not None and (out / name).exists() and (out / name).read_bytes() != content:
            raise InputError(f"{out} holds another {name}, which would be lost. Choose another.")

    def run(command: str, folder: Path, *options: str) -> None:
        """Run a command, in which DIR and the names of the files stand for their places."""
        words = []
        for word in command.split():
            paths = [str(folder.absolute() / name) for name in fnmatch.filter(files, word)]
            words += [str(folder.absolute())] if word == "DIR" else paths or [word]
        main = context.find_root().command.main
        main([*words, f"--delta={delta}", *options], prog_name="pacbayes", standalone_mode=False)

    introduce(f"{example.about}:\n  pacbayes {shlex.join(example.command.split())}\n")
    with tempfile.TemporaryDirectory() as scratch:
        write_files(folder := out or Path(scratch), files)
        printing = ["--json"] if as_json else []
        if example.then is None:
            run(example.command, folder, *printing, *([f"--out={out}"] if out else []))
        else:
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                run(example.command, folder, f"--out={folder}")
            introduce(f"\nWith that result in DIR:\n  pacbayes {example.then}\n")
            with suppress(Verdict):  # The alarm is what the example is there to show.
                run(example.then, folder, *printing)
    note(f"The example's data are in {out}" if out else _KEEP)
