"""A result as plain text, as Markdown and as a notebook's HTML. Users' text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import compress
from typing import TYPE_CHECKING

from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._results.budget import take
from pacbayes._results.measurement import PAIR_HEADS
from pacbayes._results.scope import confidence
from pacbayes._terminal import aligned, printable

if TYPE_CHECKING:
    from pacbayes._results.result import Result

# A stored result may have been edited, and showing it repeats none of these tests.
REPORTED = "Tests that the issuing run reports, not repeated here"
_MOST_HASHES = 24  # In a comment.


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What is shown, in this order. The first row of a table is its header."""

    title: str
    headline: str
    table: Sequence[Sequence[str]] = ()
    breakdown: Sequence[Sequence[str]] = ()
    facts: Sequence[tuple[str, str]] = ()
    findings: Sequence[str] = ()
    gate: Sequence[str] = ()
    cautions: Sequence[str] = ()

    @property
    def tables(self) -> list[Sequence[Sequence[str]]]:
        return [table for table in (self.table, self.breakdown) if table]


def without_blank_columns(table: Sequence[Sequence[str]]) -> list[list[str]]:
    """The table without the columns that have nothing under their heads."""
    used = [any(cells) for cells in zip(*table[1:], strict=True)]
    return [list(compress(row, used)) for row in table]


def record(result: "Result") -> list[tuple[str, str]]:
    """When it was issued, and what the issuer chose to record."""
    origin = result.provenance
    known = [("Name", origin.name), ("Issued", origin.issued), ("Seed", origin.seed), *origin.meta]
    return [(label, str(value)) for label, value in known if value is not None]


def text(result: "Result", *, with_gate: bool = True) -> str:
    """The claims, their figures and their warnings, safe to print on a terminal."""
    return summary_text(result._summary(), with_gate=with_gate)


def summary_text(summary: Summary, *, with_gate: bool = True) -> str:
    lines = [
        summary.headline,
        *(line for table in summary.tables for line in ("", *aligned(table))),
        *([""] if summary.tables else []),
        *(f"  {label + ':':<20}{value}" for label, value in summary.facts),
        *summary.findings,
        *(f"Warning: {caution}" for caution in summary.cautions),
        *(summary.gate if with_gate else ()),
    ]
    return "\n".join(map(printable, lines))


def record_markdown(result: "Result", summary: Summary, *, folded: bool = False) -> str:
    """The record and the hashes, and then the lists of remarks, which may be ``folded`` away."""
    origin = result.provenance
    hashes = [
        *((f"SHA-256 of {file.name}", file.sha256) for file in origin.data),
        ("Hash of the values given in Python", origin.data_hash),
        ("SHA-256 of the model", origin.model_sha256),
        ("SHA-256 of the weights", origin.weights_sha256),
    ]
    if folded and len(hashes) > _MOST_HASHES:
        hashes[_MOST_HASHES - 4 : -3] = [("Further files", "their hashes are in the report")]
    text = bullets([f"{label}: {value}" for label, value in [*record(result), *hashes] if value])
    for title, items in _lists(result, summary):
        if folded:
            text += f"\n<details><summary>{title}</summary>\n\n{bullets(items)}\n</details>\n"
        else:
            text += f"\n{title}:\n\n{bullets(items)}"
    return text


def bullets(items: Sequence[str]) -> str:
    return "".join(f"- {_inert(item)}\n" for item in items)


def summary_markdown(summary: Summary) -> str:
    lines = [f"### {summary.title}", "", f"**{_inert(summary.headline)}**", ""]
    for table in summary.tables:
        head, *rows = (f"| {' | '.join(map(_inert, row))} |" for row in table)
        lines += [head, "|---" * len(table[0]) + "|", *rows, ""]
    facts = (f"{label}: {value}" for label, value in summary.facts)
    return "\n".join([*lines, bullets([*facts, *summary.findings, *summary.gate])])


def html(result: "Result") -> str:
    """The claims with the assumptions, as a fragment of HTML."""

    def tag(name: str, content: str) -> str:
        return f"<{name}>{escape(printable(content))}</{name}>"

    summary = result._summary()
    tables = [
        "".join(
            f"<tr>{''.join(tag('td' if index else 'th', cell) for cell in row)}</tr>"
            for index, row in enumerate(table)
        )
        for table in summary.tables
    ]
    facts = "".join(f"<tr>{tag('th', k)}{tag('td', v)}</tr>" for k, v in summary.facts)
    lists = "".join(
        f"<details{' open' if items is summary.cautions else ''}>{tag('summary', title)}"
        f"<ul>{''.join(tag('li', item) for item in items)}</ul></details>"
        for title, items in _lists(result, summary)
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{tag("strong", summary.headline)}</p>'
        + "".join(f"<table>{rows}</table>" for rows in (*tables, facts) if rows)
        + "".join(tag("p", line) for line in (*summary.findings, *summary.gate))
        + f"{lists}</div>"
    )


def _lists(result: "Result", summary: Summary) -> list[tuple[str, Sequence[str]]]:
    lists = [
        ("Warnings", summary.cautions),
        ("Assumed, not checked", result.assumptions.declared),
        (REPORTED, result.assumptions.checked),
    ]
    return [(title, items) for title, items in lists if items]


def _inert(content: str) -> str:
    """Text that Markdown shows as it is: no markup, HTML, mathematics or automatic link."""
    marked = re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(content))
    return escape(marked, quote=False)


def with_tasks(summary: Summary, result: "Result") -> Summary:
    """The summary with a table of the result's tasks, with intervals from their evidence."""
    if not (tasks := result.tasks):
        return summary
    rows = [["task", "n", *PAIR_HEADS, "change", "at least", "at most"]]
    half = take("", result.delta, parts=2).each
    for task in tasks:
        lower, upper = (task.listed_limit(side, half, len(tasks)) for side in ("lower", "upper"))
        observed = "-" if task.observed is None else f"{round(task.observed, 14) + 0.0:.4g}"
        pair = task.pair.cells() if task.pair else [""] * len(PAIR_HEADS)
        ends = digits_down(lower, 3), digits_up(upper, 3)
        rows.append([str(task.subgroup), f"{task.n:,}", *pair, observed, *ends])
    note = (
        f"The tasks' intervals are for new questions of each, and hold together with "
        f"{confidence(result.delta)} confidence if the number of questions was fixed beforehand. "
        "They do not widen the claim, and no gate reads them."
    )
    return replace(
        summary, breakdown=without_blank_columns(rows), findings=[*summary.findings, note]
    )
