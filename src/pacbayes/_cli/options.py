"""The commands' flags, made from the fields of `Spec`, and their help. All of it is light."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from pacbayes._data.spec import RECORD, Spec, option_of, options_of
from pacbayes._errors import InputError

_KEYWORD = Parameter.KEYWORD_ONLY


def flag(usage: str, text: str, panel: str | None = None, default: Any = None) -> Any:
    """An option, as the default of its parameter. ``usage`` is as in "--out DIR" or "--json"."""
    name, _, metavar = usage.partition(" ")
    default = default if metavar or "/" in name else False
    return typer.Option(default, name, metavar=metavar or None, help=text, rich_help_panel=panel)


def argument(metavar: str, text: str, default: Any = ...) -> Any:
    """An argument, as the default of its parameter."""
    return typer.Argument(default, metavar=metavar, help=text)


_JSON = typer.Option("--json", help="Print JSON, and nothing else.", rich_help_panel=RECORD)
AsJson = Annotated[bool, _JSON]
Delta = Annotated[float, typer.Option(metavar="P", help="The probability that the claim is false.")]


def spec_of(job: str, flags: Mapping[str, Any]) -> Spec:
    """The spec from the flags that were typed. The others must not override a --config."""
    switches = {one.name for one in options_of(job) if option_of(one).usage == option_of(one).flag}
    typed = {name: value for name, value in flags.items() if value not in ((), [])}
    return Spec.of(job, **{name: v for name, v in typed.items() if v or name not in switches})


def with_spec(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of the job that it is named after, in place of its ``spec``."""
    job, flags = command.__name__, []
    for declared in options_of(job):
        about, kind = option_of(declared), declared.type
        kind = list[str] | None if kind == tuple[str, ...] else kind
        usual = f"  [default: {declared.default}]" if declared.default else ""
        shown = flag(about.usage, about.text + usual, about.panel)
        flags.append(Parameter(declared.name, _KEYWORD, default=shown, annotation=kind))

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        options = {parameter.name: given.pop(parameter.name) for parameter in flags}
        if options.get("markdown") and given["as_json"]:
            raise InputError("--markdown and --json cannot both be printed. Give one.")
        command(spec=spec_of(job, options), **given)

    others = [p.replace(kind=_KEYWORD) for p in signature(command).parameters.values()]
    parameters = sorted([*others, *flags], key=lambda parameter: parameter.name == "as_json")
    parameters = [parameter for parameter in parameters if parameter.name != "spec"]
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


# For options that a newcomer may expect of a command that lacks them.
_INSTEAD = {
    "--confidence": "For 99% confidence, pass --delta 0.01.",
    "--alpha": "It is called --delta here.",
    "--metric": "For metrics such as recall or AUC, use pacbayes audit.",
    "--by": "For subgroups, use pacbayes audit.",
}


class Command(TyperCommand):
    """A command that refuses an option given with two values, and groups its help by job."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = args[: args.index("--")] if "--" in args else args
        words = [w for arg in given for w in (arg.split("=", 1) if arg[:2] == "--" else [arg])]
        known = {name for option in self.params for name in option.opts}
        for word in words:
            if word in _INSTEAD and word not in known:
                raise InputError(f"{self.name} has no option {word}. {_INSTEAD[word]}")
        for option in self.params:
            if option.param_type_name == "option" and not option.multiple:
                _refuse_two_values(option, words)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels = defaultdict(list)
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx) or ("", "")
            if parameter.param_type_name == "argument":  # Without the Python type that Typer adds.
                panels["Arguments"].append((record[0].split()[0], record[1]))
            else:
                panels[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        _write(panels, formatter)


class Commands(TyperGroup):
    """The program, whose help groups its commands by job."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        panels = defaultdict(list)
        for name, command in self.commands.items():
            line = f"{name:<11}", command.get_short_help_str(formatter.width - 17)
            panels[getattr(command, "rich_help_panel", "")].append(line)
        _write(panels, formatter)


def _refuse_two_values(option: Any, words: list[str]) -> None:
    names, count = (*option.opts, *option.secondary_opts), 0 if option.is_flag else option.nargs
    uses = {tuple(words[at : at + count + 1]) for at, word in enumerate(words) if word in names}
    if len(uses) > 1:
        first, second, *_ = sorted(" ".join(use) for use in uses)
        raise InputError(f"{first} and {second} cannot both hold. Give {option.opts[0]} once.")


def _write(panels: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for title, records in panels.items():
        with formatter.section(title):
            formatter.write_dl(records)
