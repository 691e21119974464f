"""What an estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from analysis_lib.arrays import Bools, Floats


@dataclass(frozen=True)
class Estimate:
    """Arrays have one entry per cell. Whatever the method does not define is None."""

    pi0: float
    qvalue: Floats | None = None
    lfdr: Floats | None = None
    effect: Floats | None = None
    rejects: Callable[[float], Bools] | None = None
    """For a procedure that has no q-values."""
    converged: bool = True
    iterations: int = 0
    fit: Any = None
    """The method's own fitted model."""
