"""The `pacbayes` command: the jobs on a model's results, the other commands, and the status."""

import gc
import shlex
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import typer

from pacbayes._cli import demo, research, stored, training
from pacbayes._cli.options import AsJson, Command, Commands, argument, spec_of, with_spec
from pacbayes._cli.output import Verdict, note, show
from pacbayes._data.spec import Spec, files_of
from pacbayes._errors import ClusterError, InputError, MissingExtraError, WriteError
from pacbayes._remarks import Sign, SignError
from pacbayes._version import __version__

_FILES = argument(
    "FILE",
    "Tables, evaluation logs or folders; patterns such as 'part-*.csv'; - for standard input.",
    default=None,
)
_QUICK_BYTES = 2**28  # Larger data are not read again to try a remedy.


def _issue(files: list[str] | None, spec: Spec, as_json: bool) -> None:
    """Run a job on some files, and show its result."""
    from pacbayes._load.files import file_source
    from pacbayes._record import issued

    show(issued(spec, lambda: file_source(files_of(files, spec), spec)), spec, as_json=as_json)


@with_spec
def audit(spec: Spec, files: list[str] | None = _FILES, as_json: AsJson = False) -> None:
    """Bound recall, AUC and more, by subgroup, with a gate.

    The table's intervals hold together. Requirements are decided on their own, whatever else is
    shown.

    \b
    pacbayes audit test.csv --target label --prediction p --positive default --by sex --out run
    pacbayes audit test.csv --target y --prediction p --threshold 0.15 --require 'recall>=0.8'
    pacbayes audit test.csv --target y --prediction p --choose-threshold --require 'precision>=0.9'
    pacbayes audit test.csv --target price --prediction model --metric error@0.95
    """
    _issue(files, spec, as_json)


@with_spec
def certify(spec: Spec, files: list[str] | None = _FILES, as_json: AsJson = False) -> None:
    """Bound one model's mean loss or score, or the best of several.

    Name the losses, the scores, or a target with predictions. A log with one score needs only its
    range.

    \b
    pacbayes certify results.csv --score-column correct --range 0 1 --require 0.9
    pacbayes certify test.csv --target price --prediction p --loss absolute --range 0 500
    pacbayes certify logs/ --range 0 1 --attempts pass@2
    """
    _issue(files, spec, as_json)


@with_spec
def compare(spec: Spec, files: list[str] | None = _FILES, as_json: AsJson = False) -> None:
    """Bound the first model's mean minus the second's, on the same rows.

    Name two columns, or give two files or folders and one column.

    \b
    pacbayes compare results.csv --score-column new --score-column old --range 0 1
    pacbayes compare new/ old/ --range 0 1 --require 0
    """
    _issue(files, spec, as_json)


@with_spec
def leaderboard(spec: Spec, files: list[str] | None = _FILES, as_json: AsJson = False) -> None:
    """Rank models, with intervals and ranks that hold together.

    It takes folders of logs, a table with a row for each model and question, a table with a column
    for each model, or one file for each model. Obvious columns are found by themselves.

    \b
    pacbayes leaderboard results/ --range 0 1 --out board
    pacbayes leaderboard scores.csv --model-column model --on id --score-column acc --range 0 1
    pacbayes leaderboard scores.csv --range 0 1 --complete --strata task
    """
    _issue(files, spec, as_json)


_JOBS = (audit, certify, compare, leaderboard)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start here": (demo.demo,),
    "You have a model's results": _JOBS,
    "You have data to train on": (training.fit, training.predict),
    "You have a stored result": (stored.verify, stored.report, stored.monitor),
    "Planning and research": (research.plan, research.bound, research.reproduce),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pacbayes {__version__}")
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Risk certificates: with 95% confidence, the expected error on new data is at most X.

    Start with `pacbayes demo JOB`, where JOB is audit, leaderboard, fit, certify, compare or
    monitor.

    Exit status: 0 done; 1 a verdict (a gate not passed, verification failed, an alarm); 2 bad
    input; 3 any other failure.
    """


def build() -> typer.Typer:
    """The application. Plain help text keeps `--help` quick."""
    app = typer.Typer(
        cls=Commands,
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for panel, commands in _COMMANDS.items():
        for command in commands:
            app.command(command.__name__, cls=Command, rich_help_panel=panel)(command)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run the command and return its exit status."""
    try:
        build()(list(arguments), prog_name="pacbayes")
    except Verdict:
        return 1
    except SystemExit as stop:  # Typer and other libraries use 1 for failures of their own.
        return stop.code if stop.code in (0, 2, 130) else 3 if stop.code else 0
    except (WriteError, ClusterError) as error:
        return _failed(f"Error: {error}", 3)
    except SignError as error:
        return _failed(f"Error: {_with_remedy(error, arguments)}", 2)
    except (InputError, MissingExtraError) as error:
        return _failed(f"Error: {error}", 2)
    except BaseException as error:  # Polars' panics are no Exception.
        expected = isinstance(error, OSError | MemoryError)
        trace = "" if expected else "".join(traceback.format_exception(error))
        cause = f"{type(error).__name__}: {error}"
        message = f"Error: pacbayes could not finish, so there is no verdict ({cause})."
        return _failed(trace + message, 3)
    return 0


def _with_remedy(refusal: SignError, arguments: Sequence[str]) -> str:
    """The refusal, and after it the command with the flags that mend it, if there are any.

    That command is tried first, since a flag may not suit the others, or may uncover further signs.
    """
    (job, *flags), signs, latest = arguments, list[Sign](), refusal.signs
    command = typer.main.get_command(build()).commands[job]  # type: ignore[attr-defined]
    while not {sign.remedy for sign in latest} & {(), *(sign.remedy for sign in signs)}:
        signs += latest
        flags += chain(*dict.fromkeys(sign.remedy for sign in latest))
        try:
            tried = _rehearse(job, **command.make_context(job, [*flags]).params)
        except SignError as further:
            latest = further.signs
        except Exception:  # Whatever stops that command, it is no remedy.
            break
        else:
            promise, mended = "would" if tried else "should", shlex.join(["pacbayes", job, *flags])
            return f"{SignError(tuple(signs))}\nThis {promise} work:\n  {mended}"
    return str(refusal)


def _rehearse(job: str, files: Sequence[str] = (), as_json: bool = False, **flags: Any) -> bool:
    """Run a command from its parsed flags, without printing or writing, for the refusal it raises.

    False means that it was not run, as it would take long, or its input can be read only once.
    """
    from pacbayes._claims.run import run
    from pacbayes._load.files import file_source
    from pacbayes._read import expand

    if job not in (command.__name__ for command in _JOBS):
        return False
    spec = spec_of(job, flags)
    files, spec = files_of(files, spec), spec.stored()
    paths = [Path(path) for given in [*files, spec.truth] if given for path in expand([given])]
    if not all(map(Path.is_file, paths)) or sum(p.stat().st_size for p in paths) > _QUICK_BYTES:
        return False
    run(file_source(files, spec))
    return True


def _failed(message: str, status: int) -> int:
    with suppress(OSError):
        note(message)
    return status


def main() -> None:
    """The entry point."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A terminal may lack a character of a user's text.
            stream.reconfigure(errors="backslashreplace")
    # The libraries' objects live to the end. Searching them for garbage, during their import and
    # again at the exit, takes a quarter of a short command's time.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
