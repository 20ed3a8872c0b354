"""Checks each call's certificate, limits its holder's rate, and ends open calls that lose their standing."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from cryptography import x509
from grpc import StatusCode

from ..proto import stream
from ..security import SecurityError
from ..security.identity import Identity, Principal
from ..security.revocation import REVIEW_EVERY, CertificateVerifier
from .metrics import Metrics
from .store import Store, StoreError

MAX_STREAMS = 4  # of one certificate. A further one ends the oldest, which has usually died unnoticed
_NOTED_EVERY = 60  # seconds, for one refusal of one holder, so that the refused cannot fill the disk

log = logging.getLogger(__name__)


class RefusalError(Exception):
    def __init__(self, code: StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@dataclass(eq=False)
class _Visit:
    certificate: x509.Certificate
    limit: asyncio.Timeout
    lasting: bool
    refusal: RefusalError | None = None

    def end(self, code: StatusCode, reason: str) -> None:
        if not self.refusal:
            self.refusal = RefusalError(code, reason)
            self.limit.reschedule(0)


class Authorizer:
    def __init__(self, identity: Identity, store: Store, metrics: Metrics) -> None:
        self.keeper, self._store, self._metrics = CertificateVerifier(identity), store, metrics
        self._visits: dict[str, list[_Visit]] = defaultdict(list)
        self._allowances: dict[str, stream.TokenBucket] = defaultdict(stream.TokenBucket)
        self._noted: dict[tuple[str, StatusCode], float] = {}

    def count_message(self, principal: Principal) -> None:
        if self._allowances[principal.name].spend(time.monotonic()):
            raise RefusalError(StatusCode.RESOURCE_EXHAUSTED, f"more than {stream.MESSAGES_A_SECOND} messages a second")

    async def _refuse(self, context: Any, certificate: x509.Certificate, refusal: RefusalError) -> None:
        name, now = certificate.subject.rfc4514_string().removeprefix("CN="), time.monotonic()
        self._metrics.refusals.labels(refusal.code.name).inc()
        if now > self._noted.get((name, refusal.code), 0):
            self._noted[name, refusal.code] = now + _NOTED_EVERY
            log.warning("%s is refused: %s", name, refusal)
            with suppress(StoreError):
                await asyncio.to_thread(self._store.note, name, "refused", str(refusal))
        await context.abort(refusal.code, str(refusal))

    @asynccontextmanager
    async def visit(self, context: Any, *roles: str, lasting: bool = False) -> AsyncIterator[Principal]:
        """A RefusalError from inside becomes the call's status."""
        certificate = x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0])
        try:
            try:
                principal = self.keeper.admit(certificate, *roles)
            except SecurityError as error:
                raise RefusalError(StatusCode.PERMISSION_DENIED, str(error)) from None
            self.count_message(principal)
            visits, visit = self._visits[principal.name], _Visit(certificate, asyncio.timeout(None), lasting)
            visits.append(visit)
            for older in [one for one in visits if one.lasting][:-MAX_STREAMS]:
                older.end(StatusCode.RESOURCE_EXHAUSTED, f"more than {MAX_STREAMS} streams under one certificate")
            try:
                async with visit.limit:
                    yield principal
            except TimeoutError as error:
                raise visit.refusal or error from None
            finally:
                visits.remove(visit)
        except RefusalError as refusal:
            await self._refuse(context, certificate, refusal)
        except StoreError as error:
            log.error("%s", error)
            await context.abort(StatusCode.INTERNAL, str(error))

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_EVERY)
            self.keeper.refresh()
            for visit in (visit for visits in self._visits.values() for visit in visits):
                try:
                    self.keeper.require_standing(visit.certificate)
                except SecurityError as error:
                    visit.end(StatusCode.PERMISSION_DENIED, str(error))
