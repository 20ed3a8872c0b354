"""The wire contract between cameras and clouds, and the code that is generated from it.

The names here are kept apart from the generated code, so that a scenario can be checked without loading protobuf.
"""

from pathlib import Path

PORT = 50051
RISK = "risk"
ALTERNET = "alternet"
CAPT_DR = "capt-dr"
MODELS = (RISK, ALTERNET, CAPT_DR)
SPLITS = ("raw", "shrink", "segment")
MAX_VOLUME_BYTES = 128 * 2**20
# Nodes pass this to `sys.setswitchinterval`. With the default of 0.005 s, a computing thread would stall their streams.
SWITCH_INTERVAL = 0.0005


def model_name_of(model: str | Path) -> str:
    """Return the name of a model that is given as a shipped model's name or as the path of an ONNX file."""
    return model if isinstance(model, str) else model.stem


def default_split(model: str) -> str:
    """Return a model's usual split. The graders need `shrink`, as the small picture of `segment` loses lesions."""
    return "segment" if model == RISK else "shrink"
