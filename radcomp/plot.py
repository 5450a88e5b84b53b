"""Plots of sweeps and estimates. Each draws on ``ax``, or on a new figure, and returns the matplotlib axes."""

from radcomp.report.estimate_plots import draws, running, witness
from radcomp.report.sweep_plots import sweep, tightness

__all__ = ["draws", "running", "sweep", "tightness", "witness"]
