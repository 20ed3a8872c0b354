# These are here so that a scenario can be checked without loading protobuf.
PORT = 50051
RISK, ALTERNET, CAPT_DR = MODELS = ("risk", "alternet", "capt-dr")
PSEUDONYM_BYTES = 16
MAX_VOLUME_BYTES = 128 * 2**20


def default_split(model: str) -> str:
    """Lesions are lost in the small picture that `segment` sends."""
    return "segment" if model == RISK else "shrink"
