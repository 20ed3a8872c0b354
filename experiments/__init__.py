"""Scenarios and their runs. These names are the public Python interface; see docs/experiments.md."""

from .interface import change, load, read, run
from .stored import Results

__all__ = ["Results", "change", "load", "read", "run"]
