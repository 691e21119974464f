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
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from analysis_lib import collector


class _WithoutCollecting(Compiler):
    def compile_extra(self, func: Callable) -> Any:
        with collector.paused():
            return super().compile_extra(func)


class _ForLinking(Compiler):
    """Stops short of machine code, which only a kernel needs.

    numba would optimise and assemble a routine, and again with each of its callers, and theirs.
    That would add a quarter to the time of compiling.
    """

    def compile_extra(self, func: Callable) -> Any:
        context, self.state.flags.no_compile = self.state.targetctx, True
        self.state.library = _Unassembled(context.codegen(), func.__qualname__)
        result = super().compile_extra(func)
        key = result.fndesc.__sizeof__  # numba knows a routine by a built-in, which it never calls
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _Unassembled(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


_jit: Callable[..., Callable] = partial(njit, error_model="numpy", no_cfunc_wrapper=True)
_linked = partial(_jit, no_cpython_wrapper=True, pipeline_class=_ForLinking)

routine = _linked(forceinline=True, _nrt=False)
"""For kernels to call. It makes no array, so it need not count references, which would add half to
the time of ranking."""
allocating = _linked(forceinline=False, _nrt=True)
"""A routine that makes or returns arrays."""


def kernel(function: Callable) -> Callable:
    """A loop for Python to call, on any thread. It is compiled once, and kept on disk."""
    # numba's cache watches only the kernel's own file, so its name tracks the files beside it.
    function.__qualname__ += f"_{_checksum(Path(getfile(function)).parent):x}"
    return _jit(cache=True, nogil=True, pipeline_class=_WithoutCollecting)(function)


@cache
def _checksum(folder: Path) -> int:
    return crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))
