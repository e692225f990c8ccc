"""The manual's tables of commands, metrics and combinations, as the code implies them.

`python -m tests.manual` writes each between its two marks, and a test keeps them current.
"""

import re
from collections import defaultdict
from pathlib import Path

import typer

from pacbayes._claims.kinds import _HOLD
from pacbayes._claims.supported import DESIGNS, KINDS, SUPPORTED, Unsupported
from pacbayes._cli.main import build
from pacbayes._metrics import _SPELLINGS, METRICS, metric_named

DOCS = Path(__file__).parents[1] / "docs"
MARKED = re.compile(r"(<!-- (\w+), by python -m tests\.manual -->\n).*?(<!-- end -->)", re.DOTALL)
PARAMETERS = {"cost": ["@fp=1,fn=5"], "mape": ["@100%"], "error": ["@0.95"], "within": ["@2.5"]}
PARAMETERS |= {"recall": ["", "@fpr=0.01"]}


def table(head, rows):
    head, *rows = (f"| {' | '.join(row)} |\n" for row in (head, *rows))
    return head + "|---" * (head.count("|") - 1) + "|\n" + "".join(rows)


def commands():
    every = typer.main.get_command(build()).commands
    rows = ([f"`{name}`", command.get_short_help_str(200)] for name, command in every.items())
    return table(["command", "what it does"], rows)


def flags():
    """Each flag once, under the commands that take it."""
    takers, sections = defaultdict(list), defaultdict(list)
    for name, command in typer.main.get_command(build()).commands.items():
        for option in (one for one in command.params if one.param_type_name == "option"):
            usage = " ".join(
                ["/".join([*option.opts, *option.secondary_opts]), option.metavar or ""]
            )
            text = re.sub(r"\s+\[default: (.*)\]", r" Default: \1.", option.help)
            takers[f"- `{usage.strip()}`: {text.replace('*', '&ast;')}\n"].append(name)
    for line, names in takers.items():
        sections[tuple(names)].append(line)
    ordered = sorted(sections, key=lambda names: -len(names))
    return (
        "".join(f"\n**{', '.join(names)}**\n\n{''.join(sections[names])}" for names in ordered)
        + "\n"
    )


def metrics():
    lists = defaultdict(list)
    for name in (stem + rest for stem in METRICS for rest in PARAMETERS.get(stem, [""])):
        metric = metric_named(name, positive="1", y_range=(0, 1))
        rows = f", on rows {metric.condition.words}" if metric.condition else ""
        spellings = _SPELLINGS.get(name.replace("@100%", ""), "").split()
        others = ", ".join(f"`{other}`" for other in spellings)
        lists[_HOLD[metric.takes]].append([f"`{name}`", metric.quantity + rows, others])
    head = ["metric", "what it is", "also spelled"]
    return (
        "".join(f"\n**For {takes}**\n\n{table(head, rows)}" for takes, rows in lists.items()) + "\n"
    )


def combinations():
    def cell(kind, design):
        return "" if isinstance(method := SUPPORTED[kind, design], Unsupported) else method

    rows = ([words, *(cell(kind, design) for design in DESIGNS)] for kind, words in KINDS.items())
    return table(["claim", *DESIGNS], (row for row in rows if any(row[1:])))


TABLES = {make.__name__: make for make in (commands, flags, metrics, combinations)}


def current(text):
    """A page with its generated tables written again."""
    return MARKED.sub(lambda marks: marks[1] + TABLES[marks[2]]() + marks[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(current(page.read_text(encoding="utf-8")), encoding="utf-8")
