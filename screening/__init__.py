"""Runs the edge and cloud pipelines on local files, with no network."""

from .assessing import assess
from .segmenting import segment

__all__ = ["assess", "segment"]
