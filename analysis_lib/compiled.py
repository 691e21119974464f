"""How loops are compiled.

In the hottest loops an index is made unsigned, which spares numba its check for a negative one.
"""

from collections.abc import Callable
from functools import cache, partial
from inspect import getfile
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core.compiler import Compiler

from analysis_lib import collector

_jit: Callable[..., Callable] = partial(njit, error_model="numpy", no_cfunc_wrapper=True)

routine = _jit(forceinline=True, no_cpython_wrapper=True, _nrt=False)
"""For kernels to call. It makes no array, so it need not count references, which would add half to
the time of ranking."""
large = _jit(forceinline=False, no_cpython_wrapper=True, _nrt=False)
"""A routine that would take long to compile if it were copied into each caller."""
allocating = _jit(forceinline=False, no_cpython_wrapper=True, _nrt=True)
"""A large routine that makes or returns arrays."""


def kernel(function: Callable) -> Callable:
    """A loop for Python to call, on any thread. It is compiled once, and kept on disk."""
    # numba's cache watches only the kernel's own file, so its name tracks the files beside it.
    function.__qualname__ += f"_{_checksum(Path(getfile(function)).parent):x}"
    return _jit(cache=True, nogil=True, pipeline_class=_WithoutCollecting)(function)


class _WithoutCollecting(Compiler):
    def compile_extra(self, func: Callable) -> Any:
        with collector.paused():
            return super().compile_extra(func)


@cache
def _checksum(folder: Path) -> int:
    return crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))
