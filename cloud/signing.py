"""Signs and verifies model files. A signed model holds ONNX, which is plain data, so nothing is ever unpickled."""

import hashlib
import re
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError

from ..common.formats import require_format
from ..proto import wire_pb2 as wire
from ..security import SecurityError
from ..security.identity import Identity, principal_of
from ..security.revocation import CertificateVerifier
from .models import ModelError

FORMAT = 1
_ALGORITHM = ec.ECDSA(hashes.SHA256())


def _signed_bytes(model: wire.SignedModel) -> bytes:
    """Return what the signature covers. Raise ModelError if the model's name or version is invalid."""
    for word in (model.name, model.version):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", word):
            raise ModelError(
                f"{word[:50]!r} is not a valid name or version: use up to 40 letters, digits, '.', '-' or '_'"
            )
    prefix = f"opticnerve model {model.format} {model.name} {model.version} "
    return prefix.encode() + hashlib.sha256(model.onnx).digest()


def sign(onnx: bytes, name: str, version: str, operator: Identity) -> bytes:
    """Return a serialised SignedModel that carries the operator's certificate and signature."""
    certificate = operator.certificate.public_bytes(serialization.Encoding.DER)
    model = wire.SignedModel(format=FORMAT, name=name, version=version, onnx=onnx, certificate=certificate)
    model.signature = operator.key.sign(_signed_bytes(model), _ALGORITHM)
    return model.SerializeToString()


def verify(data: bytes, verifier: CertificateVerifier) -> tuple[wire.SignedModel, x509.Certificate]:
    """Return a model and its signer's certificate, which may have expired since.

    Raise ModelError unless the model is unchanged, and was signed by an unrevoked operator of the verifier's authority.
    """
    try:
        model = wire.SignedModel.FromString(data)
        signer = x509.load_der_x509_certificate(model.certificate)
    except (DecodeError, ValueError):
        raise ModelError("the file is not a signed model; `opticnerve model sign` makes one") from None
    require_format(model.format, FORMAT, "the signed model", ModelError)
    try:
        signer.verify_directly_issued_by(verifier.authority)
        principal = principal_of(signer)
        key = signer.public_key()
    except (InvalidSignature, SecurityError, ValueError, TypeError):
        raise ModelError("the model was signed under another authority") from None
    if principal.role != "operator":
        raise ModelError(f"the model's signer, {principal.name}, has no operator role")
    if signer.serial_number in verifier.revoked:
        raise ModelError(f"the model's signer, {principal.name}, was revoked")
    try:
        assert isinstance(key, ec.EllipticCurvePublicKey)
        key.verify(model.signature, _signed_bytes(model), _ALGORITHM)
    except InvalidSignature:
        raise ModelError("the model has been changed since it was signed") from None
    return model, signer


def read_shipped(path: Path) -> bytes:
    """Return a weights file of this package. Raise ModelError unless its digest is in the SHA256SUMS beside it."""
    data = path.read_bytes()
    expected_line = f"{hashlib.sha256(data).hexdigest()}  {path.name}"
    if expected_line not in path.with_name("SHA256SUMS").read_text().splitlines():
        raise ModelError(f"{path} is not the file that was shipped; sign and install a model of your own")
    return data
