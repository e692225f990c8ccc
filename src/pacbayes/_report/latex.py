"""A result's table in LaTeX, for a paper. It needs only the package booktabs."""

import re
from collections.abc import Sequence

from pacbayes._results.display import Summary
from pacbayes._terminal import printable

_ROWS_A_PAGE = 30
_FLOATS_HELD = 16  # LaTeX stops if many more wait for a place.
_NUMBER = re.compile(r"-?[\d.,]*\d(e[-+]?\d+)?")
# Braces keep [ and * from being read as a part of the line break before them.
_COMMANDS = {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[]*`'"}
_COMMANDS |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_COMMANDS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "{''}"}
# What pdfLaTeX cannot set without further packages: all but ASCII and the common accented letters.
_FOREIGN = re.compile(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def table(summary: Summary, before: Sequence[str] = ()) -> str:
    """The figures as floats. The caption has the claim, and whatever must be read with it."""
    cautions = (f"Warning: {caution}" for caution in summary.cautions)
    facts = (f"{label}: {value}." for label, value in summary.facts if summary.table)
    sentences = [*before, summary.headline, *facts, *summary.findings, *summary.gate, *cautions]
    main = summary.table or [("quantity", "value"), *summary.facts]
    parts = [
        _tabular(head, rows, rows[start : start + _ROWS_A_PAGE])
        for head, *rows in filter(None, [main, summary.breakdown])
        for start in range(0, len(rows), _ROWS_A_PAGE)
    ]
    pages = [parts] if len(main) + len(summary.breakdown) <= _ROWS_A_PAGE else [[p] for p in parts]
    lines = [r"% It needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit."]
    for at, page in enumerate(pages):
        caption = r"Table~\thetable, continued."
        caption = caption if at else rf"\caption{{{_escaped(' '.join(sentences))}}}"
        lines += [r"\clearpage"] if at and not at % _FLOATS_HELD else []
        lines += [r"\begin{table}", r"\centering", caption, *page, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _tabular(
    head: Sequence[str], rows: Sequence[Sequence[str]], shown: Sequence[Sequence[str]]
) -> str:
    numeric = [all(map(_is_figure, column)) for column in zip(*rows, strict=True)]
    lines = [
        r"\par\medskip\sbox0{%",
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}",
        r"\toprule",
        _row(head),
        r"\midrule",
        *map(_row, shown),
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\usebox0",
    ]
    return "\n".join(lines)


def _is_figure(cell: str) -> bool:
    return cell in ("", "-") or bool(_NUMBER.fullmatch(cell))


def _row(cells: Sequence[str]) -> str:
    shown = (
        cell.replace("-", "$-$") if _NUMBER.fullmatch(cell) else _escaped(cell) for cell in cells
    )
    return " & ".join(shown) + r" \\"


def _escaped(text: str) -> str:
    """Text that LaTeX shows as it is. A character that it lacks is shown by its code point."""
    plain = _FOREIGN.sub(lambda match: f"[U+{ord(match[0]):04X}]", printable(text))
    return re.sub("-(?=-)", "-{}", plain.translate(str.maketrans(_COMMANDS)))
