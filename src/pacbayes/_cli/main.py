"""The `pacbayes` command: its subcommands, and its exit status."""

import shlex
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated

import typer

from pacbayes._cli import claims, demo, research, stored, training
from pacbayes._cli.options import Command, Commands
from pacbayes._cli.output import Verdict, note
from pacbayes._errors import ClusterError, InputError, MissingExtraError, WriteError
from pacbayes._remarks import Sign, SignError
from pacbayes._version import __version__

_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start here": (demo.demo,),
    "You have a model's results": (
        claims.audit,
        claims.certify,
        claims.compare,
        claims.leaderboard,
    ),
    "You have data to train on": (training.fit, training.predict),
    "You have a stored result": (stored.verify, stored.report, stored.monitor),
    "Planning and research": (research.plan, research.bound, research.reproduce),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pacbayes {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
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
        return _failed(
            f"{trace}Error: pacbayes could not finish, so there is no verdict ({cause}).", 3
        )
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
            tried = claims.rehearse(job, **command.make_context(job, [*flags]).params)
        except SignError as further:
            latest = further.signs
        except Exception:  # Whatever stops that command, it is no remedy.
            break
        else:
            promise, mended = "would" if tried else "should", shlex.join(["pacbayes", job, *flags])
            return f"{SignError(tuple(signs))}\nThis {promise} work:\n  {mended}"
    return str(refusal)


def _failed(message: str, status: int) -> int:
    with suppress(OSError):
        note(message)
    return status


def main() -> None:
    """The entry point."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A terminal may lack a character of a user's text.
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
