"""`compiled.py` leans on numba's inner workings, so a new numba should fail here first."""

import subprocess
import sys

ROUTINES = """
import numpy as np
from analysis_lib.compiled import allocating, routine

@routine
def scaled(x):
    if x < 0:
        raise ValueError("negative")
    return FACTOR * x

@allocating
def all_scaled(values):
    found = np.empty(len(values))
    for i, x in enumerate(values):
        found[i] = scaled(x) + scaled(i)  # compiled for floats and for integers
    return found
"""
KERNEL = """
import sys
import numpy as np
from analysis_lib.compiled import kernel
from routines import all_scaled

@kernel
def last(values):
    return all_scaled(values)[-1]

try:
    print(last(np.array(sys.argv[1:], float)), "loaded" if last.stats.cache_hits else "compiled")
except ValueError as error:
    print(error)
"""


def test_a_kernel_is_kept_on_disk_until_a_file_beside_it_changes(tmp_path):
    def run(factor, *values):
        (tmp_path / "routines.py").write_text(ROUTINES.replace("FACTOR", factor))
        command = [sys.executable, "-B", str(tmp_path / "kernel.py"), *values]
        return subprocess.check_output(command, text=True).strip()

    (tmp_path / "kernel.py").write_text(KERNEL)
    assert run("2", "0", "1.5") == "5.0 compiled"
    assert run("2", "0", "0", "3") == "10.0 loaded"
    assert run("2", "-1") == "negative"
    assert run("3", "0", "1.5") == "7.5 compiled"
