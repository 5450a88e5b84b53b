"""Closed-form upper bounds, each with its assumptions. Importing a module here registers its rules."""

from radcomp.bounds import paper
from radcomp.bounds.rules import Bound, applicable
from radcomp.bounds.sample import Sample

__all__ = ["Bound", "Sample", "applicable", "paper"]
