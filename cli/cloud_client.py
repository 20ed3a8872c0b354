"""Calls a standalone cloud for `records` and `model`. They import this module only when they run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc

from ..common.addresses import Address
from ..common.errors import HostError, InputError
from ..proto import PORT, calls
from ..proto.pinning import certificate_to_pin
from ..security import SecurityError
from ..security.identity import Identity, require_current
from ..security.revocation import RevocationList


@contextmanager
def connect(target: str, identity: Identity) -> Iterator[Callable[[str], Any]]:
    """Open a channel to a cloud and yield its methods. A failed call becomes a `HostError` or an `InputError`."""
    require_current(identity.certificate)
    address = str(Address.parse(target, PORT))
    revocations = RevocationList(identity)
    try:
        pinned = asyncio.run(certificate_to_pin(address, identity, revocations))
    except (OSError, SecurityError) as error:
        raise HostError(f"{target}: {str(error) or 'the TLS handshake timed out'}") from None
    try:
        with calls.open_channel(address, identity, grpc, pinned) as channel:
            yield partial(calls.caller, channel)
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            raise HostError(f"{target}: this cloud runs an older opticnerve; upgrade it first") from None
        message = f"{target}: {calls.trouble_of(error)}"
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL):
            raise HostError(message) from None
        raise InputError(message) from None
