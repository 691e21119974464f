"""The notebooks that come with the project."""

import ast
import json
from pathlib import Path

from analysis_lib.files import NOTEBOOKS

MAIN = "04_hedenfalk"
NEEDS_EXPRESSION_TABLE = "06_hedenfalk_genes"


def notebooks() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def find(name: str) -> Path:
    """By its number, its name, or both: "04", "hedenfalk" or "04_hedenfalk"."""
    wanted = Path(name).stem
    for path in notebooks():
        if wanted in (path.stem, *path.stem.split("_", 1), path.stem[1]):
            return path
    known = ", ".join(path.stem for path in notebooks())
    raise ValueError(f"There is no notebook {name!r}. The notebooks are {known}.")


def title(path: Path) -> str:
    return _cells(path)[0]["source"][0].lstrip("# ").strip()


def parameter_names(path: Path) -> list[str]:
    cell = next(cell for cell in _cells(path) if "parameters" in cell["metadata"].get("tags", []))
    return assigned_names("".join(cell["source"]))


def assigned_names(source: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # IPython's own syntax, so not a cell of parameters
        return []
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def _cells(path: Path) -> list[dict]:
    return json.loads(path.read_bytes())["cells"]
