"""Describes the host, on any operating system."""

import platform
import re
from pathlib import Path

_CPUINFO = Path("/proc/cpuinfo")


def processor() -> str:
    """Return the model name of the CPU, or its architecture where the system gives no name."""
    if _CPUINFO.exists() and (match := re.search(r"model name\s*: (.*)", _CPUINFO.read_text())):
        return match[1]
    return platform.machine()
