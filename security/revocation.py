"""Checks certificates against the certificate revocation list (CRL), which may change while connections are open."""

import logging
import os
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from . import SecurityError
from .identity import (
    AUTHORITY,
    CA_KEY,
    REVOKED,
    Identity,
    Principal,
    principal_of,
    read_certificate,
    require_unexpired,
)
from .private_files import write_private

REVOCATION_CHECK_INTERVAL = 0.25  # Open connections are checked again at this interval, in seconds.

log = logging.getLogger(__name__)


def _read_crl(path: Path, authority: x509.Certificate) -> x509.CertificateRevocationList:
    key = authority.public_key()
    try:
        crl = x509.load_pem_x509_crl(path.read_bytes())
    except ValueError:
        raise SecurityError(f"{path} is not a certificate revocation list") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and crl.is_signature_valid(key)):
        raise SecurityError(f"{path} was not signed by this authority")
    return crl


def read_revoked_serials(path: Path, authority: x509.Certificate) -> frozenset[int]:
    """Return the serial numbers in a CRL, after checking the CA's signature on it."""
    return frozenset(entry.serial_number for entry in _read_crl(path, authority))


class RevocationList:
    """Every revocation that a node has seen. None is ever taken back, so an older or damaged CRL admits no one."""

    def __init__(self, identity: Identity) -> None:
        self.authority = identity.authority
        self.revoked: frozenset[int] = frozenset()
        self.signed_at = 0.0  # This is the newest CRL's thisUpdate, in seconds since 1970.
        self._fullest_crl = b""  # A CA's CRLs only grow, so this one holds all the others.
        self._copy_path: Path | None = None
        self._file_versions: dict[Path, tuple[int, ...]] = {}
        self._paths = [identity.folder / REVOKED]
        # An identity that lies in its CA's folder can read the original, even if its own copy is a backup's.
        parent = identity.folder.resolve().parent
        self.reads_authority = (
            os.access(parent / CA_KEY, os.R_OK) and read_certificate(parent / AUTHORITY) == self.authority
        )
        if self.reads_authority:
            self._paths.append(parent / REVOKED)
        for path in self._paths:
            self._add(path)

    def _add(self, path: Path) -> None:
        crl = _read_crl(path, self.authority)
        self.signed_at = max(self.signed_at, crl.last_update_utc.timestamp())
        serials = frozenset(entry.serial_number for entry in crl)
        if serials >= self.revoked:
            self._fullest_crl = crl.public_bytes(Encoding.PEM)
        self.revoked |= serials

    def keep_copy(self, path: Path) -> None:
        """Add the CRL at `path` and keep it up to date, so that a restart forgets no revocation."""
        if path.exists():
            self._add(path)
        write_private(path, self._fullest_crl)
        self._copy_path = path

    def refresh(self) -> None:
        """Read each CRL file that has changed."""
        for path in self._paths:
            try:
                status = path.stat()
                version: tuple[int, ...] = (status.st_ino, status.st_ctime_ns, status.st_size)
            except OSError:
                version = ()
            if version == self._file_versions.get(path):
                continue
            self._file_versions[path] = version
            try:
                self._add(path)
                if self._copy_path:
                    write_private(self._copy_path, self._fullest_crl)
            except (SecurityError, OSError) as error:
                log.error("the previous certificate revocation list stays in force: %s", error)

    def require_valid(self, certificate: x509.Certificate) -> None:
        """Raise SecurityError if the certificate is revoked or has expired."""
        if certificate.serial_number in self.revoked:
            raise SecurityError(f"the certificate of {principal_of(certificate).name} was revoked")
        require_unexpired(certificate)


class CertificateVerifier(RevocationList):
    """A server's check of its clients' revocation status, expiry and role.

    TLS has already verified a certificate's chain, but gRPC's TLS knows nothing of revocation.
    """

    def __init__(self, identity: Identity) -> None:
        super().__init__(identity)
        self._own_certificate = identity.certificate
        self.admit(identity.certificate)

    def require_valid(self, certificate: x509.Certificate) -> None:
        """Also refuse everyone if the server's own certificate is revoked, as its clients may have an older CRL."""
        if self._own_certificate.serial_number in self.revoked:
            raise SecurityError(f"the certificate of {principal_of(self._own_certificate).name} was revoked")
        super().require_valid(certificate)

    def admit(self, certificate: x509.Certificate, *roles: str) -> Principal:
        """Return the subject of a valid certificate. If `roles` are given, it must have one of them."""
        self.refresh()
        self.require_valid(certificate)
        principal = principal_of(certificate)
        if roles and principal.role not in roles:
            raise SecurityError(f"{principal.name} has the role {principal.role}, and this needs {' or '.join(roles)}")
        return principal
