"""A model file that an operator has signed. It holds ONNX, which is data: nothing is ever unpickled."""

import hashlib
import re
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError

from ..proto import wire_pb2 as wire
from ..security import SecurityError
from ..security.identity import Identity, principal_of
from ..security.revocation import CertificateVerifier
from .models import ModelError

FORMAT = 1
_ALGORITHM = ec.ECDSA(hashes.SHA256())


def _statement(model: wire.SignedModel) -> bytes:
    for word in (model.name, model.version):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", word):
            raise ModelError(f"{word[:50]!r} is no name or version: use up to 40 letters, digits, '.', '-' or '_'")
    words = f"opticnerve model {model.format} {model.name} {model.version} "
    return words.encode() + hashlib.sha256(model.onnx).digest()


def sign(onnx: bytes, name: str, version: str, operator: Identity) -> bytes:
    certificate = operator.certificate.public_bytes(serialization.Encoding.DER)
    model = wire.SignedModel(format=FORMAT, name=name, version=version, onnx=onnx, certificate=certificate)
    model.signature = operator.key.sign(_statement(model), _ALGORITHM)
    return model.SerializeToString()


def verify(data: bytes, keeper: CertificateVerifier) -> tuple[wire.SignedModel, x509.Certificate]:
    """With its signer's certificate, which may have expired since."""
    try:
        model = wire.SignedModel.FromString(data)
        signer = x509.load_der_x509_certificate(model.certificate)
    except (DecodeError, ValueError):
        raise ModelError("it is not a signed model; `opticnerve model sign` makes one") from None
    if model.format != FORMAT:
        raise ModelError(f"it is of format {model.format}, and this opticnerve reads only {FORMAT}")
    try:
        signer.verify_directly_issued_by(keeper.authority)
        principal, key = principal_of(signer), signer.public_key()
    except (InvalidSignature, SecurityError, ValueError, TypeError):
        raise ModelError("it was signed under another authority") from None
    if principal.role != "operator" or signer.serial_number in keeper.revoked:
        raise ModelError(f"its signer, {principal.name}, is no operator or was revoked")
    try:
        assert isinstance(key, ec.EllipticCurvePublicKey)
        key.verify(model.signature, _statement(model), _ALGORITHM)
    except InvalidSignature:
        raise ModelError("it has been changed since it was signed") from None
    return model, signer


def shipped(path: Path) -> bytes:
    """A file of the package, if it has the digest that was published beside it."""
    data = path.read_bytes()
    if f"{hashlib.sha256(data).hexdigest()}  {path.name}" not in path.with_name("SHA256SUMS").read_text().splitlines():
        raise ModelError(f"{path} is not the file that was shipped; sign and install a model of your own")
    return data
