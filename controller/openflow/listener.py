"""OpenFlow over mutual TLS.

OS-Ken's own would shake hands in its accepting thread, share one TLS object between two threads, and let in any
certificate of the authority. So TLS ends here, and OS-Ken gets one end of a socket pair.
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
from ...security.revocation import REVIEW_EVERY, CertificateVerifier

_ECHO_INTERVAL = 1.0  # seconds
_SILENCE_TIMEOUT = 3.0  # seconds without any message from a switch, after which its connection is closed
_MAX_UNANSWERED_ECHOES = 60  # a busy switch answers late; OS-Ken sends no echoes at all unless this is set

log = logging.getLogger(__name__)


class _Paired(socket.socket):
    def setsockopt(self, *_: Any) -> None:
        """OS-Ken sets an option of TCP's."""


def _retire(datapath: Any) -> None:
    """OS-Ken tells no one that a switch has gone, and its sending thread ends only once it has something to send."""
    datapath.close()
    datapath.send(b"")


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, timeout: float | None = None) -> None:
    """Return when either side has closed, or the source has said nothing for `timeout` seconds."""
    with suppress(OSError):  # which includes TimeoutError
        while data := await asyncio.wait_for(source.read(2**16), timeout):
            sink.write(data)
            await sink.drain()


class Listener:
    def __init__(self, listening: socket.socket, identity: Identity, switches: Collection[str]) -> None:
        self._listening, self._switches = listening, switches
        self._context, self._keeper = identity.tls_context(server=True), CertificateVerifier(identity)

    async def _carry(
        self,
        name: str,
        certificate: x509.Certificate,
        from_switch: asyncio.StreamReader,
        to_switch: asyncio.StreamWriter,
    ) -> None:
        ours, theirs = socket.socketpair()
        from_app, to_app = await asyncio.open_connection(sock=ours)
        datapath = await asyncio.to_thread(Datapath, _Paired(fileno=theirs.detach()), (name, 0))
        datapath.echo_request_interval = _ECHO_INTERVAL
        datapath.max_unreplied_echo_requests = _MAX_UNANSWERED_ECHOES
        threading.Thread(target=datapath.serve, daemon=True).start()
        copying = [
            asyncio.create_task(_copy(from_switch, to_app, _SILENCE_TIMEOUT)),
            asyncio.create_task(_copy(from_app, to_switch)),
        ]
        try:
            while not (await asyncio.wait(copying, timeout=4 * REVIEW_EVERY, return_when=asyncio.FIRST_COMPLETED))[0]:
                self._keeper.admit(certificate)
        finally:
            for task in copying:
                task.cancel()
            to_app.close()
            await asyncio.to_thread(_retire, datapath)

    async def _connected(self, from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter) -> None:
        certificate = x509.load_der_x509_certificate(to_switch.get_extra_info("ssl_object").getpeercert(True))
        try:
            with closing(to_switch):
                if (name := self._keeper.admit(certificate, "switch").name) not in self._switches:
                    raise SecurityError(f"the scenario has no switch {name}")
                await self._carry(name, certificate, from_switch, to_switch)
        except SecurityError as error:
            log.warning("a switch is refused: %s", error)

    def serve(self) -> None:
        async def main() -> None:
            await (await asyncio.start_server(self._connected, sock=self._listening, ssl=self._context)).serve_forever()

        asyncio.run(main())
