"""Encryption at rest, and keyed digests."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import SecurityError

_NONCE = 12


class Vault:
    """Each purpose has keys of its own, derived from one secret."""

    def __init__(self, secret: bytes, purpose: str) -> None:
        sealing, self._digesting = (hmac.digest(secret, f"{purpose} {use}".encode(), "sha256") for use in "12")
        self._cipher = AESGCM(sealing)

    def seal(self, data: bytes, place: str) -> tuple[bytes, bytes]:
        """In two parts, to be stored in a row. It opens only under the same `place`, so records cannot be swapped."""
        return (nonce := os.urandom(_NONCE)), self._cipher.encrypt(nonce, data, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE], memoryview(sealed)[_NONCE:], place.encode())
        except (InvalidTag, ValueError):
            raise SecurityError(f"{place} is damaged, or was encrypted under another key") from None

    def digest(self, text: str) -> bytes:
        return hmac.digest(self._digesting, text.encode(errors="surrogateescape"), "sha256")

    @property
    def fingerprint(self) -> str:
        """Tells whether a store was made under this key."""
        return self.digest("")[:8].hex()
