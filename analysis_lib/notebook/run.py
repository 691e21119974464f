"""One run of a notebook: its parameters going in, and its results coming out."""

import io
import json
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, display

from analysis_lib import plots
from analysis_lib.files import write_together
from analysis_lib.notebook import catalogue
from analysis_lib.notebook.parameters import TYPES, checked, refuse_unknown
from analysis_lib.notebook.spreadsheet import to_csv

PACKAGES = ("discrete-kernel-fdr", "numpy", "scipy", "pandas", "matplotlib")
PAPERMILL_CELL = "# Parameters\n"
DPI = 130


def start(name: str, namespace: dict[str, Any]) -> "Run":
    """Check the parameters in a notebook's `globals()`, and apply the plotting style."""
    history = namespace.get("_ih", [])
    declared = [n for n in catalogue.parameter_names(catalogue.find(name)) if n in namespace]
    for before, source in enumerate(history):
        if source.startswith(PAPERMILL_CELL):
            # Someone who edits a notebook may declare more parameters than it came with.
            own = [n for cell in history[:before] for n in catalogue.assigned_names(cell)]
            refuse_unknown(catalogue.assigned_names(source), own)
    plots.use_style()
    pd.set_option("display.max_rows", 250, "display.max_columns", 40, "display.max_colwidth", 120)
    return Run(name, checked({n: namespace[n] for n in declared if n in TYPES}))


@dataclass
class Run:
    """Results wait in memory until `finish`, so a run that fails changes no file."""

    name: str
    parameters: SimpleNamespace
    inputs: dict[Path, str] = field(default_factory=dict)
    """The files that were read, with their SHA-256."""
    _files: dict[str, bytes] = field(default_factory=dict)

    def show(self, name: str, description: str) -> None:
        """Display the current figure, and keep it. The description is its alternative text."""
        figure, buffer = plt.gcf(), io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI, metadata={"Software": None})
        plt.close(figure)
        self._files[f"figures/{name}.png"] = buffer.getvalue()
        display(Image(buffer.getvalue(), width=round(96 * figure.get_figwidth()), alt=description))

    def table(self, name: str, frame: pd.DataFrame) -> pd.DataFrame:
        """Keep a table, and hand it back for display."""
        self._files[f"{name}.csv"] = to_csv(frame)
        return frame

    def record(self) -> dict[str, Any]:
        return {
            "notebook": self.name,
            "parameters": vars(self.parameters),
            "inputs_sha256": {path.name: checksum for path, checksum in self.inputs.items()},
            "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        }

    def finish(self) -> None:
        """Write the figures, the tables and `run.json` to `output_dir`."""
        self._files["run.json"] = json.dumps(self.record(), indent=2, default=str).encode()
        files = {self.parameters.output_dir / name: data for name, data in self._files.items()}
        for path in filter(Path.exists, files):
            if any(path.samefile(source) for source in self.inputs):
                raise ValueError(f"The results would replace the input {path}: change output_dir.")
        write_together(files)
