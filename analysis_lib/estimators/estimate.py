"""What an estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from analysis_lib.arrays import Bools, Floats


@dataclass(frozen=True)
class Estimate:
    """Arrays have one entry per cell. Whatever the method does not define is None."""

    pi0: float
    qvalue: Floats | None = None
    lfdr: Floats | None = None
    find_effect: Callable[[], Floats] | None = None
    """Computed on request, since it costs as much as the fit."""
    rejects: Callable[[float], Bools] | None = None
    """For a procedure that has no q-values."""
    converged: bool = True
    iterations: int = 0
    fit: Any = None
    """The method's own fitted model."""

    @cached_property
    def effect(self) -> Floats | None:
        return None if self.find_effect is None else self.find_effect()
