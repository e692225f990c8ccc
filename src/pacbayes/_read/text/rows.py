"""A few rows of delimited text as lists of cells, for deciding how to read all of them."""

import re
from dataclasses import dataclass

from pacbayes._cells.numerals import PADDING
from pacbayes._read import limits
from pacbayes._read.text import quoting

_MOST_ROWS = 1000
_MOST_CELLS = 30_000
_FEWEST_ROWS = 40


@dataclass(frozen=True)
class Row:
    line: int  # Counted from 0.
    cells: tuple[str, ...]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        """Such as "# exported today" or a code fence, but not "#N/A" or "#12"."""
        first = self.cells[0]
        if first.startswith("#") and len(self.cells) == 1 and not first.isupper():
            return not first[1:2].isdigit()
        return first.startswith(("# ", "##", "```", "// ")) or first == "#"

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def split_rows(data: bytes, separator: str, most: int = _MOST_ROWS) -> list[Row]:
    """The first rows of standard CSV. One that is too wide stops just past the column limit."""
    edge = re.escape(quoting.delimiter(separator).decode())
    fields = re.compile(rf'(?:"((?:[^"]++|"")*+)"|([^{edge}\n]*+))({edge}|\n|\Z)')
    rows: list[Row] = []
    cells: list[str] = []
    line = spanned = total = 0
    for field in fields.finditer(data.decode(errors="replace")):
        inside, bare, end = field.groups()
        if not (field[0] or cells):
            break
        spanned += inside.count("\n") if inside else 0
        cells.append((bare if inside is None else inside.replace('""', '"')).strip(PADDING))
        if len(cells) > limits.COLUMNS:
            return [*rows, Row(line, tuple(cells))]
        if end in ("\n", ""):
            rows.append(Row(line, tuple(cells)))
            line, total, spanned, cells = line + spanned + 1, total + len(cells), 0, []
            if len(rows) >= most or (total > _MOST_CELLS and len(rows) >= _FEWEST_ROWS):
                break
    return rows
