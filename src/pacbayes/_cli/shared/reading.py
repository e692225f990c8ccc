"""The flags that settle how a file is read, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

_Result = TypeVar("_Result")


def _flag(name: str, kind: Any, flags: str, text: str, metavar: str = "") -> inspect.Parameter:
    option = typer.Option(
        flags,
        help=text,
        metavar=metavar or None,
        show_default=False,
        rich_help_panel="Reading the file (detected unless given)",
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_FLAGS = (
    _flag("separator", str, "--separator", "A character, or tab, space, spaces or none.", "CHAR"),
    _flag("decimal", str, "--decimal", "The decimal mark: '.' or ','.", "MARK"),
    _flag("encoding", str, "--encoding", "The text's encoding, such as cp1251.", "NAME"),
    _flag("header", bool, "--header/--no-header", "Whether the first row holds names."),
    _flag("skip_rows", int, "--skip-rows", "Lines to skip above the table.", "N"),
    _flag("sheet", str, "--sheet", "A workbook's sheet: a name or a number from 1.", "SHEET"),
    _flag("filter", str, "--filter", "The filter to take from an lm-eval log.", "NAME"),
    _flag("records", str, "--records", "Where a JSON file has its rows: results.rows.", "KEY"),
    _flag("day_first", bool, "--day-first/--month-first", "How to read 01/02/2024."),
    _flag(
        "na_is_label", bool, "--na-is-label/--na-is-missing", "Whether NA, null or ? is a class."
    ),
    _flag(
        "skip_summaries",
        bool,
        "--skip-summaries/--keep-summaries",
        "Settle rows that could be totals or averages.",
    ),
    _flag("multiline", bool, "--multiline", "Quoted values may hold lines that look like rows."),
)


def with_reading(command: Callable[..., _Result]) -> Callable[..., _Result]:
    """Replace a command's ``reading`` parameter by the flags, and pass it their ``ReadOptions``.

    Declare it last, as ``*, reading: "ReadOptions"``, and import that name for type checkers only.
    """

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> _Result:
        from pacbayes._read import ReadOptions

        given = {flag.name: kwargs.pop(flag.name, None) for flag in _FLAGS}
        return command(*args, reading=ReadOptions(**given), **kwargs)

    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    wrapper.__signature__ = signature.replace(parameters=[*own, *_FLAGS])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *_FLAGS)}
    return wrapper
