"""Decides who is let in, and stays in, as the list of revoked certificates changes."""

import logging
import os
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from . import SecurityError
from .identity import (
    AUTHORITY,
    AUTHORITY_KEY,
    REVOKED,
    Identity,
    Principal,
    principal_of,
    read_certificate,
    require_current,
)
from .private_files import write_private

REVIEW_EVERY = 0.25  # seconds, for connections that are open

log = logging.getLogger(__name__)


def _read_list(path: Path, authority: x509.Certificate) -> x509.CertificateRevocationList:
    key = authority.public_key()
    try:
        listed = x509.load_pem_x509_crl(path.read_bytes())
    except ValueError:
        raise SecurityError(f"{path} is not a list of revoked certificates") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and listed.is_signature_valid(key)):
        raise SecurityError(f"{path} was not signed by this authority")
    return listed


def read_revoked(path: Path, authority: x509.Certificate) -> frozenset[int]:
    return frozenset(entry.serial_number for entry in _read_list(path, authority))


class RevocationList:
    """Every revocation that a holder has seen. None is ever taken back, so an older or damaged list lets no one in."""

    def __init__(self, identity: Identity) -> None:
        self.authority = identity.authority
        self.revoked: frozenset[int] = frozenset()
        self.signed_at = 0.0  # of the newest list, in seconds since 1970
        self._longest = b""  # An authority's lists only grow, so this one holds all the others.
        self._copy: Path | None = None
        self._seen: dict[Path, tuple[int, ...]] = {}
        self._paths = [identity.folder / REVOKED]
        # An identity that lies in its authority's folder can read the original, even if its own copy is a backup's.
        parent = identity.folder.resolve().parent
        self.reads_authority = (
            os.access(parent / AUTHORITY_KEY, os.R_OK) and read_certificate(parent / AUTHORITY) == self.authority
        )
        if self.reads_authority:
            self._paths.append(parent / REVOKED)
        for path in self._paths:
            self._add(path)

    def _add(self, path: Path) -> None:
        listed = _read_list(path, self.authority)
        self.signed_at = max(self.signed_at, listed.last_update_utc.timestamp())
        serials = frozenset(entry.serial_number for entry in listed)
        if serials >= self.revoked:
            self._longest = listed.public_bytes(Encoding.PEM)
        self.revoked |= serials

    def keep_copy(self, path: Path) -> None:
        """Add the list at `path` and keep it up to date, so that a restart forgets no revocation."""
        if path.exists():
            self._add(path)
        write_private(path, self._longest)
        self._copy = path

    def refresh(self) -> None:
        for path in self._paths:
            try:
                status = path.stat()
                version: tuple[int, ...] = (status.st_ino, status.st_ctime_ns, status.st_size)
            except OSError:
                version = ()
            if version == self._seen.get(path):
                continue
            self._seen[path] = version
            try:
                self._add(path)
                if self._copy:
                    write_private(self._copy, self._longest)
            except (SecurityError, OSError) as error:
                log.error("the last list of revoked certificates still holds: %s", error)

    def require_standing(self, certificate: x509.Certificate) -> None:
        if certificate.serial_number in self.revoked:
            raise SecurityError(f"the certificate of {principal_of(certificate).name} was revoked")
        require_current(certificate)


class CertificateVerifier(RevocationList):
    """TLS has checked a certificate's chain by the time it is shown here. gRPC's knows nothing of revocation."""

    def __init__(self, identity: Identity) -> None:
        super().__init__(identity)
        self._own = identity.certificate
        self.admit(identity.certificate)

    def require_standing(self, certificate: x509.Certificate) -> None:
        """A server that was revoked lets no one in, as its clients may not have heard."""
        if self._own.serial_number in self.revoked:
            raise SecurityError(f"the certificate of {principal_of(self._own).name} was revoked")
        super().require_standing(certificate)

    def admit(self, certificate: x509.Certificate, *roles: str) -> Principal:
        self.refresh()
        self.require_standing(certificate)
        if (principal := principal_of(certificate)).role not in (roles or (principal.role,)):
            raise SecurityError(f"{principal.name} has the role {principal.role}, and this needs {' or '.join(roles)}")
        return principal
