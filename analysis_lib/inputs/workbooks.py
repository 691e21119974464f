"""Read one sheet of a workbook into cells of text."""

import io
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError

from analysis_lib.inputs.layout import HEADER_WITHIN, RawTable, Wanted, find_header
from analysis_lib.inputs.names import Name, finder, listed, select

# A cell's column letters, row, other attributes and stored result.
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f(?:[^>]*/>|.*?</f>)(?:<v>([^<]*))?')


def read(data: bytes, wanted: Wanted, only: Name | None, label: Name) -> RawTable:
    """The sheet with the `wanted` header, or the shortest with `label`; or `only` this one."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = book.sheet_names
    if only is not None:
        names = [names[at] for at in select([only], names, "sheet")]
    sheets = {name: _rows(book, name) for name in names}
    headers = {name: find_header(sheets[name][:HEADER_WITHIN], wanted) for name in names}
    best = max(names, key=lambda name: (headers[name].found, headers[name].regular))
    if label != "":
        holding = [name for name in names if finder([*chain(*sheets[name][:HEADER_WITHIN])])(label)]
        best = min(holding, key=lambda name: len(sheets[name]), default=best)
    (found, _, header), rows = headers[best], sheets[best]
    if len(rivals := [name for name in names if headers[name].found == found]) > 1 and any(found):
        raise ValueError(f"The sheets {listed(rivals)} all have these columns. Set sheet to one.")
    for row, column in _uncalculated(data, best):
        rows += [[] for _ in range(len(rows), row + 1)]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = "=a formula never calculated: open and save the workbook"
    body = list(zip_longest(*rows[header:], fillvalue=""))
    columns = [pa.chunked_array([column[1:]], pa.string()) for column in body]
    how = f"sheet {best!r}, header in row {header + 1}"
    return RawTable([column[0] for column in body], columns, how, lambda row: header + 2 + row)


def _rows(book: CalamineWorkbook, name: str) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[_cell_text(cell) for cell in row] for row in cells] or [[""]]


def _cell_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _uncalculated(data: bytes, sheet: str) -> Iterator[tuple[int, int]]:
    """A program that writes formulas stores no result with them, or 0 for every one."""
    if not is_zipfile(io.BytesIO(data)):
        return
    book = ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" not in book.namelist():
        return
    cells = _FORMULA.findall(book.read(_part_of(book, sheet)))
    only_zeros = {value for *_, value in cells} == {b"0"}
    stale = only_zeros and b"fullCalcOnLoad" in book.read("xl/workbook.xml")
    for letters, row, kind, value in cells:
        if stale or not (value or b't="str"' in kind):
            yield int(row) - 1, sum((c - 64) * 26**n for n, c in enumerate(letters[::-1])) - 1


def _part_of(book: ZipFile, sheet: str) -> str:
    """Where a sheet is stored, which need not follow from its place among the tabs."""
    tabs = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    tab = next(tab for tab in tabs if tab.get("name") == sheet)
    link = next(value for key, value in tab.items() if key.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return "xl/" + target.lstrip("/").removeprefix("xl/")
