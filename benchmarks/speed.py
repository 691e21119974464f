"""Time each job beside its baseline, from input to q-values. Exits 1 if a target is missed.

Every measurement has a process of its own, so that its peak memory (input included) is its own.
"""

import argparse
import json
import resource
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jobs import JOBS, Job, as_frame

SIDES = ("library", "baseline", "papermill")
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in ru_maxrss's unit


def best_time(call: Callable[[], Any]) -> float:
    """The best of five; of fewer if they are slow, but of two unless one takes 15 seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < (15 if len(times) < 2 else 3):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def time_in_r(code: str, inputs: tuple, folder: Path) -> float:
    matrix = np.column_stack([x for x in inputs if isinstance(x, np.ndarray)]).astype(float)
    matrix.tofile(folder / "d")
    script = (
        f"d <- matrix(readBin('d', 'double', {matrix.size}), {len(matrix)}, byrow = TRUE); "
        f"cat(min(replicate(3, system.time({{{code}}})[['elapsed']])))"
    )
    ran = subprocess.run(["Rscript", "-e", script], cwd=folder, capture_output=True, text=True)
    return float(ran.stdout) if ran.returncode == 0 else np.nan


def time_in_papermill(job: Job, inputs: tuple, folder: Path) -> float:
    """From a CSV file to the report, with the kernel's start, the plots and four more methods."""
    from analysis_lib.notebook import catalogue, spreadsheet

    (folder / "in.csv").write_bytes(spreadsheet.to_csv(as_frame(job.test, inputs)))
    given = {"data_path": "in.csv", "test": job.test, "method": job.method}
    if "rank" in job.test:
        given |= {"group_a": "x*", "group_b": "y*"}
    command = [sys.executable, "-m", "papermill", str(catalogue.find("your_data")), "run.ipynb"]
    command += [word for pair in given.items() for word in ("-p", *pair)]
    return best_time(lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True))


def measure(job: Job, side: str, rows: int, seed: int) -> tuple[float, float]:
    """Seconds and megabytes; NaN where the data or R are not here."""
    try:
        inputs = job.make(np.random.default_rng(seed), rows)
    except FileNotFoundError:
        return np.nan, np.nan
    call, whose = job.ours if side == "library" else job.baseline, resource.RUSAGE_CHILDREN
    with tempfile.TemporaryDirectory() as folder:
        if side == "papermill":
            has_file = job.test not in ("from_null", "read")
            seconds = time_in_papermill(job, inputs, Path(folder)) if has_file else np.nan
        elif isinstance(call, str):
            seconds = time_in_r(call, inputs, Path(folder)) if shutil.which("Rscript") else np.nan
        else:
            seconds, whose = best_time(lambda: call(*inputs)), resource.RUSAGE_SELF
    return seconds, resource.getrusage(whose).ru_maxrss / MEGABYTE + 0 * seconds


def run(name: str, sides: list[str], scale: int, seed: int) -> dict[str, Any]:
    row: dict[str, Any] = {"job": name, "rows": JOBS[name].rows * scale}
    for side in sides:
        command = [sys.executable, __file__, name, "--child", "--sides", side]
        output = subprocess.check_output([*command, f"--scale={scale}", f"--seed={seed}"])
        row[f"{side} s"], row[f"{side} MB"] = json.loads(output)
    if "library" in sides and "baseline" in sides:
        row["speed-up"], row["target"] = row["baseline s"] / row["library s"], JOBS[name].target
        most_memory = {"7v8": row["baseline MB"] / 2, "airway": 1000 * scale}.get(name, np.inf)
        row["missed"] = row["speed-up"] < (row["target"] or 0) or row["library MB"] > most_memory
    print(f"{name} measured", file=sys.stderr)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--scale", type=int, default=1, help="multiply the number of rows")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: new")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        job = JOBS[given.jobs[0]]
        print(json.dumps(measure(job, given.sides[0], job.rows * given.scale, given.seed)))
        return 0
    table = pd.DataFrame(run(n, given.sides, given.scale, given.seed) for n in given.jobs or JOBS)
    print(f"Seed {given.seed}. Blank: no target, or not measured (needs R or DISCRETE_FDR_DATA).")
    print(
        table.to_string(
            index=False, na_rep="", float_format=lambda x: f"{x:.3g}" if x < 100 else f"{x:.0f}"
        )
    )
    return int("missed" in table and table.missed.any())


if __name__ == "__main__":
    sys.exit(main())
