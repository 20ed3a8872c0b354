"""Opens gRPC channels and provides a server's credentials, always with mutual TLS."""

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ..security.identity import AUTHORITY, CERTIFICATE, KEY, Identity
from . import stream
from .wire_pb2 import DESCRIPTOR

SERVICES = [service.full_name for service in DESCRIPTOR.services_by_name.values()]
_CLIENT_OPTIONS = (
    *stream.GRPC_OPTIONS,
    ("grpc.enable_http_proxy", 0),
    # Without its own pool, a new channel would inherit the previous one's connection, or its backoff.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
)


def _read_pem_files(identity: Identity) -> list[bytes]:
    return [(identity.folder / name).read_bytes() for name in (AUTHORITY, KEY, CERTIFICATE)]


def server_credentials(identity: Identity) -> grpc.ServerCredentials:
    """Return credentials that require each client to present a certificate from the same authority."""
    authority, key, certificate = _read_pem_files(identity)
    return grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)


def _client_credentials(identity: Identity, pinned: x509.Certificate | None) -> grpc.ChannelCredentials:
    trusted, key, certificate = _read_pem_files(identity)
    if pinned:
        trusted = pinned.public_bytes(Encoding.PEM)
    return grpc.ssl_channel_credentials(trusted, key, certificate)


def open_channel(target: str, identity: Identity, pinned: x509.Certificate | None = None) -> grpc.aio.Channel:
    """Open a channel for asyncio. With `pinned`, the server must present that certificate."""
    return grpc.aio.secure_channel(f"dns:///{target}", _client_credentials(identity, pinned), _CLIENT_OPTIONS)


def open_blocking_channel(target: str, identity: Identity, pinned: x509.Certificate | None = None) -> grpc.Channel:
    """Open a channel whose calls block. With `pinned`, the server must present that certificate."""
    return grpc.secure_channel(f"dns:///{target}", _client_credentials(identity, pinned), _CLIENT_OPTIONS)


def describe_error(error: grpc.RpcError | grpc.aio.AioRpcError) -> str:
    """Return why a call failed, without the preamble that gRPC puts before a failure to connect."""
    return str(error.details()).rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
