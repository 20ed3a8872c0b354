"""Loads a node's or a person's certificate and keys, and reads what a certificate says of its subject."""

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
SECRET_KEY_BYTES = 32

# These are the files of an identity's folder.
AUTHORITY = "authority.pem"
CERTIFICATE = "certificate.pem"
KEY = "key.pem"
REVOKED = "revoked.pem"
STORAGE_KEY = "storage.key"
PSEUDONYM_KEY = "pseudonym.key"
CA_KEY = "authority.key"  # Only the CA's own folder has this one.

_CLAIMS_PREFIX = "urn:opticnerve:"


@dataclass(frozen=True)
class Principal:
    """A certificate's subject, with the role and the service that the CA has granted it."""

    name: str
    role: str
    slice: str = "default"
    priority: int = 90  # This is the priority level of the slice's 5QI. The lower is served first.
    deadline: float = 1

    def as_uri(self) -> str:
        """Return the URI that carries these claims as a subject alternative name."""
        return _CLAIMS_PREFIX + urlencode({key: value for key, value in vars(self).items() if key != "name"})


def principal_of(certificate: x509.Certificate) -> Principal:
    """Return the certificate's subject and claims. This does not verify the certificate."""
    try:
        alternative_names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        uris = alternative_names.get_values_for_type(x509.UniformResourceIdentifier)
        (claims_uri,) = (uri for uri in uris if uri.startswith(_CLAIMS_PREFIX))
        claims = dict(parse_qsl(claims_uri.removeprefix(_CLAIMS_PREFIX)))
        (common_name,) = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        return Principal(
            str(common_name.value), claims["role"], claims["slice"], int(claims["priority"]), float(claims["deadline"])
        )
    except (x509.ExtensionNotFound, ValueError, KeyError):
        raise SecurityError("the certificate carries no role") from None


def require_unexpired(certificate: x509.Certificate) -> None:
    """Raise SecurityError if the certificate has expired."""
    not_after = certificate.not_valid_after_utc
    if not_after < datetime.datetime.now(datetime.UTC):
        raise SecurityError(f"the certificate of {principal_of(certificate).name} expired on {not_after:%Y-%m-%d}")


def _read_secret(path: Path) -> bytes:
    if path.stat().st_mode & 0o077:
        raise SecurityError(f"{path} can be read by others: run `chmod 600` on it")
    return path.read_bytes()


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise SecurityError(f"{path} is not a certificate") from None


def read_private_key(path: Path, certificate: x509.Certificate) -> ec.EllipticCurvePrivateKey:
    """Load a private key, and check that it belongs to the certificate."""
    pem = _read_secret(path)
    try:
        key = load_pem_private_key(pem, None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise SecurityError(f"{path} is not the key of the certificate beside it")
    return key


class Identity:
    """The credentials in a folder that the CA has issued: a certificate, its keys and the CA's certificate."""

    def __init__(self, folder: Path, *roles: str) -> None:
        """Load the folder. If `roles` are given, the certificate must carry one of them."""
        read_marker(folder, "identity", FORMAT)
        self.folder = folder
        self.authority = read_certificate(folder / AUTHORITY)
        self.certificate = read_certificate(folder / CERTIFICATE)
        self.key = read_private_key(folder / KEY, self.certificate)
        self.principal = principal_of(self.certificate)
        if roles and self.principal.role not in roles:
            raise SecurityError(f"{folder} has the role {self.principal.role}, and this needs {' or '.join(roles)}")

    def _vault(self, key_file: str, purpose: str) -> Vault:
        secret = _read_secret(self.folder / key_file)
        if len(secret) != SECRET_KEY_BYTES:
            raise SecurityError(f"{self.folder / key_file} is damaged")
        return Vault(secret, purpose)

    def vault(self, purpose: str) -> Vault:
        """Return the keys that this node derives from its storage key for one purpose."""
        return self._vault(STORAGE_KEY, purpose)

    @cached_property
    def _pseudonyms(self) -> Vault:
        return self._vault(PSEUDONYM_KEY, "pseudonyms")

    def pseudonym(self, patient: str) -> bytes:
        """Return a patient's pseudonym, which is the same at all of the CA's cameras. Clouds lack the key.

        The capitals in the identifier make no difference.
        """
        identifier = unicodedata.normalize("NFKC", patient).strip().casefold()
        return self._pseudonyms.digest(identifier)[:PSEUDONYM_BYTES]

    def file_pseudonym(self, stem: str) -> bytes:
        """Return the pseudonym for a photograph with no `patient_id`. That of 1001.jpg differs from patient 1001's."""
        return self.pseudonym(f"\0file {stem.strip()}")

    def tls_context(self, server: bool) -> ssl.SSLContext:
        """Return a context for mutual TLS that trusts only this identity's CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.folder / AUTHORITY)
        context.load_cert_chain(self.folder / CERTIFICATE, self.folder / KEY)
        return context
