"""The backend of real packets: its control plane, nodes and traffic, inside the sandbox."""

import sys

from ...common.errors import HostError

if sys.platform != "linux":  # before its modules fail to import
    raise HostError("the emulator needs Linux; the twin runs anywhere: add `--backend simulate`")
