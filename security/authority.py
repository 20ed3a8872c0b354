"""The certificate authority (CA). It lives in a folder, with a subfolder for each identity that it issues."""

import datetime
import os
import re
from collections.abc import Iterable, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from . import SecurityError
from .identity import (
    AUTHORITY,
    CA_KEY,
    CERTIFICATE,
    FORMAT,
    KEY,
    PSEUDONYM_KEY,
    REVOKED,
    SECRET_KEY_BYTES,
    STORAGE_KEY,
    Identity,
    Principal,
    principal_of,
    read_certificate,
    read_private_key,
)
from .private_files import create_and_check_empty, read_marker, write_marker, write_private
from .revocation import read_revoked_serials

SERVERS = ("cloud", "controller")
_VALIDITY_DAYS = 365
_CA_VALIDITY_DAYS = 20 * 365
_CLOCK_SKEW = datetime.timedelta(hours=1)
_ISSUED = "issued.d"  # This subfolder has a copy of every certificate that was issued.
_PEM = serialization.Encoding.PEM


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    write_private(path, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return key


def _distinguished_name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _certificate_builder(
    name: str, key: ec.EllipticCurvePublicKey, days: float, *, is_ca: bool
) -> x509.CertificateBuilder:
    not_after = _now() + datetime.timedelta(days=days)
    key_usage = x509.KeyUsage(
        digital_signature=not is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(
            subject_name=_distinguished_name(name),
            public_key=key,
            serial_number=x509.random_serial_number(),
            not_valid_before=min(_now(), not_after) - _CLOCK_SKEW,
            not_valid_after=not_after,
        )
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _alternative_name(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(text))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", text):
            raise SecurityError(f"{text!r} is neither an address nor a host name") from None
        return x509.DNSName(text)


class Authority:
    """Issues, renews and revokes certificates, and signs the certificate revocation list (CRL)."""

    def __init__(self, folder: Path) -> None:
        read_marker(folder, "authority", FORMAT)
        self.folder = folder
        self._certificate = read_certificate(folder / AUTHORITY)
        self._key = read_private_key(folder / CA_KEY, self._certificate)

    @classmethod
    def create(cls, folder: Path) -> Self:
        """Create a self-signed CA, with an empty CRL, in an empty folder."""
        if not create_and_check_empty(folder):
            raise SecurityError(f"{folder} is not empty; an authority needs a folder of its own")
        key = _new_key(folder / CA_KEY)
        name = f"opticnerve authority {os.urandom(4).hex()}"
        builder = _certificate_builder(name, key.public_key(), _CA_VALIDITY_DAYS, is_ca=True)
        certificate = builder.issuer_name(_distinguished_name(name)).sign(key, hashes.SHA256())
        write_private(folder / AUTHORITY, certificate.public_bytes(_PEM))
        write_private(folder / PSEUDONYM_KEY, os.urandom(SECRET_KEY_BYTES))
        (folder / _ISSUED).mkdir(0o700)
        write_marker(folder, "authority", FORMAT)
        authority = cls(folder)
        authority._write_crl(())
        return authority

    def _read_issued(self, pattern: str) -> list[x509.Certificate]:
        return [read_certificate(path) for path in sorted((self.folder / _ISSUED).glob(pattern))]

    def issued(self) -> list[x509.Certificate]:
        """Return every certificate that was issued, the oldest first."""
        return self._read_issued("*.pem")

    def revoked(self) -> frozenset[int]:
        """Return the serial numbers of the revoked certificates."""
        return read_revoked_serials(self.folder / REVOKED, self._certificate)

    def _require_issued_to(self, name: str) -> list[x509.Certificate]:
        certificates = [certificate for certificate in self.issued() if principal_of(certificate).name == name]
        if not certificates:
            raise SecurityError(f"{self.folder} has issued no certificate to {name!r}")
        return certificates

    def _sign(
        self, principal: Principal, key: ec.EllipticCurvePublicKey, names: Iterable[x509.GeneralName], days: float
    ) -> None:
        usage = ExtendedKeyUsageOID.SERVER_AUTH if principal.role in SERVERS else ExtendedKeyUsageOID.CLIENT_AUTH
        certificate = (
            _certificate_builder(principal.name, key, days, is_ca=False)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )
        # It is recorded first, so that no certificate exists which cannot be revoked.
        write_private(self.folder / _ISSUED / f"{_now():%Y%m%d%H%M%S%f}.{principal.name}.pem", certificate)
        (self.folder / principal.name).mkdir(0o700, exist_ok=True)
        write_private(self.folder / principal.name / CERTIFICATE, certificate)

    def issue(self, principal: Principal, hosts: Sequence[str] = (), days: float = _VALIDITY_DAYS) -> Identity:
        """Make a key pair and a certificate in the subject's folder. `hosts` are a server's names and addresses.

        A subject that was revoked gets a new key pair, and keeps the storage key that opens its spool or store.
        """
        for name in (principal.name, principal.slice):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
                raise SecurityError(
                    f"{name!r} is not a valid name: use a letter, then up to 63 letters, digits, '-' or '_'"
                )
        folder = self.folder / principal.name
        earlier = self._read_issued(f"*.{principal.name}.pem")
        if earlier and earlier[-1].serial_number not in self.revoked():
            raise SecurityError(f"{principal.name} has a certificate already: renew it, or revoke it first")
        alternative_names = [x509.UniformResourceIdentifier(principal.as_uri()), *map(_alternative_name, hosts)]
        folder.mkdir(0o700, exist_ok=True)
        if principal.role in ("camera", "cloud") and not (folder / STORAGE_KEY).exists():
            if earlier and principal_of(earlier[-1]).role == principal.role:
                raise SecurityError(
                    f"put its {STORAGE_KEY} back in {folder} first, or what it stored could not be opened"
                )
            write_private(folder / STORAGE_KEY, os.urandom(SECRET_KEY_BYTES))
        (folder / PSEUDONYM_KEY).unlink(missing_ok=True)
        shared_files = [AUTHORITY, REVOKED]
        if principal.role in ("camera", "clinician"):
            shared_files.append(PSEUDONYM_KEY)
        for name in shared_files:
            write_private(folder / name, (self.folder / name).read_bytes())
        self._sign(principal, _new_key(folder / KEY).public_key(), alternative_names, days)
        write_marker(folder, "identity", FORMAT)
        return Identity(folder)

    def renew(self, name: str, days: float = _VALIDITY_DAYS) -> Path:
        """Sign a new certificate for the same key, and return its path. Only that file has to be copied."""
        latest = self._require_issued_to(name)[-1]
        if latest.serial_number in self.revoked():
            raise SecurityError(f"{name} was revoked; issue it a new certificate")
        key = latest.public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        alternative_names = latest.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        self._sign(principal_of(latest), key, alternative_names, days)
        return self.folder / name / CERTIFICATE

    def revoke(self, name: str) -> None:
        """Revoke every certificate that was ever issued to a subject."""
        serials = {certificate.serial_number for certificate in self._require_issued_to(name)}
        self._write_crl(self.revoked() | serials)

    def publish(self) -> None:
        """Sign the CRL again, so that a restored cloud can tell that it is current."""
        self._write_crl(self.revoked())

    def _write_crl(self, serials: Iterable[int]) -> None:
        builder = x509.CertificateRevocationListBuilder(
            issuer_name=self._certificate.subject,
            last_update=_now(),
            next_update=self._certificate.not_valid_after_utc,
            revoked_certificates=[x509.RevokedCertificateBuilder(serial, _now()).build() for serial in sorted(serials)],
        )
        crl = builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        for path in (self.folder / REVOKED, *self.folder.glob(f"*/{REVOKED}")):
            write_private(path, crl)
