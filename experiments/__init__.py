"""Scenarios and their runs. These names are the public Python interface; see docs/experiments.md."""

from .api import change, load, read, run
from .results.reader import Results

__all__ = ["Results", "change", "load", "read", "run"]
