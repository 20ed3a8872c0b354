"""Keeps a client from talking to a cloud whose certificate was revoked.

gRPC's Python client neither reads a list of revoked certificates nor shows the server's certificate. So the client
fetches the certificate in a TLS handshake of its own, checks it, and then has gRPC trust that certificate alone.
"""

import asyncio

from cryptography import x509

from ..security.identity import Identity
from ..security.revocation import RevocationList

_HANDSHAKE_TIMEOUT = 20  # seconds


async def certificate_to_pin(target: str, identity: Identity, revocations: RevocationList) -> x509.Certificate | None:
    """Return the cloud's certificate, or None if nothing is revoked, as no pin is needed then.

    Raise SecurityError if it was revoked, and OSError if the handshake fails.
    """
    revocations.refresh()
    if not revocations.revoked:
        return None
    context = identity.tls_context(server=False)
    context.check_hostname = False  # gRPC checks the name, on the connection that carries the calls.
    context.set_alpn_protocols(["h2"])
    host, _, port = target.rpartition(":")
    async with asyncio.timeout(_HANDSHAKE_TIMEOUT):
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol, host.strip("[]"), int(port), ssl=context
        )
    der = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    certificate = x509.load_der_x509_certificate(der)
    transport.abort()
    revocations.require_valid(certificate)
    return certificate
