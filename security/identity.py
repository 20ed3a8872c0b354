"""A node's or a person's certificate and keys, and what a certificate says of its holder."""

import datetime
import ssl
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import NameOID

from . import PSEUDONYM_BYTES, SecurityError
from .private_files import read_marker
from .vault import Vault

FORMAT = 1
AUTHORITY, CERTIFICATE, KEY, REVOKED = "authority.pem", "certificate.pem", "key.pem", "revoked.pem"
STORAGE_KEY, PSEUDONYM_KEY = "storage.key", "pseudonym.key"
AUTHORITY_KEY = "authority.key"  # only in the authority's own folder
_CLAIMS = "urn:opticnerve:"


@dataclass(frozen=True)
class Principal:
    name: str
    role: str
    slice: str = "default"
    priority: int = 90  # the level of the slice's 5QI; the lower is served first
    deadline: float = 1

    def as_uri(self) -> str:
        return _CLAIMS + urlencode({key: value for key, value in vars(self).items() if key != "name"})


def principal_of(certificate: x509.Certificate) -> Principal:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        (uri,) = (uri for uri in names.get_values_for_type(x509.UniformResourceIdentifier) if uri.startswith(_CLAIMS))
        claims, (name,) = (
            dict(parse_qsl(uri.removeprefix(_CLAIMS))),
            certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME),
        )
        return Principal(
            str(name.value), claims["role"], claims["slice"], int(claims["priority"]), float(claims["deadline"])
        )
    except (x509.ExtensionNotFound, ValueError, KeyError):
        raise SecurityError("the certificate carries no role") from None


def require_current(certificate: x509.Certificate) -> None:
    if (end := certificate.not_valid_after_utc) < datetime.datetime.now(datetime.UTC):
        raise SecurityError(f"the certificate of {principal_of(certificate).name} expired on {end:%Y-%m-%d}")


def read_secret(path: Path) -> bytes:
    if path.stat().st_mode & 0o077:
        raise SecurityError(f"{path} can be read by others: run `chmod 600` on it")
    return path.read_bytes()


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise SecurityError(f"{path} is not a certificate") from None


def read_key(path: Path, certificate: x509.Certificate) -> ec.EllipticCurvePrivateKey:
    secret = read_secret(path)
    try:
        key = load_pem_private_key(secret, None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise SecurityError(f"{path} is not the key of the certificate beside it")
    return key


class Identity:
    """A folder that an authority has issued."""

    def __init__(self, folder: Path, *roles: str) -> None:
        """If `roles` are given, it must have one of them."""
        read_marker(folder, "identity", FORMAT)
        self.folder = folder
        self.authority, self.certificate = (read_certificate(folder / name) for name in (AUTHORITY, CERTIFICATE))
        self.key, self.principal = read_key(folder / KEY, self.certificate), principal_of(self.certificate)
        if roles and self.principal.role not in roles:
            raise SecurityError(f"{folder} has the role {self.principal.role}, and this needs {' or '.join(roles)}")

    def _vault(self, name: str, purpose: str) -> Vault:
        if len(secret := read_secret(self.folder / name)) != 32:
            raise SecurityError(f"{self.folder / name} is damaged")
        return Vault(secret, purpose)

    def vault(self, purpose: str) -> Vault:
        return self._vault(STORAGE_KEY, purpose)

    @cached_property
    def _pseudonyms(self) -> Vault:
        return self._vault(PSEUDONYM_KEY, "pseudonyms")

    def pseudonym(self, patient: str) -> bytes:
        """Alike at all of the authority's cameras, however the identifier is capitalised. Clouds lack the key."""
        return self._pseudonyms.digest(unicodedata.normalize("NFKC", patient).strip().casefold())[:PSEUDONYM_BYTES]

    def file_pseudonym(self, stem: str) -> bytes:
        """For a photograph with no `patient_id`. The file 1001.jpg must not be taken for patient 1001's."""
        return self.pseudonym(f"\0file {stem.strip()}")

    def tls_context(self, server: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.folder / AUTHORITY)
        context.load_cert_chain(self.folder / CERTIFICATE, self.folder / KEY)
        return context
