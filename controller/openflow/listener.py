"""Accepts OpenFlow connections over mutual TLS.

OS-Ken's own listener would do the handshake in its accepting thread, share one TLS object between two threads, and
accept any certificate of the CA. So TLS is terminated here, and OS-Ken gets one end of a socket pair.
"""

import asyncio
import logging
import socket
import threading
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Any

from cryptography import x509
from os_ken.controller.controller import Datapath

from ...security import SecurityError
from ...security.identity import Identity
from ...security.revocation import REVOCATION_CHECK_INTERVAL, CertificateVerifier

# These times are in seconds.
_ECHO_INTERVAL = 1.0
_IDLE_TIMEOUT = 3.0  # A connection is closed if its switch sends nothing for this long.
_CERTIFICATE_CHECK_INTERVAL = 4 * REVOCATION_CHECK_INTERVAL

_MAX_UNANSWERED_ECHOES = 60  # A busy switch answers late. OS-Ken sends no echo requests at all unless this is set.

log = logging.getLogger(__name__)


class _PairedSocket(socket.socket):
    def setsockopt(self, *_: Any) -> None:
        """Ignore the TCP option that OS-Ken sets, which a Unix socket lacks."""


def _close_datapath(datapath: Any) -> None:
    """Report the disconnection, which OS-Ken does not, and wake its sending thread so that it ends."""
    datapath.close()
    datapath.send(b"")


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, timeout: float | None = None) -> None:
    """Copy bytes until either side has closed, or the source has sent nothing for `timeout` seconds."""
    with suppress(OSError):  # This includes TimeoutError.
        while data := await asyncio.wait_for(source.read(2**16), timeout):
            sink.write(data)
            await sink.drain()


class Listener:
    """Authenticates the scenario's switches, and proxies each connection to OS-Ken."""

    def __init__(self, server_socket: socket.socket, identity: Identity, switches: Collection[str]) -> None:
        self._server_socket = server_socket
        self._switches = switches
        self._tls_context = identity.tls_context(server=True)
        self._verifier = CertificateVerifier(identity)

    async def _proxy(
        self,
        name: str,
        certificate: x509.Certificate,
        from_switch: asyncio.StreamReader,
        to_switch: asyncio.StreamWriter,
    ) -> None:
        our_end, app_end = socket.socketpair()
        from_app, to_app = await asyncio.open_connection(sock=our_end)
        datapath = await asyncio.to_thread(Datapath, _PairedSocket(fileno=app_end.detach()), (name, 0))
        datapath.echo_request_interval = _ECHO_INTERVAL
        datapath.max_unreplied_echo_requests = _MAX_UNANSWERED_ECHOES
        threading.Thread(target=datapath.serve, daemon=True).start()
        copy_tasks = [
            asyncio.create_task(_copy(from_switch, to_app, _IDLE_TIMEOUT)),
            asyncio.create_task(_copy(from_app, to_switch)),
        ]
        try:
            while True:
                finished, _ = await asyncio.wait(
                    copy_tasks, timeout=_CERTIFICATE_CHECK_INTERVAL, return_when=asyncio.FIRST_COMPLETED
                )
                if finished:
                    break
                self._verifier.admit(certificate)
        finally:
            for task in copy_tasks:
                task.cancel()
            to_app.close()
            await asyncio.to_thread(_close_datapath, datapath)

    async def _on_connection(self, from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter) -> None:
        certificate = x509.load_der_x509_certificate(to_switch.get_extra_info("ssl_object").getpeercert(True))
        try:
            with closing(to_switch):
                name = self._verifier.admit(certificate, "switch").name
                if name not in self._switches:
                    raise SecurityError(f"the scenario has no switch {name}")
                await self._proxy(name, certificate, from_switch, to_switch)
        except SecurityError as error:
            log.warning("a switch is refused: %s", error)

    def serve(self) -> None:
        """Accept connections until the process ends."""

        async def main() -> None:
            server = await asyncio.start_server(self._on_connection, sock=self._server_socket, ssl=self._tls_context)
            await server.serve_forever()

        asyncio.run(main())
