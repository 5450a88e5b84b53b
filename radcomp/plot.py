"""Plots of sweeps and estimates. Each draws on ``ax``, or on a new figure, and returns the matplotlib axes."""

from radcomp.plots.estimates import draws, running, witness
from radcomp.plots.heat_map import tightness
from radcomp.plots.sweeps import ratio, sweep

__all__ = ["draws", "ratio", "running", "sweep", "tightness", "witness"]
