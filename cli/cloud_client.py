"""Calls a standalone cloud for `records` and `model`. They import this module only when they run."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import grpc

from ..common.addresses import Address
from ..common.errors import HostError, InputError
from ..proto import PORT, channels
from ..proto.pinning import certificate_to_pin
from ..proto.wire_pb2_grpc import ModelsStub, ScreeningStub
from ..security import SecurityError
from ..security.identity import Identity, require_unexpired
from ..security.revocation import RevocationList


class CloudStubs(NamedTuple):
    """The two services of a cloud."""

    screening: ScreeningStub
    models: ModelsStub


@contextmanager
def connect(target: str, identity: Identity) -> Iterator[CloudStubs]:
    """Open a channel to a cloud and yield its stubs. A failed call becomes a `HostError` or an `InputError`."""
    require_unexpired(identity.certificate)
    address = str(Address.parse(target, PORT))
    revocations = RevocationList(identity)
    try:
        pinned = asyncio.run(certificate_to_pin(address, identity, revocations))
    except (OSError, SecurityError) as error:
        raise HostError(f"{target}: {str(error) or 'the TLS handshake timed out'}") from None
    try:
        with channels.open_blocking_channel(address, identity, pinned) as channel:
            yield CloudStubs(ScreeningStub(channel), ModelsStub(channel))
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            raise HostError(f"{target}: this cloud runs an older opticnerve; upgrade it first") from None
        message = f"{target}: {channels.describe_error(error)}"
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL):
            raise HostError(message) from None
        raise InputError(message) from None
