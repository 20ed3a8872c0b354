"""Scenarios and their runs. These names are the public Python interface; see docs/python.md."""

from .interface import change, load, read, run
from .stored import Results

__all__ = ["Results", "change", "load", "read", "run"]
