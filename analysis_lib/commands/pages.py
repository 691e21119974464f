"""HTML pages that need no network: maths becomes MathML, and figures are embedded."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from analysis_lib import datasets
from analysis_lib.notebook import catalogue

COMPARISON = "published_and_ours.csv"
_TEMPLATES = Environment(loader=PackageLoader("analysis_lib.commands"), autoescape=True)
_FORMATTER = HtmlFormatter(style="friendly", cssclass="code")


def render(notebook: NotebookNode) -> str:
    """A page of an executed notebook. One whose metadata says "report" leaves its code out."""
    cells = list(_cells(notebook))
    return _TEMPLATES.get_template("notebook.html").render(
        title=notebook.cells[0].source.splitlines()[0].lstrip("# "),
        cells=cells,
        code_style=Markup(_FORMATTER.get_style_defs(".code")),
    )


def index(results: Path) -> str:
    """The published table beside ours, and a link to each page that is in `results`."""
    listed = [
        {
            "name": path.stem,
            "title": catalogue.title(path),
            "present": (results / path.stem / f"{path.stem}.html").exists(),
            "tables": sorted(table.name for table in (results / path.stem).glob("*.csv")),
            "hint": datasets.HOW_TO_GET if path.stem == catalogue.NEEDS_EXPRESSION_TABLE else "",
        }
        for path in catalogue.notebooks()
    ]
    main, comparison, settings = results / catalogue.MAIN, None, None
    if (main / COMPARISON).exists():
        comparison = read_comparison(main)
        settings = json.loads((main / "run.json").read_bytes())["parameters"]
    return _TEMPLATES.get_template("index.html").render(
        title="False discovery rates for discrete tests",
        notebooks=listed,
        main=main.name,
        comparison=comparison,
        settings=settings,
    )


def read_comparison(folder: Path) -> pd.DataFrame:
    """The published table beside ours, as the Hedenfalk notebook wrote it."""
    return pd.read_csv(folder / COMPARISON, dtype=str).fillna("")


def _cells(notebook: NotebookNode) -> Iterator[dict[str, Any]]:
    show_code = not notebook.metadata.get("report", False)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts = [{"html": _markdown(cell.source)}]
        else:
            code = Markup(highlight(cell.source, PythonLexer(), _FORMATTER))
            # A cell that only words a computed sentence reads better as that sentence.
            shown = show_code and not cell.metadata.get("jupyter", {}).get("source_hidden")
            parts = [{"html": code}] * shown + [_output(output) for output in cell.outputs]
        yield {"parts": parts, "solution": "solution" in cell.metadata.get("tags", [])}


def _output(output: NotebookNode) -> dict[str, Any]:
    data = output.get("data", {})
    if "image/png" in data:
        return {"png": data["image/png"], **output.metadata.get("image/png", {})}
    if "text/markdown" in data:
        return {"html": _markdown(data["text/markdown"])}
    if "text/html" in data:  # pandas has escaped the cells
        return {"table": Markup(data["text/html"])}
    return {"text": data.get("text/plain", output.get("text", ""))}


def _markdown(text: str) -> Markup:
    def maths(latex: str, options: dict[str, Any]) -> str:
        return convert(latex, display="block" if options["display_mode"] else "inline")

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return Markup(parser.use(dollarmath_plugin, renderer=maths, allow_labels=False).render(text))
