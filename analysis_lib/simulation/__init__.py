"""Simulation studies with known truth."""

from analysis_lib.simulation.designs import Design
from analysis_lib.simulation.study import simulate, summarise

__all__ = ["Design", "simulate", "summarise"]
