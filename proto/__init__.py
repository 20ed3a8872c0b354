from pathlib import Path

# These are here so that a scenario can be checked without loading protobuf.
PORT = 50051
RISK, ALTERNET, CAPT_DR = MODELS = ("risk", "alternet", "capt-dr")
SPLITS = ("raw", "shrink", "segment")
MAX_VOLUME_BYTES = 128 * 2**20
SWITCH_INTERVAL = 0.0005  # seconds; with Python's 0.005, a computing thread would hold up a node's streams


def name_of(model: str | Path) -> str:
    """A shipped model's name, or an ONNX file's path."""
    return model if isinstance(model, str) else model.stem


def default_split(model: str) -> str:
    """Lesions are lost in the small picture that `segment` sends."""
    return "segment" if model == RISK else "shrink"
