"""The machine that this runs on, whatever its system."""

import platform
import re
from pathlib import Path


def processor() -> str:
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text() if described.exists() else "")
    return name[1] if name else platform.machine()
