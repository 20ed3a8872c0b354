"""The backend that sends real packets. It runs the control plane, the nodes and the traffic inside the sandbox."""

import sys

from ...common.errors import HostError

if sys.platform != "linux":  # This must come before any of its modules fails to import.
    raise HostError("the emulator needs Linux; the twin runs anywhere: add `--backend simulate`")
