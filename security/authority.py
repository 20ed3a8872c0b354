"""A certificate authority in a folder, with a folder inside it for each identity that it issues."""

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

from . import SecurityError, identity
from .identity import AUTHORITY, CERTIFICATE, FORMAT, KEY, PSEUDONYM_KEY, REVOKED, STORAGE_KEY, Identity, Principal
from .private_files import is_vacant, read_marker, write_marker, write_private
from .revocation import read_revoked

SERVERS = ("cloud", "controller")
DAYS = 365
_AUTHORITY_DAYS = 20 * 365
_ISSUED = "issued.d"
_PEM = serialization.Encoding.PEM


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    write_private(path, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return key


def _draft(name: str, key: ec.EllipticCurvePublicKey, days: float, authority: bool) -> x509.CertificateBuilder:
    end = _now() + datetime.timedelta(days=days)
    usage = x509.KeyUsage(not authority, False, False, False, False, authority, authority, False, False)
    return (
        x509.CertificateBuilder(
            subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]),
            public_key=key,
            serial_number=x509.random_serial_number(),
            not_valid_before=min(_now(), end) - datetime.timedelta(hours=1),  # clocks differ
            not_valid_after=end,
        )
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(text))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", text):
            raise SecurityError(f"{text!r} is neither an address nor a host name") from None
        return x509.DNSName(text)


class Authority:
    def __init__(self, folder: Path) -> None:
        read_marker(folder, "authority", FORMAT)
        self.folder, self._certificate = folder, identity.read_certificate(folder / AUTHORITY)
        self._key = identity.read_key(folder / identity.AUTHORITY_KEY, self._certificate)

    @classmethod
    def create(cls, folder: Path) -> Self:
        if not is_vacant(folder):
            raise SecurityError(f"{folder} is not empty; an authority needs a folder of its own")
        key, name = _new_key(folder / identity.AUTHORITY_KEY), f"opticnerve authority {os.urandom(4).hex()}"
        issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        certificate = _draft(name, key.public_key(), _AUTHORITY_DAYS, True).issuer_name(issuer)
        write_private(folder / AUTHORITY, certificate.sign(key, hashes.SHA256()).public_bytes(_PEM))
        write_private(folder / PSEUDONYM_KEY, os.urandom(32))
        (folder / _ISSUED).mkdir(0o700)
        write_marker(folder, "authority", FORMAT)
        (authority := cls(folder))._publish(())
        return authority

    def issued(self) -> list[x509.Certificate]:
        """The oldest first."""
        return list(map(identity.read_certificate, sorted((self.folder / _ISSUED).glob("*.pem"))))

    def revoked(self) -> frozenset[int]:
        return read_revoked(self.folder / REVOKED, self._certificate)

    def _of(self, name: str) -> list[x509.Certificate]:
        return list(map(identity.read_certificate, sorted((self.folder / _ISSUED).glob(f"*.{name}.pem"))))

    def _known(self, name: str) -> list[x509.Certificate]:
        if not (found := [one for one in self.issued() if identity.principal_of(one).name == name]):
            raise SecurityError(f"{self.folder} has issued nothing to {name!r}")
        return found

    def _sign(
        self, principal: Principal, key: ec.EllipticCurvePublicKey, names: Iterable[x509.GeneralName], days: float
    ) -> None:
        usage = ExtendedKeyUsageOID.SERVER_AUTH if principal.role in SERVERS else ExtendedKeyUsageOID.CLIENT_AUTH
        certificate = (
            _draft(principal.name, key, days, False)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )
        # On record first, so that none exists which cannot be revoked.
        write_private(self.folder / _ISSUED / f"{_now():%Y%m%d%H%M%S%f}.{principal.name}.pem", certificate)
        (self.folder / principal.name).mkdir(0o700, exist_ok=True)
        write_private(self.folder / principal.name / CERTIFICATE, certificate)

    def issue(self, principal: Principal, hosts: Sequence[str] = (), days: float = DAYS) -> Identity:
        """A name that was revoked gets a new key, and keeps the one that opens its spool or store."""
        for name in (principal.name, principal.slice):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
                raise SecurityError(
                    f"{name!r} is no valid name: use a letter, then up to 63 letters, digits, '-' or '_'"
                )
        folder, earlier = self.folder / principal.name, self._of(principal.name)
        if earlier and earlier[-1].serial_number not in self.revoked():
            raise SecurityError(f"{principal.name} has a certificate already: renew it, or revoke it first")
        names = [x509.UniformResourceIdentifier(principal.as_uri()), *map(_host, hosts)]
        folder.mkdir(0o700, exist_ok=True)
        if principal.role in ("camera", "cloud") and not (folder / STORAGE_KEY).exists():
            if earlier and identity.principal_of(earlier[-1]).role == principal.role:
                raise SecurityError(
                    f"put its {STORAGE_KEY} back in {folder} first, or what it stored could not be opened"
                )
            write_private(folder / STORAGE_KEY, os.urandom(32))
        (folder / PSEUDONYM_KEY).unlink(missing_ok=True)
        for name in (AUTHORITY, REVOKED, *[PSEUDONYM_KEY] * (principal.role in ("camera", "clinician"))):
            write_private(folder / name, (self.folder / name).read_bytes())
        self._sign(principal, _new_key(folder / KEY).public_key(), names, days)
        write_marker(folder, "identity", FORMAT)
        return Identity(folder)

    def renew(self, name: str, days: float = DAYS) -> Path:
        """For the same key, so only the certificate has to travel."""
        if (last := self._known(name)[-1]).serial_number in self.revoked():
            raise SecurityError(f"{name} was revoked; issue it anew")
        key, names = last.public_key(), last.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        assert isinstance(key, ec.EllipticCurvePublicKey)
        self._sign(identity.principal_of(last), key, names, days)
        return self.folder / name / CERTIFICATE

    def revoke(self, name: str) -> None:
        """Every certificate that it was ever issued."""
        self._publish(self.revoked().union(one.serial_number for one in self._known(name)))

    def publish(self) -> None:
        """Sign the list of revoked certificates again, so that a restored cloud can tell that it is current."""
        self._publish(self.revoked())

    def _publish(self, serials: Iterable[int]) -> None:
        entries = [x509.RevokedCertificateBuilder(serial, _now()).build() for serial in sorted(serials)]
        until = self._certificate.not_valid_after_utc
        draft = x509.CertificateRevocationListBuilder(self._certificate.subject, _now(), until, [], entries)
        listed = draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        for path in (self.folder / REVOKED, *self.folder.glob(f"*/{REVOKED}")):
            write_private(path, listed)
