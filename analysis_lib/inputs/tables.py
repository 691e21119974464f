"""Read a delimited text file, a workbook or a data frame into cells of text."""

import io
import re
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from analysis_lib import limits
from analysis_lib.inputs import delimited, layout, workbooks
from analysis_lib.inputs.layout import RawTable, Wanted
from analysis_lib.inputs.names import Name

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
FRAMES = {".parquet": pd.read_parquet, ".feather": pd.read_feather, ".dta": pd.read_stata}


def read_table(
    path: Path,
    wanted: Wanted = (),
    encoding: str | None = None,
    sheet: Name | None = None,
    label: Name = "",
) -> RawTable:
    """The file's ending says how it is packed, and whether it is text.

    Of a workbook's sheets, it is the one with the `wanted` header, or the shortest with `label`.
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r} (looked from {Path.cwd()}).")
    limits.refuse_beyond(limits.MAX_FILE_BYTES, path.stat().st_size, f"bytes in {path.name}")
    try:
        name = ZipFile(path).namelist()[0] if path.suffix.lower() == ".zip" else path.name
        ending = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            data = opened.handle.read(limits.MAX_FILE_BYTES + 1)
        limits.refuse_beyond(limits.MAX_FILE_BYTES, len(data), "bytes once unpacked")
        if ending in WORKBOOKS:
            table = workbooks.read(data, wanted, sheet, label)
        elif ending in FRAMES:
            table = _from_frame(FRAMES[ending](io.BytesIO(data)))
        else:
            if encoding or not data.isascii():  # ASCII is UTF-8 already, and need not be copied
                data = data.decode(encoding or "utf-8").lstrip("\ufeff").encode()
            table = delimited.read(data, wanted)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name} is not text in the encoding {encoding or 'utf-8'} ({error}). If it is "
            "text, set encoding, such as cp1252 or utf-16. Save any other format as CSV."
        ) from None
    except Exception as error:  # each unpacker and reader has exceptions of its own
        blame = "" if type(error) is ValueError else " is damaged, or not what its name says"
        raise ValueError(f"{path.name}{blame}: {error}") from error
    if len(table := layout.without_remarks(table)) == 0:
        raise ValueError(f"{path.name} has no rows of data below its header.")
    return layout.with_second_header(table, wanted)


def _from_frame(frame: pd.DataFrame) -> RawTable:
    frame = frame.reset_index(drop=set(frame.index.names) <= set(frame), allow_duplicates=True)
    names = ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    cells = pa.Table.from_pandas(frame.set_axis(range(len(names)), axis=1)).columns
    cells = [column.cast(pa.string()).fill_null("") for column in cells]
    return RawTable(names, cells, "a data frame", lambda row: row + 1)
