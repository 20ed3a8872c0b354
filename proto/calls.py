"""Calls and their handlers, made from the contract's own description, always over mutual TLS."""

from collections.abc import Callable, Mapping
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from ..security.identity import AUTHORITY, CERTIFICATE, KEY, Identity
from . import stream
from .wire_pb2 import DESCRIPTOR

SERVICES = [service.full_name for service in DESCRIPTOR.services_by_name.values()]
_METHODS = {method.name: method for service in DESCRIPTOR.services_by_name.values() for method in service.methods}
_CLIENT_OPTIONS = (
    *stream.GRPC_OPTIONS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old one's connection, or its back-off
    ("grpc.service_config_disable_resolution", 1),
)


def _pem(identity: Identity) -> list[bytes]:
    return [(identity.folder / name).read_bytes() for name in (AUTHORITY, KEY, CERTIFICATE)]


def server_credentials(identity: Identity) -> grpc.ServerCredentials:
    authority, key, certificate = _pem(identity)
    return grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)


def open_channel(target: str, identity: Identity, kind: Any = grpc.aio, pinned: x509.Certificate | None = None) -> Any:
    """`kind` is `grpc.aio`, or `grpc` for calls that block. With `pinned`, the server must hold that certificate."""
    trusted, key, certificate = _pem(identity)
    if pinned:
        trusted = pinned.public_bytes(Encoding.PEM)
    credentials = grpc.ssl_channel_credentials(trusted, key, certificate)
    return kind.secure_channel(f"dns:///{target}", credentials, _CLIENT_OPTIONS)


def _shape(method: MethodDescriptor) -> str:
    return "_".join("stream" if many else "unary" for many in (method.client_streaming, method.server_streaming))


def caller(channel: Any, name: str) -> Any:
    method = _METHODS[name]
    asked, answered = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
    path = f"/{method.containing_service.full_name}/{name}"
    return getattr(channel, _shape(method))(path, asked.SerializeToString, answered.FromString)


def handlers(behaviours: Mapping[str, Callable[..., Any]]) -> list[grpc.GenericRpcHandler]:
    made = []
    for name, behaviour in behaviours.items():
        method = _METHODS[name]
        asked, answered = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
        handler = getattr(grpc, f"{_shape(method)}_rpc_method_handler")(
            behaviour, asked.FromString, answered.SerializeToString
        )
        made.append(grpc.method_handlers_generic_handler(method.containing_service.full_name, {name: handler}))
    return made


def trouble_of(error: grpc.RpcError) -> str:
    """Without the words that gRPC puts before a failure to connect."""
    return str(error.details()).rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
