"""Install the project in new environments away from the checkout, and run the main job there."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pandas as pd

from analysis_lib import datasets

CHECKOUT = Path(__file__).resolve().parents[1]


def check(source: str, folder: Path) -> None:
    folder.mkdir()
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    settings = {name: value for name, value in os.environ.items() if name != "DISCRETE_FDR_DATA"}
    for command in (
        [sys.executable, "-m", "venv", "env"],
        [
            scripts / "pip",
            "install",
            "-qq",
            "--no-compile",
            "-c",
            CHECKOUT / "requirements.txt",
            source,
        ],
        [scripts / "reproduce", "hedenfalk", "your_data"],
        [scripts / "copy-notebooks", "mine"],
    ):
        subprocess.run(list(map(str, command)), cwd=folder, env=settings, check=True)
    table = pd.read_csv(folder / "results" / "04_hedenfalk" / "published_and_ours.csv")
    if (table[["Dirac, ours", "Efron, ours"]].to_numpy() != datasets.published_table()).any(
        axis=None
    ):
        sys.exit(f"Installed from {source}, the main job does not give the published table.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", name]
        subprocess.run(build, cwd=CHECKOUT, check=True)
        (wheel,) = folder.glob("*.whl")
        shipped = {n.partition("bundled/")[2] for n in zipfile.ZipFile(wheel).namelist()} - {""}
        listing = ["git", "ls-files", "notebooks", "data", ":!*.py"]
        tracked = set(subprocess.check_output(listing, cwd=CHECKOUT, text=True).split())
        if shipped != tracked:
            sys.exit(f"The wheel and the checkout differ in {sorted(shipped ^ tracked)}.")
        check(str(wheel), folder / "from_wheel")
        check(f"git+{CHECKOUT.as_uri()}", folder / "from_git")
    print("The wheel and the git URL both install, and give the published table.")


if __name__ == "__main__":
    main()
