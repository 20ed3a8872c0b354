"""Keeps the sizes of payloads on disk, so that later runs and other processes need not run the models again.

An entry is named after a digest of all that the sizes depend on. It holds three numbers, and nothing of the photograph.
"""

import hashlib
import json
import platform
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

from ... import cloud, edge, proto, retina
from .. import payloads

_LOCK_TIMEOUT = 30  # seconds
_LIBRARIES = (
    "numpy",
    "onnxruntime",
    "opencv-python-headless",
    "pillow",
    "protobuf",
    "pydicom",
    "scikit-image",
    "scipy",
)


class Payload(NamedTuple):
    """The sizes in bytes of one upload and of its answer."""

    up: int  # This leaves out the patient's values, and is 0 if the camera rejects the photograph.
    down: int = 0  # This leaves out the request's number.
    graded: bool = False


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _pipeline_digest() -> str:
    """Return a digest of the code, the shipped models and the libraries that make payloads, and of this machine."""
    files = [Path(payloads.__file__), Path(__file__).with_name("payloads.py")]
    for package in (cloud, edge, proto, retina):
        folder = Path(package.__path__[0])
        files += sorted(folder.rglob("*.py")) + sorted(folder.rglob("*.onnx"))
    # Another processor may round differently, and a home folder can be shared among machines.
    parts = [platform.node(), *map(version, _LIBRARIES), *map(file_digest, files)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _read(entry: Path) -> Payload | None:
    with suppress(OSError, ValueError, TypeError):  # A missing or damaged entry is made again.
        return Payload(*json.loads(entry.read_bytes()))
    return None


def cached(content: tuple[object, ...], measure: Callable[[], Payload]) -> Payload:
    """Return the sizes that are stored for that content, or else measure and store them.

    If another process is measuring them, wait for it. A run does not need the cache, so it may be unwritable.
    """
    folder = platformdirs.user_cache_path("opticnerve") / "payload-sizes"
    entry = folder / hashlib.sha256(repr((_pipeline_digest(), *content)).encode()).hexdigest()
    if payload := _read(entry):
        return payload
    with ExitStack() as stack:
        with suppress(OSError):  # This includes a wait that has timed out.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "locks" / entry.name[:2], timeout=_LOCK_TIMEOUT))
        if payload := _read(entry):
            return payload
        payload = measure()
        with suppress(OSError):
            entry.write_text(json.dumps(payload))  # A part of this is not valid JSON, and so is never taken for it.
        return payload
