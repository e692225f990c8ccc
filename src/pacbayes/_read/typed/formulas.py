"""Formulas that were never computed, as programs write them."""

import io
import re
import zipfile
from contextlib import closing

from pacbayes._read.archives import Archive
from pacbayes._read.source import Source
from pacbayes._remarks import Remark

UNCOMPUTED_NOTE = Remark(
    "uncomputed-formulas",
    "Formulas without a saved result are missing values. Saving the workbook in a spreadsheet "
    "program computes them.",
)
_FORMULA = re.compile(
    rb"<(?P<ns>\w+:|)c\b(?P<tag>[^<>]*+)>\s*+<(?P=ns)f\b[^<>]*+>(?:[^<]*+</(?P=ns)f>)?\s*+"
    rb"(?:<(?P=ns)v\b[^<>]*+>(?:(?P<value>[^<]*+)</(?P=ns)v>)?)?\s*+</(?P=ns)c>"
)


def with_gaps_marked(source: Source) -> tuple[bytes, bool]:
    """The workbook with #N/A for such formulas, and whether it has any.

    The parser would take them for empty cells, and drop a row that holds nothing else.
    """
    if source.head(2) != b"PK":
        return source.whole(), False
    with closing(Archive(source)) as archive:
        names = [name for name in archive.sizes if "/media/" not in name]
        members = dict(zip(names, archive.read_all(names), strict=True))
    pending = b'fullCalcOnLoad="1"' in members.get("xl/workbook.xml", b"")
    sheets = {name: _marked(xml, pending) for name, xml in members.items() if b"sheetData" in xml}
    if all(xml == members[name] for name, xml in sheets.items()):
        return source.whole(), False
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        for name, xml in (members | sheets).items():
            book.writestr(name, xml)
    return content.getvalue(), True


def _marked(xml: bytes, pending: bool) -> bytes:
    # A writer that computes nothing may store 0 for every result, and ask for a recalculation.
    zeros = pending and all(cell["value"] in (b"0", b"", None) for cell in _FORMULA.finditer(xml))

    def mark(cell: re.Match[bytes]) -> bytes:
        empty_text = b't="str"' in cell["tag"] and not pending
        if empty_text or (cell["value"] and not zeros):
            return cell[0]
        tag = re.sub(rb'\st="\w*"', b"", cell["tag"])
        return b'<%bc%b t="str"><%bv>#N/A</%bv></%bc>' % (cell["ns"], tag, *[cell["ns"]] * 3)

    return _FORMULA.sub(mark, xml)
