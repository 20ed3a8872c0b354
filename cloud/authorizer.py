"""Checks each call's certificate, limits its message rate, and ends open calls whose certificate is no longer valid."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from cryptography import x509
from grpc import StatusCode

from ..proto import stream
from ..security import SecurityError
from ..security.identity import Identity, Principal
from ..security.revocation import REVOCATION_CHECK_INTERVAL, CertificateVerifier
from .metrics import Metrics
from .store import Store, StoreError

# A certificate may have this many streams open. One more ends the oldest, which has usually died unnoticed.
MAX_STREAMS = 4
# Refusals of one peer with one status are logged this many seconds apart, so that a refused peer cannot fill the disk.
_REFUSAL_LOG_INTERVAL = 60

log = logging.getLogger(__name__)


class RefusalError(Exception):
    """Ends a call with a gRPC status, when it is raised inside `Authorizer.authorize`."""

    def __init__(self, code: StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@dataclass(eq=False)
class _OpenCall:
    certificate: x509.Certificate
    streaming: bool
    timeout: asyncio.Timeout  # This has no deadline until the call must end.
    refusal: RefusalError | None = None

    def end(self, code: StatusCode, reason: str) -> None:
        if not self.refusal:
            self.refusal = RefusalError(code, reason)
            self.timeout.reschedule(0)


class Authorizer:
    """The access control of one cloud, which every gRPC method goes through."""

    def __init__(self, identity: Identity, store: Store, metrics: Metrics) -> None:
        self.verifier = CertificateVerifier(identity)
        self._store = store
        self._metrics = metrics
        self._open_calls: dict[str, list[_OpenCall]] = defaultdict(list)
        self._token_buckets: dict[str, stream.TokenBucket] = defaultdict(stream.TokenBucket)
        self._next_log_at: dict[tuple[str, StatusCode], float] = {}

    def count_message(self, principal: Principal) -> None:
        """Raise RefusalError if this message takes its sender over the rate limit."""
        if self._token_buckets[principal.name].consume(time.monotonic()):
            reason = f"more than {stream.MESSAGES_PER_SECOND} messages a second"
            raise RefusalError(StatusCode.RESOURCE_EXHAUSTED, reason)

    @asynccontextmanager
    async def authorize(self, context: Any, *roles: str, streaming: bool = False) -> AsyncIterator[Principal]:
        """Admit a caller who has one of the roles, and yield who it is. A `streaming` call counts towards MAX_STREAMS.

        A RefusalError or a StoreError from the body becomes the call's status.
        """
        certificate = x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0])
        try:
            principal = self._admit(certificate, *roles)
            call = _OpenCall(certificate, streaming, asyncio.timeout(None))
            open_calls = self._open_calls[principal.name]
            open_calls.append(call)
            streams = [other for other in open_calls if other.streaming]
            for oldest in streams[:-MAX_STREAMS]:
                oldest.end(StatusCode.RESOURCE_EXHAUSTED, f"more than {MAX_STREAMS} streams under one certificate")
            try:
                async with call.timeout:
                    yield principal
            except TimeoutError as error:
                raise call.refusal or error from None
            finally:
                open_calls.remove(call)
        except RefusalError as refusal:
            await self._refuse(context, certificate, refusal)
        except StoreError as error:
            log.error("%s", error)
            await context.abort(StatusCode.INTERNAL, str(error))

    async def recheck_open_calls(self) -> None:
        """End each call whose certificate expires or is revoked, until the task is cancelled."""
        while True:
            await asyncio.sleep(REVOCATION_CHECK_INTERVAL)
            self.verifier.refresh()
            for call in chain.from_iterable(self._open_calls.values()):
                try:
                    self.verifier.require_valid(call.certificate)
                except SecurityError as error:
                    call.end(StatusCode.PERMISSION_DENIED, str(error))

    def _admit(self, certificate: x509.Certificate, *roles: str) -> Principal:
        try:
            principal = self.verifier.admit(certificate, *roles)
        except SecurityError as error:
            raise RefusalError(StatusCode.PERMISSION_DENIED, str(error)) from None
        self.count_message(principal)
        return principal

    async def _refuse(self, context: Any, certificate: x509.Certificate, refusal: RefusalError) -> None:
        name = certificate.subject.rfc4514_string().removeprefix("CN=")
        now = time.monotonic()
        self._metrics.refusals.labels(refusal.code.name).inc()
        if now > self._next_log_at.get((name, refusal.code), 0):
            self._next_log_at[name, refusal.code] = now + _REFUSAL_LOG_INTERVAL
            log.warning("%s is refused: %s", name, refusal)
            with suppress(StoreError):
                await asyncio.to_thread(self._store.append_audit, name, "refused", str(refusal))
        await context.abort(refusal.code, str(refusal))
