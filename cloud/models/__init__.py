"""The cardiovascular-risk and retinopathy networks, their inputs, their runtimes and their explanations."""

from pathlib import Path

from ...common.errors import InputError

WEIGHTS = Path(__file__).parent / "weights" / "risk.onnx"  # the other shipped models are beside it


class ModelError(InputError):
    """A model cannot be served. The message says why."""
