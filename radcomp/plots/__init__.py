"""Figures of estimates and sweeps."""
