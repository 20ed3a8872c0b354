"""A cloud on its own."""

import logging
from collections.abc import Callable
from pathlib import Path

import cv2
import loky
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from ...common.addresses import Address
from ...common.errors import InputError
from ...common.signals import stop_signal
from ...proto import channels
from ...proto.wire_pb2_grpc import add_ModelsServicer_to_server
from ...security.identity import REVOKED, Identity
from ...security.private_files import create_and_check_empty, lock
from ...security.state_checks import remember_location, require_current_revocations, require_usual_location
from ..catalogue import Catalogue
from ..registry import Registry
from ..server import Cloud
from ..store import STORE_FILE, Store
from ..workers import Workers
from .model_validation import Examiner

_GRACE = 8  # seconds; container engines wait ten

log = logging.getLogger(__name__)


async def serve(
    identity: Identity,
    state: Path,
    address: Address,
    metrics: Address | None,
    validation: Path | None,
    workers: int | None,
    device: str,
    on_ready: Callable[[str], None],
) -> None:
    """Until a signal comes."""
    told = stop_signal()
    catalogue = Catalogue(device)  # first, so that a missing GPU leaves no new store behind
    require_usual_location(state, identity, "store", STORE_FILE)
    if not create_and_check_empty(state) and not (state / STORE_FILE).exists():
        raise InputError(f"{state} holds something other than a cloud's state; choose another --state")
    lock(state, "cloud")
    cv2.setNumThreads(1)
    store = Store(state / STORE_FILE, identity)
    # An installed model may run on the CPU where the last one ran on a GPU, so the size of a batch can change.
    working = Workers(catalogue, store, workers or loky.cpu_count(), lambda: catalogue.runtime.largest_batch)
    cloud = Cloud(identity, store, working)
    remember_location(state, identity)
    cloud.authorizer.verifier.keep_copy(state / REVOKED)
    cloud.authorizer.verifier.require_valid(identity.certificate)
    require_current_revocations(state, identity, cloud.authorizer.verifier)
    registry = Registry(state / "models", catalogue, cloud.authorizer, store, Examiner(validation, catalogue.segmenter))
    add_ModelsServicer_to_server(registry, cloud.server)
    health_pb2_grpc.add_HealthServicer_to_server(checks := health.aio.HealthServicer(), cloud.server)
    for service in channels.SERVICES:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*channels.SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], cloud.server
    )
    where = ""
    if metrics:
        metrics.listen("--metrics").close()
        exporter, _ = start_http_server(metrics.port, metrics.host, cloud.metrics.registry)
        where = f", with metrics at http://{metrics._replace(port=exporter.server_port)}/metrics"
    address.listen("--listen").close()  # gRPC would not say why it cannot
    address = address._replace(port=await cloud.listen(str(address)))
    store.append_audit(
        identity.principal.name, "start", " ".join(f"{name}@{one.version}" for name, one in catalogue.entries.items())
    )
    on_ready(f"{identity.principal.name} is listening on {address}{where} ({catalogue.runtime.name})")
    await told
    await checks.enter_graceful_shutdown()
    await cloud.stop(_GRACE)
    store.append_audit(identity.principal.name, "stop", "")
    log.info("the audit log ends with entry %d, %s", *store.audit_head())
    store.close()
