"""Decides who is let in, and stays in, as the list of revoked certificates changes."""

import logging
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from . import TrustError
from .identity import REVOKED, Holder, Identity, holder_of, require_current

REVIEW_EVERY = 0.25  # seconds, for connections that are open

log = logging.getLogger(__name__)


def read_revoked(path: Path, authority: x509.Certificate) -> frozenset[int]:
    key = authority.public_key()
    try:
        listed = x509.load_pem_x509_crl(path.read_bytes())
    except ValueError:
        raise TrustError(f"{path} is not a list of revoked certificates") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and listed.is_signature_valid(key)):
        raise TrustError(f"{path} was not signed by this authority")
    return frozenset(entry.serial_number for entry in listed)


class Doorkeeper:
    """TLS has checked a certificate's chain by the time it is shown here. gRPC's knows nothing of revocation."""

    def __init__(self, identity: Identity) -> None:
        self.authority, self._path = identity.authority, identity.folder / REVOKED
        self._seen: tuple[int, ...] = ()
        self.revoked = read_revoked(self._path, self.authority)
        self.admit(identity.certificate)

    def refresh(self) -> None:
        """A revocation is never taken back, so an older or damaged list lets no one in."""
        status = self._path.stat() if self._path.exists() else None
        if (now := (status.st_ino, status.st_ctime_ns, status.st_size) if status else (0,)) != self._seen:
            self._seen = now
            try:
                self.revoked |= read_revoked(self._path, self.authority)
            except (TrustError, OSError) as error:
                log.error("the last list of revoked certificates still holds: %s", error)

    def require_standing(self, certificate: x509.Certificate) -> None:
        if certificate.serial_number in self.revoked:
            raise TrustError(f"the certificate of {holder_of(certificate).name} was revoked")
        require_current(certificate)

    def admit(self, certificate: x509.Certificate, *roles: str) -> Holder:
        self.refresh()
        self.require_standing(certificate)
        if (holder := holder_of(certificate)).role not in (roles or (holder.role,)):
            raise TrustError(f"{holder.name} has the role {holder.role}, and this needs {' or '.join(roles)}")
        return holder
